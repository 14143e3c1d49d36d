//! Repeating each element in place.

use std::slice;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Counts, Extent, Meta, Output, Result, TensorRef, ensure, shape};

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
    x.with_size(axis, repeats.iter().try_fold(Extent::from(0), Extent::plus)?)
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
    use std::mem::MaybeUninit;

    use axten_tensor_core::{AsTensor, DType, Device, Tensor};

    use super::*;
    use crate::index::LEAST_COPY;

    #[kernel(op = repeat_interleave, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, repeats: Counts<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let bytes = out.meta().numel()?.known()?.saturating_mul(x.element_size());
        choose((bytes / LEAST_COPY).max(1), x, repeats, axis, out)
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
        let len = out.meta().size(axis)?.known()?;
        let indices = indices(repeats.as_slice(), len)?.narrow(0, 0, len)?.to_device(x.device())?;
        crate::index_select::kernels::by_lookup(x, indices.as_tensor(), axis, out)
    }

    /// Each index as often as its count says, which is `len` in all, and then a few spare ones.
    fn indices(counts: &[i64], len: usize) -> Result<Tensor> {
        /// So many are always written, which spares short counts a branch that cannot be predicted.
        const AT_ONCE: usize = 4;

        // SAFETY: the counts add up to `len`, and each index starts where the one before ends.
        unsafe {
            Tensor::build([len + AT_ONCE], DType::I64, &Device::cpu()?, |mut all| {
                let mut rest = all.as_uninit_slice::<i64>()?;
                for (index, &count) in (0..).map(MaybeUninit::new).zip(counts) {
                    rest[..AT_ONCE].fill(index);
                    if count as usize > AT_ONCE {
                        rest[..count as usize].fill(index);
                    }
                    rest = &mut rest[count as usize..];
                }
                rest.fill(MaybeUninit::new(0));
                Ok(())
            })
        }
    }
}
