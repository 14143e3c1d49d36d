//! Picking slices by index.

use std::slice;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{MAX_RANK, Meta, Output, Result, TensorRef, ensure, shape};

use crate::index::{self, flat_shape, indexed_axis};
use crate::pieces::{assemble, runs, write_as};

/// The slices of `x` along `axis` that `indices` name, as NumPy's `take`.
///
/// The axes of `indices` take the place of `axis`, so token ids of shape `[batch, len]` pick
/// `[batch, len, width]` from a table of embeddings. See the [rules on indices](crate#indices).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::IndexSelectExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::arange(6, DType::I32)?.reshape([3, 2])?;
/// let rows = Tensor::from_vec(vec![-1i64, 0, 0], [3])?;
/// assert_eq!(x.index_select(&rows, 0)?.to_vec::<i32>()?, [4, 5, 0, 1, 0, 1]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn index_select(x: &Meta, indices: &Meta, axis: i64) -> Result<Meta> {
    let axis = indexed_axis(x, indices, axis)?;
    let rank = x.rank() - 1 + indices.rank();
    ensure!(rank <= MAX_RANK, Shape, "the result would have rank {rank}, above the limit of {MAX_RANK}");
    Ok(Meta::new(x.shape()[..axis].iter().chain(indices.shape()).chain(&x.shape()[axis + 1..]), x.dtype()))
}

/// Reads the indices on the host. Each run of them with a constant step is one piece.
#[kernel(op = index_select)]
fn by_copies(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
    let axis = shape::axis(axis, x.rank())?;
    let positions = index::positions(indices, x.shape()[axis])?;
    // SAFETY: there is a position in range for each index of `axis`, and the other axes are those of `x`.
    unsafe {
        write_as(out.uninit()?, &flat_shape(x, indices, axis), |out| {
            assemble(slice::from_ref(x), out, |pieces| pieces.cut(axis, runs(positions)))
        })
    }
}

#[cfg(feature = "cpu")]
pub(crate) mod kernels {
    use axten_backend_cpu::CACHE_LINE;
    use axten_tensor_core::Dims;

    use super::*;
    use crate::index::cpu::FAR;
    use crate::index::{LEAST_COPY, Lookup, cpu};

    /// The bytes of a run that is worth a second pass to keep whole, if its elements are no wider than this.
    const LEAST_RUN: usize = 16;
    const WIDEST: usize = 4;

    /// The copy engine moves about this many bytes in the time that a lookup takes for a piece.
    const WORD: usize = 8;

    /// A compact copy of the table is at most so many times the output.
    const MOST_COPIED: usize = 8;

    #[kernel(op = index_select, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        if cpu::prefers_copies(out.meta(), indices) {
            return by_copies(x, indices, axis, out);
        }
        let (indexed, last) = (shape::axis(axis, x.rank())?, x.rank() - 1);
        if is_worth_compacting(x, indices.numel(), indexed) {
            index::check(indices, x.shape()[indexed])?;
            return by_lookup(&x.copy()?.view(), indices, axis, out);
        }
        let is_run = |(own, (len, stride)): (usize, (usize, isize))| {
            own != indexed && stride == 1 && len.saturating_mul(x.element_size()) >= LEAST_RUN
        };
        let is_worth_it = x.element_size() <= WIDEST && out.meta().numel()?.known()? >= LEAST_COPY;
        let is_broken_up = |&own: &usize| is_worth_it && x.shape()[own + 1..].iter().any(|&len| len > 1);
        let Some(own) = x.layout().axes().enumerate().rposition(is_run).filter(is_broken_up) else {
            return by_lookup(x, indices, axis, out);
        };
        // The output's order would break up the runs of `x`. So they are picked whole, and then transposed.
        let order: Dims<_> = (0..=last).filter(|&other| other != own).chain([own]).collect();
        let picked = index_select(&x.permute(&order[..])?, indices, indexed - usize::from(own < indexed))?;
        let (place, last) = (if own < indexed { own } else { own + indices.rank() - 1 }, picked.rank() - 1);
        let order: Dims<_> = (0..place).chain([last]).chain(place..last).collect();
        // SAFETY: the copy writes every element.
        unsafe { out.uninit()? }.copy_from(picked.permute(&order[..])?)
    }

    /// Whether the slices of `x` are in small pieces, and `count` of them repay a copy in which each is one run.
    fn is_worth_compacting(x: &TensorRef<'_>, count: usize, axis: usize) -> bool {
        let (width, stride) = (x.element_size(), x.strides()[axis].unsigned_abs());
        let (mut slice, mut piece, mut is_transposed) = (width, width, false);
        for (len, own) in x.layout().axes().skip(axis + 1).rev().filter(|&(len, _)| len > 1) {
            let follows = piece == slice && own == (slice / width) as isize;
            (slice, is_transposed) = (slice.saturating_mul(len), is_transposed || own.unsigned_abs() > stride);
            piece = if follows { slice } else { piece };
        }
        // Where the indexed axis lies inside a slice, each piece costs a whole line, and more if that is in memory.
        let gain = if is_transposed && stride.saturating_mul(width).max(piece) < CACHE_LINE {
            (WORD / piece).max(2) * if x.shape()[axis].saturating_mul(stride * width) > FAR { 4 } else { 1 }
        } else {
            usize::from(piece <= WORD)
        };
        let is_broadcast = x.layout().axes().any(|(len, stride)| len > 1 && stride == 0);
        piece < slice
            && x.numel() >= LEAST_COPY / width
            && !is_broadcast
            && count.saturating_mul(gain.min(MOST_COPIED)) >= x.shape()[axis]
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = index_select, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        by_lookup(x, indices, axis, out)
    }

    pub fn by_lookup(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let axis = shape::axis(axis, x.rank())?;
        // SAFETY: the rule gave the output the axes of `x`, with those of `indices` in place of `axis`.
        unsafe { Lookup::read(x, indices, out, |out| Lookup::of_slices(x.layout(), indices.layout(), out, axis)) }
    }
}
