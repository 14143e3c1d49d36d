//! Copies whose source runs along other loops than their destination.
//!
//! The loops along which the destination is contiguous make a tile's *rows*, and those along which
//! the source is make its *columns*, however many there are of each. A tile is turned in registers.
//! Where the destination's lines are uneven, or a power of two apart so that they would evict each
//! other, it is turned into a buffer, whose lines are then written whole.

use arrayvec::ArrayVec;
use axten_tensor_core::MAX_RANK;
use fearless_simd::Level;

use super::line::{self, CACHE_LINE, VECTOR};
use super::moves::with_mover;
use super::nest::{Axis, Nest, Place};
use super::tiles::{SCRATCH, dealt_size, even_size, for_each_tile};
use super::turn::{self, CROWDED, Source};
use super::{Method, Task};
use crate::VectorLevel;
use crate::machine::with_vectors;

/// The most bytes in a tile. Long rows and lines gain more than leaving the first cache loses.
const TILE: usize = 64 << 10;

/// A small copy has about this many tiles, so that threads can share them evenly.
const FEW_TILES: usize = 8;

/// The most rows, and the most columns.
const MOST: usize = 512;

/// With fewer rows or columns than this, byte shuffles are quicker.
const LEAST: usize = 5;

/// A tile with shorter lines or rows than these, in bytes, spends most of its time on starting them.
const THIN_LINE: usize = 64;
const THIN_ROW: usize = 32;

/// So many squares side by side are worth starting.
const LEAST_SQUARES: usize = 3;

/// Bytes up to this far apart are turned in registers, gaps and all. Wider elements are as quick one by one.
const MOST_SPREAD: usize = 4;

/// A loop of this length is as good as any longer one.
const LONG_LOOP: usize = 16;

type Starts = ArrayVec<isize, MOST>;

/// How a task is cut into tiles.
struct Transpose<'a> {
    task: &'a Task<'a>,
    /// The task's loops, those of the columns turned to run forward in the source.
    loops: &'a mut [Axis],
    origin: Place,
    sizes: &'a mut [usize],
    rows: Side,
    columns: Side,
    /// The lines of the buffer for each column. Short gaps between the columns are turned too, and then left there.
    spread: usize,
    route: Route,
}

/// How a turned tile reaches the destination.
#[derive(Clone, Copy, PartialEq)]
enum Route {
    Direct,
    Buffered,
    Streamed,
}

impl Route {
    /// `first` is the loop that steps least in the source, and so makes neighbouring lines.
    fn of(task: &Task<'_>, first: Axis) -> Self {
        let Task { loops, run, .. } = *task;
        // Lines that crowd a few sets of the cache are slow to fetch, and so are written past it well before they
        // fill it.
        let is_crowded = first.dst % CROWDED == 0;
        let is_plain = loops[loops.len() - 1].dst == run as isize
            && turn::has_squares(run, VECTOR, Axis { src: first.src.abs(), ..first });
        if task.streams || is_crowded && line::CAN_STREAM && task.total > task.cache / 3 {
            Self::Streamed
        } else if is_plain && !is_crowded {
            Self::Direct
        } else {
            Self::Buffered
        }
    }
}

/// The rows or the columns of a tile.
struct Side {
    /// The positions of its loops, from the one that steps least. Each at least doubles `len`.
    loops: ArrayVec<u8, { MOST.ilog2() as usize }>,
    len: usize,
    /// The distance between neighbours on its own side.
    step: isize,
}

