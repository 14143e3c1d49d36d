//! Cutting a copy into blocks, ordering them, and sharing them among threads.
//!
//! The loops that only repeat the source are moved innermost, just around the block. So each piece
//! of the source is read once, and all its copies are written while it is in the nearest cache.

use std::cmp::Reverse;
use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::Level;

use super::Task;
use super::kernel::Kernel;
use super::line::{self, CACHE_LINE, LONG};
use super::nest::{Axis, Cursor, Nest, Place};
use super::unit::{Block, Unit};
use crate::machine::with_vectors;
use crate::{VectorLevel, parallel};

/// The size of a block: with its copy, half of a 32 KiB cache. The last of an axis may be up to twice this.
const BLOCK: usize = 8 << 10;

/// A longer run is cut into blocks of its own.
pub(super) const LONGEST_RUN: usize = BLOCK / 2;

/// With this many copies of each block, the time to build it hardly counts.
const WELL_COPIED: usize = 16;

/// The least that is worth copying as a block of its own.
const LEAST_BLOCK: usize = 1 << 10;

/// Up to here a copy stays in the cores' own caches.
const SMALL: usize = 2 << 20;

/// Each team reads all the source, so beyond those caches it must write several copies of it.
const LEAST_TEAM: usize = 4;

struct Schedule<'a> {
    task: &'a Task<'a>,
    level: Level,
    /// `None` if a block is a piece of one run.
    kernel: Option<Kernel<'a>>,
    /// The task's loop that is cut into blocks, of `chunk` indices each but for the last.
    cut: usize,
    chunk: usize,
    /// The bytes for one index of `cut`, if a block is contiguous in the destination.
    dense_row: Option<usize>,
    /// The loops over blocks, and the position among them of that over the chunks of `cut`.
    blocks: &'a [Axis],
    chunks_at: usize,
    teams: Option<Teams>,
    /// What the copy costs, as bytes that could be filled in that time.
    work: usize,
}

/// An outermost loop that repeats, dealt out among the threads. Were all of it moved inward, they
/// would write neighbouring memory at each repeat, and fight over the lines at every border.
#[derive(Clone, Copy)]
struct Teams {
    /// The loop's length. The last team's share may be short.
    len: usize,
    /// The position, among the loops over blocks, of that within a team. The first is over the teams.
    members_at: usize,
}

/// # Safety
///
/// The task stays within its source and destination, and no one else touches what it writes.
pub(super) unsafe fn execute(task: &Task<'_>, kernel: Option<Kernel<'_>>) {
    let (level, blocks) = (VectorLevel::current().simd(), &mut Nest::new());
    let schedule = Schedule::new(task, level, kernel, blocks);
    let blocks = schedule.blocks.iter().map(|axis| axis.len).product();
    // SAFETY: the blocks make up the task, and share no byte of the destination.
    parallel::for_each_range(blocks, schedule.work, |range| unsafe {
        with_vectors!(level, _simd => schedule.copy(range))
    });
}

impl<'a> Schedule<'a> {
    #[inline(always)]
    fn new(task: &'a Task<'a>, level: Level, kernel: Option<Kernel<'a>>, blocks: &'a mut Nest) -> Self {
        let loops = task.loops;
        let (cut, chunk, row) = match kernel {
            Some(kernel) => choose_cut(task, kernel.unit()),
            None => (loops.len() - 1, BLOCK.min(loops[loops.len() - 1].len), 1),
        };
        let dense = loops[cut..]
            .iter()
            .rev()
            .try_fold(task.run, |bytes, axis| (axis.dst == bytes as isize).then_some(bytes * axis.len));
        // A remainder too short for a unit goes to the chunk before it.
        let least = kernel.map(Kernel::unit).filter(|unit| unit.split == cut).map_or(1, |unit| unit.group);
        let chunks = loops[cut].in_steps_of(chunk, (loops[cut].len + chunk - least) / chunk);
        // Building from short runs, or reading a source as large as the output, takes as long again.
        let work =
            if loops[..=cut].iter().any(|axis| axis.repeats()) { task.total } else { task.total.saturating_mul(2) };
        let (chunks_at, teams) = order(&loops[..cut], chunks, work, blocks);
        let dense_row = dense.map(|_| row);
        Self { task, level, kernel, cut, chunk, dense_row, blocks, chunks_at, teams, work }
    }

