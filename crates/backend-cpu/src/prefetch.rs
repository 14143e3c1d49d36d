//! Asking for memory before it is needed.

/// The bytes of a cache line on most processors.
pub const CACHE_LINE: usize = 64;

/// How many bytes ahead a stream is asked for. By themselves, stores fetch too late to hide the wait for a far cache.
pub(crate) const AHEAD: usize = 2 << 10;

/// Asks for the cache lines of `len` bytes at `address`, which may be any number.
#[inline(always)]
pub fn prefetch_all(address: *const u8, len: usize) {
    (0..len).step_by(CACHE_LINE).for_each(|offset| prefetch(address.wrapping_add(offset)));
}

/// Asks for the cache line at `address`, which may be any number.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it, and it cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it is only a hint, and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
