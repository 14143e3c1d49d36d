//! Pieces on the CPU that are narrower than a vector, as when channels are stacked, added or reordered.
//!
//! The copy engine takes one piece at a time, and would have to store each few bytes on their own.
//! Here each vector of the output is shuffled together from all the pieces that it holds, and stored once.

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{CopyPlan, Dims, Layout, Result};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u8x16};

use super::{Pieces, Source};
use axten_backend_cpu::prefetch;

const VECTOR: usize = 16;

/// The vectors in a cache line.
const PER_LINE: usize = 4;

/// The longest row. A block of [`BLOCK`] bytes then still holds several.
const LONGEST_ROW: usize = 512;

/// From this length a row is a unit by itself, whose last vector overlaps the one before.
const WHOLE_ROW: usize = 4 * VECTOR;

/// With fewer units, building the table costs more than it saves.
const LEAST_UNITS: usize = 128;

/// Each stitch runs over this much of the output before the next, with its shuffles in registers.
const BLOCK: usize = 8 << 10;

/// How many passes' shuffles and addresses fit in registers.
const MOST_PASSES: usize = 4;

/// In a shuffle, it gives a zero.
const NOTHING: u8 = 0xff;

/// An output of short rows that are all cut alike. They are written in units of a few rows.
pub(super) struct Weave<'a> {
    /// The inputs, and then the output.
    strands: Vec<Strand<'a>>,
    /// The extents of the outer axes, whose rows do not follow each other evenly in every strand.
    planes: &'a [usize],
    rows: usize,
    rows_in_unit: usize,
    stitches: Vec<Stitch>,
}

/// One tensor, with the width of its elements and the distance between its rows, in bytes.
struct Strand<'a> {
    first: *mut u8,
    layout: &'a Layout,
    width: isize,
    row_stride: isize,
    /// How often a unit loads from it or stores to it.
    uses: isize,
}

// SAFETY: the address is only a number here; whoever reads or writes through it says why that is sound.
unsafe impl Sync for Strand<'_> {}

/// One vector of a unit: a constant, with the bytes that each pass picks from a window of one strand.
struct Stitch {
    at: usize,
    /// Which of the output's uses it is.
    turn: isize,
    constant: [u8; VECTOR],
    passes: Dims<Pass>,
}

#[derive(Clone, Copy)]
struct Pass {
    strand: usize,
    /// Which of that strand's uses it is.
    turn: isize,
    window: isize,
    shuffle: [u8; VECTOR],
}

/// Where one byte of a unit comes from.
#[derive(Clone, Copy)]
enum Byte {
    Constant(u8),
    Input { strand: usize, offset: isize },
}

impl<'a> Weave<'a> {
    /// `None` if the output is not of this kind, or the copy engine would be as quick.
    pub fn of(pieces: &'a Pieces<'a>) -> Result<Option<Self>> {
        let (out, width) = (pieces.out, pieces.out.element_size());
        let Some(inner) = pieces.cuts.iter().map(|(axis, _)| *axis).min() else { return Ok(None) };
        let row = out.shape()[inner..].iter().product::<usize>() * width;
        let is_short = row <= LONGEST_ROW && out.numel() * width >= LEAST_UNITS * row.max(WHOLE_ROW);
        // One piece is the engine's own work, and so many inputs are mostly empty.
        if !is_short || pieces.spans.len() == pieces.cuts.len() || pieces.inputs.len() > LONGEST_ROW {
            return Ok(None);
        }
        let Some(last) = out.shape()[..inner].iter().rposition(|&extent| extent > 1) else { return Ok(None) };
        let mut strands = Vec::new();
        let inputs = pieces.inputs.iter().map(|input| (input.data_ptr(), input.layout()));
        for (first, layout) in inputs.chain([(out.data_ptr(), out.layout())]) {
            let (first, width) = (first?.as_ptr(), width as isize);
            strands.push(Strand {
                first,
                layout,
                width,
                row_stride: layout.strides()[last].wrapping_mul(width),
                uses: 0,
            });
        }
        let (mut outer, mut rows) = (last, out.shape()[last]);
        while let Some(axis) = outer.checked_sub(1)
            && (out.shape()[axis] == 1
                || strands.iter().all(|strand| strand.stride(axis) == strand.row_stride.wrapping_mul(rows as isize)))
        {
            (outer, rows) = (axis, rows * out.shape()[axis]);
        }
        // A unit is whole vectors of the output, and spans more than a vector of each input.
        let nearest = strands.iter().map(|strand| strand.row_stride.unsigned_abs()).min().unwrap_or(0).max(1);
        let even = if row < WHOLE_ROW { VECTOR >> (row | VECTOR).trailing_zeros() } else { 1 };
        let rows_in_unit = (2 * VECTOR).div_ceil(nearest).next_multiple_of(even);
        let is_worth_it = rows >= 4 * rows_in_unit && rows_in_unit * row <= 2 * LONGEST_ROW;
        if !is_worth_it || strands[pieces.inputs.len()].row_stride != row as isize {
            return Ok(None);
        }
        let mut weave = Self { strands, planes: &out.shape()[..outer], rows, rows_in_unit, stitches: Vec::new() };
        let Some(unit) = weave.unit(pieces, inner, row)? else { return Ok(None) };
        Ok(weave.stitch(&unit).map(|()| weave))
    }

