//! Max and min.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, Result};

use crate::axes::compared;

/// The largest element of `x` over `axes`, as NumPy's `max`.
///
/// `axes` and `keepdims` are as for [`sum`](crate::sum). A NaN gives NaN, and 0 counts as above -0.
/// An empty axis among `axes` is an error, and so are complex numbers.
///
/// ```
/// use axten_ops_reduce::MaxExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1, 7, 5, -2], [2, 2])?;
/// assert_eq!(x.max([0], false)?.to_vec::<i32>()?, [5, 7]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn max(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    compared(x, axes, keepdims, x.dtype())
}

/// The smallest element of `x` over `axes`, by the rules of [`max`].
///
/// ```
/// use axten_ops_reduce::MinExt;
/// use axten_tensor_core::Tensor;
///
/// assert_eq!(Tensor::from_vec(vec![1, 7, 5, -2], [2, 2])?.min(.., false)?.item::<i32>()?, -2);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn min(x: &Meta, axes: Option<&[i64]>, #[default(false)] keepdims: bool) -> Result<Meta> {
    compared(x, axes, keepdims, x.dtype())
}

#[cfg(feature = "cpu")]
mod cpu {
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef};

    use super::{MaxOp, MinOp};
    use crate::End;

    #[kernel(op = max, backend = "cpu")]
    fn max_on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::extreme(x, axes, End::Top, out)
    }

    #[kernel(op = min, backend = "cpu")]
    fn min_on_cpu(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cpu::extreme(x, axes, End::Bottom, out)
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use axten_backend_cuda::{Reduction, list_instances};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{DType, Output, Result, TensorRef};

    use super::{MaxOp, MinOp};
    use crate::cuda::both_ends;

    static EXTREME: [Reduction; 2] = both_ends! { r#"
        struct Reducer {
            using Acc = Value;
            __device__ static Acc empty() { return worst(); }
            __device__ static Acc lift(T value, i64) { return cast<Acc>(value); }
            __device__ static Acc combine(Acc a, Acc b) {
                // Of equal numbers, only the two zeros differ.
                if (is_float<Acc> && a == b) return (bit_cast<i32>(f32(a)) < 0) == TOP ? b : a;
                return is_ahead(a, b) ? a : b;
            }
            __device__ static Acc finish(Acc best, i64) { return best; }
        };"# };

    list_instances!(
        [(0, DType::F16), (1, DType::F64), (0, DType::Bool), (1, DType::I64)]
            .map(|(end, dtype)| EXTREME[end].instances(dtype, dtype)[0].clone())
    );

    #[kernel(op = max, backend = "cuda")]
    fn max_on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&EXTREME[0], x, axes, out)
    }

    #[kernel(op = min, backend = "cuda")]
    fn min_on_cuda(x: &TensorRef<'_>, axes: Option<&[i64]>, _keepdims: bool, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&EXTREME[1], x, axes, out)
    }
}
