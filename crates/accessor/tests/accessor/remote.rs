//! A device that has addresses, as a GPU has, and no memory behind them: to touch one is to crash.

use std::mem::MaybeUninit;
use std::num::NonZero;
use std::ptr::NonNull;

use axten_tensor_core::{
    Allocation, Backend, BackendInfo, Buffer, CopyPlan, DType, DTypeSet, Device, Memory, Result, Storage, bail,
};

/// Where each of its buffers starts.
pub const ADDRESS: usize = 256;

static INFO: BackendInfo = BackendInfo::new("remote", DTypeSet::ALL, |_| Ok(Box::new(Remote)));

pub fn device() -> Device {
    Device::from_backend(&INFO, 0, Remote)
}

struct Remote;

impl Buffer for Remote {
    fn address(&self) -> Option<NonNull<u8>> {
        NonZero::new(ADDRESS).map(NonNull::without_provenance)
    }
}

// SAFETY: it is not the host, and refuses the one way to read it, so nothing can see what it holds.
unsafe impl Backend for Remote {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        Ok(request.fulfil(Self))
    }

    unsafe fn upload(&self, _: &[u8], _: Memory<'_>, _: usize) -> Result<()> {
        Ok(())
    }

    unsafe fn download(&self, _: Memory<'_>, _: usize, _: &mut [MaybeUninit<u8>]) -> Result<()> {
        bail!(Device, "this device keeps no data")
    }

    unsafe fn copy(&self, _: &CopyPlan, _: usize, _: Memory<'_>, _: Memory<'_>) -> Result<()> {
        Ok(())
    }

    unsafe fn convert(&self, _: &CopyPlan, _: (Memory<'_>, DType), _: (Memory<'_>, DType)) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
