//! Ops that give one of their operands.

use axten_infershape_macros::op;
use axten_tensor_core::{DType, Meta, OperandMeta, Result, Scalar, ensure};

use crate::rules::{Domain, alike, broadcast, shared_dtype};

/// The smaller of `a` and `b`, or NaN if either is.
#[op(method, compact)]
pub fn minimum(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::ORDERED)
}

/// The larger of `a` and `b`, or NaN if either is.
///
/// ```
/// use axten_ops_math::MaximumExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![-1.0f32, 2.0], [2])?;
/// assert_eq!(x.maximum(0)?.to_vec::<f32>()?, [0.0, 2.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn maximum(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::ORDERED)
}

/// `x` kept from `min` to `max`: `minimum(maximum(x, min), max)`.
///
/// ```
/// use axten_ops_math::ClampExt;
/// use axten_tensor_core::Tensor;
///
/// assert_eq!(Tensor::from_vec(vec![-5, 1, 9], [3])?.clamp(0, 6)?.to_vec::<i32>()?, [0, 1, 6]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn clamp(x: OperandMeta<'_>, min: OperandMeta<'_>, max: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x, min, max], Domain::ORDERED)
}

/// `a` where `condition` is true, and `b` elsewhere. Its registered name is `where`, which Rust reserves.
///
/// `condition` is `bool`. One of `a` and `b` must be a tensor, which gives the dtype.
///
/// ```
/// use axten_ops_math::WhereCondExt;
/// use axten_tensor_core::Tensor;
///
/// let (mask, scores) = (Tensor::from_vec(vec![true, false], [2])?, Tensor::from_vec(vec![1.0f32, 2.0], [2])?);
/// assert_eq!(mask.where_cond(&scores, f32::NEG_INFINITY)?.to_vec::<f32>()?, [1.0, f32::NEG_INFINITY]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact, name = "where", dispatch = a)]
pub fn where_cond(condition: OperandMeta<'_>, a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    match condition {
        OperandMeta::Tensor(meta) => {
            ensure!(meta.dtype() == DType::Bool, DType, "the condition must be bool, got {meta}")
        }
        OperandMeta::Scalar(value) => {
            ensure!(matches!(value, Scalar::Bool(_)), DType, "the condition must be bool, got {value}")
        }
    }
    broadcast(&[condition, a, b], shared_dtype(&[a, b], Domain::ANY)?)
}

#[cfg(feature = "cpu")]
mod cpu {
    use super::*;
    use crate::cpu::*;

    /// `b` if it is NaN or beats `a`. Nothing beats an `a` that is NaN.
    #[inline(always)]
    fn pick<T: PartialOrd>(a: T, b: T, beats: fn(&T, &T) -> bool) -> T {
        #[allow(clippy::eq_op, reason = "it is the test for NaN in any type")]
        if beats(&b, &a) | (b != b) { b } else { a }
    }

    #[kernel(op = minimum, backend = "cpu")]
    fn minimum_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            signed | unsigned | float<T> => map(inputs, out, |a: T, b: T| pick(a, b, T::lt)),
        }
    }

    #[kernel(op = maximum, backend = "cpu")]
    fn maximum_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            signed | unsigned | float<T> => map(inputs, out, |a: T, b: T| pick(a, b, T::gt)),
        }
    }

    #[kernel(op = clamp, backend = "cpu")]
    fn clamp_on_cpu(x: Operand<'_>, min: Operand<'_>, max: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x, min, max];
            signed | unsigned | float<T> => map(inputs, out, |x: T, min: T, max: T| pick(pick(x, min, T::gt), max, T::lt)),
        }
    }

    #[kernel(op = where_cond, backend = "cpu")]
    fn where_cond_on_cpu(condition: Operand<'_>, a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { choices = [a, b];
            bits | float | complex<T> => {
                map([condition, choices[0], choices[1]], out, |condition: bool, a: T, b: T| if condition { a } else { b })
            },
        }
    }
}
