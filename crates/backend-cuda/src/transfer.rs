//! Copies between the host and a device. Each is done with the host's slice when it returns.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Mutex;

use axten_tensor_core::Result;

use crate::driver::{Event, Pinned, Queue};
use crate::memory::Block;
use crate::{Access, Stream, lock};

/// The size of a staging buffer: long enough on the bus to hide the calls around it, and short enough
/// to stay in the host's cache. A transfer of one chunk has nothing to overlap, and goes directly.
const CHUNK: usize = 2 << 20;

/// Idle pairs of staging buffers. The host copies through one while the device copies the other.
#[derive(Default)]
pub(crate) struct Staging(Mutex<Vec<[Pinned; 2]>>);

impl Staging {
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

/// Runs `copy`, with staging buffers if the transfer is large and they can be had, and waits for it.
fn transfer(
    stream: &Stream,
    touched: (&Block, Access),
    bytes: usize,
    copy: impl FnOnce(&Queue, Option<&[Pinned; 2]>) -> Result<()>,
) -> Result<()> {
    stream.check_may_wait("a copy to or from the host")?;
    let gpu = stream.gpu();
    let new = || Some([Pinned::new(gpu.context, CHUNK).ok()?, Pinned::new(gpu.context, CHUNK).ok()?]);
    let idle = || lock(&gpu.staging.0).pop();
    let pair = if bytes > CHUNK { idle().or_else(new) } else { None };
    let queued = stream.submit(&[touched], |queue| copy(queue, pair.as_ref()));
    // Also after an error, since earlier chunks may be on their way.
    let done = stream.queue().synchronize();
    lock(&gpu.staging.0).extend(pair);
    queued.and(done)
}

/// # Safety
///
/// The bytes lie within `dst`, and may be written.
pub(crate) unsafe fn upload(stream: &Stream, src: &[u8], dst: &Block, offset: usize) -> Result<()> {
    transfer(stream, (dst, Access::Write), src.len(), |queue, pair| {
        // SAFETY: the caller's promise, and `transfer` waits before the slice is given back.
        let Some(pair) = pair else { return unsafe { queue.upload(src.as_ptr(), dst.at(offset), src.len()) } };
        let mut sent: [Option<Event>; 2] = [None, None];
        for (index, chunk) in src.chunks(CHUNK).enumerate() {
            let (buffer, sent) = (pair[index % 2].as_ptr(), &mut sent[index % 2]);
            sent.as_ref().map_or(Ok(()), Event::synchronize)?;
            // SAFETY: the buffer holds a chunk, and the device has finished reading it.
            unsafe {
                ptr::copy_nonoverlapping(chunk.as_ptr(), buffer, chunk.len());
                queue.upload(buffer, dst.at(offset + index * CHUNK), chunk.len())?;
            }
            *sent = Some(queue.record()?);
        }
        Ok(())
    })
}

/// # Safety
///
/// The bytes lie within `src`.
pub(crate) unsafe fn download(stream: &Stream, src: &Block, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()> {
    let bytes = dst.len();
    transfer(stream, (src, Access::Read), bytes, |queue, pair| {
        // SAFETY: the caller's promise, and `transfer` waits before the slice is given back.
        let Some(pair) = pair else { return unsafe { queue.download(src.at(offset), dst.as_mut_ptr().cast(), bytes) } };
        let request = |index: usize| {
            let start = index * CHUNK;
            if start < bytes {
                // SAFETY: the buffer holds a chunk, and the host has finished reading it.
                unsafe { queue.download(src.at(offset + start), pair[index % 2].as_ptr(), CHUNK.min(bytes - start))? };
            }
            queue.record()
        };
        let mut next = request(0)?;
        for (index, chunk) in dst.chunks_mut(CHUNK).enumerate() {
            std::mem::replace(&mut next, request(index + 1)?).synchronize()?;
            // SAFETY: this chunk has arrived, and the next goes to the other buffer.
            unsafe { ptr::copy_nonoverlapping(pair[index % 2].as_ptr(), chunk.as_mut_ptr().cast(), chunk.len()) };
        }
        Ok(())
    })
}
