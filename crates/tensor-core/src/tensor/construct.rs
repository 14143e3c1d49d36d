//! Making tensors.

use std::marker::PhantomData;
use std::ptr::NonNull;

use super::{Origin, Tensor, TensorMut, TensorRef, WriteOnly};
use crate::backend::VecBuffer;
use crate::error::in_op;
use crate::layout::bytes_of;
use crate::{Allocation, DType, Device, Element, Layout, Result, Scalar, Storage, ensure, with_element};

/// Constructors. Those that name no device use the CPU.
impl Tensor {
    /// # Safety
    ///
    /// Every element is written before any is read, unless `storage` gives zeros.
    #[inline(always)]
    unsafe fn allocate(
        shape: &[usize],
        dtype: DType,
        device: &Device,
        storage: impl FnOnce(&Device, usize) -> Result<Storage>,
    ) -> Result<Self> {
        let storage = checked_storage(shape, dtype, device, storage)?;
        Ok(Self::assemble(storage, dtype, Layout::row_major(shape)))
    }

    /// As [`allocate`](Self::allocate), and gives the tensor to `keep` and returns a view to write it.
    ///
    /// # Safety
    ///
    /// As for `allocate`; and the tensor is kept, untouched, for `'a`.
    #[inline(always)]
    pub(crate) unsafe fn allocate_and_lend<'a>(
        shape: &[usize],
        dtype: DType,
        device: &Device,
        storage: impl FnOnce(&Device, usize) -> Result<Storage>,
        keep: impl FnOnce(Self),
    ) -> Result<TensorMut<'a>> {
        let tensor = Self::assemble(checked_storage(shape, dtype, device, storage)?, dtype, Layout::row_major(shape));
        let pointer = tensor.view.pointer;
        keep(tensor);
        // Working the layout out again is quicker than copying it while its stores are in flight.
        let layout = Layout::row_major(shape);
        Ok(TensorMut { view: TensorRef { layout, pointer, origin: Origin::Exclusive, dtype, borrow: PhantomData } })
    }

    /// A contiguous tensor that `write` fills, without zeroing it first.
    ///
    /// # Safety
    ///
    /// If `write` returns `Ok`, it has written a valid value to every element.
    #[inline]
    pub unsafe fn build(
        shape: impl AsRef<[usize]>,
        dtype: DType,
        device: &Device,
        write: impl FnOnce(WriteOnly<'_>) -> Result<()>,
    ) -> Result<Self> {
        // SAFETY: `write` cannot read, and the tensor is dropped unless it wrote everything.
        let mut tensor = unsafe { Self::allocate(shape.as_ref(), dtype, device, Storage::uninit)? };
        write(tensor.exclusive().into_write_only())?;
        Ok(tensor)
    }

    /// All zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Self> {
        Self::zeros_on(shape, dtype, Device::cpu_ref()?)
    }

    /// All zeros, on `device`.
    pub fn zeros_on(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        // SAFETY: the storage is zeros.
        in_op("zeros", || unsafe { Self::allocate(shape.as_ref(), dtype, device, Storage::zeroed) })
    }

    /// All ones.
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Self> {
        Self::ones_on(shape, dtype, Device::cpu_ref()?)
    }

    /// All ones, on `device`.
    pub fn ones_on(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        in_op("ones", || Self::full_on(shape, 1, dtype, device))
    }

    /// `value` everywhere. An integer that `dtype` cannot hold is an error.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        Self::full_on(shape, value, dtype, Device::cpu_ref()?)
    }

    /// `value` everywhere, on `device`.
    pub fn full_on(
        shape: impl AsRef<[usize]>,
        value: impl Into<Scalar>,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        // SAFETY: `fill` writes every element.
        in_op("full", || unsafe { Self::build(shape, dtype, device, |mut all| all.fill(value)) })
    }

    /// Zeros that take no memory until their data is first used. Asking for metadata and taking
    /// views do not count as a use, and threads that race to the first one allocate once.
    pub fn declare(shape: impl AsRef<[usize]>, dtype: DType, device: &Device) -> Result<Self> {
        // SAFETY: the storage reads as zeros.
        in_op("declare", || unsafe {
            Self::allocate(shape.as_ref(), dtype, device, |device, bytes| Ok(Storage::declared(device, bytes)))
        })
    }

    /// 0, 1, ..., `len - 1`, each [cast](crate::Cast) to `dtype`.
    pub fn arange(len: usize, dtype: DType) -> Result<Self> {
        in_op("arange", || Self::sequence(len, dtype, |index| Scalar::Int(index as i64)))
    }

    /// `start`, `start + step`, ... up to but without `end`, each [cast](crate::Cast) to `dtype`.
    /// The values are exact if all three are integers.
    pub fn arange_step(
        start: impl Into<Scalar>,
        end: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let given = [start.into(), end.into(), step.into()];
        in_op("arange_step", || {
            ensure!(given[2].cast::<f64>() != 0.0, Argument, "the step must not be 0");
            if let [Some(start), Some(end), Some(step)] = given.map(Scalar::as_integer) {
                let distance = ((end - start) * step.signum()).max(0).unsigned_abs();
                let len = usize::try_from(distance.div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX);
                return Self::sequence(len, dtype, |index| match start + index as i128 * step {
                    value @ 0.. => Scalar::UInt(value as u64),
                    value => Scalar::Int(value as i64),
                });
            }
            let [start, end, step] = given.map(Scalar::cast::<f64>);
            let len = ((end - start) / step).ceil();
            ensure!(len.is_finite() && step.is_finite(), Argument, "{start} to {end} by {step} has no finite length");
            Self::sequence(len as usize, dtype, |index| Scalar::Float(start + index as f64 * step))
        })
    }

    fn sequence(len: usize, dtype: DType, value: impl Fn(usize) -> Scalar) -> Result<Self> {
        let write = |mut all: WriteOnly<'_>| {
            with_element!(dtype, T => {
                // SAFETY: only valid values are written.
                let slots = unsafe { all.as_uninit_slice::<T>()? };
                for (index, slot) in slots.iter_mut().enumerate() {
                    slot.write(value(index).cast());
                }
            });
            Ok(())
        };
        // SAFETY: the loop writes every element.
        unsafe { Self::build([len], dtype, Device::cpu_ref()?, write) }
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_slice(&[value], [])
    }

    /// Adopts `data`, in row-major order, without a copy. [`into_vec`](Self::into_vec) gives it back.
    pub fn from_vec<T: Element>(data: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Self> {
        in_op("from_vec", || {
            let layout = layout_of(data.len(), shape.as_ref())?;
            let request = Allocation { device: Device::cpu_ref()?, bytes: size_of_val(&data[..]), read_only: false };
            Ok(Self::assemble(request.fulfil(VecBuffer(data)), T::DTYPE, layout))
        })
    }

    /// Copies `data`, in row-major order. [`TensorRef::from_slice`] borrows it instead.
    pub fn from_slice<T: Element>(data: &[T], shape: impl AsRef<[usize]>) -> Result<Self> {
        TensorRef::from_slice(data, shape)?.copy()
    }

    /// Copies elements in row-major order and the machine's byte order, from any alignment.
    /// As a `bool`, every byte but 0 is true.
    pub fn from_bytes(bytes: &[u8], shape: impl AsRef<[usize]>, dtype: DType) -> Result<Self> {
        let shape = shape.as_ref();
        in_op("from_bytes", || {
            let needed = Layout::contiguous(shape)?.bytes(dtype)?;
            ensure!(bytes.len() == needed, Shape, "{dtype} {shape:?} takes {needed} bytes, got {}", bytes.len());
            if dtype == DType::Bool {
                return TensorRef::from_slice(bytes, shape)?.to_dtype(dtype);
            }
            // SAFETY: the upload writes every element, and any bytes are valid in these dtypes.
            unsafe { Self::build(shape, dtype, Device::cpu_ref()?, |all| all.upload(bytes)) }
        })
    }
}

