//! The pointer, sizes and strides inside every accessor, and the arithmetic on them.
//!
//! Nothing here touches memory. The stride of an axis of extent 1, or of any axis of an empty tensor,
//! may be any number, and a device's address is no Rust allocation, so the arithmetic wraps.

use std::any::type_name;
use std::{array, fmt, ptr};

use axten_tensor_core::{Int, Layout, Result, ensure, shape};

use crate::sealed::Sealed;

/// The integer in which a packed accessor holds its sizes and strides: `i16`, `i32`, `i64` or `isize`.
pub trait PackedIndex: Sealed + Copy + Default + fmt::Debug + TryFrom<isize> + Send + Sync + 'static {
    /// It must have come from an `isize`.
    #[doc(hidden)]
    fn to_isize(self) -> isize;
}

macro_rules! packed_indices {
    ($($type:ty)*) => {$(
        impl Sealed for $type {}

        impl PackedIndex for $type {
            #[inline(always)]
            fn to_isize(self) -> isize {
                self as isize
            }
        }
    )*};
}

packed_indices!(i16 i32 i64 isize);

/// The rank `N` as a type, for [`Above`].
#[derive(Debug)]
pub enum Rank<const N: usize> {}

/// Holds for the [`Rank`] that is `L + 1`, which lets the compiler work out `L`.
#[diagnostic::on_unimplemented(message = "`{Self}` does not step down to rank {L}")]
pub trait Above<const L: usize>: Sealed {}

impl<const N: usize> Sealed for Rank<N> {}

macro_rules! ranks {
    ($($rank:literal)*) => { $(impl Above<{ $rank - 1 }> for Rank<$rank> {})* };
}

ranks!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
ranks!(33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64);

/// The C struct that a device's kernel receives by value, from [`PackedAccessor::raw`](crate::PackedAccessor::raw).
///
/// ```c
/// struct { T *data; I sizes[N]; I strides[N]; }
/// ```
///
/// At rank 0 it is `struct { T *data; }`, since C has no empty arrays. It borrows nothing: whoever
/// launches the kernel keeps the tensor alive.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawAccessor<T, const N: usize, I> {
    /// The element whose indices are all 0. With negative strides, others lie before it.
    pub data: *mut T,
    /// The extent of each axis.
    pub sizes: [I; N],
    /// The distance between neighbours along each axis, in elements.
    pub strides: [I; N],
}

impl<T, const N: usize, I: PackedIndex> RawAccessor<T, N, I> {
    /// `layout` has rank `N`, and has passed [`check_fits`].
    #[inline]
    pub(crate) fn new(data: *mut T, layout: &Layout) -> Self {
        let (sizes, strides) = (&layout.shape()[..N], &layout.strides()[..N]);
        // Only a stride that reaches nothing can fail to fit.
        let pack = |value: isize| I::try_from(value).unwrap_or_default();
        Self {
            data,
            sizes: array::from_fn(|axis| pack(sizes[axis] as isize)),
            strides: array::from_fn(|axis| pack(strides[axis])),
        }
    }

    #[inline(always)]
    pub(crate) fn widen(&self) -> RawAccessor<T, N, isize> {
        RawAccessor { data: self.data, sizes: self.sizes.map(I::to_isize), strides: self.strides.map(I::to_isize) }
    }

    #[inline(always)]
    pub(crate) fn size(&self, axis: usize) -> usize {
        self.sizes[axis].to_isize() as usize
    }

    #[inline(always)]
    pub(crate) fn shape(&self) -> [usize; N] {
        array::from_fn(|axis| self.size(axis))
    }

    /// The address `steps` along `axis`.
    #[inline(always)]
    fn advanced(&self, axis: usize, steps: usize) -> *mut T {
        self.data.wrapping_offset((steps as isize).wrapping_mul(self.strides[axis].to_isize()))
    }

    /// How many elements lie from the first to the one at `index`.
    #[inline(always)]
    pub(crate) fn offset(&self, index: [usize; N]) -> isize {
        (0..N).fold(0, |offset: isize, axis| {
            offset.wrapping_add((index[axis] as isize).wrapping_mul(self.strides[axis].to_isize()))
        })
    }

