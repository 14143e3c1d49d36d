//! Cutting a nest of loops into boxes.

use axten_tensor_core::Dims;

use super::task::Place;
use crate::index::lookup::Loop;

/// Boxes of one size that fill a nest of loops. They start as single steps, and are then grown.
pub(super) struct Parts<'a> {
    /// Outermost first.
    loops: &'a [Loop],
    /// How many steps of each loop a box takes.
    sides: Dims<usize>,
}

impl<'a> Parts<'a> {
    pub fn new(loops: &'a [Loop]) -> Self {
        Self { loops, sides: loops.iter().map(|_| 1).collect() }
    }

    /// Lengthens the sides along the loops that have a `rank`, lowest first, until these have `least` steps together.
    pub fn grow(&mut self, least: usize, rank: &dyn Fn(&Loop) -> Option<usize>) {
        let mut order: Dims<_> =
            self.loops.iter().enumerate().rev().filter_map(|(nth, each)| Some((rank(each)?, nth))).collect();
        order.sort_by_key(|&(rank, _)| rank);
        let mut size: usize = order.iter().map(|&(_, nth)| self.sides[nth]).product();
        for &(_, nth) in &order {
            let (side, others) = (self.sides[nth], size / self.sides[nth]);
            self.sides[nth] = least.div_ceil(others).clamp(side, self.loops[nth].len);
            size = others * self.sides[nth];
        }
    }

    /// Changes the sides a little, so that no box is a sliver and `threads` can share them evenly.
    pub fn even_out(&mut self, threads: usize) {
        for (side, each) in self.sides.iter_mut().zip(self.loops).filter(|(side, _)| **side > 1) {
            let count = (each.len + *side / 2) / *side;
            *side = each.len.div_ceil(if count > threads { count - count % threads } else { count });
        }
    }

    pub fn count(&self) -> usize {
        self.loops.iter().zip(&self.sides).map(|(each, &side)| each.len.div_ceil(side)).product()
    }

    /// Where the `nth` box starts, and its loops, some of which may have one step. Boxes that differ only in
    /// loops that stand still in the table follow each other.
    pub fn get(&self, origin: Place, nth: usize) -> (Place, Dims<Loop>) {
        let (mut at, mut rest, mut loops) = (origin, nth, self.loops.iter().copied().collect::<Dims<_>>());
        for is_lane in [false, true] {
            for (each, &side) in loops.iter_mut().zip(&self.sides).rev() {
                if (each.table != 0) == is_lane && side < each.len {
                    let count = each.len.div_ceil(side);
                    let start = rest % count * side;
                    (at, rest, each.len) = (at.along(*each, start), rest / count, side.min(each.len - start));
                }
            }
        }
        (at, loops)
    }
}
