//! Streams, and which one a thread's calls go to.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{fmt, ptr};

use axten_tensor_core::{AsTensor, Device, Memory, Owner, Result, ensure};

use crate::driver::Queue;
use crate::gpu::Gpu;
use crate::graph::Recorder;
use crate::memory::{Block, Spares};
use crate::{Access, lock};

/// A `CUstream` or `cudaStream_t`.
pub type RawStream = *mut c_void;

/// A queue of work on one device. Clones are the same stream.
///
/// Each device has a main stream, which all threads share until they choose another through
/// [`with_stream`]. A tensor may be used on any: axten makes one stream wait for another where needed.
///
/// ```no_run
/// use axten_backend_cuda::{Stream, with_stream};
/// use axten_tensor_core::{DType, Device, Tensor};
///
/// let gpu: Device = "cuda:0".parse()?;
/// let side = Stream::new(&gpu)?;
/// let x = with_stream(&side, || Tensor::ones_on([1024], DType::F32, &gpu))?;
/// assert_eq!(x.to_vec::<f32>()?[0], 1.0); // The main stream waits for `side`.
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone)]
pub struct Stream(Arc<State>);

struct State {
    gpu: &'static Gpu,
    queue: Queue,
    spares: Spares,
    recorder: Recorder,
    /// What keeps a user's own stream alive. It is dropped after `queue`.
    owner: Option<Owner>,
}

/// The streams of one device.
#[derive(Default)]
pub(crate) struct Streams {
    main: OnceLock<Stream>,
    all: Mutex<Vec<Weak<State>>>,
}

impl Streams {
    pub fn all(&self) -> Vec<Stream> {
        lock(&self.all).iter().filter_map(Weak::upgrade).map(Stream).collect()
    }
}

thread_local! {
    /// The streams of the enclosing calls of `with_stream`, innermost last.
    static CHOSEN: RefCell<Vec<Stream>> = const { RefCell::new(Vec::new()) };
}

/// Runs `body` with this thread's work for the device of `stream` going to `stream`. Calls may nest.
pub fn with_stream<R>(stream: &Stream, body: impl FnOnce() -> R) -> R {
    struct Restore;

    impl Drop for Restore {
        fn drop(&mut self) {
            drop(CHOSEN.with_borrow_mut(Vec::pop));
        }
    }

    CHOSEN.with_borrow_mut(|chosen| chosen.push(stream.clone()));
    let _restore = Restore;
    body()
}

