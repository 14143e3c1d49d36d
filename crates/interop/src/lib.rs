//! Tensors in and out of axten. Each format is a feature.
//!
//! | feature | module | format |
//! | --- | --- | --- |
//! | `npy` (default) | `npy` | NumPy's file of one array |
//!
//! Of axten it depends only on the core. Tensors are loaded to the CPU, so a program that does not
//! use the `axten` crate must link that backend itself, with `use axten_backend_cpu as _;`.

#[cfg(feature = "_files")]
mod io;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "safetensors")]
pub mod safetensors;

/// Whether every byte is 0 or 1. It never stops early, which lets it use vectors.
#[cfg(feature = "safetensors")]
fn are_bools(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |seen, byte| seen | byte) <= 1
}
