//! Metadata, and reading data.

use std::ptr::NonNull;

use super::{Origin, Tensor, TensorMut, TensorRef, WriteOnly};
use crate::backend::VecBuffer;
use crate::error::in_op;
use crate::layout::shape;
use crate::{DType, Device, Element, Int, Layout, Memory, Meta, Result, Storage, ensure, error};

impl_for!(
    [Tensor, TensorRef<'_>, TensorMut<'_>, WriteOnly<'_>],
    impl Each {
        /// The type of its elements.
        #[inline]
        pub fn dtype(&self) -> DType {
            self.inner().dtype
        }

        /// Where its memory is.
        #[inline]
        pub fn device(&self) -> &Device {
            self.inner().home()
        }

        /// Its shape, strides and offset.
        #[inline]
        pub fn layout(&self) -> &Layout {
            &self.inner().layout
        }

        /// The extent of each axis.
        #[inline]
        pub fn shape(&self) -> &[usize] {
            self.layout().shape()
        }

        /// The distance between neighbours along each axis, in elements.
        #[inline]
        pub fn strides(&self) -> &[isize] {
            self.layout().strides()
        }

        /// The position of its first element in its storage, in elements.
        #[inline]
        pub fn offset(&self) -> usize {
            self.layout().offset()
        }

        /// The number of axes.
        #[inline]
        pub fn rank(&self) -> usize {
            self.layout().rank()
        }

        /// The extent of one axis, which may be negative.
        pub fn size(&self, axis: impl Int) -> Result<usize> {
            Ok(self.shape()[shape::axis(axis.to_i64()?, self.rank())?])
        }

        /// The number of elements.
        #[inline]
        pub fn numel(&self) -> usize {
            self.layout().numel()
        }

        /// Whether it has no elements.
        #[inline]
        pub fn is_empty(&self) -> bool {
            self.layout().is_empty()
        }

        /// The size of one element, in bytes.
        #[inline]
        pub fn element_size(&self) -> usize {
            self.dtype().size()
        }

        /// Whether its elements lie in row-major order with no gaps.
        #[inline]
        pub fn is_contiguous(&self) -> bool {
            self.layout().is_contiguous()
        }

        /// Its dtype and shape, as shape rules see them.
        #[inline(always)]
        pub fn meta(&self) -> Meta {
            Meta::of(self.shape(), self.dtype())
        }

        /// False only for a [declared](Tensor::declare) tensor whose data has not been used.
        pub fn is_allocated(&self) -> bool {
            self.inner().header().is_none_or(|header| header.is_allocated())
        }

        /// The memory that its [`layout`](Self::layout) counts from, for a backend's own kernels.
        #[inline]
        pub fn memory(&self) -> Result<Memory<'_>> {
            self.inner().resolve()
        }

        /// The address of its first element, on its device. It is an error if the backend has no
        /// addresses. Write through it only if it came from a mutable tensor.
        #[inline]
        pub fn data_ptr(&self) -> Result<NonNull<u8>> {
            self.inner().address_at(self.offset())
        }

        /// The address of the element at position `index` in row-major order, which is checked.
        pub fn element_ptr(&self, index: usize) -> Result<NonNull<u8>> {
            self.inner().address_at(self.layout().offset_of(index)?)
        }
    }
);

