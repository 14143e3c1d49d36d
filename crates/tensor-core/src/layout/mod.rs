//! Shapes and strides, with every rule on bounds, overflow and overlap.
//!
//! A [`Layout`] always satisfies these, which the rest of axten relies on for soundness:
//!
//! 1. Its rank is at most [`MAX_RANK`].
//! 2. The product of its non-zero extents fits in an `isize`.
//! 3. The offset of each of its elements lies in `0..isize::MAX`. An empty layout has offset 0.
//!
//! The stride of an axis of extent 1, or of any axis of an empty layout, reaches nothing and may
//! be any number. Arithmetic on strides therefore wraps.

mod axes;
mod map_plan;
mod plan;
mod reshape;
pub mod shape;
mod slice;
mod views;

use std::fmt;
use std::ops::Range;

use axes::Axes;
pub(crate) use axes::INLINE_RANK;
pub use map_plan::{MapAxis, MapPlan};
pub use plan::{CopyAxis, CopyPlan, Loops};
pub use slice::{Slice, SliceRange};

use crate::{DType, Dims, Result, ensure, error};

/// The highest rank of a tensor.
pub const MAX_RANK: usize = 64;

/// Where the elements of a tensor lie in its storage: a shape, signed strides and an offset, all
/// counted in elements.
#[derive(Clone)]
pub struct Layout {
    axes: Axes,
    offset: usize,
}

impl Layout {
    /// The row-major layout of `shape`.
    #[inline(always)]
    pub fn contiguous(shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        Ok(Self::row_major(shape))
    }

    /// `shape` has passed [`check_shape`].
    #[inline(always)]
    pub(crate) fn row_major(shape: &[usize]) -> Self {
        let mut step = 1;
        let axes = Axes::from_fn(shape.len(), |axis| {
            let stride = step;
            step *= shape[axis].max(1) as isize;
            (shape[axis], stride)
        });
        Self { axes, offset: 0 }
    }

    /// A layout with any strides, whose first element is at `offset`.
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        let (below, above) = extremes(shape, strides)?;
        ensure!(
            offset >= below,
            Index,
            "shape {shape:?} with strides {strides:?} reaches {below} elements before its offset, which is only {offset}"
        );
        ensure!(
            offset.saturating_add(above) < isize::MAX as usize,
            Overflow,
            "shape {shape:?} with strides {strides:?} at offset {offset} reaches past the address space"
        );
        Ok(Self::from_fn(shape.len(), offset, |axis| (shape[axis], strides[axis])))
    }

    /// A layout with any strides, placed so that its lowest element is at offset 0.
    pub fn strided(shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::new(shape, strides, extremes(shape, strides)?.0)
    }

    /// The caller upholds the module's rules, except that this moves an empty layout to offset 0.
    #[inline]
    fn from_fn(rank: usize, offset: usize, axis: impl FnMut(usize) -> (usize, isize)) -> Self {
        let axes = Axes::from_fn(rank, axis);
        let offset = if axes.parts().0.contains(&0) { 0 } else { offset };
        Self { axes, offset }
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.axes.parts().0
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.axes.parts().1
    }

    /// The position of the first element in storage.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// Each axis's extent and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        let (shape, strides) = self.axes.parts();
        shape.iter().copied().zip(strides.iter().copied())
    }

    #[inline]
    fn axis(&self, axis: usize) -> (usize, isize) {
        (self.shape()[axis], self.strides()[axis])
    }

    /// The bytes that a contiguous copy takes, or an error if no allocation can be that large.
    pub fn bytes(&self, dtype: DType) -> Result<usize> {
        bytes_of(self.shape(), dtype)
    }

    /// Whether the elements lie in row-major order with no gaps. Axes of extent 1 do not matter.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut step = 1;
        for (extent, stride) in self.axes().rev() {
            if extent != 1 && stride != step {
                return self.is_empty();
            }
            step *= extent as isize;
        }
        true
    }

    /// The offsets from the lowest element to just past the highest.
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        self.axes().fold(self.offset..self.offset + 1, |span, (extent, stride)| {
            let reach = (extent - 1) * stride.unsigned_abs();
            if stride < 0 { span.start - reach..span.end } else { span.start..span.end + reach }
        })
    }

    /// Whether two indices may lead to one element, which forbids writing.
    ///
    /// The exact answer is a hard problem, so this asks that each stride clear all the smaller
    /// ones. Every view of a contiguous tensor does, broadcasts aside. Only raw strides that
    /// interleave two axes, such as shape `[2, 3]` with strides `[3, 2]`, are refused needlessly.
    #[inline]
    pub fn may_overlap(&self) -> bool {
        !self.is_contiguous() && self.strides_collide()
    }

    fn strides_collide(&self) -> bool {
        let moving = self.axes().filter(|&(extent, _)| extent > 1);
        let mut axes: Dims<_> = moving.map(|(extent, stride)| (stride.unsigned_abs(), extent)).collect();
        axes.sort_unstable();
        let mut reach = 0;
        axes.iter().any(|&(stride, extent)| {
            let collides = stride <= reach;
            reach += stride * (extent - 1);
            collides
        })
    }

    /// Whether the elements fill their span, each position once, in any order.
    pub fn is_dense(&self) -> bool {
        self.span().len() == self.numel() && !self.may_overlap()
    }

    /// An error unless every element lies within `window`.
    pub(crate) fn check_within(&self, window: Range<usize>) -> Result<()> {
        let span = self.span();
        ensure!(
            span.is_empty() || window.start <= span.start && span.end <= window.end,
            Index,
            "{self:?} reaches elements {span:?}, but only {window:?} are there"
        );
        Ok(())
    }

    /// The offset of the element that comes at position `index` in row-major order.
    pub fn offset_of(&self, index: usize) -> Result<usize> {
        ensure!(index < self.numel(), Index, "flat index {index} is out of range for {} elements", self.numel());
        let (offset, _) = self.axes().rev().fold((self.offset, index), |(offset, rest), (extent, stride)| {
            (advance(offset, rest % extent, stride), rest / extent)
        });
        Ok(offset)
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shape {:?} with strides {:?} at offset {}", self.shape(), self.strides(), self.offset)
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.axes.parts() == other.axes.parts() && self.offset == other.offset
    }
}

