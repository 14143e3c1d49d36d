//! Layouts derived from a layout. Each reaches only elements that its parent reaches, and only
//! `broadcast_to` can reach one twice.

use super::{Layout, Slice, advance, check_rank, check_shape, shape};
use crate::Result;

impl Layout {
    /// This layout with one axis replaced, `skip` of its old strides further on.
    #[inline]
    fn with_axis(&self, axis: usize, skip: usize, replacement: (usize, isize)) -> Self {
        let mut axes = self.axes.clone();
        let (shape, strides) = axes.parts_mut();
        let offset = advance(self.offset, skip, strides[axis]);
        (shape[axis], strides[axis]) = replacement;
        Self { offset: if shape.contains(&0) { 0 } else { offset }, axes }
    }

    #[inline]
    fn without_axis(&self, axis: usize, skip: usize) -> Self {
        let offset = advance(self.offset, skip, self.strides()[axis]);
        Self::from_fn(self.rank() - 1, offset, |kept| self.axis(kept + usize::from(kept >= axis)))
    }

    /// Axis `i` of the result is axis `axes[i]` of `self`.
    pub fn permute(&self, axes: &[i64]) -> Result<Self> {
        let order = shape::permutation(axes, self.rank())?;
        Ok(Self::from_fn(self.rank(), self.offset, |axis| self.axis(order[axis])))
    }

    /// Swaps two axes.
    pub fn transpose(&self, a: i64, b: i64) -> Result<Self> {
        let (a, b) = (shape::axis(a, self.rank())?, shape::axis(b, self.rank())?);
        let mut swapped = self.clone();
        let (shape, strides) = swapped.axes.parts_mut();
        shape.swap(a, b);
        strides.swap(a, b);
        Ok(swapped)
    }

    /// Keeps `len` indices of `axis`, from `start`.
    pub fn narrow(&self, axis: i64, start: i64, len: usize) -> Result<Self> {
        let axis = shape::axis(axis, self.rank())?;
        let (extent, stride) = self.axis(axis);
        Ok(self.with_axis(axis, shape::start(start, len, extent)?, (len, stride)))
    }

    /// Keeps the indices of `axis` that `slice` takes.
    pub fn slice(&self, axis: i64, slice: Slice) -> Result<Self> {
        let axis = shape::axis(axis, self.rank())?;
        let (extent, stride) = self.axis(axis);
        let (start, len) = slice.resolve(extent);
        let step = if len > 1 { slice.step() as isize } else { 1 };
        Ok(self.with_axis(axis, start, (len, stride.wrapping_mul(step))))
    }

    /// Keeps one index of `axis`, and removes the axis.
    pub fn select(&self, axis: i64, index: i64) -> Result<Self> {
        let axis = shape::axis(axis, self.rank())?;
        Ok(self.without_axis(axis, shape::index(index, self.shape()[axis])?))
    }

    /// Reverses each of `axes`.
    pub fn flip(&self, axes: &[i64]) -> Result<Self> {
        let axes = shape::distinct_axes(axes, self.rank())?;
        Ok(axes.iter().fold(self.clone(), |layout, &axis| {
            let (extent, stride) = layout.axis(axis);
            layout.with_axis(axis, extent.saturating_sub(1), (extent, stride.wrapping_neg()))
        }))
    }

    /// Stretches axes of extent 1, and adds leading ones, with stride 0.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        check_shape(shape)?;
        shape::check_broadcast(self.shape(), shape)?;
        let added = shape.len() - self.rank();
        Ok(Self::from_fn(shape.len(), self.offset, |axis| {
            let own = axis.checked_sub(added).map(|axis| self.axis(axis));
            own.filter(|&(extent, _)| extent == shape[axis]).unwrap_or((shape[axis], 0))
        }))
    }

    /// Removes `axis`, which has extent 1.
    pub fn squeeze(&self, axis: i64) -> Result<Self> {
        let axis = shape::axis(axis, self.rank())?;
        shape::check_squeeze(axis, self.shape()[axis].into())?;
        Ok(self.without_axis(axis, 0))
    }

    /// Adds an axis of extent 1, which becomes axis `axis` of the result.
    pub fn unsqueeze(&self, axis: i64) -> Result<Self> {
        let rank = self.rank() + 1;
        check_rank(rank)?;
        let new = shape::axis(axis, rank)?;
        let stride = self.axes().nth(new).map_or(1, |(extent, stride)| stride.wrapping_mul(extent as isize));
        Ok(Self::from_fn(rank, self.offset, |axis| {
            if axis == new { (1, stride) } else { self.axis(axis - usize::from(axis > new)) }
        }))
    }

    /// The parts of `axis` before and from `index`. They share no index.
    pub fn split_at(&self, axis: i64, index: i64) -> Result<(Self, Self)> {
        let axis = shape::axis(axis, self.rank())?;
        let (extent, stride) = self.axis(axis);
        let cut = shape::start(index, 0, extent)?;
        Ok((self.with_axis(axis, 0, (cut, stride)), self.with_axis(axis, cut, (extent - cut, stride))))
    }

    /// Consecutive parts of `axis` with the given sizes. They share no index.
    pub fn split(&self, axis: i64, sizes: &[usize]) -> Result<impl Iterator<Item = Self>> {
        let axis = shape::axis(axis, self.rank())?;
        let (extent, stride) = self.axis(axis);
        shape::check_split(sizes, extent.into())?;
        Ok(sizes.iter().scan(0, move |start, &size| {
            let part = self.with_axis(axis, *start, (size, stride));
            *start += size;
            Some(part)
        }))
    }

    /// Calls `visit` with the boxes that hold `len` elements from position `start` in row-major
    /// order, in that order. There are at most two for each axis.
    pub(crate) fn for_each_box(
        &self,
        start: usize,
        len: usize,
        visit: &mut dyn FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        if len == self.numel() {
            return visit(self.clone());
        }
        let row = self.numel() / self.shape()[0];
        let (mut at, end) = (start, start + len);
        while at < end {
            let whole_rows = if at % row == 0 { (end - at) / row } else { 0 };
            let taken = if whole_rows > 0 {
                visit(self.with_axis(0, at / row, (whole_rows, self.strides()[0])))?;
                whole_rows * row
            } else {
                let taken = (row - at % row).min(end - at);
                self.without_axis(0, at / row).for_each_box(at % row, taken, visit)?;
                taken
            };
            at += taken;
        }
        Ok(())
    }
}
