//! Choosing which axes make a row, and which two of the others make a block of rows.
//!
//! A row has at least the last cut axis and those inside it. A longer row takes longer to list, but leaves longer
//! loops around it, and fills its shuffles better.

use axten_backend_cpu::weave::Row;

use super::grid::{Axis, Grid};
use super::{CACHE_LINE, CACHED, runs};
use crate::pieces::{Source, Span};

/// Listing a run and finding its stroke, while other threads would wait.
pub(super) const LISTING: usize = 50;

/// Starting a block, a stroke in it, and one of that stroke's loops.
const BLOCK: usize = 150;
const STROKE: usize = 50;
const LOOP: usize = 6;

/// Finding a weave: for any row, and for each byte of it.
const WEAVING: usize = 2500;
const WEAVING_BYTE: usize = 100;

/// The bytes that plain vector moves write in a cycle.
const BYTES_PER_CYCLE: usize = 24;

/// The bytes of a row that one stroke's worth of shuffling or of zipping writes, and that a stitch does, on average.
const SHUFFLED: usize = 12;
const ZIPPED: usize = 8;
const STITCHED: usize = 48;

/// The bytes over which a block may be spread, so that its neighbours find its lines in a core's own cache.
const SPREAD: usize = CACHED / 2;

/// Up to this size, lines that are met out of order are seldom far away.
const NEAR: usize = 4 * CACHED;

/// A loop of this length is as good as any longer one. A zip takes more rows at a time.
const LONG_LOOP: usize = 16;
const LONG_ZIP: usize = 64;

/// A block of longer rows is either short or leaves the nearest cache.
const LONG_ROW: usize = 1 << 10;

/// Rows that are a multiple of this apart crowd a few sets of the nearest cache.
const CROWDED: usize = 512;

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

    /// How many times as long a move takes because an outer loop comes back to the lines that it reads, which have left
    /// the nearest cache by then.
    fn scattering(self, grid: &Grid<'_>) -> usize {
        let comes_back = |(nth, axis): (usize, &Axis<'_>)| {
            nth != self.loops[0]
                && nth + 1 != self.outer
                && (1..CACHE_LINE).contains(&stride(grid, axis).unsigned_abs())
        };
        match self.is_thin() && grid.axes[..self.outer].iter().enumerate().any(comes_back) {
            false => 1,
            true if self.rows * self.bytes <= NEAR => 3,
            true => 8,
        }
    }

    fn is_thin(self) -> bool {
        2 * self.bytes < self.runs * CACHE_LINE
    }

    fn with_costs(mut self, grid: &Grid<'_>) -> Self {
        let (Self { outer, rows, bytes, runs, .. }, inputs) = (self, grid.inputs.len());
        let [(first, alongs), (second, acrosses)] = self.longest_loops(grid);
        self.loops = [first, second];
        let ([along, across], is_in_order) = (self.block(grid), first + 1 >= outer);
        let sheets = rows / (along.len * across.len);
        let (lines, blocks) = (sheets * alongs * across.len, sheets * alongs * acrosses);
        let loops = lines.min(sheets * acrosses * along.len);

        let (step, scattering) = (stride(grid, along).unsigned_abs(), self.scattering(grid));
        let crowds = |step: usize| step != 0 && step.is_multiple_of(CROWDED);
        let is_crowded = bytes > LONG_ROW || crowds(step) || crowds(along.dst.unsigned_abs());
        self.wait = scattering.max(1 + usize::from(is_crowded && self.is_thin()));

        // How many bytes of an input lie around each one that is needed.
        let spread = (stride(grid, &grid.axes[grid.axes.len() - 1]).unsigned_abs() / grid.width).clamp(1, 16);
        let is_zipped = is_in_order && along.len >= alongs * LONG_ZIP && runs > 2 && bytes.div_ceil(runs) == step;
        let is_zipped = is_zipped && matches!(step, 1 | 2 | 4 | 8);
        let strokes = runs.min(match inputs {
            _ if is_zipped => (1 + bytes / ZIPPED).max(2),
            1 => (1 + bytes * spread / SHUFFLED).max(if bytes.is_power_of_two() { 1 } else { 2 }),
            _ => runs,
        });
        let disorder = if is_in_order || rows * bytes <= NEAR { 0 } else { bytes / BYTES_PER_CYCLE };
        let row = (self.wait * strokes * 3 / 2).max(bytes / BYTES_PER_CYCLE) + disorder;
        self.by_strokes = runs * LISTING + blocks * (BLOCK + strokes * STROKE) + loops * strokes * LOOP + rows * row;

        self.by_weave = self.left_by_weave(grid, along).map_or(usize::MAX, |left| {
            // Each store takes a window for each input that it meets, and more if they are spread.
            let windows = if is_zipped { runs } else { (1 + 16 * runs / bytes).min(inputs) * spread };
            let sewing = scattering * rows * bytes * (1 + windows.min(1 + 16 / grid.width)) / 32;
            let stitches = 1 + bytes / STITCHED;
            let starting = blocks * (BLOCK + stitches * 2 * STROKE) + lines * stitches * 4 * LOOP;
            WEAVING + bytes * WEAVING_BYTE + starting + sewing + rows / along.len * left * row
        });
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

/// For costs, the first input that has elements stands for all.
fn stride(grid: &Grid<'_>, axis: &Axis<'_>) -> isize {
    grid.stride(grid.inputs.iter().find(|input| !input.first.is_null()).unwrap_or(&grid.inputs[0]), axis)
}
