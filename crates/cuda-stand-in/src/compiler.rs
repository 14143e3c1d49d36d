//! Turns CUDA source into a shared library, with the host's C++ compiler.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

const SHIM: &str = include_str!("shim.hpp");

/// Like NVRTC, it has no standard headers.
const LANGUAGE: &[&str] = &["-x", "c++", "-std=c++17", "-nostdinc", "-fno-exceptions", "-fno-rtti", "-w"];

const BUILD: &[&str] = &[
    "-O0",
    "-pipe",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-gnu-unique",
    "-fno-threadsafe-statics",
    "-fno-asynchronous-unwind-tables",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    // That leaves shared memory alone in the section which is filled with garbage.
    "-fno-zero-initialized-in-bss",
    // These make each access call the shim. No sanitizer's library is linked.
    "-fsanitize=kernel-address,alignment,bounds",
    "--param=asan-instrumentation-with-call-threshold=0",
    "-nostdlib",
];

/// What a compilation printed, and the library if it succeeded.
#[derive(Default)]
pub struct Compiled {
    pub log: String,
    pub image: Option<Vec<u8>>,
}

/// Compiles the file `name`, which is among `files` with its headers.
pub fn compile(name: &str, files: &[(String, String)], options: &[String]) -> io::Result<Compiled> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    for (name, text) in files {
        // A name is only a label to NVRTC, and may look like any path.
        let path = folder.join(local(name));
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, format!("#line 1 {name:?}\n{text}\n"))?;
    }
    fs::write(folder.join("shim.hpp"), SHIM)?;

    let mut preprocess = compiler(folder);
    preprocess.args(["-E", "-I.", "-include", "shim.hpp", &local(name)]);
    for option in options {
        match option.split_once('=') {
            Some(("--define-macro", definition)) => preprocess.args(["-D", definition]),
            Some(("--pre-include" | "-include", header)) => preprocess.args(["-include", header]),
            _ => preprocess.args(option.starts_with("-D").then_some(option)),
        };
    }
    let mut output = preprocess.output()?;
    if output.status.success() {
        fs::write(folder.join("module.cpp"), with_entries(&String::from_utf8_lossy(&output.stdout)))?;
        output =
            compiler(folder).args(BUILD).args(["module.cpp", "-o", "module.so", "-lm", "-lc", "-lgcc"]).output()?;
    }
    let image = output.status.success().then(|| fs::read(folder.join("module.so"))).transpose()?;
    Ok(Compiled { log: String::from_utf8_lossy(&output.stderr).into(), image })
}

fn compiler(folder: &Path) -> Command {
    let mut command = Command::new("g++");
    command.current_dir(folder).args(LANGUAGE);
    command
}

fn local(name: &str) -> String {
    format!("./{}", name.replace("..", "__"))
}

/// Adds to preprocessed source an entry for each kernel, through which the driver learns its parameters.
fn with_entries(source: &str) -> String {
    let mut text = format!("#define __global__\n#define __launch_bounds__(...)\n{source}\n");
    let code: String = source.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    for after in code.split("__global__").skip(1) {
        let head = &after[..after.find(['{', ';']).unwrap_or(after.len())];
        let (head, bound) = match head.split_once("__launch_bounds__") {
            Some((_, rest)) => parenthesised(rest),
            None => (head, "1024"),
        };
        let name = head.split('(').next().and_then(|start| start.split_whitespace().last()).unwrap_or_default();
        let _ = writeln!(text, "extern \"C\" {{ [[gnu::visibility(\"default\")]] auto stand_in_entry_{name} =");
        let _ = writeln!(text, "stand_in::describe<{name}>({name}, {bound}); }}");
    }
    text
}

/// Returns what follows the first pair of parentheses, and what is inside them.
fn parenthesised(text: &str) -> (&str, &str) {
    let mut depth = 0;
    let close = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ')' && depth == 0
    });
    close.map_or((text, ""), |close| (&text[close + 1..], &text[..close].trim_start()[1..]))
}
