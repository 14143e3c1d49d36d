//! Each device's pool of memory. A dropped tensor's memory goes back to it in stream order, without
//! a wait, and is used again without a call to the operating system.

use axten_tensor_core::{Device, Result};
use cudarc::driver::sys::CUmemPool_attribute as Attribute;

use crate::Stream;
use crate::gpu::Gpu;

/// How many bytes the pool may hold, in use or idle, before it gives idle ones back to the device
/// at each wait. It starts at `usize::MAX`, so that nothing is given back.
pub fn release_threshold(device: &Device) -> Result<usize> {
    Gpu::of(device)?.context.pool_bytes(Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
}

/// Sets the [`release_threshold`].
pub fn set_release_threshold(device: &Device, bytes: usize) -> Result<()> {
    Gpu::of(device)?.context.set_release_threshold(bytes)
}

/// The bytes that the pool holds, in use or idle.
pub fn reserved_bytes(device: &Device) -> Result<usize> {
    Gpu::of(device)?.context.pool_bytes(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
}

/// The bytes that are in use. They include up to 8 MiB of small blocks that each stream keeps at hand.
pub fn used_bytes(device: &Device) -> Result<usize> {
    Gpu::of(device)?.context.pool_bytes(Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
}

/// Waits for the device, and gives back all idle memory, that for staging transfers included.
pub fn trim(device: &Device) -> Result<()> {
    let gpu = Gpu::of(device)?;
    Stream::current_on(gpu)?.check_may_wait("trimming the pool")?;
    for stream in gpu.streams.all() {
        if !stream.is_capturing()? {
            stream.spares().free(stream.queue());
        }
    }
    gpu.synchronize()?;
    gpu.staging.clear();
    gpu.context.trim_pool()
}
