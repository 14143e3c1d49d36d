//! The gradient of tile.

#![cfg(feature = "cpu")]

use axten_ops_tile::{TileExt, TileGradExt, TileGradOp};
use axten_tensor_core::{DType, ErrorKind, Meta, Result, Tensor};

/// Tiles the input's flat indices, and adds each element of the gradient to the one that it came from.
fn reference(grad: &Tensor, shape: &[usize], repeats: &[usize]) -> Result<Tensor> {
    let mut sums = vec![0i64; shape.iter().product()];
    let sources = Tensor::arange(sums.len(), DType::I64)?.reshape(shape)?.tile(repeats)?.to_vec::<i64>()?;
    for (source, value) in sources.into_iter().zip(grad.to_dtype(DType::I64)?.to_vec::<i64>()?) {
        sums[source as usize] += value;
    }
    Tensor::from_vec(sums, shape)?.to_dtype(grad.dtype())
}

fn check(shape: &[usize], repeats: &[usize], dtype: DType) -> Result<()> {
    let tiled = Tensor::zeros(shape, DType::U8)?.tile(repeats)?;
    let values = (0..tiled.numel() as i64).map(|index| index * index / 7 % 5).collect();
    let grad = Tensor::from_vec(values, tiled.shape())?.to_dtype(dtype)?;
    let expected = reference(&grad, shape, repeats)?;
    let reversed = |rank: usize| (0..rank).rev().collect::<Vec<_>>();
    let axes = reversed(grad.rank());
    let strided = grad.permute(&axes)?.flip(&axes)?.copy()?.flip(&axes)?.permute(&axes)?;
    for grad in [grad, strided] {
        assert_eq!(grad.tile_grad(shape, repeats)?, expected, "{shape:?} by {repeats:?}, from {grad:?}");

        let axes = reversed(shape.len());
        let mut out = Tensor::ones(shape, dtype)?.permute(&axes)?.copy()?.permute(&axes)?;
        grad.tile_grad_into(shape, repeats, out.view_mut()?)?;
        assert_eq!(out, expected, "{shape:?} by {repeats:?}, from {grad:?} into a transpose");
    }
    Ok(())
}

#[test]
fn agrees_with_the_reference_on_paddles_shapes() -> Result<()> {
    let cases: [(&[usize], &[usize]); 12] = [
        (&[], &[]),
        (&[], &[2]),
        (&[], &[2, 3]),
        (&[100], &[2]),
        (&[120], &[2, 2]),
        (&[12, 14], &[2, 3]),
        (&[2, 10, 5], &[1, 1, 1]),
        (&[2, 10, 5], &[2, 2]),
        (&[2, 4, 15], &[2, 1, 4]),
        (&[2, 4, 5, 7], &[3, 2, 1, 2]),
        (&[4, 2, 2, 2, 6], &[2, 3, 4, 5, 7]),
        (&[2, 2, 2, 2, 2, 6], &[2, 2, 3, 4, 5, 7]),
    ];
    cases.iter().try_for_each(|(shape, repeats)| check(shape, repeats, DType::F32))
}

#[test]
fn agrees_with_the_reference_on_pytorchs_shapes_in_every_dtype() -> Result<()> {
    let shapes: [&[usize]; 6] = [&[], &[0], &[2], &[3, 0], &[3, 2], &[3, 0, 1]];
    let all_repeats: [&[usize]; 9] =
        [&[], &[0], &[1], &[0, 2], &[1, 1], &[2, 3], &[2, 3, 2], &[0, 2, 3], &[2, 1, 1, 1]];
    for (shape, repeats) in shapes.iter().flat_map(|shape| all_repeats.map(|repeats| (shape, repeats))) {
        DType::ALL.into_iter().try_for_each(|dtype| check(shape, repeats, dtype))?;
    }
    Ok(())
}

#[test]
fn works_at_the_highest_rank() -> Result<()> {
    let (mut shape, mut repeats) = ([1; 64], [1; 64]);
    (shape[0], shape[31], shape[63]) = (2, 3, 2);
    (repeats[0], repeats[40], repeats[63]) = (3, 2, 2);
    check(&shape, &repeats, DType::F64)
}

#[test]
fn an_empty_gradient_gives_zeros() -> Result<()> {
    assert_eq!(Tensor::zeros([0], DType::F32)?.tile_grad([10], [0])?, Tensor::zeros([10], DType::F32)?);
    Ok(())
}

#[test]
fn halves_are_added_in_f32_and_integers_wrap() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        assert_eq!(Tensor::ones([4096, 2], dtype)?.tile_grad([2], [4096, 1])?, Tensor::full([2], 4096, dtype)?);
    }
    assert_eq!(Tensor::full([3], 100, DType::I8)?.tile_grad([1], [3])?.item::<i8>()?, 44);
    Ok(())
}

#[test]
fn the_result_is_writable_and_its_own() -> Result<()> {
    let grad = Tensor::ones([3], DType::F32)?;
    grad.tile_grad([3], [1])?.fill(5)?;
    assert_eq!(grad.to_vec::<f32>()?, [1.0; 3]);
    Ok(())
}

#[test]
fn shape_and_repeats_may_be_tensors() -> Result<()> {
    let (shape, repeats) = (Tensor::from_vec(vec![2i32, 1], [2])?, Tensor::from_vec(vec![2i64, 3], [2])?);
    assert_eq!(Tensor::ones([4, 3], DType::F32)?.tile_grad(&shape, &repeats)?, Tensor::full([2, 1], 6, DType::F32)?);
    Ok(())
}

#[test]
fn inference_takes_unknown_extents() -> Result<()> {
    let (grad, counts) = (Meta::from_signed([-1, 6], DType::F16)?, Meta::new([2usize], DType::I64));
    assert_eq!(TileGradOp::infer(&grad, [4, 3], [5, 2])?.to_string(), "f16 [4, 3]");
    assert_eq!(TileGradOp::infer(&grad, [3], &counts)?.to_string(), "f16 [3]");
    assert_eq!(TileGradOp::infer(&grad, &counts, [5, 2])?.to_string(), "f16 [?, ?]");
    assert_eq!(TileGradOp::infer(&grad, [4, 3], [5, 3]).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn bad_arguments_are_errors_that_leave_the_destination() -> Result<()> {
    let (grad, mut out) = (Tensor::ones([4, 6], DType::F32)?, Tensor::ones([2, 3], DType::F32)?);
    let cases: [(&[i64], &[i64], &str); 6] = [
        (&[2, 3], &[2, 3], "the gradient has shape [4, 6], but [2, 3] tiled by [2, 3] has shape [4, 9]"),
        (&[2, 3], &[1, 2, 2], "has shape [1, 4, 6]"),
        (&[2, 3], &[0, -2], "argument `repeats`: entry 1 is -2"),
        (&[-1, 3], &[2, 2], "argument `shape`: entry 0 is -1"),
        (&[2, 3], &[2, i64::MAX], "overflows"),
        (&[1; 65], &[1], "rank 65"),
    ];
    for (shape, repeats, expected) in cases {
        let message = grad.tile_grad_into(shape, repeats, out.view_mut()?).unwrap_err().to_string();
        assert!(message.starts_with("tile_grad: ") && message.contains(expected), "{message}");
    }
    assert_eq!(out, Tensor::ones([2, 3], DType::F32)?);
    Ok(())
}
