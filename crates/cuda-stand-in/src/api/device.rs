//! Devices, contexts and errors.

use std::ffi::{CString, c_char};

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::CUresult::{self, *};

use super::{Out, put};
use crate::driver::{CURRENT, Handle, any_time, call, in_context};
use crate::require;
use crate::stream::WAITS;

/// Not CUDA's: how often the calling thread has been blocked by work that was not done yet.
#[unsafe(no_mangle)]
pub extern "C" fn standInWaits() -> u64 {
    WAITS.get()
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> CUresult {
    any_time(|driver| driver.init())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(out: Out<i32>) -> CUresult {
    any_time(|_| put(out, 13000))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGetErrorString(error: CUresult, out: Out<*const c_char>) -> CUresult {
    let words = format!("{error:?}").replace("CUDA_ERROR_", "").replace('_', " ").to_lowercase();
    out.write(CString::new(words).unwrap_or_default().into_raw());
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetCount(out: Out<i32>) -> CUresult {
    call(|driver| put(out, driver.devices.len() as i32))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(out: Out<i32>, ordinal: i32) -> CUresult {
    call(|driver| driver.device(ordinal).and_then(|_| put(out, ordinal)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(out: Out<i32>, attribute: CUdevice_attribute, device: i32) -> CUresult {
    let value = match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 8,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => 0,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => 1,
        _ => return CUDA_ERROR_NOT_SUPPORTED,
    };
    call(|driver| driver.device(device).and_then(|_| put(out, value)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(out: Out<Handle>, device: i32) -> CUresult {
    call(|driver| put(out, driver.device(device)?.primary))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(out: Out<Handle>) -> CUresult {
    call(|_| put(out, CURRENT.get()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> CUresult {
    call(|driver| {
        require(context == 0 || driver.contexts.get(context).is_ok(), CUDA_ERROR_INVALID_CONTEXT)?;
        CURRENT.set(context);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> CUresult {
    in_context(|driver, context| driver.wait_for_context(context))
}
