//! Turning one tile: each row of the source becomes a column of a buffer.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32, u16x8, u32x4, u64x2};

use super::line::{self, CACHE_LINE, VECTOR};
use super::moves::with_mover;
use super::nest::{Axis, Place};

const HALF: usize = VECTOR / 2;

/// Where the rows of a group lie when they are first copied together.
const STAGED_ROW: usize = 512 + 64;
const STAGED_ROWS: [isize; VECTOR] = {
    let (mut starts, mut row) = ([0; _], 0);
    while row < VECTOR {
        (starts[row], row) = ((row * STAGED_ROW) as isize, row + 1);
    }
    starts
};

/// So many crowded rows can be asked for ahead, and not evict each other.
const ROWS_AHEAD: usize = 4;

/// The runs in half a vector, which is the side of a square that is turned in registers.
pub(super) fn lanes(run: usize) -> usize {
    if run.is_power_of_two() && run <= HALF { HALF / run } else { 1 }
}

/// The source of a tile.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub run: usize,
    /// Where each row starts.
    pub rows: &'a [isize],
    /// Whether half a vector may be loaded from the start of any row, however short.
    pub is_roomy: bool,
    /// Whether the rows are outside the near caches, and too far apart for the processor to foresee.
    pub is_far: bool,
}

/// Writes run `c` of each row `r` to place `r` of the line at `at.dst + c * columns.dst`.
///
/// # Safety
///
/// Those runs may be read. There are at least [`lanes`] lines, and each may be written up to the next whole vector.
#[inline(always)]
pub(super) unsafe fn tile<S: Simd>(simd: S, source: Source<'_>, at: Place, columns: Axis) {
    let Source { run, rows, is_roomy, .. } = source;
    // SAFETY: the caller's promises carry over.
    unsafe {
        match if columns.src == run as isize && (is_roomy || columns.len * run >= HALF) { run } else { 0 } {
            1 => in_registers::<S, 16>(simd, source, at, columns),
            2 => in_registers::<S, 8>(simd, source, at, columns),
            4 => in_registers::<S, 4>(simd, source, at, columns),
            8 => in_registers::<S, 2>(simd, source, at, columns),
            16 => in_registers::<S, 1>(simd, source, at, columns),
            _ if is_roomy && run <= VECTOR => match run.next_power_of_two() {
                1 => by_moves::<1>(source, at, columns),
                2 => by_moves::<2>(source, at, columns),
                4 => by_moves::<4>(source, at, columns),
                8 => by_moves::<8>(source, at, columns),
                16 => by_moves::<16>(source, at, columns),
                _ => by_moves::<32>(source, at, columns),
            },
            _ => with_mover!(run, copy => for (row, &start) in rows.iter().enumerate() {
                columns.for_each(at.offset(start, (row * run) as isize), copy);
            }),
        }
    }
}

/// Moves each run with its next power of two of bytes, whose surplus the next row writes over. It takes a few rows at a
/// time, which share the loop and the lines that they write.
#[inline(always)]
unsafe fn by_moves<const N: usize>(source: Source<'_>, at: Place, columns: Axis) {
    let (Source { run, rows, .. }, mut at) = (source, at);
    let (groups, rest) = rows.as_chunks::<4>();
    // SAFETY: the source is roomy, and a line has room for a vector after its last run.
    unsafe {
        for &starts in groups {
            columns.for_each(
                at,
                #[inline(always)]
                |at| {
                    for (row, start) in starts.into_iter().enumerate() {
                        line::piece::<N>(at.offset(start, (row * run) as isize), 0);
                    }
                },
            );
            at = at.offset(0, (starts.len() * run) as isize);
        }
        for (row, &start) in rest.iter().enumerate() {
            columns.for_each(
                at.offset(start, (row * run) as isize),
                #[inline(always)]
                |at| line::piece::<N>(at, 0),
            );
        }
    }
}

/// Takes `2 * N` rows at a time, half of them in each half of `N` vectors.
#[inline(always)]
unsafe fn in_registers<S: Simd, const N: usize>(simd: S, source: Source<'_>, at: Place, columns: Axis) {
    let (rows, width) = (source.rows, columns.len.max(N));
    let bytes = width * HALF / N;
    // Rows that fall in the same few sets of the cache would evict each other between squares.
    let is_crowded = (N >= 8 || source.is_far)
        && rows.len() > 1
        && rows[1] % 2048 == 0
        && (line::LONG..=STAGED_ROW).contains(&bytes);
    let mut staged = MaybeUninit::<[[u8; STAGED_ROW]; VECTOR]>::uninit();
    let staged = staged.as_mut_ptr().cast::<u8>();
    let ask_for = |row: isize| {
        (0..bytes)
            .step_by(CACHE_LINE)
            .for_each(|offset| crate::prefetch(at.src.wrapping_offset(row + offset as isize)));
    };
    let mut padded = [[rows[0]; N]; 2];
    for first in (0..rows.len()).step_by(2 * N) {
        // Past the last row the first is read again, into the padding of the lines.
        let starts = rows.get(first..first + 2 * N).unwrap_or_else(|| {
            padded.as_flattened_mut()[..rows.len() - first].copy_from_slice(&rows[first..]);
            padded.as_flattened()
        });
        if source.is_far && !is_crowded {
            rows.iter().skip(first + 2 * N).take(2 * N).for_each(|&next| ask_for(next));
        }
        let (at, columns) = (at.offset(0, (first * HALF / N) as isize), Axis { len: width, ..columns });
        // SAFETY: these are rows of the tile. A staged one is long enough for `line::copy`, and fits its place.
        unsafe {
            if !is_crowded {
                squares::<S, N>(simd, starts, at, columns);
                continue;
            }
            for (row, (&start, &line)) in (first..).zip(starts.iter().zip(&STAGED_ROWS)) {
                if let Some(&next) = rows.get(row + ROWS_AHEAD) {
                    ask_for(next);
                }
                line::copy(Place { src: at.src.offset(start), dst: staged.offset(line) }, bytes);
            }
            // Here the rows' places are constants, and so need no registers.
            squares::<S, N>(simd, &STAGED_ROWS[..2 * N], Place { src: staged, ..at }, columns);
        }
    }
}

