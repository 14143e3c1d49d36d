//! Modules and their kernels.

use std::ffi::c_char;
use std::iter::zip;
use std::sync::Arc;

use cudarc::driver::sys::CUresult::{self, *};

use super::{Out, put, string};
use crate::driver::{Handle, call, in_context};
use crate::grid::{Launch, volume};
use crate::module::{self, Parameter};
use crate::require;

const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_THREADS: usize = 1024;
const MAX_PARAMETER_BYTES: usize = 4096;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadData(out: Out<Handle>, image: *const u8) -> CUresult {
    // SAFETY: the caller passes what NVRTC gave it.
    in_context(|driver, context| put(out, driver.modules.insert((context, unsafe { module::load(image) }?))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(module: Handle) -> CUresult {
    call(|driver| driver.modules.remove(module).map(drop))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(out: Out<Handle>, module: Handle, name: *const c_char) -> CUresult {
    in_context(|driver, _| {
        let (context, library) = *driver.modules.get(module)?;
        // SAFETY: the caller passes a C string.
        put(out, driver.kernels.insert(module::find(library, &unsafe { string(name) }, context)?))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    kernel: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared_bytes: u32,
    stream: Handle,
    parameters: *const *const u8,
    extra: usize,
) -> CUresult {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    in_context(|driver, context| {
        let stream = driver.resolve_own(context, stream)?;
        let kernel = driver.kernels.get(kernel)?.clone();
        let within = |extents, limits| zip(extents, limits).all(|(extent, limit)| (1..=limit).contains(&extent));
        require(kernel.context == context, CUDA_ERROR_INVALID_HANDLE)?;
        require(within(grid, MAX_GRID) && within(block, MAX_BLOCK), CUDA_ERROR_INVALID_VALUE)?;
        require(volume(block) <= kernel.max_threads.min(MAX_THREADS), CUDA_ERROR_INVALID_VALUE)?;
        require(kernel.sizes.iter().sum::<usize>() <= MAX_PARAMETER_BYTES, CUDA_ERROR_INVALID_VALUE)?;
        require(dynamic_shared_bytes == 0 && extra == 0, CUDA_ERROR_NOT_SUPPORTED)?;

        // SAFETY: the caller points to a value for each of the kernel's parameters.
        let copy = |(index, &size)| unsafe { Parameter::copy(*parameters.add(index), size) };
        let launch = Launch { parameters: kernel.sizes.iter().enumerate().map(copy).collect(), kernel, grid, block };
        driver.enqueue(stream, Arc::new(move |memory| launch.run(memory)))
    })
}
