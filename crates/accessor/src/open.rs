//! From a tensor to an accessor: the checks, and the methods that users call.

use axten_tensor_core::{
    AsTensor, AsTensorMut, DType, Device, Element, Layout, Memory, Result, TensorMut, TensorRef, WriteOnly, ensure,
};

use crate::raw::{self, PackedIndex, RawAccessor};
use crate::sealed::Sealed;
use crate::{
    Accessor, AccessorMut, Mode, PackedAccessor, PackedAccessor32, PackedAccessor32Mut, PackedAccessor64,
    PackedAccessor64Mut, PackedAccessorMut, Read, ReadWrite, Write,
};

/// An accessor of either form.
pub trait Form<'a>: Sized {
    type Mode: Mode;

    /// An error unless such a tensor can have this accessor.
    fn check(dtype: DType, layout: &Layout, device: &Device) -> Result<()>;

    /// # Safety
    ///
    /// The tensor that starts at `data` has passed `check`, and allows for `'a` what the mode does.
    unsafe fn assemble(data: *mut u8, layout: &Layout, memory: Memory<'a>) -> Self;
}

impl<'a, T: Element, const N: usize, M: Mode> Form<'a> for Accessor<'a, T, N, M> {
    type Mode = M;

    #[inline]
    fn check(dtype: DType, layout: &Layout, device: &Device) -> Result<()> {
        check_type(dtype, layout, T::DTYPE, N)?;
        check_host(device)
    }

    #[inline]
    unsafe fn assemble(data: *mut u8, layout: &Layout, _: Memory<'a>) -> Self {
        // SAFETY: the caller's promise carries over.
        unsafe { Self::new(RawAccessor::new(data.cast(), layout)) }
    }
}

impl<'a, T: Element, const N: usize, I: PackedIndex, M: Mode> Form<'a> for PackedAccessor<'a, T, N, I, M> {
    type Mode = M;

    #[inline]
    fn check(dtype: DType, layout: &Layout, _: &Device) -> Result<()> {
        check_type(dtype, layout, T::DTYPE, N)?;
        raw::check_fits::<I>(layout)
    }

    #[inline]
    unsafe fn assemble(data: *mut u8, layout: &Layout, memory: Memory<'a>) -> Self {
        // SAFETY: the caller's promise carries over.
        unsafe { Self::new(RawAccessor::new(data.cast(), layout), memory) }
    }
}

#[inline]
fn check_type(dtype: DType, layout: &Layout, element: DType, rank: usize) -> Result<()> {
    dtype.check(element)?;
    let shape = layout.shape();
    ensure!(shape.len() == rank, Shape, "expected rank {rank}, but the tensor has rank {}: {shape:?}", shape.len());
    Ok(())
}

#[inline]
fn check_host(device: &Device) -> Result<()> {
    ensure!(
        device.is_host(),
        Device,
        "expected a tensor in host memory, but it is on {device}; use `to_device`, or a packed accessor"
    );
    Ok(())
}

/// Turns a borrowed tensor into an accessor for the rest of the borrow, which may do what the tensor
/// could: a `TensorRef` reads, a `TensorMut` reads and writes, and a `WriteOnly` writes.
pub trait IntoAccessor<'a>: Sealed + Sized {
    /// What the accessor may do.
    type Mode: Mode;

    #[doc(hidden)]
    fn open<A: Form<'a, Mode = Self::Mode>>(self) -> Result<A>;

    /// An accessor. It is an error unless the tensor has dtype `T` and rank `N`, and is on the host.
    #[inline]
    fn into_accessor<T: Element, const N: usize>(self) -> Result<Accessor<'a, T, N, Self::Mode>> {
        self.open().map_err(|error| error.in_op("accessor"))
    }

    /// A packed accessor. It is an error unless the tensor has dtype `T`, rank `N` and an address,
    /// and `I` can reach all of it.
    #[inline]
    fn into_packed_accessor<T: Element, const N: usize, I: PackedIndex>(
        self,
    ) -> Result<PackedAccessor<'a, T, N, I, Self::Mode>> {
        self.open().map_err(|error| error.in_op("packed_accessor"))
    }
}

