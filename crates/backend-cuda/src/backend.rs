//! The backend's entry in the registry.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use axten_tensor_core::{
    Allocation, Backend, BackendInfo, CopyPlan, DType, DTypeSet, Memory, Owner, Result, Storage, register_backend,
};

use crate::gpu::Gpu;
use crate::memory::Block;
use crate::{Stream, convert, copy, transfer};

static INFO: BackendInfo = BackendInfo::new("cuda", DTypeSet::ALL, |index| Ok(Box::new(Cuda(Gpu::open(index)?))));
register_backend!(INFO);

pub(crate) struct Cuda(pub &'static Gpu);

impl Cuda {
    #[inline]
    fn stream(&self) -> Result<Stream> {
        Stream::current_on(self.0)
    }
}

// SAFETY: the pool aligns to 256 bytes. All work goes through `Stream::submit`, which orders it
// after each conflicting use on another stream, and a block is released only after all its uses.
unsafe impl Backend for Cuda {
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage> {
        let block = Block::allocate(self.stream()?, request.bytes())?;
        Ok(request.fulfil(block))
    }

    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()> {
        // SAFETY: the caller promises that the bytes fit.
        unsafe { transfer::upload(&self.stream()?, src, dst.buffer()?, offset) }
    }

    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
        // SAFETY: the caller promises that the bytes are there.
        unsafe { transfer::download(&self.stream()?, src.buffer()?, offset, dst) }
    }

    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()> {
        // SAFETY: the caller promises that the plan stays within both.
        unsafe { copy::copy(&self.stream()?, plan, width, src.buffer()?, dst.buffer()?) }
    }

    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()> {
        // SAFETY: as in `copy`.
        unsafe { convert::convert(&self.stream()?, plan, (src.0.buffer()?, src.1), (dst.0.buffer()?, dst.1)) }
    }

    unsafe fn fill(&self, plan: &CopyPlan, element: &[u8], dst: Memory<'_>) -> Result<()> {
        // SAFETY: the caller promises that the plan stays within `dst`.
        unsafe { copy::fill(&self.stream()?, plan, element, dst.buffer()?) }
    }

    fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    fn stream(&self) -> Option<usize> {
        // DLPack's number for the default stream, whose handle is null, is 1.
        Stream::current_on(self.0).ok().map(|stream| stream.as_raw().expose_provenance().max(1))
    }

    unsafe fn hand_over(&self, memory: Memory<'_>, stream: usize) -> Result<()> {
        // 2 is each thread's own default stream. The legacy one is ordered with all of those, and suits any thread.
        let raw = std::ptr::with_exposed_provenance_mut(if stream <= 2 { 0 } else { stream });
        // SAFETY: the caller promises that the stream outlives the memory.
        let consumer = unsafe { Stream::from_raw(memory.device(), raw, Box::new(()))? };
        // As a writer, it waits for every earlier use, and the memory's release waits for it.
        consumer.enqueue(&[(memory, crate::Access::Write)], |_| Ok(()))
    }

    unsafe fn wrap(&self, request: Allocation<'_>, address: NonNull<u8>, owner: Owner) -> Result<Storage> {
        Ok(request.fulfil(Block::foreign(self.stream()?, address.as_ptr().expose_provenance() as u64, owner)?))
    }
}
