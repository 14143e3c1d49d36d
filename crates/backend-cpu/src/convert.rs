//! Copies that change the dtype.

use axten_tensor_core::{CopyPlan, DType, Element, with_element};

use crate::copy::nest::{Axis, Cursor, Nest, Place};
use crate::parallel;

/// The most elements in one step, so that a long row is shared among threads.
const PIECE: usize = 4096;

/// # Safety
///
/// The plan stays within both, which are aligned for their dtypes, and no one else touches what it writes.
pub(crate) unsafe fn planned(plan: &CopyPlan, (src, from): (*const u8, DType), (dst, to): (*mut u8, DType)) {
    let convert = with_element!(from, A => with_element!(to, B => row::<A, B> as unsafe fn(Place, Axis)));
    let mut loops: Nest = plan.axes().iter().map(|axis| Axis::in_bytes(axis, from.size(), to.size())).collect();
    let inner = loops.pop().unwrap_or(Axis::ONCE);
    loops.push(inner.in_steps_of(PIECE, inner.len.div_ceil(PIECE)));
    let origin = Place::of(plan, (src, from.size()), (dst, to.size()));
    let steps = loops.iter().map(|axis| axis.len).product();
    parallel::for_each_range(steps, plan.numel() * (from.size() + to.size()), |range| {
        let mut cursor = Cursor::new(&loops, origin);
        cursor.seek(range.start);
        for _ in range {
            let len = PIECE.min(inner.len - cursor.index(loops.len() - 1) * PIECE);
            // SAFETY: this is one piece of one of the plan's rows, which no other step writes.
            unsafe { convert(cursor.place(), Axis { len, ..inner }) };
            cursor.advance();
        }
    });
}

unsafe fn row<A: Element, B: Element>(start: Place, axis: Axis) {
    // SAFETY: the caller names valid, aligned elements.
    let one = |at: Place| unsafe { at.dst.cast::<B>().write(at.src.cast::<A>().read().cast()) };
    let dense = Axis { len: axis.len, src: size_of::<A>() as isize, dst: size_of::<B>() as isize };
    if axis == dense {
        (0..axis.len).for_each(|index| one(start.along(dense, index)));
    } else {
        (0..axis.len).for_each(|index| one(start.along(axis, index)));
    }
}