    /// Each byte of the first unit, unless a row has gaps or an input's gaps may not be loaded.
    fn unit(&self, pieces: &Pieces<'_>, inner: usize, row: usize) -> Result<Option<Vec<Byte>>> {
        let (out, width) = (pieces.out, pieces.out.element_size());
        for input in pieces.inputs {
            if !input.memory()?.is_frozen() && !input.layout().is_dense() {
                return Ok(None);
            }
        }
        let mut bytes = vec![None; row];
        let ranges = out.shape().iter().enumerate().map(|(axis, &extent)| 0..if axis < inner { 1 } else { extent });
        pieces.for_each_plan(&ranges.collect::<Dims<_>>(), &mut |plan: &CopyPlan, source| {
            for (from, to) in plan.offsets() {
                let place = to.wrapping_sub(out.offset()).saturating_mul(width);
                for (index, byte) in bytes.iter_mut().skip(place).take(width).enumerate() {
                    *byte = Some(match source {
                        Source::Value => Byte::Constant(pieces.value[index]),
                        Source::Input(strand) => {
                            let element = from as isize - pieces.inputs[strand].offset() as isize;
                            Byte::Input { strand, offset: element * width as isize + index as isize }
                        }
                    });
                }
            }
            Ok(())
        })?;
        let in_row = |row: isize, byte| match byte {
            Byte::Input { strand, offset } => {
                Byte::Input { strand, offset: offset + row * self.strands[strand].row_stride }
            }
            constant => constant,
        };
        let rows = 0..self.rows_in_unit as isize;
        Ok(rows.flat_map(|row| bytes.iter().map(move |&byte| Some(in_row(row, byte?)))).collect())
    }

    /// Builds the table, unless the unit spans too little of an input, or takes too many passes.
    fn stitch(&mut self, unit: &[Byte]) -> Option<()> {
        // A window ends no later than the last byte that the unit needs, and starts no earlier than the first.
        let mut reaches = vec![(isize::MAX, isize::MIN); self.strands.len()];
        for byte in unit {
            if let &Byte::Input { strand, offset } = byte {
                reaches[strand] = (reaches[strand].0.min(offset), reaches[strand].1.max(offset + 1 - VECTOR as isize));
            }
        }
        for at in (0..unit.len()).step_by(VECTOR).map(|at| at.min(unit.len() - VECTOR)) {
            let (mut stitch, mut needed) = (Stitch { at, turn: 0, constant: [0; _], passes: Dims::new() }, Vec::new());
            for (lane, byte) in unit[at..][..VECTOR].iter().enumerate() {
                match *byte {
                    Byte::Constant(value) => stitch.constant[lane] = value,
                    Byte::Input { strand, offset } => needed.push((strand, offset, lane)),
                }
            }
            needed.sort_unstable();
            for (strand, offset, lane) in needed {
                if !stitch
                    .passes
                    .last()
                    .is_some_and(|pass| pass.strand == strand && offset - pass.window < VECTOR as isize)
                {
                    if stitch.passes.len() == MOST_PASSES {
                        let shuffle = std::array::from_fn(|lane| lane as u8);
                        let so_far = Pass { strand: self.strands.len() - 1, turn: 0, window: at as isize, shuffle };
                        let rest = Stitch { passes: [so_far].into_iter().collect(), ..stitch };
                        self.stitches.push(std::mem::replace(&mut stitch, rest));
                    }
                    let (first, last) = reaches[strand];
                    let window = (first <= last).then(|| offset.min(last))?;
                    stitch.passes.push(Pass { strand, turn: 0, window, shuffle: [NOTHING; _] });
                }
                let pass = stitch.passes.last_mut()?;
                pass.shuffle[lane] = (offset - pass.window) as u8;
            }
            self.stitches.push(stitch);
        }
        let out = self.strands.len() - 1;
        let mut take_turn = |strand: usize| {
            self.strands[strand].uses += 1;
            self.strands[strand].uses - 1
        };
        for stitch in &mut self.stitches {
            stitch.turn = take_turn(out);
            stitch.passes.iter_mut().for_each(|pass| pass.turn = take_turn(pass.strand));
        }
        // The engine takes about as long for a run as this does for two passes.
        let runs = unit.chunk_by(|&byte, &next| match (byte, next) {
            (Byte::Input { strand, offset }, Byte::Input { strand: same, offset: after }) => {
                (strand, offset + 1) == (same, after)
            }
            (byte, next) => matches!((byte, next), (Byte::Constant(_), Byte::Constant(_))),
        });
        (self.stitches.iter().map(|stitch| stitch.passes.len()).sum::<usize>() <= 2 * runs.count()).then_some(())
    }

