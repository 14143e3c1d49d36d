//! Joining tensors along a new axis.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Meta, Output, Result, TensorRef};

use crate::{UnsqueezeOp, cat};

/// Joins tensors along a new axis, which becomes axis `axis` of the result, as NumPy's `stack`.
///
/// There is at least one. They have one dtype and shape.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::stack;
/// use axten_tensor_core::Tensor;
///
/// let (xs, ys) = (Tensor::from_vec(vec![1, 2, 3], [3])?, Tensor::from_vec(vec![7, 8, 9], [3])?);
/// let points = stack([&xs, &ys], -1)?;
/// assert_eq!(points.shape(), [3, 2]);
/// assert_eq!(points.to_vec::<i32>()?, [1, 7, 2, 8, 3, 9]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op]
pub fn stack(tensors: &[Meta], #[default(0)] axis: i64) -> Result<Meta> {
    let each = Meta::new(cat::joined(tensors, None)?.iter(), cat::first(tensors)?.dtype());
    UnsqueezeOp::rule(&each, axis).map_err(|error| error.for_argument("axis"))?.with_size(axis, tensors.len())
}

#[kernel(op = stack)]
fn by_copies(tensors: Vec<&TensorRef<'_>>, axis: i64, out: Output<'_>) -> Result<()> {
    // SAFETY: the rule gave the output the inputs' axes, and on `axis` an index for each of them.
    unsafe { cat::join(&tensors, axis, true, out) }
}
