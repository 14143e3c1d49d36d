//! Short [`Rows`] by byte shuffles, as when channels are chosen, reordered or replaced.

use axten_backend_cpu::parallel;
use axten_backend_cpu::weave::{Row, Strand, Weave};

use super::rows::Rows;
use super::task::Task;

/// A longer run is a few whole moves, which a walk does as well.
const LONGEST_RUN: usize = 32;

/// The bytes of evenly spaced rows that are worth starting on, and of those that a thread takes at a time.
const LEAST_STRETCH: usize = 512;
const PART: usize = 16 << 10;

/// A write of fewer runs than one in this many bytes is quicker than shuffling the bytes that stay.
const SPARSE: usize = 12;

/// Many stitches take longer than their instructions say, since each is a pass over the rows. A few take less, which
/// this many instructions for each row make up for.
const SHORT_ROW: usize = 13;

/// Writes the rows and returns true, if that is quicker than about `budget` instructions for each and all indices are
/// in range.
///
/// # Safety
///
/// With indices in range the loops stay within their tensors, and nothing else reaches what they write.
pub(super) unsafe fn run(all: &Rows<'_>, budget: usize) -> bool {
    let Rows { task: task @ Task { origin, run, writes, .. }, bytes, spans: [ref table, ref dense], .. } = *all;
    let [outer @ .., rows] = all.loops else { return false };
    let is_short = run <= LONGEST_RUN && bytes.max(all.runs()) <= Row::LONGEST;
    let is_even = if writes { rows.table } else { rows.dense } == bytes as isize;
    let is_sparse = writes && all.runs().saturating_mul(SPARSE) < bytes;
    if !is_short || is_sparse || !is_even || rows.len * bytes < LEAST_STRETCH {
        return false;
    }
    // SAFETY: the loops stay within the indices.
    let Some(sources) = (unsafe { all.sources(run) }) else { return false };
    let element = |&at: &u32| match (at as usize).checked_sub(table.len()) {
        None => Some((0, table.start + at as isize)),
        Some(at) => Some((1, dense.start + at as isize)),
    };
    let (elements, steps) = (&sources.iter().map(element).collect::<Vec<_>>(), &[rows.table, rows.dense]);
    let (planes, weave) = (all.count() / rows.len, &mut Weave::default());
    if !weave.set(
        &Row { width: run, elements, constant: [0; _], steps, lines: &[0] },
        [planes, rows.len],
        budget - budget / 3 + SHORT_ROW,
    ) {
        return false;
    }
    let parts = (rows.len / (PART / bytes).max(weave.least_rows())).max(1);
    let work = planes * rows.len * (bytes + steps[0].unsigned_abs().clamp(bytes, Row::LONGEST));
    parallel::for_each_range(planes * parts, work, |numbers| {
        for number in numbers {
            let (part, len) = (number % parts, rows.len / parts);
            let at = origin.at(outer, number / parts).along(*rows, part * len);
            let [table, dense, to] = task.rows(at).map(|first| Strand { first, plane: 0 });
            // SAFETY: each part is given out once, and has enough rows. Its indices are in range.
            unsafe { weave.write(&[table, dense], to, if part + 1 == parts { rows.len - part * len } else { len }, 1) };
        }
    });
    true
}
