//! Cutting a copy into blocks, ordering them, and sharing them among threads.
//!
//! The loops that only repeat the source are moved innermost, just around the block. So each piece
//! of the source is read once, and all its copies are written while it is in the nearest cache.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::Task;
use super::kernel::Kernel;
use super::line::{self, CACHE_LINE, LONG};
use super::nest::{Axis, Cursor, Nest, Place};
use super::unit::{Block, Unit};
use crate::machine::LAST_CACHE;
use crate::{VectorLevel, parallel};

/// The size of a block: with its copy, half of a 32 KiB cache. The last of an axis may be twice this.
const BLOCK: usize = 8 << 10;

/// A longer run is cut into blocks of its own.
pub(super) const LONGEST_RUN: usize = BLOCK / 2;

/// A small copy is still cut into this many blocks, so that most of a repeat is copied and not built.
const LEAST_BLOCKS: usize = 32;

/// The least that is worth copying as a block of its own.
const LEAST_BLOCK: usize = 1 << 10;

/// From here the destination is taken to be outside the core's own caches.
const FAR: usize = 1 << 20;

/// How the destination is written.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stores {
    Near,
    Far,
    Streaming,
}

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
    stores: Stores,
}

/// # Safety
///
/// The task stays within its source and destination, and no one else touches what it writes.
pub(super) unsafe fn execute(task: &Task<'_>) {
    let level = VectorLevel::current().simd();
    let run = |schedule: &Schedule<'_>| {
        let blocks = schedule.blocks.iter().map(|axis| axis.len).product();
        // SAFETY: the blocks make up the task, and share no byte of the destination.
        parallel::for_each_range(blocks, schedule.task.total, |range| unsafe {
            dispatch!(level, _ => schedule.copy(range))
        });
    };
    if let (1, [.., Axis { src: 1, dst: 1, .. }]) = (task.run, task.loops) {
        run(&Schedule::new(task, level, None, &mut Nest::new()));
    } else {
        Kernel::with(task, level, |kernel| run(&Schedule::new(task, level, Some(kernel), &mut Nest::new())));
    }
}

impl<'a> Schedule<'a> {
    #[inline(always)]
    fn new(task: &'a Task<'a>, level: Level, kernel: Option<Kernel<'a>>, blocks: &'a mut Nest) -> Self {
        let loops = task.loops;
        let (cut, chunk, row) = match kernel {
            Some(kernel) => choose_cut(loops, kernel.unit(), task.total),
            None => (loops.len() - 1, BLOCK.min(loops[loops.len() - 1].len), 1),
        };
        let dense = loops[cut..]
            .iter()
            .rev()
            .try_fold(task.run, |bytes, axis| (axis.dst == bytes as isize).then_some(bytes * axis.len));
        let chunks = loops[cut].in_steps_of(chunk, loops[cut].len / chunk);
        let outer = |repeats: bool| loops[..cut].iter().copied().filter(move |axis| axis.repeats() == repeats);
        outer(false).chain(outer(true)).for_each(|axis| blocks.push(axis));
        let chunks_at = if chunks.repeats() { cut } else { outer(false).count() };
        blocks.insert(chunks_at, chunks);
        let stores = match task.total {
            ..FAR => Stores::Near,
            total if line::CAN_STREAM && total > *LAST_CACHE => Stores::Streaming,
            _ => Stores::Far,
        };
        let dense_row = dense.map(|_| row).filter(|row| row * chunk >= LONG);
        Self { task, level, kernel, cut, chunk, dense_row, blocks, chunks_at, stores }
    }

    #[inline(always)]
    unsafe fn copy(&self, range: Range<usize>) {
        #[repr(align(64))]
        struct Scratch(MaybeUninit<[u8; 2 * BLOCK + CACHE_LINE]>);

        let mut scratch = Scratch(MaybeUninit::uninit());
        let (len, last) = (self.task.loops[self.cut].len, self.blocks[self.chunks_at].len - 1);
        let mut cursor = Cursor::new(self.blocks, self.task.origin, range.start);
        // The last block that was built: its source, where it was put, and its indices of `cut`.
        let (mut built, mut built_count) = (self.task.origin, 0);
        for _ in range {
            let mut at = cursor.place();
            let count = if cursor.index(self.chunks_at) == last { len - last * self.chunk } else { self.chunk };
            cursor.advance();
            // SAFETY: `at` and `count` name one block. What was built from the same source, by this
            // thread, starts with the same bytes; the scratch holds the largest block.
            unsafe {
                let Some(row) = self.dense_row else {
                    self.build(at, count);
                    continue;
                };
                if self.kernel.is_some() {
                    if at.src != built.src || count > built_count {
                        (built, built_count) = (at, count);
                        if self.stores == Stores::Streaming {
                            built.dst = scratch.0.as_mut_ptr().cast::<u8>().add(at.dst.addr() % CACHE_LINE);
                        }
                        self.build(built, count);
                        if built.dst == at.dst {
                            continue;
                        }
                    }
                    at.src = built.dst;
                }
                match self.stores {
                    Stores::Near => line::copy(at, count * row),
                    Stores::Far => line::copy_ahead(at, count * row, cursor.place().dst),
                    Stores::Streaming => line::stream(at, count * row),
                }
            }
        }
        if self.stores == Stores::Streaming {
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

/// The loop to cut into blocks, the indices of it in one block, and the bytes for one index.
fn choose_cut(loops: &[Axis], unit: Unit, total: usize) -> (usize, usize, usize) {
    let target = (total / LEAST_BLOCKS).clamp(LEAST_BLOCK, BLOCK);
    let (mut cut, mut row, mut step) = (unit.split, unit.row, unit.group);
    while cut > 0 && loops[cut].len * row <= target {
        (cut, row, step) = (cut - 1, row * loops[cut].len, 1);
    }
    let steps = (target / (row * step)).clamp(1, loops[cut].len / step);
    (cut, steps * step, row)
}
