//! Rows of any length that are all put together alike, by moves of a fixed size.
//!
//! A *stroke* is one such move, made in every row of a block before the next stroke has its turn. So its size is
//! chosen outside the loop, no store's address comes from a table, and the strokes meet in the nearest cache.
//! They take far less time to find than a [`Weave`](super::Weave)'s stitches, but fill their stores less well.

mod choose;
mod draw;
#[cfg(test)]
mod tests;
mod zip;

use std::ops::Range;

use super::{NONE, Strand, WINDOW};
use crate::copy::nest::{Axis, Place};
use crate::machine::with_byte_shuffles;
use crate::{CACHE_LINE, VectorLevel};

/// The longest run that takes no loop.
const SHORT: usize = 64;

/// What a block of rows should write, to stay in the nearest cache beside what it reads.
const BLOCK: usize = 16 << 10;

/// Long rows make larger blocks, so that each stroke moves enough bytes to pay for its start.
const STRETCH: usize = 2 << 10;

/// They stop at rows that leave room in the nearest cache for a line of each. But the processor does not fetch ahead
/// in many inputs at once, and so those are read in longer stretches.
const NEAR_ROWS: usize = 128;
const FAR_ROWS: usize = 512;
const MANY_INPUTS: usize = 64;

/// With fewer rows than this, a stroke's inner loop is over the planes if they are more.
const SHORT_LOOP: usize = 12;

/// Bytes of a row that are contiguous in the output and in one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Which input has them, or [`CONSTANT`](Self::CONSTANT).
    pub input: usize,
    /// The bytes from the start of that input's row.
    pub from: isize,
    /// The bytes from the start of the output's row.
    pub to: usize,
    /// How many bytes it has: a whole number of elements.
    pub len: usize,
}

impl Run {
    /// Stands for the constant, as an input.
    pub const CONSTANT: usize = usize::MAX;
}

/// How the rows of one input lie.
#[derive(Clone, Copy, Debug)]
pub struct Supply {
    /// The bytes from one row to the next.
    pub step: isize,
    /// All from any run up to this address may be loaded. With 0, only the runs are.
    pub end: usize,
}

/// The strokes for one kind of row.
///
/// ```
/// use axten_backend_cpu::weave::{Run, Strand, Strokes, Supply};
///
/// // A border of nines on the left.
/// let (x, mut y) = ([1u8, 2, 3, 4], [0u8; 6]);
/// let runs = &mut vec![Run { input: Run::CONSTANT, from: 0, to: 0, len: 1 }, Run { input: 0, from: 0, to: 1, len: 2 }];
/// if let Some(strokes) = Strokes::new(runs, &[9], &[Supply { step: 2, end: 0 }], 3) {
///     let [input, out] = [x.as_ptr(), y.as_mut_ptr()].map(|first| Strand { first, plane: 0 });
///     // SAFETY: both have two rows.
///     unsafe { strokes.write(&[input], 1, out, 2, 1) };
///     assert_eq!(y, [9, 1, 2, 9, 3, 4]);
/// }
/// ```
pub struct Strokes<'a> {
    level: VectorLevel,
    /// In the order of the row, which lets one store over the start of the next.
    list: Vec<Stroke>,
    supplies: &'a [Supply],
    /// The bytes of a row, and those from one to the next in the output.
    bytes: usize,
    pitch: isize,
    rows_in_block: usize,
    has_zips: bool,
    /// The stroke that goes first. The others follow in a circle.
    lead: usize,
    /// The bytes of an element, and the constant over and over.
    width: usize,
    constant: [[u8; WINDOW]; SHORT / WINDOW],
}

#[derive(Clone, Copy)]
struct Stroke {
    /// That of a shuffle starts at its window.
    run: Run,
    kind: Kind,
    draw: draw::Draw,
    /// For a shuffle, where each byte of the run is in the window.
    indices: [u8; WINDOW],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// One move of just the run's size.
    Exact,
    /// One move of the next power of two.
    Overrun,
    /// Two moves that overlap.
    Pair,
    Long,
    Fill,
    /// A shuffle of one window, stored whole.
    Shuffle,
    /// A shuffle of one window, stored in two parts that overlap.
    ShuffledPair,
    /// A transpose of this run and those after it, so many in all, each of which goes on in the next row.
    Zip(u8),
    /// An earlier stroke writes it.
    Zipped,
}

