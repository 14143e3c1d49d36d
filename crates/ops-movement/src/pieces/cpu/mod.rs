//! Pieces on the CPU. The copy engine takes one at a time, so each would cost a plan, and each thin one a pass over
//! the memory. Where it is cheaper, the output is instead seen as rows that are all put together alike, and is written
//! once.
//!
//! | file | job |
//! | --- | --- |
//! | `grid` | the axes in their simplest form |
//! | `split` | which of them make a row, and what that costs |
//! | `runs` | where each part of a row comes from |
//! | `rows` | the loops around the row, and their sharing among threads |
//! | `tidy` | copies of inputs that lie in another order |
//! | `apart` | the pieces one by one, on the copy engine |
//!
//! Costs are estimates, in cycles.

mod apart;
mod grid;
mod rows;
mod runs;
mod split;
#[cfg(test)]
mod tests;
mod tidy;

use axten_backend_cpu::CACHE_LINE;
use axten_tensor_core::{Result, Tensor};
use grid::{Axis, Grid};
use split::{LISTING, Split};

use super::{Pieces, Source};

/// An output up to this size stays in a core's own cache, with its inputs.
const CACHED: usize = 256 << 10;

/// So few pieces, rows and bytes are written before a row could be listed.
const FEW_PIECES: usize = 9;
const FEW_ROWS: usize = 32;
const FEW_BYTES: usize = 32 << 10;

/// The engine can write a piece of this size past the cache, if its parts are this long.
const HUGE_PIECE: usize = 16 << 20;
const LONG_PART: usize = 4 << 10;

/// What the engine takes to start on a piece.
const STARTING: usize = 3000;

/// How an output was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Apart,
    Strokes,
    Weave,
    /// By rows, from copies of the inputs.
    Tidied,
    /// Through a temporary.
    Buffered,
}

/// Writes all of the output, which nothing else reaches.
pub(super) fn write(pieces: &Pieces<'_>) -> Result<Method> {
    let bytes = pieces.out.numel() * pieces.out.element_size();
    let count = pieces.cuts.iter().map(|(_, spans)| spans.len()).product();
    let rows = |(axis, _): &(usize, _)| pieces.out.shape()[..*axis].iter().product::<usize>();
    let is_few = count <= FEW_PIECES && bytes <= FEW_BYTES && pieces.cuts.last().map_or(1, rows) <= FEW_ROWS;
    if count == 1 || is_few || apart::are_end_to_end(pieces, bytes) {
        return apart::write(pieces, bytes);
    }
    let grid = &mut Grid::new(pieces);
    grid.set()?;
    let Some(shortest) = Split::shortest(grid) else { return into_scattered(grid, bytes) };
    by_rows(grid, shortest, bytes, count)?.map_or_else(|| apart::write(pieces, bytes), Ok)
}

/// Writes an output of `bytes` in `count` pieces, unless they are cheaper apart.
fn by_rows(grid: &mut Grid<'_>, shortest: Split, bytes: usize, count: usize) -> Result<Option<Method>> {
    let parts = shortest.rows * grid.axes[shortest.outer].spans.len();
    if bytes / count >= HUGE_PIECE && bytes / parts >= LONG_PART {
        return Ok(None);
    }
    // The engine moves the bytes, and comes back to the output for each piece's part of each row.
    let moving = (2 * shortest.rows * shortest.runs).clamp(bytes / 20, bytes / 3);
    let apart = count * STARTING + moving + parts * if bytes <= CACHED { 6 } else { 24 };
    let (split, from_tidy) = (shortest.cheapest(grid), STARTING + bytes / 6);
    // An input of which little is needed is not worth a copy.
    let untidy = (split.cost() > from_tidy).then(|| tidy::measure(grid)).flatten();
    let untidy = untidy.filter(|&(_, copied)| copied <= 2 * bytes);
    let tidied = untidy.map_or(usize::MAX, |(inputs, copied)| {
        // A span that stands still or runs backward is as many runs in a copy too.
        let left = grid.axes[shortest.outer].spans.iter().filter(|span| span.step != 1 && span.source != Source::Value);
        let listing = left.map(|span| span.len * span.times).sum::<usize>() * LISTING;
        inputs * STARTING + moving.min(copied / 3) + from_tidy + listing
    });
    // SAFETY: each split is its grid's, and nothing else reaches the output.
    unsafe {
        match rows::write(grid, split, apart.min(tidied)) {
            None if tidied < apart => tidy::with_copies(grid, |grid| {
                rows::write(grid, Split::shortest(grid)?.cheapest(grid), apart).map(|_| Method::Tidied)
            }),
            method => Ok(method),
        }
    }
}

/// Writes an output of `bytes` whose rows have gaps, or run backward.
fn into_scattered(grid: &Grid<'_>, bytes: usize) -> Result<Method> {
    let pieces @ &Pieces { inputs, new_axis, out, value, ref cuts, ref spans } = grid.pieces;
    // Pieces that share no cache lines cost only one pass together.
    let is_thin = |axis: &Axis<'_>| axis.len * axis.dst.unsigned_abs() < axis.spans.len() * CACHE_LINE;
    if bytes <= CACHED || out.is_contiguous() || !grid.axes.iter().any(is_thin) {
        return apart::write(pieces, bytes);
    }
    // SAFETY: the same pieces cover an output of the same shape, and then one piece covers this.
    unsafe {
        let whole = Tensor::build(out.shape(), out.dtype(), out.device(), |out| {
            write(&Pieces { inputs, new_axis, out: &out, value, cuts: cuts.clone(), spans: spans.clone() }).map(drop)
        })?;
        Pieces::new(&[&whole.view()], out).write()?;
    }
    Ok(Method::Buffered)
}
