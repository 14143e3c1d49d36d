//! Tile.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{CopyAxis, Counts, Extent, MAX_RANK, Meta, Output, Result, TensorRef, ensure};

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
    let one = Extent::from(1);
    let mut tiled = Meta::scalar(x.dtype());
    for (extent, count) in padded(x.shape().iter().copied(), one, rank).zip(padded(repeats.iter(), one, rank)) {
        tiled.push(extent.times(count)?);
    }
    Ok(tiled)
}

/// Each axis of the output is two loops: one over the repeats, which stands still in the source,
/// and one over the source's own axis.
#[kernel(op = tile)]
fn by_copy(x: &TensorRef<'_>, repeats: Counts<'_>, out: Output<'_>) -> Result<()> {
    // SAFETY: the loops below write every element.
    let out = unsafe { out.uninit()? };
    let rank = out.rank();
    let axes = padded(x.layout().axes(), (1, 0), rank).zip(padded(repeats.as_slice().iter().copied(), 1, rank));
    let loops = axes.zip(out.strides()).flat_map(|(((len, src), count), &dst)| {
        [CopyAxis { len: count as usize, src: 0, dst: dst.wrapping_mul(len as isize) }, CopyAxis { len, src, dst }]
    });
    // SAFETY: the rule made each extent of `out` the product of its two loops' lengths, so they
    // reach each of its elements once. In the source they run only over the axes of `x`.
    unsafe { out.copy_loops(x, loops) }
}

/// `items`, with as many of `filler` in front as make `len`.
#[inline]
pub(crate) fn padded<T: Copy>(
    mut items: impl ExactSizeIterator<Item = T>,
    filler: T,
    len: usize,
) -> impl Iterator<Item = T> {
    let missing = len - items.len();
    (0..len).map(move |index| if index < missing { filler } else { items.next().unwrap_or(filler) })
}