impl<'a> Strokes<'a> {
    /// Finds the strokes for the row that `runs` cover, which it puts in order and joins. Each element of the constant
    /// has the bytes `constant`, and the output's rows are `pitch` bytes apart. `None` if the processor has no byte
    /// shuffles.
    ///
    /// # Panics
    ///
    /// If there are no runs, or unless `constant` has 1, 2, 4, 8 or 16 bytes. It may if a run is empty, or names an
    /// input with no supply.
    pub fn new(runs: &mut Vec<Run>, constant: &[u8], supplies: &'a [Supply], pitch: isize) -> Option<Self> {
        assert!(constant.len().is_power_of_two() && constant.len() <= WINDOW, "an element has {constant:?}");
        let level = VectorLevel::current();
        with_byte_shuffles!(level.simd(), _simd => ())?;
        choose::join(runs);
        let last = runs[runs.len() - 1];
        let bytes = last.to + last.len;
        // A long run streams the rows into the cache, where thin ones then find them.
        let longest = (0..runs.len()).rev().max_by_key(|&nth| runs[nth].len).filter(|&nth| runs[nth].len > SHORT);
        let (before, after) = runs.split_at(longest.unwrap_or(0));
        let mut list = Vec::with_capacity(runs.len());
        choose::strokes(before, supplies, after[0].to, false, &mut list);
        let lead = list.len();
        choose::strokes(after, supplies, bytes, pitch == bytes as isize, &mut list);
        let has_zips = list.iter().any(|stroke| stroke.kind == Kind::Zipped);
        let rows_in_block = rows_in_block(runs.len(), bytes, supplies);
        let width = constant.len();
        let mut pattern = constant.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        (width.ilog2()..WINDOW.ilog2()).for_each(|doubling| pattern |= pattern << (8 << doubling));
        let constant = [pattern.to_le_bytes(); _];
        Some(Self { level, list, supplies, bytes, pitch, rows_in_block, has_zips, lead, width, constant })
    }

    /// About how many cycles a row takes.
    pub fn cycles(&self) -> usize {
        let cycles = |stroke: &Stroke| match stroke.kind {
            Kind::Zipped => 0,
            Kind::Exact | Kind::Overrun | Kind::Shuffle => 1,
            Kind::Zip(_) => 1 + usize::from(stroke.run.len <= 2),
            Kind::Pair | Kind::ShuffledPair => 2,
            Kind::Long | Kind::Fill => 2 + stroke.run.len / 32,
        };
        self.list.iter().map(cycles).sum()
    }

    /// Writes `rows` rows in each of `planes` planes, on this thread. From one row to the next, each input moves by
    /// `pace` of its steps. With no inputs, the rows are all constant.
    ///
    /// # Safety
    ///
    /// The runs covered their row once. There are rows and planes, and a strand for each supply or for none. The runs
    /// may be read, as may what their supplies say. The rows of the output may be written, share no byte, and nothing
    /// else reaches them.
    pub unsafe fn write(&self, inputs: &[Strand], pace: isize, out: Strand, rows: usize, planes: usize) {
        // SAFETY: the blocks make up the caller's rows.
        unsafe {
            if inputs.is_empty() {
                let (bytes, rows) =
                    if self.pitch == self.bytes as isize { (self.bytes * rows, 1) } else { (self.bytes, rows) };
                let fill = choose::plain(Run { input: Run::CONSTANT, from: 0, to: 0, len: bytes }, false);
                return self.draw(&[fill], &Block { inputs, pace, out, rows: 0..rows, planes: 0..planes });
            }
            let planes_in_block = if planes > 1 { (self.rows_in_block / rows).max(1) } else { 1 };
            for planes in blocks(planes, planes_in_block) {
                for rows in blocks(rows, self.rows_in_block) {
                    self.draw(&self.list, &Block { inputs, pace, out, rows, planes: planes.clone() });
                }
            }
        }
    }

    /// As [`write`](Self::write), for some `bytes` of one row.
    ///
    /// # Safety
    ///
    /// As there, but others may write the rest of the row. The bytes are whole elements.
    pub unsafe fn write_part(&self, inputs: &[Strand], out: Strand, bytes: Range<usize>) {
        let all = [choose::plain(Run { input: Run::CONSTANT, from: 0, to: 0, len: self.bytes }, false)];
        let list = if inputs.is_empty() { &all[..] } else { &self.list };
        let block = &Block { inputs, pace: 0, out, rows: 0..1, planes: 0..1 };
        let first = list.partition_point(|stroke| stroke.run.to + stroke.run.len <= bytes.start);
        for stroke in list[first..].iter().take_while(|stroke| stroke.run.to < bytes.end) {
            let Run { to, len, .. } = stroke.run;
            let part = bytes.start.saturating_sub(to)..len.min(bytes.end - to);
            // SAFETY: it is a part of the stroke, and of the caller's bytes.
            unsafe {
                let sheet = self.sheet(&stroke.run, block);
                if part.len() > SHORT {
                    let part_stroke = choose::plain(Run { len: part.len(), ..stroke.run }, false);
                    let first = sheet.first.offset(part.start as isize, part.start as isize);
                    (part_stroke.draw)(self, &[part_stroke], &Sheet { first, ..sheet });
                } else {
                    self.draw_exactly(stroke, sheet.first, part);
                }
            }
        }
    }

