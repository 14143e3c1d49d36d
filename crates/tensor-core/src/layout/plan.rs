//! A copy between two layouts, simplified once for every backend.

use std::cmp::Reverse;

use arrayvec::ArrayVec;

use super::{MAX_RANK, advance};

/// One loop of a copy: how often it runs, and how far each side moves per step, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyAxis {
    /// The number of steps.
    pub len: usize,
    /// The stride in the source. It is 0 where the source repeats, and may be negative.
    pub src: isize,
    /// The stride in the destination.
    pub dst: isize,
}

impl CopyAxis {
    /// Whether this axis goes on where `inner` ends, on both sides, so that the two are one loop.
    #[inline]
    pub fn continues(self, inner: Self) -> bool {
        let len = inner.len as isize;
        self.dst == inner.dst.wrapping_mul(len) && self.src == inner.src.wrapping_mul(len)
    }

    #[inline]
    fn extended_by(self, outer: Self) -> Self {
        Self { len: self.len.wrapping_mul(outer.len), ..self }
    }
}

/// Collects the loops of a copy, in any order. Outermost first is quickest.
#[derive(Debug)]
pub struct Loops<'a> {
    done: &'a mut ArrayVec<CopyAxis, MAX_RANK>,
    /// It is held back, since the next may merge with it.
    last: CopyAxis,
    any: bool,
    in_order: bool,
}

const NO_LOOP: CopyAxis = CopyAxis { len: 1, src: 0, dst: 0 };

impl Loops<'_> {
    /// Adds a loop, of any length.
    #[inline(always)]
    pub fn push(&mut self, axis: CopyAxis) {
        if axis.len < 2 || !self.any {
            self.any &= axis.len != 0;
        } else if self.last.continues(axis) {
            self.last = axis.extended_by(self.last);
        } else {
            if self.last.len > 1 {
                self.in_order &= self.last.dst > axis.dst;
                self.done.push(self.last);
            }
            self.last = axis;
        }
    }
}

/// The loops of a copy, in their simplest form.
///
/// The plan that a backend receives is never empty, and its axes satisfy all of these:
///
/// - each has a length of 2 or more, so a single element has no axes;
/// - destination strides are positive and falling, so the last axis is the innermost;
/// - no two could be merged into one;
/// - no two steps write the same element.
///
/// ```
/// use axten_tensor_core::{CopyAxis, CopyPlan};
///
/// // The rows of a contiguous 4 x 3 matrix are one run of 12 elements.
/// let rows = [CopyAxis { len: 4, src: 3, dst: 3 }, CopyAxis { len: 3, src: 1, dst: 1 }];
/// let mut plan = CopyPlan::default();
/// assert!(plan.set(0, 0, rows));
/// assert_eq!(plan.axes(), [CopyAxis { len: 12, src: 1, dst: 1 }]);
/// ```
#[derive(Clone, Debug, Default)]
pub struct CopyPlan {
    // A destination has under 2^63 elements, so it has fewer than 64 axes of length 2 or more.
    axes: ArrayVec<CopyAxis, MAX_RANK>,
    src_offset: usize,
    dst_offset: usize,
}

impl CopyPlan {
    /// Plans a copy whose first element goes from `src_offset` to `dst_offset`, and returns whether
    /// there is anything to copy. It works in place, since a plan is too large to move cheaply.
    ///
    /// # Panics
    ///
    /// If more than 64 axes are longer than 1, which no tensor has room for.
    #[inline(always)]
    #[must_use]
    pub fn set(&mut self, src_offset: usize, dst_offset: usize, axes: impl IntoIterator<Item = CopyAxis>) -> bool {
        self.set_with(src_offset, dst_offset, |loops| axes.into_iter().for_each(|axis| loops.push(axis)))
    }

    #[inline(always)]
    pub(crate) fn set_with(&mut self, src_offset: usize, dst_offset: usize, add: impl FnOnce(&mut Loops<'_>)) -> bool {
        (self.src_offset, self.dst_offset) = (src_offset, dst_offset);
        self.axes.clear();
        let mut loops = Loops { done: &mut self.axes, last: NO_LOOP, any: true, in_order: true };
        add(&mut loops);
        let Loops { last, any, in_order, .. } = loops;
        if any && last.len > 1 {
            self.axes.push(last);
            if !in_order || last.dst < 0 {
                self.sort();
            }
        }
        any
    }

    /// Turns each axis to run forward in the destination, orders them, and merges them again.
    fn sort(&mut self) {
        for axis in self.axes.iter_mut().filter(|axis| axis.dst < 0) {
            self.src_offset = advance(self.src_offset, axis.len - 1, axis.src);
            self.dst_offset = advance(self.dst_offset, axis.len - 1, axis.dst);
            (axis.src, axis.dst) = (-axis.src, -axis.dst);
        }
        self.axes.sort_unstable_by_key(|axis| Reverse(axis.dst));
        let mut kept = 0;
        for next in 1..self.axes.len() {
            let (outer, inner) = (self.axes[kept], self.axes[next]);
            kept += usize::from(!outer.continues(inner));
            self.axes[kept] = if outer.continues(inner) { inner.extended_by(outer) } else { inner };
        }
        self.axes.truncate(kept + 1);
    }

    /// The loops, outermost first.
    #[inline]
    pub fn axes(&self) -> &[CopyAxis] {
        &self.axes
    }

    /// Where the first step reads, in elements from the start of the source's memory.
    #[inline]
    pub fn src_offset(&self) -> usize {
        self.src_offset
    }

    /// Where the first step writes, in elements from the start of the destination's memory.
    #[inline]
    pub fn dst_offset(&self) -> usize {
        self.dst_offset
    }

    /// The number of elements to copy.
    #[inline]
    pub fn numel(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product()
    }

    /// The source and destination offset of every element. This is the meaning of a plan, and all
    /// that a simple backend needs; a fast one chooses its loops from [`axes`](Self::axes).
    pub fn offsets(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.numel()).map(|mut rest| {
            self.axes.iter().rev().fold((self.src_offset, self.dst_offset), |(src, dst), axis| {
                let step = rest % axis.len;
                rest /= axis.len;
                (advance(src, step, axis.src), advance(dst, step, axis.dst))
            })
        })
    }
}
