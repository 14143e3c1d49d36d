//! Finding the strokes for a row.

use super::{Kind, Run, SHORT, Stroke, Supply};
use crate::weave::{NONE, WINDOW};

/// Puts `runs` in the order of the row, and joins those that go on where the one before ends.
pub(super) fn join(runs: &mut Vec<Run>) {
    if !runs.is_sorted_by_key(|run| run.to) {
        runs.sort_unstable_by_key(|run| run.to);
    }
    runs.dedup_by(|next, run| {
        let joins = next.input == run.input && (run.input == Run::CONSTANT || next.from == run.from + run.len as isize);
        run.len += if joins { next.len } else { 0 };
        joins
    });
}

/// Adds the strokes for `runs`, which may store up to `bytes` into the row. If the output `is_dense`, the next row
/// starts there.
pub(super) fn strokes(mut runs: &[Run], supplies: &[Supply], bytes: usize, is_dense: bool, list: &mut Vec<Stroke>) {
    while let [run, ..] = *runs {
        let room = bytes - run.to;
        // Only short runs share a move.
        if run.len >= WINDOW {
            list.push(plain(run, room >= 2 * WINDOW && is_roomy(&run, supplies)));
            runs = &runs[1..];
            continue;
        }
        let taken = zip(runs, supplies, room, is_dense, list)
            .or_else(|| shuffle(runs, supplies, room, list))
            .unwrap_or_else(|| {
                list.push(plain(run, room >= run.len.next_power_of_two() && is_roomy(&run, supplies)));
                1
            });
        runs = &runs[taken..];
    }
}

/// Whether more than `run` may be loaded.
#[inline(always)]
fn is_roomy(run: &Run, supplies: &[Supply]) -> bool {
    run.input == Run::CONSTANT || supplies[run.input].end > 0
}

/// The stroke for one run by itself.
#[inline(always)]
pub(super) fn plain(run: Run, may_overrun: bool) -> Stroke {
    let kind = match run.len {
        len if len > SHORT && run.input == Run::CONSTANT => Kind::Fill,
        len if len > SHORT => Kind::Long,
        1 | 2 | 4 | 8 | 16 | 32 => Kind::Exact,
        ..32 if may_overrun => Kind::Overrun,
        _ => Kind::Pair,
    };
    Stroke { run, kind, draw: kind.draw(run.len), indices: [0; _] }
}

/// Adds transposes for the first runs, if they are of one size and each goes on in the next row. Returns how many.
#[inline(always)]
fn zip(runs: &[Run], supplies: &[Supply], room: usize, is_dense: bool, list: &mut Vec<Stroke>) -> Option<usize> {
    let len = Some(runs[0].len).filter(|len| matches!(len, 1 | 2 | 4 | 8))?;
    let step = Some(supplies.get(runs[0].input)?.step).filter(|step| step.unsigned_abs() == len)?;
    let suits = |run: &&Run| run.len == len && supplies.get(run.input).is_some_and(|own| own.step == step);
    let (count, side) = (runs.iter().take_while(suits).count(), WINDOW >> len.ilog2());
    // Only rows that are taken in order may overrun into the next.
    let may_overrun = room >= WINDOW || is_dense && runs[0].to == 0 && step > 0;
    (count >= side || count > 2 && may_overrun).then_some(())?;
    let (first, side, draw) = (list.len(), side.min(count), Kind::Zipped.draw(len));
    list.extend(runs[..count].iter().map(|&run| Stroke { run, kind: Kind::Zipped, draw, indices: [0; _] }));
    // The last square is moved back to end where the runs do.
    for start in (0..count).step_by(side) {
        list[first + start.min(count - side)].kind = Kind::Zip(side as u8);
    }
    Some(count)
}

/// Adds a shuffle for the first runs, if several of them are constant or lie in one window. Returns how many.
#[inline(always)]
fn shuffle(runs: &[Run], supplies: &[Supply], room: usize, list: &mut Vec<Stroke>) -> Option<usize> {
    let (mut input, mut low, mut high, mut len, mut count) = (Run::CONSTANT, isize::MAX, isize::MIN, 0, 0);
    for run in runs {
        if len + run.len > WINDOW {
            break;
        }
        if run.input != Run::CONSTANT {
            let (lower, higher) = (low.min(run.from), high.max(run.from + run.len as isize));
            if input != Run::CONSTANT && input != run.input
                || higher - lower > WINDOW as isize
                || !is_roomy(run, supplies)
            {
                break;
            }
            (input, low, high) = (run.input, lower, higher);
        }
        (len, count) = (len + run.len, count + 1);
    }
    let kind = if room >= WINDOW { Kind::Shuffle } else { Kind::ShuffledPair };
    (count > 1).then_some(())?;
    // Each run writes a whole window of indices, and the next writes over the surplus.
    let (mut indices, to) = ([0; 2 * WINDOW], runs[0].to);
    for run in &runs[..count] {
        let first = if run.input == Run::CONSTANT { NONE } else { (run.from - low) as u8 };
        indices[run.to - to..][..WINDOW]
            .copy_from_slice(&std::array::from_fn::<_, WINDOW, _>(|byte| first + byte as u8));
    }
    list.push(Stroke {
        run: Run { input, from: low, to, len },
        kind,
        draw: kind.draw(len),
        indices: *indices.first_chunk()?,
    });
    Some(count)
}
