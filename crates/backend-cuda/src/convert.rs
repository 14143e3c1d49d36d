//! Copies between two dtypes, as the elementwise loop of one input.

use axten_tensor_core::{CopyPlan, DType, MapAxis, Result};

use crate::elementwise::{self, Sides};
use crate::memory::Block;
use crate::{Access, Elementwise, Stream};

static CAST: Elementwise<1> = crate::elementwise! { |x| "x" };

crate::list_instances!(DType::ALL.into_iter().enumerate().map(|(nth, from)| {
    let to = DType::ALL[(nth + 7) % DType::ALL.len()];
    CAST.in_every_mode([from], to).nth(nth % 6).expect("there are three modes, of two widths")
}));

/// # Safety
///
/// `plan` stays within both blocks, and may write what it reaches of `dst`.
pub(crate) unsafe fn convert(
    stream: &Stream,
    plan: &CopyPlan,
    (src, from): (&Block, DType),
    (dst, to): (&Block, DType),
) -> Result<()> {
    let mut sides = Sides::default();
    sides.push_memory(dst.at(plan.dst_offset() * to.size()), to);
    sides.push_memory(src.at(plan.src_offset() * from.size()), from);
    let axes = plan.axes().iter().rev().map(|axis| {
        let mut strides = [0; _];
        strides[..2].copy_from_slice(&[axis.dst, axis.src]);
        MapAxis { len: axis.len, strides }
    });
    let uses = [(src, Access::Read), (dst, Access::Write)];
    // SAFETY: the loops are the plan's.
    unsafe { elementwise::Launch { program: &CAST.0, stream, uses: &uses }.run(sides, axes.collect()) }
}
