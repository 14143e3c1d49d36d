//! The op `sum`.

use std::sync::LazyLock;

use axten_backend_cpu::VectorLevel;
use axten_ops_reduce::{SumExt, SumOp};
use axten_tensor_core::{Complex, DType, ErrorKind, Meta, Result, Tensor};
use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::cases::{cases, config, noise};

static POOLS: LazyLock<[ThreadPool; 3]> =
    LazyLock::new(|| [1, 2, 3].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap()));

fn assert_same_bits_everywhere(x: &Tensor, axes: &[i64]) -> Result<()> {
    let expected = x.sum(axes, false)?.to_bytes()?;
    for (pool, level) in POOLS.iter().flat_map(|pool| VectorLevel::available().into_iter().map(move |at| (pool, at))) {
        let found = pool.install(|| level.scope(|| x.sum(axes, false)))?.to_bytes()?;
        assert!(found == expected, "{x:?} over {axes:?} differs at {level:?} on {}", pool.current_num_threads());
    }
    Ok(())
}

proptest! {
    #![proptest_config(config(1000))]

    /// Small whole numbers add exactly in any order, so all that may round is the last cast.
    #[test]
    fn agrees_with_the_reference(case in cases(), dtype in proptest::sample::select(DType::ALL.to_vec())) {
        let x = case.input(dtype, |noise| (noise * 8.0).floor() - 3.0)?;
        let expected = case.reference(&x, |values: &[Complex<f64>]| values.iter().sum::<Complex<f64>>())?;
        let expected = expected.to_dtype(SumOp::dtype(dtype))?.to_bytes()?;
        let made = case.level.scope(|| x.sum(case.axes(), false))?;
        prop_assert_eq!(made.shape(), case.kept_shape());
        prop_assert!(made.to_bytes()? == expected);
        let written = case.written(made.dtype(), |out| case.level.scope(|| x.sum_into(case.axes(), false, out)))?;
        prop_assert!(written.to_bytes()? == expected);
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn bits_depend_on_neither_threads_nor_instructions(case in cases()) {
        assert_same_bits_everywhere(&case.input(DType::F32, |noise| noise - 0.5)?, &case.axes())?;
    }
}

#[test]
fn long_sums_are_accurate_and_repeatable_along_every_axis() -> Result<()> {
    const LEN: usize = 3 << 20;
    // Equal terms are the worst case, since their roundings all go one way.
    for values in [vec![0.1f32; LEN], (0..LEN).map(|index| noise(index) as f32).collect()] {
        let all = Tensor::from_vec(values, [LEN])?;
        let shapes: [(&[i64], &[i64]); 6] = [
            (&[-1], &[0]),
            (&[3, -1], &[1]),
            (&[-1, 3], &[0]),
            (&[-1, 256], &[0]),
            (&[-1, 3072], &[0]),
            (&[-1, 3, 4], &[0, 2]),
        ];
        for (shape, axes) in shapes {
            let x = all.reshape(shape)?;
            let (found, exact) = (x.sum(axes, false)?, x.to_dtype(DType::F64)?.sum(axes, false)?);
            let close = found.to_dtype(DType::F64)?.allclose(exact, 3.0 * f64::from(f32::EPSILON), 0.0)?;
            assert!(close, "{shape:?} over {axes:?}");
            assert_same_bits_everywhere(&x, axes)?;
        }
    }
    Ok(())
}

#[test]
fn narrow_floats_are_added_in_f32_and_rounded_once() -> Result<()> {
    for (dtype, count) in [(DType::F16, 6000), (DType::BF16, 6000), (DType::F8E4M3, 400), (DType::F8E5M2, 6000)] {
        let found = Tensor::ones([count, 3], dtype)?.sum([0], false)?;
        assert_eq!(found, Tensor::full([3], count as f32, dtype)?, "{dtype}");
    }
    let past_the_largest = Tensor::from_vec(vec![6e4f32, 6e4, -6e4], [3])?.to_dtype(DType::F16)?;
    assert_eq!(past_the_largest.sum(.., false)?, Tensor::full([], 6e4f32, DType::F16)?);
    Ok(())
}

#[test]
fn integers_widen_and_wrap() -> Result<()> {
    assert_eq!(Tensor::ones([300], DType::Bool)?.sum(.., false)?.item::<i64>()?, 300);
    assert_eq!(Tensor::full([300], -128, DType::I8)?.sum(.., false)?.item::<i64>()?, -38_400);
    assert_eq!(Tensor::full([300], 255, DType::U8)?.sum(.., false)?.item::<u64>()?, 76_500);
    assert_eq!(Tensor::from_vec(vec![i64::MAX, 1], [2])?.sum(.., false)?.item::<i64>()?, i64::MIN);
    assert_eq!(Tensor::from_vec(vec![u64::MAX, 2], [2])?.sum(.., false)?.item::<u64>()?, 1);
    Ok(())
}

#[test]
fn nan_and_infinity_reach_their_own_output_only() -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let mut values = vec![[0.0f32; 4]; 5001];
        values[5000][0] = f32::NAN;
        values[77][1] = f32::INFINITY;
        (values[0][2], values[4999][2]) = (f32::INFINITY, f32::NEG_INFINITY);
        let x = Tensor::from_vec(values.concat(), [5001, 4])?.to_dtype(dtype)?;
        for sums in [x.sum([0], false)?, x.transpose(0, 1)?.contiguous()?.sum([1], false)?] {
            assert_eq!(format!("{:?}", sums.to_dtype(DType::F32)?.to_vec::<f32>()?), "[NaN, inf, NaN, 0.0]");
        }
    }
    Ok(())
}

