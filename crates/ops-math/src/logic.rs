//! Logic. As in NumPy, an element of any dtype is true if it is not zero.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, OperandMeta, Result};

use crate::rules::{Domain, truths};

/// Whether both `a` and `b` are true.
///
/// ```
/// use axten_ops_math::LogicalAndExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![true, true, false], [3])?;
/// assert_eq!(x.logical_and(x.flip([0])?)?.to_vec::<bool>()?, [false, true, false]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn logical_and(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ANY)
}

/// Whether `a` or `b` is true.
#[op(method, compact)]
pub fn logical_or(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ANY)
}

/// Whether exactly one of `a` and `b` is true.
#[op(method, compact)]
pub fn logical_xor(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    truths(&[a, b], Domain::ANY)
}

/// Whether `x` is false.
#[op(method, compact)]
pub fn logical_not(x: OperandMeta<'_>) -> Result<Meta> {
    truths(&[x], Domain::ANY)
}

#[cfg(feature = "cpu")]
mod cpu {
    use super::*;
    use crate::cpu::*;

    #[kernel(op = logical_and, backend = "cpu")]
    fn logical_and_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        let mut inputs = [a, b];
        prepare(&mut inputs);
        map(inputs, out, |a: bool, b: bool| a & b)
    }

    #[kernel(op = logical_or, backend = "cpu")]
    fn logical_or_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        let mut inputs = [a, b];
        prepare(&mut inputs);
        map(inputs, out, |a: bool, b: bool| a | b)
    }

    #[kernel(op = logical_xor, backend = "cpu")]
    fn logical_xor_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        let mut inputs = [a, b];
        prepare(&mut inputs);
        map(inputs, out, |a: bool, b: bool| a ^ b)
    }

    #[kernel(op = logical_not, backend = "cpu")]
    fn logical_not_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        map([x], out, |x: bool| !x)
    }
}
