//! Tensors in and out of axten. Each format is a feature, and a module of the same name.
//!
//! | feature | default | what it is |
//! | --- | --- | --- |
//! | `npy` | yes | NumPy's file of one array |
//! | `npz` | yes | NumPy's archive of arrays |
//! | `safetensors` | yes | model weights, in one file or in shards |
//! | `dlpack` | no | memory shared with PyTorch, NumPy, CuPy and others |
//! | `ndarray` | no | views and arrays of the `ndarray` crate |
//!
//! Of axten it depends only on the core. Tensors are loaded to the CPU, so a program that does not
//! use the `axten` crate must link that backend itself, with `use axten_backend_cpu as _;`.

#[cfg(feature = "dlpack")]
pub mod dlpack;
#[cfg(any(feature = "dlpack", feature = "safetensors"))]
mod foreign;
#[cfg(any(feature = "npy", feature = "safetensors"))]
mod io;
#[cfg(feature = "ndarray")]
pub mod ndarray;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "npz")]
pub mod npz;
#[cfg(feature = "safetensors")]
pub mod safetensors;
