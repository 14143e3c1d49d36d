//! Loops, packed as the built-in kernels take them. `kernels/nest.cuh` is the other half.

use std::ffi::c_void;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, MAX_RANK};

use crate::launch::THREADS;
use crate::{Source, source};

pub(crate) const NEST: Source = source!(file "kernels/nest.cuh");

/// With fewer elements the launch is all the cost, so they share one kernel, and no other is compiled.
pub(crate) const SMALL: usize = 1 << 15;

/// The nest and the kernel `$entry`, to follow a user's source. A namespace keeps their names from meeting.
macro_rules! loop_source {
    ($entry:literal) => {
        $crate::Source {
            file: "kernels/nest.cuh",
            line: 1,
            text: concat!(
                "namespace axten_loop { ",
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/nest.cuh")),
                concat!("#line 1 \"kernels/", $entry, ".cu\"\n"),
                include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/", $entry, ".cu")),
                concat!("} using axten_loop::", $entry, ";")
            ),
        }
    };
}
pub(crate) use loop_source;

/// The most loops with 32-bit indices. It is low, since a launch copies them all.
const NARROW_AXES: usize = 16;

/// The bytes that one instruction loads or stores.
pub(crate) const VECTOR: usize = 16;

/// The bytes that a large device's cache keeps while others pass through.
pub(crate) const CACHED: usize = 8 << 20;

/// The most loops with 64-bit indices: a plan's, and the few that a kernel adds.
const WIDE_AXES: usize = MAX_RANK + 4;

/// Loops, innermost first.
pub(crate) type Axes = ArrayVec<CopyAxis, WIDE_AXES>;

