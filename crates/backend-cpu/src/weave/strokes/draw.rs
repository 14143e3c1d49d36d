//! The loop for each kind and size of stroke. Each is a function of its own, so that all its addresses stay in
//! registers.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::{Kind, Sheet, Stroke, Strokes, zip};
use crate::copy::line::{VECTOR, keep_order, piece};
use crate::copy::nest::Place;
use crate::copy::turn::half;
use crate::machine::with_byte_shuffles;
use crate::weave::{NONE, WINDOW};

/// So many moves hide the loop around them.
const MOVES_IN_LOOP: usize = 4;

/// From this length, aligning the stores gains more than it costs.
const ALIGNED: usize = 256;

/// Makes the first of some strokes at each place of a sheet.
///
/// # Safety
///
/// Those places are the stroke's, and [`Kind::reach`] bytes may be loaded from each. What a move stores beyond its run
/// goes where later strokes do.
pub(super) type Draw = unsafe fn(&Strokes<'_>, &[Stroke], &Sheet<'_>);

impl Kind {
    /// The loop for a run of `len` bytes.
    #[inline(always)]
    pub(super) fn draw(self, len: usize) -> Draw {
        const SINGLES: [Draw; 6] =
            [moves::<1, 1>, moves::<2, 1>, moves::<4, 1>, moves::<8, 1>, moves::<16, 1>, moves::<32, 1>];
        const PAIRS: [Draw; 5] = [moves::<2, 2>, moves::<4, 2>, moves::<8, 2>, moves::<16, 2>, moves::<32, 2>];
        const SEVERAL: [Draw; 6] =
            [moves::<32, 3>, moves::<32, 4>, moves::<32, 5>, moves::<32, 6>, moves::<32, 7>, moves::<32, 8>];
        const SHUFFLED_PAIRS: [Draw; 3] = [shuffle::<2>, shuffle::<4>, shuffle::<8>];
        const ZIPS: [Draw; 4] = [zip::draw::<1, 16>, zip::draw::<2, 8>, zip::draw::<4, 4>, zip::draw::<8, 2>];
        match self {
            Self::Exact | Self::Overrun => SINGLES[(2 * len - 1).ilog2() as usize],
            Self::Pair => PAIRS[(len - 1).ilog2() as usize - 1],
            Self::Long => SEVERAL.get((len - 1) / VECTOR - 2).map_or(long, |&draw| draw),
            Self::Fill => fill,
            Self::Shuffle => shuffle::<WINDOW>,
            Self::ShuffledPair => SHUFFLED_PAIRS[len.ilog2() as usize - 1],
            Self::Zip(_) | Self::Zipped => ZIPS[len.ilog2() as usize],
        }
    }

    /// The bytes that it loads for a run of `len`, if they may be more than the run's own.
    #[inline(always)]
    pub(super) fn reach(self, len: usize) -> Option<usize> {
        match self {
            Self::Overrun => Some(len.next_power_of_two()),
            Self::Shuffle | Self::ShuffledPair => Some(WINDOW),
            _ => None,
        }
    }
}

/// Evaluates `$body` with `$at` at each place of `$sheet`, `$unrolled` rows at a time.
macro_rules! each {
    ($sheet:expr, $unrolled:expr, $at:ident => $body:expr) => {{
        let (Sheet { first: mut plane, rows, planes, .. }, unrolled) = (*$sheet, $unrolled);
        let left = rows.len % unrolled;
        // With these hidden from it, the compiler keeps them in registers, rather than add up an address for each row.
        let apart =
            |step: isize| if unrolled > 2 { std::hint::black_box([2 * step, 3 * step]) } else { [2 * step, 3 * step] };
        let ([src2, src3], [dst2, dst3]) = (apart(rows.src), apart(rows.dst));
        let offsets = [(0, 0), (rows.src, rows.dst), (src2, dst2), (src3, dst3)];
        for _ in 0..planes.len {
            // Ending on an address keeps the compiler from unrolling further.
            let (mut group, end) = (plane, plane.along(rows, rows.len - left).dst);
            while rows.len >= unrolled {
                for row in 0..unrolled {
                    let $at = group.offset(offsets[row].0, offsets[row].1);
                    $body;
                }
                group = group.along(rows, unrolled);
                if group.dst == end {
                    break;
                }
            }
            for row in 0..unrolled - 1 {
                if row < left {
                    let $at = group.offset(offsets[row].0, offsets[row].1);
                    $body;
                }
            }
            plane = plane.along(planes, 1);
        }
    }};
}

