//! `cargo xtask stand-in`: runs a command with the stand-in for CUDA's driver and NVRTC.

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::Workspace;

/// The names under which the stand-in is looked for. It has the symbols of both libraries.
const LIBRARIES: &[&str] = &["libcuda.so", "libcuda.so.1", "libnvrtc.so", "libnvrtc.so.13"];

/// The arguments of `cargo xtask stand-in`.
#[derive(clap::Args)]
pub struct Args {
    /// The program to run.
    program: OsString,
    /// Its arguments.
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Runs the command.
pub fn run(workspace: &Workspace, Args { program, arguments }: Args) -> Result<()> {
    let sh = stand_in_shell(workspace)?;
    sh.change_dir(env::current_dir()?);
    Ok(cmd!(sh, "{program} {arguments...}").quiet().run()?)
}

/// Builds the stand-in, and returns a shell whose programs take it for CUDA.
pub fn stand_in_shell(workspace: &Workspace) -> Result<Shell> {
    let sh = workspace.shell()?;
    cmd!(sh, "cargo build --quiet --package axten-cuda-stand-in").quiet().run()?;
    let library = workspace.target.join("debug/libaxten_cuda_stand_in.so");
    let folder = workspace.target.join("cuda-stand-in");
    sh.create_dir(&folder)?;
    for name in LIBRARIES {
        cmd!(sh, "ln -sf {library} {folder}/{name}").quiet().run()?;
    }

    // Its kernels must stay out of the user's own cache, and depend on how it compiles them.
    let mut hasher = DefaultHasher::new();
    for source in ["compiler.rs", "shim.hpp"] {
        sh.read_file(format!("crates/cuda-stand-in/src/{source}"))?.hash(&mut hasher);
    }
    sh.set_var("AXTEN_CUDA_CACHE", folder.join(format!("kernels-{:016x}", hasher.finish())));
    sh.set_var("AXTEN_NVRTC", folder.join("libnvrtc.so"));
    sh.set_var("AXTEN_REQUIRE_CUDA", "1");
    let usual = env::var_os("LD_LIBRARY_PATH");
    sh.set_var(
        "LD_LIBRARY_PATH",
        env::join_paths([folder].into_iter().chain(usual.iter().flat_map(env::split_paths)))?,
    );
    Ok(sh)
}
