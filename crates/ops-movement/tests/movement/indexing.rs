//! The index ops on the CPU against a naive reference, on random views that are large enough for every method.

use axten_ops_movement::*;
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};
use fastrand::Rng;

const DTYPES: [DType; 5] = [DType::U8, DType::I16, DType::I32, DType::I64, DType::Complex128];

/// `x`, whose memory is at times permuted, reversed or stepped.
fn scrambled(rng: &mut Rng, x: &Tensor) -> Result<Tensor> {
    let mut order: Vec<_> = (0..x.rank()).collect();
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut offset, mut len) = (vec![0; x.rank()], 0, 1);
    for axis in order.into_iter().rev() {
        let step = [-1, 2, -3].get(rng.usize(..16)).copied().unwrap_or(1isize);
        strides[axis] = step * len as isize;
        len *= step.unsigned_abs();
        offset += if step < 0 { len * (x.shape()[axis] - 1) } else { 0 };
        len *= x.shape()[axis];
    }
    let mut view = Tensor::zeros([len], x.dtype())?.as_strided(x.shape(), &strides, offset)?;
    view.view_mut()?.copy_from(x)?;
    Ok(view)
}

/// Whether the bytes between the elements of what [`scrambled`] made are still zeros.
fn gaps_are_untouched(mut x: Tensor) -> Result<bool> {
    let zero = Tensor::zeros([1], x.dtype())?;
    x.view_mut()?.copy_from(zero)?;
    let span = x.layout().span();
    Ok(x.as_strided([span.len()], [1], span.start)?.as_bytes()?.iter().all(|&byte| byte == 0))
}

fn random(rng: &mut Rng, shape: &[usize], dtype: DType) -> Result<Tensor> {
    let mut bytes = vec![0; shape.iter().product::<usize>() * dtype.size()];
    rng.fill(&mut bytes);
    scrambled(rng, &Tensor::from_bytes(&bytes, shape, dtype)?)
}

/// A table, an axis, and the shape with some count in that axis's place.
fn cases(seed: u64, mut case: impl FnMut(&mut Rng, &Tensor, usize, &[usize]) -> Result<()>) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    (0..100).try_for_each(|nth| {
        let (dtype, mut shape) = (DTYPES[nth % DTYPES.len()], vec![1; rng.usize(1..5)]);
        while shape.iter().product::<usize>() * dtype.size().min(4) < 30_000 {
            let axis = rng.usize(..shape.len());
            shape[axis] = shape[axis] * rng.usize(1..4) + rng.usize(..2);
        }
        let (x, axis) = (random(rng, &shape, dtype)?, rng.usize(..=shape.len()).min(shape.len() - 1));
        shape[axis] = rng.usize(1..=2 * shape[axis]);
        case(rng, &x, axis, &shape)
    })
}

/// Random indices, and the positions that they name.
fn indices(rng: &mut Rng, shape: &[usize], extent: usize) -> Result<(Tensor, Vec<usize>)> {
    let (extent, dtype) = (extent as i64, [DType::I32, DType::I64][rng.usize(..2)]);
    let least = if rng.bool() { 0 } else { -extent };
    let values: Vec<_> = (0..shape.iter().product()).map(|_| rng.i64(least..extent)).collect();
    let positions = values.iter().map(|index| index.rem_euclid(extent) as usize).collect();
    Ok((scrambled(rng, &Tensor::from_vec(values, shape)?.to_dtype(dtype)?)?, positions))
}

/// The row-major bytes of what `positions` select from `x`, or of `x` with `source` written there. There is one
/// for each slice of `shape`, or for each element.
fn naive(x: &Tensor, axis: usize, shape: &[usize], positions: &[usize], source: Option<&Tensor>) -> Result<Vec<u8>> {
    let (width, inner, numel) = (x.dtype().size(), shape[axis + 1..].iter().product::<usize>(), shape.iter().product());
    let (mut table, mut dense) = (x.to_bytes()?, source.map_or(Ok(vec![0; numel * width]), Tensor::to_bytes)?);
    for (nth, dense) in dense.chunks_mut(width).enumerate() {
        let position = positions[if positions.len() == numel { nth } else { nth / inner % shape[axis] }];
        let at = (nth / inner / shape[axis] * x.shape()[axis] + position) * inner + nth % inner;
        let table = &mut table[at * width..][..width];
        if source.is_some() { table.copy_from_slice(dense) } else { dense.copy_from_slice(table) }
    }
    Ok(if source.is_some() { table } else { dense })
}

#[test]
fn reading() -> Result<()> {
    cases(1, |rng, x, axis, shape| {
        for (own, by_slices) in [(&shape[axis..=axis], true), (shape, false)] {
            let (indices, positions) = indices(rng, own, x.shape()[axis])?;
            let (expected, mut given) = (naive(x, axis, shape, &positions, None)?, random(rng, shape, x.dtype())?);
            let new = if by_slices {
                x.index_select_into(&indices, axis, given.view_mut()?).and(x.index_select(&indices, axis))?
            } else {
                x.gather_into(&indices, axis, given.view_mut()?).and(x.gather(&indices, axis))?
            };
            for y in [new, given] {
                assert!(y.to_bytes()? == expected, "{own:?} on axis {axis} of {:?} to {:?}", x.layout(), y.layout());
                assert!(gaps_are_untouched(y)?, "{own:?} on axis {axis} of {:?}", x.layout());
            }
        }
        Ok(())
    })
}

