//! The CUDA backend. Each test says so if it is skipped for want of NVRTC or of a device.

mod compiler;
mod copies;
mod elementwise;
mod kernels;
mod large;
mod missing;
mod streams;

use axten_backend_cpu as _;
use axten_ops_math as _;
use axten_ops_movement as _;
use axten_tensor_core::{Device, Result};

/// What a test needs, or `None`. With `AXTEN_REQUIRE_CUDA` set, its absence is a failure.
fn needed<T>(found: Result<T>) -> Option<T> {
    let skip = |error: &_| {
        assert!(std::env::var_os("AXTEN_REQUIRE_CUDA").is_none(), "{error}");
        println!("skipped: {error}");
    };
    found.inspect_err(skip).ok()
}

fn gpu() -> Option<Device> {
    needed("cuda:0".parse())
}
