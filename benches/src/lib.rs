//! axten's side of the benchmarks: what a declared case means in its API.
//!
//! `cargo xtask bench` drives the programs in `src/bin`. `cargo bench` runs those in `benches`.

#![forbid(unsafe_code)]

use anyhow::Result;
use axten::prelude::*;
use axten_bench_harness::{Case, Op, check};

/// A random input for `case`.
pub fn input(case: &Case) -> Result<Tensor> {
    let dtype = case.dtype.to_string().parse()?;
    Ok(Tensor::from_bytes(&case.random_input(), case.input_shape(), dtype)?)
}

/// Makes the allocating call of `case`.
#[inline]
pub fn call(case: &Case, x: &Tensor) -> axten::Result<Tensor> {
    match &case.op {
        Op::Tile { repeats } => x.tile(repeats),
        Op::TileGrad { repeats } => x.tile_grad(&case.shape, repeats),
    }
}

/// Checks that `y` is the result of `case` on `x`.
pub fn verify(case: &Case, x: &Tensor, y: &Tensor) -> Result<()> {
    anyhow::ensure!(y.is_contiguous(), "the output is a strided view");
    check(case, &x.to_bytes()?, y.shape(), &y.to_bytes()?)
}