/// Runs `task`, if it is a transpose. One whose tiles are thin, or would be turned one run at a time, is first
/// offered to `instead`.
///
/// # Safety
///
/// The task stays within its source and destination, and no one else touches what it writes.
#[inline]
pub(super) unsafe fn try_copy(task: &Task<'_>, instead: &dyn Fn() -> Option<Method>) -> Option<Method> {
    let (run, inner) = (task.run, task.loops.len() - 1);
    let moving = (0..=inner).filter(|&index| !task.loops[index].repeats());
    let first = moving.min_by_key(|&index| task.loops[index].src.unsigned_abs())?;
    let step = task.loops[first].src.unsigned_abs();
    // Within a core's own caches, runs longer than half a vector do well in any order.
    let longest = if task.is_far() { CACHE_LINE - 1 } else { VECTOR / 2 };
    let crosses = run <= longest && first != inner && !task.loops[inner].repeats() && step < CACHE_LINE;
    // SAFETY: the caller's promises carry over.
    crosses.then(|| unsafe { plan_and_copy(task, task.loops[first], instead) })?
}

#[inline(never)]
unsafe fn plan_and_copy(task: &Task<'_>, first: Axis, instead: &dyn Fn() -> Option<Method>) -> Option<Method> {
    let (run, step, inner) = (task.run, first.src.unsigned_abs(), task.loops[task.loops.len() - 1]);
    let (mut loops, mut sizes) = (Nest::new(), ArrayVec::<_, MAX_RANK>::new());
    loops.extend(task.loops.iter().copied());
    sizes.extend(task.loops.iter().map(|_| 1));
    let mut plan = Transpose {
        task,
        loops: &mut loops,
        origin: task.origin,
        sizes: &mut sizes,
        rows: Side { loops: ArrayVec::new(), len: 1, step: inner.dst },
        columns: Side { loops: ArrayVec::new(), len: 1, step: step as isize },
        spread: if run == 1 && step <= MOST_SPREAD && task.readable_end().is_some() { step } else { 1 },
        route: Route::of(task, first),
    };
    plan.grow();
    let (rows, columns) = (plan.rows.len, plan.columns.len);
    let is_thin = rows * run < THIN_LINE || columns * run < THIN_ROW;
    let is_uneven = step != run || !run.is_power_of_two();
    // A network comes back to each cache line more often than a square does.
    let is_crowded = [first.dst, inner.src].iter().any(|pitch| pitch % (CROWDED / 2) == 0);
    if (is_thin || is_uneven && !is_crowded)
        && let Some(method) = instead()
    {
        return Some(method);
    }
    if rows.min(columns) < LEAST.min(VECTOR / run).max(2) {
        return None;
    }
    // Each group of evenly spaced lines is turned by itself, which small ones do not pay for.
    if plan.route == Route::Direct && first.len < columns.min(LEAST_SQUARES * turn::lanes(run)) {
        plan.route = Route::Buffered;
    }
    // SAFETY: the caller's promises carry over.
    unsafe { plan.execute() };
    Some(Method::Transpose)
}

