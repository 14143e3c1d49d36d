//! Covering a task with cells: its tiles, and the order of the cells in each.
//!
//! A store that is not full runs over into the next cell along the loop that is *continued*. Cells go forward along
//! every loop, so that one is always written later. Only the last of a tile must store exactly.

use arrayvec::ArrayVec;
use axten_tensor_core::MAX_RANK;

use super::WINDOW;
use super::cell::Cell;
use super::wiring::{Store, Sweep, Wiring};
use crate::CACHE_LINE;
use crate::copy::Task;
use crate::copy::nest::{Axis, Place};
use crate::copy::tiles::{dealt_size, even_size, shared_size};

/// The bytes that a tile writes, and those that it keeps together in the source.
const TILE: usize = 64 << 10;
const SOURCE_LINE: usize = 1 << 10;

/// A loop over this many cells is as good as any longer one.
const LONG_LOOP: usize = 16;

type PerLoop<T> = ArrayVec<T, MAX_RANK>;

pub(super) struct Grid<'a> {
    cell: &'a Cell,
    /// A tile's length along each loop.
    pub sizes: PerLoop<usize>,
    /// The loops that have several cells, innermost first.
    order: PerLoop<usize>,
    /// The loop along which cells go in pairs, one in each half of the vectors.
    paired: usize,
    continued: Option<usize>,
}

/// Evenly spaced cells along one loop.
#[derive(Clone, Copy)]
struct Stretch {
    /// From the start of the tile to the first, as one step.
    start: Axis,
    cells: Axis,
    /// Whether a surplus could pass the end of the tile.
    is_exact: bool,
}

impl<'a> Grid<'a> {
    /// One that is still to [`arrange`](Self::arrange), which is done in place since it is too large to move.
    #[inline(always)]
    pub fn new(task: &Task<'_>, cell: &'a Cell) -> Self {
        let continued = cell.continued(task.loops, task.run);
        Self { cell, sizes: PerLoop::new(), order: PerLoop::new(), paired: 0, continued }
    }

    pub fn arrange(&mut self, task: &Task<'_>, work: usize) {
        self.choose_sizes(task, work);
        self.choose_order(task.loops);
        // Two full stores that are neighbours make one. An odd cell has no partner, and so is done twice.
        let joined = self.continued.filter(|_| self.cell.len == WINDOW);
        let wastes_little = |&nth: &usize| self.cells(nth).is_multiple_of(2) || self.cells(nth) >= LONG_LOOP / 2;
        self.paired = joined.into_iter().chain(self.order.iter().copied()).find(wastes_little).unwrap_or(self.order[0]);
    }

    fn cells(&self, nth: usize) -> usize {
        self.sizes[nth].div_ceil(self.cell.extent(nth))
    }

    /// Whole lines of the source, and then as much as fits in the destination's order. No tile is thinner than a cell.
    fn choose_sizes(&mut self, task: &Task<'_>, work: usize) {
        let (loops, most) = (task.loops, shared_size(task.total, TILE, work) / task.run);
        let in_line = |axis: &Axis| if axis.repeats() { 1 } else { SOURCE_LINE.div_ceil(axis.src.unsigned_abs()) };
        self.sizes
            .extend(loops.iter().enumerate().map(|(nth, axis)| in_line(axis).clamp(self.cell.extent(nth), axis.len)));
        // Beyond their own caches, threads should not both read the same lines.
        let in_cache_line = if task.is_far() { in_line(&loops[0]) * CACHE_LINE / SOURCE_LINE } else { 0 };
        let step = in_cache_line.max(1).next_multiple_of(self.cell.extent(0));
        self.sizes[0] = dealt_size(loops[0].len, self.sizes[0], step, work);
        let mut count: usize = self.sizes.iter().product();
        for (nth, (size, axis)) in self.sizes.iter_mut().zip(loops).enumerate().rev() {
            let extent = self.cell.extent(nth);
            let pair = if extent > 1 { 2 * extent } else { 1 };
            count /= *size;
            *size = even_size(axis.len, most.div_ceil(count).max(*size).next_multiple_of(pair), pair);
            if nth == 0 {
                *size = dealt_size(axis.len, *size, step, work);
            }
            while (1..extent).contains(&(axis.len % *size)) {
                *size = axis.len.min(*size + pair);
            }
            count *= *size;
        }
    }

