//! A [`Lookup`] on the CPU: cutting it into tiles, and sharing them among threads.

mod spread;
mod tile;
mod woven;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{Dims, Meta, Result, TensorRef};
use fearless_simd::dispatch;
pub(crate) use spread::spread;
use tile::{CACHE_LINE, MOST_OFFSETS, Offsets, Place, Tile};

use super::check::{check, margin};
use super::lookup::{Loop, Operand};
use super::{LEAST_COPY, Lookup};

/// The most that a tile moves, unless one run is more. Threads share the work in tiles.
const TILE: usize = 64 << 10;

/// A tile of fewer runs costs more to find than to move.
const LEAST_TILE: usize = 64;

/// A loop shorter than this costs more to start than to run, so it is not made a tile's innermost.
const LEAST_COLUMNS: usize = 8;

/// Slices whose elements are this far apart in the table are read a few elements at a time, [`ACROSS`]
/// of each, so that the table's lines serve many indices while they are in the cache.
const FAR: usize = 256;
const ACROSS: usize = 16;

/// Up to this many indices make rows too short for a tile, or too few to share among threads.
const FEW_SLICES: usize = 8;

/// What finding a run costs beside moving it, as bytes that could be written in that time.
const COST_OF_A_RUN: usize = 16;

/// Whether the slices that `indices` pick, which make up `selected`, are so few and large that the
/// copy engine should move them.
pub(crate) fn prefers_copies(selected: &Meta, indices: &TensorRef<'_>) -> bool {
    let bytes = selected.numel().and_then(|numel| numel.times(selected.dtype().size())?.known());
    (1..=FEW_SLICES).contains(&indices.numel()) && bytes.is_ok_and(|bytes| bytes / indices.numel() >= LEAST_COPY)
}

pub(super) fn all_in_range<I: Copy + Into<i64> + Sync>(indices: &[I], extent: usize) -> bool {
    let (level, all) = (VectorLevel::current().simd(), AtomicBool::new(true));
    parallel::for_each_range(indices.len(), size_of_val(indices), |range| {
        let part = &indices[range];
        if dispatch!(level, _ => part.iter().fold(0, |signs, &index| signs | margin(index.into(), extent))) < 0 {
            all.store(false, Relaxed);
        }
    });
    all.into_inner()
}

/// # Safety
///
/// As for [`Lookup::run`].
pub(super) unsafe fn run(
    lookup: &Lookup,
    [table, dense]: [Operand<'_>; 2],
    indices: &TensorRef<'_>,
    width: usize,
    writes: bool,
) -> Result<()> {
    let origin = Place::new(table.first, indices.data_ptr()?, dense.first);
    let ((loops, run), index_width) = (lookup.around_run(), indices.element_size());
    let in_bytes = |&Loop { len, table, index, dense }| {
        let [table, dense] = [table, dense].map(|stride| stride * width as isize);
        Loop { len, table, index: index * index_width as isize, dense }
    };
    let loops: &Dims<_> = &loops.iter().map(in_bytes).collect();
    let (run, extent, stride) = (run * width, lookup.extent, lookup.stride * width as isize);
    let first = Tile { origin, sides: [Loop::ONCE; 2], starts: &[], run, extent, stride, index_width, writes };
    let read = if writes { dense } else { table };
    // SAFETY: the caller's promises carry over.
    let in_range = unsafe {
        read.memory.is_frozen() && woven::run(&first, loops) || Job::new(first, loops, &mut Vec::new()).run()
    };
    if in_range { Ok(()) } else { check(indices, lookup.extent) }
}

/// A loop over tiles. Strides are in bytes.
#[derive(Clone, Copy)]
struct Tiling {
    whole: Loop,
    /// How many of its steps one tile takes.
    step: usize,
    /// Which side of a tile those steps are: its rows or its columns.
    side: Option<usize>,
    /// The columns in one step, which are more than one if the loops inside it were made a part of it.
    columns: usize,
}

impl Tiling {
    const ONCE: Self = Self { whole: Loop::ONCE, step: 1, side: None, columns: 1 };

    fn as_side(self, side: usize, most: usize) -> Self {
        Self { step: most.min(self.whole.len), side: Some(side), ..self }
    }

    fn count(self) -> usize {
        self.whole.len.div_ceil(self.step)
    }

    /// Makes `tile` the `nth` along this loop.
    #[inline(always)]
    fn place(self, tile: &mut Tile<'_>, nth: usize) {
        tile.origin = tile.origin.along(self.whole, nth * self.step);
        if let Some(side) = self.side {
            let len = self.step.min(self.whole.len - nth * self.step) * self.columns;
            tile.sides[side] = match self.columns {
                1 => Loop { len, ..self.whole },
                _ => Loop { len, table: 0, index: tile.index_width as isize, dense: tile.run as isize },
            };
        }
    }
}

/// Makes two of `tilings`, which come innermost first, the sides of a tile of at most `most_runs`.
fn choose_sides(tilings: &mut [Tiling], most_runs: usize, threads: usize, is_ordered: impl Fn(&Tiling) -> bool) {
    let Some(&inner) = tilings.first() else { return };
    let (len, most_offsets) = (inner.whole.len, most_runs.min(MOST_OFFSETS));
    // The other side is the nearest loop that makes a tile worth finding, or else the longest.
    let size = |nth: &usize| tilings[*nth].whole.len.saturating_mul(len).min(LEAST_TILE);
    let Some(second) = (1..tilings.len()).rev().max_by_key(size) else {
        return tilings[0] = inner.as_side(Tile::COLUMNS, most_offsets);
    };
    let outer = tilings[second];
    let is_short = len < LEAST_COLUMNS && len < outer.whole.len;
    let is_transposed = inner.whole.index == 0 && outer.whole.index != 0 && inner.whole.table.unsigned_abs() >= FAR;
    (tilings[0], tilings[second]) = if is_short || is_transposed {
        let rows = inner.as_side(Tile::ROWS, ACROSS.min(most_offsets));
        let most = if is_short { most_offsets } else { most_runs.min(4 * MOST_OFFSETS) };
        (rows, outer.as_side(Tile::COLUMNS, (most / rows.step).min(MOST_OFFSETS)))
    } else {
        // If writes can meet from row to row, the threads must share the columns.
        let share = if is_ordered(&outer) { len.div_ceil(threads).max(LEAST_TILE) } else { len };
        let columns = inner.as_side(Tile::COLUMNS, share.min(most_offsets));
        (
            columns,
            outer.as_side(Tile::ROWS, if outer.whole.index == 0 { most_runs } else { most_offsets } / columns.step),
        )
    };
}

/// Where there is an index for each run, short loops that differ only in the table make one long row of columns.
/// Returns how many of `tilings` went into the next, which is then the tile's only side, and lists where the
/// columns start.
fn flatten(tilings: &mut [Tiling], first: &Tile<'_>, starts: &mut Vec<isize>) -> Option<usize> {
    let (mut count, mut columns, most) = (0, 1, (TILE / first.run).min(MOST_OFFSETS));
    let follows = |tiling: &Tiling, columns: usize| {
        [tiling.whole.index, tiling.whole.dense] == [first.index_width, first.run].map(|size| (size * columns) as isize)
    };
    while let [this, next, ..] = &tilings[count..]
        && (columns < LEAST_TILE && this.whole.len * columns <= most / 2)
        && (follows(this, columns) && follows(next, columns * this.whole.len))
    {
        (count, columns) = (count + 1, columns * this.whole.len);
    }
    if count == 0 || tilings[0].whole.len >= LEAST_TILE {
        return None;
    }
    tilings[count] = Tiling { columns, ..tilings[count].as_side(Tile::COLUMNS, most / columns) };
    starts.reserve_exact(columns * tilings[count].step);
    starts.push(0);
    for (nth, tiling) in tilings[..=count].iter().enumerate() {
        let (known, len) = (starts.len(), if nth == count { tiling.step } else { tiling.whole.len });
        while starts.len() < known * len {
            let (done, shift) = (starts.len(), (starts.len() / known) as isize * tiling.whole.table);
            starts.extend_from_within(..done.min(known * len - done));
            starts[done..].iter_mut().for_each(|start| *start += shift);
        }
    }
    Some(count)
}

struct Job<'a> {
    /// One run, at the first step of every loop.
    first: Tile<'a>,
    /// The loops whose tiles any thread may take, innermost first.
    shared: Dims<Tiling>,
    /// The loop along which writes can meet, so that one thread must take all of it, in order.
    ordered: Tiling,
    /// How many threads take each tile, each for its own part of the table.
    owners: usize,
    work: usize,
}

