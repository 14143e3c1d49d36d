//! Runs of one size that each go on in the next row, as when thin inputs are stacked. They are turned in registers.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::{Kind, Sheet, Stroke, Strokes};
use crate::copy::line::piece;
use crate::copy::nest::{Axis, Place};
use crate::machine::with_byte_shuffles;
use crate::transposed;
use crate::weave::WINDOW;

/// A [`Draw`](super::draw::Draw) for `SIDE` runs of `N` bytes, which fill a window. With fewer, the stores overrun.
pub(super) unsafe fn draw<const N: usize, const SIDE: usize>(
    strokes: &Strokes<'_>,
    list: &[Stroke],
    sheet: &Sheet<'_>,
) {
    let Kind::Zip(count) = list[0].kind else { return };
    let (list, Sheet { rows, block, .. }) = (&list[..count.into()], *sheet);
    // The stores of the last rows might overrun the block, and so must come last.
    let spare = if list[0].run.to + WINDOW <= strokes.bytes { 0 } else { (WINDOW - 1) / strokes.bytes };
    let is_backward = rows.src == -(N as isize) && spare == 0;
    let turned =
        if (rows.src == N as isize || is_backward) && rows.len >= 2 * SIDE + spare { rows.len - spare } else { 0 };
    // Rows that run backward in the inputs are taken from the last.
    let first = if is_backward { rows.len - 1 } else { 0 };
    let (skipped, dst) = (rows.src * (block.rows.start + first) as isize, sheet.first.along(rows, first).dst);
    let rows = if is_backward { Axis { src: -rows.src, dst: -rows.dst, ..rows } } else { rows };
    for plane in 0..sheet.planes.len {
        let dst = dst.wrapping_offset(sheet.planes.dst * plane as isize);
        let start = |Stroke { run, .. }: &Stroke| {
            let input = block.inputs[run.input];
            input.first.wrapping_offset(run.from + skipped + input.plane * (block.planes.start + plane) as isize)
        };
        let mut columns = [start(&list[0]); SIDE];
        columns.iter_mut().zip(list).skip(1).for_each(|(column, stroke)| *column = start(stroke));
        if turned > 0 {
            // SAFETY: each column has these rows. A surplus goes where later strokes do, or later rows of the block.
            with_byte_shuffles!(strokes.level.simd(), simd => unsafe { squares::<_, N, SIDE>(simd, columns, dst, rows.dst, turned) });
        }
        for row in turned..rows.len {
            for (nth, &src) in columns[..list.len()].iter().enumerate() {
                // SAFETY: it is one run of one row.
                unsafe { piece::<N>(Place { src, dst: dst.add(nth * N) }.along(rows, row), 0) };
            }
        }
    }
}

/// Writes a window in each of `rows` rows, in their order. Each half of a vector turns one square.
#[inline(always)]
unsafe fn squares<S: Simd, const N: usize, const SIDE: usize>(
    simd: S,
    columns: [*const u8; SIDE],
    out: *mut u8,
    pitch: isize,
    rows: usize,
) {
    let (mut row, last) = (0, rows - 2 * SIDE);
    loop {
        let mut vectors = [u8x32::splat(simd, 0); SIDE];
        for (vector, column) in vectors.iter_mut().zip(&columns) {
            // SAFETY: these are the run's bytes in the rows of two squares.
            *vector = u8x32::load_array(simd, unsafe { column.add(row * N).cast::<[u8; 2 * WINDOW]>().read() });
        }
        let vectors = transposed(vectors);
        let mut to = out.wrapping_offset(row as isize * pitch);
        for side in 0..2 {
            for vector in &vectors {
                let window = if side == 0 { vector.split().0 } else { vector.split().1 };
                // SAFETY: the caller names a window in each row.
                unsafe { to.cast::<[u8; WINDOW]>().write(window.into()) };
                to = to.wrapping_offset(pitch);
            }
        }
        if row == last {
            return;
        }
        // The last squares are moved back to end where the rows do.
        row = last.min(row + 2 * SIDE);
    }
}
