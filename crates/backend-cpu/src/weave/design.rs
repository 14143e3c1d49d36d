//! Finding the stitches for a row.

use arrayvec::ArrayVec;
use fearless_simd::i32x16;
use fearless_simd::prelude::*;

use super::{MOST, NONE, Row, Stitch, WINDOW, Weave, Window};
use crate::machine::with_byte_shuffles;

const LONGEST_UNIT: usize = 2 * Row::LONGEST;

/// What a block reads and writes, in bytes. Smaller ones gain less from the nearest cache than starting their
/// stitches costs.
const BLOCK: usize = 48 << 10;

/// A lone stitch comes back only for the last rows of each plane, so its blocks may be larger.
const LONE_BLOCK: usize = 256 << 10;

/// Finding a stitch takes about as long as running it over this many rows.
const FINDING: f32 = 256.0;

/// Marks a byte that has its window. It is past every key.
const PLACED: i32 = i32::MAX;

/// The bytes of one input that a unit spans. Each has a *key*, and those of all inputs make one sequence.
#[derive(Clone, Copy)]
struct Reach {
    low: isize,
    high: isize,
    step: isize,
    first_key: isize,
}

/// The key of each byte of some stores.
type Keys<S> = ArrayVec<i32x16<S>, MOST>;

impl Weave {
    /// Finds the stitches for `planes` planes of `rows` rows, and returns whether it did. It does not if the processor
    /// has no byte shuffles, if [`least_rows`](Self::least_rows) would be more than `rows`, or if finding and running
    /// them would take more than about `budget` instructions for each row.
    ///
    /// # Panics
    ///
    /// If `row` names an input that has no step.
    pub fn set(&mut self, row: &Row<'_>, [planes, rows]: [usize; 2], budget: usize) -> bool {
        let all = planes.saturating_mul(rows) as f32;
        let budget = budget as f32 * all / (all + FINDING);
        self.stitches.clear();
        self.shuffles.clear();
        let found = with_byte_shuffles!(self.level, simd => self.design(simd, row, rows, budget)).flatten().is_some();
        if !found {
            self.stitches.clear();
        }
        found
    }

    #[inline(always)]
    fn design<S: Simd>(&mut self, simd: S, row: &Row<'_>, rows: usize, budget: f32) -> Option<()> {
        let bytes = row.elements.len().checked_mul(row.width).filter(|bytes| (1..=Row::LONGEST).contains(bytes))?;
        let line = row.elements.len().checked_div(row.lines.len())? * row.width;
        (line * row.lines.len() == bytes).then_some(())?;
        let mut reaches = ArrayVec::new();
        let group = measure(row, line, (rows / 2).min(LONGEST_UNIT / bytes), &mut reaches)?;
        let keys = &mut [0; LONGEST_UNIT];
        list_keys(row, line, group, &reaches, keys);

        // The last store of a line is moved back to end where the line does.
        let (len, in_line) = (group * line, (group * line).div_ceil(WINDOW));
        let (count, mut spent) = (in_line * row.lines.len(), 0);
        let budget = budget * (2 * group) as f32;
        let (mut done, mut nth_line, mut at) = (0, 0, 0);
        for parts_left in (1..=count.div_ceil(MOST)).rev() {
            let (mut stores, mut wanted) = (ArrayVec::<_, MOST>::new(), Keys::new());
            for _ in 0..(count - done).div_ceil(parts_left) {
                let start = at.min(len - WINDOW);
                stores.push(row.lines[nth_line] + start as isize);
                wanted.push(i32x16::from_slice(simd, &keys[nth_line * len + start..][..WINDOW]));
                (nth_line, at) = if at + WINDOW < len { (nth_line, at + WINDOW) } else { (nth_line + 1, 0) };
            }
            done += stores.len();
            // Stores that need the same windows share their loads, but each then shuffles all of them.
            let windows = count_windows(&wanted);
            let (together, mut apart) = (cost(windows, stores.len()), 0);
            // A lone stitch passes through the memory in order, which is worth some waste.
            let is_lone = count <= MOST && windows <= MOST;
            for keys in wanted.chunks(1).filter(|_| !is_lone) {
                apart += cost(count_windows(keys), 1);
            }
            let (size, cost) = if is_lone || together <= apart { (MOST, together) } else { (1, apart) };
            // The first stores say much about the rest, so it gives up early.
            spent += cost;
            if spent as f32 > budget * (1.25 * done as f32 / count as f32).min(1.0) {
                return None;
            }
            for (stores, wanted) in stores.chunks(size).zip(wanted.chunks_mut(size)) {
                self.add_stitches(stores, wanted, &reaches)?;
            }
        }
        let read: usize = reaches.iter().map(|reach| reach.step.unsigned_abs().min(Row::LONGEST)).sum();
        let block = if self.stitches.len() == 1 { LONE_BLOCK } else { BLOCK };
        self.rows_in_block = (block / (bytes + read.max(bytes))).next_multiple_of(2 * group).max(2 * group);
        (self.constant, self.line, self.rows_in_unit) = (row.constant, line, group);
        Some(())
    }

