//! The gradient of tile.

use axten_infershape_macros::{kernel, op};
use axten_ops_reduce::{SumExt, SumOp};
use axten_tensor_core::{Counts, Dims, MAX_RANK, Meta, Output, Result, SmallVec, TensorRef, ensure};

use crate::TileOp;
use crate::forward::padded;

/// The gradient of [`tile`](crate::tile)'s input, from that of its output: `grad` summed over the repeats.
///
/// `shape` is the input's and `repeats` is what `tile` was given. Each may be numbers or tensors, as
/// there. The result has that shape and the dtype of `grad`: narrow floats are added in `f32` and
/// rounded once, and integers wrap. An empty `grad` gives zeros.
///
/// It runs on every backend that has [`sum`](axten_ops_reduce::sum).
///
/// ```
/// use axten_ops_tile::TileGradExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let grad = Tensor::arange(8, DType::F32)?.reshape([2, 4])?;
/// assert_eq!(grad.tile_grad([2], [2, 2])?.to_vec::<f32>()?, [12.0, 16.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn tile_grad(grad: &Meta, shape: Counts<'_>, repeats: Counts<'_>) -> Result<Meta> {
    ensure!(shape.len() <= MAX_RANK, Shape, "`shape` has rank {}, above the limit of {MAX_RANK}", shape.len());
    let input = Meta::new(shape.iter(), grad.dtype());
    let tiled = TileOp::rule(&input, repeats)?;
    ensure!(
        grad.rank() == tiled.rank() && grad.shape().iter().zip(tiled.shape()).all(|(given, due)| given.admits(due)),
        Shape,
        "the gradient has shape {:?}, but {shape:?} tiled by {repeats:?} has shape {:?}",
        grad.shape(),
        tiled.shape()
    );
    Ok(input)
}

/// Splits each axis of the gradient into its repeats and the input's own axis, which any strides
/// can express, and sums over the former. Axes of extent 1 are left out, so the rank stays in bounds.
#[kernel(op = tile_grad)]
fn by_sum(grad: &TensorRef<'_>, shape: Counts<'_>, repeats: Counts<'_>, out: Output<'_>) -> Result<()> {
    if grad.is_empty() {
        return out.zeroed().map(drop);
    }
    let (shape, repeats) = (shape.as_slice(), repeats.as_slice());
    let (mut split, mut summed, mut kept) = (SmallVec::<i64, 12>::new(), Dims::new(), Dims::new());
    for axis in 0..grad.rank() {
        let [count, extent] = [repeats, shape].map(|list| padded(list, grad.rank(), axis).map_or(1, |(_, item)| item));
        if count > 1 {
            summed.push(split.len());
            split.push(count);
        }
        if extent > 1 {
            kept.push(extent);
            split.push(extent);
        }
    }
    let split = grad.reshape_view(&split[..])?;
    let keeps_dtype = SumOp::dtype(grad.dtype()) == grad.dtype();
    match out.given() {
        Ok(out) if keeps_dtype => split.sum_into(&summed[..], false, out.reshape_view(&kept[..])?),
        Ok(out) => out.reshape_view(&kept[..])?.cast_from(split.sum(&summed[..], false)?),
        Err(out) => out.set(split.sum(&summed[..], false)?.to_dtype(grad.dtype())?.reshape_view(shape)?),
    }
}
