//! The same values in another dtype, or in row-major order.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{DType, Meta, Output, Result, TensorRef};

/// Converts each element to `dtype`.
///
/// It is [`Tensor::to_dtype`](axten_tensor_core::Tensor::to_dtype), and follows the rules of
/// [`Cast`](axten_tensor_core::Cast). A tensor that has that dtype is shared, not copied.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::from_vec(vec![-1.0f32, 2.7, 300.0], [3])?;
/// assert_eq!(axten_ops_movement::cast(&x, DType::U8)?.to_vec::<u8>()?, [0, 2, 255]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op]
pub fn cast(x: &Meta, dtype: DType) -> Result<Meta> {
    Ok(x.with_dtype(dtype))
}

#[kernel(op = cast)]
fn convert(x: &TensorRef<'_>, dtype: DType, out: Output<'_>) -> Result<()> {
    if dtype == x.dtype() { out.set(x.to_tensor()?) } else { copy(x, out) }
}

/// Lays the elements out in row-major order with no gaps.
///
/// A tensor that is already so is shared, not copied.
#[op]
pub fn contiguous(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = contiguous)]
fn gather(x: &TensorRef<'_>, out: Output<'_>) -> Result<()> {
    if x.is_contiguous() { out.set(x.to_tensor()?) } else { copy(x, out) }
}

/// Goes straight to a caller's destination, with no tensor in between.
fn copy(x: &TensorRef<'_>, out: Output<'_>) -> Result<()> {
    // SAFETY: `cast_from` writes every element.
    unsafe { out.uninit()? }.cast_from(x)
}
