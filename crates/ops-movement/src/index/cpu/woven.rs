//! Slices of a few bytes each, picked alike from many short rows, as when channels are chosen, reordered or replaced.

use axten_backend_cpu::parallel;
use axten_backend_cpu::weave::{Row, Strand, Weave};

use super::tile::Tile;
use crate::index::check::{margin, position};
use crate::index::lookup::Loop;

/// A longer run is a few whole moves, which a tile does as well.
const LONGEST_RUN: usize = 32;

/// The bytes of evenly spaced rows that are worth starting on, and of those that a thread takes at a time.
const LEAST_STRETCH: usize = 512;
const PART: usize = 16 << 10;

/// About how many instructions a tile takes for each run, and for each row.
const MOVE: usize = 3;
const ROW: usize = 24;

/// Does a lookup by shuffles and returns true, if it is of this kind and all its indices are in range. `first` is its
/// first run, and `loops` are in bytes and come outermost first. A write stores a row's other bytes again as they are.
///
/// # Safety
///
/// With indices in range the loops stay within their tensors, and nothing else reaches what they write.
/// The gaps of what they read may be loaded.
pub(super) unsafe fn run(first: &Tile<'_>, loops: &[Loop]) -> bool {
    let Tile { origin, run, writes, .. } = *first;
    let split = loops.iter().position(|each| each.index != 0).unwrap_or(0);
    let ([outer @ .., rows], row) = loops.split_at(split) else { return false };
    let (steps, bytes) = ([rows.table, rows.dense], if writes { rows.table } else { rows.dense });
    let is_short = run <= LONGEST_RUN && (1..=Row::LONGEST as isize).contains(&bytes);
    if !is_short || rows.len * (bytes as usize) < LEAST_STRETCH || !is_whole(first, row, bytes) {
        return false;
    }
    // SAFETY: the loops stay within the indices.
    let Some(elements) = (unsafe { elements(first, row, bytes as usize / run) }) else { return false };
    let (planes, runs) =
        (outer.iter().map(|each| each.len).product(), row.iter().map(|each| each.len).product::<usize>());
    let (row, weave) =
        (Row { width: run, elements: &elements, constant: [0; _], steps: &steps, lines: &[0] }, &mut Weave::default());
    if !weave.set(&row, [planes, rows.len], runs * MOVE + ROW) {
        return false;
    }
    let parts = (rows.len / (PART / bytes as usize).max(weave.least_rows())).max(1);
    let work = planes * rows.len * (bytes as usize + steps[0].unsigned_abs().clamp(bytes as usize, Row::LONGEST));
    parallel::for_each_range(planes * parts, work, |numbers| {
        for number in numbers {
            let (part, len) = (number % parts, rows.len / parts);
            let at = origin.at(outer, number / parts).along(*rows, part * len);
            let [table, dense] = [at.table, at.dense].map(|first| Strand { first, plane: 0 });
            let to = if writes { table } else { dense };
            // SAFETY: each part is given out once, and has enough rows. Its indices are in range.
            unsafe { weave.write(&[table, dense], to, if part + 1 == parts { rows.len - part * len } else { len }, 1) };
        }
    });
    true
}

/// Whether the loops of `row` take few steps, and stay within a row of what is written that has `bytes` bytes and
/// no gaps.
fn is_whole(first: &Tile<'_>, row: &[Loop], bytes: isize) -> bool {
    let written = |each: &Loop| match first.writes {
        false => (each.len, each.dense),
        true if each.table != 0 => (each.len, each.table),
        true => (first.extent, first.stride),
    };
    let is_few = row.iter().map(|each| each.len).product::<usize>() <= Row::LONGEST;
    let follow = |size: isize, (len, stride): (usize, isize)| (stride == size).then(|| size * len as isize);
    let is_indexed = !first.writes || row.iter().any(|each| each.table == 0);
    is_few && is_indexed && row.iter().rev().map(written).try_fold(first.run as isize, follow) == Some(bytes)
}

/// Where each of the `count` runs of a written row comes from, in the table or else the dense tensor, unless an
/// index is out of range.
unsafe fn elements(first: &Tile<'_>, row: &[Loop], count: usize) -> Option<Vec<Option<(usize, isize)>>> {
    let Tile { origin, run, extent, stride, writes, .. } = *first;
    let mut elements: Vec<_> = (0..count).map(|nth| Some((0, (nth * run) as isize))).collect();
    for nth in 0..row.iter().map(|each| each.len).product() {
        let at = origin.at(row, nth);
        // SAFETY: the caller names the indices.
        let index = unsafe {
            if first.index_width == 4 { at.index.cast::<i32>().read().into() } else { at.index.cast::<i64>().read() }
        };
        (margin(index, extent) >= 0).then_some(())?;
        let [table, dense] = [(at.table, origin.table), (at.dense, origin.dense)]
            .map(|(at, first)| at.addr().wrapping_sub(first.addr()) as isize);
        let table = table + position(index, extent) as isize * stride;
        let (from, to) = if writes { (dense, table) } else { (table, dense) };
        elements[to as usize / run] = Some((usize::from(writes), from));
    }
    Some(elements)
}