    /// The first two loops run in registers, and so are long ones. If they can be, the first goes on within the source's
    /// cache lines, and the second within the destination's.
    fn choose_order(&mut self, loops: &[Axis]) {
        self.order.extend((0..loops.len()).rev().filter(|&nth| loops[nth].len > self.cell.extent(nth)));
        if self.order.is_empty() {
            self.order.push(0);
        }
        for place in 0..self.order.len().min(2) {
            let merit = |nth: usize| {
                let step = loops[nth].in_steps_of(self.cell.extent(nth), 1);
                let reads_on = step.src.unsigned_abs() < CACHE_LINE;
                let writes_on = step.dst.unsigned_abs() < CACHE_LINE || self.continued == Some(nth);
                let weight = match place {
                    _ if self.cells(nth) < LONG_LOOP / 2 => 1,
                    0 => 1 + 2 * usize::from(reads_on) + usize::from(writes_on),
                    _ => 1 + 4 * usize::from(reads_on || writes_on),
                };
                weight * self.cells(nth).min(LONG_LOOP)
            };
            let best = (place..self.order.len()).rev().max_by_key(|&at| merit(self.order[at])).unwrap_or(place);
            self.order[place..=best].rotate_right(1);
        }
    }

    /// # Safety
    ///
    /// It is one of the task's tiles, and no one else touches what it writes.
    pub unsafe fn copy(&self, wiring: &Wiring, at: Place, tile: &[Axis]) {
        let Self { cell, paired, continued, .. } = *self;
        let apart = cell.extent(paired).min(tile[paired].len - cell.extent(paired));
        let mut loops = PerLoop::new();
        loops.extend(self.order.iter().map(|&nth| {
            let slack = if continued == Some(nth) { (WINDOW - cell.len).div_ceil(tile[nth].dst as usize) } else { 0 };
            stretches(tile[nth], cell.extent(nth) + if nth == paired { apart } else { 0 }, slack)
        }));
        if loops.len() == 1 {
            loops.push(stretches(Axis::ONCE, 1, 0));
        }
        let lane = tile[paired].in_steps_of(apart, 2);
        let store = match cell.len {
            WINDOW if lane.dst == WINDOW as isize => Store::Joined,
            ..WINDOW if continued.is_none() => Store::Exact,
            _ => Store::Halves,
        };
        // SAFETY: these cells make up the tile.
        unsafe { walk(wiring, &loops, Sweep { at, lane, inner: Axis::ONCE, outer: Axis::ONCE, store }) };
    }
}

/// The cells of `extent` indices along `axis`: those that have `slack` more after them, and then up to two that end
/// where it does. `slack` is at most `extent`.
fn stretches(axis: Axis, extent: usize, slack: usize) -> [Stretch; 2] {
    let (count, last) = ((axis.len - slack) / extent, axis.len - extent);
    let start = last.min(count * extent);
    let ends = if count * extent == axis.len { 0 } else { 1 + usize::from(start < last) };
    [
        Stretch { start: Axis::ONCE, cells: axis.in_steps_of(extent, count), is_exact: false },
        Stretch { start: axis.in_steps_of(start, 1), cells: axis.in_steps_of(last - start, ends), is_exact: slack > 0 },
    ]
}

/// Copies the cells of `loops`, which come innermost first, from where `sweep` is.
unsafe fn walk(wiring: &Wiring, loops: &[[Stretch; 2]], sweep: Sweep) {
    let within = |sweep: Sweep, stretch: &Stretch| Sweep {
        at: sweep.at.along(stretch.start, 1),
        store: if stretch.is_exact { Store::Exact } else { sweep.store },
        ..sweep
    };
    let [rest @ .., outermost] = loops else { return };
    for outer in outermost.iter().filter(|stretch| stretch.cells.len > 0) {
        let sweep = within(sweep, outer);
        // SAFETY: the caller's promises carry over.
        unsafe {
            if let [innermost] = rest {
                for inner in innermost.iter().filter(|stretch| stretch.cells.len > 0) {
                    wiring.copy(&Sweep { inner: inner.cells, outer: outer.cells, ..within(sweep, inner) });
                }
            } else {
                for nth in 0..outer.cells.len {
                    walk(wiring, rest, Sweep { at: sweep.at.along(outer.cells, nth), ..sweep });
                }
            }
        }
    }
}
