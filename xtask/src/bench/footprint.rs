//! What axten costs besides the time of its calls.

use std::time::Instant;

use anyhow::Result;
use axten_bench_harness::{Catalog, Growth};
use xshell::cmd;

use super::machine;
use super::markdown::{figure, table};
use super::runner::Runner;
use super::timing::Timer;
use crate::consumer::{Consumer, Crates, Source};
use crate::workspace::Workspace;

/// Prints how far a large call raises the resident memory of a process.
pub fn memory(workspace: &Workspace) -> Result<()> {
    let mut runner = Runner::build(workspace, "peak-memory")?;
    let mut rows = Vec::new();
    for case in Catalog::load()?.memory {
        let needed = (case.input_size() + case.output_size()) as f64;
        let peak = runner.measure(&case, 0.0)?;
        let sizes = [needed, peak, peak - needed].map(|bytes| format!("{:.1}", bytes / 1024.0 / 1024.0));
        rows.push([case.to_string()].into_iter().chain(sizes).collect());
    }
    let figures = ["input + output MiB", "peak MiB", "excess MiB"];
    print!("{}", table(&["case"], &figures, rows.into_iter()));
    Ok(())
}

/// Prints how time and memory grow with the size of a call, for the pairs that contain `filter`.
pub fn growth(workspace: &Workspace, filter: &str) -> Result<()> {
    const SECONDS: f64 = 0.2;
    let (mut timer, mut memory) = (Timer::build(workspace)?, Runner::build(workspace, "peak-memory")?);
    let mut rows = Vec::new();
    for Growth { small, large } in Catalog::load()?.growth.iter().filter(|pair| pair.large.contains(filter)) {
        let (small, large) = (small.parse()?, large.parse()?);
        let (small, large) = (timer.time(&small, SECONDS)?, timer.time(&large, SECONDS)?);
        let (from, to) = (memory.measure(&small.case, 0.0)?, memory.measure(&large.case, 0.0)?);
        let needed = (large.case.input_size() + large.case.output_size()) as f64;
        let figures = [large.axten, large.axten / small.axten, large.floor / small.floor, to / from, to / needed];
        rows.push([large.case.to_string()].into_iter().chain(figures.map(figure)).collect());
    }
    let figures = ["axten µs", "time grew", "floor grew", "memory grew", "peak / (input + output)"];
    print!("{}", table(&["case, against one a tenth its size"], &figures, rows.into_iter()));
    Ok(())
}

/// Prints the time of a release build from nothing, downloads aside, of a program on the facade.
pub fn build_time(workspace: &Workspace) -> Result<()> {
    let consumer = Consumer::create(workspace, Source::Packages, Crates::Facade)?;
    let sh = consumer.shell();
    // Set but empty, this turns off any compiler cache.
    sh.set_var("RUSTC_WRAPPER", "");
    cmd!(sh, "cargo fetch --quiet").run()?;
    let start = Instant::now();
    cmd!(sh, "cargo build --release --target-dir target").run()?;
    let seconds = start.elapsed().as_secs_f64();
    println!("A cold release build takes {seconds:.0} s on {}.", machine::describe()?);
    Ok(())
}