impl<'a> TensorRef<'a> {
    /// `layout` must reach only valid, aligned elements from `address`.
    pub(super) fn on_host(address: NonNull<u8>, origin: Origin, dtype: DType, layout: Layout) -> Result<Self> {
        Device::cpu_ref()?;
        Ok(Self { layout, pointer: address, origin, dtype, borrow: PhantomData })
    }

    /// Borrows `data`, in row-major order, as a CPU tensor.
    pub fn from_slice<T: Element>(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = in_op("from_slice", || layout_of(data.len(), shape.as_ref()))?;
        Self::on_host(NonNull::from(data).cast(), Origin::Slice, T::DTYPE, layout)
    }
}

impl<'a> TensorMut<'a> {
    /// Borrows `data`, in row-major order, as a mutable CPU tensor.
    pub fn from_slice<T: Element>(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        let layout = in_op("from_slice", || layout_of(data.len(), shape.as_ref()))?;
        Ok(Self { view: TensorRef::on_host(NonNull::from(data).cast(), Origin::Scattered, T::DTYPE, layout)? })
    }
}

#[inline(always)]
fn checked_storage(
    shape: &[usize],
    dtype: DType,
    device: &Device,
    storage: impl FnOnce(&Device, usize) -> Result<Storage>,
) -> Result<Storage> {
    device.check_stores(dtype)?;
    storage(device, bytes_of(shape, dtype)?).map_err(move |error| error.context(format_args!("{dtype} {shape:?}")))
}

fn layout_of(len: usize, shape: &[usize]) -> Result<Layout> {
    let layout = Layout::contiguous(shape)?;
    ensure!(layout.numel() == len, Shape, "shape {shape:?} has {} elements, but the data has {len}", layout.numel());
    Ok(layout)
}
