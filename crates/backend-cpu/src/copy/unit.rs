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
    /// The largest unit of at most `limit` bytes, which is no less than `run`. If `dense`, it is
    /// also contiguous in the destination, and a whole number of vectors where that fits.
    pub fn choose(loops: &[Axis], run: usize, limit: usize, dense: bool) -> Self {
        let (mut split, mut row) = (loops.len() - 1, run);
        loop {
            let axis = loops[split];
            if dense && axis.dst != row as isize {
                return Self { split, group: 1, row };
            }
            if axis.len * row > limit {
                let (most, aligned) = (limit / row, VECTOR >> (row | VECTOR).trailing_zeros());
                return Self { split, group: if dense && most >= aligned { most & !(aligned - 1) } else { most }, row };
            }
            if split == 0 {
                return Self { split, group: axis.len, row };
            }
            (split, row) = (split - 1, row * axis.len);
        }
    }

    pub fn bytes(self) -> usize {
        self.group * self.row
    }

    /// Its own loops, innermost first.
    #[inline(always)]
    pub fn loops(self, loops: &[Axis]) -> impl Iterator<Item = Axis> + Clone {
        loops[self.split + 1..].iter().rev().copied().chain([Axis { len: self.group, ..loops[self.split] }])
    }

    /// Calls `copy` for each unit of a block: `outer`, then `split`, which has at least `group` indices.
    ///
    /// A last, partial group is moved back to end where the axis does, so that nothing outside is
    /// touched. Its call gets the number of its rows that are already done.
    #[inline(always)]
    pub fn for_each(self, outer: &[Axis], split: Axis, origin: Place, mut copy: impl FnMut(Place, usize)) {
        let groups = split.in_steps_of(self.group, 1);
        let mut cursor = Cursor::new(outer, origin, 0);
        loop {
            let (mut at, mut left, mut done) = (cursor.place(), split.len, 0);
            loop {
                copy(at, done);
                left -= self.group - done;
                if left >= self.group {
                    at = at.along(groups, 1);
                } else if left > 0 {
                    (at, done) = (at.along(split, left), self.group - left);
                } else {
                    break;
                }
            }
            if !cursor.advance() {
                return;
            }
        }
    }
}