impl<'a> Job<'a> {
    /// `loops` are in bytes, and come outermost first.
    fn new(first: Tile<'a>, loops: &[Loop], starts: &'a mut Vec<isize>) -> Self {
        let Tile { run, writes, .. } = first;
        let work = loops.iter().fold(2 * run + COST_OF_A_RUN, |work, each| work.saturating_mul(each.len));
        let threads = parallel::threads_for(work);
        let is_ordered = |tiling: &Tiling| writes && tiling.whole.table == 0;
        let mut tilings: Dims<_> = loops.iter().rev().map(|&whole| Tiling { whole, ..Tiling::ONCE }).collect();
        let flattened = flatten(&mut tilings, &first, starts);
        let tilings = &mut tilings[flattened.unwrap_or(0)..];
        if flattened.is_none() {
            choose_sides(tilings, (TILE / run).max(1), threads, is_ordered);
        }
        let ordered = tilings.iter().copied().find(is_ordered);
        let shared: Dims<_> = tilings.iter().copied().filter(|tiling| !is_ordered(tiling)).collect();
        let tiles: usize = shared.iter().map(|tiling| tiling.count()).product();
        Self {
            first: Tile { starts, ..first },
            // Each owner reads every index, which takes longer than moving a short run.
            owners: if ordered.is_some() && run > CACHE_LINE {
                threads.div_ceil(tiles).min(run / COST_OF_A_RUN)
            } else {
                1
            },
            ordered: ordered.unwrap_or(Tiling::ONCE),
            shared,
            work,
        }
    }

    /// Returns whether all indices were in range. A tile with one that is not is left out.
    ///
    /// # Safety
    ///
    /// With indices in range the loops stay within their tensors, and nothing else reaches what they write.
    unsafe fn run(&self) -> bool {
        let (level, in_range) = (VectorLevel::current().simd(), AtomicBool::new(true));
        let count = self.shared.iter().map(|tiling| tiling.count()).product::<usize>() * self.owners;
        parallel::for_each_range(count, self.work, |range| {
            let mut offsets = Offsets::new();
            for number in range {
                let (mut shared, mut rest) = (self.first, number / self.owners);
                for tiling in &self.shared {
                    tiling.place(&mut shared, rest % tiling.count());
                    rest /= tiling.count();
                }
                for nth in 0..self.ordered.count() {
                    let mut tile = shared;
                    self.ordered.place(&mut tile, nth);
                    // SAFETY: it is a tile of the loops. Threads differ in a loop that moves in what
                    // they write, or in the part of the table that they own.
                    if !unsafe { tile.run(level, &mut offsets, (number % self.owners, self.owners)) } {
                        return in_range.store(false, Relaxed);
                    }
                }
            }
        });
        in_range.into_inner()
    }
}
