//! Capturing work into a graph, and the calls that are refused meanwhile.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::thread::{self, ThreadId};

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstreamCaptureMode::{self, *};

use crate::driver::{Driver, Handle};
use crate::stream::Task;
use crate::{Result, require};

thread_local! {
    /// Which captures restrict this thread.
    pub static THREAD_MODE: Cell<CUstreamCaptureMode> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

/// A graph in the making. It keeps tasks in the order of their calls, which respects every wait.
pub struct Capture {
    origin: Handle,
    thread: ThreadId,
    mode: CUstreamCaptureMode,
    tasks: Vec<Task>,
    /// The other streams with work that nothing has waited for yet.
    unjoined: BTreeSet<Handle>,
    pub invalidated: bool,
}

impl Capture {
    pub fn add(&mut self, stream: Handle, task: Task) -> Result {
        require(!self.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        self.unjoined.extend((stream != self.origin).then_some(stream));
        self.tasks.push(task);
        Ok(())
    }

    fn restricts_this_thread(&self) -> bool {
        match (self.mode, THREAD_MODE.get()) {
            (CU_STREAM_CAPTURE_MODE_RELAXED, _) | (_, CU_STREAM_CAPTURE_MODE_RELAXED) => false,
            (CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_GLOBAL) => true,
            _ => self.thread == thread::current().id(),
        }
    }
}

impl Driver {
    pub fn begin_capture(&mut self, origin: Handle, mode: CUstreamCaptureMode) -> Result {
        let stream = self.streams.get(origin)?;
        require(self.contexts.get(stream.context)?.default_stream != origin, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        require(stream.capture.is_none(), CUDA_ERROR_ILLEGAL_STATE)?;
        let (thread, tasks, unjoined) = (thread::current().id(), Vec::new(), BTreeSet::new());
        stream.capture =
            Some(self.captures.insert(Capture { origin, thread, mode, tasks, unjoined, invalidated: false }));
        Ok(())
    }

    /// Returns the graph.
    pub fn end_capture(&mut self, stream: Handle) -> Result<Handle> {
        let handle = self.streams.get(stream)?.capture.ok_or(CUDA_ERROR_ILLEGAL_STATE)?;
        require(self.captures.get(handle)?.origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)?;
        let capture = self.captures.remove(handle)?;
        for stream in self.streams.items.values_mut() {
            stream.capture.take_if(|capture| *capture == handle);
        }
        let may_end = capture.thread == thread::current().id() || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED;
        require(may_end, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)?;
        require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)?;
        require(capture.unjoined.is_empty(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED)?;
        Ok(self.graphs.insert(capture.tasks))
    }

    /// Makes `stream` wait for an event that `source` recorded in a capture, and so join that capture.
    pub fn join_capture(&mut self, stream: Handle, capture: Handle, source: Handle) -> Result {
        let joined = self.captures.get(capture).map_err(|_| CUDA_ERROR_INVALID_VALUE)?;
        if stream != source && joined.unjoined.remove(&source) && stream != joined.origin {
            joined.unjoined.insert(stream);
        }
        let own = *self.streams.get(stream)?.capture.get_or_insert(capture);
        self.refuse_in((own != capture).then_some(own), CUDA_ERROR_STREAM_CAPTURE_MERGE)
    }

    /// If there is a capture, spoils it and fails with `code`.
    pub fn refuse_in(&mut self, capture: Option<Handle>, code: CUresult) -> Result {
        let Some(capture) = capture else { return Ok(()) };
        self.captures.items.entry(capture).and_modify(|capture| capture.invalidated = true);
        Err(code)
    }

    /// Refuses one of the calls that CUDA terms potentially unsafe, if a capture restricts this thread.
    pub fn refuse_during_capture(&mut self) -> Result {
        let capture = self.captures.items.iter().find(|(_, capture)| capture.restricts_this_thread());
        self.refuse_in(capture.map(|(&handle, _)| handle), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    }
}
