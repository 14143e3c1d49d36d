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

pub fn compile(name: &str, source: &str) -> io::Result<Compiled> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("source.cu"), format!("#line 1 \"shim.hpp\"\n{SHIM}#line 1 {name:?}\n{source}\n"))?;
    let mut output = compiler(folder).args(["-E", "source.cu"]).output()?;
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
