//! Writing an output row by row, in its own order, on threads that share its bytes evenly.

use std::ops::Range;

use axten_backend_cpu::parallel;
use axten_backend_cpu::weave::{Row, Run, Strand, Strokes, Supply, Weave};
use axten_tensor_core::SmallVec;

use super::grid::{Axis, Grid, Input};
use super::split::{MOST_WOVEN, Split};
use super::{Method, runs};
use crate::pieces::{Source, Span};

/// With fewer rows than this, threads share them at any multiple of [`GRAIN`] bytes.
const MANY_ROWS: usize = 64;
const GRAIN: usize = 256;

/// The bytes that could be written in a cycle of a row's work, beside its own.
const WORK_PER_CYCLE: usize = 8;

/// The loops around a row, and what writes it.
struct Rows<'a> {
    grid: &'a Grid<'a>,
    split: Split,
    /// The bytes that one index of each outer axis writes.
    sizes: SmallVec<usize, 8>,
    strokes: &'a Strokes<'a>,
    weave: Option<&'a Weave>,
}

/// Where one thread is.
struct Walk {
    /// The indices of the block's rows, and of its planes.
    block: [Span; 2],
    /// The index in the inputs on each outer axis.
    from: SmallVec<usize, 8>,
    /// On the heap, a few would share a cache line with what the other threads read.
    strands: SmallVec<Strand, 32>,
}

/// Writes all of the output, unless that would cost more than `most` cycles or the processor has no byte shuffles.
///
/// # Safety
///
/// The split is the grid's. Nothing else reaches the output.
pub(super) unsafe fn write(grid: &Grid<'_>, split: Split, most: usize) -> Option<Method> {
    (split.cost() <= most).then_some(())?;
    let ([along, _], runs) = (split.block(grid), &mut runs::list(grid, split.outer, split.runs));
    let supply = |input: &Input| Supply { step: grid.stride(input, along), end: input.end };
    let supplies: Vec<_> = grid.inputs.iter().map(supply).collect();
    let strokes = &Strokes::new(runs, &grid.pieces.value[..grid.width], &supplies, along.dst)?;
    let (cycles, weave) = (strokes.cycles(), &mut Weave::default());
    // A few inputs can be woven in one pass, which is worth some instructions more.
    let budget = 2 * cycles + if grid.inputs.len() <= 4 { 6 } else { 0 };
    let is_woven =
        split.by_weave < split.by_strokes.min(split.rows * cycles * 3 / 2) && design(weave, grid, split, runs, budget);
    if !is_woven && split.rows * cycles * split.wait > most {
        return None;
    }

    let rows = &mut Rows { grid, split, sizes: SmallVec::new(), strokes, weave: is_woven.then_some(weave) };
    let mut bytes = split.bytes;
    for axis in grid.axes[..split.outer].iter().rev() {
        rows.sizes.push(bytes);
        bytes *= axis.len;
    }
    rows.sizes.reverse();
    let (rows, grain) = (&*rows, if split.rows < MANY_ROWS { GRAIN } else { split.bytes });
    let work = bytes + WORK_PER_CYCLE * if is_woven { split.by_weave } else { split.rows * cycles };
    parallel::for_each_range(bytes.div_ceil(grain), work, move |grains| {
        let walk = &mut Walk { block: [Span::unmoved(&(0..1)); 2], from: SmallVec::new(), strands: SmallVec::new() };
        walk.strands.reserve(grid.inputs.len());
        walk.strands.extend(grid.inputs.iter().map(|input| Strand { first: input.first, plane: 0 }));
        walk.from.extend(rows.sizes.iter().map(|_| 0));
        // SAFETY: each grain is given out once.
        unsafe { rows.write(0, grains.start * grain..bytes.min(grains.end * grain), grid.out, false, walk) }
    });
    Some(if is_woven { Method::Weave } else { Method::Strokes })
}

/// Sets `weave` for a row of `runs`, and returns whether it takes at most `budget` instructions for each.
fn design(weave: &mut Weave, grid: &Grid<'_>, split: Split, runs: &[Run], budget: usize) -> bool {
    let ([along, _], width) = (split.block(grid), grid.width);
    let mut elements = Vec::with_capacity(split.bytes / width);
    for &Run { input, from, len, .. } in runs {
        let element = |byte: usize| (input != Run::CONSTANT).then_some((input, from + byte as isize));
        elements.extend((0..len).step_by(width).map(element));
    }
    let steps = &mut SmallVec::<_, MOST_WOVEN>::new();
    steps.extend(grid.inputs.iter().map(|input| grid.stride(input, along)));
    let row = Row { width, elements: &elements, constant: grid.pieces.value, steps, lines: &[0] };
    weave.set(&row, [split.rows / along.len, along.len], budget)
}