    #[inline(always)]
    pub(crate) fn contains(&self, index: [usize; N]) -> bool {
        (0..N).all(|axis| index[axis] < self.size(axis))
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn assert_within(&self, axis: usize, index: usize) {
        if index >= self.size(axis) {
            out_of_bounds(axis, index, self.size(axis));
        }
    }

    #[inline(always)]
    pub(crate) fn select<const L: usize>(&self, axis: usize, index: usize) -> RawAccessor<T, L, I>
    where
        Rank<N>: Above<L>,
    {
        let without = |all: &[I; N]| array::from_fn(|kept| all[kept + usize::from(kept >= axis)]);
        RawAccessor { data: self.advanced(axis, index), sizes: without(&self.sizes), strides: without(&self.strides) }
    }

    #[inline]
    pub(crate) fn transpose(&mut self, a: impl Int, b: impl Int) -> Result<()> {
        let (a, b) = (axis::<N>(a)?, axis::<N>(b)?);
        self.sizes.swap(a, b);
        self.strides.swap(a, b);
        Ok(())
    }
}

impl<T, const N: usize> RawAccessor<T, N, isize> {
    #[inline(always)]
    pub(crate) fn narrow(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut sizes = self.sizes;
        sizes[axis] = len as isize;
        Self { data: self.advanced(axis, start), sizes, strides: self.strides }
    }

    /// The one stride that steps through the first `axes` axes in row-major order, if there is one.
    #[inline(always)]
    pub(crate) fn merged_stride(&self, axes: usize) -> Option<isize> {
        let mut moving = (0..axes).rev().filter(|&axis| self.sizes[axis] > 1);
        let Some(last) = moving.next() else { return Some(1) };
        let past = |axis: usize| self.strides[axis].wrapping_mul(self.sizes[axis]);
        moving.try_fold(past(last), |next, axis| (self.strides[axis] == next).then(|| past(axis)))?;
        Some(self.strides[last])
    }

    /// All the elements, if they lie in row-major order with no gaps.
    #[inline(always)]
    pub(crate) fn slice(&self) -> Option<*mut [T]> {
        match self.shape().iter().product() {
            0 => Some(ptr::slice_from_raw_parts_mut(ptr::dangling_mut(), 0)),
            len => (self.merged_stride(N) == Some(1)).then(|| ptr::slice_from_raw_parts_mut(self.data, len)),
        }
    }
}

/// An error unless `I` holds each size, each stride that matters, and each element's offset from the first.
pub(crate) fn check_fits<I: PackedIndex>(layout: &Layout) -> Result<()> {
    let check = |what: &str, value: isize| {
        let index = type_name::<I>();
        ensure!(
            I::try_from(value).is_ok(),
            Overflow,
            "`{index}` cannot hold the {what} {value} of {layout:?}; use a wider index, as `packed_accessor64` does"
        );
        Ok(())
    };
    layout.shape().iter().try_for_each(|&size| check("size", size as isize))?;
    if layout.is_empty() {
        return Ok(());
    }
    layout.axes().filter(|&(size, _)| size > 1).try_for_each(|(_, stride)| check("stride", stride))?;
    let span = layout.span();
    [span.start, span.end - 1].into_iter().try_for_each(|end| check("offset", end as isize - layout.offset() as isize))
}

/// The axis that `axis` names, counting from the end if it is negative.
#[inline(always)]
pub(crate) fn axis<const N: usize>(axis: impl Int) -> Result<usize> {
    shape::axis(axis.to_i64()?, N)
}

/// As [`axis`], for the methods that index the list of axes.
#[inline(always)]
#[track_caller]
pub(crate) fn expect_axis<const N: usize>(index: impl Int) -> usize {
    match axis::<N>(index) {
        Ok(axis) => axis,
        Err(error) => panic!("{error}"),
    }
}

/// It takes numbers, since a reference to the index would keep that in memory throughout a loop.
#[cold]
#[inline(never)]
#[track_caller]
fn out_of_bounds(axis: usize, index: usize, size: usize) -> ! {
    panic!("index {index} is out of bounds for axis {axis}, whose size is {size}")
}
