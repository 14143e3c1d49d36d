//! rten, with each output handed back to its buffer pool as its graph executor would.

use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Case, Op, check, median_micros};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use rten::{BufferPool, PoolRef};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, Tensor};

/// The time of `case` in microseconds, if rten has its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    match &case.op {
        Op::Tile { repeats } => crate::by_width!(tile(case, repeats, budget)).map(Some),
        _ => Ok(None),
    }
}

fn tile<T: Pod>(case: &Case, repeats: &[usize], budget: Duration) -> Result<f64> {
    let input = case.random_input();
    let x = Tensor::<T>::from_data(&case.shape, pod_collect_to_vec(&input));
    let counts: Result<Vec<_>, _> = repeats.iter().map(|&count| i32::try_from(count)).collect();
    let counts = NdTensor::from_data([repeats.len()], counts?);
    let pool = BufferPool::new();
    let call = || rten::ops::tile(&pool, x.view(), counts.view()).map(|y| PoolRef::new(&pool, y));

    let y = call()?;
    check(case, &input, y.shape(), cast_slice(y.data().context("a strided output")?))?;
    drop(y);
    Ok(median_micros(budget, call))
}
