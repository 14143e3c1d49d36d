//! The runner for strided-perm, which copies between views. It allocates nothing, so it reuses one output.

use std::env;
use std::time::Duration;

use anyhow::Result;
use axten_bench_harness::{Case, Op, check, median_micros};
use axten_peers::{Inputs, by_width};
use bytemuck::{Pod, cast_slice};
use strided_view::{StridedView, StridedViewMut, row_major_strides};
use threadteam::{Exec, Pool};

fn main() -> Result<()> {
    axten_peers::serve("strided-perm", time)
}

/// The time of `case` in microseconds, if it is a permute.
fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    match &case.op {
        Op::Permute { axes } => by_width!(permute(case, axes, budget)).map(Some),
        _ => Ok(None),
    }
}

fn permute<T: Pod + Send + Sync>(case: &Case, axes: &[usize], budget: Duration) -> Result<f64> {
    let threads = env::var("RAYON_NUM_THREADS")?.parse()?;
    let pool = Pool::builder().threads(threads).build()?;
    let Inputs { bytes, values, .. } = Inputs::<T>::random(case);
    let x: StridedView<T> = StridedView::new(&values[0].1, &case.shape, &row_major_strides(&case.shape), 0)?;
    let shape = case.output_shape();
    let strides = row_major_strides(&shape);
    let call = |y: &mut [T]| -> Result<()> {
        let mut y = StridedViewMut::new(y, &shape, &strides, 0)?;
        Ok(strided_perm::copy_into(&mut y, &x.permute(axes)?, Exec::new(&pool, threads)?)?)
    };

    let mut y = vec![T::zeroed(); x.len()];
    call(&mut y)?;
    check(case, &bytes, &shape, cast_slice(&y))?;
    Ok(median_micros(budget, || call(&mut y)))
}