impl Eq for Layout {}

#[inline]
pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= MAX_RANK, Shape, "rank {rank} is above the limit of {MAX_RANK}");
    Ok(())
}

/// Checks rules 1 and 2, and gives the number of elements.
#[inline(always)]
fn check_shape(shape: &[usize]) -> Result<usize> {
    check_rank(shape.len())?;
    let (mut non_zero, mut numel) = (1usize, 1usize);
    for &extent in shape {
        (non_zero, numel) = (non_zero.saturating_mul(extent.max(1)), numel.wrapping_mul(extent));
    }
    if non_zero <= isize::MAX as usize { Ok(numel) } else { Err(too_many(shape)) }
}

/// Checks `shape`, and gives the size of a contiguous tensor that has it.
#[inline(always)]
pub(crate) fn bytes_of(shape: &[usize], dtype: DType) -> Result<usize> {
    let bytes = check_shape(shape)?.checked_mul(dtype.size()).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(move || error!(Overflow, "the size in bytes of {dtype} {shape:?} overflows"))
}

#[cold]
fn too_many(shape: &[usize]) -> crate::Error {
    error!(Overflow, "the number of elements of shape {shape:?} overflows")
}

/// How far a layout reaches below and above its first element, saturating.
fn extremes(shape: &[usize], strides: &[isize]) -> Result<(usize, usize)> {
    ensure!(shape.len() == strides.len(), Shape, "shape {shape:?} needs {} strides, got {strides:?}", shape.len());
    check_shape(shape)?;
    let (mut below, mut above) = (0usize, 0usize);
    if !shape.contains(&0) {
        for (&extent, &stride) in shape.iter().zip(strides) {
            let side = if stride < 0 { &mut below } else { &mut above };
            *side = side.saturating_add((extent - 1).saturating_mul(stride.unsigned_abs()));
        }
    }
    Ok((below, above))
}

/// The offset `steps` strides on from `offset`.
#[inline]
fn advance(offset: usize, steps: usize, stride: isize) -> usize {
    offset.wrapping_add_signed((steps as isize).wrapping_mul(stride))
}
