//! Sum. Its terms are such that every order of adding gives the same bits.

use axten_tensor_core::{Complex, DType, DTypeClass, Layout, Scalar};
use fastrand::Rng;

use crate::array::{Array, for_each_index, position};
use crate::layouts::{plain, random, random_shape, scattered, strided};
use crate::runner::Runner;

/// A shape, and the axes to sum.
type Row = (&'static [usize], &'static [i64]);

const ROWS: &[Row] = &[
    (&[], &[]),
    (&[3, 4], &[]),
    (&[0], &[0]),
    (&[3, 0], &[1]),
    (&[3, 0], &[0]),
    (&[2053], &[0]),
    (&[5, 131], &[-1]),
    (&[131, 5], &[0]),
    (&[131, 3], &[1]),
    (&[3, 131], &[0]),
    (&[4, 5, 6], &[2, 0]),
];

const LARGE_ROWS: &[Row] = &[(&[1_000_003], &[0]), (&[1031, 1021], &[0]), (&[1031, 1021], &[1]), (&[333_337, 3], &[1])];

/// Integers are any, since they wrap. Floats are small and whole, so that `f32` adds them exactly,
/// and mostly positive, so that a narrower total soon would not.
pub fn terms(dtype: DType, len: usize) -> Array {
    let mut rng = Rng::with_seed(1);
    let mut small = || f64::from(rng.i8(-2..=6));
    match dtype.class() {
        DTypeClass::Float | DTypeClass::Complex => Array::of(dtype, (0..len).map(|_| Complex::new(small(), small()))),
        _ => Array::noise(dtype, len, 1),
    }
}

/// The dtype of a sum.
pub fn total_dtype(dtype: DType) -> DType {
    match dtype.class() {
        DTypeClass::Bool | DTypeClass::Signed => DType::I64,
        DTypeClass::Unsigned => DType::U64,
        DTypeClass::Float | DTypeClass::Complex => dtype,
    }
}

/// Adds each element of `x` to the total whose index `target` makes of its own.
pub fn totals(x: &Array, shape: &[usize], target: impl Fn(&mut Vec<usize>)) -> Array {
    let dtype = total_dtype(x.dtype);
    let (mut totals, mut at) = (vec![Scalar::Int(0); shape.iter().product()], Vec::new());
    for_each_index(&x.shape, |index| {
        index.clone_into(&mut at);
        target(&mut at);
        let (total, term) = (&mut totals[position(&at, shape)], x.value(position(index, &x.shape)));
        *total = if dtype.is_integer() {
            total.cast::<i64>().wrapping_add(term.cast()).into()
        } else {
            (total.cast::<Complex<f64>>() + term.cast::<Complex<f64>>()).into()
        };
    });
    Array::of(dtype, totals).reshaped(shape)
}

fn summed(x: &Array, axes: &[i64], keepdims: bool) -> Array {
    let rank = x.shape.len();
    let is_summed = |axis: usize| axes.iter().any(|given| given.rem_euclid(rank as i64) == axis as i64);
    let kept: Vec<_> = (0..rank).map(|axis| if is_summed(axis) { 1 } else { x.shape[axis] }).collect();
    let shape: Vec<_> = (0..rank).filter(|&axis| keepdims || !is_summed(axis)).map(|axis| kept[axis]).collect();
    totals(x, &kept, |index| index.iter_mut().zip(&kept).for_each(|(at, extent)| *at %= extent)).reshaped(&shape)
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, axes: &[i64], keepdims: bool) {
    let call = runner.op("sum").input_from(dtype, layout, |len| terms(dtype, len));
    call.attr("axes", axes).attr("keepdims", keepdims).gives(|x| summed(&x[0], axes, keepdims));
}

pub fn run(runner: &mut Runner<'_>) {
    for dtype in runner.dtypes() {
        ROWS.iter().for_each(|(shape, axes)| row(runner, dtype, plain(shape), axes, false));
        row(runner, dtype, scattered(&[4, 5, 6]), &[1], true);
        row(runner, dtype, strided(&[7, 9], &[0, -1], 2), &[0], false);
        let all = runner.op("sum").input_from(dtype, scattered(&[4, 5]), |len| terms(dtype, len));
        all.gives(|x| summed(&x[0], &[0, 1], false));
    }
    for dtype in [DType::F32, DType::I32] {
        let mut rng = Rng::with_seed(1);
        for draw in 0..runner.draws(24) {
            let shape = random_shape(&mut rng, 1 + draw % 8, 600);
            let axes: Vec<_> = (0..shape.len() as i64).filter(|_| rng.bool()).collect();
            row(runner, dtype, random(&mut rng, &shape, true), &axes, rng.bool());
        }
        if runner.is_large() {
            LARGE_ROWS.iter().for_each(|(shape, axes)| row(runner, dtype, plain(shape), axes, false));
        }
    }
    let infinity = f32::INFINITY;
    let special =
        Array::of(DType::F32, [1.0, f32::NAN, infinity, 1.0, infinity, -infinity, -0.0, -0.0]).reshaped(&[4, 2]);
    let call = runner.op("sum").note("NaN, infinities and -0 in").input_of(special).attr("axes", [1]).any_nan();
    call.gives(|_| Array::of(DType::F32, [f32::NAN, infinity, f32::NAN, 0.0]));
}
