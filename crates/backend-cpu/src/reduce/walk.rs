//! Running a plan: reading tiles, combining them pairwise, folding them, and writing the results.

use std::mem::MaybeUninit;
use std::ops::Range;

use axten_tensor_core::{CopyAxis, DType, Result, TensorRef, WriteOnly};

use super::fold::{Fold, Groups, Kernels, RUN, Terms, Types, Values};
use super::plan::{Axes, LONGEST_ROW, Loop, ONCE, Plan, TILE_BYTES, locate};
use super::transfer::transfer;
use crate::parallel;

/// The most tiles that one pass combines, where each fits in registers. Wider ones are read in
/// several sweeps, so a pass takes one [`RUN`] of those.
const NARROW_TERMS: usize = 8 * RUN;

/// Tiles that lie a multiple of this apart compete for one set of the nearest cache, so a pass reads
/// no more of them than a set has [`WAYS`].
const WAY_BYTES: usize = 4096;
const WAYS: usize = 8;

/// The most passes that are combined one after another. More are halved.
const PASSES_IN_A_ROW: usize = 8;

/// With fewer tiles of output than this, long reductions are cut into parts for threads to share.
const TASKS: usize = 64;

/// The least input in a part, so that it is worth a thread's claim.
const PART_BYTES: usize = 64 << 10;

/// The fewest elements in a part for each output, so that merging parts costs next to nothing.
const PART_COUNT: usize = 128;

/// How many whole tiles are gathered or cast at a time.
const STAGED_TILES: usize = 2;

/// Room for one tile of any type.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Buffer(#[expect(dead_code, reason = "it is reached by pointer")] [u8; TILE_BYTES]);

/// # Safety
///
/// Both are on the host, and the extents above 1 of `out` are those of the kept axes of `x`.
#[inline(never)]
pub(super) unsafe fn reduce(kernels: &dyn Kernels, x: &TensorRef<'_>, axes: Axes, out: &WriteOnly<'_>) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let types = *kernels.types();
    let dst = (out.data_ptr()?.as_ptr(), out.dtype());
    if x.is_empty() {
        let mut result = MaybeUninit::<Buffer>::uninit();
        let everywhere = out.layout().axes().map(|(len, dst)| CopyAxis { len, src: 0, dst });
        // SAFETY: one result is written, and copied to each element of `out`.
        unsafe {
            kernels.finish_empty(result.as_mut_ptr().cast());
            transfer(everywhere, (result.as_ptr().cast(), types.output), dst, types.level);
        }
        return Ok(());
    }
    let mut plan = Plan::new();
    plan.set(x.layout(), axes, out.layout(), &types, x.dtype() == types.input);

    let src = (x.data_ptr()?.as_ptr().cast_const(), x.dtype());
    let in_place = plan.dense && src.1 == types.input;
    let width: usize = plan.tile.iter().map(|step| step.axis.len).product();
    let most = match width {
        _ if types.takes_whole(plan.terms.len, width) => LONGEST_ROW,
        width if width <= types.block() => NARROW_TERMS,
        _ => RUN,
    };
    let per_pass = if !in_place {
        most.min(STAGED_TILES * TILE_BYTES / (width * types.input.size()))
    } else if width > types.block() && (plan.terms.src.unsigned_abs() * x.element_size()).is_multiple_of(WAY_BYTES) {
        WAYS
    } else {
        most
    };
    let row_passes = plan.terms.len.div_ceil(per_pass);
    let passes = row_passes * plan.reduced.iter().map(|axis| axis.len).product::<usize>();
    let first_fold = plan.tile.iter().position(|step| step.reduced).filter(|&index| index > 0 || plan.rest == 0);
    let direct = first_fold.is_some_and(|index| {
        let inside = plan.tile[index + 1..].iter().map(|step| step.axis.len).product();
        plan.terms.len == 1 && passes == 1 && types.folds_directly(plan.tile[index].axis.len, inside)
    });
    assert!(plan.row_stride.is_none() || direct && in_place, "a tile of rows does not fit a buffer");
    let walk = Walk { kernels, types, plan: &plan, src, dst, in_place, direct, per_pass, row_passes, passes };
    let copies: usize = plan.copies.iter().map(|axis| axis.len).product();
    let (read, outputs) = (x.numel() / plan.times / copies, out.numel() / copies);
    // SAFETY: the plan reaches the elements of `x`, and each of `out` once.
    unsafe { walk.run(read.saturating_mul(x.element_size()), read / outputs) };
    Ok(())
}

