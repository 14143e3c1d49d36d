//! Device memory, which the host cannot touch, and pinned memory, which it can.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

use cudarc::driver::sys::CUresult::*;
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, c_void};

use crate::driver::Handle;
use crate::{Fault, Result, require};

/// What memory holds before it is written. Its repeats are a huge number or NaN in every dtype.
pub const GARBAGE: u8 = 0x7f;

/// The room on each side of a buffer, so that an overrun does not land in the next one. It leaves
/// buffers with the 256-byte alignment that CUDA promises, and no more.
const MARGIN: usize = (1 << 16) + 256;

pub struct Buffer {
    pub len: usize,
    /// Its context, or `None` for pinned host memory.
    pub owner: Option<Handle>,
    /// Whether the stream has reached its allocation, and not yet its release.
    usable: bool,
    /// Whether the caller has released it, though the stream may not have come that far.
    released: bool,
    /// Whether a graph allocates it, again at each launch.
    pub in_graph: bool,
}

#[derive(Default)]
pub struct Memory {
    buffers: BTreeMap<usize, Buffer>,
    /// The device buffers that the work now running has used, and so has had unprotected.
    open: Vec<usize>,
}

impl Memory {
    /// Chooses the address of a buffer, which is of no use until it is [committed](Self::commit).
    pub fn reserve(&mut self, len: usize, owner: Option<Handle>, in_graph: bool) -> Result<usize> {
        require(len > 0, CUDA_ERROR_INVALID_VALUE)?;
        let access = if owner.is_some() { PROT_NONE } else { PROT_READ | PROT_WRITE };
        let size = len.saturating_add(2 * MARGIN);
        // SAFETY: a new anonymous mapping disturbs nothing.
        let base = unsafe { libc::mmap(ptr::null_mut(), size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
        require(base != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY)?;
        let start = base as usize + MARGIN;
        self.buffers.insert(start, Buffer { len, owner, usable: false, released: false, in_graph });
        Ok(start)
    }

    pub fn commit(&mut self, start: usize) -> Result<(), Fault> {
        let buffer = self.buffers.get_mut(&start).ok_or_else(|| illegal(format!("{start:#x} is already freed")))?;
        buffer.usable = true;
        let (len, owner) = (buffer.len, buffer.owner);
        self.open(start, len, owner)?;
        // SAFETY: the buffer is mapped and open.
        unsafe { ptr::write_bytes(start as *mut u8, GARBAGE, len) };
        Ok(())
    }

    /// Notes that the caller is done with a buffer, whose bytes then count as free.
    pub fn release(&mut self, start: usize) -> Result {
        let buffer = self.buffers.get_mut(&start).filter(|buffer| !buffer.released);
        buffer.ok_or(CUDA_ERROR_INVALID_VALUE)?.released = true;
        Ok(())
    }

    pub fn free(&mut self, start: usize) -> Result<(), Fault> {
        let buffer = self.buffers.get_mut(&start).filter(|buffer| buffer.usable);
        let buffer = buffer.ok_or_else(|| illegal(format!("{start:#x} is freed before it is allocated")))?;
        buffer.usable = false;
        if !buffer.in_graph {
            // SAFETY: this is the buffer's own mapping, and no work can reach it once it is unlisted.
            unsafe { libc::munmap((start - MARGIN) as *mut c_void, buffer.len + 2 * MARGIN) };
            self.buffers.remove(&start);
        }
        Ok(())
    }

    /// The bytes held in the contexts that `counts` accepts.
    pub fn used(&self, counts: impl Fn(Handle) -> bool) -> usize {
        let held = self.buffers.values().filter(|buffer| !buffer.released && buffer.owner.is_some_and(&counts));
        held.map(|buffer| buffer.len).sum()
    }

    /// The buffer that holds all of `len` bytes at `address`, and where it starts.
    pub fn find(&self, address: usize, len: usize) -> Option<(usize, &Buffer)> {
        let (&start, buffer) = self.buffers.range(..=address).next_back()?;
        (len <= buffer.len && address - start <= buffer.len - len).then_some((start, buffer))
    }

    /// Lets the work now running use `len` bytes at `address`, and returns their buffer's range.
    /// A kernel gives its `context`, since it cannot reach another's memory.
    pub fn open(&mut self, address: usize, len: usize, context: Option<Handle>) -> Result<Range<usize>, Fault> {
        let Some((start, buffer)) = self.find(address, len) else { return Err(self.outside(address, len)) };
        if !buffer.usable {
            return Err(illegal(format!("{address:#x} is used before its allocation or after its release")));
        }
        if context.zip(buffer.owner).is_some_and(|(context, owner)| context != owner) {
            return Err(illegal(format!("{address:#x} belongs to another context")));
        }
        let range = start..start + buffer.len;
        if buffer.owner.is_some() && !self.open.contains(&start) {
            self.protect(start, PROT_READ | PROT_WRITE);
            self.open.push(start);
        }
        Ok(range)
    }

    /// Hides all device memory from the host again.
    pub fn close(&mut self) {
        while let Some(start) = self.open.pop() {
            self.protect(start, PROT_NONE);
        }
    }

    fn protect(&self, start: usize, access: i32) {
        let size = self.buffers[&start].len + 2 * MARGIN;
        // SAFETY: this is the buffer's own mapping, to which Rust holds no reference.
        assert_eq!(unsafe { libc::mprotect((start - MARGIN) as *mut c_void, size, access) }, 0);
    }

    fn outside(&self, address: usize, len: usize) -> Fault {
        let near = self.buffers.range(..=address.saturating_add(MARGIN)).next_back();
        illegal(match near.filter(|(start, buffer)| address < *start + buffer.len + MARGIN) {
            Some((&start, buffer)) => {
                format!("{len} bytes at offset {} of a buffer of {}", address.wrapping_sub(start) as isize, buffer.len)
            }
            None => format!("{len} bytes at {address:#x}, which is freed or is not device memory"),
        })
    }
}

fn illegal(reason: String) -> Fault {
    Fault { code: CUDA_ERROR_ILLEGAL_ADDRESS, reason }
}
