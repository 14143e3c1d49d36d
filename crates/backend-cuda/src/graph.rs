//! Recording calls once, to replay them with one launch.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axten_tensor_core::{Device, Result, ensure};

use crate::driver::Executable;
use crate::gpu::Gpu;
use crate::memory::Block;
use crate::{Access, Stream, lock, with_stream};

/// Recorded work on one device, which runs on the same memory at each [`launch`](Self::launch).
///
/// It keeps that memory alive without sharing it, so an input can be written between launches. A
/// launch writes its outputs in place, where their clones and views see the new values.
///
/// ```no_run
/// use axten_backend_cuda::Graph;
/// use axten_tensor_core::{DType, Device, Tensor};
///
/// let gpu: Device = "cuda:0".parse()?;
/// let mut x = Tensor::zeros_on([8], DType::F32, &gpu)?;
/// let mut y = Tensor::zeros_on([8], DType::F16, &gpu)?;
/// y.cast_from(&x)?; // Warming up compiles and loads the kernel.
///
/// let mut graph = Graph::capture(&gpu, || y.cast_from(&x))?;
/// x.fill(2.0)?;
/// graph.launch()?;
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub struct Graph {
    gpu: &'static Gpu,
    executable: Executable,
    uses: Vec<(Block, Access)>,
}

impl Graph {
    /// Records the work that `body` gives to `device` on this thread, and runs none of it.
    ///
    /// A call that waits for the device is an error in there. A tensor that is allocated in there
    /// reads as zeros until the first launch.
    pub fn capture(device: &Device, body: impl FnOnce() -> Result<()>) -> Result<Self> {
        // A stream of its own leaves all others free to run, and to release memory, meanwhile.
        let stream = Stream::recording(device, Recorder { on: true.into(), uses: Mutex::default() })?;
        let capture = Capture(&stream);
        stream.queue().begin_capture()?;
        with_stream(&stream, body)?;
        capture.finish()
    }

    /// Queues the work on this thread's current stream.
    pub fn launch(&mut self) -> Result<()> {
        let stream = Stream::current_on(self.gpu)?;
        ensure!(!stream.is_capturing()?, Device, "a graph cannot be launched in a capture; make its calls there again");
        let uses: Vec<_> = self.uses.iter().map(|(block, access)| (block, *access)).collect();
        // SAFETY: the graph touches only these blocks, which are alive and are put in order.
        stream.submit(&uses, |queue| unsafe { queue.replay(&mut self.executable) })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph(over {} buffers on {})", self.uses.len(), self.gpu)
    }
}

/// Ends a capture, also after an error or a panic.
struct Capture<'a>(&'a Stream);

impl Capture<'_> {
    fn finish(&self) -> Result<Graph> {
        let (executable, recorder) = (self.0.queue().end_capture(), self.0.recorder());
        recorder.on.store(false, SeqCst);
        let uses = std::mem::take(&mut *lock(&recorder.uses));
        Ok(Graph { gpu: self.0.gpu(), executable: executable?, uses: uses.into_values().collect() })
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if self.0.recorder().is_on() {
            drop(self.finish());
        }
    }
}

/// The blocks that a stream's work touches while it is captured.
#[derive(Default)]
pub(crate) struct Recorder {
    on: AtomicBool,
    uses: Mutex<BTreeMap<usize, (Block, Access)>>,
}

impl Recorder {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.on.load(SeqCst)
    }

    pub fn keep(&self, uses: &[(&Block, Access)]) {
        let mut kept = lock(&self.uses);
        for &(block, access) in uses {
            let (_, strongest) = kept.entry(block.id()).or_insert_with(|| (block.clone(), access));
            *strongest = access.max(*strongest);
        }
    }
}
