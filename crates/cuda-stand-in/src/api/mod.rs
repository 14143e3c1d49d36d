//! The exported symbols, by their names in the real libraries.
//!
//! A handle or a device address is a `usize`, and a pointer to one value is a reference. A function
//! is `unsafe` if it takes other host memory, which must be as NVIDIA's documentation says.

#![allow(non_snake_case, clippy::too_many_arguments)]

pub mod cublas;
pub mod device;
pub mod launch;
pub mod nvrtc;
pub mod stream;
pub mod transfer;

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

use crate::Result;

/// Where a call puts a result.
pub type Out<'a, T> = &'a mut MaybeUninit<T>;

fn put<T, E>(out: Out<T>, value: T) -> Result<(), E> {
    out.write(value);
    Ok(())
}

/// # Safety
///
/// `text` is a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: the caller promises it.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into()
}
