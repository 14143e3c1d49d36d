//! Accessors for a device's kernels.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use axten_tensor_core::{Device, Element, Error, Int, Memory, Result, error};

use crate::raw::{self, Above, PackedIndex, Rank, RawAccessor};
use crate::{Accessor, Mode, Read, ReadWrite, Readable, Write};

/// A borrowed tensor on any device that has addresses, with its sizes and strides held as `I`s.
///
/// [`raw`](Self::raw) is the C struct for a kernel. Every size and stride fits in `I`, and so does
/// every element's offset from the first; the number of elements need not. A stride that reaches
/// nothing and does not fit is given as 0.
///
/// Only that of a host tensor can be indexed.
///
/// ```
/// # use axten_backend_cpu as _;
/// # use {axten_accessor::AccessorExt, axten_tensor_core::{DType, Tensor}};
/// let x = Tensor::arange(6, DType::F32)?.reshape([2, 3])?;
/// let packed = x.packed_accessor32::<f32, 2>()?.transpose(0, 1)?;
/// assert_eq!((packed.raw().sizes, packed.raw().strides), ([3, 2], [1, 3]));
/// assert_eq!(packed[[2, 1]], 5.0);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PackedAccessor<'a, T, const N: usize, I, M = Read> {
    /// It keeps an [`Accessor`]'s promise, on its own device.
    raw: RawAccessor<T, N, I>,
    memory: Memory<'a>,
    borrow: PhantomData<(&'a (), M)>,
}

/// A [`PackedAccessor`] that reads and writes.
pub type PackedAccessorMut<'a, T, const N: usize, I> = PackedAccessor<'a, T, N, I, ReadWrite>;
/// A [`PackedAccessor`] that only writes, as a [`WriteOnlyAccessor`](crate::WriteOnlyAccessor) does.
pub type WriteOnlyPackedAccessor<'a, T, const N: usize, I> = PackedAccessor<'a, T, N, I, Write>;
/// A [`PackedAccessor`] with 32-bit indices.
pub type PackedAccessor32<'a, T, const N: usize> = PackedAccessor<'a, T, N, i32>;
/// A [`PackedAccessor`] with 64-bit indices.
pub type PackedAccessor64<'a, T, const N: usize> = PackedAccessor<'a, T, N, i64>;
/// A [`PackedAccessorMut`] with 32-bit indices.
pub type PackedAccessor32Mut<'a, T, const N: usize> = PackedAccessorMut<'a, T, N, i32>;
/// A [`PackedAccessorMut`] with 64-bit indices.
pub type PackedAccessor64Mut<'a, T, const N: usize> = PackedAccessorMut<'a, T, N, i64>;

// SAFETY: it allows no more than an `Accessor` does.
unsafe impl<T: Element, const N: usize, I: PackedIndex, M: Mode> Send for PackedAccessor<'_, T, N, I, M> {}
// SAFETY: as above.
unsafe impl<T: Element, const N: usize, I: PackedIndex, M: Mode> Sync for PackedAccessor<'_, T, N, I, M> {}

impl<'a, T: Element, const N: usize, I: PackedIndex, M: Mode> PackedAccessor<'a, T, N, I, M> {
    /// # Safety
    ///
    /// `raw` keeps the promise of the field, in `memory`.
    #[inline]
    pub(crate) unsafe fn new(raw: RawAccessor<T, N, I>, memory: Memory<'a>) -> Self {
        Self { raw, memory, borrow: PhantomData }
    }

    /// The C struct to hand to a kernel, which may write through it only if this may.
    #[inline]
    pub fn raw(&self) -> &RawAccessor<T, N, I> {
        &self.raw
    }

