//! Arithmetic: elementwise ops, [`softmax`] and matrix products.
//!
//! Each elementwise op has a function, a method, an `_into` form and, where it keeps the dtype, a form
//! [in place](MathInPlaceExt). Linking this crate also makes `+ - * /` work on tensors.
//!
//! ```
//! use axten_ops_math::methods::*;
//! use axten_tensor_core::Tensor;
//!
//! let mut x = Tensor::from_vec(vec![1.0f32, -2.0, 3.0, -4.0], [2, 2])?;
//! let bias = Tensor::from_vec(vec![1.0f32, 3.0], [2])?;
//! assert_eq!((&x + &bias)?.maximum(0)?.to_vec::<f32>()?, [2.0, 1.0, 4.0, 0.0]);
//! x.mul_in_place(0.5)?;
//! assert_eq!((1.0 - &x)?.to_vec::<f32>()?, [0.5, 2.0, -0.5, 3.0]);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! # Operands
//!
//! - An operand is a tensor with any strides, or a number. Tensors [`broadcast`] as in NumPy, and have one dtype.
//! - A number takes the tensors' dtype. A fraction beside integers, or an integer out of their range, is an error.
//! - Integers wrap. Floats narrower than `f32` are computed in `f32`, and rounded once.
//!
//! It depends on the core and the macros. The feature `cpu`, which is on by default, adds the CPU kernels, which
//! stand on the elementwise loop of `axten-backend-cpu`. The feature `cuda` adds those for `axten-backend-cuda`.

mod arithmetic;
mod compare;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod in_place;
mod logic;
mod rules;
mod select;
mod softmax;
mod unary;

pub use arithmetic::*;
pub use compare::*;
pub use in_place::MathInPlaceExt;
pub use logic::*;
pub use rules::broadcast;
pub use select::*;
pub use softmax::*;
pub use unary::*;

/// The traits that make these ops methods of tensors.
pub mod methods {
    pub use crate::{
        AbsExt, AddExt, ClampExt, CosExt, DivExt, EqualExt, ErfExt, ExpExt, GreaterEqualExt, GreaterExt, LessEqualExt,
        LessExt, LogExt, LogicalAndExt, LogicalNotExt, LogicalOrExt, LogicalXorExt, MathInPlaceExt, MatmulExt,
        MaximumExt, MinimumExt, MulExt, NegExt, NotEqualExt, PowExt, SigmoidExt, SinExt, SoftmaxExt, SqrtExt, SubExt,
        TanhExt, WhereCondExt,
    };
}

mod matmul;

pub use matmul::*;
