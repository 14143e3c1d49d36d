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
    /// About how many instructions it takes for each run.
    pub cost: f32,
    /// How many indices of each of the task's loops it has.
    extents: [u8; MAX_RANK],
}

impl Cell {
    /// The cell that takes the fewest instructions for each run, if that is within `budget`.
    #[inline(always)]
    pub fn best(loops: &[Axis], run: usize, mut budget: f32) -> Option<Self> {
        let mut near = ArrayVec::<_, MAX_RANK>::new();
        near.extend((0..loops.len()).filter(|&nth| loops[nth].src.unsigned_abs() + run <= WINDOW));
        near.sort_unstable_by_key(|&nth| loops[nth].src.unsigned_abs().wrapping_sub(1));
        let mut best = None;
        for size in [1, 2, 4, 8, 16].into_iter().take_while(|size| size * run <= WINDOW) {
            // Not even a full network of this size would do better.
            if instructions(size, size, WINDOW) * run as f32 > budget * (size * WINDOW) as f32 {
                continue;
            }
            if let Some(cell) = Self::new(loops, &near, run, size).filter(|cell| cell.cost < budget) {
                (budget, best) = (cell.cost, Some(cell));
            }
        }
        best
    }

    /// `near` lists the loops that step within a window of the source, finest first. A store is at least half full.
    #[inline(always)]
    fn new(loops: &[Axis], near: &[usize], run: usize, size: usize) -> Option<Self> {
        let [chunk, loads, stores] = [const { Factors::new_const() }; 3];
        let mut cell = Self { size, chunk, loads, stores, span: run, len: run, cost: 0.0, extents: [1; _] };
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
        // A loop that is no multiple of the cell's extent has its end done twice.
        let each = instructions(size, cell.stores.iter().map(|factor| factor.len).product(), cell.len);
        let own = loops.iter().zip(&cell.extents).filter(|&(_, &extent)| extent > 1);
        cell.cost =
            own.fold(each, |cost, (axis, &extent)| cost * axis.len.div_ceil(extent.into()) as f32 / axis.len as f32);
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
}

/// What one cell takes in a network of `size` vectors, with so many stores of `len` bytes. Two share each instruction.
fn instructions(size: usize, stores: usize, len: usize) -> f32 {
    (size * (4 + size.ilog2() as usize) + stores * if len == WINDOW { 5 } else { 6 } + 3) as f32 / 2.0
}

/// Of small numbers, which divide quicker.
fn quotient(dividend: usize, divisor: usize) -> usize {
    (dividend as u16 / divisor as u16).into()
}