    /// The memory that it points into, by which a backend orders a kernel among that memory's other uses.
    #[inline]
    pub fn memory(&self) -> Memory<'a> {
        self.memory
    }

    /// Whether its memory is the host's, so that it can be indexed here.
    #[inline]
    pub fn is_host(&self) -> bool {
        self.memory.device().is_host()
    }

    /// The extent of each axis.
    #[inline]
    pub fn shape(&self) -> [usize; N] {
        self.raw.shape()
    }

    /// The distance between neighbours along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> [I; N] {
        self.raw.strides
    }

    /// The extent of one axis, which may be negative. It panics if there is no such axis.
    #[inline]
    #[track_caller]
    pub fn size(&self, axis: impl Int) -> I {
        self.raw.sizes[raw::expect_axis::<N>(axis)]
    }

    /// The stride of one axis, which may be negative. It panics if there is no such axis.
    #[inline]
    #[track_caller]
    pub fn stride(&self, axis: impl Int) -> I {
        self.raw.strides[raw::expect_axis::<N>(axis)]
    }

    /// Borrows it again for a shorter time, so that a view does not use it up.
    #[inline]
    pub fn reborrow(&mut self) -> PackedAccessor<'_, T, N, I, M> {
        PackedAccessor { raw: self.raw, memory: self.memory, borrow: PhantomData }
    }

    /// Swaps two axes.
    #[inline]
    pub fn transpose(mut self, a: impl Int, b: impl Int) -> Result<Self> {
        self.raw.transpose(a, b)?;
        Ok(self)
    }

    /// Steps down one rank, to `index` of the first axis. As an index does, it panics out of bounds.
    #[inline]
    #[track_caller]
    pub fn at<const L: usize>(self, index: usize) -> PackedAccessor<'a, T, L, I, M>
    where
        Rank<N>: Above<L>,
    {
        self.raw.assert_within(0, index);
        PackedAccessor { raw: self.raw.select(0, index), memory: self.memory, borrow: PhantomData }
    }

    /// It as an [`Accessor`], with all of that type's methods, or an error that names its device.
    #[inline]
    pub fn on_host(self) -> Result<Accessor<'a, T, N, M>> {
        if !self.is_host() {
            return Err(not_on_host(self.memory.device()));
        }
        // SAFETY: the memory is the host's, and this is used up.
        Ok(unsafe { Accessor::new(self.raw.widen()) })
    }

    #[inline(always)]
    #[track_caller]
    fn checked_element(&self, index: [usize; N]) -> *mut T {
        match (Self { raw: self.raw, memory: self.memory, borrow: PhantomData }).on_host() {
            Ok(accessor) => accessor.checked_element(index),
            Err(error) => panic!("{error}"),
        }
    }
}

#[cold]
fn not_on_host(device: &Device) -> Error {
    let (name, index) = (device.name(), device.index());
    error!(Device, "only host memory can be indexed here, but this packed accessor is on {name}:{index}")
}

/// Panics out of bounds, and for a tensor that is not on the host.
impl<T: Element, const N: usize, I: PackedIndex, M: Readable> Index<[usize; N]> for PackedAccessor<'_, T, N, I, M> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: [usize; N]) -> &T {
        // SAFETY: the element is its own, and nothing writes it while this is borrowed.
        unsafe { &*self.checked_element(index) }
    }
}

impl<T: Element, const N: usize, I: PackedIndex> IndexMut<[usize; N]> for PackedAccessorMut<'_, T, N, I> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: [usize; N]) -> &mut T {
        // SAFETY: the element is its own, and nothing else reaches it.
        unsafe { &mut *self.checked_element(index) }
    }
}

/// Panics out of bounds, and for a tensor that is not on the host.
impl<T: Element, I: PackedIndex, M: Readable> Index<usize> for PackedAccessor<'_, T, 1, I, M> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: usize) -> &T {
        &self[[index]]
    }
}

impl<T: Element, I: PackedIndex> IndexMut<usize> for PackedAccessorMut<'_, T, 1, I> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self[[index]]
    }
}

/// Shows the dtype, sizes and strides, and touches no data.
impl<T: Element, const N: usize, I: PackedIndex, M: Mode> fmt::Debug for PackedAccessor<'_, T, N, I, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedAccessor({}, shape {:?} with strides {:?})", T::DTYPE, self.shape(), self.strides())
    }
}
