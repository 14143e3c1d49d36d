//! Argmax and argmin.

use axten_infershape_macros::op;
use axten_tensor_core::{DType, Meta, Result};

use crate::axes::compared;

/// The index of the largest element along `axis`, as NumPy's `argmax`. It is an `i64`, and the axis is dropped.
///
/// The first of equal elements wins, with -0 equal to 0, and the first NaN wins over all numbers. An
/// empty `axis` is an error, and so are complex numbers.
///
/// ```
/// use axten_ops_reduce::ArgmaxExt;
/// use axten_tensor_core::Tensor;
///
/// let x = Tensor::from_vec(vec![1.0, 7.0, 7.0, 9.0, f32::NAN, 0.0], [2, 3])?;
/// assert_eq!(x.argmax(-1)?.to_vec::<i64>()?, [1, 1]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn argmax(x: &Meta, axis: i64) -> Result<Meta> {
    x.axis(axis).map_err(|error| error.for_argument("axis"))?;
    compared(x, Some(&[axis]), false, DType::I64)
}

/// The index of the smallest element along `axis`, by the rules of [`argmax`].
///
/// ```
/// use axten_ops_reduce::ArgminExt;
/// use axten_tensor_core::Tensor;
///
/// assert_eq!(Tensor::from_vec(vec![4u8, 2, 2], [3])?.argmin(0)?.item::<i64>()?, 1);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn argmin(x: &Meta, axis: i64) -> Result<Meta> {
    ArgmaxOp::rule(x, axis)
}

#[cfg(feature = "cpu")]
mod cpu {
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef};

    use super::{ArgmaxOp, ArgminOp};
    use crate::End;

    #[kernel(op = argmax, backend = "cpu")]
    fn argmax_on_cpu(x: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        crate::cpu::position(x, axis, End::Top, out)
    }

    #[kernel(op = argmin, backend = "cpu")]
    fn argmin_on_cpu(x: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        crate::cpu::position(x, axis, End::Bottom, out)
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use axten_backend_cuda::{Reduction, list_instances};
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{DType, Output, Result, TensorRef};

    use super::{ArgmaxOp, ArgminOp};
    use crate::cuda::both_ends;

    static FIRST: [Reduction; 2] = both_ends! { r#"
        struct Reducer {
            struct Acc { Value value; i64 position; };
            __device__ static Acc empty() { return {worst(), i64(~0ull >> 1)}; }
            __device__ static Acc lift(T value, i64 position) { return {cast<Value>(value), position}; }
            __device__ static Acc combine(Acc a, Acc b) {
                return (a.position < b.position ? is_ahead(b.value, a.value) : !is_ahead(a.value, b.value)) ? b : a;
            }
            __device__ static i64 finish(Acc best, i64) { return best.position; }
        };"# };

    list_instances!(
        [(0, DType::F32), (1, DType::U8)].map(|(end, dtype)| FIRST[end].instances(dtype, DType::I64)[end].clone())
    );

    #[kernel(op = argmax, backend = "cuda")]
    fn argmax_on_cuda(x: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&FIRST[0], x, Some(&[axis]), out)
    }

    #[kernel(op = argmin, backend = "cuda")]
    fn argmin_on_cuda(x: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        crate::cuda::run(&FIRST[1], x, Some(&[axis]), out)
    }
}
