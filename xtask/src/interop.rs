//! `cargo xtask interop`: axten beside the real NumPy, PyTorch and safetensors packages.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};

use anyhow::Result;
use xshell::cmd;

use crate::bench::peers::install_python;
use crate::workspace::Workspace;

/// The arguments of `cargo xtask interop`.
#[derive(clap::Args)]
pub struct Args {
    /// Times 1 GiB through each format, in place of the round trips.
    #[arg(long)]
    measure: bool,
}

/// Installs the packages, builds the module in `xtask/interop`, and runs a script that uses both.
pub fn run(workspace: &Workspace, Args { measure }: Args) -> Result<()> {
    let (sh, target) = (workspace.shell()?, &workspace.target);
    sh.change_dir("xtask/interop");

    // Sharing the benchmarks' environment saves a second download of PyTorch.
    let python = install_python(workspace)?;
    cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check -r requirements.txt").run()?;

    sh.set_var("PYO3_PYTHON", &python);
    sh.set_var("PYO3_BUILD_EXTENSION_MODULE", "1");
    cmd!(sh, "cargo build --release --target-dir {target}").run()?;
    let folder = sh.create_dir(target.join("interop"))?;
    sh.copy_file(target.join(format!("release/{DLL_PREFIX}axten_py{DLL_SUFFIX}")), folder.join("axten_py.so"))?;

    sh.set_var("PYTHONPATH", &folder);
    let script = if measure { cmd!(sh, "{python} measure.py {folder}") } else { cmd!(sh, "{python} check.py -v") };
    Ok(script.run()?)
}
