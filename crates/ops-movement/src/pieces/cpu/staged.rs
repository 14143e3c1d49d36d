//! Many thin inputs side by side. Neighbours of one width are copied one after another into a buffer in the cache.
//! That is one tensor with an axis more, which the copy engine transposes in registers.

use std::mem::MaybeUninit;
use std::ops::Range;

use axten_backend_cpu::copy_by_plan;
use axten_tensor_core::{CopyAxis, CopyPlan, Dims, Result};

use crate::pieces::{Pieces, Source, Span};

/// The bytes of the buffer, and so of the largest box.
pub(super) const SCRATCH: usize = 128 << 10;

/// A piece of this many bytes is a whole move, which a transpose does not improve on.
const WIDE: usize = 16;

/// Fewer neighbours are as quick one by one.
const LEAST_GROUP: usize = 4;

/// Whether the pieces are inputs side by side in rows of `row` bytes, thin and mostly in groups of one width.
pub(super) fn suits(pieces: &Pieces<'_>, row: usize) -> bool {
    let groups = pieces.spans.chunk_by(|this, next| this.len == next.len).map(<[_]>::len);
    let is_thin = row < WIDE * pieces.spans.len();
    is_thin
        && pieces.inputs.len() > 1
        && 2 * groups.filter(|&len| len >= LEAST_GROUP).sum::<usize>() > pieces.spans.len()
}

/// # Safety
///
/// The pieces suit, and are cut on one axis. The box has at most [`SCRATCH`] bytes, and no other thread writes in it.
pub(super) unsafe fn write(pieces: &Pieces<'_>, ranges: &[Range<usize>]) -> Result<()> {
    #[repr(align(64))]
    struct Scratch(MaybeUninit<[u8; SCRATCH]>);

    let mut scratch = Scratch(MaybeUninit::uninit());
    let (scratch, width) = (scratch.0.as_mut_ptr().cast::<u8>(), pieces.out.element_size());
    let ((axis, spans), out) = (&pieces.cuts[0], pieces.out);
    let range = &ranges[*axis];
    let parts: Vec<_> = pieces.spans_near(spans, range).iter().flat_map(|span| span.within(range)).collect();
    let (piece, plan) = (&mut ranges.iter().map(Span::unmoved).collect::<Dims<_>>(), &mut CopyPlan::default());
    for group in parts.chunk_by(|this, next| this.len == next.len) {
        piece[*axis] = group[0];
        if group.len() < LEAST_GROUP {
            for &part in group {
                piece[*axis] = part;
                // SAFETY: it is a part of the box.
                unsafe { pieces.write_cut(&[], ranges, piece, part.source)? };
            }
            continue;
        }
        // The loops from one part in the buffer to the output, innermost first, and then that over the parts.
        let (mut loops, mut size, mut to) = (Dims::new(), 1, out.offset());
        for (span, &dst) in piece.iter().zip(out.strides()).rev() {
            loops.push(CopyAxis { len: span.len, src: size as isize, dst });
            (size, to) = (size * span.len, to.wrapping_add_signed(dst.wrapping_mul(span.start as isize)));
        }
        for (nth, &part) in group.iter().enumerate() {
            let Source::Input(position) = part.source else {
                unreachable!("only a pad has a constant, and it has one input")
            };
            let input = &pieces.inputs[position];
            piece[*axis] = part;
            let starts = piece.iter().zip(input.strides()).map(|(span, src)| src.wrapping_mul(span.from as isize));
            let from = starts.fold(input.offset(), usize::wrapping_add_signed);
            let axes =
                loops.iter().rev().zip(input.strides()).map(|(each, &src)| CopyAxis { src, dst: each.src, ..*each });
            if plan.set(from, nth * size, axes) {
                let memory = input.memory()?;
                // SAFETY: the part lies within its input, and all the parts fit the buffer.
                unsafe { copy_by_plan(plan, width, memory.address()?.as_ptr(), memory.is_frozen(), scratch) };
            }
        }
        loops.push(CopyAxis {
            len: group.len(),
            src: size as isize,
            dst: group[0].len as isize * out.strides()[*axis],
        });
        if plan.set(0, to, loops.iter().rev().copied()) {
            // SAFETY: the parts were just written, with no gaps, and lie side by side in the box.
            unsafe { copy_by_plan(plan, width, scratch, true, out.memory()?.address()?.as_ptr()) };
        }
    }
    Ok(())
}