    /// Adds as many stitches as it takes to give `stores` the bytes that are `wanted`.
    ///
    /// The lowest keys go first. So bytes that stay where they are in the first input, which take no more windows
    /// than stores, are all loaded before any store can cover them.
    #[inline(always)]
    fn add_stitches<S: Simd>(&mut self, stores: &[isize], wanted: &mut [i32x16<S>], reaches: &[Reach]) -> Option<()> {
        let mut adds = false;
        while lowest(wanted) != PLACED {
            let mut stitch = Stitch { windows: ArrayVec::new(), stores: stores.try_into().ok()?, adds };
            let mut shuffles = [[[NONE; WINDOW]; MOST]; MOST];
            while let key = lowest(wanted)
                && key != PLACED
                && !stitch.windows.is_full()
            {
                let input = reaches.partition_point(|reach| reach.first_key <= key as isize) - 1;
                let Reach { low, high, step, first_key } = reaches[input];
                let offset = (low + key as isize - first_key).min(high - WINDOW as isize);
                for (keys, shuffles) in wanted.iter_mut().zip(&mut shuffles) {
                    let indices = place(keys, (first_key + offset - low) as i32);
                    for (index, &value) in shuffles[stitch.windows.len()].iter_mut().zip(indices.as_slice()) {
                        *index = value as u8;
                    }
                }
                stitch.windows.push(Window { input, offset, step });
            }
            for shuffles in &shuffles[..stores.len()] {
                shuffles[..stitch.windows.len()].iter().try_for_each(|&each| self.shuffles.try_push(each).ok())?;
            }
            self.stitches.try_push(stitch).ok()?;
            adds = true;
        }
        Some(())
    }
}

/// The rows of a unit, if `most` are enough; and the reach of each input, and then of the constant.
fn measure(row: &Row<'_>, line: usize, most: usize, reaches: &mut ArrayVec<Reach, 128>) -> Option<usize> {
    for &step in row.steps {
        reaches.try_push(Reach { low: isize::MAX, high: isize::MIN, step, first_key: 0 }).ok()?;
    }
    for &(input, offset) in row.elements.iter().flatten() {
        let Reach { low, high, .. } = &mut reaches[input];
        (*low, *high) = (offset.min(*low), offset.checked_add(row.width as isize)?.max(*high));
    }
    // No window may leave the span of its unit, and the windows and stores should be nearly full.
    let suits = |&group: &usize| {
        let fills = |reach: &Reach| {
            let step = reach.step.unsigned_abs().min(WINDOW);
            let span = reach.high.abs_diff(reach.low).saturating_add((group - 1) * step);
            reach.low > reach.high || span >= WINDOW && (step == 0 || group * step >= WINDOW)
        };
        let len = group * line;
        len >= WINDOW && len.next_multiple_of(WINDOW) <= len + len / 4 && reaches.iter().all(fills)
    };
    let group = [1, 2, 4, 8, 16].into_iter().take_while(|&group| group <= most).find(suits)?;
    let mut keys = 0;
    for reach in reaches.iter_mut() {
        reach.first_key = keys;
        if reach.low < reach.high {
            let last = reach.step.checked_mul(group as isize - 1)?;
            (reach.low, reach.high) = (reach.low.checked_add(last.min(0))?, reach.high.checked_add(last.max(0))?);
            keys = reach.high.checked_sub(reach.low)?.checked_add(keys + WINDOW as isize)?;
            (keys < PLACED as isize / 2).then_some(())?;
        }
    }
    reaches.try_push(Reach { low: 0, high: WINDOW as isize, step: 0, first_key: keys }).ok()?;
    (row.width <= WINDOW || !row.elements.contains(&None)).then_some(group)
}

/// Lists the key of each byte of a unit, line by line.
#[inline(always)]
fn list_keys(row: &Row<'_>, line: usize, group: usize, reaches: &[Reach], keys: &mut [i32]) {
    let steps = &mut [0; Row::LONGEST][..line];
    for (elements, keys) in row.elements.chunks_exact(line / row.width).zip(keys.chunks_exact_mut(group * line)) {
        let (first, others) = keys.split_at_mut(line);
        for (nth, element) in elements.iter().enumerate() {
            let (input, offset) = element.unwrap_or((reaches.len() - 1, 0));
            let Reach { low, step, first_key, .. } = reaches[input];
            for (key, byte) in ((offset - low + first_key) as i32..).zip(nth * row.width..(nth + 1) * row.width) {
                (first[byte], steps[byte]) = (key, step as i32);
            }
        }
        for (nth, keys) in (1..).zip(others.chunks_exact_mut(line)) {
            for ((key, first), step) in keys.iter_mut().zip(&*first).zip(&*steps) {
                *key = first + nth * step;
            }
        }
    }
}

/// The instructions that a pair of units takes for some stores: loads, shuffles, combining, storing and looping.
fn cost(windows: usize, stores: usize) -> usize {
    3 * windows + 2 * stores * (windows + 1) + 3 * windows.div_ceil(MOST) + 3 * stores * ((windows - 1) / MOST)
}

#[inline(always)]
fn count_windows<S: Simd>(wanted: &[i32x16<S>]) -> usize {
    let (mut count, mut end) = (0, 0);
    loop {
        let placed = i32x16::splat(wanted[0].simd, PLACED);
        let mut left = placed;
        for &keys in wanted {
            left = left.min(keys.simd_lt(end).select(placed, keys));
        }
        match left.reduce_min() {
            PLACED => return count,
            key => (count, end) = (count + 1, key + WINDOW as i32),
        }
    }
}

#[inline(always)]
fn lowest<S: Simd>(wanted: &[i32x16<S>]) -> i32 {
    let mut least = wanted[0];
    for &keys in wanted {
        least = least.min(keys);
    }
    least.reduce_min()
}

/// The shuffle that takes those of `keys` that the window at `first` has, which are then marked. None is lower.
#[inline(always)]
fn place<S: Simd>(keys: &mut i32x16<S>, first: i32) -> i32x16<S> {
    let within = *keys - first;
    let fits = within.simd_lt(WINDOW as i32);
    *keys = fits.select(i32x16::splat(keys.simd, PLACED), *keys);
    fits.select(within, i32x16::splat(keys.simd, NONE.into()))
}
