//! The output is written a slab at a time, so that pieces which share its cache
//! lines meet in the cache, and cost one pass over the memory together.

use std::ops::Range;
use std::sync::OnceLock;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{Dims, Result};

use crate::pieces::Pieces;

/// The largest slab is about a core's second cache. Small ones spend much of their time on starting
/// copies, so they are only for outputs that would otherwise give a thread too few to keep all busy.
pub(super) const COPIED: usize = 512 << 10;
pub(super) const WOVEN: usize = 256 << 10;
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

/// The bytes from one index of the output's `axis` to the next.
fn pitch(pieces: &Pieces<'_>, axis: usize) -> usize {
    pieces.out.strides()[axis].unsigned_abs().saturating_mul(pieces.out.element_size()).max(1)
}

/// Whether the copy engine does better on slabs than on whole pieces.
pub(super) fn are_worth_it(pieces: &Pieces<'_>) -> bool {
    let bytes = pieces.out.numel() * pieces.out.element_size();
    let count = pieces.cuts.iter().fold(1usize, |count, (_, spans)| count.saturating_mul(spans.len()));
    let is_long = |(axis, spans): &(usize, Range<usize>)| {
        pieces.spans[spans.clone()].iter().all(|span| span.len.saturating_mul(pitch(pieces, *axis)) >= LONG_STRETCH)
    };
    bytes > 2 * LEAST_SLAB && count > 1 && !(bytes / count >= LARGE_PIECE && pieces.cuts.iter().all(is_long))
}

impl<'a> Slabs<'a> {
    /// Slabs of at most `most` bytes. They do not cut the axes from `whole_from` on, which make a short row.
    pub fn of(pieces: &'a Pieces<'a>, most: usize, whole_from: usize) -> Self {
        let out = pieces.out;
        let (width, bytes) = (out.element_size(), out.numel() * out.element_size());
        let mut axes: Dims<_> = out.shape().iter().copied().enumerate().collect();
        for (axis, spans) in pieces.cuts.iter().filter(|(axis, _)| *axis < whole_from) {
            let (extent, least) = (&mut axes[*axis].1, LEAST_WIDTH / pitch(pieces, *axis));
            *extent = extent.div_ceil(spans.len().div_ceil(MOST_SPANS)).max(least).min(*extent);
        }
        axes.sort_unstable_by_key(|&(axis, _)| pitch(pieces, axis));
        let threads = parallel::threads_for(2 * bytes);
        let share = bytes.div_ceil(if bytes < threads * SLABS_PER_THREAD * LEAST_SLAB {
            threads
        } else {
            threads * SLABS_PER_THREAD
        });
        // Some slack keeps a share from spilling into one slab more, when it is cut at a whole index.
        let mut room = (share + share / 4).min(most).div_ceil(width);
        for (axis, extent) in axes.iter_mut() {
            let whole = out.shape()[*axis];
            *extent = whole.div_ceil(whole.div_ceil(room.min(*extent)));
            room /= *extent;
        }
        Self { pieces, axes }
    }

    /// Calls `write` with the box of each slab.
    pub fn write(&self, write: &(dyn Fn(&[Range<usize>]) -> Result<()> + Sync)) -> Result<()> {
        let out = self.pieces.out;
        let count = self.axes.iter().map(|&(axis, extent)| out.shape()[axis].div_ceil(extent)).product();
        let (level, failure) = (VectorLevel::current(), OnceLock::new());
        // Reading the sources takes as long as writing the output.
        parallel::for_each_range(count, 2 * out.numel() * out.element_size(), |mut slabs| {
            if let Err(error) = level.scope(|| slabs.try_for_each(|slab| write(&self.ranges(slab)))) {
                failure.get_or_init(|| error);
            }
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The box of one slab.
    fn ranges(&self, mut slab: usize) -> Dims<Range<usize>> {
        let mut ranges = self.pieces.whole();
        for &(axis, extent) in &self.axes {
            let whole = ranges[axis].end;
            let count = whole.div_ceil(extent);
            let start = slab % count * extent;
            (ranges[axis], slab) = (start..whole.min(start + extent), slab / count);
        }
        ranges
    }
}
