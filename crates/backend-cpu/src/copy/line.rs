//! Copying one long stretch of bytes.

use std::mem::MaybeUninit;

use super::nest::Place;
pub(super) use crate::prefetch::CACHE_LINE;
use crate::prefetch::{AHEAD, prefetch_all};

/// The width of a store. Narrower instruction sets take two.
pub(crate) const VECTOR: usize = 32;

/// The shortest stretch that [`copy`] takes.
pub(super) const LONG: usize = 4 * VECTOR;

/// Copies `N` bytes from `offset`, in as few instructions as the enclosing function's level allows.
#[inline(always)]
pub(crate) unsafe fn piece<const N: usize>(at: Place, offset: usize) {
    // SAFETY: the caller names `N` bytes on each side.
    unsafe {
        let bytes = at.src.add(offset).cast::<MaybeUninit<[u8; N]>>().read();
        at.dst.add(offset).cast::<MaybeUninit<[u8; N]>>().write(bytes);
    }
}

/// Copies `N` vectors from `offset`, in order. As one piece the compiler would store them backward.
#[inline(always)]
unsafe fn vectors<const N: usize>(at: Place, offset: usize) {
    for vector in 0..N {
        // SAFETY: the caller names `N` vectors on each side.
        unsafe { piece::<VECTOR>(at, offset + vector * VECTOR) };
        keep_order();
    }
}

/// Copies `len` bytes, at least [`LONG`], with aligned stores but for the first and the last.
#[inline(always)]
pub(super) unsafe fn copy(at: Place, len: usize) {
    // SAFETY: the caller's promise is the same.
    unsafe { copy_asking::<false>(at, len) }
}

/// As [`copy`]. If it `ASKS`, it prefetches the destination a little ahead, and past its end.
#[inline(always)]
pub(super) unsafe fn copy_asking<const ASKS: bool>(at: Place, len: usize) {
    // SAFETY: every piece lies within the `len` bytes.
    unsafe {
        let mut done = at.dst.addr().wrapping_neg() % VECTOR;
        if done > 0 {
            piece::<VECTOR>(at, 0);
        }
        while done + LONG <= len {
            if ASKS {
                prefetch_all(at.dst.wrapping_add(done + AHEAD), LONG);
            }
            vectors::<{ LONG / VECTOR }>(at, done);
            done += LONG;
        }
        if done + 2 * VECTOR <= len {
            vectors::<2>(at, done);
            done += 2 * VECTOR;
        }
        if done + VECTOR <= len {
            piece::<VECTOR>(at, done);
            done += VECTOR;
        }
        if done < len {
            piece::<VECTOR>(at, len - VECTOR);
        }
    }
}

/// Stops the compiler from reordering stores or turning a loop into `memcpy`, at no cost when it runs.
#[inline(always)]
pub(crate) fn keep_order() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// Whether [`stream`] bypasses the cache here. ARM cores notice a long write and do so by themselves.
pub(super) const CAN_STREAM: bool = cfg!(target_arch = "x86_64");

/// Copies `len` bytes past the cache, which spares reading the lines that are overwritten.
/// Call [`finish_streaming`] before anything else touches them.
#[inline(always)]
pub(super) unsafe fn stream(at: Place, len: usize) {
    let head = (at.dst.addr().wrapping_neg() % CACHE_LINE).min(len);
    let tail = if CAN_STREAM { len - (len - head) % CACHE_LINE } else { head };
    // SAFETY: the three parts make up the `len` bytes, and the middle one is whole aligned lines.
    unsafe {
        at.dst.copy_from_nonoverlapping(at.src, head);
        #[cfg(target_arch = "x86_64")]
        for line in (head..tail).step_by(CACHE_LINE) {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};
            for offset in [0, 16, 32, 48].map(|part| line + part) {
                _mm_stream_si128(at.dst.add(offset).cast(), _mm_loadu_si128(at.src.add(offset).cast()));
            }
        }
        at.dst.add(tail).copy_from_nonoverlapping(at.src.add(tail), len - tail);
    }
}

/// Orders this thread's streaming stores before its later ones.
#[inline(always)]
pub(super) fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