    pub fn write(&self) {
        let out = self.strands.len() - 1;
        let unit = self.rows_in_unit * self.strands[out].row_stride as usize;
        let rows_in_block = (BLOCK / unit * self.rows_in_unit).min(self.rows);
        let (blocks, level) = (self.rows / rows_in_block, VectorLevel::current().simd());
        let count = blocks * self.planes.iter().product::<usize>();
        let bytes = self.strands[out].layout.numel() * self.strands[out].width as usize;
        // Reading the sources takes as long as writing the output.
        parallel::for_each_range(count, 2 * bytes, |range| {
            let mut starts: Dims<_> = self.strands.iter().map(|strand| strand.first).collect();
            for number in range.clone() {
                let block = number % blocks;
                if block == 0 || number == range.start {
                    starts
                        .iter_mut()
                        .zip(&self.strands)
                        .for_each(|(start, strand)| *start = strand.plane(self.planes, number / blocks));
                }
                // The last block takes the rows that are left, and its last unit overlaps the one before.
                let first = block * rows_in_block;
                let rows = if block + 1 == blocks { self.rows - first } else { rows_in_block };
                let (whole, overlapping) =
                    (rows / self.rows_in_unit, usize::from(!rows.is_multiple_of(self.rows_in_unit)));
                for (row, count) in [(first, whole), (first + rows - self.rows_in_unit, overlapping)] {
                    if count > 0 {
                        // SAFETY: these are rows of the output, and each block is given out once.
                        unsafe { dispatch!(level, simd => self.units(simd, &starts, row, count)) };
                    }
                }
            }
        });
    }

