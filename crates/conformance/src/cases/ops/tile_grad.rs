//! The gradient of tile.

use axten_tensor_core::{DType, Layout};

use super::sum::{terms, total_dtype, totals};
use super::tile::{LARGE_ROWS, ROWS, tiled_shape, untile};
use crate::layouts::{plain, scattered};
use crate::runner::Runner;

pub fn run(runner: &mut Runner<'_>) {
    for &(shape, repeats) in ROWS.iter().chain(if runner.is_large() { LARGE_ROWS } else { &[] }) {
        row(runner, DType::F32, plain, shape, repeats);
    }
    for dtype in runner.dtypes() {
        row(runner, dtype, scattered, &[3, 2], &[2, 1, 3]);
    }
    // These totals pass the last whole number that the dtype counts to in ones.
    for dtype in [DType::F16, DType::BF16] {
        row(runner, dtype, plain, &[2], &[2100]);
    }
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: fn(&[usize]) -> Layout, shape: &[usize], repeats: &[i64]) {
    let extents: Vec<_> = shape.iter().map(|&extent| extent as i64).collect();
    let call = runner.op("tile_grad").input_from(dtype, layout(&tiled_shape(shape, repeats)), |len| terms(dtype, len));
    let call = call.attr("shape", extents).attr("repeats", repeats).stands_on("sum").needs(total_dtype(dtype));
    call.gives(|x| totals(&x[0], shape, |index| untile(index, shape)).cast(dtype));
}
