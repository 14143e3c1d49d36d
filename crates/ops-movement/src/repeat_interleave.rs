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
    x.with_size(axis, total(repeats)?)
}

fn total(repeats: Counts<'_>) -> Result<Extent> {
    // This loop is vectorised. Its sum is right if all are known, and too small to overflow.
    let add = |(sum, bits): (u64, u64), &count: &i64| (sum.wrapping_add(count as u64), bits | count as u64);
    let (sum, bits) = repeats.as_slice().iter().fold((0, 0), add);
    match isize::try_from(bits).ok().and_then(|most| most.checked_mul(repeats.len() as isize)) {
        Some(_) => Ok(Extent::from(sum as usize)),
        None => repeats.iter().try_fold(Extent::from(0), Extent::plus),
    }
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
    use axten_tensor_core::{AsTensor, DType, Device, Tensor};

    use super::*;
    use crate::index::LEAST_COPY;
    use crate::index::cpu::spread;
    use crate::pieces::write_as;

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
        if x.device().is_host() && x.numel() == repeats.len() && x.element_size() <= size_of::<i64>() {
            // SAFETY: the rule made the output as long as all the repeats.
            return unsafe {
                let out = out.uninit()?;
                let len = out.numel();
                let list = x.reshape_view([x.numel()])?;
                write_as(out, &[len], |out| spread(&list, repeats.as_slice(), out))
            };
        }
        let (each, len) = (Tensor::arange(repeats.len(), DType::I64)?, out.meta().size(axis)?.known()?);
        // SAFETY: as above.
        let indices = unsafe {
            Tensor::build([len], DType::I64, &Device::cpu()?, |all| spread(&each.view(), repeats.as_slice(), all))?
        };
        crate::index_select::kernels::by_lookup(x, indices.to_device(x.device())?.as_tensor(), axis, out)
    }
}
