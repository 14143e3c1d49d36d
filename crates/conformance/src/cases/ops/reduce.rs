//! Mean, max, min, argmax, argmin, any and all.

use axten_tensor_core::{Complex, DType, DTypeClass, ErrorKind, Layout, Scalar};
use fastrand::Rng;

use super::sum::terms;
use crate::array::{Array, for_each_index, position};
use crate::layouts::{plain, scattered, strided};
use crate::runner::Runner;

const OPS: [&str; 7] = ["mean", "max", "min", "argmax", "argmin", "any", "all"];

/// A shape, and the axis to reduce.
const ROWS: &[(&[usize], i64)] = &[(&[0, 3], 1), (&[2053], 0), (&[5, 131], -1), (&[131, 5], 0), (&[131, 3], 1)];

const LARGE_ROWS: &[(&[usize], i64)] = &[(&[300_007], 0), (&[521, 509], 0)];

fn input(op: &str, dtype: DType, len: usize) -> Array {
    let mut rng = Rng::with_seed(1);
    match op {
        "mean" if dtype.is_integer() => Array::of(dtype, (0..len).map(|_| rng.i8(0..))),
        "mean" => terms(dtype, len),
        // About one in a hundred decides, so that rows of either result come up.
        "any" | "all" => Array::of(
            dtype,
            (0..len)
                .map(|_| if (rng.u8(..100) == 0) == (op == "any") { -2.0 } else { -0.0 })
                .map(|value: f64| if dtype.is_integer() { Scalar::Int(value as i64) } else { Scalar::Float(value) }),
        ),
        _ => Array::noise(dtype, len, 1),
    }
}

/// The place of the first NaN, or else of the first element that no other beats.
fn best(values: &[Scalar], largest: bool, zeros_differ: bool) -> usize {
    let beats = |a: Scalar, b: Scalar| {
        let order = match (a, b) {
            (Scalar::Float(a), Scalar::Float(b)) if a.is_nan() || b.is_nan() => return !b.is_nan(),
            (Scalar::Float(a), Scalar::Float(b)) if zeros_differ || a != b => a.total_cmp(&b),
            (Scalar::Int(a), Scalar::Int(b)) => a.cmp(&b),
            _ => a.cast::<u64>().cmp(&b.cast()),
        };
        if largest { order.is_gt() } else { order.is_lt() }
    };
    (1..values.len()).fold(0, |best, at| if beats(values[at], values[best]) { at } else { best })
}

fn result(op: &str, dtype: DType, values: &[Scalar]) -> Scalar {
    match op {
        "mean" => {
            let total: Complex<f64> = values.iter().map(|value| value.cast::<Complex<f64>>()).sum();
            let mean = total / values.len() as f64;
            if dtype.is_float() && dtype.size() < 4 { (mean.re as f32).into() } else { mean.into() }
        }
        "max" | "min" => values[best(values, op == "max", true)],
        "argmax" | "argmin" => (best(values, op == "argmax", false) as i64).into(),
        "any" => values.iter().any(|value| value.cast::<bool>()).into(),
        _ => values.iter().all(|value| value.cast::<bool>()).into(),
    }
}

fn reference(op: &str, x: &Array, axes: &[i64], keepdims: bool) -> Array {
    let rank = x.shape.len();
    let is_reduced = |axis: usize| axes.iter().any(|given| given.rem_euclid(rank as i64) == axis as i64);
    let kept: Vec<_> = (0..rank).map(|axis| if is_reduced(axis) { 1 } else { x.shape[axis] }).collect();
    let shape: Vec<_> = (0..rank).filter(|&axis| keepdims || !is_reduced(axis)).map(|axis| kept[axis]).collect();
    let mut groups = vec![Vec::new(); kept.iter().product()];
    for_each_index(&x.shape, |index| {
        let group = index.iter().zip(&kept).fold(0, |group, (at, extent)| group * extent + at % extent);
        groups[group].push(x.value(position(index, &x.shape)));
    });
    let dtype = match op {
        "mean" if x.dtype.is_integer() || x.dtype == DType::Bool => DType::F64,
        "argmax" | "argmin" => DType::I64,
        "any" | "all" => DType::Bool,
        _ => x.dtype,
    };
    Array::of(dtype, groups.iter().map(|values| result(op, x.dtype, values))).reshaped(&shape)
}

fn row(runner: &mut Runner<'_>, op: &'static str, dtype: DType, layout: Layout, axis: i64) {
    let call = runner.op(op).input_from(dtype, layout, |len| input(op, dtype, len)).any_nan();
    let call = if op.starts_with("arg") { call.attr("axis", axis) } else { call.attr("axes", [axis]) };
    call.gives(|x| reference(op, &x[0], &[axis], false));
}

pub fn run(runner: &mut Runner<'_>) {
    for (turn, op) in OPS.into_iter().enumerate() {
        // A backend may compile a kernel for each op and dtype, so only the large suite takes every pair.
        let mut dtypes = runner.dtypes();
        dtypes.retain(|&dtype| runner.is_large() || dtype == DType::F32 || dtype as usize % OPS.len() == turn);
        let (is_arg, picks) = (op.starts_with("arg"), op.ends_with("max") || op.ends_with("min"));
        let along = if is_arg { "axis" } else { "axes" };
        let last = || if is_arg { 1.into() } else { axten_tensor_core::Attr::from([1]) };
        for &dtype in &dtypes {
            if picks && dtype.class() == DTypeClass::Complex {
                runner.op(op).input(dtype, plain(&[2, 2])).attr(along, last()).fails(ErrorKind::DType, "has no order");
                continue;
            }
            ROWS.iter().for_each(|&(shape, axis)| row(runner, op, dtype, plain(shape), axis));
            row(runner, op, dtype, scattered(&[4, 5, 6]), 1);
            row(runner, op, dtype, strided(&[7, 9], &[0, -1], 2), 1);
        }
        if runner.is_large() {
            LARGE_ROWS.iter().for_each(|&(shape, axis)| row(runner, op, DType::F32, plain(shape), axis));
        }
        if !is_arg {
            let values = |len| input(op, DType::F32, len);
            let call = runner.op(op).input_from(DType::F32, scattered(&[4, 5, 6]), values).any_nan();
            call.attr("axes", [2, 0]).attr("keepdims", true).gives(|x| reference(op, &x[0], &[2, 0], true));
            let call = runner.op(op).input_from(DType::F32, scattered(&[4, 5]), values).any_nan();
            call.gives(|x| reference(op, &x[0], &[0, 1], false));
        }

        let empty = runner.op(op).input(DType::F32, plain(&[3, 0])).attr(along, last()).any_nan();
        match picks {
            true => empty.fails(ErrorKind::Shape, "axis 1 of shape [3, 0] is empty"),
            false => empty.gives(|x| reference(op, &x[0], &[1], false)),
        }

        let (nan, infinity) = (f32::NAN, f32::INFINITY);
        let special = [
            [1.0, nan, -nan],
            [-infinity, -nan, nan],
            [-infinity, 1.0, infinity],
            [infinity; 3],
            [-infinity; 3],
            [-0.0, 0.0, -0.0],
            [0.0, -0.0, 0.0],
        ];
        for dtype in dtypes.into_iter().filter(|dtype| dtype.is_float() && dtype.size() > 1) {
            let call = runner.op(op).note("NaN, infinities and -0 in").attr(along, last()).any_nan();
            let call = call.input_of(Array::of(dtype, special.concat()).reshaped(&[special.len(), 3]));
            call.gives(|x| reference(op, &x[0], &[1], false));
        }
    }
}