pub(crate) fn steps(axes: &[CopyAxis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// Whether `axes` need 64-bit indices.
pub(crate) fn is_wide(axes: &[CopyAxis]) -> bool {
    /// Kernels count a little past the end: to the end of a block or a tile.
    const LIMIT: usize = i32::MAX as usize - (1 << 24);
    let reach = |stride: fn(&CopyAxis) -> isize| -> usize {
        axes.iter().map(|axis| (axis.len - 1) * stride(axis).unsigned_abs()).sum()
    };
    // Two are left for the loops that a kernel adds.
    axes.len() > NARROW_AXES - 2 || steps(axes).max(reach(|axis| axis.src)).max(reach(|axis| axis.dst)) > LIMIT
}

/// One loop of which the threads cover only a span, and each takes further turns a span apart. That
/// shares a thread's index arithmetic among its turns, and lets it have several loads under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Turns {
    /// Which loop it is, and the steps of all those inside it.
    pub axis: usize,
    pub below: usize,
    pub len: usize,
    pub span: usize,
}

impl Turns {
    pub const ONE: Self = Self { axis: 0, below: 1, len: 1, span: 1 };

    /// The threads that a large device runs at once. With less work than that, each takes one turn.
    const BUSY: usize = 1 << 17;

    /// Up to `most` turns, along the outermost loop that has room for them, or else the one with the
    /// most. Each loop comes as its length and a number of which its span must be a multiple.
    /// A thread takes `lanes` steps at once. It is `None` if one turn is best.
    #[inline]
    pub fn choose(loops: impl Iterator<Item = (usize, usize)> + Clone, lanes: usize, most: usize) -> Option<Self> {
        let most = most.min(loops.clone().map(|(len, _)| len).product::<usize>() / lanes / Self::BUSY);
        let (mut best, mut below) = (None, 1);
        for (axis, (len, granule)) in loops.enumerate() {
            // A span keeps a block's threads together, and one that is long keeps its warps aligned.
            let least = (THREADS * lanes).div_ceil(below).next_multiple_of(granule);
            let count = most.min(len / least);
            if count > 1 && best.is_none_or(|(so_far, _)| count >= so_far) {
                let granule = if len / count >= 4096 { 128 } else { granule };
                best = Some((count, Self { axis, below, len, span: len.div_ceil(count).next_multiple_of(granule) }));
            }
            below *= len;
        }
        best.map(|(_, turns)| turns)
    }

    pub fn count(self) -> usize {
        self.len.div_ceil(self.span)
    }
}

/// A kernel's struct whose fields are all of its `Index` type, built in order. Negative numbers wrap.
#[repr(C, align(8))]
pub(crate) struct Fields {
    words: [u32; Self::WORDS],
    len: usize,
    wide: bool,
}

impl Fields {
    /// The fields of an `Axis`.
    pub const IN_AXIS: usize = 5;

    /// Room for the largest, which is the elementwise kernel's. CUDA allows 4 KiB for all of a kernel's parameters.
    const WORDS: usize = 2 * 392;

    #[inline]
    pub fn new(wide: bool) -> Self {
        Self { words: [0; Self::WORDS], len: 0, wide }
    }

    #[inline]
    pub fn index(&mut self, value: usize) -> &mut Self {
        // CUDA's hosts are little-endian. With narrow indices, the next field overwrites the upper half.
        self.words[self.len] = value as u32;
        self.words[self.len + 1] = (value as u64 >> 32) as u32;
        self.len += 1 + usize::from(self.wide);
        self
    }

    #[inline]
    pub fn offsets(&mut self, values: &[isize]) -> &mut Self {
        values.iter().fold(self, |fields, &value| fields.index(value as usize))
    }

    /// A `Divisor`, of a `value` that is not 0.
    #[inline]
    pub fn divisor(&mut self, value: usize) -> &mut Self {
        let (multiplier, shift) = reciprocal(value as u64, self.wide);
        self.index(value).index(multiplier as usize).index(shift as usize)
    }

    #[inline]
    pub fn turns(&mut self, turns: Turns) -> &mut Self {
        let count = turns.count();
        self.divisor(turns.below).divisor(turns.span).index(count).index(turns.len - (count - 1) * turns.span)
    }

    #[inline]
    pub fn axis(&mut self, axis: &CopyAxis) -> &mut Self {
        self.divisor(axis.len).offsets(&[axis.src, axis.dst])
    }

    /// Leaves `count` fields as they are.
    #[inline]
    pub fn skip(&mut self, count: usize) -> &mut Self {
        self.len += count * (1 + usize::from(self.wide));
        self
    }

    /// A `Nest`, which is the last field.
    #[inline]
    pub fn nest(&mut self, axes: &[CopyAxis]) -> *const c_void {
        self.index(axes.len());
        axes.iter().fold(self, Self::axis).as_ptr()
    }

    /// The struct, as a launch takes it.
    #[inline]
    pub fn as_ptr(&self) -> *const c_void {
        self.words.as_ptr().cast()
    }
}

/// The multiplier and shift with which `n / divisor` is `(high_half(n * multiplier) + n) >> shift`,
/// for each `n` whose top bit is clear (Granlund and Montgomery's method).
#[inline]
fn reciprocal(divisor: u64, wide: bool) -> (u64, u32) {
    let shift = divisor.next_power_of_two().ilog2();
    let excess = (1 << shift) - divisor;
    let fraction =
        if wide { ((u128::from(excess) << 64) / u128::from(divisor)) as u64 } else { (excess << 32) / divisor };
    (fraction + 1, shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiplying_divides_exactly() {
        for (wide, bits) in [(false, 32), (true, 64)] {
            let top = u64::MAX >> (65 - bits);
            let near_powers = (1..bits).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
            for divisor in (1..700).chain(near_powers).filter(|&divisor| divisor <= top) {
                let (multiplier, shift) = reciprocal(divisor, wide);
                let last = top / divisor * divisor;
                for n in [0, 1, divisor - 1, divisor, last - 1, last, top] {
                    let high = ((u128::from(n) * u128::from(multiplier)) >> bits) as u64;
                    assert_eq!((high + n) >> shift, n / divisor, "{n} / {divisor} in {bits} bits");
                }
            }
        }
    }
}
