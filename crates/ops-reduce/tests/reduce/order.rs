//! Max, min, argmax, argmin, any and all.

use axten_ops_reduce::{AllExt, AnyExt, ArgmaxExt, ArgmaxOp, ArgminExt, MaxExt, MaxOp, MinExt};
use axten_tensor_core::{Complex, DType, DTypeClass, ErrorKind, Meta, Result, Tensor};
use proptest::prelude::*;
use proptest::sample::select;

use crate::cases::{cases, config, noise};

fn ordered_dtypes() -> Vec<DType> {
    DType::ALL.into_iter().filter(|dtype| dtype.class() != DTypeClass::Complex).collect()
}

/// Numbers with many ties, and now and then one that is special.
fn varied(noise: f64) -> f64 {
    match (noise * 2000.0) as u32 {
        0 => f64::NAN,
        1 => -f64::NAN,
        2..4 => f64::INFINITY,
        4..6 => f64::NEG_INFINITY,
        6..100 => -0.0,
        step => f64::from(step % 200) - 80.0,
    }
}

/// The place of the first NaN, or else the first of the largest values.
fn first_largest(values: impl Iterator<Item = f64> + Clone) -> usize {
    let largest = values.clone().fold(f64::NEG_INFINITY, f64::max);
    let first_nan = values.clone().position(f64::is_nan);
    first_nan.or_else(|| values.clone().position(|value| value == largest)).unwrap()
}

fn is_same(found: &Tensor, expected: &Tensor) -> Result<bool> {
    let (ours, theirs) = (found.to_dtype(DType::F64)?.to_vec::<f64>()?, expected.to_vec::<f64>()?);
    let agree = ours.iter().zip(theirs).all(|(&a, b)| a == b || a.is_nan() && b.is_nan());
    Ok(agree && found.shape() == expected.shape())
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn max_and_min_agree_with_the_reference(case in cases(), dtype in select(ordered_dtypes()), top: bool) {
        let (x, axes) = (case.input(dtype, varied)?, case.axes());
        if axes.iter().any(|&axis| x.shape()[axis as usize] == 0) {
            prop_assert_eq!(x.max(&axes, false).unwrap_err().kind(), ErrorKind::Shape);
            return Ok(());
        }
        let sign = if top { 1.0 } else { -1.0 };
        let expected = case.reference(&x, |all: &[f64]| all[first_largest(all.iter().map(|value| value * sign))])?;
        let found = case.written(dtype, |out| {
            case.level.scope(|| if top { x.max_into(&axes, false, out) } else { x.min_into(&axes, false, out) })
        })?;
        prop_assert!(is_same(&found, &expected)?);
    }

    #[test]
    fn argmax_and_argmin_agree_with_the_reference(case in cases(), dtype in select(ordered_dtypes()), top: bool) {
        let Some(case) = case.along_one_axis() else { return Ok(()) };
        let (x, axis, sign) = (case.input(dtype, varied)?, case.axes()[0], if top { 1.0 } else { -1.0 });
        let expected = case.reference(&x, |all: &[f64]| first_largest(all.iter().map(|value| value * sign)) as i64)?;
        let found = case.written(DType::I64, |out| {
            case.level.scope(|| if top { x.argmax_into(axis, out) } else { x.argmin_into(axis, out) })
        })?;
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn any_and_all_agree_with_the_reference(case in cases(), dtype in select(DType::ALL.to_vec())) {
        let is_true = |value: &Complex<f64>| *value != Complex::default();
        let x = case.input(dtype, |noise| if noise < 0.03 { varied(noise * 3.0) } else { -0.0 })?;
        let found = case.level.scope(|| x.any(case.axes(), false))?;
        prop_assert_eq!(found, case.reference(&x, |all| all.iter().any(is_true))?);
        let x = case.input(dtype, varied)?;
        let found = case.written(DType::Bool, |out| case.level.scope(|| x.all_into(case.axes(), false, out)))?;
        prop_assert_eq!(found, case.reference(&x, |all| all.iter().all(is_true))?);
    }
}

#[test]
fn every_pattern_of_a_narrow_dtype_is_ordered_by_its_value() -> Result<()> {
    const LEN: usize = 1 << 17;
    for dtype in ordered_dtypes().into_iter().filter(|&dtype| dtype.size() <= 2 && dtype != DType::Bool) {
        let pair = |bits: u16| [bits, (noise(bits.into()) * 65536.0) as u16];
        let bytes = (0..=u16::MAX).flat_map(pair).flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size()));
        let x = Tensor::from_bytes(&bytes.collect::<Vec<_>>(), [LEN / 2, 2], dtype)?;
        let values = x.to_dtype(DType::F64)?.to_vec::<f64>()?;
        for (sign, found, places) in [(1.0, x.max([1], false)?, x.argmax(1)?), (-1.0, x.min([1], false)?, x.argmin(1)?)]
        {
            let best = values.chunks(2).map(|pair| (pair, first_largest(pair.iter().map(|value| value * sign))));
            let (expected, expected_places): (Vec<_>, Vec<_>) = best.map(|(pair, at)| (pair[at], at as i64)).unzip();
            assert!(is_same(&found, &Tensor::from_vec(expected, [LEN / 2])?)?, "{dtype}");
            assert!(places.to_vec::<i64>()? == expected_places, "{dtype}");
        }
    }
    Ok(())
}

