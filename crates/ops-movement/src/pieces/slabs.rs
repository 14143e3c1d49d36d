//! Pieces on the CPU. The output is written a slab at a time, so that pieces which share its cache
//! lines meet in the cache, and cost one pass over the memory together.

use std::ops::Range;
use std::sync::OnceLock;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{Dims, Result};

use super::Pieces;

/// The largest slab is about a core's second cache. Small ones spend much of their time on starting
/// copies, so they are only for outputs that would otherwise give a thread too few to keep all busy.
const SLAB: usize = 512 << 10;
const LEAST_SLAB: usize = 64 << 10;
const SLABS_PER_THREAD: usize = 2;

/// How many spans of one axis a slab should meet at most, so that each copy is worth starting.
const MOST_SPANS: usize = 32;

/// A slab is at least this wide in memory, so that it shares few cache lines with its neighbours.
const LEAST_WIDTH: usize = 256;

/// Pieces of this size on average, in stretches of [`LONG_STRETCH`] or more, gain nothing from slabs.
/// Whole, the copy engine can write them past the cache.
const LARGE_PIECE: usize = 1 << 20;
const LONG_STRETCH: usize = 4 << 10;

/// A grid over the output.
pub(super) struct Slabs<'a> {
    pieces: &'a Pieces<'a>,
    /// Each axis and a slab's extent on it, innermost in memory first.
    axes: Dims<(usize, usize)>,
}

impl<'a> Slabs<'a> {
    /// `None` if the pieces are better written whole.
    pub fn of(pieces: &'a Pieces<'a>) -> Option<Self> {
        let out = pieces.out;
        let (width, bytes) = (out.element_size(), out.numel() * out.element_size());
        if bytes <= 2 * LEAST_SLAB {
            return None;
        }
        let pitch = |axis: usize| out.strides()[axis].unsigned_abs().saturating_mul(width).max(1);
        let count = pieces.cuts.iter().fold(1usize, |count, (_, spans)| count.saturating_mul(spans.len()));
        let is_long = |(axis, spans): &(usize, Range<usize>)| {
            pieces.spans[spans.clone()].iter().all(|span| span.len.saturating_mul(pitch(*axis)) >= LONG_STRETCH)
        };
        if count == 1 || bytes / count >= LARGE_PIECE && pieces.cuts.iter().all(is_long) {
            return None;
        }
        let mut axes: Dims<_> = out.shape().iter().copied().enumerate().collect();
        for (axis, spans) in &pieces.cuts {
            let extent = &mut axes[*axis].1;
            *extent = extent.div_ceil(spans.len().div_ceil(MOST_SPANS)).max(LEAST_WIDTH / pitch(*axis)).min(*extent);
        }
        axes.sort_unstable_by_key(|&(axis, _)| pitch(axis));
        let mut room = (bytes / (SLABS_PER_THREAD * parallel::threads_for(2 * bytes))).clamp(LEAST_SLAB, SLAB) / width;
        for (axis, extent) in axes.iter_mut() {
            let whole = out.shape()[*axis];
            *extent = whole.div_ceil(whole.div_ceil(room.min(*extent)));
            room /= *extent;
        }
        Some(Self { pieces, axes })
    }

    pub fn write(&self) -> Result<()> {
        let out = self.pieces.out;
        let count = self.axes.iter().map(|&(axis, extent)| out.shape()[axis].div_ceil(extent)).product();
        let (level, failure) = (VectorLevel::current(), OnceLock::new());
        // Reading the sources takes as long as writing the output.
        parallel::for_each_range(count, 2 * out.numel() * out.element_size(), |mut slabs| {
            // SAFETY: each slab is given out once, and no two share an element.
            let written = level.scope(|| slabs.try_for_each(|slab| unsafe { self.pieces.write(&self.ranges(slab)) }));
            if let Err(error) = written {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The box of one slab.
    fn ranges(&self, mut slab: usize) -> Dims<Range<usize>> {
        let mut ranges: Dims<_> = self.pieces.out.shape().iter().map(|&extent| 0..extent).collect();
        for &(axis, extent) in &self.axes {
            let whole = ranges[axis].end;
            let count = whole.div_ceil(extent);
            let start = slab % count * extent;
            (ranges[axis], slab) = (start..whole.min(start + extent), slab / count);
        }
        ranges
    }
}
