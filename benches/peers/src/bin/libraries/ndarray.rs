//! ndarray, which has no tile. Its users copy a broadcast view, and so does this.

use std::iter::zip;
use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Case, Op, check, median_micros};
use axten_peers::{Inputs, by_width};
use bytemuck::{Pod, cast_slice};
use ndarray::{ArrayD, ArrayViewD, Axis};

/// The time of `case` in microseconds, if ndarray can express its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    by_width!(time_as(case, budget))
}

fn time_as<T: Pod>(case: &Case, budget: Duration) -> Result<Option<f64>> {
    let Inputs { bytes, values, .. } = Inputs::<T>::random(case);
    let x = ArrayViewD::from_shape(values[0].0.as_slice(), &values[0].1)?;
    let shape = case.output_shape();
    let call: Box<dyn Fn() -> Result<ArrayD<T>>> = match &case.op {
        Op::Tile { repeats } => {
            // Axes of extent 1 are left out: ndarray's inner loop runs over the last axis, however short.
            let (source, broadcast): (Vec<_>, Vec<_>) = zip(&case.shape, repeats)
                .flat_map(|(&extent, &count)| [(1, count), (extent, extent)])
                .filter(|&(_, extent)| extent > 1)
                .unzip();
            let x = x.into_shape_with_order(source)?;
            Box::new(move || {
                let view = x.broadcast(broadcast.as_slice()).context("broadcasting")?;
                Ok(copy(view).into_shape_with_order(shape.as_slice())?)
            })
        }
        Op::Permute { axes } => Box::new(move || Ok(copy(x.view().permuted_axes(axes.as_slice())))),
        Op::Flip { axes } => Box::new(move || {
            let mut view = x.view();
            axes.iter().for_each(|&axis| view.invert_axis(Axis(axis)));
            Ok(copy(view))
        }),
        // `concatenate` and `select` give row-major results only along the first axis.
        _ => return Ok(None),
    };

    let y = call()?;
    check(case, &bytes, y.shape(), cast_slice(y.as_slice().context("a strided output")?))?;
    drop(y);
    Ok(Some(median_micros(budget, call)))
}

fn copy<T: Pod>(view: ArrayViewD<T>) -> ArrayD<T> {
    let mut y = ArrayD::uninit(view.raw_dim());
    view.assign_to(&mut y);
    // SAFETY: `assign_to` has written every element.
    unsafe { y.assume_init() }
}
