//! Functions of one operand.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, OperandMeta, Result};

use crate::rules::{Domain, alike};

/// `-x`.
#[op(method, compact)]
pub fn neg(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::NUMBERS)
}

/// The absolute value. That of the lowest signed integer wraps to itself.
#[op(method, compact)]
pub fn abs(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::REALS)
}

/// The square root.
///
/// ```
/// use axten_ops_math::SqrtExt;
/// use axten_tensor_core::Tensor;
///
/// assert_eq!(Tensor::from_vec(vec![4.0f32, 9.0], [2])?.sqrt()?.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn sqrt(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// e to the power `x`.
#[op(method, compact)]
pub fn exp(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The natural logarithm.
#[op(method, compact)]
pub fn log(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The hyperbolic tangent.
#[op(method, compact)]
pub fn tanh(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The sine, of radians.
#[op(method, compact)]
pub fn sin(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The cosine, of radians.
#[op(method, compact)]
pub fn cos(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The error function.
#[op(method, compact)]
pub fn erf(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

/// The logistic function, `1 / (1 + exp(-x))`.
#[op(method, compact)]
pub fn sigmoid(x: OperandMeta<'_>) -> Result<Meta> {
    alike(&[x], Domain::FLOATS)
}

#[cfg(feature = "cpu")]
pub(crate) mod cpu {
    use super::*;
    use crate::cpu::*;

    #[kernel(op = neg, backend = "cpu")]
    fn neg_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            bits<T> => map(inputs, out, T::wrapping_neg),
            float | complex<T> => map(inputs, out, |x: T| -x),
        }
    }

    #[kernel(op = abs, backend = "cpu")]
    fn abs_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            signed<T> => map(inputs, out, T::wrapping_abs),
            float<T> => map(inputs, out, T::abs),
            unsigned<T> => map(inputs, out, |x: T| x),
        }
    }

    #[kernel(op = sqrt, backend = "cpu")]
    pub(crate) fn sqrt_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, T::sqrt),
        }
    }

    #[kernel(op = exp, backend = "cpu")]
    fn exp_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, #[inline(always)] |x: T| math::exp(x)),
        }
    }

    #[kernel(op = log, backend = "cpu")]
    fn log_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, #[inline(always)] |x: T| math::log(x)),
        }
    }

    #[kernel(op = tanh, backend = "cpu")]
    fn tanh_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, #[inline(always)] |x: T| math::tanh(x)),
        }
    }

    #[kernel(op = sin, backend = "cpu")]
    fn sin_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => {
                map_with_cost(POLYNOMIAL, inputs, out, usually(math::is_small_angle, #[inline(always)] |x: T| math::sin(x)))
            },
        }
    }

    #[kernel(op = cos, backend = "cpu")]
    fn cos_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => {
                map_with_cost(POLYNOMIAL, inputs, out, usually(math::is_small_angle, #[inline(always)] |x: T| math::cos(x)))
            },
        }
    }

    #[kernel(op = erf, backend = "cpu")]
    fn erf_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, #[inline(always)] |x: T| math::erf(x)),
        }
    }

    #[kernel(op = sigmoid, backend = "cpu")]
    fn sigmoid_on_cpu(x: Operand<'_>, out: Output<'_>) -> Result<()> {
        by_dtype! { inputs = [x];
            float<T> => map_with_cost(POLYNOMIAL, inputs, out, #[inline(always)] |x: T| math::sigmoid(x)),
        }
    }
}
