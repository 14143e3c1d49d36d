//! The copy engine. Every copy, fill and cast is one launch.
//!
//! A copy is first restated in the widest unit, up to 16 bytes, that its runs, strides and addresses
//! allow. It goes through shared memory if it transposes, and is gathered otherwise.

mod convert;
mod gather;
#[cfg(test)]
mod tests;
mod transpose;

use axten_tensor_core::{CopyAxis, CopyPlan, Result};
pub(crate) use convert::convert;
use gather::Gather;
use transpose::Transpose;

use crate::memory::Block;
use crate::nest::Axes;
use crate::{Access, Instance, Parameter, Program, Stream};

/// The bytes that one instruction moves.
const VECTOR: usize = 16;

/// A copy in units, between two addresses.
struct Units {
    unit: usize,
    src: u64,
    dst: u64,
    axes: Axes,
}

impl Units {
    /// `axes` count elements of `width` bytes, from the outermost.
    #[inline]
    fn new(axes: impl DoubleEndedIterator<Item = CopyAxis>, width: usize, src: u64, dst: u64) -> Self {
        let mut outer = axes.rev().peekable();
        let run = outer.next_if(|inner| (inner.src, inner.dst) == (1, 1)).map_or(1, |inner| inner.len) * width;
        let mut axes = Axes::new();
        axes.extend(outer.map(|axis| CopyAxis {
            src: axis.src * width as isize,
            dst: axis.dst * width as isize,
            ..axis
        }));

        let bits =
            axes.iter().fold(VECTOR | run | (src | dst) as usize, |bits, axis| bits | (axis.src | axis.dst) as usize);
        let shift = bits.trailing_zeros();
        axes.iter_mut().for_each(|axis| (axis.src, axis.dst) = (axis.src >> shift, axis.dst >> shift));
        if run >> shift > 1 {
            axes.insert(0, CopyAxis { len: run >> shift, src: 1, dst: 1 });
        }
        Self { unit: 1 << shift, src, dst, axes }
    }
}

/// How many of the innermost `axes` leave no gap in the destination.
fn dense(axes: &[CopyAxis]) -> usize {
    let mut run = 1;
    axes.iter().take_while(|axis| std::mem::replace(&mut run, axis.dst * axis.len as isize) == axis.dst).count()
}

fn instance(program: &'static Program, unit: usize, wide: bool) -> Instance<'static> {
    program.instance([Parameter::Int(unit as i32), wide.into()])
}

crate::list_instances!([&gather::PROGRAM, &transpose::PROGRAM].into_iter().flat_map(|program| {
    [1, 2, 4, 8, 16].into_iter().flat_map(move |unit| [false, true].map(|wide| instance(program, unit, wide)))
}));

/// # Safety
///
/// `plan` stays within both blocks, and may write what it reaches of `dst`.
pub(crate) unsafe fn copy(stream: &Stream, plan: &CopyPlan, width: usize, src: &Block, dst: &Block) -> Result<()> {
    let (from, to) = (src.at(plan.src_offset() * width), dst.at(plan.dst_offset() * width));
    let mut units = Units::new(plan.axes().iter().copied(), width, from, to);
    let uses = [(src, Access::Read), (dst, Access::Write)];
    // SAFETY: both kernels reach what the plan does.
    unsafe {
        match Transpose::new(&units) {
            Some(transpose) => transpose.launch(stream, &uses),
            None => Gather::new(&mut units).launch(stream, &uses, [0; VECTOR]),
        }
    }
}

/// # Safety
///
/// `plan` stays within `dst`, and may write what it reaches.
pub(crate) unsafe fn fill(stream: &Stream, plan: &CopyPlan, element: &[u8], dst: &Block) -> Result<()> {
    let (width, uses) = (element.len(), [(dst, Access::Write)]);
    let to = dst.at(plan.dst_offset() * width);
    if matches!(plan.axes(), [] | [CopyAxis { dst: 1, .. }]) && element.iter().all(|&byte| byte == element[0]) {
        // SAFETY: these are the bytes of the plan.
        return stream.submit(&uses, |queue| unsafe { queue.set_bytes(to, element[0], plan.numel() * width) });
    }
    // A complex number may start at half its width.
    let pattern = std::array::from_fn(|byte| element[byte.wrapping_sub(to as usize) % width]);
    let mut units = Units::new(plan.axes().iter().map(|&axis| CopyAxis { src: axis.dst, ..axis }), width, 0, to);
    // SAFETY: with no source, the kernel only writes what the plan does.
    unsafe { Gather::new(&mut units).launch(stream, &uses, pattern) }
}
