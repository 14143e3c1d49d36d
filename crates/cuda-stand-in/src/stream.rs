//! Streams and events. Work waits in its stream's queue until something depends on it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::sys::CUresult::*;

use crate::driver::{Driver, Handle};
use crate::memory::Memory;
use crate::{Fault, Result, require};

/// A queue longer than this runs its oldest work, as a full queue on a GPU blocks the caller.
const QUEUE: usize = 1024;

/// Work that is asked about this many times is run, so that a loop which polls it ends.
const POLLS: usize = 256;

/// Something for a device to do. A graph does it many times.
pub type Task = Arc<dyn Fn(&mut Memory) -> Result<(), Fault> + Send + Sync>;

/// The moment when a stream has done its first `count` pieces of work.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: Handle,
    count: usize,
}

enum Work {
    Run(Task),
    Await(Mark),
}

pub struct Stream {
    pub context: Handle,
    /// Whether it takes turns with its context's default stream.
    pub blocking: bool,
    pub destroyed: bool,
    pub capture: Option<Handle>,
    queue: VecDeque<Work>,
    done: usize,
    polls: usize,
}

impl Stream {
    pub fn new(context: Handle, blocking: bool) -> Self {
        Self { context, blocking, destroyed: false, capture: None, queue: VecDeque::new(), done: 0, polls: 0 }
    }
}

pub struct Event {
    pub context: Handle,
    pub recorded: Recorded,
}

#[derive(Clone, Copy)]
pub enum Recorded {
    Never,
    At(Mark),
    InCapture { capture: Handle, stream: Handle },
}

thread_local! {
    /// How often this thread has been blocked by work that was not done yet.
    pub static WAITS: Cell<u64> = const { Cell::new(0) };
}

impl Driver {
    /// The stream that a caller means by `handle`, which may be one of the default stream's names.
    pub fn resolve(&mut self, context: Handle, handle: Handle) -> Result<Handle> {
        let stream = if handle <= 1 { self.contexts.get(context)?.default_stream } else { handle };
        require(!self.streams.get(stream)?.destroyed, CUDA_ERROR_INVALID_HANDLE)?;
        Ok(stream)
    }

    /// As [`resolve`](Self::resolve), for work that must go to a stream of the current context.
    pub fn resolve_own(&mut self, context: Handle, handle: Handle) -> Result<Handle> {
        let stream = self.resolve(context, handle)?;
        require(self.streams.get(stream)?.context == context, CUDA_ERROR_INVALID_HANDLE)?;
        Ok(stream)
    }

    /// Adds a task to a stream, or to the graph that it is capturing.
    pub fn enqueue(&mut self, stream: Handle, task: Task) -> Result {
        match self.streams.get(stream)?.capture {
            Some(capture) => self.captures.get(capture)?.add(stream, task),
            None => self.push(stream, Work::Run(task)),
        }
    }

    pub fn enqueue_wait(&mut self, stream: Handle, mark: Mark) -> Result {
        self.push(stream, Work::Await(mark))
    }

    fn push(&mut self, handle: Handle, work: Work) -> Result {
        self.take_turns(handle)?;
        let stream = self.streams.get(handle)?;
        stream.queue.push_back(work);
        let count = stream.done + stream.queue.len().saturating_sub(QUEUE);
        self.run_until(Mark { stream: handle, count })
    }

    /// The default stream and the blocking streams each wait for the other's earlier work.
    fn take_turns(&mut self, handle: Handle) -> Result {
        let &mut Stream { context, blocking: true, .. } = self.streams.get(handle)? else { return Ok(()) };
        let default = self.contexts.get(context)?.default_stream;
        for other in self.streams_of(context) {
            let stream = self.streams.get(other)?;
            if stream.blocking && (other == default) != (handle == default) {
                let (capture, idle) = (stream.capture, stream.queue.is_empty());
                self.refuse_in(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)?;
                if !idle {
                    let mark = self.end_of(other)?;
                    self.streams.get(handle)?.queue.push_back(Work::Await(mark));
                }
            }
        }
        Ok(())
    }

    fn streams_of(&self, context: Handle) -> Vec<Handle> {
        self.streams.items.iter().filter(|(_, stream)| stream.context == context).map(|(&handle, _)| handle).collect()
    }

    fn end_of(&mut self, handle: Handle) -> Result<Mark> {
        let stream = self.streams.get(handle)?;
        Ok(Mark { stream: handle, count: stream.done + stream.queue.len() })
    }

    /// The moment when all that a stream has been given so far is done. A capture has none.
    pub fn mark(&mut self, stream: Handle) -> Result<Mark> {
        let capture = self.streams.get(stream)?.capture;
        self.refuse_in(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)?;
        self.take_turns(stream)?;
        self.end_of(stream)
    }

    /// Runs the work that `mark` depends on, and no other.
    fn run_until(&mut self, mark: Mark) -> Result {
        loop {
            let stream = self.streams.get(mark.stream)?;
            if stream.done >= mark.count {
                return Ok(());
            }
            let (context, work) = (stream.context, stream.queue.pop_front().expect("a mark lies within its queue"));
            (stream.done, stream.polls) = (stream.done + 1, 0);
            match work {
                Work::Await(earlier) => self.run_until(earlier)?,
                Work::Run(task) => self.run(context, &task)?,
            }
        }
    }

    /// Does a task now. Its fault is kept for whoever next uses the context.
    pub fn run(&mut self, context: Handle, task: &Task) -> Result {
        let context = self.contexts.get(context)?;
        if context.fault.is_none()
            && let Err(Fault { code, reason }) = task(&mut self.memory)
        {
            eprintln!("CUDA stand-in: {code:?}: {reason}");
            context.fault = Some(code);
        }
        self.memory.close();
        Ok(())
    }

    /// Blocks the host until `mark`.
    pub fn wait(&mut self, mark: Mark) -> Result {
        let &mut Stream { context, done, .. } = self.streams.get(mark.stream)?;
        WAITS.set(WAITS.get() + u64::from(done < mark.count));
        self.run_until(mark)?;
        self.check_healthy(context)
    }

    pub fn wait_for_context(&mut self, context: Handle) -> Result {
        self.streams_of(context).into_iter().try_for_each(|stream| self.mark(stream).and_then(|mark| self.wait(mark)))
    }

    pub fn poll(&mut self, mark: Mark) -> Result {
        let stream = self.streams.get(mark.stream)?;
        stream.polls += usize::from(stream.done < mark.count);
        require(stream.done >= mark.count || stream.polls >= POLLS, CUDA_ERROR_NOT_READY)?;
        let context = stream.context;
        self.run_until(mark)?;
        self.check_healthy(context)
    }
}
