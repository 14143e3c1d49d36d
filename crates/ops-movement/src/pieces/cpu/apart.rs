//! Each piece by itself, on the copy engine.

use std::ops::Range;
use std::sync::OnceLock;

use axten_backend_cpu::{VectorLevel, copy_by_plan, parallel};
use axten_tensor_core::{CopyPlan, Result, SmallVec};

use super::{CACHED, Method, STARTING};
use crate::pieces::{Pieces, Source, Span, span};

/// Whether the pieces of an output of `bytes` are inputs too small for threads to share each.
fn are_small_inputs(pieces: &Pieces<'_>, bytes: usize) -> bool {
    pieces.inputs.len() > 1 && pieces.cuts.len() == 1 && bytes <= pieces.inputs.len() * CACHED
}

/// Whether they are small inputs that follow each other whole, and so have nothing to gain from rows.
pub(super) fn are_end_to_end(pieces: &Pieces<'_>, bytes: usize) -> bool {
    let out = pieces.out;
    are_small_inputs(pieces, bytes)
        && out.is_contiguous()
        && out.shape()[..pieces.cuts[0].0].iter().all(|&len| len == 1)
}

/// Writes all of an output of `bytes`, which nothing else reaches.
pub(super) fn write(pieces: &Pieces<'_>, bytes: usize) -> Result<Method> {
    if !are_small_inputs(pieces, bytes) {
        // SAFETY: nothing else reaches the output.
        return unsafe { pieces.write() }.map(|()| Method::Apart);
    }
    let is_plain = pieces.inputs[0].is_contiguous();
    let work = if is_plain { bytes + bytes / 2 } else { 4 * bytes + pieces.inputs.len() * STARTING / 2 };
    let (level, failure) = (VectorLevel::current(), OnceLock::new());
    parallel::for_each_range(pieces.extent(pieces.cuts[0].0), work, |range| {
        // SAFETY: each index of the axis is given out once.
        if let Err(error) = level.scope(|| unsafe { write_inputs(pieces, range) }) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(Method::Apart), Err)
}

/// Writes `range` of the only cut axis. Neighbours that lie alike share a plan.
///
/// # Safety
///
/// No other thread writes in that range meanwhile.
unsafe fn write_inputs(pieces: &Pieces<'_>, range: Range<usize>) -> Result<()> {
    let ((axis, spans), out, width) = (&pieces.cuts[0], pieces.out, pieces.out.element_size());
    let piece = &mut SmallVec::<_, 8>::new();
    piece.extend(out.shape().iter().map(|&extent| Span::unmoved(&(0..extent))));
    let (to, pitch) = (out.memory()?.address()?.as_ptr(), out.strides()[*axis].wrapping_mul(width as isize));
    let (plan, mut planned, mut origin) = (&mut CopyPlan::default(), None, (0, 0));
    for span in span::near(&pieces.spans[spans.clone()], &range) {
        let Span { source: source @ Source::Input(position), from: 0, step: 1, times: 1, .. } = *span else {
            unreachable!("several inputs are joined whole")
        };
        let (part, input) =
            (span.start.max(range.start)..range.end.min(span.start + span.len), pieces.inputs[position]);
        if part.is_empty() {
            continue;
        }
        let (from, len) = (part.start - span.start, part.len());
        let layout = Some((from, len, input.shape(), input.strides()));
        if layout != planned {
            piece[*axis] = Span::new(part.start, len, from, 1);
            pieces.plan(piece, source, plan);
            (planned, origin) = (layout, (input.offset(), part.start));
        }
        let memory = input.memory()?;
        let src = memory.address()?.as_ptr().wrapping_add(input.offset().wrapping_sub(origin.0).wrapping_mul(width));
        let dst = to.wrapping_offset(pitch * (part.start - origin.1) as isize);
        // SAFETY: the plan is this piece's, now that each side is moved by as much as their starts differ.
        unsafe { copy_by_plan(plan, width, src, memory.is_frozen(), dst) };
    }
    Ok(())
}
