//! The examples, run as programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use axten::prelude::*;

use crate::support::gpu;

/// Runs an example in `folder`, and returns what it printed.
fn run(example: &str, arguments: &str, folder: &Path) -> Result<String> {
    // Where there is no cargo, the variable names a folder of examples that are already built.
    let mut command = match env::var_os("AXTEN_EXAMPLES") {
        Some(built) => Command::new(PathBuf::from(built).join(example)),
        None => {
            let (mut cargo, manifest) = (Command::new(env!("CARGO")), env!("CARGO_MANIFEST_PATH"));
            cargo.args(["run", "--manifest-path", manifest, "--features=cuda", "--example", example, "--"]);
            cargo
        }
    };
    let output = command.args(arguments.split_whitespace()).current_dir(folder).output().context(example.to_owned())?;
    ensure!(output.status.success(), "{example} {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn custom_op_runs_its_cuda_kernel() -> Result<()> {
    let _gpu = gpu!();
    // It checks its own results.
    let printed = run("custom_op", "cuda:0", &env::temp_dir())?;
    assert!(printed.contains("bf16:") && printed.contains("f64:"), "{printed}");
    Ok(())
}

#[test]
fn op_prints_what_it_does_on_the_cpu() -> Result<()> {
    let (_gpu, folder) = (gpu!(), tempfile::tempdir()?);
    let op = |arguments: &str| run("op", arguments, folder.path());
    axten::npy::save(folder.path().join("x.npy"), &Tensor::arange(24, DType::F32)?.reshape([4, 6])?)?;
    for call in [
        "tile x.npy repeats=2,3",
        "tile_grad x.npy shape=2,3 repeats=2,2",
        "permute x.npy axes=1,0",
        "cast x.npy dtype=f16",
        "sum x.npy axes=1",
    ] {
        assert_eq!(op(&format!("{call} --device cuda:0"))?, op(call)?, "{call}");
    }
    assert!(op("tile x.npy repeats=2,3 --device cuda:0 --time")?.contains("median_us="));
    Ok(())
}
