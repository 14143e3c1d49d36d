//! A CUDA driver and NVRTC that run on the host, for tests only.
//!
//! `cargo xtask stand-in COMMAND` links this one library under the names of both, and puts
//! them on the loader's path. It depends on none of axten's crates, and takes only the names of
//! error codes and attributes from cudarc. It needs Linux and `g++`.
//!
//! It is stricter than a GPU wherever a GPU would let a fault pass by luck:
//!
//! - Device memory starts as garbage, and the host gets a segmentation fault if it touches any.
//! - Each access of a kernel is checked to the byte, and for its alignment.
//! - Work runs only when something waits for it, so a missing wait gives a wrong result.
//! - Every thread of a block must reach the same barrier.
//!
//! It has two devices, of which `CUDA_VISIBLE_DEVICES` can hide one or both. Each has 256 MiB, or
//! `STAND_IN_MEMORY_MIB`. Another library is a module of `api`, as cuBLAS is, whose calls
//! enqueue their work as `api::transfer` does, and one more link.

#![cfg(target_os = "linux")]

mod api;
mod capture;
mod compiler;
mod driver;
mod grid;
mod memory;
mod module;
mod stream;
#[cfg(test)]
mod tests;

use cudarc::driver::sys::CUresult;

type Result<T = (), E = CUresult> = std::result::Result<T, E>;

/// Fails with `code` unless a condition holds.
fn require(condition: bool, code: CUresult) -> Result {
    if condition { Ok(()) } else { Err(code) }
}

/// Why work on a device stopped. As on a GPU, its context is of no more use.
struct Fault {
    code: CUresult,
    reason: String,
}
