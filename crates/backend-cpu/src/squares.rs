//! Transposing squares of elements in registers.
//!
//! Interleaving the first half of the vectors with the second rotates the bits of each element's position by one, so
//! doing it once for each bit of the side swaps row and column.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u16x8, u32x4, u64x2};

/// Transposes the square that the low halves of `rows` make, and that of the high halves, for kernels of your own.
///
/// `N` is 1, 2, 4, 8 or 16, and an element has `16 / N` bytes.
///
/// ```
/// use axten_backend_cpu::{VectorLevel, transposed};
/// use fearless_simd::prelude::*;
///
/// let columns = fearless_simd::dispatch!(VectorLevel::current().simd(), simd => {
///     transposed([1, 2].map(|byte| fearless_simd::u8x32::splat(simd, byte))).map(<[u8; 32]>::from)
/// });
/// assert_eq!(columns[0], [[1; 8], [2; 8], [1; 8], [2; 8]].as_flattened());
/// ```
#[inline(always)]
pub fn transposed<S: Simd, const N: usize>(mut rows: [u8x32<S>; N]) -> [u8x32<S>; N] {
    const { assert!(N.is_power_of_two() && N <= 16) };
    if N > 1 {
        let sides = [half_square::<S, N, 0>(&rows), half_square::<S, N, 1>(&rows)];
        for (nth, row) in rows.iter_mut().enumerate() {
            *row = sides[nth / (N / 2)][nth % (N / 2)];
        }
    }
    rows
}

/// The first or the last `N / 2` vectors of [`transposed`].
#[inline(always)]
pub(crate) fn half_square<S: Simd, const N: usize, const SIDE: usize>(rows: &[u8x32<S>; N]) -> [u8x32<S>; 8] {
    let mut vectors = [rows[0]; 8];
    for (row, vector) in vectors[..N / 2].iter_mut().enumerate() {
        *vector = interleave::<S, N>(rows[row], rows[row + N / 2])[SIDE];
    }
    for _ in 1..N.ilog2() {
        vectors = round::<S, N>(vectors);
    }
    vectors
}

#[inline(always)]
fn round<S: Simd, const N: usize>(old: [u8x32<S>; 8]) -> [u8x32<S>; 8] {
    let mut new = old;
    for pair in 0..N / 4 {
        [new[2 * pair], new[2 * pair + 1]] = interleave::<S, N>(old[pair], old[pair + N / 4]);
    }
    new
}

/// Interleaves within each half, which holds `N` elements.
#[inline(always)]
fn interleave<S: Simd, const N: usize>(a: u8x32<S>, b: u8x32<S>) -> [u8x32<S>; 2] {
    #[cfg(target_arch = "x86_64")]
    if a.simd.level().as_avx2().is_some() {
        use std::arch::x86_64::*;
        use std::mem::transmute;
        // SAFETY: the level has AVX2, and its vectors are any 32 bytes.
        unsafe {
            let [x, y] = transmute::<[[u8; 32]; 2], [__m256i; 2]>([a.into(), b.into()]);
            let [low, high] = transmute::<[__m256i; 2], [[u8; 32]; 2]>(match N {
                16 => [_mm256_unpacklo_epi8(x, y), _mm256_unpackhi_epi8(x, y)],
                8 => [_mm256_unpacklo_epi16(x, y), _mm256_unpackhi_epi16(x, y)],
                4 => [_mm256_unpacklo_epi32(x, y), _mm256_unpackhi_epi32(x, y)],
                _ => [_mm256_unpacklo_epi64(x, y), _mm256_unpackhi_epi64(x, y)],
            });
            return [u8x32::load_array(a.simd, low), u8x32::load_array(a.simd, high)];
        }
    }
    let ((a_low, a_high), (b_low, b_high)) = (a.split(), b.split());
    let (low, high) = (interleave_half::<S, N>(a_low, b_low), interleave_half::<S, N>(a_high, b_high));
    [low.0.combine(high.0), low.1.combine(high.1)]
}

#[inline(always)]
fn interleave_half<S: Simd, const N: usize>(a: u8x16<S>, b: u8x16<S>) -> (u8x16<S>, u8x16<S>) {
    macro_rules! as_elements {
        ($vector:ident) => {{
            let (low, high) = a.bitcast::<$vector<S>>().interleave(b.bitcast::<$vector<S>>());
            (low.bitcast(), high.bitcast())
        }};
    }
    match N {
        16 => a.interleave(b),
        8 => as_elements!(u16x8),
        4 => as_elements!(u32x4),
        _ => as_elements!(u64x2),
    }
}
