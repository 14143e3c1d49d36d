//! Kernels for a few rows, which read `b` once, where it lies and in its own dtype.
//!
//! A library packs `b` first, and with few rows that takes longer than the arithmetic.
//!
//! They read several far-apart places of `b` in step. The processor prefetches each such stream, and
//! together they draw a third more from memory than one does with any prefetch instructions.

use std::iter::StepBy;
use std::ops::Range;

use axten_tensor_core::DType;
use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;

use super::Block;
use super::load::{Load, at_level, with_type};
use super::matrix::Matrix;
use super::method::GROUP;

/// The rows of `b` that `sums` reads in step. They may share a set of the first cache, which has eight ways.
const BAND: usize = 8;

/// Runs `$kernel` on each group of rows, with the columns that so many rows leave registers for.
macro_rules! for_rows {
    ($block:ident, $kernel:ident, $($rows:literal => $columns:literal),*) => {
        with_type!($block.b.dtype, T => for first in (0..$block.a.shape[0]).step_by(GROUP) {
            match $block.a.shape[0] - first {
                $($rows => at_level!($block.level, simd => $kernel::<_, T, $rows, $columns>(simd, $block, first)),)*
                _ => at_level!($block.level, simd => $kernel::<_, T, GROUP, 2>(simd, $block, first)),
            }
        })
    };
}

/// Each output is the dot product of a row and a column.
///
/// # Safety
///
/// As for [`Block`]. The rows of `a` and the columns of `b` are contiguous.
pub(super) unsafe fn dots(block: &Block) {
    // SAFETY: the caller promises it.
    unsafe { for_rows!(block, dot_rows, 1 => 8, 2 => 4, 3 => 4) }
}

/// Each row of the output is a weighted sum of the rows of `b`.
///
/// # Safety
///
/// As for [`Block`]. The rows of `b` and of the output are contiguous.
pub(super) unsafe fn sums(block: &Block) {
    // SAFETY: the caller promises it.
    unsafe { for_rows!(block, sum_rows, 1 => 4, 2 => 4, 3 => 2) }
}

/// `N` whole products, whose matrices lie `apart` elements from each other, one multiply-add at a time. They share
/// the loops, which are so short that they would take longer than the arithmetic.
///
/// # Safety
///
/// Each `a` and `b` may be read, each `out` is this thread's alone, and all have the dtype of `T`.
#[inline(always)]
pub(super) unsafe fn scalars<T: SimdFloatElement, const N: usize>([a, b, out]: &[Matrix; 3], apart: [isize; 3]) {
    for row in 0..out.shape[0] {
        for column in 0..out.shape[1] {
            let mut sums = [T::default(); N];
            // SAFETY: every index is within the shapes.
            unsafe {
                for at in 0..a.shape[1] {
                    let (a, b) = (a.at::<T>(row, at), b.at::<T>(at, column));
                    for (product, sum) in (0..).zip(&mut sums) {
                        *sum += *a.offset(product * apart[0]) * *b.offset(product * apart[1]);
                    }
                }
                for (product, sum) in (0..).zip(sums) {
                    out.at::<T>(row, column).offset(product * apart[2]).write(sum);
                }
            }
        }
    }
}

/// How many of `lines` lie between streams. It is odd, so that fewer streams share a set of the first cache.
#[inline(always)]
fn spacing(lines: usize, streams: usize) -> usize {
    lines.div_ceil(streams) | 1
}

