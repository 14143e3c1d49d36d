//! NVRTC. Its cubin is a shared library for the host.

use std::ffi::c_char;

use cudarc::nvrtc::sys::nvrtcResult::{self, *};

use super::{Out, string};
use crate::compiler::{Compiled, compile};

pub struct Program {
    name: String,
    source: String,
    compiled: Compiled,
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcVersion(major: Out<i32>, minor: Out<i32>) -> nvrtcResult {
    major.write(13);
    minor.write(0);
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcCreateProgram(
    out: Out<Box<Program>>,
    source: *const c_char,
    name: *const c_char,
    header_count: i32,
    _headers: usize,
    _header_names: usize,
) -> nvrtcResult {
    if name.is_null() || header_count != 0 {
        return NVRTC_ERROR_INVALID_INPUT;
    }
    // SAFETY: the caller passes C strings.
    let (name, source) = unsafe { (string(name), string(source)) };
    out.write(Box::new(Program { name, source, compiled: Compiled::default() }));
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcDestroyProgram(program: &mut Option<Box<Program>>) -> nvrtcResult {
    program.take().map_or(NVRTC_ERROR_INVALID_PROGRAM, |_| NVRTC_SUCCESS)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcCompileProgram(
    program: &mut Program,
    count: i32,
    options: *const *const c_char,
) -> nvrtcResult {
    // SAFETY: the caller passes `count` C strings.
    let mut options = (0..count as usize).map(|index| unsafe { string(*options.add(index)) });
    if !options.all(|option| {
        matches!(&*option, "--std=c++17" | "--device-as-default-execution-space")
            || option.starts_with("--gpu-architecture=sm_")
    }) {
        return NVRTC_ERROR_INVALID_OPTION;
    }
    let compiled = compile(&program.name, &program.source);
    let failure = |error| Compiled { log: format!("the stand-in could not run g++: {error}"), image: None };
    program.compiled = compiled.unwrap_or_else(failure);
    program.compiled.log.push('\0');
    if program.compiled.image.is_some() { NVRTC_SUCCESS } else { NVRTC_ERROR_COMPILATION }
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcGetProgramLogSize(program: &Program, out: Out<usize>) -> nvrtcResult {
    out.write(program.compiled.log.len());
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcGetProgramLog(program: &Program, out: *mut u8) -> nvrtcResult {
    // SAFETY: the caller has room for the size that it was told.
    unsafe { out.copy_from(program.compiled.log.as_ptr(), program.compiled.log.len()) };
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcGetCUBINSize(program: &Program, out: Out<usize>) -> nvrtcResult {
    let Some(image) = &program.compiled.image else { return NVRTC_ERROR_INVALID_PROGRAM };
    out.write(image.len());
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcGetCUBIN(program: &Program, out: *mut u8) -> nvrtcResult {
    let Some(image) = &program.compiled.image else { return NVRTC_ERROR_INVALID_PROGRAM };
    // SAFETY: the caller has room for the size that it was told.
    unsafe { out.copy_from(image.as_ptr(), image.len()) };
    NVRTC_SUCCESS
}