impl Transpose<'_> {
    fn work(&self) -> usize {
        self.task.total.saturating_mul(3)
    }

    /// Gives loops to the rows and the columns, until a tile is full.
    fn grow(&mut self) {
        let Task { run, total, .. } = *self.task;
        let room = (total / FEW_TILES).clamp(TILE / FEW_TILES, TILE) / (run * self.spread);
        // Memory takes long lines better than long rows.
        let square = 1 << (room.ilog2() / 2 - u32::from(self.route == Route::Streamed && run == 1));
        // Both sides may want the same loop, so whichever is shorter chooses next.
        let (mut rows_grow, mut columns_grow) = (true, true);
        while rows_grow || columns_grow {
            let (rows, columns) = (self.rows.len, self.columns.len);
            if columns_grow && (columns <= rows || !rows_grow) {
                columns_grow = self.grow_columns((room / rows.max(room / square)).min(MOST / self.spread));
            } else {
                let lines = columns.max(if columns_grow { square } else { turn::lanes(run) });
                rows_grow = self.grow_rows((room / lines).min(MOST));
            }
        }
    }

    /// Adds the loop that continues the columns in the source. Returns whether another may follow.
    fn grow_columns(&mut self, most: usize) -> bool {
        let mut free = (0..self.loops.len() - 1).filter(|&index| self.sizes[index] == 1);
        let next = free.find(|&index| self.loops[index].src.abs() == self.columns.reach());
        let Some(index) = next.filter(|_| self.columns.len * 2 <= most) else { return false };
        let (work, axis) = (self.work(), &mut self.loops[index]);
        if axis.src < 0 {
            self.origin = self.origin.along(*axis, axis.len - 1);
            (axis.src, axis.dst) = (-axis.src, -axis.dst);
        }
        let mut size = self.columns.fitting(axis.len, most);
        if index == 0 {
            // The far caches need longer rows.
            let least = if self.task.is_far() { 8 * CACHE_LINE } else { VECTOR };
            size = dealt_size(axis.len, size, least.div_ceil(axis.src as usize).max(2), work);
        }
        self.columns.add(index, size);
        self.sizes[index] = size;
        size == axis.len
    }

    /// Adds the loop that continues the rows in the destination. Returns whether another may follow.
    fn grow_rows(&mut self, most: usize) -> bool {
        let Some(index) = (self.loops.len() - self.rows.loops.len()).checked_sub(1) else { return false };
        let axis = self.loops[index];
        if self.sizes[index] > 1 || axis.dst != self.rows.reach() || self.rows.len * 2 > most {
            return false;
        }
        self.sizes[index] = self.rows.fitting(axis.len, most);
        self.rows.add(index, self.sizes[index]);
        self.sizes[index] == axis.len
    }

    /// The loops of `side` in a whole tile.
    fn loops_of(&self, side: &Side) -> impl Iterator<Item = Axis> {
        side.positions().map(|index| Axis { len: self.sizes[index], ..self.loops[index] })
    }

    unsafe fn execute(&self) {
        let (level, run) = (VectorLevel::current().simd(), self.task.run);
        let (rows, columns) = (&mut Starts::new(), &mut Starts::new());
        list_starts(self.loops_of(&self.rows).map(|axis| (axis.len, axis.src)), rows);
        list_starts(self.loops_of(&self.columns).map(|axis| (axis.len, axis.dst)), columns);
        // The tiles that start far enough from the end may load a vector from any of their runs.
        let last_row: isize = self.loops_of(&self.rows).map(Axis::forward_reach).sum();
        let reach = (last_row + self.columns.reach()) as usize + VECTOR;
        let last_roomy = self.task.readable_end().map_or(0, |end| end.addr().saturating_sub(reach));
        let (first, inner) = (usize::from(self.columns.loops[0]), self.longest_of_columns());
        for_each_tile::<SCRATCH>(self.loops, self.sizes, self.origin, self.work(), |at, tile, buffer| {
            let (rows, columns) = (&rows[..self.rows.within(tile)], &columns[..self.columns.within(tile)]);
            let (is_roomy, is_in_memory) = (at.src.addr() <= last_roomy, self.route == Route::Streamed);
            let (source, lines) = (Source { run, rows, is_roomy, is_in_memory }, tile[first]);
            // SAFETY: this is one tile of the task, and no other shares a byte of its destination.
            unsafe {
                if self.route != Route::Direct || !turn::has_squares(run, rows.len(), lines) {
                    return with_vectors!(level, _simd => self.through(level, at, buffer, source, columns, inner));
                }
                for (nth, &column) in columns.iter().enumerate().step_by(lines.len) {
                    turn::tile(level, source, at.offset((nth * run) as isize, column), lines);
                }
            }
        });
    }

    /// The longest loop of the columns: `src` is how many of them one step passes, and `dst` how far that goes.
    fn longest_of_columns(&self) -> Axis {
        let (mut longest, mut passed) = (Axis::ONCE, 1);
        for axis in self.loops_of(&self.columns) {
            if axis.len > longest.len && longest.len < LONG_LOOP {
                longest = Axis { src: passed, ..axis };
            }
            passed *= axis.len as isize;
        }
        longest
    }

    /// Turns a tile into `buffer`, and copies its lines from there.
    #[inline(always)]
    unsafe fn through(
        &self,
        level: Level,
        at: Place,
        buffer: *mut u8,
        source: Source<'_>,
        columns: &[isize],
        inner: Axis,
    ) {
        // Padding is at most three vectors a line.
        const { assert!(TILE + 3 * MOST * VECTOR <= SCRATCH) };
        let Source { run, rows, .. } = source;
        let len = rows.len() * run;
        // An odd number of vectors keeps the lines in different sets of the cache.
        let pitch = (len - run + run.next_power_of_two()).next_multiple_of(VECTOR) | VECTOR;
        let (count, step) = ((columns.len() - 1) * self.spread + 1, self.columns.step / self.spread as isize);
        let turned = Axis { len: count, src: step, dst: pitch as isize };
        let lines = Lines { at: Place { src: buffer, ..at }, columns, inner, pitch: pitch * self.spread };
        // SAFETY: the tile's elements are there on both sides, and the buffer has `pitch` for each line.
        unsafe {
            turn::tile(level, source, Place { dst: buffer, ..at }, turned);
            if self.rows.step != run as isize {
                let along = Axis { len: rows.len(), src: run as isize, dst: self.rows.step };
                with_mover!(run, copy => lines.for_each(#[inline(always)] |at| along.for_each(at, copy)));
            } else if self.route == Route::Streamed && len >= line::LONG {
                lines.for_each(|at| line::stream(at, len));
                line::finish_streaming();
            } else {
                with_mover!(len, copy => lines.for_each(copy));
            }
        }
    }
}

/// A turned tile, and where it goes.
#[derive(Clone, Copy)]
struct Lines<'a> {
    at: Place,
    columns: &'a [isize],
    /// As [`Transpose::longest_of_columns`].
    inner: Axis,
    pitch: usize,
}

