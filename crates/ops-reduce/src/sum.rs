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
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef};

    use super::SumOp;

    #[kernel(op = sum, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::total(x, axes, 1, out)
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use axten_backend_cuda::{Reduction, list_instances, source};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{DType, Output, Result, TensorRef};

    use super::SumOp;

    static SUM: Reduction = Reduction::new(source! { r#"
        struct Reducer {
            // Only an unsigned sum may wrap.
            using Acc = Either<same<Out, i64>, u64, Wide<Out>>;
            __device__ static Acc empty() { return {}; }
            __device__ static Acc lift(T value, i64) { return cast<Acc>(value); }
            __device__ static Acc combine(Acc a, Acc b) { return a + b; }
            __device__ static Acc finish(Acc total, i64) { return total; }
        };"# });

    list_instances!(DType::ALL.into_iter().flat_map(|dtype| SUM.instances(dtype, SumOp::dtype(dtype))));

    #[kernel(op = sum, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&SUM, x, axes, out)
    }
}
