//! Turning one tile: each row of the source becomes a column of some lines.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x16, u8x32};

use super::line::{self, CACHE_LINE, VECTOR};
use super::moves::with_mover;
use super::nest::{Axis, Place, opaque};
use crate::machine::with_vectors;
use crate::prefetch;
use crate::squares::half_square;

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

/// Rows that are a multiple of this apart fall in one set of the nearest cache, which holds so many.
const SET_PITCH: usize = 4 << 10;
const WAYS: usize = 8;

/// Rows or lines that are a multiple of this apart crowd a few sets.
pub(super) const CROWDED: isize = 1 << 10;

/// The runs in half a vector, which is the side of a square that is turned in registers.
pub(super) fn lanes(run: usize) -> usize {
    if run.is_power_of_two() && run <= HALF { HALF / run } else { 1 }
}

/// Whether a tile is turned in whole squares, and so writes nothing but its own runs.
pub(super) fn has_squares(run: usize, rows: usize, columns: Axis) -> bool {
    run.is_power_of_two()
        && run <= HALF
        && columns.src == run as isize
        && columns.len * run >= HALF
        && rows * run >= VECTOR
}

/// The source of a tile.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub run: usize,
    /// Where each row starts.
    pub rows: &'a [isize],
    /// Whether a vector may be loaded from any run.
    pub is_roomy: bool,
    /// Whether the rows come from memory, which is slow enough to be worth asking for at any price.
    pub is_in_memory: bool,
}

/// Writes run `c` of each row `r` to place `r` of the line at `at.dst + c * columns.dst`.
///
/// # Safety
///
/// Those runs may be read. Unless the tile [`has_squares`], there are at least [`lanes`] lines, and each may be written
/// up to the whole vector in which the next power of two of its last run ends.
#[inline(never)]
pub(super) unsafe fn tile(level: Level, source: Source<'_>, at: Place, columns: Axis) {
    // SAFETY: the caller's promises carry over.
    with_vectors!(level, simd => unsafe { tile_with(simd, source, at, columns) });
}

#[inline(always)]
unsafe fn tile_with<S: Simd>(simd: S, source: Source<'_>, at: Place, columns: Axis) {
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

/// Takes `2 * N` rows at a time, half of them in each half of `N` vectors. Partial squares are moved back to end where
/// the tile does.
#[inline(always)]
unsafe fn in_registers<S: Simd, const N: usize>(simd: S, source: Source<'_>, at: Place, columns: Axis) {
    let (mut rows, columns) = (source.rows, Axis { len: columns.len.max(N), ..columns });
    // Past the last of too few rows the first is read again, into the padding of the lines.
    let mut padded = [[0; N]; 2];
    if rows.len() < 2 * N {
        padded.as_flattened_mut()[..rows.len()].copy_from_slice(rows);
        rows = padded.as_flattened();
    }
    let (bytes, last) = (columns.len * HALF / N, rows.len() - 2 * N);
    // Rows that fall in the same few sets of the cache would evict each other between squares.
    let is_crowded =
        2 * N > WAYS && rows[1] % (SET_PITCH * WAYS / N) as isize == 0 && (line::LONG..=STAGED_ROW).contains(&bytes);
    // Where fewer are crowded, those that were asked for would evict those in use.
    let asks = is_crowded || source.is_in_memory || rows[1] % CROWDED != 0;
    let mut staged = MaybeUninit::<[[u8; STAGED_ROW]; VECTOR]>::uninit();
    let staged = staged.as_mut_ptr().cast::<u8>();
    for first in (0..rows.len()).step_by(2 * N).map(|first| first.min(last)) {
        let (mut starts, mut to) = (&rows[first..][..2 * N], at.offset(0, (first * HALF / N) as isize));
        // After the last rows, the next tile usually goes on where this one ends.
        let next = asks.then(|| match first < last {
            true => (at.src, &rows[last.min(first + 2 * N)..][..2 * N]),
            false => (at.src.wrapping_offset(rows[rows.len() - 1] + rows[1]), &rows[..2 * N]),
        });
        // SAFETY: these are rows of the tile. A staged one is long enough for `line::copy`, and fits its place.
        unsafe {
            if is_crowded {
                for (&start, &line) in starts.iter().zip(&STAGED_ROWS) {
                    line::copy(Place { src: at.src.offset(start), dst: staged.offset(line) }, bytes);
                }
                (starts, to.src) = (&STAGED_ROWS[..2 * N], staged);
            }
            squares::<S, N>(simd, starts, to, columns, next);
        }
    }
}

/// Turns `2 * N` rows of at least `N` runs into one vector of each line. Each square asks for as much of the `next` rows
/// as it takes of these, since the processor does not foresee so many short streams.
#[inline(always)]
unsafe fn squares<S: Simd, const N: usize>(
    simd: S,
    rows: &[isize],
    at: Place,
    columns: Axis,
    next: Option<(*const u8, &[isize])>,
) {
    const IN_LINE: usize = CACHE_LINE / HALF;
    // A copy can stay in registers, where the table would be loaded again after every store.
    let mut starts = [[0; N]; 2];
    starts.as_flattened_mut().copy_from_slice(rows);
    for nth in 0..columns.len.div_ceil(N) {
        if let Some((origin, rows)) = next {
            let (line, first) = (origin.wrapping_add(nth / IN_LINE * CACHE_LINE), nth % IN_LINE * 2 * N / IN_LINE);
            rows[first..][..N.div_ceil(2)].iter().for_each(|&row| prefetch(line.wrapping_offset(row)));
        }
        let at = at.along(Axis { src: (HALF / N) as isize, ..columns }, (nth * N).min(columns.len - N));
        // SAFETY: each load is `N` runs of one row, and each store is `2 * N` runs of one line.
        unsafe { square::<S, N>(simd, at.opaque(), starts.as_flattened(), columns.dst) };
    }
}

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
        let line = store_lines::<S, N>(half_square::<S, N, 0>(&rows), at.dst, pitch);
        store_lines::<S, N>(half_square::<S, N, 1>(&rows), line, pitch);
    }
}

#[inline(always)]
unsafe fn store_lines<S: Simd, const N: usize>(vectors: [u8x32<S>; 8], mut line: *mut u8, pitch: isize) -> *mut u8 {
    for &vector in &vectors[..N / 2] {
        // SAFETY: the caller names `N / 2` lines.
        unsafe { store(line, vector) };
        line = line.wrapping_offset(pitch).map_addr(opaque);
    }
    line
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
