//! The launch of `kernels/gather.cu`, which can make any copy.

use std::ops::Range;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, Result};

use super::{Units, dense};
use crate::memory::Block;
use crate::nest::{self, CACHED, Fields, NEST, Turns, VECTOR};
use crate::{Access, Argument, ByValue, Grid, Instance, Program, Stream, source};

static PROGRAM: Program = Program::new("gather", source!(file "../kernels/gather.cu"))
    .parameters(&["UNIT", "LANES", "WIDE"])
    .preceded_by(NEST);

fn instance(unit: usize, lanes: usize, wide: bool) -> Instance<'static> {
    PROGRAM.instance([unit as i32, lanes as i32, wide.into()])
}

crate::list_instances!(
    [(1, 1), (1, 4), (2, 4), (4, 4), (8, 2), (16, 1)]
        .map(|(unit, lanes)| instance(unit, lanes, false))
        .into_iter()
        .chain([instance(2, 4, true)])
);

/// The most places to which a thread stores its chunk. With that many, reading costs next to nothing.
const REPEATS: usize = 16;

/// A source in the cache is cheap to read again, and memory takes stores faster at few places than at many.
const REPEATS_IF_CACHED: usize = 8;

/// The bytes that a warp stores at once. Repeats that lie closer would break its store up.
const WARP_STORE: usize = 32 * VECTOR;

/// The most units in a chunk. With more, each of a warp's loads would touch too many lines of the cache.
const LANES: usize = 4;

/// The most bytes that a thread stores in all its turns, and the most turns.
const TURN_BYTES: usize = 64;
const TURNS: usize = 16;

/// A destination beyond this size is not kept in the cache, where it would only push the source out.
const STREAMED: usize = 64 << 20;

/// In a row of fewer chunks, those at the ends cost more than the others save.
const SHORT_ROW: usize = 16;

pub(super) struct Gather<'a> {
    units: &'a Units,
    pub wide: bool,
    /// Where each chunk is stored, from its first place.
    pub repeats: ArrayVec<isize, REPEATS>,
    pub lanes: usize,
    inner: usize,
    row_len: usize,
    chunks_in_row: usize,
    pub turns: Turns,
    /// How far a turn moves in the source, in the destination, and within the row.
    steps: [isize; 3],
    /// The part of the source that is whole aligned words, in bytes from its first unit.
    words: Range<isize>,
    streams: bool,
    pub threads: usize,
}

impl<'a> Gather<'a> {
    #[inline]
    pub fn new(units: &'a mut Units) -> Self {
        let wide = nest::is_wide(&units.axes);
        let (unit, words) = (units.unit, whole_words(units));
        let streams = nest::steps(&units.axes) * unit > STREAMED;

        // To read a large source only once is worth narrow stores, where wide ones would not be aligned at each repeat.
        let bytes = |axis: &CopyAxis| axis.dst as usize * unit;
        let is_skewed = |axis: &CopyAxis| axis.src == 0 && bytes(axis) > CACHED && !bytes(axis).is_multiple_of(VECTOR);
        let widest = if unit >= 4 && units.axes.iter().any(is_skewed) { unit } else { VECTOR };
        let repeats = take_repeats(units, widest);
        let axes = &mut units.axes;
        let mut inner = dense(axes);
        let in_step = |outer: &[CopyAxis], lanes| outer.iter().all(|axis| (axis.dst as usize).is_multiple_of(lanes));

        let (row_len, first) = (nest::steps(&axes[..inner]), units.dst as usize / unit);
        let lanes = LANES.min(widest / unit);
        let has_no_ends = (row_len | first).is_multiple_of(lanes) && in_step(&axes[inner..], lanes);
        let lanes = if has_no_ends || row_len >= SHORT_ROW * lanes { lanes } else { 1 };

        // A turn moves by whole vectors, so that its chunks are aligned, and filled, as the first one's.
        // In the source it moves by whole words.
        let granule =
            |axis: &CopyAxis| VECTOR >> (bytes(axis) | (4 * axis.src.unsigned_abs() * unit) | VECTOR).trailing_zeros();
        let most = (TURN_BYTES / (lanes * unit)).min(TURNS);
        let chosen = Turns::choose(axes.iter().map(|axis| (axis.len, granule(axis))), lanes, most / repeats.len());
        inner = chosen.map_or(inner, |turns| inner.min(turns.axis + 1));

        let row_len = nest::steps(&axes[..inner]);
        let skew = if in_step(&axes[inner..], lanes) { first % lanes } else { lanes - 1 };
        let (mut chunks_in_row, mut turns, mut steps) = ((skew + row_len).div_ceil(lanes), Turns::ONE, [0; 3]);
        if let Some(chosen @ Turns { axis, below, span, .. }) = chosen {
            steps = [axes[axis].src * span as isize, axes[axis].dst * span as isize, 0];
            if axis < inner {
                turns = Turns { below: 1, len: chunks_in_row, span: below * span / lanes, ..chosen };
                (chunks_in_row, steps[2]) = (turns.span, steps[1]);
            } else {
                turns = Turns { below: below / row_len * chunks_in_row, ..chosen };
                axes[axis].len = span;
            }
        }
        let threads = chunks_in_row * nest::steps(&axes[inner..]);
        Self { units, wide, repeats, lanes, inner, row_len, chunks_in_row, turns, steps, words, streams, threads }
    }

