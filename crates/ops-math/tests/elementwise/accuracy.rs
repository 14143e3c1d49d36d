//! The vectorised functions, against the C library's for `f64`.

use axten_backend_cpu::VectorLevel;
use axten_ops_math::methods::*;
use axten_tensor_core::{Result, Tensor};

type Function = fn(&Tensor) -> Result<Tensor>;

type Exact = fn(f64) -> f64;

/// Each with its stated error, in units in the last place.
const FUNCTIONS: [(&str, Function, Exact, f64); 7] = [
    ("exp", Tensor::exp, f64::exp, 2.0),
    ("log", Tensor::log, f64::ln, 2.0),
    ("erf", Tensor::erf, |x| erf(x), 2.0),
    ("sin", Tensor::sin, f64::sin, 3.0),
    ("cos", Tensor::cos, f64::cos, 3.0),
    ("tanh", Tensor::tanh, f64::tanh, 3.0),
    ("sigmoid", Tensor::sigmoid, |x| x.min(0.0).exp() / (1.0 + (-x.abs()).exp()), 3.0),
];

// SAFETY: this is its signature in the C library, and it takes any value.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
}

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
fn worst(function: Function, exact: Exact, values: &[f32]) -> Result<(f64, f32)> {
    let x = Tensor::from_slice(values, [values.len()])?;
    let found = function(&x)?;
    let errors = found.as_slice()?.iter().zip(values).map(|(&found, &x)| ulps(found, exact(x.into())));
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
    for (name, function, exact, limit) in FUNCTIONS {
        let (error, at) = worst(function, exact, &values)?;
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
        for (name, function, exact, limit) in FUNCTIONS {
            let (error, at) = worst(function, exact, &values)?;
            assert!(error <= limit, "{name}({at:e}) is off by {error} ulp");
        }
    }
    Ok(())
}

#[test]
fn errors_in_f64_are_as_stated() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut values = vec![0.0, -0.0, 5e-324, 709.78, 709.79, -745.1, -745.2, f64::MAX, f64::INFINITY, -f64::INFINITY];
    values.extend(
        (0..100_000)
            .flat_map(|_| [f64::from_bits(rng.u64(..)), (rng.f64() - 0.5) * [2.0, 40.0, 1500.0][rng.usize(..3)]]),
    );
    let x = Tensor::from_slice(&values, [values.len()])?;
    for (name, function, exact, limit) in FUNCTIONS {
        for (found, &x) in function(&x)?.to_vec::<f64>()?.into_iter().zip(&values) {
            // The reference has an error of its own.
            let is_near = found.to_bits().abs_diff(exact(x).to_bits()) <= limit as u64 + 1;
            assert!(is_near || found.is_nan() && exact(x).is_nan(), "{name}({x:e}) is {found:e}, not {:e}", exact(x));
        }
    }
    Ok(())
}
