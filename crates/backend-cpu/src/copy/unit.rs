//! The innermost part of a nest, which one table describes.

use super::line::VECTOR;
use super::nest::{Axis, Cursor, Place};

/// All the loops inside `split`, and `group` indices of `split` itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unit {
    pub split: usize,
    pub group: usize,
    /// The bytes for one index of `split`.
    pub row: usize,
}

impl Unit {
    /// The largest unit of at most `limit` bytes, which is no less than `run`, whose runs lie
    /// `spacing` apart in the destination. It is a whole number of vectors where that fits.
    pub fn choose(loops: &[Axis], run: usize, mut spacing: usize, limit: usize) -> Self {
        let (mut split, mut row) = (loops.len() - 1, run);
        loop {
            let axis = loops[split];
            if axis.dst != spacing as isize {
                return Self { split, group: 1, row };
            }
            if axis.len * row > limit {
                let (most, aligned) = (limit / row, VECTOR >> (row | VECTOR).trailing_zeros());
                return Self { split, group: if most >= aligned { most & !(aligned - 1) } else { most }, row };
            }
            if split == 0 {
                return Self { split, group: axis.len, row };
            }
            (split, row, spacing) = (split - 1, row * axis.len, spacing * axis.len);
        }
    }

    pub fn bytes(self) -> usize {
        self.group * self.row
    }

    /// The step from most units to the next.
    pub fn step(self, loops: &[Axis]) -> Axis {
        match loops[..=self.split] {
            [.., outer, own] if own.len < 2 * self.group => outer,
            _ => loops[self.split].in_steps_of(self.group, 1),
        }
    }

    /// Its own loops, innermost first.
    #[inline(always)]
    pub fn loops(self, loops: &[Axis]) -> impl Iterator<Item = Axis> + Clone {
        loops[self.split + 1..].iter().rev().copied().chain([Axis { len: self.group, ..loops[self.split] }])
    }

    /// Calls `copy` for each unit of a block.
    ///
    /// A last, partial group is moved back to end where the axis does, so that nothing outside is
    /// touched. Its call gets the number of its rows that are already done.
    #[inline(always)]
    pub fn for_each(self, block: &Block<'_>, origin: Place, mut copy: impl FnMut(Place, usize)) {
        let (split, groups) = (block.split, block.split.in_steps_of(self.group, block.split.len / self.group));
        let left = split.len % self.group;
        let mut cursor = Cursor::new(block.middle, origin);
        loop {
            block.first.for_each(
                cursor.place(),
                #[inline(always)]
                |row| {
                    groups.for_each(
                        row,
                        #[inline(always)]
                        |at| copy(at, 0),
                    );
                    if left > 0 {
                        copy(row.along(split, split.len - self.group), self.group - left);
                    }
                },
            );
            if !cursor.advance() {
                return;
            }
        }
    }
}

/// The loops of a block, around those inside its unit.
pub(super) struct Block<'a> {
    pub first: Axis,
    pub middle: &'a [Axis],
    /// The unit's own axis, with at least a group of indices.
    pub split: Axis,
}
