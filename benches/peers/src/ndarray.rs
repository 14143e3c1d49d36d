//! ndarray, which has no tile. Its users copy a broadcast view, and so does this.

use std::iter::zip;
use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Case, Op, check, median_micros};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use ndarray::ArrayD;

/// The time of `case` in microseconds, if ndarray can express its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    match &case.op {
        Op::Tile { repeats } => crate::by_width!(tile(case, repeats, budget)).map(Some),
        _ => Ok(None),
    }
}

fn tile<T: Pod>(case: &Case, repeats: &[usize], budget: Duration) -> Result<f64> {
    // Axes of extent 1 are left out: ndarray's inner loop runs over the last axis, however short.
    let (source, broadcast): (Vec<_>, Vec<_>) = zip(&case.shape, repeats)
        .flat_map(|(&extent, &count)| [(1, count), (extent, extent)])
        .filter(|&(_, extent)| extent > 1)
        .unzip();
    let shape = case.output_shape();
    let input = case.random_input();
    let x = ArrayD::<T>::from_shape_vec(source, pod_collect_to_vec(&input))?;
    let call = || -> Result<ArrayD<T>> {
        let view = x.broadcast(broadcast.as_slice()).context("broadcasting")?;
        let mut y = ArrayD::uninit(view.raw_dim());
        view.assign_to(&mut y);
        // SAFETY: `assign_to` has written every element.
        Ok(unsafe { y.assume_init() }.into_shape_with_order(shape.as_slice())?)
    };

    let y = call()?;
    check(case, &input, y.shape(), cast_slice(y.as_slice().context("a strided output")?))?;
    drop(y);
    Ok(median_micros(budget, call))
}
