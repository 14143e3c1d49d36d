//! Streams, events and graphs.

use cudarc::driver::sys::CUresult::{self, *};
use cudarc::driver::sys::CUstreamCaptureMode;
use cudarc::driver::sys::CUstreamCaptureStatus::{self, *};

use super::{Out, put};
use crate::capture::THREAD_MODE;
use crate::driver::{Driver, Handle, call, in_context};
use crate::stream::{Event, Mark, Recorded, Stream};
use crate::{Result, require};

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(out: Out<Handle>, non_blocking: u32) -> CUresult {
    in_context(|driver, context| put(out, driver.streams.insert(Stream::new(context, non_blocking == 0))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(stream: Handle) -> CUresult {
    call(|driver| {
        require(!std::mem::replace(&mut driver.streams.get(stream)?.destroyed, true), CUDA_ERROR_INVALID_HANDLE)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        let mark = driver.mark(stream)?;
        driver.refuse_during_capture()?;
        driver.wait(mark)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) -> CUresult {
    on_stream(stream, |driver, stream| {
        require(flags == 0, CUDA_ERROR_NOT_SUPPORTED)?;
        match driver.events.get(event)?.recorded {
            Recorded::Never => Ok(()),
            Recorded::InCapture { capture, stream: source } => driver.join_capture(stream, capture, source),
            Recorded::At(mark) => {
                let capture = driver.streams.get(stream)?.capture;
                driver.refuse_in(capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION)?;
                driver.enqueue_wait(stream, mark)
            }
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(out: Out<Handle>, _flags: u32) -> CUresult {
    in_context(|driver, context| put(out, driver.events.insert(Event { context, recorded: Recorded::Never })))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> CUresult {
    call(|driver| driver.events.remove(event).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        let &mut Stream { context, capture, .. } = driver.streams.get(stream)?;
        require(driver.events.get(event)?.context == context, CUDA_ERROR_INVALID_HANDLE)?;
        driver.events.get(event)?.recorded = match capture {
            Some(capture) => Recorded::InCapture { capture, stream },
            None => Recorded::At(driver.mark(stream)?),
        };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> CUresult {
    on_event(event, Driver::wait)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventQuery(event: Handle) -> CUresult {
    on_event(event, Driver::poll)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: CUstreamCaptureMode) -> CUresult {
    on_stream(stream, |driver, stream| driver.begin_capture(stream, mode))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuThreadExchangeStreamCaptureMode(mode: &mut CUstreamCaptureMode) -> CUresult {
    *mode = THREAD_MODE.replace(*mode);
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamEndCapture(stream: Handle, out: Out<Handle>) -> CUresult {
    let graph = out.write(0);
    on_stream(stream, |driver, stream| driver.end_capture(stream).map(|made| *graph = made))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamIsCapturing(stream: Handle, out: Out<CUstreamCaptureStatus>) -> CUresult {
    on_stream(stream, |driver, stream| match driver.streams.get(stream)?.capture {
        None => put(out, CU_STREAM_CAPTURE_STATUS_NONE),
        Some(capture) if driver.captures.get(capture)?.invalidated => put(out, CU_STREAM_CAPTURE_STATUS_INVALIDATED),
        Some(_) => put(out, CU_STREAM_CAPTURE_STATUS_ACTIVE),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(out: Out<Handle>, graph: Handle, _flags: u64) -> CUresult {
    in_context(|driver, _| {
        let tasks = driver.graphs.get(graph)?.clone();
        put(out, driver.graphs.insert(tasks))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(graph: Handle, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        driver.graphs.get(graph)?.clone().into_iter().try_for_each(|task| driver.enqueue(stream, task))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> CUresult {
    call(|driver| driver.graphs.remove(graph).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(graph: Handle) -> CUresult {
    cuGraphDestroy(graph)
}

pub fn on_stream(stream: Handle, body: impl FnOnce(&mut Driver, Handle) -> Result) -> CUresult {
    in_context(|driver, context| driver.resolve(context, stream).and_then(|stream| body(driver, stream)))
}

fn on_event(event: Handle, body: fn(&mut Driver, Mark) -> Result) -> CUresult {
    call(|driver| match driver.events.get(event)?.recorded {
        Recorded::Never => Ok(()),
        Recorded::InCapture { capture, .. } => driver.refuse_in(Some(capture), CUDA_ERROR_CAPTURED_EVENT),
        Recorded::At(mark) => driver.refuse_during_capture().and_then(|()| body(driver, mark)),
    })
}
