//! The launch of `kernels/gather.cu`, which can make any copy.

use arrayvec::ArrayVec;
use axten_tensor_core::Result;

use super::{Units, VECTOR, dense, instance};
use crate::memory::Block;
use crate::nest::{self, Fields, NEST, ONCE};
use crate::{Access, Argument, ByValue, Grid, Program, Stream, source};

pub(super) static PROGRAM: Program =
    Program::new("gather", source!(file "../kernels/gather.cu")).parameters(&["UNIT", "WIDE"]).preceded_by(NEST);

/// The most places to which a thread stores its chunk. With that many, reading and indexing cost next to nothing.
const REPEATS: usize = 16;

/// The bytes that a warp stores at once. Repeats that lie closer would break its store up.
const WARP_STORE: usize = 32 * VECTOR;

pub(super) struct Gather<'a> {
    units: &'a Units,
    pub wide: bool,
    /// Where each chunk is stored, from its first place.
    pub repeats: ArrayVec<isize, REPEATS>,
    inner: usize,
    row_len: usize,
    chunks_in_row: usize,
    pub threads: usize,
}

impl<'a> Gather<'a> {
    #[inline]
    pub fn new(units: &'a mut Units) -> Self {
        let wide = nest::is_wide(&units.axes);
        let repeats = take_repeats(units);
        let mut inner = dense(&units.axes);
        while inner < 2 {
            units.axes.insert(inner, ONCE);
            inner += 1;
        }
        let (row, outer) = units.axes.split_at(inner);
        let (row_len, lanes) = (nest::steps(row), VECTOR / units.unit);
        let in_step = outer.iter().all(|axis| (axis.dst as usize).is_multiple_of(lanes));
        let skew = if in_step { units.dst as usize / units.unit % lanes } else { lanes - 1 };
        let chunks_in_row = (skew + row_len).div_ceil(lanes);
        Self { wide, repeats, inner, row_len, chunks_in_row, threads: chunks_in_row * nest::steps(outer), units }
    }

    /// # Safety
    ///
    /// The units lie within `uses`.
    #[inline]
    pub unsafe fn launch(&self, stream: &Stream, uses: &[(&Block, Access)], pattern: [u8; VECTOR]) -> Result<()> {
        let Units { unit, src, dst, axes } = self.units;
        let mut plan = Fields::new(self.wide);
        plan.index(self.threads).index(self.row_len).index(self.inner).divisor(self.chunks_in_row);
        plan.index(self.repeats.len());
        for repeat in 0..REPEATS {
            plan.index(self.repeats.get(repeat).map_or(0, |&offset| offset as usize));
        }
        let pattern = ByValue(u128::from_ne_bytes(pattern));
        let arguments = [src.bytes(), dst.bytes(), pattern.bytes(), plan.nest(axes)];
        // SAFETY: these are the kernel's parameters, and the caller promises the rest.
        unsafe {
            instance(&PROGRAM, *unit, self.wide).launch_on(stream, Grid::covering(self.threads)?, uses, &arguments)
        }
    }
}

/// Takes factors out of the loops that stand still in the source, so that it is read once for all of them.
#[inline]
fn take_repeats(units: &mut Units) -> ArrayVec<isize, REPEATS> {
    let mut offsets = ArrayVec::from_iter([0]);
    for axis in units.axes.iter_mut().rev().filter(|axis| axis.src == 0) {
        let (known, bytes) = (offsets.len(), axis.len * axis.dst as usize * units.unit);
        let suits = |&factor: &usize| axis.len.is_multiple_of(factor) && (bytes / factor).is_multiple_of(VECTOR);
        let Some(factor) = (2..=(REPEATS / known).min(bytes / WARP_STORE)).rev().find(suits) else { continue };
        axis.len /= factor;
        for earlier in 0..known * (factor - 1) {
            offsets.push(offsets[earlier] + axis.len as isize * axis.dst);
        }
    }
    units.axes.retain(|axis| axis.len > 1);
    offsets
}
