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
