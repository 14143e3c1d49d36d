//! Test runs that take too long, or need too much, to be part of `cargo xtask ci`.

use anyhow::Result;
use xshell::cmd;

use crate::workspace::Workspace;

/// While this variable is set, the tests that drive cargo skip themselves, and give its value as the reason.
pub const NO_CARGO: &str = "AXTEN_NO_CARGO";

/// The arguments of `cargo xtask asan` and `cargo xtask slow`.
#[derive(clap::Args)]
pub struct Args {
    /// Runs only the tests whose names contain this.
    filter: Option<String>,
}

/// Runs the unit and integration tests under AddressSanitizer.
pub fn asan(workspace: &Workspace, Args { filter }: Args) -> Result<()> {
    let sh = workspace.shell()?;
    sh.set_var(NO_CARGO, "the tests run under a sanitizer");
    sh.set_var("CARGO_TARGET_DIR", workspace.target.join("asan"));
    sh.set_var("RUSTFLAGS", "-Zsanitizer=address");
    // A refused allocation must reach axten, which turns it into an error, and not end the process.
    sh.set_var("ASAN_OPTIONS", "allocator_may_return_null=1");
    // Naming the target keeps the sanitizer out of build scripts and procedural macros.
    let host = cmd!(sh, "rustup run nightly rustc --print host-tuple").read()?;
    let crates = workspace.select_published();
    cmd!(sh, "rustup run nightly cargo test {crates...} --all-features --tests --no-fail-fast")
        .args(["--target", &host])
        .args(filter)
        .run()?;
    Ok(())
}

/// Runs the `#[ignore]`d tests, optimised, and one at a time since each may take gigabytes.
pub fn slow(workspace: &Workspace, Args { filter }: Args) -> Result<()> {
    let sh = workspace.shell()?;
    let crates = workspace.select_published();
    cmd!(sh, "cargo test --release {crates...} --all-features --tests --no-fail-fast {filter...}")
        .args(["--", "--ignored", "--test-threads=1"])
        .run()?;
    Ok(())
}
