//! `cargo xtask cross`: other architectures and systems, from an x86-64 Linux machine.
//!
//! Every step uses the oldest Rust that axten supports, and so also proves `rust-version`.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::long_tests::NO_CARGO;
use crate::workspace::Workspace;

/// conda-forge's build of it, since rustup is not everywhere able to add toolchains.
const RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

const EMULATOR: &str = "qemu-aarch64";
const LINKER: &str = "aarch64-linux-gnu-gcc";

/// Debian's packages of those two and of the C library, which it puts under [`SYSROOT`].
const DEBIAN_PACKAGES: [&str; 3] = ["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"];
const SYSROOT: &str = "/usr/aarch64-linux-gnu";

/// The crates that have code for one architecture, or whose tests go through such code.
const EMULATED: [&str; 6] = [
    "axten-backend-cpu",
    "axten-ops-math",
    "axten-ops-tile",
    "axten-ops-reduce",
    "axten-ops-movement",
    "axten-conformance",
];

#[derive(Clone, Copy, ValueEnum)]
enum Step {
    /// Runs the tests for aarch64 Linux under qemu.
    Aarch64,
    /// Checks that the library, its tests and its examples compile for macOS.
    Macos,
    /// Checks the same for Windows.
    Windows,
}

impl Step {
    fn target(self) -> &'static str {
        match self {
            Self::Aarch64 => "aarch64-unknown-linux-gnu",
            Self::Macos => "aarch64-apple-darwin",
            Self::Windows => "x86_64-pc-windows-msvc",
        }
    }
}

/// The arguments of `cargo xtask cross`.
#[derive(clap::Args)]
pub struct Args {
    /// The steps to run.
    #[arg(value_enum, default_values_t = Step::value_variants().to_vec())]
    steps: Vec<Step>,
    /// The crates to test for aarch64.
    #[arg(long, short, default_values = EMULATED)]
    package: Vec<String>,
    /// Arguments for `cargo test` or `cargo check`, such as `--lib` or part of a test's name.
    #[arg(last = true)]
    cargo: Vec<String>,
}

/// Runs the steps, carrying on after a failure so that one run shows all that is wrong.
pub fn run(workspace: &Workspace, args: Args) -> Result<()> {
    ensure!((ARCH, OS) == ("x86_64", "linux"), "this needs x86-64 Linux; here, run `cargo test` itself");
    let sh = workspace.shell()?;
    let bin = install_rust(workspace, &sh)?;
    sh.set_var("RUSTC", bin.join("rustc"));
    sh.set_var("CARGO_TARGET_DIR", workspace.target.join("cross/build"));
    sh.set_var("CARGO_INCREMENTAL", "0");
    // Code that only another system leaves unused shows as a warning.
    sh.set_var("RUSTFLAGS", "-D warnings");

    let mut failed = Vec::new();
    for step in args.steps {
        let target = step.target();
        let command = if let Step::Aarch64 = step {
            install_emulator(&sh)?;
            let packages = args.package.iter().map(|name| format!("--package={name}"));
            cmd!(sh, "{bin}/cargo test --target {target} --no-fail-fast {packages...}")
                .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER)
                .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", format!("{EMULATOR} -L {SYSROOT}"))
                .env(NO_CARGO, "the tests run under an emulator")
                .args(args.cargo.is_empty().then_some("--tests"))
        } else {
            let crates = workspace.select_published();
            cmd!(sh, "{bin}/cargo check --target {target} --keep-going --all-features {crates...}")
                .args(args.cargo.is_empty().then_some("--all-targets"))
        };
        if command.args(&args.cargo).run().is_err() {
            failed.push(target);
        }
    }
    ensure!(failed.is_empty(), "failed for {}", failed.join(", "));
    Ok(())
}

/// Returns the folder of the toolchain's programs.
fn install_rust(workspace: &Workspace, sh: &Shell) -> Result<PathBuf> {
    let prefix = workspace.target.join(format!("cross/rust-{RUST}"));
    let targets = Step::value_variants().iter().map(|step| step.target());
    if !targets.clone().all(|target| prefix.join("lib/rustlib").join(target).exists()) {
        let libraries = targets.map(|target| format!("rust-std-{target}={RUST}"));
        cmd!(sh, "micromamba create --quiet --yes --prefix {prefix} --override-channels --channel conda-forge")
            .arg(format!("rust={RUST}"))
            .args(libraries)
            .run()
            .context("installing Rust with micromamba")?;
    }
    Ok(prefix.join("bin"))
}

fn install_emulator(sh: &Shell) -> Result<()> {
    if [EMULATOR, LINKER].iter().all(|program| cmd!(sh, "{program} --version").output().is_ok()) {
        return Ok(());
    }
    let install = cmd!(sh, "apt-get install --yes --no-install-recommends {DEBIAN_PACKAGES...}");
    install.run().with_context(|| format!("{EMULATOR} or {LINKER} is missing; as root, run `{install}`"))
}
