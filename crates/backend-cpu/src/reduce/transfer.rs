//! Bringing tiles in and results out, where their dtype or strides do not suit the vector loops.

use axten_tensor_core::{CopyAxis, CopyPlan, DType};

use crate::convert::Caster;
use crate::copy::nest::Place;
use crate::{VectorLevel, convert, copy};

/// Copies or casts by any loops, which start at each side's pointer. It is quickest with the innermost first.
///
/// # Safety
///
/// The loops stay within both sides, and nothing else reaches what they write.
pub(super) unsafe fn transfer(
    loops: impl Iterator<Item = CopyAxis> + Clone,
    src: (*const u8, DType),
    dst: (*mut u8, DType),
    level: VectorLevel,
) {
    let row_len =
        |len: usize, axis: CopyAxis| (axis.src == len as isize && axis.dst == axis.src).then_some(len * axis.len);
    if src.1 != dst.1
        && let Some(len) = loops.clone().filter(|axis| axis.len > 1).try_fold(1, row_len)
    {
        // SAFETY: the caller's loops are this one row.
        return unsafe { Caster::new(src.1, dst.1, level).cast(Place { src: src.0, dst: dst.0 }, len) };
    }
    // A plan's offsets are unsigned, so they count from the lowest element of each side.
    let below = |stride: fn(CopyAxis) -> isize| -> usize {
        loops.clone().map(|axis| (axis.len - 1) * stride(axis).min(0).unsigned_abs()).sum()
    };
    let (src_offset, dst_offset) = (below(|axis| axis.src), below(|axis| axis.dst));
    let (from, to) = (src.0.wrapping_sub(src_offset * src.1.size()), dst.0.wrapping_sub(dst_offset * dst.1.size()));
    let mut plan = CopyPlan::default();
    if !plan.set(src_offset, dst_offset, loops) {
        return;
    }
    // SAFETY: the caller's promise.
    level.scope(|| unsafe {
        if src.1 == dst.1 {
            copy::planned(&plan, src.1.size(), from, false, to);
        } else {
            convert::planned(&plan, (from, src.1), false, (to, dst.1));
        }
    });
}