macro_rules! into_accessor {
    ($($tensor:ty => $mode:ty),*) => {$(
        impl<'a> Sealed for $tensor {}

        impl<'a> IntoAccessor<'a> for $tensor {
            type Mode = $mode;

            #[inline]
            fn open<A: Form<'a, Mode = $mode>>(self) -> Result<A> {
                A::check(self.dtype(), self.layout(), self.device())?;
                // SAFETY: this type of tensor promises for `'a` what the mode needs, and one that
                // writes is used up. Its memory is borrowed for `'a` too.
                Ok(unsafe {
                    let memory = std::mem::transmute::<Memory<'_>, Memory<'a>>(self.memory()?);
                    A::assemble(self.data_ptr()?.as_ptr(), self.layout(), memory)
                })
            }
        }
    )*};
}

into_accessor!(&TensorRef<'a> => Read, TensorMut<'a> => ReadWrite, WriteOnly<'a> => Write);

/// Accessors that read, as methods of `Tensor`, `TensorRef` and `TensorMut`.
pub trait AccessorExt: AsTensor {
    /// An accessor. It is an error unless the tensor has dtype `T` and rank `N`, and is on the host.
    #[inline]
    fn accessor<T: Element, const N: usize>(&self) -> Result<Accessor<'_, T, N>> {
        self.as_tensor().into_accessor()
    }

    /// A packed accessor with the index type `I`. It is an error unless the tensor has dtype `T`, rank
    /// `N` and an address, and every size, stride and reachable offset fits in `I`.
    #[inline]
    fn generic_packed_accessor<T: Element, const N: usize, I: PackedIndex>(
        &self,
    ) -> Result<PackedAccessor<'_, T, N, I>> {
        self.as_tensor().into_packed_accessor()
    }

    /// [`generic_packed_accessor`](Self::generic_packed_accessor) with `i32`.
    #[inline]
    fn packed_accessor32<T: Element, const N: usize>(&self) -> Result<PackedAccessor32<'_, T, N>> {
        self.generic_packed_accessor()
    }

    /// [`generic_packed_accessor`](Self::generic_packed_accessor) with `i64`.
    #[inline]
    fn packed_accessor64<T: Element, const N: usize>(&self) -> Result<PackedAccessor64<'_, T, N>> {
        self.generic_packed_accessor()
    }
}

impl<X: AsTensor + ?Sized> AccessorExt for X {}

/// Accessors that write, as methods of `Tensor` and `TensorMut`. Besides the errors of
/// [`AccessorExt`], they have those of [`Tensor::view_mut`](axten_tensor_core::Tensor::view_mut).
pub trait AccessorMutExt: AsTensorMut {
    /// The mutable twin of [`accessor`](AccessorExt::accessor).
    #[inline]
    fn accessor_mut<T: Element, const N: usize>(&mut self) -> Result<AccessorMut<'_, T, N>> {
        self.as_tensor_mut()?.into_accessor()
    }

    /// The mutable twin of [`generic_packed_accessor`](AccessorExt::generic_packed_accessor).
    #[inline]
    fn generic_packed_accessor_mut<T: Element, const N: usize, I: PackedIndex>(
        &mut self,
    ) -> Result<PackedAccessorMut<'_, T, N, I>> {
        self.as_tensor_mut()?.into_packed_accessor()
    }

    /// The mutable twin of [`packed_accessor32`](AccessorExt::packed_accessor32).
    #[inline]
    fn packed_accessor32_mut<T: Element, const N: usize>(&mut self) -> Result<PackedAccessor32Mut<'_, T, N>> {
        self.generic_packed_accessor_mut()
    }

    /// The mutable twin of [`packed_accessor64`](AccessorExt::packed_accessor64).
    #[inline]
    fn packed_accessor64_mut<T: Element, const N: usize>(&mut self) -> Result<PackedAccessor64Mut<'_, T, N>> {
        self.generic_packed_accessor_mut()
    }
}

impl<X: AsTensorMut + ?Sized> AccessorMutExt for X {}
