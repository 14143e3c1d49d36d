//! axten's CUDA backend: device memory, streams, the copy engine, and compiling and launching kernels.
//!
//! Linking it registers the backend `cuda`. It depends on the core and the accessors, builds with no
//! CUDA toolkit, and loads the driver and NVRTC when they are first needed. A program that uses none
//! of its items must still name it, or the linker leaves it out: `use axten_backend_cuda as _;`.
//!
//! | to | see |
//! | --- | --- |
//! | choose where work is queued, or call another CUDA library | [`Stream`], [`with_stream`] |
//! | replay many calls with one launch | [`Graph`] |
//! | write a kernel | [`Program`], [`Elementwise`], [`Reduction`] |
//! | limit or free idle memory | [`pool`] |
//!
//! The manual is `docs/cuda.md` in the repository.

mod backend;
mod cache;
mod convert;
mod copy;
mod driver;
mod elementwise;
mod fault;
mod gpu;
mod graph;
mod launch;
mod memory;
mod nest;
mod nvrtc;
mod order;
pub mod pool;
mod program;
mod reduce;
mod stream;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use driver::device_count;
pub use elementwise::Elementwise;
pub use fault::IndexFault;
pub use graph::Graph;
pub use launch::{Argument, ByValue, Grid};
pub use nvrtc::library_paths;
pub use order::Access;
pub use program::{Instance, Parameter, Program, Source};
pub use reduce::Reduction;
pub use stream::{RawStream, Stream, with_stream};

/// What tests and the macros' expansions use. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::cache::compile_cached;
    pub use crate::nvrtc::version as nvrtc_version;
    pub use crate::program::{Listed, listed_instances};
}

/// Each lock here guards a list that is whole between any two statements, so a panic spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
