//! Ops that move data or only look at it differently: the views and [`cast`].
//!
//! Tensors have these as methods. As ops they can also be called by name, inferred without data and
//! written to a destination.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_ops_movement as _};
//! use axten_tensor_core::{Attrs, DType, Meta, Op, Tensor};
//!
//! let (permute, attrs) = (Op::find("permute")?, Attrs::new().with("axes", [2, 0, 1]));
//!
//! let image = Tensor::zeros([4, 5, 3], DType::U8)?;
//! let planes: Tensor = permute.call(&[&image], &attrs)?.remove(0).downcast()?;
//! assert!(planes.shares_storage(&image));
//!
//! let inferred = permute.infer(&[&Meta::from_signed([-1, -1, 3], DType::U8)?], &attrs)?;
//! assert_eq!(inferred[0].tensor()?.to_signed(), [3, -1, -1]);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! It depends on the core and the macros. Its ops run on every backend with no kernel of that backend's.

mod cast;
mod views;

pub use cast::{CastOp, ContiguousOp, cast, cast_into, contiguous, contiguous_into};
pub use views::*;
