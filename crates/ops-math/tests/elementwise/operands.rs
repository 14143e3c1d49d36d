//! Numbers, operators, forms in place, inference, and what is refused.

use axten_ops_math::methods::*;
use axten_ops_math::{AddOp, add, clamp_into, less_into, mul_into, where_cond};
use axten_tensor_core::{Attrs, DType, ErrorKind, InPlace, Meta, Op, Result, Scalar, Tensor, f16};

#[test]
fn operators_take_tensors_and_numbers_on_either_side() -> Result<()> {
    let (a, b) = (Tensor::from_vec(vec![1.0f32, 2.0], [2])?, Tensor::from_vec(vec![4.0f32, 8.0], [2])?);
    assert_eq!((&a + &b)?.to_vec::<f32>()?, [5.0, 10.0]);
    assert_eq!((a.view() - b.clone())?.to_vec::<f32>()?, [-3.0, -6.0]);
    assert_eq!((&a * 0.5f32)?.to_vec::<f32>()?, [0.5, 1.0]);
    assert_eq!((2.0 / &b)?.to_vec::<f32>()?, [0.5, 0.25]);
    assert_eq!((1 - &b)?.to_vec::<f32>()?, [-3.0, -7.0]);
    assert_eq!((-a)?.to_vec::<f32>()?, [-1.0, -2.0]);
    Ok(())
}

#[test]
fn a_number_takes_the_dtype_of_the_tensor() -> Result<()> {
    assert!(Tensor::scalar(f16::from_f32(0.1))?.equal(0.1)?.item::<bool>()?);
    assert_eq!(Tensor::scalar(5i8)?.mul(-100)?.item::<i8>()?, 12);
    assert_eq!(Tensor::scalar(1u64)?.add(u64::MAX)?.item::<u64>()?, 0);
    assert_eq!(where_cond(false, Tensor::scalar(1u8)?, 2)?.item::<u8>()?, 2);
    let sums = Op::find("add")?.call(&[&Scalar::Int(2), &Tensor::scalar(3i16)?], &Attrs::new())?;
    assert_eq!(sums[0].downcast_ref::<Tensor>()?.item::<i16>()?, 5);
    Ok(())
}

#[test]
fn usual_powers_agree_with_the_general_one() -> Result<()> {
    let x = Tensor::from_vec(vec![0.0f32, 0.25, 4.0, f32::INFINITY], [4])?;
    for power in [2.0f32, 0.5, -1.0, 0.0, 1.0, 3.0] {
        assert_eq!(x.pow(power)?.to_vec::<f32>()?, x.pow(Tensor::scalar(power)?)?.to_vec::<f32>()?, "{power}");
    }
    Ok(())
}

#[test]
fn mismatches_give_both_sides() -> Result<()> {
    let (floats, bytes) = (Tensor::zeros([2, 3], DType::F32)?, Tensor::zeros([2, 3], DType::U8)?);
    let rows = [
        (&floats + &bytes, ErrorKind::DType, ["f32 [2, 3]", "u8 [2, 3]"]),
        (&floats + floats.transpose(0, 1)?, ErrorKind::Shape, ["f32 [2, 3]", "f32 [3, 2]"]),
        (&bytes * 0.5, ErrorKind::DType, ["0.5", "u8 [2, 3]"]),
        (&bytes - 256, ErrorKind::Overflow, ["256", "u8"]),
        (bytes.exp(), ErrorKind::DType, ["real floats", "u8 [2, 3]"]),
        (bytes.where_cond(&floats, 0), ErrorKind::DType, ["bool", "u8 [2, 3]"]),
        (add(1, 2), ErrorKind::Argument, ["only numbers", "Tensor::scalar"]),
        (add(InPlace::of(&floats), 2), ErrorKind::Argument, ["InPlace", "_into"]),
        (floats.softmax(2), ErrorKind::Shape, ["axis 2", "rank 2"]),
    ];
    for (result, kind, mentions) in rows {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && mentions.iter().all(|text| error.to_string().contains(text)), "{error:?}");
    }
    Ok(())
}

#[test]
fn unknown_extents_broadcast() -> Result<()> {
    let meta = |shape: &[i64]| Meta::from_signed(shape, DType::F32);
    let (a, b) = (meta(&[-1, -1, -1, 5, 1, -1])?, meta(&[-1, 1, 4, -1, -1, 0])?);
    assert_eq!(AddOp::infer(&a, &b)?.to_signed(), [-1, -1, 4, 5, -1, 0]);
    assert_eq!(AddOp::infer(1.5, &a)?, a);
    assert!(AddOp::infer(meta(&[-1, 2])?, meta(&[3])?).is_err());
    Ok(())
}

#[test]
fn the_destination_may_be_any_operands() -> Result<()> {
    let mut x = Tensor::arange(5000, DType::I32)?;
    mul_into(InPlace::of(&x), InPlace::of(&x), x.view_mut()?)?;
    clamp_into(100, InPlace::of(&x), 1 << 20, x.view_mut()?)?;
    let mut prepared = AddOp::prepare();
    for _ in 0..2 {
        prepared.call_into(InPlace::of(&x), 1, x.view_mut()?)?;
    }
    let expected: Vec<_> = (0..5000).map(|at: i32| (at * at).clamp(100, 1 << 20) + 2).collect();
    assert_eq!(x.to_vec::<i32>()?, expected);
    Ok(())
}

#[test]
fn a_form_in_place_that_fails_changes_nothing() -> Result<()> {
    let mut x = Tensor::ones([3], DType::I32)?;
    assert_eq!(x.add_in_place(Tensor::ones([2, 3], DType::I32)?).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(less_into(InPlace::of(&x), 0, x.view_mut()?).unwrap_err().kind(), ErrorKind::DType);
    let shared = x.clone();
    assert_eq!(x.add_in_place(&shared).unwrap_err().kind(), ErrorKind::NotWritable);
    assert_eq!(x.to_vec::<i32>()?, [1; 3]);
    Ok(())
}

#[test]
fn half_floats_are_computed_as_f32_and_rounded_once() -> Result<()> {
    type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let every: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
    let mut other = every.clone();
    fastrand::Rng::with_seed(1).fill(&mut other);
    let bits = |x: Tensor| -> Result<Vec<_>> {
        Ok(x.to_dtype(DType::F32)?.to_vec::<f32>()?.into_iter().map(|x| (!x.is_nan()).then(|| x.to_bits())).collect())
    };
    for dtype in [DType::F16, DType::BF16] {
        let [a, b] = [&every, &other].map(|bytes| Tensor::from_bytes(bytes, [256, 256], dtype)?.narrow(1, 0, 251));
        let (a, b) = (a?, b?);
        for b in [b.narrow(1, 0, 1)?, b] {
            for op in [|a, b| a + b, |a, b| a - b, |a, b| a * b] as [Binary; 3] {
                let wide = op(&a.to_dtype(DType::F32)?, &b.to_dtype(DType::F32)?)?;
                assert!(bits(op(&a, &b)?)? == bits(wide.to_dtype(dtype)?)?, "{a:?} with {b:?}");
            }
        }
    }
    Ok(())
}
