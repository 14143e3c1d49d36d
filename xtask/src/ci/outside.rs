//! The ways in which a program outside the checkout can depend on axten.
//!
//! Backends, ops and kernels register at link time, so a change in how they are linked can lose
//! them without any error from the compiler. Only running such a program shows it.

use anyhow::Result;
use xshell::cmd;

use super::Outcome;
use crate::consumer::{Consumer, Crates, Source};
use crate::workspace::Workspace;

/// Depends on the facade by a git URL.
pub fn from_git(workspace: &Workspace) -> Result<Outcome> {
    run(workspace, Source::Git, Crates::Facade, "dev")
}

/// Depends on the facade as it would be published.
pub fn from_packages(workspace: &Workspace) -> Result<Outcome> {
    run(workspace, Source::Packages, Crates::Facade, "dev")
}

/// Depends on the single crates.
pub fn without_facade(workspace: &Workspace) -> Result<Outcome> {
    run(workspace, Source::Packages, Crates::Single, "dev")
}

/// Builds with fat LTO and `panic = "abort"`, under which the most code is discarded.
pub fn under_fat_lto(workspace: &Workspace) -> Result<Outcome> {
    run(workspace, Source::Packages, Crates::Facade, "fat-lto")
}

fn run(workspace: &Workspace, source: Source, crates: Crates, profile: &str) -> Result<Outcome> {
    let consumer = Consumer::create(workspace, source, crates)?;
    let sh = consumer.shell();
    // Shared by all of them, so that third-party crates are built once for each profile.
    sh.set_var("CARGO_TARGET_DIR", workspace.target.join("consumer"));
    cmd!(sh, "cargo run --profile {profile}").run()?;
    Ok(Outcome::Passed)
}
