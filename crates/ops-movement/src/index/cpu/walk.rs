//! A nest of loops on one thread, in blocks of runs. A block's indices first become offsets, and then its runs
//! are moved. So the first step depends only on the type of the indices, and the second only on the length of a run;
//! blocks that have the same indices share their offsets; and each move knows which runs come next.

use std::ops::Range;

use axten_backend_cpu::prefetch_all;
use axten_tensor_core::Dims;

use super::moves::{self, Block, SKIPPED};
use super::offsets::{List, MOST_RUNS, Offsets, Owner, Pattern};
use super::task::{CACHE_LINE, FAR, NEAR, Place, Task, span};
use crate::index::lookup::Loop;

/// The most runs and bytes of a block. With so few, its lists cost little to make, and the processor loads the next
/// block's indices while this one's runs move.
const BLOCK: [usize; 2] = [256, 8 << 10];

/// The same, if its offsets serve many rows or look far ahead.
const LONG_BLOCK: [usize; 2] = [MOST_RUNS, 64 << 10];

/// A block of fewer runs costs more to start than to run.
const LEAST_BLOCK: usize = 32;

/// The order in which some loops are walked.
pub(super) struct Walk<'a> {
    task: &'a Task,
    /// The loops around the next two, outermost first.
    outer: Dims<Loop>,
    rows: Loop,
    /// A block is `side` steps of this loop, each with all the `inner` runs of the loops inside it.
    cut: Loop,
    side: usize,
    inner: usize,
    /// The bytes from one run to the next on the dense side.
    step: isize,
    pattern: Pattern<'a>,
    /// Whether all runs of a block have one index.
    is_slice: bool,
    /// The part of the table that is asked for in order while a block moves, from that block's start.
    window: Range<isize>,
    /// Whether each run is asked for instead.
    asks: bool,
}

impl<'a> Walk<'a> {
    /// `loops` come outermost first. If the table `is_cold`, its rows are not in this core's caches.
    pub fn new(task: &'a Task, loops: &[Loop], is_cold: bool, [starts, places]: [&'a mut List; 2]) -> Self {
        let mut loops: Dims<_> = loops.iter().rev().filter(|each| each.len > 1).copied().collect();
        loops.extend([Loop::ONCE; 2].into_iter().skip(loops.len()));
        let most_in = |[runs, bytes]: [usize; 2]| (bytes / task.run).clamp(1, runs);
        let count = choose_block(&mut loops, most_in(BLOCK) / 2);
        let (cut, rows) = (loops[count], loops.get(count + 1).copied().unwrap_or(Loop::ONCE));
        let inner: usize = loops[..count].iter().map(|each| each.len).product();
        // Among single moves the processor looks far enough ahead by itself, unless memory is very far.
        let asks = task.run > CACHE_LINE || task.reach() > if task.run <= size_of::<u64>() { FAR } else { NEAR };
        let (step, is_long) = (loops[0].dense, count == 0 && (asks || rows.len > 1 && rows.index == 0));
        // Rows that fill each other's gaps on the dense side must find its lines still in the nearest cache.
        let has_gaps = step.unsigned_abs() > task.run && task.run <= CACHE_LINE;
        let most = if has_gaps { most_in(BLOCK) / 2 } else { most_in(if is_long { LONG_BLOCK } else { BLOCK }) };
        let side = cut.len.min(most / inner);
        loops[count].len = side;

        let block = &loops[..=count];
        let follows = |size, each: &Loop| (each.index == size).then(|| size * each.len as isize);
        let is_slice = block.iter().all(|each| each.index == 0);
        let needs_places = !is_slice && block.iter().try_fold(task.index_width as isize, follows).is_none();
        // Where a block is likely to touch most lines that it can, memory serves those of the next far quicker in
        // their own order than in that of the indices.
        let (next, runs) = if cut.table == 0 { (rows.table, cut.len) } else { (cut.table * side as isize, side) };
        let window = span(task.run, block.iter().chain([&task.axis()]).map(|each| (each.len, each.table)));
        let has_window = is_cold
            && task.original.is_none()
            && task.run <= CACHE_LINE
            && window.len() <= next.unsigned_abs().min((inner * runs).min(MOST_RUNS) * CACHE_LINE);
        Self {
            task,
            outer: loops.iter().skip(count + 2).rev().copied().collect(),
            rows,
            cut,
            side,
            inner,
            step,
            pattern: Pattern {
                starts: starts.set(block, |each| each.table),
                places: needs_places.then(|| places.set(block, |each| each.index)),
            },
            is_slice,
            window: if has_window { window.start + next..window.end + next } else { 0..0 },
            asks: asks && !has_window,
        }
    }

    /// Moves the runs of `owner`, those that can meet in order. At a block with an index out of range it stops and
    /// returns false.
    ///
    /// # Safety
    ///
    /// With indices in range the loops from `origin` stay within their tensors, and nothing else reaches what `owner`
    /// writes. No other walk has used `offsets`.
    pub unsafe fn run(&self, origin: Place, owner: &Owner, offsets: &mut Offsets<'_>) -> bool {
        let Self { task, rows, cut, side, inner, step, pattern, is_slice, asks, .. } = *self;
        let Task { run, stride, writes, level, .. } = *task;
        let move_block = if writes { moves::choose::<true>(run) } else { moves::choose::<false>(run) };
        let shares_offsets = rows.len > 1 && rows.index == 0 && cut.index != 0;
        let is_plain = !is_slice && pattern.places.is_none() && step == run as isize;
        let mut pick = moves::picker(task).filter(|_| is_plain && !writes && !shares_offsets && task.reach() <= NEAR);
        // A short run of another owner is written here, which is quicker than a branch that cannot be predicted.
        let mut sink = [0u8; CACHE_LINE];
        let sink = sink.as_mut_ptr().expose_provenance();
        let blocks = cut.len.div_ceil(side);
        let [slow, fast] = if shares_offsets { [blocks, rows.len] } else { [rows.len, blocks] };
        for origin in (0..self.outer.iter().map(|each| each.len).product()).map(|nth| origin.at(&self.outer, nth)) {
            for slow in 0..slow {
                for fast in 0..fast {
                    let (block, row) = if shares_offsets { (slow, fast) } else { (fast, slow) };
                    let at = origin.along(rows, row).along(cut, block * side);
                    let starts = &pattern.starts[..inner * side.min(cut.len - block * side)];
                    if block == 0 || cut.table != 0 {
                        prefetch_all(at.table.wrapping_offset(self.window.start), self.window.len());
                    }
                    // SAFETY: it is a block of the loops.
                    pick = pick.filter(|pick| unsafe { pick(task, at, starts) });
                    if pick.is_some() {
                        continue;
                    }
                    let mut table = at.table.expose_provenance();
                    let offsets = if is_slice {
                        // SAFETY: the block lies within the indices.
                        let Some(position) = task.position(unsafe { task.index(at.index) }) else { return false };
                        table = table.wrapping_add_signed(position as isize * stride);
                        if owner.has(position, stride) { starts } else { continue }
                    } else {
                        let other = if run <= CACHE_LINE { sink.wrapping_sub(table) as isize } else { SKIPPED };
                        // SAFETY: as above.
                        let offsets =
                            unsafe { offsets.of(task, Pattern { starts, ..pattern }, at.index, (owner, other)) };
                        let Some(offsets) = offsets else { return false };
                        offsets
                    };
                    // SAFETY: it is a block of the loops, and its indices are in range.
                    unsafe { move_block(&Block { table, offsets, dense: at.dense, step, run, asks, level }) };
                }
            }
        }
        true
    }
}

