//! Comparisons. NaN is unequal to everything, and neither less nor greater; -0 equals 0.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, OperandMeta, Result};

use crate::rules::{Domain, truths};

/// Whether `a == b`.
#[op(method, compact)]
pub fn equal(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ANY)
}

/// Whether `a != b`.
#[op(method, compact)]
pub fn not_equal(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ANY)
}

/// Whether `a < b`.
///
/// ```
/// use axten_ops_math::LessExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1.0, 2.0, f32::NAN], [3])?;
/// assert_eq!(x.less(1.5)?.to_vec::<bool>()?, [true, false, false]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn less(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ORDERED)
}

/// Whether `a <= b`.
#[op(method, compact)]
pub fn less_equal(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ORDERED)
}

/// Whether `a > b`.
#[op(method, compact)]
pub fn greater(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ORDERED)
}

/// Whether `a >= b`.
#[op(method, compact)]
pub fn greater_equal(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ORDERED)
}

#[cfg(feature = "cpu")]
mod cpu {
    use super::*;
    use crate::cpu::*;

    #[kernel(op = equal, backend = "cpu")]
    fn equal_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            bits | float | complex<T> => map(inputs, out, |a: T, b: T| a == b),
        }
    }

    #[kernel(op = not_equal, backend = "cpu")]
    fn not_equal_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            bits | float | complex<T> => map(inputs, out, |a: T, b: T| a != b),
        }
    }

    #[kernel(op = less, backend = "cpu")]
    fn less_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            signed | unsigned | float<T> => map(inputs, out, |a: T, b: T| a < b),
        }
    }

    #[kernel(op = less_equal, backend = "cpu")]
    fn less_equal_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            signed | unsigned | float<T> => map(inputs, out, |a: T, b: T| a <= b),
        }
    }

    #[kernel(op = greater, backend = "cpu")]
    fn greater_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        less_on_cpu(b, a, out)
    }

    #[kernel(op = greater_equal, backend = "cpu")]
    fn greater_equal_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        less_equal_on_cpu(b, a, out)
    }
}
