//! Joining tensors along an axis that they have.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Dims, Extent, Meta, Output, Result, TensorRef, bail, ensure, error};

use crate::pieces::{Source, Span, assemble};

/// Joins tensors along `axis`, as NumPy's `concatenate`.
///
/// There is at least one. They have one dtype and rank, and the same extents on every other axis.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::cat;
/// use axten_tensor_core::Tensor;
///
/// let (left, right) = (Tensor::from_vec(vec![1, 2, 4, 5], [2, 2])?, Tensor::from_vec(vec![3, 6], [2, 1])?);
/// assert_eq!(cat([&left, &right], -1)?.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op]
pub fn cat(tensors: &[Meta], #[default(0)] axis: i64) -> Result<Meta> {
    let first = first(tensors)?;
    let axis = first.axis(axis).map_err(|error| error.for_argument("axis"))?;
    Ok(Meta::new(joined(tensors, Some(axis))?.iter(), first.dtype()))
}

pub(crate) fn first(tensors: &[Meta]) -> Result<&Meta> {
    tensors.first().ok_or_else(|| error!(Argument, "expected at least one tensor, got none").for_argument("tensors"))
}

/// What is known of the shape that `tensors` share, with their extents on the axis `summed` added up.
pub(crate) fn joined(tensors: &[Meta], summed: Option<usize>) -> Result<Dims<Extent>> {
    let first = first(tensors)?;
    let mut shape: Dims<_> = first.shape().iter().copied().collect();
    for (entry, other) in tensors.iter().enumerate().skip(1) {
        ensure!(
            other.dtype() == first.dtype(),
            DType,
            "entry {entry} is {other}, but entry 0 is {first}; use `to_dtype`"
        );
        ensure!(other.rank() == first.rank(), Shape, "entry {entry} is {other}, but entry 0 has rank {}", first.rank());
        for (axis, (extent, own)) in shape.iter_mut().zip(other.shape()).enumerate() {
            *extent = match extent.unify(own) {
                _ if summed == Some(axis) => extent.plus(own)?,
                Some(shared) => shared,
                None => {
                    bail!(Shape, "entry {entry} is {other}, but those before it have extent {extent} on axis {axis}")
                }
            };
        }
    }
    Ok(shape)
}

#[kernel(op = cat)]
pub(crate) fn by_copies(tensors: Vec<TensorRef<'_>>, axis: i64, out: Output<'_>) -> Result<()> {
    let axis = out.meta().axis(axis)?;
    let spans = tensors.iter().enumerate().scan(0, |start, (position, tensor)| {
        let span = Span { source: Source::Input(position), ..Span::new(*start, tensor.shape()[axis], 0, 1) };
        *start += span.len;
        Some(span)
    });
    // SAFETY: the rule made the output's extent on `axis` the sum of the inputs', and the others theirs.
    unsafe { assemble(&tensors, out.uninit()?, |pieces| pieces.cut(axis, spans)) }
}