#[test]
fn the_last_bit_of_a_wide_integer_counts() -> Result<()> {
    let x = Tensor::from_vec(vec![u64::MAX - 1, u64::MAX, 1, 0], [4])?;
    assert_eq!((x.max(.., false)?.item()?, x.min(.., false)?.item()?), (u64::MAX, 0u64));
    assert_eq!((x.argmax(0)?.item()?, x.argmin(0)?.item()?), (1i64, 3i64));
    let x = Tensor::from_vec(vec![i64::MIN + 1, i64::MIN, i64::MAX - 1, i64::MAX], [4])?;
    assert_eq!((x.max(.., false)?.item()?, x.min(.., false)?.item()?), (i64::MAX, i64::MIN));
    assert_eq!((x.argmax(0)?.item()?, x.argmin(0)?.item()?), (3i64, 1i64));
    Ok(())
}

#[test]
fn the_first_of_equals_wins_in_a_long_row() -> Result<()> {
    const LEN: usize = 200_003;
    for (peak, first) in [(2.0, 0), (2.0, 511), (2.0, 131_072), (f32::NAN, 70_001), (0.0, LEN - 2)] {
        let mut values: Vec<_> = (0..LEN).map(|index| -1.0 - noise(index) as f32).collect();
        (values[first], values[LEN - 1]) = (if peak == 0.0 { -0.0 } else { peak }, peak);
        assert_eq!(Tensor::from_vec(values, [LEN])?.argmax(0)?.item::<i64>()?, first as i64);
    }
    Ok(())
}

#[test]
fn the_first_of_equals_wins_in_rows_of_each_short_length() -> Result<()> {
    const VALUES: [f64; 7] = [f64::NEG_INFINITY, -2.0, -0.0, 0.0, f64::INFINITY, f64::NAN, -f64::NAN];
    for len in 1..150 {
        let value = |at: usize| VALUES[(noise(at + len).powi(len as i32 / 8 + 1) * (at / len % 7 + 1) as f64) as usize];
        let values: Vec<_> = (0..21 * len).map(value).collect();
        for dtype in [DType::F32, DType::F64] {
            let x = Tensor::from_slice(&values, [21, len])?.to_dtype(dtype)?;
            for (sign, found) in [(1.0, x.argmax(1)?), (-1.0, x.argmin(1)?)] {
                let expected = values.chunks(len).map(|row| first_largest(row.iter().map(|value| value * sign)) as i64);
                assert_eq!(found.to_vec::<i64>()?, expected.collect::<Vec<_>>(), "{x:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn there_must_be_an_element_to_pick_and_an_order() -> Result<()> {
    let empty = Tensor::zeros([3, 0], DType::F32)?;
    let message = empty.max(.., false).unwrap_err().to_string();
    assert_eq!(message, "max: axis 1 of shape [3, 0] is empty, so there is no element to pick");
    assert_eq!(empty.argmin(-1).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!((empty.min([0], true)?.shape(), empty.argmax(0)?.shape()), (&[1, 0][..], &[0][..]));
    assert_eq!(empty.argmax(2).unwrap_err().to_string(), "argmax: argument `axis`: axis 2 is out of range for rank 2");
    assert_eq!(Tensor::zeros([2], DType::Complex64)?.argmax(0).unwrap_err().kind(), ErrorKind::DType);

    let unknown = Meta::from_signed([-1, -1], DType::BF16)?;
    assert_eq!(MaxOp::infer(&unknown, [0], true)?.to_string(), "bf16 [1, ?]");
    assert_eq!(ArgmaxOp::infer(&unknown, -1)?.to_string(), "i64 [?]");
    Ok(())
}