    /// Writes `count` units from `row` of the plane that begins at `starts`.
    #[inline(always)]
    unsafe fn units<S: Simd>(&self, simd: S, starts: &[*mut u8], row: usize, count: usize) {
        for stitch in &self.stitches {
            // SAFETY: the caller names units of the output.
            unsafe {
                match stitch.passes.len() {
                    0 => self.sew::<S, 0>(simd, stitch, starts, row, count),
                    1 => self.sew::<S, 1>(simd, stitch, starts, row, count),
                    2 => self.sew::<S, 2>(simd, stitch, starts, row, count),
                    3 => self.sew::<S, 3>(simd, stitch, starts, row, count),
                    _ => self.sew::<S, MOST_PASSES>(simd, stitch, starts, row, count),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn sew<S: Simd, const N: usize>(
        &self,
        simd: S,
        stitch: &Stitch,
        starts: &[*mut u8],
        row: usize,
        count: usize,
    ) {
        let cursor = |strand: usize, offset: isize, turn: isize| {
            let Strand { row_stride, uses, .. } = self.strands[strand];
            let (start, stride) =
                (starts[strand].wrapping_offset(row_stride * row as isize), row_stride * self.rows_in_unit as isize);
            let (count, ahead_stride) = (count as isize, stride * PER_LINE as isize / uses);
            let ahead = start.wrapping_offset(count * stride + turn * count * stride / uses);
            Cursor { at: start.wrapping_offset(offset), stride, ahead, ahead_stride }
        };
        let passes: &[Pass] = &stitch.passes[..N];
        let mut windows: [_; N] =
            std::array::from_fn(|nth| cursor(passes[nth].strand, passes[nth].window, passes[nth].turn));
        let shuffles: [_; N] = std::array::from_fn(|nth| passes[nth].shuffle);
        let (constant, mut out) = (stitch.constant, cursor(starts.len() - 1, stitch.at as isize, stitch.turn));
        for _ in 0..count / PER_LINE {
            windows.iter_mut().for_each(Cursor::look_ahead);
            out.look_ahead();
            for _ in 0..PER_LINE {
                // SAFETY: the caller names units of the output.
                unsafe { sew_one(simd, &mut windows, &shuffles, constant, &mut out) };
            }
        }
        for _ in 0..count % PER_LINE {
            // SAFETY: as above.
            unsafe { sew_one(simd, &mut windows, &shuffles, constant, &mut out) };
        }
    }
}

#[inline(always)]
unsafe fn sew_one<S: Simd, const N: usize>(
    simd: S,
    windows: &mut [Cursor; N],
    shuffles: &[[u8; VECTOR]; N],
    constant: [u8; VECTOR],
    out: &mut Cursor,
) {
    let mut vector = u8x16::load_array(simd, constant);
    for (window, &shuffle) in windows.iter_mut().zip(shuffles) {
        // SAFETY: a window lies between bytes that the unit needs, of an input whose gaps may be
        // loaded; or it is the vector that the stitch before this one stored.
        let window = u8x16::load_array(simd, unsafe { window.advance().read() });
        vector |= window.swizzle_dyn_precise(u8x16::load_array(simd, shuffle));
    }
    // SAFETY: the vector lies within the unit.
    unsafe { out.advance().write(vector.into()) };
}

/// One vector's place in each unit of a block in turn. Meanwhile it asks for its share of the next
/// block, so that memory is busy during every stitch and not just the first.
struct Cursor {
    at: *mut u8,
    stride: isize,
    ahead: *mut u8,
    ahead_stride: isize,
}

impl Cursor {
    #[inline(always)]
    fn look_ahead(&mut self) {
        prefetch(self.ahead);
        self.ahead = self.ahead.wrapping_offset(self.ahead_stride);
    }

    #[inline(always)]
    fn advance(&mut self) -> *mut [u8; VECTOR] {
        let here = self.at;
        self.at = here.wrapping_offset(self.stride);
        here.cast()
    }
}

impl Strand<'_> {
    fn stride(&self, axis: usize) -> isize {
        self.layout.strides()[axis].wrapping_mul(self.width)
    }

    /// Where the `nth` of `planes` begins.
    fn plane(&self, planes: &[usize], mut nth: usize) -> *mut u8 {
        planes.iter().enumerate().rev().fold(self.first, |start, (axis, &extent)| {
            let index = nth % extent;
            nth /= extent;
            start.wrapping_offset(self.stride(axis).wrapping_mul(index as isize))
        })
    }
}

#[cfg(test)]
mod tests {
    use axten_tensor_core::{DType, Device, Tensor};

    use super::super::slabs::Slabs;
    use super::super::{Span, assemble};
    use super::*;

    /// Which path takes a cat of `count` inputs of `shape` on their second axis.
    fn path(count: usize, [rows, len]: [usize; 2]) -> Result<&'static str> {
        let (x, mut taken) = (Tensor::zeros([rows, len], DType::U8)?, "");
        let spans = (0..count).map(|nth| Span { source: Source::Input(nth), ..Span::new(nth * len, len, 0, 1) });
        let describe = |pieces: &mut Pieces<'_>| {
            pieces.cut(1, spans);
            let other = if Slabs::of(pieces).is_some() { "slabs" } else { "whole" };
            taken = if Weave::of(pieces).is_ok_and(|weave| weave.is_some()) { "weave" } else { other };
        };
        let shape = [rows, count * len];
        // SAFETY: the spans cover the second axis, each with all of one input.
        unsafe {
            Tensor::build(shape, DType::U8, &Device::cpu()?, |all| assemble(&vec![x.view(); count], all, describe))?
        };
        Ok(taken)
    }

    #[test]
    fn each_path_is_taken() -> Result<()> {
        assert_eq!([path(3, [3001, 1])?, path(9, [1001, 1])?], ["weave"; 2]);
        assert_eq!([path(2, [3001, 200])?, path(1000, [1001, 1])?], ["slabs"; 2]);
        assert_eq!([path(2, [30, 1])?, path(2, [2, 1 << 20])?], ["whole"; 2]);
        Ok(())
    }
}
