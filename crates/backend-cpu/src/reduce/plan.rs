//! How a reduction is cut into tiles. All strides count elements.

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, Layout, MAX_RANK};

use super::fold::Types;

/// The most that a tile takes, so that its accumulators stay in the nearest cache beside the input.
pub(super) const TILE_BYTES: usize = 8 << 10;

/// The most elements in a row that is folded in one go. Longer ones are combined pairwise.
pub(super) const LONGEST_ROW: usize = 8192;

/// The elements in a tile of rows: many beside the cost of a tile, and few enough to share out evenly.
const ROW_TILE: usize = 16 << 10;

/// The elements in a run that is worth reading in place. Shorter runs with gaps are gathered first.
const LONG_RUN: usize = 256;

/// The outputs that a tile writes side by side where the output is transposed: a cache line of `f32`.
const OUTPUT_RUN: usize = 16;

/// With more elements than this for each output, scattered writes cost little beside the reads.
const FEW_ELEMENTS: usize = 32;

/// A set of axes.
#[derive(Clone, Copy)]
pub(super) struct Axes(pub u64);

impl Axes {
    pub const ALL: Self = Self(u64::MAX);

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

/// One loop over the input. A reduced one stands still in the output, so its `dst` holds its stride
/// in positions instead.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub axis: CopyAxis,
    pub reduced: bool,
}

/// Loops, outermost first. A tensor has at most 62 axes longer than 1.
type Nest<T> = ArrayVec<T, MAX_RANK>;

pub(super) const ONCE: CopyAxis = CopyAxis { len: 1, src: 0, dst: 0 };

/// The loops of a reduction that is not empty.
pub(super) struct Plan {
    /// Where the loops start, from each side's first element.
    pub origin: (isize, isize),
    /// The kept loops outside the tile. Each step leads to other outputs.
    pub kept: Nest<CopyAxis>,
    /// The reduced loops outside the tile, but for the innermost.
    pub reduced: Nest<CopyAxis>,
    /// That innermost loop.
    pub terms: CopyAxis,
    /// The loops of a whole tile.
    pub tile: Nest<Loop>,
    /// What is left of the tile's first axis where that was cut unevenly. If it is kept, this is its
    /// length in the last step of the last kept loop. If not, it makes one more step of `terms`.
    pub rest: usize,
    /// Where the tile's innermost kept loop was cut unevenly into strips, which the first kept loop
    /// counts: how many loops of the tile lie inside it, and its length in the last strip.
    pub last_strip: Option<(usize, usize)>,
    /// Whether a tile is one run in the input, or has rows that each are.
    pub dense: bool,
    /// Where the tile is made of rows, their stride. Only what its first fold leaves must fit a buffer.
    pub row_stride: Option<usize>,
    /// The kept loops that stand still in the input. The others leave them out, and results are copied along them.
    pub copies: Nest<CopyAxis>,
    /// The steps of the reduced loops that stand still, which are left out too. Each total counts this often.
    pub times: usize,
}

impl Plan {
    #[inline]
    pub fn new() -> Self {
        let (kept, reduced, tile) = (Nest::new(), Nest::new(), Nest::new());
        Self {
            origin: (0, 0),
            kept,
            reduced,
            terms: ONCE,
            tile,
            rest: 0,
            last_strip: None,
            dense: true,
            row_stride: None,
            copies: Nest::new(),
            times: 1,
        }
    }

    /// It works in place, since a plan is large. `readable` says that the input needs no cast.
    pub fn set(&mut self, x: &Layout, reduced: Axes, out: &Layout, types: &Types, readable: bool) {
        let capacity = TILE_BYTES / types.acc_size.max(types.input.size()).max(types.output.size());
        self.order(x, reduced, out, types.positions);
        self.merge();
        if x.numel() > capacity {
            self.leave_out_broadcasts(types.positions);
            self.block_for_output(capacity);
            if readable && self.dense && self.cut_into_rows(capacity, types).is_some() {
                return;
            }
        }
        self.cut(capacity, types);
    }

    /// Lists the loops in the order of the input's memory, turned to run forward in it.
    fn order(&mut self, x: &Layout, reduced: Axes, out: &Layout, positions: bool) {
        let mut out_strides = out.axes().rev().filter(|&(len, _)| len > 1).map(|(_, stride)| stride);
        let mut position = isize::from(positions);
        for (index, (len, src)) in x.axes().enumerate().rev().filter(|&(_, (len, _))| len > 1) {
            let reduced = reduced.has(index);
            let dst = if reduced { position } else { out_strides.next().unwrap_or(0) };
            let mut axis = CopyAxis { len, src, dst };
            if reduced {
                position *= len as isize;
            }
            // Positions only grow, so a loop that counts them is not turned.
            if src < 0 && !(reduced && positions) {
                let last = len as isize - 1;
                self.origin = (self.origin.0 + last * src, self.origin.1 + last * dst);
                axis = CopyAxis { len, src: -src, dst: -dst };
            }
            self.tile.push(Loop { axis, reduced });
        }
        self.tile.reverse();
        // A stride of 0 wraps to the outside, where it breaks no run.
        self.tile.sort_unstable_by_key(|step| std::cmp::Reverse(step.axis.src.unsigned_abs().wrapping_sub(1)));
    }

    fn merge(&mut self) {
        let mut last = 0;
        for next in 1..self.tile.len() {
            let (outer, mut inner) = (self.tile[last], self.tile[next]);
            if outer.reduced == inner.reduced && outer.axis.continues(inner.axis) {
                inner.axis.len *= outer.axis.len;
            } else {
                last += 1;
            }
            self.tile[last] = inner;
        }
        self.tile.truncate(last + 1);
    }

