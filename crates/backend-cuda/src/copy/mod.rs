//! The copy engine. Every copy and fill is one launch.
//!
//! A copy is first restated in the widest unit, up to 16 bytes, that its runs, strides and addresses
//! allow. It is gathered if neighbours in the destination come from few places in the source. If not,
//! it is transposed in registers where all is aligned, and otherwise permuted in shared memory.

mod gather;
mod permute;
#[cfg(test)]
mod tests;
mod transpose;

use axten_tensor_core::{CopyAxis, CopyPlan, Result};
use gather::Gather;
use permute::Permute;
use transpose::Transpose;

use crate::memory::Block;
use crate::nest::{Axes, VECTOR};
use crate::{Access, Stream};

/// The bytes that memory delivers at once. Shorter runs waste its time.
const BURST: usize = 64;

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

    /// Whether the destination goes through so many places in the source, before it comes back for their
    /// neighbours, that a gather would be slow.
    #[inline]
    fn transposes(&self) -> bool {
        let bytes = |axis: &CopyAxis| axis.src.unsigned_abs() * self.unit;
        let last_near = self.axes.iter().rposition(|axis| (1..BURST).contains(&bytes(axis))).unwrap_or(0);
        let places =
            self.axes[..last_near].iter().map(|axis| (axis.len * bytes(axis).min(BURST)).div_ceil(BURST).max(1));
        places.product::<usize>() * self.unit >= BURST
    }
}

/// How many of the innermost `axes` leave no gap in the destination.
fn dense(axes: &[CopyAxis]) -> usize {
    let mut run = 1;
    axes.iter().take_while(|axis| std::mem::replace(&mut run, axis.dst * axis.len as isize) == axis.dst).count()
}

/// # Safety
///
/// `plan` stays within both blocks, and may write what it reaches of `dst`.
pub(crate) unsafe fn copy(stream: &Stream, plan: &CopyPlan, width: usize, src: &Block, dst: &Block) -> Result<()> {
    let (from, to) = (src.at(plan.src_offset() * width), dst.at(plan.dst_offset() * width));
    let mut units = Units::new(plan.axes().iter().copied(), width, from, to);
    let uses = [(src, Access::Read), (dst, Access::Write)];
    // SAFETY: each kernel reaches what the plan does.
    unsafe {
        if units.transposes() {
            if let Some(transpose) = Transpose::new(&units) {
                return transpose.launch(stream, &uses);
            }
            if let Some(permute) = Permute::new(&units) {
                return permute.launch(stream, &uses);
            }
        }
        Gather::new(&mut units).launch(stream, &uses, [0; VECTOR])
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
