//! Choosing which axes make a row, and which two of the others make a block of rows.
//!
//! A row has at least the last cut axis and those inside it. A longer row takes longer to list, but leaves longer
//! loops around it, and fills its shuffles better.

use axten_backend_cpu::weave::Row;

use super::grid::{Axis, Grid};
use super::{CACHE_LINE, CACHED, runs};
use crate::pieces::{Source, Span};

/// Listing a run and finding its stroke, while other threads would wait.
const LISTING: usize = 50;

/// Starting a block, a stroke in it, and one of that stroke's loops.
const BLOCK: usize = 150;
const STROKE: usize = 50;
const LOOP: usize = 6;

/// Finding a weave: for any row, and for each byte of it.
const WEAVING: usize = 1500;
const WEAVING_BYTE: usize = 30;

/// The bytes that plain vector moves write in a cycle.
const BYTES_PER_CYCLE: usize = 24;

/// The bytes that a shuffle stores, and the most that a stitch does, on average.
const SHUFFLED: usize = 12;
const STITCHED: usize = 48;

/// The bytes over which a block may be spread, so that its neighbours find its lines in a core's own cache.
const SPREAD: usize = CACHED / 2;

/// A loop of this length is as good as any longer one.
const LONG_LOOP: usize = 16;

/// A block of longer rows is either short or leaves the nearest cache.
const LONG_ROW: usize = 1 << 10;

/// Rows that are a multiple of this apart crowd a few sets of the nearest cache.
const CROWDED: isize = 512;

/// A row is not made longer than this many runs, whose strokes would fill the nearest cache.
const MOST_RUNS: usize = 512;

/// The most inputs of a weave.
pub(super) const MOST_WOVEN: usize = 16;

/// One way to see a grid as rows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    /// How many axes are outside the row.
    pub outer: usize,
    /// How many rows there are, and the bytes and the runs of each.
    pub rows: usize,
    pub bytes: usize,
    pub runs: usize,
    /// The axis of a block's rows, and that of its planes. One that is not below `outer` is missing.
    pub loops: [usize; 2],
    /// How many times as long a stroke takes as in the nearest cache.
    pub wait: usize,
    /// What all the rows cost by strokes, and by a weave.
    pub by_strokes: usize,
    pub by_weave: usize,
}

impl Split {
    /// The shortest row, whose loops and costs are not known yet. `None` if it is not contiguous in the output.
    pub fn shortest(grid: &Grid<'_>) -> Option<Self> {
        let outer = grid.last_cut();
        let extend = |bytes: usize, axis: &Axis<'_>| (axis.dst == bytes as isize).then_some(bytes * axis.len);
        let bytes = grid.axes[outer..].iter().rev().try_fold(grid.width, extend)?;
        let (rows, runs) = (grid.axes[..outer].iter().map(|axis| axis.len).product(), runs::count(grid, outer));
        Some(Self { outer, rows, bytes, runs, loops: [outer; 2], wait: 1, by_strokes: 0, by_weave: 0 })
    }

    /// The cheapest of this row and the longer ones.
    pub fn cheapest(self, grid: &Grid<'_>) -> Self {
        let (mut best, mut last) = (self.with_costs(grid), self);
        while let Some(axis) = grid.axes[..last.outer].last()
            && axis.dst == last.bytes as isize
            && last.runs * axis.len <= MOST_RUNS
        {
            let (rows, bytes, runs) = (last.rows / axis.len, last.bytes * axis.len, last.runs * axis.len);
            last = Self { outer: last.outer - 1, rows, bytes, runs, ..last }.with_costs(grid);
            // The strokes of a long row pass over its lines out of order.
            last.by_strokes += if bytes > LONG_ROW { rows * bytes / BYTES_PER_CYCLE } else { 0 };
            best = if last.cost() < best.cost() { last } else { best };
        }
        best
    }

    pub fn cost(self) -> usize {
        self.by_strokes.min(self.by_weave)
    }

    /// The axis of a block's rows, and that of its planes.
    pub fn block<'a, 'b>(self, grid: &'a Grid<'b>) -> [&'a Axis<'b>; 2] {
        self.loops.map(|axis| grid.axes[..self.outer].get(axis).unwrap_or(&Axis::ONCE))
    }

    /// The most indices that a block takes of the outer axis `nth`, each of which writes `bytes`.
    pub fn most_in_block(self, nth: usize, bytes: usize) -> usize {
        if nth + 1 == self.outer { usize::MAX } else { (SPREAD / bytes).max(1) }
    }

