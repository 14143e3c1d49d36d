//! The launch of `kernels/permute.cu`, for copies whose two sides run along different axes in any way.

use std::iter::zip;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, Result};

use super::Units;
use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, Fields, NEST};
use crate::{Access, Argument, Grid, Instance, Program, Stream, source};

static PROGRAM: Program = Program::new("permute", source!(file "../kernels/permute.cu"))
    .parameters(&["UNIT", "EACH", "WIDE"])
    .preceded_by(NEST);

fn instance(unit: usize, wide: bool) -> Instance<'static> {
    PROGRAM.instance([unit as i32, each(unit) as i32, wide.into()])
}

crate::list_instances!([1, 2, 4, 8, 16].map(|unit| instance(unit, unit == 2)));

/// The units that a thread moves in each box.
fn each(unit: usize) -> usize {
    (64 / unit).min(16)
}

/// The most loops, as in the kernel.
const RANK: usize = 12;

/// The most boxes for one block, which share its finding of places; and the blocks that fill a large device.
const BOXES: usize = 4;
const ENOUGH_BLOCKS: usize = 1024;

type PerAxis = ArrayVec<usize, RANK>;

pub(super) struct Permute<'a> {
    units: &'a Units,
    /// The loops from the innermost in the source to the outermost.
    by_src: PerAxis,
    /// A box's length on each loop.
    pub lens: PerAxis,
}

impl<'a> Permute<'a> {
    /// `None` if the copy has too many loops, or is too small to gain.
    pub fn new(units: &'a Units) -> Option<Self> {
        let (axes, room) = (&units.axes, each(units.unit) * THREADS);
        if axes.len() > RANK || nest::steps(axes) < 2 * room {
            return None;
        }
        let by_dst: PerAxis = (0..axes.len()).collect();
        let mut by_src = by_dst.clone();
        by_src.sort_unstable_by_key(|&nth| axes[nth].src.unsigned_abs().wrapping_sub(1));

        // The smallest box that has runs of `run` units on both sides.
        let with_runs = |run: usize| {
            let mut lens: PerAxis = axes.iter().map(|_| 1).collect();
            for order in [&by_src, &by_dst] {
                order.iter().fold(run, |left, &nth| {
                    lens[nth] = lens[nth].max(left.min(axes[nth].len));
                    left.div_ceil(axes[nth].len)
                });
            }
            lens
        };
        let fits = |run| with_runs(run).iter().product::<usize>() <= room;
        let longest =
            (0..=room.ilog2()).rev().fold(0, |run, bit| if fits(run | 1 << bit) { run | 1 << bit } else { run });
        let mut lens = with_runs(longest);
        for (nth, axis) in axes.iter().enumerate() {
            let most = (room / (lens.iter().product::<usize>() / lens[nth])).min(axis.len);
            // Boxes of even length overlap least, which matters only where they are few.
            let count = axis.len.div_ceil(most);
            lens[nth] = if count < 16 { axis.len.div_ceil(count) } else { most };
        }
        Some(Self { units, by_src, lens })
    }

    /// # Safety
    ///
    /// The units lie within `uses`.
    pub unsafe fn launch(&self, stream: &Stream, uses: &[(&Block, Access)]) -> Result<()> {
        let Self { units: Units { unit, src, dst, axes }, by_src, lens } = self;
        let mut writing: ArrayVec<_, RANK> = zip(axes, lens).map(|(&axis, &len)| CopyAxis { len, ..axis }).collect();
        let (mut reading, mut volume) = (ArrayVec::<_, RANK>::new(), 1);
        for &nth in by_src.iter().filter(|&&nth| lens[nth] > 1) {
            reading.push(writing[nth]);
            writing[nth].src = volume as isize;
            volume *= lens[nth];
        }
        writing.retain(|axis| axis.len > 1);
        let outer = zip(axes, lens).filter(|&(axis, &len)| len < axis.len);
        let boxes: usize = outer.clone().map(|(axis, &len)| axis.len.div_ceil(len)).product();

        let wide = nest::is_wide(axes);
        let mut plan = Fields::new(wide);
        plan.index(volume).index(boxes).index(reading.len()).index(outer.clone().count());
        for loops in [reading, writing] {
            loops.iter().fold(&mut plan, Fields::axis).skip(Fields::IN_AXIS * loops.remaining_capacity());
        }
        for (&axis, &len) in outer {
            plan.axis(&CopyAxis { len: axis.len.div_ceil(len), ..axis }).index(len).index(axis.len - len);
        }
        let grid = Grid::new(boxes.div_ceil((boxes / ENOUGH_BLOCKS).clamp(1, BOXES)), THREADS)?;
        // SAFETY: these are the kernel's parameters, and the caller promises the rest.
        unsafe { instance(*unit, wide).launch_on(stream, grid, uses, &[src.bytes(), dst.bytes(), plan.as_ptr()]) }
    }
}
