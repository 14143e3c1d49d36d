//! Sum.

use axten_infershape_macros::op;
use axten_tensor_core::{DType, DTypeClass, Meta, Result};

use crate::reduced;

/// Adds up `x` over `axes`, as NumPy's `sum`.
///
/// Pass `..` for all axes; the empty list sums over none. With `keepdims` the summed axes stay, with
/// extent 1. The sum of no elements is 0.
///
/// | `x` | result |
/// | --- | --- |
/// | `bool`, signed integers | `i64`, which wraps |
/// | unsigned integers | `u64`, which wraps |
/// | fp8, `f16`, `bf16` | the same dtype, added in `f32` and rounded once |
/// | `f32`, `f64`, complex | the same dtype |
///
/// On the CPU, long sums are added pairwise along every axis, and the bits of the result depend on
/// neither the number of threads nor the vector instructions.
///
/// ```
/// use axten_ops_reduce::SumExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::arange(6, DType::F32)?.reshape([2, 3])?;
/// assert_eq!(x.sum([0], false)?.to_vec::<f32>()?, [3.0, 5.0, 7.0]);
/// assert_eq!(x.sum([-1], true)?.shape(), [2, 1]);
/// assert_eq!(x.sum(.., false)?.item::<f32>()?, 15.0);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn sum(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    reduced(x, axes, keepdims, SumOp::dtype(x.dtype()))
}

impl SumOp {
    /// The dtype of a sum of elements of `dtype`.
    #[inline]
    pub const fn dtype(dtype: DType) -> DType {
        match dtype.class() {
            DTypeClass::Bool | DTypeClass::Signed => DType::I64,
            DTypeClass::Unsigned => DType::U64,
            DTypeClass::Float | DTypeClass::Complex => dtype,
        }
    }
}

#[cfg(feature = "cpu")]
mod cpu {
    use axten_backend_cpu::reduce::{Reducer, reduce};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Complex, DType, Element, Output, Result, TensorRef};

    use super::SumOp;

    #[kernel(op = sum, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        // SAFETY: `reduce` writes every element.
        let out = unsafe { out.uninit()? };
        match out.dtype() {
            DType::I64 => reduce(&Sum::new(i64::wrapping_add), x, axes, out),
            DType::U64 => reduce(&Sum::new(u64::wrapping_add), x, axes, out),
            DType::F64 => reduce(&Sum::new(|a: f64, b| a + b), x, axes, out),
            DType::Complex64 => reduce(&Sum::new(|a: Complex<f32>, b| a + b), x, axes, out),
            DType::Complex128 => reduce(&Sum::new(|a: Complex<f64>, b| a + b), x, axes, out),
            _ => reduce(&Sum::new(|a: f32, b| a + b), x, axes, out),
        }
    }

    struct Sum<T, F> {
        add: F,
        element: std::marker::PhantomData<T>,
    }

    impl<T, F: Fn(T, T) -> T> Sum<T, F> {
        fn new(add: F) -> Self {
            Self { add, element: std::marker::PhantomData }
        }
    }

    impl<T: Element, F: Fn(T, T) -> T + Sync> Reducer for Sum<T, F> {
        type In = T;
        type Acc = T;
        type Out = T;

        fn empty(&self) -> T {
            T::default()
        }

        #[inline(always)]
        fn lift(&self, value: T) -> T {
            value
        }

        #[inline(always)]
        fn combine(&self, a: T, b: T) -> T {
            (self.add)(a, b)
        }

        /// NumPy's sums start from 0, so none is -0.
        #[inline(always)]
        fn finish(&self, total: T) -> T {
            (self.add)(total, T::default())
        }
    }
}