    fn leave_out_broadcasts(&mut self, positions: bool) {
        self.tile.retain(|&mut Loop { axis, reduced }| {
            match (axis.src, reduced) {
                (0, false) => self.copies.push(axis),
                (0, true) if !positions => self.times *= axis.len,
                _ => return true,
            }
            false
        });
    }

    /// Where a short reduction also transposes, shapes the tile so that it writes runs too.
    fn block_for_output(&mut self, capacity: usize) {
        let kept = || self.tile.iter().enumerate().filter(|(_, step)| !step.reduced);
        let Some((reads, _)) = kept().next_back() else { return };
        let writes = kept().min_by_key(|(_, step)| step.axis.dst.unsigned_abs()).map_or(reads, |(index, _)| index);
        let inside = |index: usize| self.tile[index + 1..].iter().map(|step| step.axis.len).product::<usize>();
        let count: usize = self.tile.iter().filter(|step| step.reduced).map(|step| step.axis.len).product();
        let room = capacity / OUTPUT_RUN.min(self.tile[writes].axis.len);
        if writes == reads || count > FEW_ELEMENTS || inside(writes) <= room || inside(reads) > room / 2 {
            return;
        }
        let (axis, strip) = (self.tile[reads].axis, room / inside(reads));
        if axis.len > strip {
            self.kept.push(in_steps_of(axis, strip, axis.len.div_ceil(strip)));
            self.last_strip = (axis.len % strip > 0).then_some((self.tile.len() - 1 - reads, axis.len % strip));
            self.tile[reads].axis.len = strip;
        }
        self.tile[writes..reads].rotate_left(1);
        self.dense = false;
    }

    /// Where one loop is reduced, and it and what lies inside it make a short run, takes many such rows as a tile.
    fn cut_into_rows(&mut self, capacity: usize, types: &Types) -> Option<()> {
        let index = self.tile.iter().position(|step| step.reduced)?;
        let (rows, along) = (self.tile[index.checked_sub(1)?].axis, self.tile[index].axis);
        let width = match self.tile[index + 1..] {
            [] => 1,
            [Loop { axis: CopyAxis { len, src: 1, .. }, reduced: false }] => len,
            _ => return None,
        };
        let row = along.len * width;
        let suits = along.src == width as isize && row <= LONGEST_ROW && rows.len * row > capacity;
        if !suits || !types.folds_directly(along.len, width) {
            return None;
        }
        let room = capacity / (types.abreast(along.len, width, true) * width);
        let taken = room.min(ROW_TILE / row).min(rows.len);
        if taken == 0 {
            return None;
        }
        self.kept.extend(self.tile.drain(..index - 1).map(|step| step.axis));
        self.kept.push(in_steps_of(rows, taken, rows.len.div_ceil(taken)));
        (self.tile[0].axis.len, self.rest, self.row_stride) = (taken, rows.len % taken, Some(rows.src as usize));
        Some(())
    }

    /// Leaves in the tile the innermost loops that fit, and moves the others out.
    fn cut(&mut self, capacity: usize, types: &Types) {
        let block = types.block();
        let (mut outside, mut width, mut blocks) = (self.tile.len(), 1, None);
        while let Some(Loop { axis, reduced }) = self.tile[..outside].last().copied() {
            let continues = axis.src == width as isize;
            let room = capacity / width;
            let taken = match axis.len {
                _ if self.dense && !continues && width >= LONG_RUN => 1,
                len if len <= room => len,
                len if reduced && continues && types.takes_whole(len, width) => 1,
                // Whole blocks of lanes, and as few as may be, since they must be folded away.
                _ if reduced => room.min((block >> width.trailing_zeros()).min(4 * block / width.next_power_of_two())),
                // Whole vectors, where there is room for several.
                _ if room >= 32 => room / 16 * 16,
                _ => room,
            };
            if taken < 2 {
                break;
            }
            (outside, width, self.dense) = (outside - 1, width * taken, self.dense && continues);
            if taken < axis.len {
                (self.tile[outside].axis.len, self.rest) = (taken, axis.len % taken);
                let len = if reduced { axis.len / taken } else { axis.len.div_ceil(taken) };
                blocks = Some(Loop { axis: in_steps_of(axis, taken, len), reduced });
                break;
            }
        }
        for Loop { axis, reduced } in self.tile.drain(..outside).chain(blocks) {
            if reduced { self.reduced.push(axis) } else { self.kept.push(axis) }
        }
        self.terms = self.reduced.pop().unwrap_or(ONCE);
    }
}

/// The loop over `len` groups of `step` indices of `axis`.
fn in_steps_of(axis: CopyAxis, step: usize, len: usize) -> CopyAxis {
    CopyAxis { len, src: axis.src * step as isize, dst: axis.dst * step as isize }
}

/// How far step `index` of a nest lies from its first, on each side.
#[inline]
pub(super) fn locate(loops: &[CopyAxis], mut index: usize) -> (isize, isize) {
    let (mut src, mut dst) = (0, 0);
    for axis in loops.iter().rev() {
        let (rest, step) = if index < axis.len { (0, index) } else { (index / axis.len, index % axis.len) };
        (index, src, dst) = (rest, src + step as isize * axis.src, dst + step as isize * axis.dst);
    }
    (src, dst)
}
