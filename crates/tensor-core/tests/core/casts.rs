//! Casts between every pair of dtypes, against exact references.

use axten_tensor_core::{Complex, DType, DTypeClass, Result, Scalar, Tensor, with_element};

use crate::support::Table;

/// Bits of mantissa, the lowest normal exponent and the largest value of each narrow float.
const FORMATS: [(DType, i32, i32, f64); 5] = [
    (DType::F8E4M3, 3, -6, 448.0),
    (DType::F8E5M2, 2, -14, 57344.0),
    (DType::F16, 10, -14, 65504.0),
    (DType::BF16, 7, -126, 3.3895313892515355e38),
    (DType::F32, 23, -126, f32::MAX as f64),
];

fn scalars(tensor: &Tensor) -> Result<Vec<Scalar>> {
    Ok(with_element!(tensor.dtype(), T => tensor.to_vec::<T>()?.into_iter().map(Scalar::from).collect()))
}

/// Rounds to nearest even by arithmetic that is exact.
fn rounded(integer: Option<i128>, real: f64, dtype: DType) -> f64 {
    let Some(&(_, bits, lowest, largest)) = FORMATS.iter().find(|format| format.0 == dtype) else { return real };
    let magnitude = match integer.map(i128::unsigned_abs) {
        Some(exact) if exact >> 53 != 0 => {
            let step = 1 << (exact.ilog2() - bits as u32);
            ((exact + step / 2 - 1 + exact / step % 2) / step * step) as f64
        }
        _ => {
            let exponent = (real.abs().to_bits() >> 52) as i32 - 1023;
            let step = 2f64.powi(exponent.clamp(lowest, 200) - bits);
            (real.abs() / step).round_ties_even() * step
        }
    };
    let overflow = if dtype == DType::F8E4M3 { largest } else { f64::INFINITY };
    if magnitude > largest { overflow } else { magnitude }.copysign(real)
}

fn reference(value: Scalar, dtype: DType) -> Scalar {
    let (integer, re, im): (Option<i128>, _, _) = match value {
        Scalar::Bool(value) => (Some(value.into()), value.into(), 0.0),
        Scalar::Int(value) => (Some(value.into()), value as f64, 0.0),
        Scalar::UInt(value) => (Some(value.into()), value as f64, 0.0),
        Scalar::Float(value) => (None, value, 0.0),
        Scalar::Complex(value) => (None, value.re, value.im),
    };
    let count = 1i128 << (8 * dtype.size().min(8));
    let fit =
        |low: i128| integer.map_or((re as i128).clamp(low, low + count - 1), |n| (n - low).rem_euclid(count) + low);
    let part = if dtype == DType::Complex64 { DType::F32 } else { dtype };
    match dtype.class() {
        DTypeClass::Bool => Scalar::Bool(re != 0.0 || im != 0.0),
        DTypeClass::Signed => Scalar::Int(fit(-count / 2) as i64),
        DTypeClass::Unsigned => Scalar::UInt(fit(0) as u64),
        DTypeClass::Float => Scalar::Float(rounded(integer, re, part)),
        DTypeClass::Complex => Scalar::Complex(Complex::new(rounded(integer, re, part), rounded(None, im, part))),
    }
}

/// Reports the first wrong value of the pair. `Debug` tells -0 from 0 and takes all NaNs as one.
fn check(table: &mut Table, source: &Tensor, dtype: DType) -> Result<()> {
    let pairs = scalars(source)?.into_iter().zip(scalars(&source.to_dtype(dtype)?)?);
    let mut rows = pairs.map(|(given, got)| (given, got, reference(given, dtype)));
    let wrong = rows.find(|(_, got, expected)| format!("{got:?}") != format!("{expected:?}"));
    table.check(wrong.is_none(), || format!("{} to {dtype}: (given, got, expected) = {wrong:?}", source.dtype()));
    Ok(())
}

fn vector<T: axten_tensor_core::Element>(values: impl IntoIterator<Item = T>) -> Result<Tensor> {
    let values: Vec<T> = values.into_iter().collect();
    Tensor::from_slice(&values, [values.len()])
}

#[test]
fn every_pair_of_dtypes_at_its_edges() -> Result<()> {
    let mut table = Table::default();
    let powers = [0, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64].map(|bits| 1i128 << bits);
    let integers: Vec<_> = powers.into_iter().flat_map(|n| [n - 1, n, n + 1, -n, -n - 1]).collect();
    let special =
        [0.0, 0.5, 2.5, 464.0, 465.0, 61439.0, 61440.0, 65520.0, 1e-40, 1e-320, 1e39, f64::INFINITY, f64::NAN];
    let reals = integers.iter().map(|&n| n as f64).chain(special.into_iter().flat_map(|x| [x, -x]));
    let seeds = [
        vector(integers.iter().map(|&n| n as i64))?,
        vector(reals.map(|re| Complex::new(re, if re == 0.0 { 0.1 } else { -re })))?,
    ];
    for seed in &seeds {
        for from in DType::ALL {
            for to in DType::ALL {
                check(&mut table, &seed.to_dtype(from)?, to)?;
            }
        }
    }
    Ok(())
}

/// Just beside a tie, rounding through a wider type lands on the tie and then goes the wrong way.
#[test]
fn narrowing_rounds_once() -> Result<()> {
    let mut table = Table::default();
    for (dtype, bits, lowest, _) in FORMATS {
        let halves = || (0..8).chain((2i64 << bits)..(2 << bits) + 8).chain((4 << bits) - 8..4 << bits);
        let ties = halves().flat_map(|half| (lowest..17).map(move |scale| half as f64 * 2f64.powi(scale - bits - 1)));
        let reals = vector(ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up(), -tie.next_up()]))?;
        let ties = halves().flat_map(|half| (0..62 - bits).map(move |scale| half << scale));
        let integers = vector(ties.flat_map(|tie| [tie - 1, tie, tie + 1, -tie - 1]))?;
        for source in [reals.to_dtype(DType::F32)?, reals, integers.to_dtype(DType::U64)?, integers] {
            check(&mut table, &source, dtype)?;
        }
    }
    Ok(())
}

#[test]
fn every_fp8_code_has_its_value() -> Result<()> {
    let mut table = Table::default();
    let codes: Vec<u8> = (0..=255).collect();
    for &(dtype, bits, lowest, largest) in &FORMATS[..2] {
        let values = Tensor::from_bytes(&codes, [256], dtype)?.to_dtype(DType::F64)?.to_vec::<f64>()?;
        for (code, value) in (0..256).zip(values) {
            let (field, mantissa) = ((code & 127) >> bits, code % (1 << bits));
            let magnitude = f64::from(mantissa + (field.min(1) << bits)) * 2f64.powi(field.max(1) - 1 + lowest - bits);
            let special = if mantissa == 0 { f64::INFINITY } else { f64::NAN };
            let expected = if magnitude > largest { special } else { magnitude }.copysign(f64::from(127 - code));
            table.equal((dtype, code, value.to_string()), (dtype, code, expected.to_string()));
        }
    }
    Ok(())
}
