//! A copy between two layouts, simplified once for every backend.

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
    #[inline]
    #[must_use]
    pub fn set(&mut self, src_offset: usize, dst_offset: usize, axes: impl IntoIterator<Item = CopyAxis>) -> bool {
        self.begin(src_offset, dst_offset);
        let mut any = true;
        axes.into_iter().for_each(|axis| {
            any &= axis.len != 0;
            if any && axis.len > 1 {
                self.insert(axis);
            }
        });
        self.merge();
        any
    }

    #[inline]
    fn begin(&mut self, src_offset: usize, dst_offset: usize) {
        self.axes.clear();
        (self.src_offset, self.dst_offset) = (src_offset, dst_offset);
    }

    /// Adds an axis, turned to run forward in the destination, at its place in the order.
    #[inline]
    fn insert(&mut self, mut axis: CopyAxis) {
        if axis.dst < 0 {
            self.src_offset = advance(self.src_offset, axis.len - 1, axis.src);
            self.dst_offset = advance(self.dst_offset, axis.len - 1, axis.dst);
            (axis.src, axis.dst) = (axis.src.wrapping_neg(), axis.dst.wrapping_neg());
        }
        let mut at = self.axes.len();
        self.axes.push(axis);
        while at > 0 && self.axes[at - 1].dst < axis.dst {
            self.axes.swap(at - 1, at);
            at -= 1;
        }
    }

    #[inline]
    fn merge(&mut self) {
        let mut kept = 0;
        for next in 1..self.axes.len() {
            let (outer, inner) = (self.axes[kept], self.axes[next]);
            if outer.continues(inner) {
                self.axes[kept] = CopyAxis { len: outer.len.wrapping_mul(inner.len), ..inner };
            } else {
                kept += 1;
                self.axes[kept] = inner;
            }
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
