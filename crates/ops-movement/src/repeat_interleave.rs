//! Repeating each element in place.

use std::slice;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Counts, Meta, Output, Result, TensorRef, ensure, shape};

use crate::pieces::{Span, assemble};

/// Repeats each index of `axis` where it stands, as NumPy's `repeat`.
///
/// `repeats` has one count for all indices, or one for each. It is a list of numbers, or an i32 or
/// i64 tensor on any device. A count may be 0, and none may be negative.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::RepeatInterleaveExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1, 2, 3], [3])?;
/// assert_eq!(x.repeat_interleave([2], 0)?.to_vec::<i32>()?, [1, 1, 2, 2, 3, 3]);
/// assert_eq!(x.repeat_interleave([3, 0, 1], 0)?.to_vec::<i32>()?, [1, 1, 1, 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn repeat_interleave(x: &Meta, repeats: Counts<'_>, axis: i64) -> Result<Meta> {
    let (extent, len) = (x.size(axis).map_err(|error| error.for_argument("axis"))?, repeats.len());
    if len == 1 {
        return x.with_size(axis, extent.times(repeats.at(0))?);
    }
    ensure!(
        extent.admits(len),
        Shape,
        "`repeats` has {len} counts, but axis {axis} of {x} needs {extent}, or one for all"
    );
    x.with_size(axis, repeats.total()?)
}

/// Each run of equal counts is one piece.
#[kernel(op = repeat_interleave)]
fn by_copies(x: &TensorRef<'_>, repeats: Counts<'_>, axis: i64, out: Output<'_>) -> Result<()> {
    let (axis, counts) = (shape::axis(axis, x.rank())?, repeats.as_slice());
    let spans = counts.chunk_by(i64::eq).scan((0, 0), |(start, from), run| {
        let times = if counts.len() == 1 { x.shape()[axis] } else { run.len() };
        let span = Span { times, hop: 1, ..Span::new(*start, run[0] as usize, *from, 0) };
        (*start, *from) = (*start + span.len * times, *from + times);
        Some(span)
    });
    // SAFETY: the runs take each index of `x` in turn, and the rule made the output as long as all their repeats.
    unsafe { assemble(slice::from_ref(x), out.uninit()?, |pieces| pieces.cut(axis, spans)) }
}

/// For backends with a kernel of their own for `index_select`, which beats starting many small copies.
#[cfg(feature = "cpu")]
mod by_indices {
    use axten_tensor_core::AsTensor;

    use super::*;
    use crate::index::LEAST_COPY;
    use crate::index::cpu::{spread, spread_positions};
    use crate::pieces::write_as;

    /// With fewer counts than this, or with more repeats on average, copies are as quick.
    const FEW: usize = 8;

    #[kernel(op = repeat_interleave, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, repeats: Counts<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let bytes = out.meta().numel()?.known()?.saturating_mul(x.element_size());
        // Many short repeats of a narrow element in each of many rows: a lookup moves whole columns of those at once.
        let is_last = x.shape()[shape::axis(axis, x.rank())? + 1..].iter().all(|&len| len == 1);
        let is_short = x.element_size() <= size_of::<u32>() && bytes / x.element_size() / FEW <= x.numel();
        let is_thin = is_last && is_short && (FEW..x.numel()).contains(&repeats.len());
        let most_copies = if is_thin { 1 } else { (bytes / LEAST_COPY).max(1) };
        if is_worth_compacting(x, repeats, bytes) {
            return choose(most_copies, &x.copy()?.view(), repeats, axis, out);
        }
        choose(most_copies, x, repeats, axis, out)
    }

    /// Elements that lie apart are slow to bring together, which is better done once than for each repeat. With one
    /// count for all, the copy engine does as well by itself unless they are narrow.
    fn is_worth_compacting(x: &TensorRef<'_>, repeats: Counts<'_>, bytes: usize) -> bool {
        let (width, widest) = (x.element_size(), if repeats.len() > 1 { 8 } else { 2 });
        let last = x.layout().axes().rfind(|&(len, _)| len > 1);
        let lie_apart = last.is_some_and(|(len, stride)| stride.unsigned_abs() > 1 && len < x.numel());
        lie_apart && width <= widest && bytes >= 4 * LEAST_COPY && bytes / width / 3 * 2 >= x.numel()
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = repeat_interleave, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, repeats: Counts<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        /// So few launches cost no more than uploading indices.
        const MOST_LAUNCHES: usize = 4;

        // Its own indices are in range, so there is nothing to wait for.
        crate::defer_index_checks(|| choose(MOST_LAUNCHES, x, repeats, axis, out))
    }

    fn choose(most_copies: usize, x: &TensorRef<'_>, repeats: Counts<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        if out.meta().numel()? == 0 || repeats.as_slice().chunk_by(i64::eq).nth(most_copies).is_none() {
            return by_copies(x, repeats, axis, out);
        }
        if x.device().is_host() && x.numel() == repeats.len() && x.element_size() <= size_of::<i64>() {
            // SAFETY: the rule made the output as long as all the repeats.
            return unsafe {
                let out = out.uninit()?;
                let len = out.numel();
                let list = x.reshape_view([x.numel()])?;
                write_as(out, &[len], |out| spread(&list, repeats.as_slice(), out))
            };
        }
        // SAFETY: as above.
        let indices = unsafe { spread_positions(repeats.as_slice(), out.meta().size(axis)?.known()?)? };
        crate::index_select::kernels::by_lookup(x, indices.to_device(x.device())?.as_tensor(), axis, out)
    }
}
