//! Devices, contexts and errors.

use std::ffi::{CString, c_char};

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::CUresult::{self, *};

use super::{Out, put};
use crate::driver::{CURRENT, Handle, any_time, call, current, in_context};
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
pub extern "C" fn cuGetErrorName(error: CUresult, out: Out<*const c_char>) -> CUresult {
    out.write(CString::new(format!("{error:?}")).unwrap_or_default().into_raw());
    CUDA_SUCCESS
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
pub unsafe extern "C" fn cuDeviceGetName(name: *mut u8, room: i32, device: i32) -> CUresult {
    const NAME: &[u8] = b"stand-in\0";
    call(|driver| {
        require(driver.device(device).is_ok() && room >= NAME.len() as i32, CUDA_ERROR_INVALID_VALUE)?;
        // SAFETY: the caller has that much room.
        unsafe { name.copy_from(NAME.as_ptr(), NAME.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(out: Out<i32>, attribute: CUdevice_attribute, device: i32) -> CUresult {
    let value = match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => 8,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => 0,
        // So few that a small tensor already takes a grid-stride loop round more than once.
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => 2,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => 2048,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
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
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> CUresult {
    call(|driver| driver.device(device).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(out: Out<Handle>) -> CUresult {
    call(|_| put(out, current().unwrap_or(0)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> CUresult {
    let _ = CURRENT.try_with(|stack| stack.borrow_mut().pop());
    if context == 0 { CUDA_SUCCESS } else { cuCtxPushCurrent_v2(context) }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> CUresult {
    call(|driver| {
        driver.contexts.get(context).map_err(|_| CUDA_ERROR_INVALID_CONTEXT)?;
        CURRENT.try_with(|stack| stack.borrow_mut().push(context)).map_err(|_| CUDA_ERROR_DEINITIALIZED)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPopCurrent_v2(out: Option<Out<Handle>>) -> CUresult {
    call(|_| {
        let context = CURRENT.try_with(|stack| stack.borrow_mut().pop()).ok().flatten();
        let context = context.ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
        out.map_or(Ok(()), |out| put(out, context))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(out: Out<i32>) -> CUresult {
    in_context(|driver, context| put(out, driver.contexts.get(context)?.device as i32))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> CUresult {
    in_context(|driver, context| driver.wait_for_context(context))
}
