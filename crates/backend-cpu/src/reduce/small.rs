//! Reductions that are over before a plan could be made.

use std::mem::MaybeUninit;

use axten_tensor_core::{CopyAxis, Layout, Result, TensorRef, WriteOnly};

use super::fold::{Fold, Groups, Kernels, RUN, Terms, Values};
use super::plan::{Axes, ONCE};

/// The most elements that are combined one by one.
const TINY: usize = 128;

/// The most elements that are folded as rows, and the most bytes of those rows' accumulators.
const SMALL: usize = 4096;
const TOTALS: usize = 2048;

#[repr(align(64))]
struct Totals(#[expect(dead_code, reason = "it is reached by pointer")] [u8; TOTALS]);

/// Reduces `x` and returns true, if it is small and simple enough, and `out` has the right shape.
///
/// # Safety
///
/// Both are on the host.
#[inline(always)]
pub(super) unsafe fn try_reduce(
    kernels: &dyn Kernels,
    x: &TensorRef<'_>,
    axes: Axes,
    out: &WriteOnly<'_>,
) -> Result<bool> {
    let types = kernels.types();
    let needs_no_cast = (x.dtype(), out.dtype()) == (types.input, types.output) && !types.fused;
    let Some([kept, terms]) = loops(x.layout(), axes, out.layout()).filter(|_| needs_no_cast) else { return Ok(false) };
    let (numel, src, dst) = (kept.len * terms.len, x.data_ptr()?.as_ptr(), out.data_ptr()?.as_ptr());
    // Rows are added in another order than other terms, and the destination must not decide which.
    let are_rows = terms.src == 1 && types.is_row(terms.len, 1, true);
    let is_in_rows = are_rows && (kept.len == 1 || kept.src > 0 && kept.dst == 1);
    // SAFETY: the two loops reach the elements of `x` and each of `out`, which have the reducer's types.
    unsafe {
        if is_in_rows && (1..=SMALL).contains(&numel) && kept.len * types.acc_size <= TOTALS {
            let mut totals = MaybeUninit::<Totals>::uninit();
            let (src, totals) = (Values::Elements(src), totals.as_mut_ptr().cast());
            let groups = Groups { len: kept.len, src: kept.src as usize, dst: 1 };
            let terms = Terms { len: terms.len, stride: 1, first_position: 0, position_stride: 1 };
            kernels.fold(&Fold { src, dst: totals, groups, width: 1, terms, accumulate: false });
            kernels.finish(totals, dst, kept.len);
        } else if !are_rows && terms.len <= RUN && (1..=TINY).contains(&numel) {
            kernels.one_by_one(src, dst, kept, terms);
        } else {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The kept axes as one loop and the reduced ones as another, if they merge so, and `out` has the right shape.
#[inline(always)]
fn loops(x: &Layout, reduced: Axes, out: &Layout) -> Option<[CopyAxis; 2]> {
    let (mut loops, mut out_axes, keepdims) = ([ONCE; 2], out.axes(), x.rank() == out.rank());
    for (index, (len, src)) in x.axes().enumerate().rev() {
        let is_reduced = reduced.has(index);
        let (out_len, dst) = if is_reduced && !keepdims { (1, 0) } else { out_axes.next_back()? };
        let axis = CopyAxis { len, src, dst: if is_reduced { 0 } else { dst } };
        let inner = &mut loops[usize::from(is_reduced)];
        match (len, inner.len) {
            _ if out_len != if is_reduced { 1 } else { len } => return None,
            (1, _) => {}
            (_, 1) => *inner = axis,
            _ if axis.continues(*inner) => inner.len *= len,
            _ => return None,
        }
    }
    (out_axes.len() == 0).then_some(loops)
}
