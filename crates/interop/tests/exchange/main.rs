//! Memory shared with other libraries.

mod arrays;
mod dlpack_cpu;
mod dlpack_streams;
mod producer;

use axten_backend_cpu as _;