#[test]
fn axes_and_keepdims_follow_numpy() -> Result<()> {
    let x = Tensor::arange(6, DType::F32)?.reshape([2, 3])?;
    assert_eq!(x.sum([], false)?, x);
    assert_eq!(x.sum(.., true)?, Tensor::full([1, 1], 15, DType::F32)?);
    assert_eq!(x.sum([-1], true)?, Tensor::from_vec(vec![3f32, 12.0], [2, 1])?);
    assert_eq!(Tensor::scalar(2.5f64)?.sum(.., false)?.item::<f64>()?, 2.5);
    assert_eq!(Tensor::full([2], -0.0, DType::F32)?.sum(.., false)?.item::<f32>()?.to_bits(), 0);

    let empty = Tensor::zeros([0, 3], DType::F16)?;
    assert_eq!(empty.sum([0], false)?, Tensor::zeros([3], DType::F16)?);
    assert_eq!(empty.sum([1], true)?.shape(), [0, 1]);

    let unknown = Meta::from_signed([-1, 3, -1], DType::U8)?;
    assert_eq!(SumOp::infer(unknown, [2], true)?.to_string(), "u64 [?, 3, 1]");
    Ok(())
}

#[test]
fn bad_axes_and_destinations_are_errors() -> Result<()> {
    let x = Tensor::ones([2, 3], DType::I32)?;
    let message = |axes: &[i64]| x.sum(axes, false).unwrap_err().to_string();
    assert_eq!(message(&[2]), "sum: argument `axes`: axis 2 is out of range for rank 2");
    assert_eq!(message(&[1, -1]), "sum: argument `axes`: axis 1 comes twice in [1, -1]");
    for (len, dtype, kind) in [(3, DType::I32, ErrorKind::DType), (2, DType::I64, ErrorKind::Shape)] {
        let mut out = Tensor::ones([len], dtype)?;
        assert_eq!(x.sum_into([0], false, out.view_mut()?).unwrap_err().kind(), kind);
        assert_eq!(out, Tensor::ones([len], dtype)?);
    }
    Ok(())
}

#[test]
fn short_sums_that_transpose_cover_uneven_strips() -> Result<()> {
    for shape in [[2, 37, 301], [3, 5, 1000], [2, 300, 129], [2, 33, 256]] {
        let x = Tensor::arange(shape.iter().product(), DType::F32)?.reshape(shape)?;
        assert_eq!(x.transpose(1, 2)?.sum([0], false)?, x.sum([0], false)?.transpose(0, 1)?, "{shape:?}");
    }
    Ok(())
}

#[test]
fn halves_round_alike_on_all_instructions() -> Result<()> {
    // Each bit pattern is added to one that is some way off, so that many sums round.
    let bits = (0..=u16::MAX).chain((0..=u16::MAX).map(|bits| bits ^ 0x0c55)).flat_map(u16::to_ne_bytes);
    let bytes: Vec<u8> = bits.collect();
    for dtype in [DType::F16, DType::BF16] {
        let x = Tensor::from_bytes(&bytes, [2, 1 << 16], dtype)?;
        let expected = x.to_dtype(DType::F32)?.sum([0], false)?.to_dtype(dtype)?.to_dtype(DType::F32)?;
        for level in VectorLevel::available() {
            let found = level.scope(|| x.sum([0], false))?.to_dtype(DType::F32)?;
            let mut pairs = found.as_slice::<f32>()?.iter().zip(expected.as_slice::<f32>()?);
            assert!(pairs.all(|(a, b)| a == b || a.is_nan() && b.is_nan()), "{dtype} at {level:?}");
        }
    }
    Ok(())
}

#[test]
fn a_small_sum_does_not_depend_on_its_destination() -> Result<()> {
    let x = Tensor::from_vec([1e8f32, 1.0, 1.0, 1.0, -1e8, 1.0, 1.0, 1.0].repeat(2), [2, 8])?;
    let mut wide = Tensor::zeros([2, 2], DType::F32)?;
    x.sum_into([1], false, wide.view_mut()?.select(1, 0)?)?;
    assert_eq!(wide.select(1, 0)?, x.sum([1], false)?);
    Ok(())
}
