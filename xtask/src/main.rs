//! axten's development tasks, run as `cargo xtask TASK`.
//!
//! This crate depends on none of axten's, so it runs whatever state they are in.

#![forbid(unsafe_code)]

mod bench;
mod ci;
mod consumer;
mod cross;
mod cuda;
mod gpu_bundle;
mod interop;
mod long_tests;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::workspace::Workspace;

/// axten's development tasks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every check that a change must pass.
    Ci(ci::Args),
    /// Runs the tests under AddressSanitizer. Needs a nightly toolchain.
    Asan(long_tests::Args),
    /// Runs the tests that are too large for the quick suite.
    Slow(long_tests::Args),
    /// Runs the tests for aarch64 under qemu, and checks the build for macOS and Windows.
    Cross(cross::Args),
    /// Runs a command with a stand-in for CUDA, which needs no GPU.
    StandIn(cuda::Args),
    /// Writes target/gpu-bundle, which tests and times axten on a machine with a GPU.
    GpuBundle(gpu_bundle::Args),
    /// Checks files and DLPack against NumPy, PyTorch and safetensors, which it installs.
    Interop(interop::Args),
    /// Times axten beside its peers and the floor, and writes the results into docs/.
    Bench(bench::compare::Args),
    /// Checks the tokens of `llama` against transformers, and times it beside PyTorch and candle.
    Llama(bench::llama::Args),
    /// Times seeded random cases, and lists those furthest from the floor.
    Sweep(bench::sweep::Args),
    /// Times one case, for as long as a profiler needs.
    Case(bench::single::Args),
    /// Compares the peak memory of large calls with their input plus their output.
    Memory,
    /// Compares the time and peak memory of calls with those at a tenth of their size.
    Growth {
        /// Measures only the cases that contain this.
        #[arg(default_value = "")]
        filter: String,
    },
    /// Times a cold release build of a program that depends on axten.
    BuildTime,
}

impl Task {
    fn run(self) -> Result<()> {
        let workspace = &Workspace::load()?;
        match self {
            Self::Ci(args) => ci::run(workspace, args),
            Self::Asan(args) => long_tests::asan(workspace, args),
            Self::Slow(args) => long_tests::slow(workspace, args),
            Self::Cross(args) => cross::run(workspace, args),
            Self::StandIn(args) => cuda::run(workspace, args),
            Self::GpuBundle(args) => gpu_bundle::run(workspace, args),
            Self::Interop(args) => interop::run(workspace, args),
            Self::Bench(args) => bench::compare::run(workspace, args),
            Self::Llama(args) => bench::llama::run(workspace, args),
            Self::Sweep(args) => bench::sweep::run(workspace, args),
            Self::Case(args) => bench::single::run(workspace, args),
            Self::Memory => bench::footprint::memory(workspace),
            Self::Growth { filter } => bench::footprint::growth(workspace, &filter),
            Self::BuildTime => bench::footprint::build_time(workspace),
        }
    }
}

fn main() -> ExitCode {
    match Task::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
