//! `cargo xtask stand-in`: runs a command with the stand-in for CUDA's driver and NVRTC.

use std::env;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::Workspace;

/// The libraries whose symbols the stand-in has, and the names under which each is looked for. Each
/// gets a folder, so that a test can take one off the loader's path.
const LIBRARIES: &[(&str, &[&str])] =
    &[("driver", &["libcuda.so", "libcuda.so.1"]), ("nvrtc", &["libnvrtc.so.13"]), ("cublas", &["libcublas.so.13"])];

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
    for &(part, names) in LIBRARIES {
        let part = sh.create_dir(folder.join(part))?;
        for name in names {
            cmd!(sh, "ln -sf {library} {part}/{name}").quiet().run()?;
        }
    }
    let usual = env::var_os("LD_LIBRARY_PATH");
    let path = LIBRARIES.iter().map(|(part, _)| folder.join(part)).chain(usual.iter().flat_map(env::split_paths));
    sh.set_var("LD_LIBRARY_PATH", env::join_paths(path)?);
    sh.set_var("AXTEN_NVRTC", "");
    sh.set_var("AXTEN_REQUIRE_CUDA", "1");

    // Its kernels must stay out of the user's own cache, and depend on how it compiles them.
    let mut hasher = DefaultHasher::new();
    for source in ["compiler.rs", "shim.hpp"] {
        sh.read_file(format!("crates/cuda-stand-in/src/{source}"))?.hash(&mut hasher);
    }
    sh.set_var("AXTEN_CACHE_DIR", folder.join(format!("kernels-{:016x}", hasher.finish())));
    Ok(sh)
}