/// A plan and its memory. The methods are unsafe on these terms: the plan stays within both sides,
/// a pointer to accumulators has room for a tile, and no two threads work on one part of one tile.
struct Walk<'a> {
    kernels: &'a dyn Kernels,
    types: Types,
    plan: &'a Plan,
    src: (*const u8, DType),
    dst: (*mut u8, DType),
    /// Whether tiles are read where they lie, and not gathered or cast first.
    in_place: bool,
    /// Whether a tile's first fold reads the elements, with no pass before it.
    direct: bool,
    /// The steps of `plan.terms` in one pass, the passes along it, and the passes for each tile.
    per_pass: usize,
    row_passes: usize,
    passes: usize,
}

// SAFETY: threads only read the input, and each writes other outputs.
unsafe impl Sync for Walk<'_> {}

/// One step of the kept loops: where it starts on each side, and the lengths that may fall short.
#[derive(Clone, Copy)]
struct Tile {
    src: isize,
    dst: isize,
    first_len: usize,
    /// The index and length of a loop that is in its last strip.
    strip: Option<(usize, usize)>,
}

impl Walk<'_> {
    /// `bytes` is the size of the input, and `count` its elements for each output.
    unsafe fn run(&self, bytes: usize, count: usize) {
        let tiles: usize = self.plan.kept.iter().map(|axis| axis.len).product();
        let parts = TASKS.div_ceil(tiles).min(self.passes).min(bytes / tiles / PART_BYTES).min(count / PART_COUNT);
        if parts > 1 {
            // SAFETY: the caller's promise. A power of two shares out evenly among the usual numbers of threads.
            return unsafe { self.run_in_parts(tiles, 1 << parts.ilog2(), bytes) };
        }
        parallel::for_each_range(tiles, bytes, |range| {
            let mut scratch = MaybeUninit::uninit();
            for tile in range.map(|index| self.tile(index)) {
                // SAFETY: this thread alone has the tile.
                unsafe { self.store(tile, self.totals(tile, 0..self.passes, &mut scratch)) };
            }
        });
    }

    #[inline(never)]
    unsafe fn run_in_parts(&self, tiles: usize, parts: usize, bytes: usize) {
        struct Shared(*mut u8);
        // SAFETY: each task writes a slot of its own, and they are read once all are done.
        unsafe impl Sync for Shared {}

        let (slot, size) = (self.outputs(self.tile(0)), self.types.acc_size);
        let mut memory = Vec::<Buffer>::with_capacity((tiles * parts * slot * size).div_ceil(TILE_BYTES));
        let slots = &Shared(memory.as_mut_ptr().cast());
        let slot_of = |tile: usize, part: usize| slots.0.wrapping_add((tile * parts + part) * slot * size);
        let start_of = |part: usize| self.passes / parts * part + (self.passes % parts).min(part);
        // Part by part, so that each thread's share of the input is in one piece.
        parallel::for_each_range(tiles * parts, bytes, |range| {
            let mut scratch = MaybeUninit::uninit();
            for (part, index) in range.map(|task| (task / tiles, task % tiles)) {
                let tile = self.tile(index);
                // SAFETY: the slot is this task's, and no tile has more outputs than the first.
                unsafe {
                    let totals = self.totals(tile, start_of(part)..start_of(part + 1), &mut scratch);
                    slot_of(index, part).copy_from_nonoverlapping(totals, self.outputs(tile) * size);
                }
            }
        });
        for (index, tile) in (0..tiles).map(|index| (index, self.tile(index))) {
            // SAFETY: every slot was written. Each is merged into another, pairwise, down to the first.
            unsafe {
                for part in (1..parts).rev() {
                    self.merge(slot_of(index, part), slot_of(index, part & (part - 1)), self.outputs(tile));
                }
                self.store(tile, slot_of(index, 0));
            }
        }
    }

    fn tile(&self, index: usize) -> Tile {
        let Plan { origin, kept, tile, rest, last_strip, .. } = self.plan;
        let (src, dst) = locate(kept, index);
        let first_len = match (tile.first(), kept.last()) {
            (Some(first), Some(cut)) if *rest > 0 && !first.reduced && index % cut.len == cut.len - 1 => *rest,
            (first, _) => first.map_or(1, |first| first.axis.len),
        };
        let in_last_strip = || index / kept[1..].iter().map(|axis| axis.len).product::<usize>() == kept[0].len - 1;
        let strip = last_strip.filter(|_| in_last_strip()).map(|(inside, len)| (tile.len() - 1 - inside, len));
        Tile { src: origin.0 + src, dst: origin.1 + dst, first_len, strip }
    }

    #[inline]
    fn loops(&self, tile: Tile) -> impl DoubleEndedIterator<Item = Loop> + Clone {
        self.plan.tile.iter().enumerate().map(move |(index, &(mut step))| {
            step.axis.len = match tile.strip {
                Some((cut, len)) if cut == index => len,
                _ if index == 0 => tile.first_len,
                _ => step.axis.len,
            };
            step
        })
    }

    fn width(&self, tile: Tile) -> usize {
        self.loops(tile).map(|step| step.axis.len).product()
    }

    fn outputs(&self, tile: Tile) -> usize {
        self.loops(tile).filter(|step| !step.reduced).map(|step| step.axis.len).product()
    }

    /// The accumulators of the tile's outputs over these passes, somewhere in `scratch`.
    unsafe fn totals(&self, tile: Tile, passes: Range<usize>, scratch: &mut MaybeUninit<Scratch>) -> *const u8 {
        // SAFETY: the buffers are apart, and each fold reads what the one before wrote.
        unsafe {
            let Scratch { stage, front, back } = &mut *scratch.as_mut_ptr();
            let (stage, mut front, mut back) = (stage.as_mut_ptr().cast(), front.as_mut_ptr(), back.as_mut_ptr());
            let mut values = if self.direct {
                Values::Elements(self.read(tile, ONCE, stage).0)
            } else {
                self.combine(tile, passes, stage, front.cast());
                Values::Accumulators(front.cast())
            };
            // Outer axes go first, since their vectors are widest.
            let (mut groups, mut width) = (1, self.width(tile));
            for Loop { axis: CopyAxis { mut len, dst: position_stride, .. }, reduced } in self.loops(tile) {
                width /= len;
                while reduced && len > 1 {
                    len = self.shorten(values, back.cast(), [groups, len, width], position_stride as usize);
                    (values, front, back) = (Values::Accumulators(back.cast()), back, front);
                }
                groups *= len;
            }
            front.cast()
        }
    }

    /// The length of the narrower tile that follows the whole ones along `plan.terms`.
    fn extra(&self) -> usize {
        if self.plan.tile.first().is_some_and(|first| first.reduced) { self.plan.rest } else { 0 }
    }

    /// Combines, lane by lane, all that these passes read.
    unsafe fn combine(&self, tile: Tile, passes: Range<usize>, stage: *mut u8, accs: *mut u8) {
        if passes.len() > PASSES_IN_A_ROW {
            // SAFETY: the caller's promise.
            return unsafe { self.combine_halves(tile, passes, stage, accs) };
        }
        let (along, whole) = (self.plan.terms, self.width(tile));
        let (mut row, mut start) = (passes.start / self.row_passes, passes.start % self.row_passes * self.per_pass);
        for pass in passes.clone() {
            let (src, position) = locate(&self.plan.reduced, row);
            let add = |first_len: usize, width: usize, steps: Range<usize>, accumulate: bool| {
                let tile = Tile { src: tile.src + src + steps.start as isize * along.src, first_len, ..tile };
                let (len, position_stride) = (steps.len(), along.dst as usize);
                let first_position = position as usize + steps.start * position_stride;
                // SAFETY: these are steps of the plan, and the first pass writes every lane.
                unsafe {
                    let (src, stride) = self.read(tile, CopyAxis { len, ..along }, stage);
                    let (src, terms) = (Values::Elements(src), Terms { len, stride, first_position, position_stride });
                    self.kernels.fold(&Fold { src, dst: accs, groups: Groups::ONE, width, terms, accumulate });
                }
            };
            let end = along.len.min(start + self.per_pass);
            add(tile.first_len, whole, start..end, pass > passes.start);
            if end == along.len && self.extra() > 0 {
                add(self.extra(), self.width(Tile { first_len: self.extra(), ..tile }), end..end + 1, true);
            }
            (row, start) = if end == along.len { (row + 1, 0) } else { (row, end) };
        }
    }

    #[inline(never)]
    unsafe fn combine_halves(&self, tile: Tile, passes: Range<usize>, stage: *mut u8, accs: *mut u8) {
        let mut later = MaybeUninit::<Buffer>::uninit();
        let middle = passes.start + (passes.len() / 2).next_multiple_of(PASSES_IN_A_ROW);
        // SAFETY: each half has a pass, and so writes every lane of its buffer.
        unsafe {
            self.combine(tile, passes.start..middle, stage, accs);
            self.combine(tile, middle..passes.end, stage, later.as_mut_ptr().cast());
            self.merge(later.as_ptr().cast(), accs, self.width(tile));
        }
    }

    unsafe fn merge(&self, from: *const u8, into: *mut u8, width: usize) {
        let (src, terms) =
            (Values::Accumulators(from), Terms { len: 1, stride: 0, first_position: 0, position_stride: 0 });
        // SAFETY: the caller has this many accumulators in each.
        unsafe { self.kernels.fold(&Fold { src, dst: into, groups: Groups::ONE, width, terms, accumulate: true }) };
    }

    /// The tiles at some steps of `along`, each as one run of the reducer's input, and their stride.
    #[inline]
    unsafe fn read(&self, tile: Tile, along: CopyAxis, stage: *mut u8) -> (*const u8, isize) {
        let src = self.src.0.wrapping_offset(tile.src * self.src.1.size() as isize);
        if self.in_place {
            return (src, along.src);
        }
        let loops = std::iter::once(along).chain(self.loops(tile).map(|step| step.axis));
        let loops = packed(loops).map(|(axis, dst)| CopyAxis { dst, ..axis });
        // SAFETY: a pass has no more steps than fit in the stage.
        unsafe { transfer(loops, (src, self.src.1), (stage, self.types.input), self.types.level) };
        (stage, self.width(tile) as isize)
    }

    /// Folds the middle axis of contiguous values to a shorter one in `dst`, and returns its length.
    unsafe fn shorten(&self, src: Values, dst: *mut u8, [groups, len, width]: [usize; 3], position: usize) -> usize {
        let of_elements = matches!(src, Values::Elements(_));
        let abreast = self.types.abreast(len, width, of_elements);
        let (whole, lanes) = (len / abreast, abreast * width);
        let stride = self.plan.row_stride.filter(|_| of_elements).unwrap_or(len * width);
        let groups = Groups { len: groups, src: stride, dst: lanes };
        let terms =
            Terms { len: whole, stride: lanes as isize, first_position: 0, position_stride: abreast * position };
        let fold = Fold { src, dst, groups, width: lanes, terms, accumulate: false };
        // SAFETY: the two folds read each value once, and the first writes every lane.
        unsafe {
            self.kernels.fold(&fold);
            if len % abreast > 0 {
                let src = match src {
                    Values::Elements(src) => Values::Elements(src.add(whole * lanes * self.types.input.size())),
                    Values::Accumulators(src) => Values::Accumulators(src.add(whole * lanes * self.types.acc_size)),
                };
                let terms = Terms { len: 1, first_position: whole * abreast * position, ..terms };
                self.kernels.fold(&Fold { src, width: len % abreast * width, terms, accumulate: true, ..fold });
            }
        }
        abreast
    }

    /// Writes the tile's outputs from their accumulators.
    unsafe fn store(&self, tile: Tile, totals: *const u8) {
        // SAFETY: the caller's promise.
        unsafe { if self.plan.times == 1 { self.finish(tile, totals) } else { self.store_multiple(tile, totals) } }
    }

    /// Counts each total `plan.times` times, by doubling.
    #[inline(never)]
    unsafe fn store_multiple(&self, tile: Tile, totals: *const u8) {
        let mut buffer = MaybeUninit::<Buffer>::uninit();
        let (multiples, outputs) = (buffer.as_mut_ptr().cast::<u8>(), self.outputs(tile));
        // SAFETY: a tile's outputs fit a buffer, and a fold reads each lane before it writes it.
        unsafe {
            multiples.copy_from_nonoverlapping(totals, outputs * self.types.acc_size);
            for bit in (0..self.plan.times.ilog2()).rev() {
                self.merge(multiples, multiples, outputs);
                if self.plan.times >> bit & 1 == 1 {
                    self.merge(totals, multiples, outputs);
                }
            }
            self.finish(tile, multiples);
        }
    }

    unsafe fn finish(&self, tile: Tile, totals: *const u8) {
        let dst = self.dst.0.wrapping_offset(tile.dst * self.dst.1.size() as isize);
        let loops = packed(self.loops(tile).filter(|step| !step.reduced).map(|step| step.axis));
        // SAFETY: these are the tile's own outputs, which are one run or are scattered from one.
        unsafe {
            let is_one_run = self.plan.copies.is_empty() && loops.clone().all(|(axis, stride)| axis.dst == stride);
            if self.dst.1 == self.types.output && is_one_run {
                return self.kernels.finish(totals, dst, self.outputs(tile));
            }
            let mut results = MaybeUninit::<Buffer>::uninit();
            self.kernels.finish(totals, results.as_mut_ptr().cast(), self.outputs(tile));
            let loops = loops.map(|(axis, src)| CopyAxis { src, ..axis }).chain(self.plan.copies.iter().copied());
            transfer(loops, (results.as_ptr().cast(), self.types.output), (dst, self.dst.1), self.types.level);
        }
    }
}

/// One thread's buffers: gathered input, and two for folds to go back and forth between.
struct Scratch {
    stage: MaybeUninit<[Buffer; STAGED_TILES]>,
    front: MaybeUninit<Buffer>,
    back: MaybeUninit<Buffer>,
}

/// The loops from the innermost out, each with its stride in a contiguous buffer.
#[inline]
fn packed(loops: impl DoubleEndedIterator<Item = CopyAxis> + Clone) -> impl Iterator<Item = (CopyAxis, isize)> + Clone {
    loops.rev().scan(1, |stride, axis| Some((axis, std::mem::replace(stride, *stride * axis.len as isize))))
}