/// Whether [`tile_in_place`] takes such runs. Single bytes need more rows at once than there are registers for.
pub(super) fn has_squares_in_place(run: usize) -> bool {
    matches!(run, 2 | 4 | 8 | 16)
}

/// As [`tile`], straight into lines that have no room to spare. The tile is at least one square wide and high.
#[inline(always)]
pub(super) unsafe fn tile_in_place<S: Simd>(simd: S, run: usize, rows: &[isize], at: Place, columns: Axis) {
    // SAFETY: the caller's promises carry over.
    unsafe {
        match run {
            2 => in_place::<S, 8>(simd, rows, at, columns),
            4 => in_place::<S, 4>(simd, rows, at, columns),
            8 => in_place::<S, 2>(simd, rows, at, columns),
            _ => in_place::<S, 1>(simd, rows, at, columns),
        }
    }
}

/// Partial squares are moved back to end where the tile does.
#[inline(always)]
unsafe fn in_place<S: Simd, const N: usize>(simd: S, rows: &[isize], at: Place, columns: Axis) {
    for first in (0..rows.len()).step_by(2 * N) {
        let first = first.min(rows.len() - 2 * N);
        // SAFETY: these are rows of the tile, and a vector of each line.
        unsafe { squares::<S, N>(simd, &rows[first..][..2 * N], at.offset(0, (first * HALF / N) as isize), columns) };
    }
}

/// Turns `2 * N` rows of at least `N` runs into one vector of each line.
#[inline(always)]
unsafe fn squares<S: Simd, const N: usize>(simd: S, rows: &[isize], at: Place, columns: Axis) {
    // A copy can stay in registers, where the table would be loaded again after every store.
    let mut starts = [[0; N]; 2];
    starts.as_flattened_mut().copy_from_slice(rows);
    for column in (0..columns.len).step_by(N) {
        // A last, partial square is moved back to end where the rows do.
        let at = at.along(Axis { src: (HALF / N) as isize, ..columns }, column.min(columns.len - N));
        // SAFETY: each load is `N` runs of one row, and each store is `2 * N` runs of one line.
        unsafe { square::<S, N>(simd, at, starts.as_flattened(), columns.dst) };
    }
}

/// Interleaving the first half of the vectors with the second rotates the bits of each element's
/// position by one, so doing it once for each bit of `N` swaps row and column.
///
/// Sixteen vectors would not fit the registers. So the first lines are finished before the last are begun.
#[inline(always)]
unsafe fn square<S: Simd, const N: usize>(simd: S, at: Place, starts: &[isize], pitch: isize) {
    let mut rows = [u8x32::splat(simd, 0); N];
    // SAFETY: the caller names `2 * N` rows and `N` lines.
    unsafe {
        for (row, vector) in rows.iter_mut().enumerate() {
            *vector = half(simd, at.src.offset(starts[row])).combine(half(simd, at.src.offset(starts[row + N])));
        }
        if N == 1 {
            return store(at.dst, rows[0]);
        }
        half_square::<S, N, 0>(&rows, at.dst, pitch);
        half_square::<S, N, 1>(&rows, at.dst.offset(pitch * (N / 2) as isize), pitch);
    }
}

#[inline(always)]
unsafe fn half_square<S: Simd, const N: usize, const SIDE: usize>(rows: &[u8x32<S>; N], lines: *mut u8, pitch: isize) {
    let mut vectors = [rows[0]; 8];
    for (row, vector) in vectors[..N / 2].iter_mut().enumerate() {
        *vector = interleave::<S, N>(rows[row], rows[row + N / 2])[SIDE];
    }
    for _ in 1..N.ilog2() {
        vectors = round::<S, N>(vectors);
    }
    for (line, &vector) in vectors[..N / 2].iter().enumerate() {
        // SAFETY: the caller names `N / 2` lines.
        unsafe { store(lines.offset(line as isize * pitch), vector) };
    }
}

#[inline(always)]
fn round<S: Simd, const N: usize>(old: [u8x32<S>; 8]) -> [u8x32<S>; 8] {
    let mut new = old;
    for pair in 0..N / 4 {
        [new[2 * pair], new[2 * pair + 1]] = interleave::<S, N>(old[pair], old[pair + N / 4]);
    }
    new
}

#[inline(always)]
pub(super) unsafe fn store<S: Simd>(address: *mut u8, vector: u8x32<S>) {
    // SAFETY: the caller names a writable vector.
    unsafe { address.cast::<[u8; VECTOR]>().write(vector.into()) }
}

#[inline(always)]
pub(crate) unsafe fn half<S: Simd>(simd: S, address: *const u8) -> u8x16<S> {
    // SAFETY: the caller names 16 readable bytes.
    u8x16::load_array(simd, unsafe { address.cast::<[u8; HALF]>().read() })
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
            let [x, y] = transmute::<[[u8; VECTOR]; 2], [__m256i; 2]>([a.into(), b.into()]);
            let [low, high] = transmute::<[__m256i; 2], [[u8; VECTOR]; 2]>(match N {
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
