//! Elementwise ops. Integers are worked out in `i128`, and floats in `f64`.

use axten_tensor_core::DTypeClass::{self, Bool, Float, Signed, Unsigned};
use axten_tensor_core::{Complex, DType, ErrorKind, Layout, Scalar};
use fastrand::Rng;

use crate::Size;
use crate::array::{Array, for_each_index};
use crate::layouts::{plain, random, random_shape, scattered, shifted, strided};
use crate::runner::Runner;

const NUMBERS: &[DTypeClass] = &[Signed, Unsigned, Float, DTypeClass::Complex];
const ANY: &[DTypeClass] = &[Bool, Signed, Unsigned, Float, DTypeClass::Complex];
const ORDERED: &[DTypeClass] = &[Bool, Signed, Unsigned, Float];
const REALS: &[DTypeClass] = &[Signed, Unsigned, Float];

/// The most error of a function that is not rounded exactly, in units in the last place. CUDA's `pow` needs this many.
const ULPS: u8 = 4;

/// A name, the number of operands, the dtypes, and the result for one element of each operand.
type Row = (&'static str, usize, &'static [DTypeClass], fn(&[Scalar]) -> Scalar);

const OPS: &[Row] = &[
    ("add", 2, NUMBERS, |x| number(x, |a, b| a + b, |a, b| a + b, |a, b| a + b)),
    ("sub", 2, NUMBERS, |x| number(x, |a, b| a - b, |a, b| a - b, |a, b| a - b)),
    ("mul", 2, NUMBERS, |x| number(x, i128::wrapping_mul, |a, b| a * b, |a, b| a * b)),
    ("div", 2, NUMBERS, |x| number(x, floor_quotient, |a, b| a / b, |a, b| a / b)),
    ("pow", 2, REALS, |x| number(x, power, f64::powf, |a, _| a)),
    ("neg", 1, NUMBERS, |x| number(x, |a, _| -a, |a, _| -a, |a, _| -a)),
    ("abs", 1, REALS, |x| number(x, |a, _| a.abs(), |a, _| a.abs(), |a, _| a)),
    ("minimum", 2, ORDERED, |x| lesser(x[0], x[1])),
    ("maximum", 2, ORDERED, |x| greater(x[0], x[1])),
    ("clamp", 3, ORDERED, |x| lesser(greater(x[0], x[1]), x[2])),
    ("equal", 2, ANY, |x| (x[0] == x[1]).into()),
    ("not_equal", 2, ANY, |x| (x[0] != x[1]).into()),
    ("less", 2, ORDERED, |x| is_less(x[0], x[1]).into()),
    ("less_equal", 2, ORDERED, |x| (is_less(x[0], x[1]) || x[0] == x[1]).into()),
    ("greater", 2, ORDERED, |x| is_less(x[1], x[0]).into()),
    ("greater_equal", 2, ORDERED, |x| (is_less(x[1], x[0]) || x[0] == x[1]).into()),
    ("logical_and", 2, ANY, |x| (x[0].cast() && x[1].cast()).into()),
    ("logical_or", 2, ANY, |x| (x[0].cast() || x[1].cast()).into()),
    ("logical_xor", 2, ANY, |x| (x[0].cast::<bool>() != x[1].cast::<bool>()).into()),
    ("logical_not", 1, ANY, |x| (!x[0].cast::<bool>()).into()),
    ("where", 3, ANY, |x| if x[0].cast() { x[1] } else { x[2] }),
    ("sqrt", 1, &[Float], |x| x[0].cast::<f64>().sqrt().into()),
    ("exp", 1, &[Float], |x| x[0].cast::<f64>().exp().into()),
    ("log", 1, &[Float], |x| x[0].cast::<f64>().ln().into()),
    ("tanh", 1, &[Float], |x| x[0].cast::<f64>().tanh().into()),
    ("sin", 1, &[Float], |x| x[0].cast::<f64>().sin().into()),
    ("cos", 1, &[Float], |x| x[0].cast::<f64>().cos().into()),
    ("erf", 1, &[Float], |x| erf(x[0].cast()).into()),
    ("sigmoid", 1, &[Float], |x| (1.0 / (1.0 + (-x[0].cast::<f64>()).exp())).into()),
];

type Both<T> = fn(T, T) -> T;

fn number(x: &[Scalar], whole: Both<i128>, real: Both<f64>, complex: Both<Complex<f64>>) -> Scalar {
    let (a, b) = (x[0], x[x.len() - 1]);
    match (a.as_integer().zip(b.as_integer()), a) {
        (Some((a, b)), _) => (whole(a, b) as u64).into(),
        (_, Scalar::Complex(a)) => complex(a, b.cast()).into(),
        _ => real(a.cast(), b.cast()).into(),
    }
}

fn floor_quotient(a: i128, b: i128) -> i128 {
    (a * b.signum()).checked_div_euclid(b.abs()).unwrap_or(0)
}

fn power(a: i128, b: i128) -> i128 {
    match b {
        ..0 if a.abs() != 1 => 0,
        0 => 1,
        _ => power(a.wrapping_mul(a), b.abs() / 2).wrapping_mul(if b % 2 == 0 { 1 } else { a }),
    }
}

fn is_less(a: Scalar, b: Scalar) -> bool {
    a.as_integer().zip(b.as_integer()).map_or(a.cast::<f64>() < b.cast(), |(a, b)| a < b)
}

fn lesser(a: Scalar, b: Scalar) -> Scalar {
    if is_less(b, a) || b.cast::<f64>().is_nan() { b } else { a }
}

fn greater(a: Scalar, b: Scalar) -> Scalar {
    if is_less(a, b) || b.cast::<f64>().is_nan() { b } else { a }
}

