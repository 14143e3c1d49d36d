//! Strided tensors with run-time dtypes, backends and ops that register at link time, and data
//! movement at the speed of memory.
//!
//! This crate only gathers the others. Start with the [`prelude`].

#![forbid(unsafe_code)]

#[doc(inline)]
pub use axten_backend_cpu as cpu;
#[doc(inline)]
pub use axten_infershape_macros::{facade_kernel as kernel, facade_op as op};
#[cfg(feature = "npy")]
#[doc(inline)]
pub use axten_interop::npy;
pub use axten_tensor_core::*;

/// The built-in ops. Each has an allocating call, an `_into` call and a type for the other forms.
pub mod ops {
    pub use axten_ops_movement::*;
    pub use axten_ops_reduce::*;
    pub use axten_ops_tile::*;
}

/// What most programs need: `use axten::prelude::*;`.
///
/// It has no `Result` or `Error`, so it hides neither the standard ones nor `anyhow`'s.
pub mod prelude {
    pub use crate::ops::{Repeats, SumExt, TileExt, TileGradExt};
    pub use crate::{
        AsTensor, AsTensorMut, Attrs, Cast, Count, DType, Device, Element, Extent, Float, Meta, Op, Output, Scalar,
        Tensor, TensorMut, TensorRef, Value, bf16, f16,
    };
}
