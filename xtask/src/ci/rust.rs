//! The checks that run on the workspace itself.

use anyhow::Result;
use xshell::cmd;

use super::Outcome;
use crate::workspace::Workspace;

/// Checks the formatting, also of the Rust that belongs to no member of the workspace.
pub fn format(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    let consumer = sh.read_dir("xtask/consumer")?;
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo fmt --manifest-path xtask/interop/Cargo.toml --check").run()?;
    cmd!(sh, "cargo fmt --manifest-path benches/peers/Cargo.toml --check").run()?;
    cmd!(sh, "rustfmt --edition 2024 --check {consumer...}").run()?;
    Ok(Outcome::Passed)
}

/// Lints every target.
pub fn clippy(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    cmd!(sh, "cargo clippy --workspace --all-targets --all-features -- -D warnings").run()?;
    Ok(Outcome::Passed)
}

/// Builds the documentation, in which a broken link is an error.
pub fn docs(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    sh.set_var("RUSTDOCFLAGS", "-D warnings");
    cmd!(sh, "cargo doc --workspace --all-features --no-deps --keep-going").run()?;
    Ok(Outcome::Passed)
}

/// Checks each crate with no feature and with each one alone. A build of the whole workspace
/// unifies features, and so hides a crate that relies on one which it does not ask for.
pub fn each_alone(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    for package in workspace.published() {
        let name = &package.name;
        let check = || cmd!(sh, "cargo check --package {name} --no-default-features");
        check().run()?;
        for feature in package.features.keys() {
            check().args(["--features", feature]).run()?;
        }
    }
    Ok(Outcome::Passed)
}

/// Runs the unit, integration and documentation tests. `llama` is left out: its tokenizer takes minutes to build.
pub fn test(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    cmd!(sh, "cargo test --workspace --exclude llama --all-features --no-fail-fast").run()?;
    Ok(Outcome::Passed)
}
