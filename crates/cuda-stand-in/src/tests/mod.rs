//! Each guard fires on the fault that it is for, and lets the nearest right program pass.

mod kernels;
mod streams;

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;

use cudarc::driver::sys::CUresult::{self, *};

use crate::api::Out;
use crate::api::device::*;
use crate::api::stream::*;
use crate::api::transfer::*;
use crate::driver::{DRIVER, Handle};
use crate::{Result, require};

fn status(code: CUresult) -> Result {
    require(code == CUDA_SUCCESS, code)
}

fn get<T>(call: impl FnOnce(Out<T>) -> CUresult) -> Result<T> {
    let mut out = MaybeUninit::uninit();
    status(call(&mut out))?;
    // SAFETY: a call that succeeds writes its result.
    Ok(unsafe { out.assume_init() })
}

/// Makes a new context current, so that its fault spoils no other test, and returns a stream of it.
fn fresh() -> Result<Handle> {
    status(cuInit(0))?;
    let context = DRIVER.lock().unwrap().new_context(0);
    status(cuCtxSetCurrent(context))?;
    get(|out| cuStreamCreate(out, 1))
}

fn allocate(len: usize) -> Result<usize> {
    get(|out| cuMemAlloc_v2(out, len))
}

fn read<const N: usize>(address: usize, stream: Handle) -> Result<[u32; N]> {
    // SAFETY: the result has that size.
    get(|out: Out<[u32; N]>| unsafe { cuMemcpyDtoHAsync_v2(out.as_mut_ptr() as usize, address, 4 * N, stream) })
}
