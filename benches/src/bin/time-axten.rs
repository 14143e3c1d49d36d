//! The runner that times axten, as a user calls it: allocate, compute, drop.

use anyhow::Result;
use axten_bench_harness::{median_micros, serve};
use axten_benches::{call, input, verify};

fn main() -> Result<()> {
    serve(env!("CARGO_PKG_VERSION"), |case, budget| {
        let x = input(case)?;
        verify(case, &x, &call(case, &x)?)?;
        Ok(Some(median_micros(budget, || call(case, &x))))
    })
}