/// `R` rows from `first`, against `C` columns at a time.
#[inline(always)]
unsafe fn dot_rows<S: Simd, T: Load, const R: usize, const C: usize>(simd: S, block: &Block, first: usize) {
    let Block { a, b, out, adds, .. } = *block;
    let ([depth, width], lanes) = (b.shape, T::Vector::<S>::LEN);
    let whole = depth - depth % lanes;
    let apart = spacing(width, C);
    let rows: [*mut T::Wide; R] = std::array::from_fn(|row| a.at(first + row, 0));
    for start in 0..apart {
        // Past the end, the last column is computed again and not stored.
        let columns: [*mut T; C] = std::array::from_fn(|column| b.at(0, (start + column * apart).min(width - 1)));
        let mut sums = [[T::Vector::splat(simd, T::Wide::default()); C]; R];
        // SAFETY: every index is within the shapes, and the output is read only if it adds.
        unsafe {
            for at in (0..whole).step_by(lanes) {
                for column in 0..C {
                    let weights = T::load(simd, columns[column].add(at));
                    for row in 0..R {
                        sums[row][column] = T::load_wide(simd, rows[row].add(at)).mul_add(weights, sums[row][column]);
                    }
                }
            }
            let mut totals = [[T::Wide::default(); C]; R];
            for column in 0..C {
                for row in 0..R {
                    totals[row][column] = sums[row][column].reduce_sum();
                }
            }
            for column in (0..C).take_while(|column| start + column * apart < width) {
                for row in 0..R {
                    let (out, mut total) =
                        (out.at::<T::Wide>(first + row, start + column * apart), totals[row][column]);
                    for at in whole..depth {
                        total += *rows[row].add(at) * (*columns[column].add(at)).widen();
                    }
                    out.write(if adds { *out + total } else { total });
                }
            }
        }
    }
}

/// `R` rows from `first`, `V` vectors at a time. It sweeps a band of rows of `b` from left to right.
#[inline(always)]
unsafe fn sum_rows<S: Simd, T: Load, const R: usize, const V: usize>(simd: S, block: &Block, first: usize) {
    let Block { a, b, out, adds, .. } = *block;
    let ([depth, width], lanes) = (b.shape, T::Vector::<S>::LEN);
    let apart = spacing(depth, BAND);
    for top in 0..apart {
        let (band, adds, mut start) = ((top..depth).step_by(apart), adds || top > 0, 0);
        // SAFETY: every index is within the shapes, and the output is read only once it is written.
        unsafe {
            while start + V * lanes <= width {
                sum_tile::<S, T, R, V>(simd, block, [first, start], band.clone(), adds);
                start += V * lanes;
            }
            while start + lanes <= width {
                sum_tile::<S, T, R, 1>(simd, block, [first, start], band.clone(), adds);
                start += lanes;
            }
            for column in start..width {
                let mut sums = [T::Wide::default(); R];
                for at in band.clone() {
                    let weight = (*b.at::<T>(at, column)).widen();
                    for (row, sum) in sums.iter_mut().enumerate() {
                        *sum += *a.at::<T::Wide>(first + row, at) * weight;
                    }
                }
                for (row, sum) in sums.into_iter().enumerate() {
                    let out = out.at::<T::Wide>(first + row, column);
                    out.write(if adds { *out + sum } else { sum });
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn sum_tile<S: Simd, T: Load, const R: usize, const V: usize>(
    simd: S,
    Block { a, b, out, .. }: &Block,
    [first, start]: [usize; 2],
    band: StepBy<Range<usize>>,
    adds: bool,
) {
    let lanes = T::Vector::<S>::LEN;
    let mut sums = [[T::Vector::splat(simd, T::Wide::default()); V]; R];
    // SAFETY: the caller names a tile within the shapes.
    unsafe {
        for at in band {
            for vector in 0..V {
                let weights = T::load(simd, b.at::<T>(at, 0).add(start + vector * lanes));
                for (row, sums) in sums.iter_mut().enumerate() {
                    sums[vector] =
                        T::Vector::splat(simd, *a.at::<T::Wide>(first + row, at)).mul_add(weights, sums[vector]);
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                let out = out.at::<T::Wide>(first + row, 0).add(start + vector * lanes);
                T::store(if adds { sum + T::load_wide(simd, out) } else { sum }, out);
            }
        }
    }
}
