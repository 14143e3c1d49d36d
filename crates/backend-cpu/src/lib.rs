//! axten's CPU backend: host memory, the copy engine and the parallel loop.
//!
//! Linking it registers the backend `cpu`. It depends on the core alone. A program that uses none
//! of its items must still name it, or the linker leaves it out: `use axten_backend_cpu as _;`.

mod convert;
mod copy;
mod machine;
pub mod map;
mod memory;
pub mod parallel;
mod prefetch;
pub mod reduce;
mod squares;
pub mod weave;

use std::mem::MaybeUninit;

use axten_tensor_core::{
    Allocation, Backend, BackendInfo, CopyPlan, DType, DTypeSet, Memory, Result, Storage, ensure, register_backend,
};
pub use copy::planned as copy_by_plan;
pub use machine::VectorLevel;
pub use memory::pool;
pub use prefetch::{CACHE_LINE, prefetch, prefetch_all};
pub use squares::transposed;

static INFO: BackendInfo = BackendInfo::new("cpu", DTypeSet::ALL, open);
register_backend!(INFO);

fn open(index: usize) -> Result<Box<dyn Backend>> {
    ensure!(index == 0, Device, "the only CPU device is `cpu:0`");
    Ok(Box::new(Cpu))
}

struct Cpu;

// SAFETY: buffers are host allocations aligned to 16 or more, and all work is done on return.
unsafe impl Backend for Cpu {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        memory::allocate(request)
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        // SAFETY: the caller promises that the bytes fit, and are the destination's alone.
        unsafe { copy::bytes(src.as_ptr(), dst.address()?.as_ptr().add(offset), src.len()) };
        Ok(())
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller promises that the bytes are there.
        unsafe { copy::bytes(src.address()?.as_ptr().add(offset), dst.as_mut_ptr().cast(), dst.len()) };
        Ok(())
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        // SAFETY: the caller promises that the plan stays within both.
        unsafe { copy::planned(plan, width, src.address()?.as_ptr(), src.is_frozen(), dst.address()?.as_ptr()) };
        Ok(())
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        // SAFETY: as in `copy`.
        unsafe {
            convert::planned(
                plan,
                (src.0.address()?.as_ptr(), src.1),
                src.0.is_frozen(),
                (dst.0.address()?.as_ptr(), dst.1),
            )
        };
        Ok(())
    }

    unsafe fn fill(&self, plan: &CopyPlan, element: &[u8], dst: Memory<'_>) -> Result<()> {
        // SAFETY: the plan reads one element, and the caller promises that it stays within `dst`.
        unsafe { copy::fill(plan, element, dst.address()?.as_ptr()) };
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn is_host(&self) -> bool {
        true
    }
}
