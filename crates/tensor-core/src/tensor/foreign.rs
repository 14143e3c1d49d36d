//! Tensors over memory that axten did not allocate.

use std::ptr::NonNull;

use super::{Origin, Tensor, TensorMut, TensorRef};
use crate::error::in_op;
use crate::{Allocation, Buffer, DType, Device, Layout, Owner, Result, ensure};

/// Memory that something else owns, for [`Tensor::from_foreign`].
#[derive(Debug)]
pub struct Foreign {
    /// Its first byte, on `device`.
    pub address: NonNull<u8>,
    /// Its size.
    pub bytes: usize,
    /// Where it is.
    pub device: Device,
    /// Whether writes must be refused.
    pub read_only: bool,
    /// What keeps it alive. It is dropped once, after the last use, or at once on an error.
    pub owner: Owner,
}

impl Tensor {
    /// Wraps foreign host or device memory, without a copy. `layout` counts from its first byte.
    ///
    /// Misaligned memory, and a layout that leaves it, are errors.
    ///
    /// # Safety
    ///
    /// Until the owner is dropped, all `bytes` hold valid elements of `dtype` (for `bool`, 0 or 1)
    /// and nothing else writes them. Unless it is read-only, nothing else reads them while the
    /// tensor is borrowed mutably.
    pub unsafe fn from_foreign(memory: Foreign, dtype: DType, layout: Layout) -> Result<Self> {
        let Foreign { address, bytes, device, read_only, owner } = memory;
        in_op("from_foreign", || {
            check_aligned(address, dtype)?;
            let request = checked_request(&device, bytes, read_only, dtype, &layout)?;
            // SAFETY: the caller promises that the memory lives as long as its owner.
            let storage = unsafe { device.backend().wrap(request, address, owner)? };
            Ok(Self::assemble(storage, dtype, layout))
        })
    }

    /// Wraps a backend's own handle to `bytes` of memory, for backends with no addresses.
    ///
    /// # Safety
    ///
    /// `device`'s backend could have allocated `buffer` for `bytes`, all of which hold valid elements
    /// of `dtype`, and nothing else uses it.
    pub unsafe fn from_buffer(
        buffer: impl Buffer,
        bytes: usize,
        device: &Device,
        dtype: DType,
        layout: Layout,
    ) -> Result<Self> {
        let request = in_op("from_buffer", || checked_request(device, bytes, false, dtype, &layout))?;
        Ok(Self::assemble(request.fulfil(buffer), dtype, layout))
    }
}

impl TensorRef<'_> {
    /// Borrows host memory. `layout` counts from `address`, and memory in its gaps is never touched.
    ///
    /// # Safety
    ///
    /// For the result's lifetime, the elements that `layout` reaches lie in one allocation, are valid
    /// and are not written.
    pub unsafe fn from_raw_parts(address: NonNull<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        check_aligned(address, dtype)?;
        Self::on_host(address, Origin::Scattered, dtype, layout)
    }
}

impl TensorMut<'_> {
    /// Borrows host memory to write. `layout` counts from `address`, and must not overlap itself.
    ///
    /// # Safety
    ///
    /// For the result's lifetime, the elements that `layout` reaches lie in one allocation, are valid
    /// and writable, and are used by nothing else.
    pub unsafe fn from_raw_parts(address: NonNull<u8>, dtype: DType, layout: Layout) -> Result<Self> {
        // SAFETY: the caller promises more than this needs.
        let view = unsafe { TensorRef::from_raw_parts(address, dtype, layout.clone())? };
        Self { view }.relaid_checked(layout)
    }
}

fn checked_request<'a>(
    device: &'a Device,
    bytes: usize,
    read_only: bool,
    dtype: DType,
    layout: &Layout,
) -> Result<Allocation<'a>> {
    device.check_stores(dtype)?;
    layout.check_within(0..bytes / dtype.size())?;
    Ok(Allocation { device, bytes, read_only })
}

fn check_aligned(address: NonNull<u8>, dtype: DType) -> Result<()> {
    let align = dtype.align();
    ensure!(
        address.addr().get().is_multiple_of(align),
        Argument,
        "{dtype} needs an address that is a multiple of {align}, got {address:p}"
    );
    Ok(())
}
