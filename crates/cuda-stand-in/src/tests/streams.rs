use cudarc::driver::sys::CUstreamCaptureMode::*;

use super::*;

const UNWRITTEN: [u32; 1] = [0x7f7f_7f7f];

fn set(address: usize, value: u32, stream: Handle) -> Result {
    status(cuMemsetD32Async(address, value, 1, stream))
}

fn record(stream: Handle) -> Result<Handle> {
    let event = get(|out| cuEventCreate(out, 0))?;
    status(cuEventRecord(event, stream)).map(|()| event)
}

/// Restricts only this thread, since other tests are running.
fn begin_capture(stream: Handle) -> Result {
    status(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
}

fn end_capture(stream: Handle) -> Result<Handle> {
    get(|out| cuStreamEndCapture(stream, out))
}

#[test]
fn the_host_faults_on_device_memory_but_not_on_pinned() -> Result {
    let signal_from_reading = |address: usize| {
        // No work is running while the lock is held, so no buffer is open in the child.
        let _driver = DRIVER.lock().unwrap();
        let mut status = 0;
        // SAFETY: the child only reads a byte and ends.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                libc::signal(libc::SIGSEGV, libc::SIG_DFL);
                (address as *const u8).read_volatile();
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
        }
        libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status))
    };
    let (stream, buffer) = (fresh()?, allocate(4)?);
    set(buffer, 1, stream).and(status(cuStreamSynchronize(stream)))?;
    assert_eq!(signal_from_reading(buffer), Some(libc::SIGSEGV));
    assert_eq!(signal_from_reading(get(|out| cuMemHostAlloc(out, 4, 0))?), None);
    Ok(())
}

#[test]
fn calls_need_a_current_context() -> Result {
    fresh().and(status(cuCtxSetCurrent(0)))?;
    assert_eq!(allocate(1), Err(CUDA_ERROR_INVALID_CONTEXT));
    Ok(())
}

#[test]
fn memory_is_limited_and_checked() -> Result {
    let (stream, buffer) = (fresh()?, allocate(7)?);
    assert_eq!(allocate(1 << 30), Err(CUDA_ERROR_OUT_OF_MEMORY));
    assert_eq!(read::<2>(buffer, stream), Err(CUDA_ERROR_INVALID_VALUE));
    status(cuMemFreeAsync(buffer, stream))?;
    assert_eq!(cuMemFreeAsync(buffer, stream), CUDA_ERROR_INVALID_VALUE);
    Ok(())
}

#[test]
fn a_missing_wait_between_streams_reads_garbage() -> Result {
    let (writer, reader, buffer) = (fresh()?, get(|out| cuStreamCreate(out, 1))?, allocate(4)?);
    set(buffer, 5, writer)?;
    let event = record(writer)?;
    assert_eq!((read(buffer, reader)?, cuEventQuery(event)), (UNWRITTEN, CUDA_ERROR_NOT_READY));
    status(cuStreamWaitEvent(reader, event, 0))?;
    assert_eq!((read(buffer, reader)?, cuEventQuery(event)), ([5], CUDA_SUCCESS));
    assert_eq!(standInWaits(), 2);
    Ok(())
}

#[test]
fn only_blocking_streams_take_turns_with_the_default_one() -> Result {
    let (apart, blocking, buffer) = (fresh()?, get(|out| cuStreamCreate(out, 0))?, allocate(4)?);
    set(buffer, 1, apart)?;
    assert_eq!(read(buffer, 0)?, UNWRITTEN);
    set(buffer, 2, blocking)?;
    assert_eq!(read(buffer, 0)?, [2]);
    Ok(())
}

#[test]
fn a_use_outside_the_stream_ordered_lifetime_faults() -> Result {
    let (own, other) = (fresh()?, get(|out| cuStreamCreate(out, 1))?);
    let pool = get(|out| cuMemPoolCreate(out, 0))?;
    let buffer = get(|out| cuMemAllocFromPoolAsync(out, 4, pool, own))?;
    assert_eq!(read::<1>(buffer, other), Err(CUDA_ERROR_ILLEGAL_ADDRESS), "before its allocation");

    let (own, other, buffer) = (fresh()?, get(|out| cuStreamCreate(out, 1))?, allocate(4)?);
    set(buffer, 1, other).and(status(cuMemFreeAsync(buffer, own))).and(status(cuStreamSynchronize(own)))?;
    assert_eq!(cuStreamSynchronize(other), CUDA_ERROR_ILLEGAL_ADDRESS, "after its release");
    Ok(())
}

#[test]
fn pinned_memory_is_read_late() -> Result {
    let (stream, buffer, pinned) = (fresh()?, allocate(4)?, get(|out| cuMemHostAlloc(out, 4, 0))?);
    // SAFETY: `pinned` holds a word.
    unsafe {
        status(cuMemcpyHtoDAsync_v2(buffer, pinned, 4, stream))?;
        *(pinned as *mut u32) = 9;
    }
    assert_eq!(read(buffer, stream)?, [9]);
    Ok(())
}

#[test]
fn captured_work_runs_at_each_launch_and_not_before() -> Result {
    let (stream, buffer) = (fresh()?, allocate(4)?);
    begin_capture(stream).and(set(buffer, 3, stream))?;
    let graph = end_capture(stream)?;
    assert_eq!(read(buffer, stream)?, UNWRITTEN);
    for _ in 0..2 {
        set(buffer, 0, stream).and(status(cuGraphLaunch(graph, stream)))?;
        assert_eq!(read(buffer, stream)?, [3]);
    }
    Ok(())
}

#[test]
fn a_capture_is_spoilt_by_what_a_gpu_refuses() -> Result {
    let (stream, other, buffer) = (fresh()?, get(|out| cuStreamCreate(out, 1))?, allocate(4)?);
    let earlier = record(other)?;
    let refused: [(&dyn Fn() -> Result, CUresult); 8] = [
        (&|| status(cuStreamSynchronize(stream)), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| status(cuStreamSynchronize(other)), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| status(cuCtxSynchronize()), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| status(cuEventQuery(earlier)), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| allocate(1).map(drop), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| read::<1>(buffer, stream).map(drop), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        (&|| status(cuEventSynchronize(record(stream)?)), CUDA_ERROR_CAPTURED_EVENT),
        (&|| status(cuStreamWaitEvent(stream, earlier, 0)), CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
    ];
    for (row, (call, code)) in refused.into_iter().enumerate() {
        begin_capture(stream)?;
        assert_eq!((call(), end_capture(stream)), (Err(code), Err(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)), "row {row}");
    }

    begin_capture(stream)?;
    assert_eq!(cuMemFreeAsync(buffer, stream), CUDA_ERROR_INVALID_VALUE, "memory from outside the graph");
    status(cuStreamWaitEvent(other, record(stream)?, 0)).and(set(buffer, 1, other))?;
    assert_eq!(end_capture(stream), Err(CUDA_ERROR_STREAM_CAPTURE_UNJOINED));
    assert_eq!(begin_capture(0), Err(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED));
    Ok(())
}
