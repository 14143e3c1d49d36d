//! Host memory: inside the storage's own allocation when tiny, from the heap when small, and
//! recycled when large.

mod block;
pub mod pool;

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use axten_tensor_core::{Allocation, Buffer, Result, Storage};
use block::Block;

/// From here up the system allocator tends to return memory to the system, and faulting it back in
/// costs more than filling it.
const POOLED: usize = 16 << 10;

#[inline]
pub(crate) fn allocate(request: Allocation<'_>) -> Result<Storage> {
    Ok(match request.bytes() {
        ..=128 => request.fulfil(Inline::<128>::new()),
        129..=768 => request.fulfil(Inline::<768>::new()),
        bytes @ ..POOLED => request.fulfil(Block::new(bytes)?),
        bytes => match pool::take(bytes)? {
            (lease, true) => request.fulfil_zeroed(lease),
            (lease, false) => request.fulfil(lease),
        },
    })
}

/// Data that shares the storage's allocation. The larger size keeps that within the allocator's
/// per-thread caches, which end near 1 KiB.
#[repr(align(16))]
struct Inline<const N: usize>(UnsafeCell<MaybeUninit<[u8; N]>>);

// SAFETY: the bytes are reached only through their address, and tensors decide who may do so.
unsafe impl<const N: usize> Sync for Inline<N> {}

impl<const N: usize> Inline<N> {
    #[inline]
    fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }
}

impl<const N: usize> Buffer for Inline<N> {
    #[inline]
    fn address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.get().cast())
    }
}
