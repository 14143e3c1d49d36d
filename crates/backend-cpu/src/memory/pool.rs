//! The pool of recycled buffers.
//!
//! Faulting fresh pages in costs several times as much as filling them, so buffers of 16 KiB and
//! more are kept when their tensor is dropped, up to a cap. The oldest go first when it is reached,
//! and all go before an allocation is allowed to fail.
//!
//! ```
//! use axten_backend_cpu::pool;
//!
//! pool::set_cap(64 << 20);
//! assert!(pool::idle_bytes() <= pool::cap());
//! pool::trim();
//! ```

use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use axten_tensor_core::{Buffer, Result};

use super::block::{Block, check_fits_in_memory};
use crate::machine::MEMORY;

/// The most idle buffers, which bounds the search for one of the right size.
const MOST_IDLE: usize = 1024;

struct Pool {
    /// Oldest first.
    idle: VecDeque<Block>,
    idle_bytes: usize,
    cap: usize,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(|| {
    let cap = MEMORY.map_or(1 << 30, |memory| memory / 8).min(u32::MAX as usize);
    Mutex::new(Pool { idle: VecDeque::new(), idle_bytes: 0, cap })
});

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most bytes that are kept idle. It starts at an eighth of the memory, and at most 4 GiB; or
/// at 1 GiB where the size of the memory is not known.
pub fn cap() -> usize {
    pool().cap
}

/// Sets the [`cap`], and frees what is over it. 0 turns recycling off.
pub fn set_cap(bytes: usize) {
    let mut pool = pool();
    pool.cap = bytes;
    shrink(pool, bytes);
}

/// The bytes that are kept idle now.
pub fn idle_bytes() -> usize {
    pool().idle_bytes
}

/// Frees all the idle buffers.
pub fn trim() {
    shrink(pool(), 0);
}

/// Frees the oldest blocks until `keep` bytes are left, outside the lock, since unmapping is slow.
fn shrink(mut pool: MutexGuard<'_, Pool>, keep: usize) {
    let mut freed = Vec::new();
    while pool.idle_bytes > keep || pool.idle.len() > MOST_IDLE {
        let Some(block) = pool.idle.pop_front() else { break };
        pool.idle_bytes -= block.bytes();
        freed.push(block);
    }
    drop(pool);
}

/// A block that goes back to the pool.
pub(super) struct Lease(Option<Block>);

impl Buffer for Lease {
    fn address(&self) -> Option<NonNull<u8>> {
        self.0.as_ref()?.address()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = pool();
        let cap = pool.cap;
        if let Some(block) = self.0.take_if(|block| block.bytes() <= cap) {
            pool.idle_bytes += block.bytes();
            pool.idle.push_back(block);
            shrink(pool, cap);
        }
    }
}

/// A block of at least `bytes`, and whether it holds zeros. The newest is taken, as it may still be cached.
pub(super) fn take(bytes: usize) -> Result<(Lease, bool)> {
    check_fits_in_memory(bytes)?;
    let size = size_class(bytes);
    let mut pool = pool();
    let found = pool.idle.iter().rposition(|block| block.bytes() == size);
    if let Some(block) = found.and_then(|index| pool.idle.remove(index)) {
        pool.idle_bytes -= size;
        return Ok((Lease(Some(block)), false));
    }
    // Idle memory must not be what pushes a large tensor over the limit.
    let room = MEMORY.map_or(usize::MAX, |memory| (memory / 2).saturating_sub(size));
    shrink(pool, room);
    let block = Block::new(size).or_else(|_| {
        trim();
        Block::new(bytes)
    })?;
    let zeroed = block.starts_zeroed();
    Ok((Lease(Some(block)), zeroed))
}

/// Eight sizes to each doubling, so that similar sizes share buffers and at most an eighth is wasted.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of(1 << (bytes.ilog2() - 3))
}
