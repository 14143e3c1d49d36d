//! rten, with each output handed back to its buffer pool as its graph executor would.

use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Case, Indexed, Op, PadMode, check, median_micros};
use axten_peers::{Inputs, by_width};
use bytemuck::{Pod, cast_slice};
use rten::ops;
use rten::{BufferPool, PoolRef};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, Tensor, TensorView};

/// The time of `case` in microseconds, if rten has its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    by_width!(time_as(case, budget))
}

fn time_as<T: Pod + Default + PartialEq>(case: &Case, budget: Duration) -> Result<Option<f64>> {
    let Inputs { bytes, values, indices } = Inputs::<T>::random(case);
    let inputs: Vec<_> = values.iter().map(|(shape, data)| TensorView::from_data(shape, data.as_slice())).collect();
    let (x, pool) = (&inputs[0], &BufferPool::new());
    let call: Box<dyn Fn() -> Result<Tensor<T>>> = match &case.op {
        Op::Tile { repeats } => {
            let counts = list(repeats)?;
            Box::new(move || Ok(ops::tile(pool, x.view(), counts.view())?))
        }
        // The body of its `Transpose`, which is private.
        Op::Permute { axes } => Box::new(|| {
            let view = x.permuted(axes);
            Ok(Tensor::uninit_in(pool, view.shape()).init_from(&view))
        }),
        Op::Flip { axes } => {
            let each = |value| NdTensor::from(vec![value; axes.len()]);
            let (starts, ends, axes, steps) = (each(-1), each(i32::MIN), list(axes)?, each(-1));
            Box::new(move || {
                Ok(ops::slice(pool, x.view(), &starts.view(), &ends.view(), Some(&axes.view()), Some(&steps.view()))?)
            })
        }
        Op::Cat { axis, .. } => Box::new(|| Ok(ops::concat(pool, &inputs, *axis as isize)?)),
        Op::Pad { before, after, mode: PadMode::Constant } => {
            let widths = list(&[&before[..], after].concat())?;
            Box::new(move || Ok(ops::pad(pool, x.view(), &widths.view(), ops::PadMode::Constant, T::default())?))
        }
        Op::IndexSelect(Indexed { axis, .. }) => {
            let indices = list(&indices)?;
            Box::new(move || Ok(ops::gather(pool, x.view(), *axis as isize, indices.as_dyn())?))
        }
        _ => return Ok(None),
    };
    let call = || call().map(|y| PoolRef::new(pool, y));

    let y = call()?;
    check(case, &bytes, y.shape(), cast_slice(y.data().context("a strided output")?))?;
    drop(y);
    Ok(Some(median_micros(budget, call)))
}

fn list(numbers: &[impl Copy + TryInto<i32>]) -> Result<NdTensor<i32, 1>> {
    let numbers: Option<Vec<_>> = numbers.iter().map(|&number| number.try_into().ok()).collect();
    Ok(numbers.context("rten counts in 32 bits")?.into())
}
