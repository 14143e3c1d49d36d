//! Any and all.

use axten_infershape_macros::op;
use axten_tensor_core::{DType, Meta, Result};

use crate::reduced;

/// Whether any element of `x` over `axes` differs from zero, as NumPy's `any`.
///
/// `axes` and `keepdims` are as for [`sum`](crate::sum). It takes every dtype, and NaN counts as
/// true. Of no elements it is false.
///
/// ```
/// use axten_ops_reduce::AnyExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![0.0, -0.0, 0.0, f32::NAN], [2, 2])?;
/// assert_eq!(x.any([1], false)?.to_vec::<bool>()?, [false, true]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn any(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    reduced(x, axes, keepdims, DType::Bool)
}

/// Whether every element of `x` over `axes` differs from zero, by the rules of [`any`]. Of no elements it is true.
///
/// ```
/// use axten_ops_reduce::AllExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![true, true, true, false], [2, 2])?;
/// assert_eq!(x.all([0], false)?.to_vec::<bool>()?, [true, false]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn all(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    reduced(x, axes, keepdims, DType::Bool)
}

#[cfg(feature = "cpu")]
mod cpu {
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef};

    use super::{AllOp, AnyOp};
    use crate::End;

    #[kernel(op = any, backend = "cpu")]
    fn any_on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::truth(x, axes, End::Top, out)
    }

    #[kernel(op = all, backend = "cpu")]
    fn all_on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::truth(x, axes, End::Bottom, out)
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use axten_backend_cuda::{Reduction, list_instances, source};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{DType, Output, Result, TensorRef};

    use super::{AllOp, AnyOp};

    static ANY: Reduction = Reduction::new(source! { r#"
        struct Reducer {
            using Acc = bool;
            __device__ static Acc empty() { return false; }
            __device__ static Acc lift(T value, i64) { return cast<bool>(value); }
            __device__ static Acc combine(Acc a, Acc b) { return a || b; }
            __device__ static Acc finish(Acc total, i64) { return total; }
        };"# });

    static ALL: Reduction = Reduction::new(source! { r#"
        struct Reducer {
            using Acc = bool;
            __device__ static Acc empty() { return true; }
            __device__ static Acc lift(T value, i64) { return cast<bool>(value); }
            __device__ static Acc combine(Acc a, Acc b) { return a && b; }
            __device__ static Acc finish(Acc total, i64) { return total; }
        };"# });

    list_instances!(
        [(&ANY, DType::Complex64), (&ALL, DType::Bool)].map(|(op, dtype)| op.instances(dtype, DType::Bool)[0].clone())
    );

    #[kernel(op = any, backend = "cuda")]
    fn any_on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&ANY, x, axes, out)
    }

    #[kernel(op = all, backend = "cuda")]
    fn all_on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&ALL, x, axes, out)
    }
}
