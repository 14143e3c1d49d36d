//! What every method knows of a lookup. Sizes and strides are in bytes.

use std::ops::Range;

use axten_backend_cpu::VectorLevel;

pub(super) use axten_backend_cpu::CACHE_LINE;

use crate::index::check::{margin, position};
use crate::index::lookup::Loop;

/// About what a core's own caches hold, beside the streams that pass through them.
pub(super) const NEAR: usize = 256 << 10;

/// From this size, much of a table that is read at random comes from memory.
pub(crate) const FAR: usize = 4 << 20;

/// What finding a run costs beside moving it, as bytes that could be written in that time.
const COST_OF_A_RUN: usize = 16;

/// An address in each of the three tensors.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub table: *mut u8,
    pub index: *const u8,
    pub dense: *mut u8,
}

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Place {}

impl Place {
    /// At the `nth` step of `loops`, which come outermost first.
    pub fn at(self, loops: &[Loop], nth: usize) -> Self {
        loops.iter().rev().fold((self, nth), |(at, rest), &each| (at.along(each, rest % each.len), rest / each.len)).0
    }

    #[inline(always)]
    pub fn along(self, each: Loop, steps: usize) -> Self {
        let steps = steps as isize;
        Self {
            table: self.table.wrapping_offset(each.table * steps),
            index: self.index.wrapping_offset(each.index * steps),
            dense: self.dense.wrapping_offset(each.dense * steps),
        }
    }
}

/// A lookup, but for its loops. Those that move in the table are its *lanes*.
#[derive(Clone, Copy)]
pub(super) struct Task {
    pub origin: Place,
    /// The bytes that one index moves.
    pub run: usize,
    pub extent: usize,
    pub stride: isize,
    pub index_width: usize,
    /// Whether runs move into the table, and not out of it.
    pub writes: bool,
    /// What a table that is written must first become a copy of. It has the table's strides, and no gaps.
    pub original: Option<*const u8>,
    /// Whether the bytes between the elements that are read may be loaded too.
    pub is_frozen: bool,
    pub level: VectorLevel,
}

// SAFETY: as for `Place`.
unsafe impl Sync for Task {}

impl Task {
    /// The indexed axis, as a loop over the table.
    pub fn axis(&self) -> Loop {
        Loop { len: self.extent, table: self.stride, ..Loop::ONCE }
    }

    /// The bytes from the first position of the indexed axis to the end of the last.
    pub fn reach(&self) -> usize {
        (self.extent - 1) * self.stride.unsigned_abs() + self.run
    }

    /// The bytes from the lowest to the highest that `loops` can name in the table.
    pub fn table_span(&self, loops: &[Loop]) -> usize {
        span(self.reach(), loops.iter().map(|each| (each.len, each.table))).len()
    }

    /// The time that `loops` take, as bytes that could be written in it.
    pub fn work(&self, loops: &[Loop]) -> usize {
        let lanes = loops.iter().filter(|each| each.table != 0).map(|each| each.len);
        let copy = self.original.map_or(0, |_| 2 * self.extent * self.run * lanes.product::<usize>());
        loops
            .iter()
            .fold(2 * self.run + if self.writes { 2 * COST_OF_A_RUN } else { COST_OF_A_RUN }, |work, each| {
                work.saturating_mul(each.len)
            })
            .saturating_add(copy)
    }

    /// # Safety
    ///
    /// `at` is one of the indices.
    #[inline(always)]
    pub unsafe fn index(&self, at: *const u8) -> i64 {
        // SAFETY: the caller names an index.
        unsafe {
            if self.index_width == size_of::<i32>() { at.cast::<i32>().read().into() } else { at.cast::<i64>().read() }
        }
    }

    /// The position that `index` names, if it is in range.
    #[inline(always)]
    pub fn position(&self, index: i64) -> Option<usize> {
        (margin(index, self.extent) >= 0).then(|| position(index, self.extent))
    }

    /// Where the table's bytes at `at` are before the lookup.
    #[inline(always)]
    pub fn before(&self, at: *mut u8) -> *const u8 {
        self.original.map_or(at, |first| first.wrapping_add(at.addr().wrapping_sub(self.origin.table.addr())))
    }

    /// What the [row](super::rows) at `at` is made from in the table and the dense tensor, and where it goes.
    #[inline(always)]
    pub fn rows(&self, at: Place) -> [*const u8; 3] {
        [self.before(at.table), at.dense, if self.writes { at.table } else { at.dense }]
    }
}

/// The bytes from the lowest run to the end of the highest, from the first, for loops of some lengths and strides.
pub(super) fn span(run: usize, loops: impl Iterator<Item = (usize, isize)>) -> Range<isize> {
    let ends = loops.map(|(len, stride)| (len - 1) as isize * stride);
    ends.fold(0..run as isize, |all, end| all.start + end.min(0)..all.end + end.max(0))
}
