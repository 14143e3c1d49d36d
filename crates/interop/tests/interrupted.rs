//! Saves that meet a full disk or are killed. Each runs in a child, under a limit on the size of files.

#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use axten_backend_cpu as _;
use axten_interop::{npy, npz, safetensors};
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};

/// Tells this program that it is the child, and where to save.
const TARGET: &str = "AXTEN_INTERRUPTED_TARGET";

const FILES: [&str; 5] = ["saved.npy", "saved.npz", "compressed.npz", "saved.safetensors", "updated.safetensors"];

fn save(path: &Path, len: usize) -> Result<()> {
    let x = Tensor::arange(len, DType::I32)?;
    match path.file_name().unwrap().to_str().unwrap() {
        "saved.npy" => npy::save(path, x),
        "saved.npz" => npz::save(path, [("x", x)]),
        "compressed.npz" => npz::save_compressed(path, [("x", x)]),
        "saved.safetensors" => safetensors::save(path, [("x", x)]),
        _ => safetensors::update(path, [("x", x)]),
    }
}

/// Runs `test` again as a child for each file, after the shell command `setup`. Passing the limit raises
/// a signal, which kills the child at that moment; if the signal is ignored, the write fails instead.
fn interrupt(test: &str, setup: &str, check: impl Fn(Output, &Path)) -> Result<()> {
    if let Some(path) = env::var_os(TARGET) {
        let error = save(path.as_ref(), 1 << 20).unwrap_err();
        assert!(error.kind() == ErrorKind::Io && error.to_string().contains(&*path.to_string_lossy()), "{error:?}");
        return Ok(());
    }
    for name in FILES {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(name);
        save(&path, 3)?;
        let old = fs::read(&path)?;
        let script = format!("{setup}; ulimit -c 0; ulimit -f 64; exec \"$0\" --exact {test} --nocapture");
        check(
            Command::new("sh").args(["-c", &script]).arg(env::current_exe()?).env(TARGET, &path).output()?,
            folder.path(),
        );
        assert_eq!(fs::read(&path)?, old, "{name}");
    }
    Ok(())
}

#[test]
fn a_full_disk_leaves_only_the_old_file() -> Result<()> {
    interrupt("a_full_disk_leaves_only_the_old_file", "trap '' XFSZ", |child, folder| {
        assert!(child.status.success() && child.stderr.is_empty(), "{child:?}");
        assert!(String::from_utf8_lossy(&child.stdout).contains("1 passed"), "{child:?}");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    })
}

#[test]
fn a_killed_writer_leaves_the_old_file_whole() -> Result<()> {
    interrupt("a_killed_writer_leaves_the_old_file_whole", "true", |child, _| {
        assert!(child.status.signal().is_some(), "{child:?}");
    })
}
