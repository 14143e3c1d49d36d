//! The functions of `f32`, against those of `f64`.

use axten_backend_cpu::VectorLevel;
use axten_ops_math::methods::*;
use axten_tensor_core::{DType, Result, Tensor};

type Function = fn(&Tensor) -> Result<Tensor>;

/// Each with its stated error, in units in the last place.
const FUNCTIONS: [(&str, Function, f64); 7] = [
    ("exp", Tensor::exp, 2.0),
    ("log", Tensor::log, 2.0),
    ("erf", Tensor::erf, 2.0),
    ("sin", Tensor::sin, 3.0),
    ("cos", Tensor::cos, 3.0),
    ("tanh", Tensor::tanh, 3.0),
    ("sigmoid", Tensor::sigmoid, 3.0),
];

fn ulps(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if found.to_bits() == rounded.to_bits() && !rounded.is_normal() || found.is_nan() && exact.is_nan() {
        return 0.0;
    }
    let size = rounded.abs();
    let error =
        (f64::from(found) - exact).abs() / f64::from(size.next_up().min(f32::MAX) - size.min(f32::MAX.next_down()));
    if error.is_nan() || found.is_sign_negative() != exact.is_sign_negative() { f64::INFINITY } else { error }
}

/// The worst error on `values`, and its argument.
fn worst(function: Function, values: &[f32]) -> Result<(f64, f32)> {
    let x = Tensor::from_slice(values, [values.len()])?;
    let (found, exact) = (function(&x)?, function(&x.to_dtype(DType::F64)?)?);
    let errors = found.as_slice()?.iter().zip(exact.as_slice()?).map(|(&found, &exact)| ulps(found, exact));
    Ok(errors.zip(values.iter().copied()).fold((0.0, 0.0), |a, b| if b.0 > a.0 { b } else { a }))
}

fn samples() -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    // The last three are the closest that an `f32` comes to multiples of π / 2.
    let edges = [0.0, 1e-45, f32::MIN_POSITIVE, 1.0, 88.72283, 88.72284, 103.9, f32::MAX, f32::INFINITY, f32::NAN];
    let near_zeros = [252.898_21, 2.199_938_5e10, 7.729_179e28];
    let mut values: Vec<_> = edges.into_iter().chain(near_zeros).flat_map(|value| [value, -value]).collect();
    values.extend((0..=u32::MAX).step_by(9973).map(f32::from_bits));
    values.extend((0..200_000).map(|_| (rng.f32() - 0.5) * [2.0, 8.0, 220.0][rng.usize(..3)]));
    values
}

#[test]
fn errors_are_as_stated_and_bits_are_the_same_at_each_level() -> Result<()> {
    let values = samples();
    let x = Tensor::from_slice(&values, [values.len()])?;
    for (name, function, limit) in FUNCTIONS {
        let (error, at) = worst(function, &values)?;
        println!("{name}: {error:.2} ulp at {at:e}");
        assert!(error <= limit, "{name}({at:e}) is off by {error} ulp");
        let bits = |y: Vec<f32>| y.into_iter().map(|y| (!y.is_nan()).then(|| y.to_bits())).collect::<Vec<_>>();
        let best = bits(function(&x)?.to_vec()?);
        for level in VectorLevel::available() {
            assert!(bits(level.scope(|| function(&x))?.to_vec()?) == best, "{name} differs at {level:?}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "takes minutes"]
fn errors_are_as_stated_for_every_f32() -> Result<()> {
    for high in 0..1 << 12 {
        let values: Vec<_> = (0..1 << 20).map(|low| f32::from_bits(high << 20 | low)).collect();
        for (name, function, limit) in FUNCTIONS {
            let (error, at) = worst(function, &values)?;
            assert!(error <= limit, "{name}({at:e}) is off by {error} ulp");
        }
    }
    Ok(())
}

#[test]
fn the_functions_of_f64_have_their_known_values() -> Result<()> {
    let known = [
        1.648_721_270_700_128_2,
        -std::f64::consts::LN_2,
        0.520_499_877_813_046_5,
        0.479_425_538_604_203,
        0.877_582_561_890_372_8,
        0.462_117_157_260_009_74,
        0.622_459_331_201_854_6,
    ];
    for ((name, function, _), expected) in FUNCTIONS.into_iter().zip(known) {
        let found: f64 = function(&Tensor::scalar(0.5f64)?)?.item()?;
        assert!((found - expected).abs() < 5e-16, "{name}(0.5) is {found}");
    }
    Ok(())
}
