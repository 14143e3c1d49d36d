//! Casts between every two dtypes. The reference is the core's rule for one element.

use axten_tensor_core::Complex;
use axten_tensor_core::DType::{self, BF16, Bool, Complex64, F8E4M3, F8E5M2, F16, F32, F64, I8, I32, I64, U8, U64};
use axten_tensor_core::Scalar::{self, Float, Int, UInt};

use crate::array::Array;
use crate::layouts::{plain, scattered};
use crate::runner::Runner;

/// Answers that do not rest on that rule's code.
const KNOWN: &[(DType, Scalar, DType, Scalar)] = &[
    (F32, Float(f64::NAN), I32, Int(0)),
    (F32, Float(300.0), U8, UInt(255)),
    (F32, Float(-1.0), U64, UInt(0)),
    (F32, Float(-2.75), I8, Int(-2)),
    (F64, Float(f64::INFINITY), I64, Int(i64::MAX)),
    (I32, Int(300), U8, UInt(44)),
    (F32, Float(2049.0), F16, Float(2048.0)),
    (F32, Float(2051.0), F16, Float(2052.0)),
    (F32, Float(65520.0), F16, Float(f64::INFINITY)),
    // Each of these three would round down if it went through `f32`.
    (F64, Float(2_049.000_000_1), F16, Float(2050.0)),
    (F64, Float(257.000_000_1), BF16, Float(258.0)),
    (I32, Int((257 << 20) + 1), BF16, Int(258 << 20)),
    (F32, Float(1e6), F8E4M3, Float(448.0)),
    (F32, Float(1e6), F8E5M2, Float(f64::INFINITY)),
    (F32, Float(f64::NAN), Bool, Scalar::Bool(true)),
    (Complex64, Scalar::Complex(Complex::new(0.0, 2.0)), Bool, Scalar::Bool(true)),
    (Complex64, Scalar::Complex(Complex::new(3.0, 2.0)), F32, Float(3.0)),
];

pub fn run(runner: &mut Runner<'_>) {
    for &(from, given, to, expected) in KNOWN {
        let call = runner.op("cast").note(format_args!("{given} in")).input_of(Array::of(from, [given]));
        call.attr("dtype", to).gives(|_| Array::of(to, [expected]));
    }
    for from in runner.dtypes() {
        let edges = edges(from);
        for to in runner.dtypes() {
            let reference = |x: &[Array]| x[0].cast(to);
            runner.op("cast").note("edges of").input_of(edges.clone()).attr("dtype", to).any_nan().gives(reference);
            runner.op("cast").input(from, scattered(&[3, 5])).attr("dtype", to).any_nan().gives(reference);
        }
    }
    if runner.is_large() {
        for (from, to) in [(F32, F16), (BF16, F32), (U8, F32), (F64, I32)] {
            runner.op("cast").input(from, plain(&[1_000_003])).attr("dtype", to).any_nan().gives(|x| x[0].cast(to));
        }
    }
}

/// The values at which a cast from `dtype` may saturate, wrap, tie, overflow or underflow.
fn edges(dtype: DType) -> Array {
    if dtype.size() == 1 && dtype != Bool {
        return Array::from_bytes(dtype, (0..=255).collect());
    }
    let limits = [7, 8, 15, 16, 31, 32, 63].into_iter().flat_map(|bits| [(1u64 << bits) - 1, 1 << bits]);
    let integers = limits.chain([0, 1]).flat_map(|value| [UInt(value), Int((value as i64).wrapping_neg())]);
    // Halfway between two floats of each precision, and the least above that which the source may hold.
    let ties = [3, 4, 8, 11, 24].into_iter().flat_map(|digits| {
        let (tie, whole) = (1.0 + 0.5f64.powi(digits), (1 << 60) + (1 << (60 - digits)));
        [Float(tie), Float(tie.next_up()), Float(1.0 + 3.0 * (tie - 1.0)), UInt(whole), UInt(whole + 1)]
    });
    let overflows = [448.0, 465.0, 57344.0, 61439.0, 61440.0, 65504.0, 65519.0, 65520.0, f32::MAX.into(), f64::MAX];
    let underflows = [9, 10, 16, 17, 24, 25, 133, 134, 149, 150].map(|power| 0.5f64.powi(power));
    let others = [0.0, 0.9, 2.5, 255.9, 5e-324, 2f64.powi(64), f64::INFINITY, f64::NAN];
    let reals = overflows.into_iter().chain(underflows).chain(others).flat_map(|value| [Float(value), Float(-value)]);
    let complex = [(0.0, 1.0), (1.5, f64::NAN), (-0.0, -0.0)].map(|(re, im)| Scalar::Complex(Complex::new(re, im)));
    let all = integers.chain([UInt(u64::MAX), UInt((1 << 53) + 1)]).chain(ties).chain(reals).chain(complex);
    // Some come again, so that no edge is met only by the scalar loop that ends a vector loop.
    Array::of(dtype, all.clone().chain(all.take(63)))
}
