//! One aligned allocation from the system.

use std::ptr::NonNull;

use axten_tensor_core::{Buffer, Error, Result, ensure, error};
use memmap2::MmapMut;

use crate::CACHE_LINE;
use crate::machine::MEMORY;

const HUGE_PAGE: usize = 2 << 20;

/// Memory that starts on a cache line, or on a huge page if it is at least half of one.
pub(super) struct Block {
    address: NonNull<u8>,
    bytes: usize,
    source: Source,
}

#[expect(dead_code, reason = "the fields only own the memory")]
enum Source {
    Heap(Vec<u8>),
    Mapped(MmapMut),
}

// SAFETY: it owns its memory, and tensors decide who may reach that through the address.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: usize) -> Result<Self> {
        if bytes < HUGE_PAGE / 2 { Self::on_heap(bytes) } else { Self::mapped(bytes) }
    }

    /// Asking the allocator for alignment takes its slow path, so this asks for more and skips ahead.
    fn on_heap(bytes: usize) -> Result<Self> {
        let mut memory = Vec::<u8>::new();
        memory.try_reserve_exact(bytes + CACHE_LINE - 1).map_err(|cause| refused(bytes, cause))?;
        let address = aligned(NonNull::from(memory.spare_capacity_mut()).cast(), CACHE_LINE);
        Ok(Self { address, bytes, source: Source::Heap(memory) })
    }

    /// Pages that are never touched cost nothing, so the padding for alignment is free.
    fn mapped(bytes: usize) -> Result<Self> {
        let mut memory =
            MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE).map_err(|cause| refused(bytes, cause))?;
        // This is only advice: a system without huge pages refuses it, and all still works.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        let address = aligned(NonNull::from(&mut memory[..]).cast(), HUGE_PAGE);
        Ok(Self { address, bytes, source: Source::Mapped(memory) })
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it held zeros when it was new.
    pub fn starts_zeroed(&self) -> bool {
        matches!(self.source, Source::Mapped(_))
    }
}

impl Buffer for Block {
    fn address(&self) -> Option<NonNull<u8>> {
        Some(self.address)
    }
}

/// Linux may grant more than there is, and kill the process when it is used.
pub(super) fn check_fits_in_memory(bytes: usize) -> Result<()> {
    let limit = MEMORY.unwrap_or(isize::MAX as usize / 2);
    ensure!(
        bytes <= limit,
        OutOfMemory,
        "cannot allocate {bytes} bytes, which is more than the {limit} bytes of memory"
    );
    Ok(())
}

fn aligned(address: NonNull<u8>, alignment: usize) -> NonNull<u8> {
    address.map_addr(|start| start.saturating_add(start.get().wrapping_neg() % alignment))
}

fn refused(bytes: usize, cause: impl std::fmt::Display) -> Error {
    error!(OutOfMemory, "cannot allocate {bytes} bytes of memory: {cause}")
}