/// Puts first the loops of a block, and returns how many of them it has whole, with at most `most` steps together. The
/// next is cut into blocks. `loops` come innermost first, and there are at least two.
fn choose_block(loops: &mut [Loop], most: usize) -> usize {
    if is_transposed(&loops[0])
        && let Some(list) = loops.iter().position(|each| each.index != 0 && each.len >= LEAST_BLOCK / 2)
    {
        loops[..=list].rotate_right(1);
        return 0;
    }
    // Short loops go into the block for as long as its runs stay evenly spaced on the dense side.
    let (mut count, mut inner) = (0, 1);
    while let [this, next, ..] = loops[count..]
        && inner * this.len <= most
        && next.len > 1
        && next.dense == this.dense * this.len as isize
    {
        (count, inner) = (count + 1, inner * this.len);
    }
    // Indices that each serve several runs are slow to resolve together, which pays only if other rows have the same.
    let is_shared = loops.get(count + 1).is_some_and(|rows| rows.len > 1 && rows.index == 0);
    let one_index = loops[..=count].iter().take_while(|each| each.index == 0).count();
    let are_slices = count > 0 && one_index == count && !is_shared;
    if are_slices && inner >= LEAST_BLOCK {
        count - 1
    } else if (are_slices || inner * loops[count].len < LEAST_BLOCK)
        && let Some(long) = loops.iter().skip(count).position(|each| each.len >= LEAST_BLOCK)
    {
        loops[..=count + long].rotate_right(1);
        0
    } else {
        count
    }
}

/// Whether the innermost loop is along slices whose runs are far apart in the table. The indices then had better be
/// innermost, so that each line of the table serves many of them.
pub(super) fn is_transposed(innermost: &Loop) -> bool {
    innermost.index == 0 && innermost.table.unsigned_abs() >= 4 * CACHE_LINE
}