    #[inline(always)]
    unsafe fn copy(&self, range: Range<usize>) {
        #[repr(align(64))]
        struct Scratch(MaybeUninit<[u8; 2 * BLOCK + CACHE_LINE]>);

        let mut scratch = Scratch(MaybeUninit::uninit());
        let (len, last) = (self.task.loops[self.cut].len, self.blocks[self.chunks_at].len - 1);
        let mut cursor = Cursor::new(self.blocks, self.task.origin);
        cursor.seek(range.start);
        // The last block that was built: its source, where it was put, and its indices of `cut`.
        let (mut built, mut built_count) = (self.task.origin, 0);
        for _ in range {
            let mut at = cursor.place();
            let count = if cursor.index(self.chunks_at) == last { len - last * self.chunk } else { self.chunk };
            let is_surplus = |Teams { len, members_at }| {
                cursor.index(0) * self.blocks[members_at].len + cursor.index(members_at) >= len
            };
            let surplus = self.teams.is_some_and(is_surplus);
            cursor.advance();
            if surplus {
                continue;
            }
            // SAFETY: `at` and `count` name one block. What was built from the same source, by this
            // thread, starts with the same bytes; the scratch holds the largest block.
            unsafe {
                let Some(row) = self.dense_row.filter(|row| count * row >= LONG) else {
                    self.build(at, count);
                    continue;
                };
                if self.kernel.is_some() {
                    if at.src != built.src || count > built_count {
                        (built, built_count) = (at, count);
                        if self.task.streams {
                            built.dst = scratch.0.as_mut_ptr().cast::<u8>().add(at.dst.addr() % CACHE_LINE);
                        }
                        self.build(built, count);
                        if built.dst == at.dst {
                            continue;
                        }
                    }
                    at.src = built.dst;
                }
                if self.task.streams {
                    line::stream(at, count * row)
                } else if self.task.total > 2 * SMALL && count * row >= LEAST_BLOCK {
                    line::copy_asking::<true>(at, count * row)
                } else {
                    line::copy(at, count * row)
                }
            }
        }
        if self.task.streams {
            line::finish_streaming();
        }
    }

    #[inline(always)]
    unsafe fn build(&self, at: Place, count: usize) {
        let Some(kernel) = self.kernel else {
            // SAFETY: the block is `count` bytes of a run.
            return unsafe { at.dst.copy_from_nonoverlapping(at.src, count) };
        };
        let (loops, split) = (self.task.loops, kernel.unit().split);
        let first = Axis { len: count, ..loops[self.cut] };
        let block = if self.cut == split {
            Block { first: Axis::ONCE, middle: &[], split: first }
        } else {
            Block { first, middle: &loops[self.cut + 1..split], split: loops[split] }
        };
        // SAFETY: these are the block's loops.
        unsafe { kernel.build(self.level, &block, at) };
    }
}

/// Fills `blocks` with the `outer` loops and that over `chunks`, those that repeat last. Returns
/// the position of `chunks`.
#[inline(always)]
fn order(outer: &[Axis], chunks: Axis, work: usize, blocks: &mut Nest) -> (usize, Option<Teams>) {
    let (threads, least) = (parallel::threads_for(work), if work <= SMALL { 1 } else { LEAST_TEAM });
    let dealt = outer.first().filter(|first| first.repeats() && threads > 1 && first.len >= least * threads);
    let members = dealt.map(|first| Axis { len: first.len.div_ceil(threads), ..*first });
    blocks.extend(members.map(|members| members.in_steps_of(members.len, threads)));
    let outer = &outer[blocks.len()..];
    let start = blocks.len();
    outer.iter().filter(|axis| !axis.repeats()).for_each(|&axis| blocks.push(axis));
    blocks.extend((!chunks.repeats()).then_some(chunks));
    // Loops that step within the source's cache lines come back to them soon, so they go inward too.
    blocks[start..].sort_by_key(|axis| Reverse(axis.src.unsigned_abs().min(CACHE_LINE)));
    let mut chunks_at = blocks.iter().rposition(|axis| *axis == chunks).unwrap_or(0);
    let teams = dealt.map(|first| Teams { len: first.len, members_at: blocks.len() });
    blocks.extend(members);
    outer.iter().filter(|axis| axis.repeats()).for_each(|&axis| blocks.push(axis));
    if chunks.repeats() {
        chunks_at = blocks.len();
        blocks.push(chunks);
    }
    (chunks_at, teams)
}

/// The loop to cut into blocks, the indices of it in one block, and the bytes for one index.
fn choose_cut(task: &Task<'_>, unit: Unit) -> (usize, usize, usize) {
    let Task { loops, run, total, streams, .. } = *task;
    let (mut cut, mut row, mut step) = (unit.split, unit.row, unit.group);
    // A block that is not copied afterward need not fit the cache, and fewer blocks cost less.
    let is_copied = streams || loops[..=cut].iter().any(|axis| axis.repeats());
    let mut target = if is_copied { BLOCK } else { (total / 16).clamp(BLOCK, 8 * BLOCK) };
    // If an outer loop comes back to the same source lines, a block's lines must stay in the cache till then.
    if loops[..cut].iter().any(|axis| (1..CACHE_LINE).contains(&axis.src.unsigned_abs())) {
        let read_per_run = loops[loops.len() - 1].src.unsigned_abs().min(CACHE_LINE).max(run);
        target = (4 * BLOCK * run / read_per_run).clamp(LEAST_BLOCK, BLOCK);
    }
    loop {
        let bytes = loops[cut].len * row;
        let copies: usize = loops[..cut].iter().filter(|axis| axis.repeats()).map(|axis| axis.len).product();
        // Where little repeats further out, copy within this loop, since that is quicker than building.
        if loops[cut].repeats() && bytes >= 2 * LEAST_BLOCK && copies < WELL_COPIED {
            target = (bytes / WELL_COPIED).clamp(LEAST_BLOCK, BLOCK);
        }
        if cut == 0 || bytes > target {
            let steps = (target / (row * step)).clamp(1, loops[cut].len / step);
            return (cut, steps * step, row);
        }
        (cut, row, step) = (cut - 1, bytes, 1);
    }
}
