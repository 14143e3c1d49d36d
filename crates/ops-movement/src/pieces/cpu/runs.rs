//! The runs of a row: its bytes that are contiguous both in the output and in one input.

use axten_backend_cpu::weave::Run;

use super::grid::{Axis, Grid, Input};
use crate::pieces::{Source, Span};

/// How many runs the axes from the last `cut` on make.
pub(super) fn count(grid: &Grid<'_>, cut: usize) -> usize {
    let (cut, inner) = (&grid.axes[cut], &grid.axes[cut + 1..]);
    let count = |span: &Span| {
        let Source::Input(input) = span.source else { return span.times };
        let (loops, len) = tail(grid, inner, &grid.inputs[input]);
        let is_one = loops.is_empty() && grid.stride(&grid.inputs[input], cut) * span.step == len as isize;
        loops.iter().fold(span.times * if is_one { 1 } else { span.len }, |count, axis| count * axis.len)
    };
    cut.spans.iter().map(count).sum()
}

/// Lists the runs that the axes from `outer` on make, of which there are up to `count`.
pub(super) fn list(grid: &Grid<'_>, outer: usize, count: usize) -> Vec<Run> {
    let (last, mut runs) = (grid.last_cut(), Vec::with_capacity(count));
    let (cut, inner) = (&grid.axes[last], &grid.axes[last + 1..]);
    let pitch = inner.iter().fold(grid.width, |bytes, axis| bytes * axis.len);
    cut.for_each_stretch(0..cut.len, |span| {
        let Source::Input(input) = span.source else { return runs.push(constant(&span, pitch)) };
        let own = &grid.inputs[input];
        let ((loops, len), stride, first) = (tail(grid, inner, own), grid.stride(own, cut), runs.len());
        let run = Run { input, from: stride * span.from as isize, to: span.start * pitch, len };
        if loops.is_empty() && (span.len == 1 || stride * span.step == len as isize) {
            return runs.push(Run { len: len * span.len, ..run });
        }
        runs.push(run);
        let loops = loops.iter().rev().map(|axis| (axis.len, grid.stride(own, axis), axis.dst as usize));
        for (times, src, dst) in loops.chain([(span.len, stride * span.step, pitch)]) {
            for nth in first..first + (runs.len() - first) * (times - 1) {
                runs.push(Run { from: runs[nth].from + src, to: runs[nth].to + dst, ..runs[nth] });
            }
        }
    });
    for axis in grid.axes[outer..last].iter().rev() {
        let (inner, pitch) = (std::mem::replace(&mut runs, Vec::with_capacity(count)), axis.dst as usize);
        let stride = |run: &Run| grid.inputs.get(run.input).map_or(0, |input| grid.stride(input, axis));
        axis.for_each_stretch(0..axis.len, |span| {
            if span.source == Source::Value {
                return runs.push(constant(&span, pitch));
            }
            for index in 0..span.len {
                let (from, to) = (span.from as isize + index as isize * span.step, (span.start + index) * pitch);
                let moved = |run: &Run| Run { from: run.from + from * stride(run), to: run.to + to, ..*run };
                runs.extend(inner.iter().map(moved));
            }
        });
    }
    runs
}

fn constant(span: &Span, pitch: usize) -> Run {
    Run { input: Run::CONSTANT, from: 0, to: span.start * pitch, len: span.len * pitch }
}

/// How one input lies on the innermost axes: as some of their `loops` around a run of so many bytes.
#[inline(always)]
fn tail<'a, 'b>(grid: &Grid<'_>, mut loops: &'a [Axis<'b>], input: &Input) -> (&'a [Axis<'b>], usize) {
    let mut len = grid.width;
    while let [outer @ .., axis] = loops
        && grid.stride(input, axis) == len as isize
    {
        (loops, len) = (outer, len * axis.len);
    }
    (loops, len)
}