    /// The two outer axes with the longest loops, each with how many loops it makes.
    fn longest_loops(self, grid: &Grid<'_>) -> [(usize, usize); 2] {
        let (mut best, mut size) = ([(0, (self.outer, 1)); 2], self.bytes);
        for (nth, axis) in grid.axes[..self.outer].iter().enumerate().rev() {
            let stretches: usize = axis.spans.iter().map(|span| span.stretches().len()).sum();
            let count = stretches.max(axis.len.div_ceil(self.most_in_block(nth, size)));
            // The innermost writes in order, which counts double.
            let merit = (4 * axis.len / count * if nth + 1 == self.outer { 2 } else { 1 }).min(4 * LONG_LOOP);
            if merit > best[0].0 {
                best = [(merit, (nth, count)), best[0]];
            } else if merit > best[1].0 {
                best[1] = (merit, (nth, count));
            }
            size *= axis.len;
        }
        best.map(|(_, axis)| axis)
    }

    fn with_costs(mut self, grid: &Grid<'_>) -> Self {
        let (Self { outer, rows, bytes, runs, .. }, inputs) = (self, grid.inputs.len());
        let [(first, alongs), (second, acrosses)] = self.longest_loops(grid);
        self.loops = [first, second];
        let [along, across] = self.block(grid);
        let sheets = rows / (along.len * across.len);
        let (lines, blocks) = (sheets * alongs * across.len, sheets * alongs * acrosses);
        let loops = lines.min(sheets * acrosses * along.len);

        // The first input stands for all. Its lines leave the nearest cache if an outer loop comes back to them.
        let stride = |axis: &Axis<'_>| grid.stride(&grid.inputs[0], axis);
        let comes_back = |(nth, axis): (usize, &Axis<'_>)| {
            nth != first && nth + 1 != outer && (1..CACHE_LINE).contains(&stride(axis).unsigned_abs())
        };
        let is_thin = 2 * bytes < runs * CACHE_LINE;
        let is_scattered = is_thin && grid.axes[..outer].iter().enumerate().any(comes_back);
        let is_crowded =
            bytes > LONG_ROW || [along.dst, stride(along)].iter().any(|&step| step != 0 && step % CROWDED == 0);
        let scattered = if !is_scattered {
            1
        } else if rows * bytes <= CACHED {
            3
        } else {
            8
        };
        self.wait = scattered.max(1 + usize::from(is_thin && is_crowded));

        // How many bytes of an input lie around each one that is needed.
        let spread = (stride(&grid.axes[grid.axes.len() - 1]).unsigned_abs() / grid.width).clamp(1, 16);
        let strokes = if inputs == 1 { runs.min(1 + bytes * spread / SHUFFLED) } else { runs };
        let row = (self.wait * strokes * 3 / 2).max(bytes / BYTES_PER_CYCLE);
        self.by_strokes = runs * LISTING + blocks * (BLOCK + strokes * STROKE) + loops * strokes * LOOP + rows * row;

        self.by_weave = usize::MAX;
        if let Some(left) = self.left_by_weave(grid, along) {
            // Each store takes a window for each input that it meets, and more if they are spread.
            let windows = ((1 + 16 * runs / bytes).min(inputs) * spread).min(1 + 16 / grid.width);
            let (stitches, sewing) = (1 + bytes / STITCHED, scattered * rows * bytes * (1 + windows) / 32);
            let starting = blocks * (BLOCK + stitches * 2 * STROKE) + lines * stitches * 4 * LOOP;
            self.by_weave = WEAVING + bytes * WEAVING_BYTE + starting + sewing + rows / along.len * left * row;
        }
        self
    }

    /// How many indices of the rows' axis a weave would leave to strokes, if there can be one. It takes only long
    /// stretches that run forward.
    fn left_by_weave(self, grid: &Grid<'_>, along: &Axis<'_>) -> Option<usize> {
        let suits = self.bytes <= Row::LONGEST
            && along.len >= (4 * CACHE_LINE).div_ceil(self.bytes).max(4)
            && along.dst == self.bytes as isize
            && grid.inputs.len() <= MOST_WOVEN
            && grid.inputs.iter().all(|input| input.end > 0 || input.first.is_null());
        let is_woven =
            |span: &Span| (span.step == 1 || along.scale > 1) && span.len * along.scale * self.bytes >= 2 * CACHE_LINE;
        let left = along.spans.iter().filter(|span| span.source != Source::Value && !is_woven(span));
        suits.then(|| left.map(|span| span.len * span.times * along.scale).sum())
    }
}
