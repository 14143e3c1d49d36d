//! The op `mean`.

use axten_ops_reduce::MeanExt;
use axten_tensor_core::{Complex, DType, Result, Tensor};
use proptest::prelude::*;

use crate::cases::{cases, config};

proptest! {
    #![proptest_config(config(200))]

    /// Small whole numbers add exactly in any order, so only the division and the last cast round.
    #[test]
    fn agrees_with_the_reference(case in cases(), dtype in proptest::sample::select(DType::ALL.to_vec())) {
        let x = case.input(dtype, |noise| (noise * 8.0).floor() - 3.0)?;
        prop_assume!(!x.is_empty());
        let expected = case.reference(&x, |all: &[Complex<f64>]| all.iter().sum::<Complex<f64>>() / all.len() as f64)?;
        let expected = match dtype {
            _ if dtype.is_integer() || dtype == DType::Bool => expected.to_dtype(DType::F64)?,
            _ if dtype.size() < 4 => expected.to_dtype(DType::F32)?.to_dtype(dtype)?,
            _ => expected.to_dtype(dtype)?,
        };
        prop_assert_eq!(case.level.scope(|| x.mean(case.axes(), false))?, expected);
    }
}

#[test]
fn the_total_may_exceed_the_dtype() -> Result<()> {
    let x = Tensor::full([1000], 6e4f32, DType::F16)?;
    assert_eq!(x.mean(.., false)?, Tensor::full([], 6e4f32, DType::F16)?);
    assert_eq!(Tensor::from_vec(vec![i64::MAX; 4], [4])?.mean(.., false)?.item::<f64>()?, i64::MAX as f64);
    Ok(())
}

#[test]
fn of_no_elements_it_is_nan() -> Result<()> {
    for dtype in DType::ALL {
        let means = Tensor::zeros([2, 0], dtype)?.mean([1], true)?.to_dtype(DType::F64)?;
        assert_eq!(format!("{:?} {:?}", means.shape(), means.to_vec::<f64>()?), "[2, 1] [NaN, NaN]", "{dtype}");
    }
    Ok(())
}
