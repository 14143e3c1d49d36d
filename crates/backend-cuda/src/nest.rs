//! Loops, packed as the built-in kernels take them. `kernels/nest.cuh` is the other half.

use std::ffi::c_void;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, MAX_RANK};

use crate::{Source, source};

pub(crate) const NEST: Source = source!(file "kernels/nest.cuh");

/// The most loops with 32-bit indices. It is low, since a launch copies them all.
const NARROW_AXES: usize = 16;

/// The most with 64-bit indices: a plan's, and the few that a kernel adds.
const WIDE_AXES: usize = MAX_RANK + 4;

/// Loops, innermost first.
pub(crate) type Axes = ArrayVec<CopyAxis, WIDE_AXES>;

pub(crate) const ONCE: CopyAxis = CopyAxis { len: 1, src: 0, dst: 0 };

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

/// A kernel's struct whose fields are all of its `Index` type, built in order. Negative numbers wrap.
#[repr(C, align(8))]
pub(crate) struct Fields {
    words: [u32; Self::WORDS],
    len: usize,
    wide: bool,
}

impl Fields {
    /// Room for a nest and 40 other fields. CUDA allows 4 KiB for all of a kernel's parameters.
    const WORDS: usize = 2 * (5 * WIDE_AXES + 40);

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

    /// A `Divisor`, of a `value` that is not 0.
    #[inline]
    pub fn divisor(&mut self, value: usize) -> &mut Self {
        let (multiplier, shift) = reciprocal(value as u64, self.wide);
        self.index(value).index(multiplier as usize).index(shift as usize)
    }

    /// A `Nest`, which is the last field.
    #[inline]
    pub fn nest(&mut self, axes: &[CopyAxis]) -> *const c_void {
        self.index(axes.len());
        for axis in axes {
            self.divisor(axis.len).index(axis.src as usize).index(axis.dst as usize);
        }
        self.as_ptr()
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
