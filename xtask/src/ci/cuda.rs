//! What can be shown of the CUDA backend without a GPU.

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Outcome;
use crate::cuda::stand_in_shell;
use crate::workspace::Workspace;

/// The selection of the step `test`, whose build these steps then share.
const EVERYTHING: [&str; 3] = ["--workspace", "--exclude=llama", "--all-features"];

/// Checks that only the feature brings cudarc, and that the backend builds beside a crate which
/// links it at build time, as candle does.
pub fn features(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    let has_cudarc = |features: &str| {
        let tree = cmd!(sh, "cargo tree --package axten --prefix none --features={features}").read();
        tree.map(|tree| tree.lines().any(|line| line.starts_with("cudarc ")))
    };
    ensure!(!has_cudarc("")?, "a default build has cudarc in its tree");
    ensure!(has_cudarc("cuda")?, "a `cuda` build has no cudarc in its tree");
    cmd!(sh, "cargo check --package axten-backend-cuda --features cudarc/dynamic-linking").run()?;
    Ok(Outcome::Passed)
}

/// Tells whether the step `test` had the real NVRTC, by running the quickest test that needs it.
pub fn nvrtc(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    let test = "compiler::layouts_are_those_of_rust";
    let report = cmd!(sh, "cargo test {EVERYTHING...} --test cuda -- --exact {test} --nocapture").read()?;
    ensure!(report.contains("ok. 1 passed"), "there is no test {test}");
    Ok(if report.contains("skipped") { Outcome::Skipped("NVRTC") } else { Outcome::Passed })
}

/// Runs the device tests, the conformance suite and the examples on the stand-in.
pub fn stand_in(workspace: &Workspace) -> Result<Outcome> {
    if !cfg!(target_os = "linux") {
        return Ok(Outcome::Skipped("Linux"));
    }
    let sh = workspace.shell()?;
    if cmd!(sh, "g++ --version").output().is_err() {
        return Ok(Outcome::Skipped("g++"));
    }
    let sh = stand_in_shell(workspace)?;
    cmd!(sh, "cargo build {EVERYTHING...} --example op --example custom_op").run()?;
    sh.set_var("AXTEN_EXAMPLES", workspace.target.join("debug/examples"));
    // Those left out are about the real NVRTC.
    cmd!(sh, "cargo test {EVERYTHING...} --test cuda --no-fail-fast -- --skip compiler::").run()?;
    Ok(Outcome::Passed)
}
