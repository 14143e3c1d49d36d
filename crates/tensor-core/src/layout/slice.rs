//! Ranges with a step, read as Python reads `start:end:step`.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::{Int, Result, ensure};

/// The bounds of a slice: `a..b`, `a..`, `..b`, `..`, or a pair of options.
pub trait SliceRange {
    /// The start and the end, where they are given.
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)>;
}

impl<I: Int> SliceRange for (Option<I>, Option<I>) {
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)> {
        Ok((self.0.map(I::to_i64).transpose()?, self.1.map(I::to_i64).transpose()?))
    }
}

impl<I: Int> SliceRange for Range<I> {
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)> {
        (Some(self.start), Some(self.end)).bounds()
    }
}

impl<I: Int> SliceRange for RangeFrom<I> {
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)> {
        (Some(self.start), None).bounds()
    }
}

impl<I: Int> SliceRange for RangeTo<I> {
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)> {
        (None, Some(self.end)).bounds()
    }
}

impl SliceRange for RangeFull {
    fn bounds(self) -> Result<(Option<i64>, Option<i64>)> {
        Ok((None, None))
    }
}

/// Python's `start:end:step`. Negative bounds count from the end, and bounds beyond the axis are
/// clamped to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
}

impl Slice {
    /// A slice with any step but 0.
    pub fn new(range: impl SliceRange, step: i64) -> Result<Self> {
        ensure!(step != 0, Argument, "the step of a slice must not be 0");
        let (start, end) = range.bounds()?;
        Ok(Self { start, end, step })
    }

    /// The distance between the indices that it takes.
    pub fn step(self) -> i64 {
        self.step
    }

    /// The first index that it takes from an axis of `extent`, and how many it takes.
    pub fn resolve(self, extent: usize) -> (usize, usize) {
        let extent = i64::try_from(extent).unwrap_or(i64::MAX);
        let forward = self.step > 0;
        let (low, high) = if forward { (0, extent) } else { (-1, extent - 1) };
        let place = |bound: i64| if bound < 0 { bound + extent } else { bound }.clamp(low, high);
        let start = self.start.map_or(if forward { low } else { high }, place);
        let end = self.end.map_or(if forward { high } else { low }, place);
        let distance = if forward { end - start } else { start - end };
        let count = (distance.max(0) as u64).div_ceil(self.step.unsigned_abs());
        (start.max(0) as usize, count as usize)
    }
}
