//! The runner that answers with how many bytes a call and its input add to the peak resident memory.

use std::fs;

use anyhow::{Context, Result};
use axten_bench_harness::serve;
use axten_benches::{call, input, verify};

const RESET_PEAK: &str = "5";

fn main() -> Result<()> {
    serve(env!("CARGO_PKG_VERSION"), |case, _| {
        let before = peak()?;
        let x = input(case)?;
        // Making the input took a second copy of it, which is no cost of the call.
        fs::write("/proc/self/clear_refs", RESET_PEAK).context("resetting the peak")?;
        let y = call(case, &x)?;
        let after = peak()?;
        verify(case, &x, &y)?;
        Ok(Some(after - before))
    })
}

fn peak() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("this needs Linux's /proc")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(line.context("the kernel reports no peak")?.trim().parse::<f64>()? * 1024.0)
}