/// Evaluates `$body`, built for moves of `$size` bytes.
macro_rules! for_size {
    ($strokes:expr, $size:expr, $body:expr) => {
        if const { $size <= WINDOW } {
            $body
        } else {
            $strokes.level.vectorize(
                #[inline(always)]
                move || $body,
            )
        }
    };
}

/// Copies a run with `COUNT` moves of `N` bytes. The last of several is moved back to end where the run does.
unsafe fn moves<const N: usize, const COUNT: usize>(strokes: &Strokes<'_>, list: &[Stroke], sheet: &Sheet<'_>) {
    let last = if COUNT > 1 { list[0].run.len - N } else { 0 };
    for_size!(
        strokes,
        N,
        each!(sheet, (MOVES_IN_LOOP / COUNT).max(1), at => for nth in 0..COUNT {
            // SAFETY: as for any `Draw`.
            unsafe { piece::<N>(at, if nth + 1 < COUNT { nth * N } else { last }) };
            keep_order();
        })
    );
}

unsafe fn long(strokes: &Strokes<'_>, list: &[Stroke], sheet: &Sheet<'_>) {
    let len = list[0].run.len;
    // SAFETY: as for any `Draw`.
    for_size!(strokes, VECTOR, each!(sheet, 1, at => unsafe { by_vectors(at, len, 1, None) }));
}

unsafe fn fill(strokes: &Strokes<'_>, list: &[Stroke], sheet: &Sheet<'_>) {
    let (len, width, vector) = (list[0].run.len, strokes.width, [strokes.constant[0]; 2]);
    // SAFETY: as for any `Draw`.
    for_size!(strokes, VECTOR, each!(sheet, 1, at => unsafe { by_vectors(at, len, width, Some(vector)) }));
}

/// Stores a shuffled window whole, or as two parts of `N` bytes.
unsafe fn shuffle<const N: usize>(strokes: &Strokes<'_>, list: &[Stroke], sheet: &Sheet<'_>) {
    let Stroke { run, mut indices, .. } = list[0];
    if N < WINDOW {
        indices[N..][..N].copy_from_slice(&list[0].indices[run.len - N..][..N]);
    }
    with_byte_shuffles!(strokes.level.simd(), simd => {
        let (indices, second) = (u8x16::load_array(simd, indices), run.len.saturating_sub(N));
        let constant = u8x16::load_array(simd, strokes.constant[0]);
        let constant = indices.simd_ge(NONE).select(constant, u8x16::splat(simd, 0));
        // SAFETY: as for any `Draw`.
        each!(sheet, MOVES_IN_LOOP, at => unsafe {
            let bytes: [u8; WINDOW] = (half(simd, at.src).swizzle_dyn_within_blocks(indices) | constant).into();
            let parts = bytes.as_chunks::<N>().0;
            at.dst.cast::<[u8; N]>().write(parts[0]);
            if let Some(&part) = parts.get(1) {
                at.dst.add(second).cast::<[u8; N]>().write(part);
            }
        })
    });
}

/// Copies `len` bytes, which are over two vectors, or fills them with a `constant` whose elements have `width`.
#[inline(always)]
unsafe fn by_vectors(at: Place, len: usize, width: usize, constant: Option<[[u8; WINDOW]; 2]>) {
    let store = std::convert::identity(
        #[inline(always)]
        |first: usize, count: usize| {
            for offset in (0..count).map(|nth| first + nth * VECTOR) {
                // SAFETY: each vector lies within the caller's bytes.
                unsafe {
                    match constant {
                        Some(vector) => at.dst.add(offset).cast::<[[u8; WINDOW]; 2]>().write(vector),
                        None => piece::<VECTOR>(at, offset),
                    }
                }
                keep_order();
            }
        },
    );
    // Whole elements are stored, even if the output is not aligned to their size.
    let mut done = if len < ALIGNED { 0 } else { at.dst.addr().wrapping_neg() & (VECTOR - width) };
    if done > 0 {
        store(0, 1);
    }
    while done < len.saturating_sub(4 * VECTOR - 1) {
        store(done, 4);
        done += 4 * VECTOR;
    }
    if done + 2 * VECTOR < len {
        store(done, 2);
        done += 2 * VECTOR;
    }
    if done + VECTOR < len {
        store(done, 1);
    }
    if done < len {
        store(len - VECTOR, 1);
    }
}
