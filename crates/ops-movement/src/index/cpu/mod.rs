//! A [`Lookup`] on the CPU: cutting it into tiles, and sharing them among threads.

mod tile;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{AsTensor, Dims, Meta, Output, Result, TensorMut, TensorRef, WriteOnly};
use fearless_simd::dispatch;
use tile::{MOST_OFFSETS, Offsets, Place, Tile};

use super::check::{check, margin};
use super::lookup::Loop;
use super::{LEAST_COPY, Lookup};

/// The most that a tile moves, unless one run is more. Threads share the work in tiles.
const TILE: usize = 64 << 10;

/// A tile of fewer runs costs more to find than to move.
const LEAST_TILE: usize = 64;

/// Up to this many indices make rows too short for a tile, or too few to share among threads.
const FEW_SLICES: usize = 8;

/// What finding a run costs beside moving it, as bytes that could be written in that time.
const COST_OF_A_RUN: usize = 16;

/// From this length, moving runs takes so much longer than reading their indices that it pays for
/// each thread to read all of those.
const OWNED_RUN: usize = 32;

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

/// Writes all of `out` with what `indices` name in `x`.
///
/// # Safety
///
/// `lookup` gives loops over these three, which reach each element of `out` once.
pub(crate) unsafe fn read(
    x: &TensorRef<'_>,
    indices: &TensorRef<'_>,
    out: Output<'_>,
    lookup: impl FnOnce(&WriteOnly<'_>) -> Lookup,
) -> Result<()> {
    let (out, is_given) = match out.given() {
        Ok(given) => (given.into_write_only(), true),
        // SAFETY: the loops write every element, unless an index is bad, which is an error.
        Err(out) => (unsafe { out.uninit()? }, false),
    };
    let lookup = lookup(&out);
    // A new output is dropped on an error, so its indices need no pass of their own.
    if is_given || lookup.is_empty() {
        check(indices, lookup.extent)?;
    }
    if lookup.is_empty() {
        return Ok(());
    }
    let origin = Place::new(x.data_ptr()?, indices.data_ptr()?, out.data_ptr()?);
    // SAFETY: the caller's promise carries over, and nothing else reaches `out`.
    let in_range = unsafe { Job::new(&lookup, origin, x.element_size(), indices.element_size(), false).run() };
    if in_range { Ok(()) } else { check(indices, lookup.extent) }
}

/// Writes `source` to where `indices`, which have been checked, say in `out`. Of two for one element, the later stays.
///
/// # Safety
///
/// `lookup` has loops over these three, of which at most one stands still in `out`.
pub(crate) unsafe fn write(
    out: TensorMut<'_>,
    indices: &TensorRef<'_>,
    source: &TensorRef<'_>,
    lookup: &Lookup,
) -> Result<()> {
    if !lookup.is_empty() {
        let origin = Place::new(out.as_tensor().data_ptr()?, indices.data_ptr()?, source.data_ptr()?);
        // SAFETY: the caller's promise carries over, and nothing else reaches `out`.
        unsafe { Job::new(lookup, origin, source.element_size(), indices.element_size(), true).run() };
    }
    Ok(())
}

/// A loop over tiles. Strides are in bytes.
#[derive(Clone, Copy)]
struct Tiling {
    whole: Loop,
    /// How many of its steps one tile takes.
    step: usize,
    /// Which side of a tile those steps are: its rows or its columns.
    side: Option<usize>,
}

impl Tiling {
    fn count(self) -> usize {
        self.whole.len.div_ceil(self.step)
    }

    /// Makes `tile` the `nth` along this loop.
    #[inline(always)]
    fn place(self, tile: &mut Tile, nth: usize) {
        tile.origin = tile.origin.along(self.whole, nth * self.step);
        if let Some(side) = self.side {
            tile.sides[side] = Loop { len: self.step.min(self.whole.len - nth * self.step), ..self.whole };
        }
    }
}

struct Job {
    /// One run, at the first step of every loop.
    first: Tile,
    /// The loops whose tiles any thread may take, innermost first.
    shared: Dims<Tiling>,
    /// The loop along which writes can meet, so that one thread must take all of it, in order.
    ordered: Tiling,
    /// How many threads take each tile, each for its own part of the table.
    owners: usize,
    work: usize,
}

impl Job {
    fn new(lookup: &Lookup, origin: Place, width: usize, index_width: usize, writes: bool) -> Self {
        let (loops, run) = lookup.around_run();
        let (run, runs) = (run * width, loops.iter().map(|each| each.len).product::<usize>());
        let work = runs.saturating_mul(2 * run + COST_OF_A_RUN);
        let threads = parallel::threads_for(work);
        let in_bytes = |&Loop { len, table, index, dense }| {
            let [table, dense] = [table, dense].map(|stride| stride * width as isize);
            Tiling { whole: Loop { len, table, index: index * index_width as isize, dense }, step: 1, side: None }
        };
        let is_ordered = |tiling: &Tiling| writes && tiling.whole.table == 0;
        let mut tilings: Dims<_> = loops.iter().rev().map(in_bytes).collect();
        let most_runs = (TILE / run).max(1);
        if let [columns, outer @ ..] = &mut tilings[..] {
            // If writes can meet from row to row, only the columns are left to share.
            let parts = if outer.first().is_some_and(is_ordered) && outer.len() == 1 { threads } else { 1 };
            columns.step = columns.whole.len.div_ceil(parts).max(LEAST_TILE).min(columns.whole.len);
            (columns.step, columns.side) = (columns.step.min(most_runs).min(MOST_OFFSETS), Some(Tile::COLUMNS));
            // The rows are the nearest loop that makes a tile worth finding, or else the longest.
            let size = |rows: &Tiling| rows.whole.len.saturating_mul(columns.step).min(LEAST_TILE);
            if let Some(rows) = outer.iter_mut().rev().max_by_key(|rows| size(rows)) {
                let most = if rows.whole.index == 0 { most_runs } else { most_runs.min(MOST_OFFSETS) };
                (rows.step, rows.side) = (most / columns.step, Some(Tile::ROWS));
            }
        }
        let ordered = tilings.iter().copied().find(is_ordered);
        let shared: Dims<_> = tilings.iter().copied().filter(|tiling| !is_ordered(tiling)).collect();
        let tiles: usize = shared.iter().map(|tiling| tiling.count()).product();
        let stride = lookup.stride * width as isize;
        Self {
            first: Tile { origin, sides: [Loop::ONCE; 2], run, extent: lookup.extent, stride, index_width, writes },
            owners: if ordered.is_some() && run >= OWNED_RUN { threads.div_ceil(tiles) } else { 1 },
            ordered: ordered.unwrap_or(Tiling { whole: Loop::ONCE, step: 1, side: None }),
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
