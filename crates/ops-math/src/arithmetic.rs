//! Arithmetic on two operands.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, OperandMeta, Result};

use crate::rules::{Domain, alike};

/// `a + b`.
///
/// ```
/// use axten_ops_math::AddExt;
/// use axten_tensor_core::Tensor;
///
/// let (column, row) = (Tensor::from_vec(vec![10, 20], [2, 1])?, Tensor::from_vec(vec![1, 2], [2])?);
/// assert_eq!(column.add(&row)?.to_vec::<i32>()?, [11, 12, 21, 22]);
/// assert_eq!((&row + 1)?.to_vec::<i32>()?, [2, 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn add(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::NUMBERS)
}

/// `a - b`.
#[op(method, compact)]
pub fn sub(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::NUMBERS)
}

/// `a * b`.
#[op(method, compact)]
pub fn mul(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::NUMBERS)
}

/// `a / b`.
///
/// Integers divide as by NumPy's `//`: the quotient is rounded down, unlike Rust's, and is 0 where `b` is 0.
///
/// ```
/// use axten_ops_math::DivExt;
/// use axten_tensor_core::Tensor;
///
/// let (a, b) = (Tensor::from_vec(vec![7, -7, 7], [3])?, Tensor::from_vec(vec![2, 2, 0], [3])?);
/// assert_eq!(a.div(&b)?.to_vec::<i32>()?, [3, -4, 0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn div(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::NUMBERS)
}

/// `a` to the power `b`.
///
/// An integer to a negative power is 0, unless it is 1 or -1, as in PyTorch. The number 0.5 as `b` gives
/// [`sqrt`](crate::sqrt), as in NumPy and PyTorch, which differs at -0 and at -inf.
///
/// ```
/// use axten_ops_math::PowExt;
/// use axten_tensor_core::Tensor;
///
/// assert_eq!(Tensor::from_vec(vec![2, -3], [2])?.pow(3)?.to_vec::<i32>()?, [8, -27]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn pow(a: OperandMeta<'_>, b: OperandMeta<'_>) -> Result<Meta> {
    alike(&[a, b], Domain::REALS)
}

#[cfg(feature = "cpu")]
mod cpu {
    use super::*;
    use crate::cpu::*;
    use crate::rules::{Usual, usual_power};

    #[kernel(op = add, backend = "cpu")]
    fn add_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            bits<T> => map(inputs, out, |a: T, b: T| a.wrapping_add(b)),
            half<T> => map(inputs, out, on_halves(|a, b| a + b)),
            brain<T> => map(inputs, out, |a: T, b: T| narrowed(widened(a) + widened(b))),
            float | complex<T> => map(inputs, out, |a: T, b: T| a + b),
        }
    }

    #[kernel(op = sub, backend = "cpu")]
    fn sub_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            bits<T> => map(inputs, out, |a: T, b: T| a.wrapping_sub(b)),
            half<T> => map(inputs, out, on_halves(|a, b| a - b)),
            brain<T> => map(inputs, out, |a: T, b: T| narrowed(widened(a) - widened(b))),
            float | complex<T> => map(inputs, out, |a: T, b: T| a - b),
        }
    }

    #[kernel(op = mul, backend = "cpu")]
    fn mul_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            bits<T> => map(inputs, out, |a: T, b: T| a.wrapping_mul(b)),
            half<T> => map(inputs, out, on_halves(|a, b| a * b)),
            brain<T> => map(inputs, out, |a: T, b: T| narrowed(widened(a) * widened(b))),
            float | complex<T> => map(inputs, out, |a: T, b: T| a * b),
        }
    }

    #[kernel(op = div, backend = "cpu")]
    fn div_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [a, b];
            float<T> => map(inputs, out, |a: T, b: T| a / b),
            complex<T> => map(inputs, out, complex_quotient),
            narrow<T> => map_with_cost(POLYNOMIAL, inputs, out, narrow_quotient),
            wide_signed<T> => map_with_cost(CALL, inputs, out, floor_quotient),
            wide_unsigned<T> => map_with_cost(CALL, inputs, out, |a: T, b: T| a.checked_div(b).unwrap_or(0)),
        }
    }

    /// `to_f32` spends as many instructions again on making NaN quiet, which arithmetic does anyway.
    #[inline(always)]
    fn widened(x: bf16) -> f32 {
        f32::from_bits(u32::from(x.to_bits()) << 16)
    }

    /// Rounds to nearest even. Arithmetic on [`widened`] values gives a NaN whose low half is 0, so that needs no test.
    #[inline(always)]
    fn narrowed(x: f32) -> bf16 {
        let bits = x.to_bits();
        bf16::from_bits((bits.wrapping_add(0x7fff + (bits >> 16 & 1)) >> 16) as u16)
    }

    /// Processors divide vectors of floats only. An `f64` is exact enough that rounding it down gives the quotient.
    #[inline(always)]
    fn narrow_quotient(a: i32, b: i32) -> i32 {
        /// The lowest bits of this plus a whole number are that number, wrapped.
        const OFFSET: f64 = (3u64 << 51) as f64;
        let quotient = ((f64::from(a) / f64::from(b)).floor() + OFFSET).to_bits() as i32;
        if b == 0 { 0 } else { quotient }
    }

    #[inline(always)]
    fn floor_quotient(a: i64, b: i64) -> i64 {
        if b == 0 {
            return 0;
        }
        let (quotient, rest) = (a.wrapping_div(b), a.wrapping_rem(b));
        quotient - i64::from(rest != 0 && (rest < 0) != (b < 0))
    }

    /// Smith's method, which does not square `b`, and so overflows only if the quotient does.
    fn complex_quotient(a: Complex<f64>, b: Complex<f64>) -> Complex<f64> {
        if b.re == 0.0 && b.im == 0.0 {
            return a / 0.0;
        }
        let turn =
            if b.re.abs() >= b.im.abs() { Complex::new(1.0, -b.im / b.re) } else { Complex::new(b.re / b.im, -1.0) };
        a * turn / (b * turn).re
    }

    #[kernel(op = pow, backend = "cpu")]
    fn pow_on_cpu(a: Operand<'_>, b: Operand<'_>, out: Output<'_>) -> Result<()> {
        match usual_power(a, b) {
            Some(Usual::Square) => return mul_on_cpu(a, a, out),
            Some(Usual::Root) => return crate::unary::cpu::sqrt_on_cpu(a, out),
            Some(Usual::Reciprocal) => return div_on_cpu(1.into(), a, out),
            None => {}
        }
        by_dtype! { inputs = [a, b];
            float<T> => map_with_cost(CALL, inputs, out, T::powf),
            wide_unsigned<T> => map_with_cost(CALL, inputs, out, wrapping_power),
            wide_signed<T> => map_with_cost(CALL, inputs, out, |a: T, b: T| {
                if b < 0 && a.unsigned_abs() != 1 { 0 } else { wrapping_power(a as u64, b as u64) as T }
            }),
        }
    }

    fn wrapping_power(mut base: u64, mut power: u64) -> u64 {
        let mut result = 1u64;
        while power > 0 {
            result = result.wrapping_mul(if power & 1 == 1 { base } else { 1 });
            (base, power) = (base.wrapping_mul(base), power >> 1);
        }
        result
    }
}
