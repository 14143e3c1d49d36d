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
