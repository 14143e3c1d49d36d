//! Strided tensors with run-time dtypes, backends and ops that register at link time, and data
//! movement at the speed of memory.
//!
//! This crate only gathers the others. Start with the [`prelude`].

#![forbid(unsafe_code)]

#[doc(inline)]
pub use axten_accessor as accessor;
#[doc(inline)]
pub use axten_backend_cpu as cpu;
#[cfg(feature = "cuda")]
#[doc(inline)]
pub use axten_backend_cuda as cuda;
#[doc(inline)]
pub use axten_infershape_macros::{facade_kernel as kernel, facade_op as op};
#[cfg(feature = "dlpack")]
#[doc(inline)]
pub use axten_interop::dlpack;
#[cfg(feature = "ndarray")]
#[doc(inline)]
pub use axten_interop::ndarray;
#[cfg(feature = "npy")]
#[doc(inline)]
pub use axten_interop::npy;
#[cfg(feature = "npz")]
#[doc(inline)]
pub use axten_interop::npz;
#[cfg(feature = "safetensors")]
#[doc(inline)]
pub use axten_interop::safetensors;
pub use axten_tensor_any::{AnyMeta, AnyTensor};
pub use axten_tensor_core::*;

/// The built-in ops. Each has an allocating call, an `_into` call and a type for the other forms.
pub mod ops {
    pub use axten_ops_math::*;
    pub use axten_ops_movement::*;
    pub use axten_ops_reduce::*;
    pub use axten_ops_tile::*;
}

/// What most programs need: `use axten::prelude::*;`.
///
/// It has no `Result` or `Error`, so it hides neither the standard ones nor `anyhow`'s.
pub mod prelude {
    /// `sqrt`, `exp` and the like for [`Float::Wide`], in kernels that are generic over the float types.
    pub use num_traits::Float as _;

    pub use axten_ops_math::methods::*;

    pub use crate::accessor::{
        Accessor, AccessorExt, AccessorMut, AccessorMutExt, IntoAccessor, PackedAccessor, PackedAccessor32,
        PackedAccessor32Mut, PackedAccessor64, PackedAccessor64Mut, PackedAccessorMut, lockstep,
    };
    pub use crate::ops::{AllExt, AnyExt, ArgmaxExt, ArgminExt, MaxExt, MeanExt, MinExt};
    pub use crate::ops::{
        GatherExt, IndexCopyExt, IndexCopyInPlaceExt, IndexSelectExt, PadExt, RepeatInterleaveExt, RollExt, ScatterExt,
        ScatterInPlaceExt, cat, stack,
    };
    pub use crate::ops::{Repeats, SumExt, TileExt, TileGradExt};
    pub use crate::{
        AnyMeta, AnyTensor, AsTensor, AsTensorMut, Attrs, Cast, Count, DType, Device, Element, Extent, Float, Meta, Op,
        Output, Scalar, Tensor, TensorMut, TensorRef, Value, bf16, f16,
    };
}

/// The file is a link to the guide in `docs/`, which `cargo package` replaces with a copy.
#[cfg(doctest)]
#[doc = include_str!("../guides/writing-an-op.md")]
mod writing_an_op {}

#[cfg(doctest)]
#[doc = include_str!("../guides/writing-a-backend.md")]
mod writing_a_backend {}

#[cfg(all(doctest, feature = "cuda"))]
#[doc = include_str!("../guides/cuda.md")]
mod cuda_page {}

#[cfg(doctest)]
#[doc = include_str!("../guides/readme.md")]
mod readme_page {}

#[cfg(doctest)]
#[doc = include_str!("../guides/tensors.md")]
mod tensors_page {}

#[cfg(all(doctest, feature = "safetensors"))]
#[doc = include_str!("../guides/interop.md")]
mod interop_page {}

#[cfg(doctest)]
#[doc = include_str!("../guides/arithmetic.md")]
mod arithmetic_page {}

#[cfg(doctest)]
#[doc = include_str!("../guides/ops.md")]
mod ops_page {}

#[cfg(doctest)]
#[doc = include_str!("../guides/movement.md")]
mod movement_page {}