impl Rows<'_> {
    /// Writes some of the `bytes` that the axes from `depth` on make at `out`. Those before stand as in `walk`.
    unsafe fn write(&self, depth: usize, bytes: Range<usize>, out: *mut u8, is_constant: bool, walk: &mut Walk) {
        let Some(&size) = self.sizes.get(depth) else {
            // SAFETY: the caller's promise carries over.
            return unsafe { self.write_block(bytes, out, is_constant, walk) };
        };
        let (axis, role) = (&self.grid.axes[depth], self.split.loops.iter().position(|&axis| axis == depth));
        let most = if role.is_some() { self.split.most_in_block(depth, size) } else { 1 };
        for (indices, within) in parts(bytes, axis.len, size).into_iter().filter(|(indices, _)| !indices.is_empty()) {
            axis.for_each_stretch(indices, |mut left| {
                while left.len > 0 {
                    let len = left.len.min(most);
                    walk.from[depth] = left.from;
                    if let Some(role) = role {
                        walk.block[role] = Span { len, ..left };
                    }
                    let out = out.wrapping_offset(axis.dst * left.start as isize);
                    // SAFETY: these are some of the caller's bytes.
                    unsafe {
                        self.write(depth + 1, within.clone(), out, is_constant || left.source == Source::Value, walk)
                    };
                    (left.start, left.len) = (left.start + len, left.len - len);
                    left.from = left.from.wrapping_add_signed(len as isize * left.step);
                }
            });
        }
    }

    /// Writes the block that `walk` names. Unless its rows are `within` whole, there is only one.
    #[inline(always)]
    unsafe fn write_block(&self, within: Range<usize>, out: *mut u8, is_constant: bool, walk: &mut Walk) {
        let (Self { grid, split, .. }, Walk { block: [rows, planes], from, strands }) = (self, walk);
        let axes = &grid.axes[..split.outer];
        let across = axes.get(split.loops[1]).unwrap_or(&Axis::ONCE);
        let (mut layout, mut offset, mut plane) = (usize::MAX, 0, 0);
        let strands = if is_constant { &mut [] } else { &mut strands[..] };
        for (strand, input) in strands.iter_mut().zip(&grid.inputs) {
            if input.layout != layout {
                offset = axes.iter().zip(&*from).map(|(axis, &from)| grid.stride(input, axis) * from as isize).sum();
                (layout, plane) = (input.layout, grid.stride(input, across) * planes.step);
            }
            *strand = Strand { first: input.first.wrapping_offset(offset), plane };
        }
        let out = Strand { first: out, plane: across.dst };
        // SAFETY: the spans stay within the inputs, whose gaps may be loaded if there is a weave.
        unsafe {
            match self.weave {
                _ if within.len() < split.bytes => self.strokes.write_part(strands, out, within),
                Some(weave) if !is_constant && rows.step == 1 && rows.len >= weave.least_rows() => {
                    weave.write(strands, out, rows.len, planes.len)
                }
                _ => self.strokes.write(strands, rows.step, out, rows.len, planes.len),
            }
        }
    }
}

/// Some of the `bytes` of `len` indices that have `size` each, as indices and the bytes within each: the end of one,
/// whole ones, and the start of another.
#[inline(always)]
fn parts(bytes: Range<usize>, len: usize, size: usize) -> [(Range<usize>, Range<usize>); 3] {
    const NONE: (Range<usize>, Range<usize>) = (0..0, 0..0);
    if bytes.len() == len * size {
        return [(0..len, 0..size), NONE, NONE];
    }
    let [(first, head), (last, tail)] = [bytes.start, bytes.end].map(|byte| (byte / size, byte % size));
    if first == last {
        return [(first..first + 1, head..tail), NONE, NONE];
    }
    let whole = first + usize::from(head > 0);
    [(first..whole, head..size), (whole..last, 0..size), (last..last + usize::from(tail > 0), 0..tail)]
}
