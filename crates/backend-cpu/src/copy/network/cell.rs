//! Choosing the box of elements that passes through a network at once.

use arrayvec::ArrayVec;
use axten_tensor_core::MAX_RANK;

use super::WINDOW;
use crate::copy::nest::Axis;

/// Parts of the task's loops, innermost in the destination first. Each has two steps or more, so a window has room
/// for four.
type Factors = ArrayVec<Axis, 4>;

/// A small box of a task's loops, as three groups of factors.
pub(super) struct Cell {
    /// The vectors of its network.
    pub size: usize,
    /// With the run, these stay together in one chunk.
    pub chunk: Factors,
    /// These go from one load to the next, and lie within a store.
    pub loads: Factors,
    /// These go from one store to the next, and lie within a load. Each takes a power of two of the vectors.
    pub stores: Factors,
    /// The bytes that count in a load, from the first to the last; and those of a store, which has no gaps.
    pub span: usize,
    pub len: usize,
    /// How many indices of each of the task's loops it has.
    extents: [u8; MAX_RANK],
}

impl Cell {
    /// The cell that takes the fewest instructions for each run, and that number.
    pub fn best(loops: &[Axis], run: usize) -> Option<(Self, f32)> {
        let mut near = ArrayVec::<_, MAX_RANK>::new();
        near.extend((0..loops.len()).filter(|&nth| loops[nth].src.unsigned_abs() + run <= WINDOW));
        near.sort_unstable_by_key(|&nth| loops[nth].src.unsigned_abs().wrapping_sub(1));
        let sizes = [1, 2, 4, 8, 16].into_iter().take_while(|size| size * run <= WINDOW);
        let cells = sizes.filter_map(|size| Self::new(loops, &near, run, size));
        cells.map(|cell| (cell.cost(loops), cell)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(cost, cell)| (cell, cost))
    }

    /// `near` lists the loops that step within a window of the source, finest first. A store is at least half full.
    fn new(loops: &[Axis], near: &[usize], run: usize, size: usize) -> Option<Self> {
        let [chunk, loads, stores] = [const { Factors::new_const() }; 3];
        let mut cell = Self { size, chunk, loads, stores, span: run, len: run, extents: [1; _] };
        let (mut in_chunk, mut loads) = (quotient(WINDOW / size, run), size);
        for (nth, &axis) in loops.iter().enumerate().rev() {
            if axis.dst != cell.len as isize {
                break;
            }
            let most = axis.len.min(quotient(WINDOW, cell.len));
            let ways = (1..=most.min(in_chunk).min(cell.room(axis))).map(|own| (own, loads.min(quotient(most, own))));
            let (own, across) = ways.max_by_key(|(own, across)| own * across)?;
            cell.chunk.extend((own > 1).then_some(Axis { len: own, ..axis }));
            cell.loads.extend((across > 1).then(|| axis.in_steps_of(own, across)));
            (in_chunk, loads) = (quotient(in_chunk, own), quotient(loads, across));
            cell.span += (own - 1) * axis.src.unsigned_abs();
            (cell.len, cell.extents[nth]) = (cell.len * own * across, (own * across) as u8);
            if own * across < axis.len {
                break;
            }
        }
        if cell.len < WINDOW / 2 {
            return None;
        }
        let mut stores = size;
        for &nth in near {
            let extent = cell.extent(nth);
            let rest = loops[nth].in_steps_of(extent, quotient(loops[nth].len.min(WINDOW * WINDOW), extent));
            let len = rest.len.min(stores).min(cell.room(rest));
            // One extent could otherwise reach 256.
            if len > 1 && extent * len <= u8::MAX.into() {
                cell.stores.push(Axis { len, ..rest });
                cell.span += (len - 1) * rest.src.unsigned_abs();
                (stores, cell.extents[nth]) = (stores / len.next_power_of_two(), (extent * len) as u8);
            }
        }
        cell.stores.sort_unstable_by_key(|factor| factor.dst);
        Some(cell)
    }

    pub fn extent(&self, nth: usize) -> usize {
        self.extents[nth].into()
    }

    /// How many steps of `axis` a load still has room for.
    fn room(&self, axis: Axis) -> usize {
        match axis.src.unsigned_abs() {
            0 => WINDOW,
            WINDOW.. => 1,
            step => 1 + quotient(WINDOW - self.span, step),
        }
    }

    /// The innermost loop that it has only a part of, if the destination has no gap up to there.
    pub fn continued(&self, loops: &[Axis], run: usize) -> Option<usize> {
        let mut bytes = run;
        for (nth, axis) in loops.iter().enumerate().rev() {
            if axis.dst != bytes as isize {
                break;
            } else if axis.len > self.extent(nth) {
                return Some(nth);
            }
            bytes *= axis.len;
        }
        None
    }

    /// The instructions for each run. A loop that is no multiple of the cell's extent has its end done twice.
    fn cost(&self, loops: &[Axis]) -> f32 {
        let stores: usize = self.stores.iter().map(|factor| factor.len).product();
        let pair = self.size * (4 + self.size.ilog2() as usize) + stores * if self.len == WINDOW { 5 } else { 6 } + 3;
        let own = loops.iter().zip(self.extents).filter(|&(_, extent)| extent > 1);
        own.fold(pair as f32 / 2.0, |cost, (axis, extent)| {
            cost * axis.len.div_ceil(extent.into()) as f32 / axis.len as f32
        })
    }
}

/// Of small numbers, which divide quicker.
fn quotient(dividend: usize, divisor: usize) -> usize {
    (dividend as u16 / divisor as u16).into()
}
