//! The launch of `kernels/convert.cu`, for copies between two dtypes.

use axten_tensor_core::{CopyAxis, CopyPlan, DType, Result};

use super::VECTOR;
use crate::memory::Block;
use crate::nest::{self, Axes, Fields, NEST};
use crate::{Access, Argument, Grid, Instance, Parameter, Program, Stream, source};

static PROGRAM: Program = Program::new("convert", source!(file "../kernels/convert.cu"))
    .parameters(&["From", "To", "WIDE"])
    .preceded_by(NEST);

fn instance(from: DType, to: DType, wide: bool) -> Instance<'static> {
    PROGRAM.instance([Parameter::Type(from), to.into(), wide.into()])
}

crate::list_instances!(DType::ALL.into_iter().flat_map(|from| {
    let others = DType::ALL.into_iter().filter(move |&to| to != from);
    others.flat_map(move |to| [false, true].map(|wide| instance(from, to, wide)))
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
    let uses = [(src, Access::Read), (dst, Access::Write)];
    let (src, dst) = (src.at(plan.src_offset() * from.size()), dst.at(plan.dst_offset() * to.size()));
    let mut axes: Axes = plan.axes().iter().rev().copied().collect();
    let (wide, lanes) = (nest::is_wide(&axes), VECTOR / from.size().max(to.size()));

    let mut row_len = 0;
    if let [row @ CopyAxis { src: 1, dst: 1, .. }, outer @ ..] = &mut axes[..]
        && src.is_multiple_of((lanes * from.size()) as u64)
        && dst.is_multiple_of((lanes * to.size()) as u64)
        && outer.iter().all(|axis| ((axis.src | axis.dst) as usize).is_multiple_of(lanes))
    {
        row_len = row.len;
        *row = CopyAxis { len: row_len.div_ceil(lanes), src: lanes as isize, dst: lanes as isize };
    }

    let (threads, mut fields) = (nest::steps(&axes), Fields::new(wide));
    let arguments = [src.bytes(), dst.bytes(), fields.index(threads).index(row_len).nest(&axes)];
    // SAFETY: these are the kernel's parameters, and it reaches what the plan does.
    unsafe { instance(from, to, wide).launch_on(stream, Grid::covering(threads)?, &uses, &arguments) }
}
