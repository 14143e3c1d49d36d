//! Tensors in and out of axten. Each format is a feature.
//!
//! | feature | module | format |
//! | --- | --- | --- |
//! | `npy` (default) | `npy` | NumPy's file of one array |
//!
//! Of axten it depends only on the core. Tensors are loaded to the CPU, so a program that does not
//! use the `axten` crate must link that backend itself, with `use axten_backend_cpu as _;`.

#[cfg(feature = "npy")]
mod io;
#[cfg(feature = "npy")]
pub mod npy;