    /// # Safety
    ///
    /// The units lie within `uses`.
    #[inline]
    pub unsafe fn launch(&self, stream: &Stream, uses: &[(&Block, Access)], pattern: [u8; VECTOR]) -> Result<()> {
        let Units { unit, src, dst, axes } = self.units;
        let mut plan = Fields::new(self.wide);
        plan.index(self.threads).index(self.row_len).index(self.inner).divisor(self.chunks_in_row).turns(self.turns);
        plan.offsets(&self.steps).index(self.words.start as usize).index(self.words.len()).index(self.streams.into());
        plan.index(self.repeats.len()).offsets(&self.repeats).skip(self.repeats.remaining_capacity());
        let pattern = ByValue(u128::from_ne_bytes(pattern));
        let arguments = [src.bytes(), dst.bytes(), pattern.bytes(), plan.nest(axes)];
        // SAFETY: these are the kernel's parameters, and the caller promises the rest.
        unsafe {
            instance(*unit, self.lanes, self.wide).launch_on(stream, Grid::covering(self.threads)?, uses, &arguments)
        }
    }
}

#[inline]
fn whole_words(units: &Units) -> Range<isize> {
    let reach = units.axes.iter().map(|axis| (axis.len - 1) as isize * axis.src);
    let (low, high) = reach.fold((0, 1), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
    let skew = (units.src % 4) as isize;
    ((low + skew + 3) & !3) - skew..((high + skew) & !3) - skew
}

/// Takes factors out of the loops that stand still in the source, so that it is read once for all of them.
#[inline]
fn take_repeats(units: &mut Units, alignment: usize) -> ArrayVec<isize, REPEATS> {
    let read = units.axes.iter().filter(|axis| axis.src != 0).map(|axis| axis.len).product::<usize>() * units.unit;
    let most = if read <= CACHED { REPEATS_IF_CACHED } else { REPEATS };
    let mut offsets = ArrayVec::from_iter([0]);
    for axis in units.axes.iter_mut().rev().filter(|axis| axis.src == 0) {
        let (known, bytes) = (offsets.len(), axis.len * axis.dst as usize * units.unit);
        let suits = |&factor: &usize| axis.len.is_multiple_of(factor) && (bytes / factor).is_multiple_of(alignment);
        let Some(factor) = (2..=(most / known).min(bytes / WARP_STORE)).rev().find(suits) else { continue };
        axis.len /= factor;
        for earlier in 0..known * (factor - 1) {
            offsets.push(offsets[earlier] + axis.len as isize * axis.dst);
        }
    }
    units.axes.retain(|axis| axis.len > 1);
    offsets
}
