//! A kernel for many rows, where the library is slow: `b` is narrow, transposed or in half floats.
//!
//! A *panel* of `b`, two vectors wide, is converted and packed in one step. It then stays in the cache while
//! all the rows of `a` pass by, where they lie.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use axten_backend_cpu::prefetch;
use axten_tensor_core::DType;
use fearless_simd::prelude::*;

use super::load::{Load, at_level, with_type};
use super::matrix::Matrix;
use super::{Block, Cut};

/// The rows of a tile, and the vectors in each. Its sums take twelve of AVX2's sixteen registers.
const HEIGHT: usize = 6;
const VECTORS: usize = 2;

/// The bytes of a panel's row, and of a cache line.
const LINE: usize = 64;

/// The most rows of a panel, which is on the stack. Long sums gain more than leaving the first cache loses.
const DEPTH: usize = 768;

#[repr(align(64))]
struct Panel(#[expect(dead_code, reason = "it is reached by pointer")] [[u8; LINE]; DEPTH]);

/// # Safety
///
/// As for [`Block`]. The rows of the output are contiguous.
pub(super) unsafe fn panels(block: &Block) {
    let Block { a, b, out, adds, level } = *block;
    let mut panel = MaybeUninit::<Panel>::uninit();
    let (data, width) = (NonNull::from(&mut panel).cast(), LINE >> a.dtype.size().ilog2());
    let ([depth, columns], rows) = (b.shape, 0..a.shape[0]);
    let down = if depth <= DEPTH {
        Cut::whole(depth)
    } else {
        Cut::new(depth, depth.div_ceil(depth.div_ceil(DEPTH)).next_multiple_of(8))
    };
    for part in (0..down.count).map(|part| down.piece(part)) {
        let piece = |left: usize| left..columns.min(left + width);
        let mut left = 0;
        while left < columns {
            // SAFETY: the pieces are within the matrices, and the first part writes what the others add to.
            unsafe {
                let (own, next) = (piece(left), piece(left + width));
                let (source, next) = (b.block(&part, &own), (!next.is_empty()).then(|| b.block(&part, &next)));
                with_type!(b.dtype, T => at_level!(level, simd => pack::<_, T>(simd, &source, data.as_ptr())));
                let b = Matrix { data, dtype: a.dtype, shape: source.shape, strides: [width as isize, 1] };
                let (a, out) = (a.block(&rows, &part), out.block(&rows, &own));
                let block = &Block { a, b, out, adds: adds || part.start > 0, level };
                match a.dtype {
                    DType::F32 => at_level!(level, simd => sweep::<_, f32>(simd, block, next)),
                    _ => at_level!(level, simd => sweep::<_, f64>(simd, block, next)),
                }
            }
            left += width;
        }
    }
}

/// Writes whole rows of a panel. Past the end of a narrow `b`, they repeat its last column.
#[inline(always)]
unsafe fn pack<S: Simd, T: Load>(simd: S, b: &Matrix, panel: *mut u8) {
    let (b, panel, lanes) = (*b, panel.cast::<T::Wide>(), T::Vector::<S>::LEN);
    let ([depth, columns], width) = (b.shape, VECTORS * lanes);
    let mut done = 0;
    // SAFETY: every index is within `b`, and the panel has room for its depth.
    unsafe {
        if b.strides[1] == 1 && columns == width {
            for row in 0..depth {
                for left in [0, lanes] {
                    T::store(T::load(simd, b.at::<T>(row, 0).add(left)), panel.add(row * width + left));
                }
            }
            return;
        }
        if b.strides[0] == 1 {
            done = depth - depth % lanes;
            for left in [0, lanes] {
                let starts: [*mut T; 8] = std::array::from_fn(|lane| b.at(0, (left + lane).min(columns - 1)));
                for top in (0..done).step_by(lanes) {
                    let mut square = [T::Vector::splat(simd, T::Wide::default()); 8];
                    for lane in 0..lanes {
                        square[lane] = T::load(simd, starts[lane].add(top));
                    }
                    // These rounds transpose it.
                    for _ in 0..lanes.ilog2() {
                        let before = square;
                        for pair in 0..lanes / 2 {
                            (square[2 * pair], square[2 * pair + 1]) =
                                before[pair].interleave(before[pair + lanes / 2]);
                        }
                    }
                    for (row, &vector) in square[..lanes].iter().enumerate() {
                        T::store(vector, panel.add((top + row) * width + left));
                    }
                }
            }
        }
        for row in done..depth {
            for column in 0..width {
                panel.add(row * width + column).write((*b.at::<T>(row, column.min(columns - 1))).widen());
            }
        }
    }
}

/// Runs a block whose `b` is a panel. Meanwhile it asks for `next`, a little with each tile.
#[inline(always)]
unsafe fn sweep<S: Simd, T: Load<Wide = T>>(simd: S, block: &Block, next: Option<Matrix>) {
    let Block { a, b, out, adds, .. } = *block;
    let ([rows, columns], lanes) = (out.shape, T::Vector::<S>::LEN);
    let next =
        next.map_or(Matrix { shape: [0; 2], ..b }, |next| if next.is_row_major() { next } else { next.transposed() });
    let (size, mut asked) = (next.dtype.size(), 0);
    let per_tile = if next.shape[0] == 0 { 0 } else { next.shape[0].div_ceil(rows.div_ceil(HEIGHT)) };
    for top in (0..rows).step_by(HEIGHT) {
        for line in asked..next.shape[0].min(asked + per_tile) {
            let start = next.data.as_ptr().wrapping_offset(line as isize * next.strides[0] * size as isize);
            (0..=next.shape[1] * size / LINE).for_each(|step| prefetch(start.wrapping_add(step * LINE)));
        }
        asked += per_tile;
        // Past the end, the last row is computed again and not stored.
        let starts: [*mut T; HEIGHT] = std::array::from_fn(|row| a.at((top + row).min(rows - 1), 0));
        let mut sums = [[T::Vector::splat(simd, T::default()); VECTORS]; HEIGHT];
        (0..HEIGHT).for_each(|row| prefetch(out.at::<T>(top + row, 0).cast()));
        // SAFETY: every index is within the shapes or the panel, and the output is read only if it adds.
        unsafe {
            for at in 0..a.shape[1] {
                let line = b.data.as_ptr().cast::<T>().add(at * VECTORS * lanes);
                let weights = [T::load(simd, line), T::load(simd, line.add(lanes))];
                for row in 0..HEIGHT {
                    let factor = T::Vector::splat(simd, *starts[row].offset(at as isize * a.strides[1]));
                    for vector in 0..VECTORS {
                        sums[row][vector] = factor.mul_add(weights[vector], sums[row][vector]);
                    }
                }
            }
            if columns == VECTORS * lanes && top + HEIGHT <= rows {
                for (row, sums) in sums.iter().enumerate() {
                    for (vector, &sum) in sums.iter().enumerate() {
                        let out = out.at::<T>(top + row, 0).add(vector * lanes);
                        T::store(if adds { sum + T::load(simd, out) } else { sum }, out);
                    }
                }
            } else {
                // Indexing the sums themselves would keep them out of the registers.
                let spilled = std::hint::black_box(sums);
                for (row, sums) in (top..rows).zip(&spilled) {
                    for (left, sum) in [0, lanes].into_iter().zip(sums) {
                        let out = out.at::<T>(row, 0).wrapping_add(left);
                        if left + lanes <= columns {
                            T::store(if adds { *sum + T::load(simd, out) } else { *sum }, out);
                        } else {
                            for (lane, &sum) in sum.as_slice().iter().enumerate() {
                                if left + lane < columns {
                                    out.add(lane).write(if adds { *out.add(lane) + sum } else { sum });
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
