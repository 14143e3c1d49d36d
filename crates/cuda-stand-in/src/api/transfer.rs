//! Allocating, copying and filling memory.

use std::sync::Arc;
use std::{ptr, slice};

use cudarc::driver::sys::CUmemPool_attribute::{self, *};
use cudarc::driver::sys::CUresult::{self, *};

use super::stream::on_stream;
use super::{Out, put};
use crate::driver::{Driver, Handle, Pool, call, in_context};
use crate::memory::Memory;
use crate::stream::Task;
use crate::{Result, require};

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> CUresult {
    in_context(|driver, context| driver.room(context).and_then(|room| put(free, room.0).and(put(total, room.1))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(out: Out<usize>, len: usize) -> CUresult {
    in_context(|driver, context| put(out, allocate_now(driver, context, len, Some(context))?))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(out: Out<usize>, len: usize, _flags: u32) -> CUresult {
    in_context(|driver, context| put(out, allocate_now(driver, context, len, None)?))
}

/// A GPU may wait for its work first, but does not promise to. So this one does not.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: usize) -> CUresult {
    in_context(|driver, context| {
        driver.refuse_during_capture()?;
        driver.memory.release(address)?;
        driver.run(context, &(Arc::new(move |memory: &mut Memory| memory.free(address)) as Task))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(address: usize) -> CUresult {
    cuMemFree_v2(address)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocFromPoolAsync(out: Out<usize>, len: usize, pool: Handle, stream: Handle) -> CUresult {
    on_stream(stream, |driver, handle| {
        let (context, in_graph) = (driver.pools.get(pool)?.context, driver.streams.get(handle)?.capture.is_some());
        let address = reserve(driver, len, Some(context), in_graph)?;
        driver.enqueue(handle, Arc::new(move |memory| memory.commit(address)))?;
        put(out, address)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeAsync(address: usize, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        let in_graph = driver.memory.find(address, 1).is_some_and(|(_, buffer)| buffer.in_graph);
        require(in_graph || driver.streams.get(stream)?.capture.is_none(), CUDA_ERROR_INVALID_VALUE)?;
        driver.memory.release(address)?;
        driver.enqueue(stream, Arc::new(move |memory| memory.free(address)))
    })
}

/// The pool is of the current context's device, whatever its properties say.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemPoolCreate(out: Out<Handle>, _properties: usize) -> CUresult {
    in_context(|driver, context| put(out, driver.pools.insert(Pool { context, release_threshold: 0 })))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemPoolSetAttribute(pool: Handle, attribute: CUmemPool_attribute, value: &usize) -> CUresult {
    call(|driver| {
        require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_NOT_SUPPORTED)?;
        driver.pools.get(pool).map(|pool| pool.release_threshold = *value)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemPoolGetAttribute(pool: Handle, attribute: CUmemPool_attribute, out: Out<usize>) -> CUresult {
    call(|driver| {
        let &mut Pool { context, release_threshold } = driver.pools.get(pool)?;
        match attribute {
            CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => put(out, release_threshold),
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT | CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => {
                put(out, driver.memory.used(|owner| owner == context))
            }
            _ => Err(CUDA_ERROR_NOT_SUPPORTED),
        }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemPoolTrimTo(pool: Handle, _keep: usize) -> CUresult {
    call(|driver| driver.pools.get(pool).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, len: usize, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        check_on_device(driver, to, len)?;
        if is_pinned(driver, from, len, stream)? {
            return driver.enqueue(stream, copy(to, from, len));
        }
        // SAFETY: the caller has `len` bytes there.
        let staged = unsafe { slice::from_raw_parts(from as *const u8, len) }.to_vec();
        driver.enqueue(stream, write(to, staged, 1))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, len: usize, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        check_on_device(driver, from, len)?;
        if is_pinned(driver, to, len, stream)? {
            return driver.enqueue(stream, copy(to, from, len));
        }
        let task = move |memory: &mut Memory| {
            memory.open(from, len, None)?;
            // SAFETY: the source is open, and the caller lends the destination until this call returns.
            unsafe { ptr::copy(from as *const u8, to as *mut u8, len) };
            Ok(())
        };
        driver.enqueue(stream, Arc::new(task))?;
        driver.mark(stream).and_then(|mark| driver.wait(mark))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8Async(to: usize, value: u8, count: usize, stream: Handle) -> CUresult {
    fill(to, &[value], count, stream)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD32Async(to: usize, value: u32, count: usize, stream: Handle) -> CUresult {
    fill(to, &value.to_ne_bytes(), count, stream)
}

fn fill(to: usize, pattern: &[u8], count: usize, stream: Handle) -> CUresult {
    on_stream(stream, |driver, stream| {
        require(to.is_multiple_of(pattern.len()), CUDA_ERROR_INVALID_VALUE)?;
        check_on_device(driver, to, pattern.len().saturating_mul(count))?;
        driver.enqueue(stream, write(to, pattern.into(), count))
    })
}

fn reserve(driver: &mut Driver, len: usize, owner: Option<Handle>, in_graph: bool) -> Result<usize> {
    if let Some(context) = owner {
        require(len <= driver.room(context)?.0, CUDA_ERROR_OUT_OF_MEMORY)?;
    }
    driver.memory.reserve(len, owner, in_graph)
}

fn allocate_now(driver: &mut Driver, context: Handle, len: usize, owner: Option<Handle>) -> Result<usize> {
    driver.refuse_during_capture()?;
    let address = reserve(driver, len, owner, false)?;
    driver.run(context, &(Arc::new(move |memory: &mut Memory| memory.commit(address)) as Task))?;
    Ok(address)
}

fn check_on_device(driver: &Driver, address: usize, len: usize) -> Result {
    let found = driver.memory.find(address, len).is_some_and(|(_, buffer)| buffer.owner.is_some());
    require(found, CUDA_ERROR_INVALID_VALUE)
}

/// Tells pinned host memory from pageable. A graph would keep a pointer to the latter, and so may not use it.
fn is_pinned(driver: &mut Driver, address: usize, len: usize, stream: Handle) -> Result<bool> {
    if driver.memory.find(address, 1).is_some() {
        let fits = driver.memory.find(address, len).is_some_and(|(_, buffer)| buffer.owner.is_none());
        return require(fits, CUDA_ERROR_INVALID_VALUE).map(|()| true);
    }
    let capture = driver.streams.get(stream)?.capture;
    driver.refuse_in(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED).map(|()| false)
}

fn copy(to: usize, from: usize, len: usize) -> Task {
    Arc::new(move |memory| {
        memory.open(from, len, None).and(memory.open(to, len, None))?;
        // SAFETY: both are open.
        unsafe { ptr::copy(from as *const u8, to as *mut u8, len) };
        Ok(())
    })
}

fn write(to: usize, pattern: Vec<u8>, count: usize) -> Task {
    Arc::new(move |memory| {
        let bytes = pattern.repeat(count);
        memory.open(to, bytes.len(), None)?;
        // SAFETY: the destination is open.
        unsafe { ptr::copy(bytes.as_ptr(), to as *mut u8, bytes.len()) };
        Ok(())
    })
}