#[test]
fn writing() -> Result<()> {
    cases(2, |rng, x, axis, shape| {
        for (own, by_slices) in [(&shape[axis..=axis], true), (shape, false)] {
            let ((indices, positions), source) = (indices(rng, own, x.shape()[axis])?, random(rng, shape, x.dtype())?);
            let expected = naive(x, axis, shape, &positions, Some(&source))?;
            let (mut given, mut itself) = (random(rng, x.shape(), x.dtype())?, scrambled(rng, x)?);
            let new = if by_slices {
                itself.index_copy_in_place(&indices, &source, axis)?;
                x.index_copy_into(&indices, &source, axis, given.view_mut()?)?;
                x.index_copy(&indices, &source, axis)?
            } else {
                itself.scatter_in_place(&indices, &source, axis)?;
                x.scatter_into(&indices, &source, axis, given.view_mut()?)?;
                x.scatter(&indices, &source, axis)?
            };
            for y in [new, given, itself] {
                assert!(y.to_bytes()? == expected, "{own:?} on axis {axis} of {:?} to {:?}", x.layout(), y.layout());
                assert!(gaps_are_untouched(y)?, "{own:?} on axis {axis} of {:?}", x.layout());
            }
        }
        Ok(())
    })
}

#[test]
fn repeating() -> Result<()> {
    cases(3, |rng, x, axis, _| {
        let (extent, mut shape) = (x.shape()[axis], x.shape().to_vec());
        let mut count = |_| if rng.u8(..40) == 0 { rng.usize(..20) } else { rng.usize(..9) };
        for counts in [(0..extent).map(&mut count).collect(), vec![5]] {
            let positions: Vec<_> = (0..extent).flat_map(|at| [at].repeat(counts[at % counts.len()])).collect();
            shape[axis] = positions.len();
            let y = x.repeat_interleave(&counts[..], axis)?;
            assert!(y.to_bytes()? == naive(x, axis, &shape, &positions, None)?, "axis {axis} of {:?}", x.layout());
        }
        Ok(())
    })
}

#[test]
fn a_scatter_into_some_lanes_copies_the_others() -> Result<()> {
    let x = Tensor::arange(12, DType::I32)?.reshape([3, 4])?;
    let (indices, source) = (Tensor::from_vec(vec![2, 0], [1, 2])?, Tensor::from_vec(vec![-1, -2], [1, 2])?);
    assert_eq!(x.scatter(&indices, &source, 0)?.to_vec::<i32>()?, [0, -2, 2, 3, 4, 5, 6, 7, -1, 9, 10, 11]);
    assert_eq!(x.scatter(&indices, &source, 1)?.to_vec::<i32>()?, [-2, 1, -1, 3, 4, 5, 6, 7, 8, 9, 10, 11]);
    Ok(())
}

#[test]
fn a_bad_index_is_named_in_its_own_shape_and_leaves_a_destination_as_it_was() -> Result<()> {
    let mut values = vec![1i64; 600];
    values[599] = 700;
    let (x, indices) = (Tensor::ones([100, 700], DType::U8)?, Tensor::from_vec(values, [2, 300])?);
    let (source, mut given) = (Tensor::ones([100, 2, 300], DType::U8)?, Tensor::zeros([100, 700], DType::U8)?);
    let errors = [
        x.index_copy(&indices, &source, 1).unwrap_err(),
        x.index_copy_into(&indices, &source, 1, given.view_mut()?).unwrap_err(),
        x.scatter(&indices, &x, 1).unwrap_err(),
        x.scatter_into(&indices, &x, 1, given.view_mut()?).unwrap_err(),
    ];
    for error in errors {
        assert!(error.to_string().contains("index 700 at position [1, 299] is out of range for extent 700"), "{error}");
    }
    assert_eq!(given, Tensor::zeros([100, 700], DType::U8)?);
    Ok(())
}

#[test]
fn a_long_list_of_counts_is_checked_as_a_short_one_is() -> Result<()> {
    let (x, mut counts) = (Tensor::zeros([100], DType::U8)?, [1i64; 100]);
    counts[77] = -3;
    let error = x.repeat_interleave(&counts[..], 0).unwrap_err();
    assert!(error.to_string().contains("entry 77 is -3, but a count must not be negative"), "{error}");
    assert_eq!(x.repeat_interleave(&[i64::MAX; 100][..], 0).unwrap_err().kind(), ErrorKind::Overflow);
    Ok(())
}

#[test]
fn an_axis_longer_than_an_i32_is_indexed_at_both_ends() -> Result<()> {
    let extent = (1usize << 33) + 5;
    let x = Tensor::from_vec(vec![7u8, 9], [1, 2])?.broadcast_to([extent, 2])?;
    let mut values = [0, extent as i64 - 1, -(extent as i64), 1 << 32].repeat(50);
    let picked = x.index_select(Tensor::from_vec(values.clone(), [200])?, 0)?;
    assert_eq!(picked.to_vec::<u8>()?, [7, 9].repeat(200));
    values[150] = extent as i64;
    assert_eq!(x.index_select(Tensor::from_vec(values, [200])?, 0).unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}
