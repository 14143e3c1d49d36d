//! The `op` example, run as a program.

#![cfg(all(feature = "npz", feature = "safetensors"))]

use std::env;
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use anyhow::Result;
use axten::prelude::*;
use axten::{npy, npz, safetensors};
use tempfile::TempDir;

/// Cargo gives tests no path to an example, and does not build it for a single test.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    let built = cargo.args(["build", "--example", "op", "--message-format=json-render-diagnostics"]).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = String::from_utf8(built.stdout).unwrap();
    let (_, path) = messages.rsplit_once(r#""executable":""#).unwrap();
    path.split('"').next().unwrap().into()
});

/// A folder that holds the example's own matrix, 0 to 5 as `[2, 3]`, as `x.npy`.
struct Folder(TempDir);

impl Folder {
    /// `None` where cargo cannot be driven to build the example.
    fn new() -> Result<Option<Self>> {
        if let Ok(reason) = env::var("AXTEN_NO_CARGO") {
            // Unlike `eprintln!`, this is not captured.
            writeln!(stderr(), "skipped a run of the `op` example: {reason}")?;
            return Ok(None);
        }
        let folder = Self(tempfile::tempdir()?);
        std::fs::write(folder.join("x.npy"), include_bytes!("../examples/matrix.npy"))?;
        Ok(Some(folder))
    }

    fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&*PROGRAM);
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> Result<String> {
        succeeded(self.command(line).output()?)
    }
}

fn succeeded(output: Output) -> Result<String> {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn prints_as_numpy_does() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    for (line, expected) in [
        ("tile x.npy repeats=1,2", "[[0. 1. 2. 0. 1. 2.]\n [3. 4. 5. 3. 4. 5.]]\n"),
        ("tile repeats= x.npy --device cpu", "[[0. 1. 2.]\n [3. 4. 5.]]\n"),
        ("tile_grad x.npy shape=3 repeats=2,1", "[3. 5. 7.]\n"),
        ("sum x.npy axes=-1 keepdims=true", "[[ 3.]\n [12.]]\n"),
        ("cast x.npy dtype=u8", "[[0 1 2]\n [3 4 5]]\n"),
        ("split x.npy axis=0 sizes=1,1", "[[0. 1. 2.]]\n[[3. 4. 5.]]\n"),
    ] {
        assert_eq!(folder.run(line)?, expected, "{line}");
    }
    Ok(())
}

#[test]
fn saves_one_result_or_numbers_several() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    let x = npy::load(folder.join("x.npy"))?;
    folder.run("split x.npy axis=1 sizes=1,2 -o part.npy")?;
    assert_eq!(npy::load(folder.join("part.0.npy"))?, x.narrow(1, 0, 1)?);
    assert_eq!(npy::load(folder.join("part.1.npy"))?, x.narrow(1, 1, 2)?);
    assert_eq!(folder.run("permute x.npy axes=1,0 -o x.npy")?, "");
    assert_eq!(npy::load(folder.join("x.npy"))?, x.transpose(0, 1)?);
    Ok(())
}

#[test]
fn reads_and_writes_one_tensor_of_an_archive_and_keeps_the_others() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    let x = npy::load(folder.join("x.npy"))?;
    let old = [("x:0", x.clone()), ("n", Tensor::from_vec(vec![2i64, 1], [2])?), ("y", Tensor::scalar(0u8)?)];
    npz::save_compressed(folder.join("a=1.npz"), old.clone())?;
    safetensors::save(folder.join("a=1.safetensors"), old)?;
    for file in ["a=1.npz", "a=1.safetensors"] {
        folder.run(&format!("tile {file}:x:0 repeats={file}:n -o {file}:y"))?;
        folder.run(&format!("split {file}:y axis=0 sizes=2,2 -o {file}:part"))?;
        folder.run(&format!("cast {file}:part.1 dtype=u8 -o new{file}:z"))?;
        assert_eq!(folder.run(&format!("flip new{file}:z axes=0"))?, "[[3 4 5]\n [0 1 2]]\n");
    }
    for new in [npz::load(folder.join("a=1.npz"))?, safetensors::load(folder.join("a=1.safetensors"))?] {
        assert_eq!(new.keys().collect::<Vec<_>>(), ["n", "part.0", "part.1", "x:0", "y"]);
        assert_eq!((&new["x:0"], &new["y"]), (&x, &x.tile([2, 1])?));
    }
    Ok(())
}