impl_for!(
    [Tensor, TensorRef<'_>, TensorMut<'_>],
    impl Each {
        /// Borrows it to read.
        #[inline]
        pub fn view(&self) -> TensorRef<'_> {
            self.inner().clone()
        }

        /// A contiguous copy with storage of its own.
        pub fn copy(&self) -> Result<Tensor> {
            in_op("copy", || self.inner().copy_as(self.dtype(), self.device()))
        }

        /// It in row-major order with no gaps. A [`Tensor`] that already is, or a borrow of one, is
        /// shared and not copied.
        pub fn contiguous(&self) -> Result<Tensor> {
            if self.is_contiguous() { self.to_tensor() } else { in_op("contiguous", || self.copy()) }
        }

        /// It as an owned tensor: shared if it borrows from a `&Tensor`, and otherwise a copy.
        pub fn to_tensor(&self) -> Result<Tensor> {
            self.inner().share(self.layout().clone()).map_or_else(|| self.copy(), Ok)
        }

        /// A contiguous copy [cast](crate::Cast) to `dtype`, or [`to_tensor`](Self::to_tensor) if it
        /// has that dtype.
        pub fn to_dtype(&self, dtype: DType) -> Result<Tensor> {
            in_op("to_dtype", || self.inner().moved(dtype, self.device()))
        }

        /// A contiguous copy on `device`, or [`to_tensor`](Self::to_tensor) if it is there.
        pub fn to_device(&self, device: &Device) -> Result<Tensor> {
            in_op("to_device", || self.inner().moved(self.dtype(), device))
        }

        /// Its elements, which must be contiguous, on the host and of type `T`.
        #[inline]
        pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
            let data = in_op("as_slice", || self.inner().host_slice::<T>())?;
            // SAFETY: these are its own elements, which nothing writes while it is borrowed.
            Ok(unsafe { data.as_ref() })
        }

        /// The bytes of its elements, which must be contiguous and on the host.
        pub fn as_bytes(&self) -> Result<&[u8]> {
            let data = in_op("as_bytes", || self.inner().host_bytes())?;
            // SAFETY: as in `as_slice`; and no element type has padding.
            Ok(unsafe { data.as_ref() })
        }

        /// Its elements in row-major order, from any device and strides. `T` must be its dtype.
        pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
            in_op("to_vec", || {
                self.dtype().check(T::DTYPE)?;
                self.inner().gather()
            })
        }

        /// The bytes of its elements in row-major order, from any device and strides.
        pub fn to_bytes(&self) -> Result<Vec<u8>> {
            in_op("to_bytes", || {
                let host = self.to_device(Device::cpu_ref()?)?.contiguous()?;
                let bytes = host.as_bytes()?;
                TensorRef::from_slice(bytes, [bytes.len()])?.gather()
            })
        }

        /// Its one element, whatever its rank. `T` must be its dtype.
        pub fn item<T: Element>(&self) -> Result<T> {
            in_op("item", || {
                ensure!(self.numel() == 1, Shape, "expected one element, but the shape is {:?}", self.shape());
                let mut value = [T::default()];
                self.read_at(0, &mut value)?;
                Ok(value[0])
            })
        }
    }
);

impl Tensor {
    /// Its elements in row-major order. It costs no copy if the tensor is the only owner of a `Vec`
    /// that it adopted, and shows all of that in order.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        let whole = (self.is_contiguous() && self.offset() == 0).then(|| self.numel());
        let adopted = self.with_storage(|storage| {
            let VecBuffer(data) = storage.buffer_mut::<VecBuffer<T>>()?;
            (Some(data.len()) == whole).then(|| std::mem::take(data))
        });
        adopted.map_or_else(|| self.to_vec(), Ok)
    }
}

impl TensorRef<'_> {
    #[inline]
    fn address_at(&self, offset: usize) -> Result<NonNull<u8>> {
        // A device's address is no Rust allocation, so it is only ever treated as a number.
        Ok(self.resolve()?.address()?.map_addr(|start| start.saturating_add(offset * self.dtype.size())))
    }

    /// An error that names its device, unless the host can use its addresses.
    #[inline]
    pub fn check_host(&self) -> Result<()> {
        let device = self.device();
        ensure!(device.is_host(), Device, "expected a tensor in host memory, but it is on {device}; use `to_device`");
        Ok(())
    }

    #[inline]
    pub(super) fn host_bytes(&self) -> Result<NonNull<[u8]>> {
        self.check_host()?;
        ensure!(self.is_contiguous(), Shape, "{:?} is not contiguous; use `contiguous` or an accessor", self.layout);
        Ok(NonNull::slice_from_raw_parts(self.data_ptr()?, self.numel() * self.dtype.size()))
    }

    #[inline]
    pub(super) fn host_slice<T: Element>(&self) -> Result<NonNull<[T]>> {
        self.dtype.check(T::DTYPE)?;
        Ok(NonNull::slice_from_raw_parts(self.host_bytes()?.cast(), self.numel()))
    }

    fn moved(&self, dtype: DType, device: &Device) -> Result<Tensor> {
        if dtype == self.dtype && device == self.device() { self.to_tensor() } else { self.copy_as(dtype, device) }
    }

    /// A contiguous copy with any dtype, on any device.
    pub(super) fn copy_as(&self, dtype: DType, device: &Device) -> Result<Tensor> {
        // SAFETY: `assign` writes every element.
        unsafe { Tensor::build(self.shape(), dtype, device, |all| all.assign(self)) }
    }

    fn gather<T: Element>(&self) -> Result<Vec<T>> {
        let layout = Layout::contiguous(self.shape())?;
        let (len, bytes) = (layout.numel(), layout.bytes(T::DTYPE)?);
        // The allocator may grant more than there is, and only the backend knows the limit.
        if bytes > 1 << 30 {
            Storage::uninit(Device::cpu_ref()?, bytes)?;
        }
        let mut data = Vec::<T>::new();
        data.try_reserve_exact(len).map_err(|_| error!(OutOfMemory, "cannot allocate a `Vec` of {bytes} bytes"))?;
        let spare = NonNull::from(data.spare_capacity_mut()).cast();
        WriteOnly { view: TensorRef::on_host(spare, Origin::Scattered, T::DTYPE, layout)? }.assign(self)?;
        // SAFETY: `assign` wrote all `len` elements.
        unsafe { data.set_len(len) };
        Ok(data)
    }
}
