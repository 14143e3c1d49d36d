//! Device memory, from its allocation until no stream uses it.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrayvec::ArrayVec;
use axten_tensor_core::{Buffer, Error, ErrorKind, Owner, Result, ensure, error};

use crate::driver::{self, Event, Queue};
use crate::gpu::Gpu;
use crate::order::Order;
use crate::{Stream, lock};

/// The address of no bytes, aligned as any other.
const NOWHERE: u64 = 256;

/// A tensor's buffer. A graph keeps a clone, which is no share in the tensor's storage.
#[derive(Clone)]
pub(crate) struct Block(Arc<Allocated>);

struct Allocated {
    address: u64,
    origin: Origin,
    order: Order,
}

enum Origin {
    Empty,
    Pool { bytes: usize },
    Foreign { _owner: Owner },
}

impl Buffer for Block {
    fn address(&self) -> Option<NonNull<u8>> {
        driver::as_pointer(self.0.address)
    }
}

impl Block {
    pub fn allocate(stream: Stream, bytes: usize) -> Result<Self> {
        if stream.recorder().is_on() {
            return Self::allocate_for_graph(stream.gpu(), bytes);
        }
        if bytes == 0 {
            return Ok(Self::new(stream, NOWHERE, Origin::Empty));
        }
        ensure!(
            stream.may_allocate()?,
            Device,
            "memory cannot be allocated while you capture your own stream; use an `_into` call, or `Graph::capture`"
        );
        let gpu = stream.gpu();
        gpu.retired.release();
        let address = match stream.spares().take(bytes) {
            Some(address) => address,
            None => stream.queue().allocate(bytes).map_err(|cause| cannot_allocate(gpu, bytes, cause))?,
        };
        Ok(Self::new(stream, address, Origin::Pool { bytes }))
    }

    /// It is zeroed, since its tensor can be read before the graph has run.
    fn allocate_for_graph(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let main = Stream::main(gpu)?;
        let block = Self::allocate(main.clone(), bytes)?;
        if bytes > 0 {
            // SAFETY: the block is new, and its one user is this stream.
            unsafe { main.queue().set_bytes(block.at(0), 0, bytes)? };
        }
        Ok(block)
    }

    /// Memory whose contents are ready in the order of `stream`.
    pub fn foreign(stream: Stream, address: u64, owner: Owner) -> Result<Self> {
        let gpu = stream.gpu();
        gpu.retired.release();
        let stream = if stream.recorder().is_on() { Stream::main(gpu)?.clone() } else { stream };
        Ok(Self::new(stream, address, Origin::Foreign { _owner: owner }))
    }

    fn new(stream: Stream, address: u64, origin: Origin) -> Self {
        Self(Arc::new(Allocated { address, origin, order: Order::new(stream) }))
    }

    /// The address `offset` bytes in.
    pub fn at(&self, offset: usize) -> u64 {
        self.0.address + offset as u64
    }

    /// A number that no other live block has.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn order(&self) -> &Order {
        &self.0.order
    }

    pub fn users(&self) -> Vec<Stream> {
        self.order().users()
    }
}

#[cold]
fn cannot_allocate(gpu: &Gpu, bytes: usize, cause: Error) -> Error {
    match gpu.context.memory() {
        Ok((free, total)) if cause.kind() == ErrorKind::OutOfMemory || bytes > total => error!(
            OutOfMemory,
            "cannot allocate {bytes} bytes on {gpu}, where {free} of {total} are free; drop tensors, or free what \
             is idle with `cuda::pool::trim`"
        ),
        _ => cause,
    }
}

impl Drop for Allocated {
    fn drop(&mut self) {
        let origin = std::mem::replace(&mut self.origin, Origin::Empty);
        let mut remains = Remains { address: self.address, origin, users: self.order.take_users(), events: Vec::new() };
        let gpu = remains.users[0].gpu();
        if !remains.try_release() {
            gpu.retired.keep([remains]);
        }
    }
}

/// A block that no tensor has any more, but that streams may still be using.
struct Remains {
    address: u64,
    origin: Origin,
    /// The streams that have no event in `events` yet.
    users: Vec<Stream>,
    events: Vec<Event>,
}

impl Remains {
    /// Whether it may be dropped now. It never waits.
    fn try_release(&mut self) -> bool {
        // What is queued on a stream that its owner is capturing would become a part of that graph.
        if self.users.iter().any(|user| user.is_capturing().unwrap_or(false)) {
            return false;
        }
        match (&self.origin, &self.users[..]) {
            (&Origin::Pool { bytes }, [last, others @ ..]) => {
                // If the streams cannot be put in order, the device has failed and the memory is lost.
                if others.iter().all(|other| last.wait_for(other).is_ok()) {
                    let due =
                        if last.is_foreign() { Some(self.address) } else { last.spares().put(self.address, bytes) };
                    // SAFETY: `last` has waited for every other user, as it had for those of a spare.
                    let _ = due.map(|address| unsafe { last.queue().free(address) });
                }
                true
            }
            (Origin::Foreign { .. }, _) => {
                for user in self.users.drain(..) {
                    match user.queue().record() {
                        Ok(event) => self.events.push(event),
                        Err(_) => drop(user.queue().synchronize()),
                    }
                }
                !self.events.iter().any(Event::is_pending)
            }
            _ => true,
        }
    }
}

/// The blocks of one device that could not be released when they were dropped.
#[derive(Default)]
pub(crate) struct Retired {
    any: AtomicBool,
    all: Mutex<Vec<Remains>>,
}

impl Retired {
    fn keep(&self, remains: impl IntoIterator<Item = Remains>) {
        let mut all = lock(&self.all);
        all.extend(remains);
        self.any.store(!all.is_empty(), Relaxed);
    }

    /// Releases those that are done with. Owners are dropped outside the lock, since they may hold tensors.
    #[inline]
    pub fn release(&self) {
        if self.any.load(Relaxed) {
            let mut all = std::mem::take(&mut *lock(&self.all));
            all.retain_mut(|remains| !remains.try_release());
            self.keep(all);
        }
    }
}

/// Small blocks that are free in one stream's order, oldest first. They spare a tiny call two of its
/// three calls to the driver.
#[derive(Default)]
pub(crate) struct Spares(Mutex<ArrayVec<(u64, usize), 32>>);

impl Spares {
    /// Beyond this size, the kernel takes longer than the pool does.
    const LARGEST: usize = 256 << 10;

    fn take(&self, bytes: usize) -> Option<u64> {
        let mut spares = self.0.try_lock().ok()?;
        let found = spares.iter().rposition(|&(_, size)| size == bytes)?;
        Some(spares.remove(found).0)
    }

    /// Keeps a block, and gives the address that is to be freed instead: its own, the oldest, or none.
    fn put(&self, address: u64, bytes: usize) -> Option<u64> {
        let (true, Ok(mut spares)) = (bytes <= Self::LARGEST, self.0.try_lock()) else { return Some(address) };
        let oldest = spares.is_full().then(|| spares.remove(0).0);
        spares.push((address, bytes));
        oldest
    }

    /// Gives all back to the pool, on the stream whose spares they are.
    pub fn free(&self, queue: &Queue) {
        for (address, _) in lock(&self.0).drain(..) {
            // SAFETY: a spare is free in this stream's order.
            let _ = unsafe { queue.free(address) };
        }
    }
}
