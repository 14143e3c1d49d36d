//! Mean.

use axten_infershape_macros::op;
use axten_tensor_core::{DType, DTypeClass, Meta, Result};

use crate::reduced;

/// The average of `x` over `axes`, as NumPy's `mean`.
///
/// `axes` and `keepdims` are as for [`sum`](crate::sum), and so is the way of adding. Floats and
/// complex numbers keep their dtype, and narrow floats are added and divided in `f32`. Integers and
/// `bool` give `f64`. The mean of no elements is NaN.
///
/// ```
/// use axten_ops_reduce::MeanExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1u8, 2, 250, 255], [2, 2])?;
/// assert_eq!(x.mean([-1], false)?.to_vec::<f64>()?, [1.5, 252.5]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn mean(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    let dtype = match x.dtype().class() {
        DTypeClass::Bool | DTypeClass::Signed | DTypeClass::Unsigned => DType::F64,
        DTypeClass::Float | DTypeClass::Complex => x.dtype(),
    };
    reduced(x, axes, keepdims, dtype)
}

#[cfg(feature = "cpu")]
mod cpu {
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef};

    use super::MeanOp;

    #[kernel(op = mean, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::total(x, axes, crate::axes::count(x, out.meta())?, out)
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use axten_backend_cuda::{Reduction, list_instances, source};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{DType, Output, Result, TensorRef};

    use super::MeanOp;

    static MEAN: Reduction = Reduction::new(source! { r#"
        template <class F> __device__ inline F over(F total, i64 count) { return total / F(count); }
        template <class F> __device__ inline Complex<F> over(Complex<F> total, i64 count) {
            return {over(total.re, count), over(total.im, count)};
        }

        struct Reducer {
            using Acc = Wide<Out>;
            __device__ static Acc empty() { return {}; }
            __device__ static Acc lift(T value, i64) { return cast<Acc>(value); }
            __device__ static Acc combine(Acc a, Acc b) { return a + b; }
            __device__ static Acc finish(Acc total, i64 count) { return over(total, count); }
        };"# });

    list_instances!(
        [(DType::BF16, DType::BF16), (DType::U8, DType::F64), (DType::Complex64, DType::Complex64)]
            .map(|(input, output)| MEAN.instances(input, output)[0].clone())
    );

    #[kernel(op = mean, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&MEAN, x, axes, out)
    }
}