    /// # Safety
    ///
    /// The strokes may be made in each row of the block, in their order.
    unsafe fn draw(&self, list: &[Stroke], block: &Block<'_>) {
        // The longer loop goes inside. Only a zip minds which that is.
        let turns = block.rows.len() < block.planes.len().min(SHORT_LOOP) && !self.has_zips;
        let lead = if list.len() > 1 { self.lead } else { 0 };
        for nth in (lead..list.len()).chain(0..lead) {
            let stroke = &list[nth];
            if stroke.kind == Kind::Zipped {
                continue;
            }
            let mut sheet = self.sheet(&stroke.run, block);
            if turns {
                (sheet.rows, sheet.planes) = (sheet.planes, sheet.rows);
            }
            let rise = (sheet.rows.forward_reach() + sheet.planes.forward_reach()) as usize;
            // SAFETY: these are the stroke's places, and a long load stays within its supply.
            unsafe {
                if let Some(reach) = stroke.kind.reach(stroke.run.len)
                    && let Some(Supply { end, .. }) = self.supplies.get(stroke.run.input)
                    && sheet.first.src.addr() + rise + reach > *end
                {
                    self.draw_up_to(stroke, &sheet, end.saturating_sub(reach));
                } else {
                    (stroke.draw)(self, &list[nth..], &sheet);
                }
            }
        }
    }

    #[inline(always)]
    fn sheet<'b>(&self, run: &Run, block: &'b Block<'b>) -> Sheet<'b> {
        let (src, step, plane) = match block.inputs.get(run.input) {
            Some(input) => {
                (input.first.wrapping_offset(run.from), self.supplies[run.input].step * block.pace, input.plane)
            }
            None => (self.constant.as_ptr().cast(), 0, 0),
        };
        let rows = Axis { len: block.rows.end - block.rows.start, src: step, dst: self.pitch };
        let planes = Axis { len: block.planes.end - block.planes.start, src: plane, dst: block.out.plane };
        let first = Place { src, dst: block.out.first.cast_mut().wrapping_add(run.to) };
        Sheet { first: first.along(rows, block.rows.start).along(planes, block.planes.start), rows, planes, block }
    }

    /// Makes a stroke whose long loads may start no later than `last`.
    #[cold]
    unsafe fn draw_up_to(&self, stroke: &Stroke, sheet: &Sheet<'_>, last: usize) {
        // SAFETY: these are the caller's places.
        sheet.planes.for_each(sheet.first, |mut first| unsafe {
            let mut rows = sheet.rows;
            if rows.src > 0 {
                (first, rows) = (first.along(rows, rows.len - 1), Axis { src: -rows.src, dst: -rows.dst, ..rows });
            }
            while rows.len > 0 && first.src.addr() > last {
                self.draw_exactly(stroke, first, 0..stroke.run.len);
                (first, rows.len) = (first.along(rows, 1), rows.len - 1);
            }
            if rows.len > 0 {
                (stroke.draw)(self, std::slice::from_ref(stroke), &Sheet { first, rows, planes: Axis::ONCE, ..*sheet });
            }
        });
    }

    /// Writes some bytes of a stroke at one place, and touches no others on either side.
    unsafe fn draw_exactly(&self, stroke: &Stroke, at: Place, part: Range<usize>) {
        let is_shuffle = matches!(stroke.kind, Kind::Shuffle | Kind::ShuffledPair);
        // SAFETY: the caller names a place of the stroke.
        unsafe {
            if !is_shuffle && stroke.run.input != Run::CONSTANT {
                return at.dst.add(part.start).copy_from_nonoverlapping(at.src.add(part.start), part.len());
            }
            for byte in part {
                let index = if is_shuffle { stroke.indices[byte] } else { NONE };
                at.dst.add(byte).write(if index < NONE {
                    *at.src.add(index.into())
                } else {
                    self.constant[0][byte % WINDOW]
                });
            }
        }
    }
}

/// How many rows of so many `runs` and `bytes` each stroke takes at a time.
fn rows_in_block(runs: usize, bytes: usize, supplies: &[Supply]) -> usize {
    let read = supplies.iter().map(|supply| supply.step.unsigned_abs()).fold(0, usize::saturating_add);
    let row = bytes.max(read.min(runs * CACHE_LINE));
    let most = if supplies.len() > MANY_INPUTS { FAR_ROWS } else { NEAR_ROWS };
    (BLOCK / row).max((STRETCH * runs / row).min(most)).max(1)
}

/// Cuts `0..len` into ranges of `size`. A short remainder goes with the last.
#[inline(always)]
fn blocks(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    let from =
        move |start: usize| (start < len).then(|| start..if len - start < 2 * size { len } else { start + size });
    std::iter::successors(from(0), move |block| from(block.end))
}

/// The same rows of some planes.
struct Block<'a> {
    inputs: &'a [Strand],
    pace: isize,
    out: Strand,
    rows: Range<usize>,
    planes: Range<usize>,
}

/// Where one stroke moves in a block.
#[derive(Clone, Copy)]
struct Sheet<'a> {
    first: Place,
    rows: Axis,
    planes: Axis,
    block: &'a Block<'a>,
}
