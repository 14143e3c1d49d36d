//! Softmax, worked out in `f64`.

use axten_tensor_core::{DType, Layout};
use fastrand::Rng;

use crate::array::{Array, for_each_index, position};
use crate::layouts::{plain, scattered};
use crate::runner::Runner;

const ROWS: &[(&[usize], usize)] =
    &[(&[1], 0), (&[3, 0], 1), (&[0, 3], 1), (&[2, 531], 1), (&[67, 3], 1), (&[67, 3], 0), (&[3, 5, 41], 1)];

const LARGE_ROWS: &[(&[usize], usize)] = &[(&[3, 1031], 1), (&[131, 1021], 0), (&[33_337, 5], 1)];

/// The most error in units in the last place, most of it from rounding the sum.
const ULPS: u8 = 32;

/// Eighths, so that their differences are exact.
fn scores(dtype: DType, len: usize) -> Array {
    let mut rng = Rng::with_seed(1);
    Array::of(dtype, (0..len).map(|_| f64::from(rng.i8(-40..40)) / 8.0))
}

fn normalised(x: &Array, axis: usize) -> Array {
    let (len, stride) = (x.shape[axis], x.shape[axis + 1..].iter().product::<usize>());
    let values: Vec<f64> = x.values().map(|value| value.cast()).collect();
    let mut results = values.clone();
    for_each_index(&x.shape, |index| {
        if index[axis] == 0 {
            let line = (position(index, &x.shape)..).step_by(stride).take(len);
            let max = line.clone().map(|at| values[at]).fold(f64::NEG_INFINITY, f64::max);
            let total: f64 = line.clone().map(|at| (values[at] - max).exp()).sum();
            line.for_each(|at| results[at] = (values[at] - max).exp() / total);
        }
    });
    Array::of(x.dtype, results).reshaped(&x.shape)
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, axis: usize) {
    let call = runner.op("softmax").input_from(dtype, layout, |len| scores(dtype, len));
    call.attr("axis", axis).within(ULPS).gives(|x| normalised(&x[0], axis));
}

pub fn run(runner: &mut Runner<'_>) {
    for dtype in runner.dtypes().into_iter().filter(|dtype| dtype.is_float()) {
        ROWS.iter().for_each(|&(shape, axis)| row(runner, dtype, plain(shape), axis));
        (0..3).for_each(|axis| row(runner, dtype, scattered(&[4, 5, 6]), axis));
    }
    if runner.is_large() {
        LARGE_ROWS.iter().for_each(|&(shape, axis)| row(runner, DType::F32, plain(shape), axis));
    }
    let (low, high) = (f32::NEG_INFINITY, f32::INFINITY);
    let special = [1.0, low, low, low, 1.0, high, f32::NAN, 1.0, 1.0, f32::NAN, 3e38, -3e38, -900.0, -900.0];
    for (shape, axis) in [([7, 2], 1), ([2, 7], 0)] {
        let call = runner.op("softmax").note("NaN and infinities in");
        let call = call.input_of(Array::of(DType::F32, special).reshaped(&shape));
        call.attr("axis", axis).within(ULPS).gives(|x| normalised(&x[0], axis));
    }
}
