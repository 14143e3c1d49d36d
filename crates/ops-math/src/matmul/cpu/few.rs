//! Kernels for a few rows, which read `b` once, where it lies and in its own dtype.
//!
//! A library packs `b` first, and with few rows that takes longer than the arithmetic.

use std::ops::Range;

use axten_tensor_core::{DType, bf16, f16};
use fearless_simd::prelude::*;

use super::Block;
use super::load::{Load, prefetch};

/// The most rows whose sums fit the registers together.
const GROUP: usize = 4;

/// How many bytes ahead `b` is prefetched: about what memory delivers during its latency.
const AHEAD: usize = 4096;

/// Runs `$body` with the type of `$dtype` and a vector level. Only levels that differ for 32-byte vectors are built.
macro_rules! for_rows {
    ($block:ident, $kernel:ident, $($rows:literal => $columns:literal),*) => {{
        unsafe fn typed<T: Load>(block: &Block) {
            #[inline(always)]
            unsafe fn at_level<S: Simd, T: Load>(simd: S, block: &Block) {
                for first in (0..block.a.shape[0]).step_by(GROUP) {
                    // SAFETY: these rows exist, and the caller's promise is the kernel's.
                    unsafe {
                        match block.a.shape[0] - first {
                            $($rows => simd.vectorize(#[inline(always)] || $kernel::<S, T, $rows, $columns>(simd, block, first)),)*
                            _ => simd.vectorize(#[inline(always)] || $kernel::<S, T, GROUP, 2>(simd, block, first)),
                        }
                    }
                }
            }
            // SAFETY: the caller's promise carries over.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                match (block.level.as_avx2(), block.level.as_sse2()) {
                    (Some(simd), _) => at_level::<_, T>(simd, block),
                    (_, simd) => at_level::<_, T>(simd.expect("every x86-64 has SSE2"), block),
                }
                #[cfg(not(target_arch = "x86_64"))]
                fearless_simd::dispatch!(block.level, simd => at_level::<_, T>(simd, block))
            }
        }
        match $block.b.dtype {
            DType::F16 => typed::<f16>($block),
            DType::BF16 => typed::<bf16>($block),
            DType::F32 => typed::<f32>($block),
            _ => typed::<f64>($block),
        }
    }};
}

/// Each output is the dot product of a row and a column.
///
/// # Safety
///
/// As for [`Block`]. The rows of `a` and the columns of `b` are contiguous.
pub(super) unsafe fn dots(block: &Block) {
    // SAFETY: the caller promises it.
    unsafe { for_rows!(block, dot_rows, 1 => 4, 2 => 4, 3 => 3) }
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

/// `R` rows from `first`, against `C` columns at a time.
#[inline(always)]
unsafe fn dot_rows<S: Simd, T: Load, const R: usize, const C: usize>(simd: S, block: &Block, first: usize) {
    let Block { a, b, out, adds, .. } = *block;
    let ([depth, width], lanes) = (b.shape, T::Vector::<S>::LEN);
    let whole = depth - depth % lanes;
    let ahead = b.strides[1].wrapping_mul((AHEAD / (depth * size_of::<T>())).max(C) as isize);
    let rows: [*mut T::Wide; R] = std::array::from_fn(|row| a.at(first + row, 0));
    for start in (0..width).step_by(C) {
        // Past the end, the last column is computed again and not stored.
        let columns: [*mut T; C] = std::array::from_fn(|column| b.at(0, (start + column).min(width - 1)));
        let mut sums = [[T::Vector::splat(simd, T::Wide::default()); C]; R];
        // SAFETY: every index is within the shapes, and the output is read only if it adds.
        unsafe {
            for at in (0..whole).step_by(lanes) {
                for column in 0..C {
                    prefetch(columns[column].add(at).wrapping_offset(ahead));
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
            for column in 0..C.min(width - start) {
                for row in 0..R {
                    let (out, mut total) = (out.at::<T::Wide>(first + row, start + column), totals[row][column]);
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
    // Rows that are far apart may share a set of the first cache, which has eight ways.
    let band = (AHEAD / (width * size_of::<T>())).max(8);
    for top in (0..depth).step_by(band) {
        let (band, adds, mut start) = (top..depth.min(top + band), adds || top > 0, 0);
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
    band: Range<usize>,
    adds: bool,
) {
    let (lanes, ahead) = (T::Vector::<S>::LEN, b.strides[0].wrapping_mul(band.len() as isize));
    let mut sums = [[T::Vector::splat(simd, T::Wide::default()); V]; R];
    // SAFETY: the caller names a tile within the shapes.
    unsafe {
        for at in band {
            for vector in 0..V {
                let from = b.at::<T>(at, 0).add(start + vector * lanes);
                if (vector * lanes * size_of::<T>()).is_multiple_of(64) {
                    prefetch(from.wrapping_offset(ahead));
                }
                let weights = T::load(simd, from);
                for (row, sums) in sums.iter_mut().enumerate() {
                    sums[vector] =
                        T::Vector::splat(simd, *a.at::<T::Wide>(first + row, at)).mul_add(weights, sums[vector]);
                }
            }
        }
        for (row, sums) in sums.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                let out = out.at::<T::Wide>(first + row, 0).add(start + vector * lanes);
                let sum = if adds { sum + T::load_wide(simd, out) } else { sum };
                out.copy_from_nonoverlapping(sum.as_slice().as_ptr(), lanes);
            }
        }
    }
}
