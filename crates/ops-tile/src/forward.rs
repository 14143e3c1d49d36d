//! Tile.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{CopyAxis, Counts, Loops, MAX_RANK, Meta, Output, Result, TensorRef, ensure};

/// Repeats `x` along each axis, as NumPy's `tile`.
///
/// The shorter of the shape and `repeats` is padded on the left with ones, and the output at
/// coordinate `c` is the input at `c mod shape`. It is always a new tensor, also for counts of 1.
///
/// `repeats` is a list of numbers, an i32 or i64 tensor of them, a list of one-element tensors, a
/// list of [`Count`](axten_tensor_core::Count)s that mixes the two, or [`Repeats`](crate::Repeats).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_tile::TileExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1, 2], [2])?;
/// let y = x.tile([2, 2])?;
/// assert_eq!(y.shape(), [2, 4]);
/// assert_eq!(y.to_vec::<i32>()?, [1, 2, 1, 2, 1, 2, 1, 2]);
///
/// let counts = Tensor::from_vec(vec![2i64, 2], [2])?;
/// assert_eq!(x.tile(&counts)?, y);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn tile(x: &Meta, repeats: Counts<'_>) -> Result<Meta> {
    let rank = x.rank().max(repeats.len());
    ensure!(rank <= MAX_RANK, Shape, "{} repeats are more than the highest rank, {MAX_RANK}", repeats.len());
    Meta::from_fn(
        rank,
        x.dtype(),
        #[inline(always)]
        |axis| {
            let extent = padded(x.shape(), rank, axis).map_or(1.into(), |(_, extent)| extent);
            padded(repeats.as_slice(), rank, axis).map_or(Ok(extent), |(own, _)| extent.times(repeats.at(own)))
        },
    )
}

/// Each axis of the output is two loops: one over the repeats, which stands still in the source,
/// and one over the source's own axis.
#[kernel(op = tile)]
fn by_copy(x: &TensorRef<'_>, repeats: Counts<'_>, out: Output<'_>) -> Result<()> {
    // SAFETY: the loops below write every element.
    let out = unsafe { out.uninit()? };
    let (counts, shape, strides, out_strides) = (repeats.as_slice(), x.shape(), x.strides(), out.strides());
    let rank = out_strides.len();
    let add = |loops: &mut Loops<'_>| {
        for (axis, &dst) in out_strides.iter().enumerate() {
            let (len, src) = padded(shape, rank, axis).map_or((1, 0), |(own, len)| (len, strides[own]));
            let count = padded(counts, rank, axis).map_or(1, |(_, count)| count as usize);
            loops.push(CopyAxis { len: count, src: 0, dst: dst.wrapping_mul(len as isize) });
            loops.push(CopyAxis { len, src, dst });
        }
    };
    // SAFETY: the rule made each extent of `out` the product of its two loops' lengths, so they
    // reach each of its elements once. In the source they run only over the axes of `x`.
    unsafe { out.copy_loops(x, add) }
}

/// The index and the item at `axis` if `items` are padded on the left to `rank`, or `None` in the padding.
#[inline(always)]
pub(crate) fn padded<T: Copy>(items: &[T], rank: usize, axis: usize) -> Option<(usize, T)> {
    let index = (axis + items.len()).wrapping_sub(rank);
    Some((index, *items.get(index)?))
}
