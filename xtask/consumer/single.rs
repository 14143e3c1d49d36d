//! The program, on the single crates.

mod program;

// A crate that no source names is not linked, and so never registers.
use axten_backend_cpu as _;
use axten_infershape_macros::{kernel, op};
use axten_ops_tile::{TileExt, TileGradExt};
use axten_tensor_core::{Attrs, Device, Meta, Op, Result, Tensor, TensorMut, TensorRef};
use program::main;