impl Lines<'_> {
    /// The inner loop takes no address from the table, since loads may have to wait for the addresses of older stores.
    #[inline(always)]
    fn for_each(self, copy: impl Fn(Place) + Copy) {
        let Axis { len, src: skip, dst } = self.inner;
        let (skip, pitch) = (skip as usize, self.pitch as isize);
        let inner = Axis { len: len.min(self.columns.len() / skip), src: skip as isize * pitch, dst };
        for first in (0..self.columns.len()).step_by(inner.len * skip) {
            for column in first..first + skip {
                inner.for_each(self.at.offset(column as isize * pitch, self.columns[column]), copy);
            }
        }
    }
}

/// Lists where each step of some loops starts. They come innermost first, each as its length and stride.
fn list_starts(loops: impl Iterator<Item = (usize, isize)>, starts: &mut Starts) {
    starts.push(0);
    for (len, stride) in loops {
        let known = starts.len();
        if known == 1 {
            starts.extend((1..len as isize).map(|step| step * stride));
            continue;
        }
        for shift in (1..len as isize).map(|step| step * stride) {
            (0..known).for_each(|first| starts.push(starts[first] + shift));
        }
    }
}

impl Side {
    fn positions(&self) -> impl Iterator<Item = usize> {
        self.loops.iter().map(|&index| index.into())
    }

    /// The stride that a loop has if it continues this side.
    fn reach(&self) -> isize {
        self.step * self.len as isize
    }

    /// How much of a loop of `len` keeps it within `most`.
    fn fitting(&self, len: usize, most: usize) -> usize {
        even_size(len, most / self.len, if self.len == 1 { VECTOR } else { 1 })
    }

    fn add(&mut self, index: usize, size: usize) {
        self.loops.push(index as u8);
        self.len *= size;
    }

    /// How many of them `tile` has.
    fn within(&self, tile: &[Axis]) -> usize {
        self.positions().map(|index| tile[index].len).product()
    }
}