/// By the series whose terms are all positive.
fn erf(x: f64) -> f64 {
    let x = x.clamp(-6.0, 6.0);
    let sum = (1..200).rev().fold(1.0, |sum, n| 1.0 + sum * 2.0 * x * x / f64::from(2 * n + 1));
    std::f64::consts::FRAC_2_SQRT_PI * x * (-x * x).exp() * sum
}

/// Edges, small numbers that often meet their equals, and others. Complex parts are whole, so products are exact.
fn values(dtype: DType, len: usize, seed: u64) -> Array {
    const EDGES: [f64; 8] = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, 1e30];
    let (mut rng, noise) = (Rng::with_seed(seed), Array::noise(dtype, len, seed));
    let value = |at| match (dtype.class(), rng.u8(..4)) {
        (DTypeClass::Complex, _) => Complex::new(f64::from(rng.i8(1..4)), f64::from(rng.i8(-2..3))).into(),
        (_, 0) => EDGES[rng.usize(..EDGES.len())].into(),
        (_, 1) => rng.i8(-3..4).into(),
        (Float, _) => (rng.f64() * 12.0 - 5.0).into(),
        _ => noise.value(at),
    };
    Array::of(dtype, (0..len).map(value))
}

fn mapped(inputs: &[Array], element: fn(&[Scalar]) -> Scalar) -> Array {
    let rank = inputs.iter().map(|x| x.shape.len()).max().unwrap_or(0);
    let extents =
        |axis: usize| inputs.iter().filter_map(move |x| x.shape.get((axis + x.shape.len()).checked_sub(rank)?));
    let shape: Vec<_> = (0..rank).map(|axis| extents(axis).copied().find(|&extent| extent != 1).unwrap_or(1)).collect();
    let mut results = Vec::new();
    for_each_index(&shape, |index| {
        let own =
            |x: &Array| x.shape.iter().zip(&index[rank - x.shape.len()..]).fold(0, |at, (len, i)| at * len + i % len);
        results.push(element(&inputs.iter().map(|x| x.value(own(x))).collect::<Vec<_>>()));
    });
    let gives_truths = matches!(element(&[Scalar::Float(1.0); 3]), Scalar::Bool(_));
    Array::of(if gives_truths { DType::Bool } else { inputs[inputs.len() - 1].dtype }, results).reshaped(&shape)
}

fn row(runner: &mut Runner<'_>, &(name, count, _, element): &Row, dtype: DType, layouts: &[Layout]) {
    let mut call = runner.op(name).needs(dtype);
    for (index, layout) in layouts.iter().cycle().take(count).enumerate() {
        let dtype = if (name, index) == ("where", 0) { DType::Bool } else { dtype };
        call = call.input_from(dtype, layout.clone(), move |len| values(dtype, len, index as u64));
    }
    let call = match (name, dtype.class()) {
        // The series is less exact than the function.
        ("erf", _) if dtype == DType::F64 => call.within(64),
        ("pow" | "exp" | "log" | "tanh" | "sin" | "cos" | "erf" | "sigmoid", Float) => call.within(ULPS),
        ("div", DTypeClass::Complex) => call.within(ULPS),
        _ => call.any_nan(),
    };
    call.gives(|inputs| mapped(inputs, element));
}

pub fn run(runner: &mut Runner<'_>) {
    for (index, op) in OPS.iter().enumerate() {
        // A device compiles a kernel for each op and dtype, so only the large suite has all the pairs.
        let all: Vec<_> = DType::ALL.into_iter().filter(|dtype| op.2.contains(&dtype.class())).collect();
        let mut dtypes = match runner.size() {
            Size::Short => vec![DType::F32],
            Size::Standard => vec![DType::F32, all[index * 7 % all.len()]],
            Size::Large => all,
        };
        dtypes.dedup();
        for dtype in dtypes {
            row(runner, op, dtype, &[plain(&[531])]);
            row(runner, op, dtype, &[scattered(&[5, 1, 7]), shifted(&[3, 1]), plain(&[7])]);
            row(runner, op, dtype, &[plain(&[2, 0, 3]), plain(&[3])]);
        }
    }
    let sub = &OPS[1];
    let pairs: [[&[usize]; 2]; 6] =
        [[&[], &[]], [&[], &[37]], [&[3, 144], &[144]], [&[9, 144], &[9, 1]], [&[67, 3], &[3]], [&[19, 1], &[1, 20]]];
    pairs.iter().for_each(|shapes| row(runner, sub, DType::F32, &shapes.map(plain)));
    row(runner, sub, DType::F32, &[strided(&[5, 10], &[12, 1], 4), strided(&[5, 10], &[1, 5], 0)]);
    let mut rng = Rng::with_seed(1);
    for draw in 0..runner.draws(24) {
        let shape = random_shape(&mut rng, 1 + draw % 8, 600);
        row(runner, sub, DType::F32, &[random(&mut rng, &shape, true), random(&mut rng, &shape, true)]);
    }
    if runner.is_large() {
        row(runner, sub, DType::F32, &[plain(&[531, 521]), strided(&[531, 521], &[1, 531], 0)]);
        row(runner, sub, DType::F16, &[plain(&[100_003, 3]), plain(&[100_003, 1])]);
    }
    let matrix = || plain(&[2, 3]);
    runner.op("add").input(DType::F32, matrix()).input(DType::I32, matrix()).fails(ErrorKind::DType, "i32 [2, 3]");
    runner.op("add").input(DType::F32, matrix()).input(DType::F32, plain(&[2])).fails(ErrorKind::Shape, "f32 [2]");
}
