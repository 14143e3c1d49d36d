//! NVRTC. Its cubin is a shared library for the host.

use std::ffi::{CString, c_char};

use cudarc::nvrtc::sys::nvrtcResult::{self, *};

use super::{Out, string};
use crate::compiler::{Compiled, compile};

pub struct Program {
    name: String,
    files: Vec<(String, String)>,
    compiled: Compiled,
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcVersion(major: Out<i32>, minor: Out<i32>) -> nvrtcResult {
    major.write(13);
    minor.write(0);
    NVRTC_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn nvrtcGetErrorString(error: nvrtcResult) -> *const c_char {
    CString::new(format!("{error:?}")).unwrap_or_default().into_raw()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn nvrtcCreateProgram(
    out: Out<Box<Program>>,
    source: *const c_char,
    name: *const c_char,
    count: i32,
    headers: *const *const c_char,
    names: *const *const c_char,
) -> nvrtcResult {
    // SAFETY: the caller passes C strings, and `count` of them in each list.
    unsafe {
        let name = if name.is_null() { "default_program".into() } else { string(name) };
        let mut files: Vec<_> = strings(names, count).into_iter().zip(strings(headers, count)).collect();
        files.push((name.clone(), string(source)));
        out.write(Box::new(Program { name, files, compiled: Compiled::default() }));
    }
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
    let compiled = compile(&program.name, &program.files, &unsafe { strings(options, count) });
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

/// # Safety
///
/// `list` holds `count` C strings.
unsafe fn strings(list: *const *const c_char, count: i32) -> Vec<String> {
    // SAFETY: the caller promises it.
    (0..count as usize).map(|index| unsafe { string(*list.add(index)) }).collect()
}