#[test]
fn a_value_may_be_a_file_and_a_path_may_hold_an_equals_sign() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    npy::save(folder.join("lr=3.npy"), Tensor::scalar(7)?)?;
    npy::save(folder.join("n=2.npy"), Tensor::from_vec(vec![2i64], [1])?)?;
    assert_eq!(folder.run("tile lr=3.npy repeats=n=2.npy")?, "[7 7]\n");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn paths_need_not_be_utf8() -> Result<()> {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let Some(folder) = Folder::new()? else { return Ok(()) };
    let [input, repeats, output] = [&b"\xff.npy"[..], b"repeats=\xff.npy", b"\xfe.npy"].map(OsStr::from_bytes);
    npy::save(folder.join(input), Tensor::from_vec(vec![2], [1])?)?;
    succeeded(folder.command("tile").args([input, repeats]).arg("-o").arg(output).output()?)?;
    assert_eq!(npy::load(folder.join(output))?.to_vec::<i32>()?, [2, 2]);
    Ok(())
}

#[test]
fn the_time_comes_last() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    let printed = folder.run("select x.npy axis=0 index=0 --time")?;
    let time = printed.strip_prefix("[0. 1. 2.]\nmedian_us=").expect(&printed);
    assert!(time.trim_end().parse::<f64>()? > 0.0);
    Ok(())
}

#[test]
fn no_arguments_list_backends_and_ops() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    let printed = folder.run("")?;
    assert!(printed.contains("backends:\n  cpu ("), "{printed}");
    assert!(Op::all().iter().all(|op| printed.contains(&op.to_string())), "{printed}");
    Ok(())
}

#[test]
fn an_error_is_one_line_and_status_1() -> Result<()> {
    let Some(folder) = Folder::new()? else { return Ok(()) };
    for (line, cause) in [
        ("tiles x.npy", "no op `tiles`"),
        ("--time", "no op is named"),
        ("tile y.npy repeats=2", "y.npy: "),
        ("tile repeats=2", "got 0 inputs"),
        ("tile x.npy", "`repeats`: missing"),
        ("tile x.npy reps=2", "no attribute `reps`"),
        ("tile x.npy repeats=two", "\"two\""),
        ("tile x.npy repeats=-1", "-1"),
        ("tile x.npy repeats=1 repeats=2", "twice"),
        ("tile x.npy repeats=2 -o", "-o needs a value"),
        ("tile x.npy repeats=2 --fast", "no option --fast"),
        ("tile x.npy repeats=2 --device tpu:0", "no backend `tpu`"),
        ("cast x.npy dtype=bf16 -o y.npy", "bf16"),
        ("tile x.npy repeats=2 -o y.npz", "as y.npz:NAME"),
        ("tile x.npy repeats=2 -o y.npz:", "name after the colon"),
        ("tile y.safetensors repeats=2", "as y.safetensors:NAME"),
        ("tile y.safetensors:x repeats=2", "y.safetensors: "),
        ("line\nbreak", "line break"),
    ] {
        let output = folder.command("").args(line.split(' ')).output()?;
        let message = String::from_utf8(output.stderr)?;
        assert_eq!((output.status.code(), output.stdout.len(), message.lines().count()), (Some(1), 0, 1), "{line}");
        assert!(message.contains(cause), "{line}: {message}");
    }
    Ok(())
}

#[test]
fn a_closed_pipe_ends_it_quietly() -> Result<()> {
    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let Some(folder) = Folder::new()? else { return Ok(()) };
    succeeded(folder.command("tile x.npy repeats=2").stdout(writer).output()?).map(drop)
}