impl Stream {
    /// A new stream, which does not wait for CUDA's default one.
    pub fn new(device: &Device) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        // It must be there to take over when this one is dropped.
        Self::main(gpu)?;
        Self::new_on(gpu)
    }

    /// The stream that this thread's work for `device` goes to.
    pub fn current(device: &Device) -> Result<Self> {
        Self::current_on(Gpu::of(device)?)
    }

    /// Wraps a stream of your own. `owner` is dropped once no clone, and no tensor that was used on it, is left.
    ///
    /// # Safety
    ///
    /// `raw` is a stream of the device's primary context, or null for its default stream, and lives
    /// until `owner` is dropped. `CU_STREAM_PER_THREAD` stays on this thread, with all tensors used on it.
    pub unsafe fn from_raw(device: &Device, raw: RawStream, owner: Owner) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        // SAFETY: the caller's promise.
        Ok(Self::assemble(gpu, unsafe { Queue::borrowed(gpu.context, raw) }, Recorder::default(), Some(owner)))
    }

    /// The driver's handle, which lives as long as this does.
    pub fn as_raw(&self) -> RawStream {
        self.queue().raw()
    }

    /// Waits until its work is done, and reports an [`IndexFault`](crate::IndexFault) of its device.
    pub fn synchronize(&self) -> Result<()> {
        self.check_may_wait("synchronize")?;
        self.queue().synchronize()?;
        self.gpu().after_wait()
    }

    /// Holds its later work back until all that `other` has now is done. The host does not wait.
    pub fn wait_for(&self, other: &Self) -> Result<()> {
        if self == other {
            return Ok(());
        }
        ensure!(
            !self.is_capturing()? && !other.is_capturing()?,
            Device,
            "one stream cannot wait for another while either is being captured; make the same calls on it once before"
        );
        self.queue().wait_for(&other.queue().record()?)
    }

    /// Holds its later work back until all that is queued on the storage of `tensor` is done, as
    /// when handing that to another library. The tensor keeps no hold on this stream.
    pub fn wait_for_tensor(&self, tensor: impl AsTensor) -> Result<()> {
        self.block_of(tensor.as_tensor().memory()?)?.users().iter().try_for_each(|user| self.wait_for(user))
    }

    /// Lets `work` queue something of another library's, such as cuBLAS, in order with axten's own.
    /// It runs with the device's context current, and `uses` lists the memory that it touches.
    pub fn enqueue<R>(&self, uses: &[(Memory<'_>, Access)], work: impl FnOnce(RawStream) -> Result<R>) -> Result<R> {
        let uses = uses.iter().map(|&(memory, access)| Ok((self.block_of(memory)?, access)));
        self.submit(&uses.collect::<Result<Vec<_>>>()?, |queue| self.gpu().context.relaxed(|| work(queue.raw())))
    }

    /// Whether its work is being recorded in a graph, and not run.
    #[inline]
    pub fn is_capturing(&self) -> Result<bool> {
        if self.is_foreign() { self.queue().is_capturing() } else { Ok(self.recorder().is_on()) }
    }

    /// Whether tensors can be made on it now. They cannot while you capture it with the driver's calls.
    pub fn may_allocate(&self) -> Result<bool> {
        Ok(!(self.is_foreign() && self.is_capturing()?))
    }

    pub(crate) fn new_on(gpu: &'static Gpu) -> Result<Self> {
        Ok(Self::assemble(gpu, Queue::new(gpu.context)?, Recorder::default(), None))
    }

    /// A stream whose recorder is on before any other thread can find it and wait for it.
    pub(crate) fn recording(device: &Device, recorder: Recorder) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        Self::main(gpu)?;
        Ok(Self::assemble(gpu, Queue::new(gpu.context)?, recorder, None))
    }

    fn assemble(gpu: &'static Gpu, queue: Queue, recorder: Recorder, owner: Option<Owner>) -> Self {
        let state = Arc::new(State { gpu, queue, spares: Spares::default(), recorder, owner });
        let mut all = lock(&gpu.streams.all);
        all.retain(|stream| stream.strong_count() > 0);
        all.push(Arc::downgrade(&state));
        Self(state)
    }

    #[inline]
    pub(crate) fn main(gpu: &'static Gpu) -> Result<&'static Self> {
        match gpu.streams.main.get() {
            Some(main) => Ok(main),
            None => Self::new_on(gpu).map(|main| gpu.streams.main.get_or_init(|| main)),
        }
    }

    #[inline]
    pub(crate) fn current_on(gpu: &'static Gpu) -> Result<Self> {
        let chosen =
            CHOSEN.try_with(|chosen| chosen.borrow().iter().rfind(|stream| ptr::eq(stream.gpu(), gpu)).cloned());
        chosen.ok().flatten().map_or_else(|| Self::main(gpu).cloned(), Ok)
    }

    /// Queues `work`, which touches `uses`, after whatever conflicts with it on other streams.
    #[inline]
    pub(crate) fn submit<R>(&self, uses: &[(&Block, Access)], work: impl FnOnce(&Queue) -> Result<R>) -> Result<R> {
        if self.recorder().is_on() {
            self.recorder().keep(uses);
            return work(self.queue());
        }
        uses.iter().try_for_each(|(block, access)| block.order().before(self, *access))?;
        let result = work(self.queue());
        uses.iter().for_each(|(block, access)| block.order().after(self, *access));
        result
    }

    /// The block behind `memory`, which must be on this stream's device.
    #[inline]
    pub(crate) fn block_of<'a>(&self, memory: Memory<'a>) -> Result<&'a Block> {
        let (own, other) = (self.gpu(), memory.device());
        let is_here = Gpu::of(other).is_ok_and(|other| ptr::eq(own, other));
        ensure!(is_here, Device, "work on {own} cannot use a tensor on {other}; use `to_device`");
        memory.buffer()
    }

    pub(crate) fn check_may_wait(&self, what: &str) -> Result<()> {
        ensure!(
            !self.is_capturing()?,
            Device,
            "{what} waits for {}, which cannot be done while a graph is being captured; do it before or after",
            self.gpu()
        );
        Ok(())
    }

    /// A number that is not 0, and that no other live stream has.
    pub(crate) fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn is_foreign(&self) -> bool {
        self.0.owner.is_some()
    }

    pub(crate) fn gpu(&self) -> &'static Gpu {
        self.0.gpu
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.0.queue
    }

    pub(crate) fn spares(&self) -> &Spares {
        &self.0.spares
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }
}

impl Drop for State {
    /// The main stream takes over, so that `synchronize` still covers this one's work.
    fn drop(&mut self) {
        if let (None, Some(main)) = (&self.owner, self.gpu.streams.main.get()) {
            self.spares.free(&self.queue);
            let _ = self.queue.record().and_then(|done| main.queue().wait_for(&done));
        }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Stream {}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on {})", self.as_raw(), self.gpu())
    }
}
