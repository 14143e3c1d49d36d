//! Joining tensors along an axis that they have.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Dims, Extent, Meta, Output, Result, TensorRef, bail, ensure, error};

use crate::pieces::{Source, Span, assemble_from};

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
        // One that is like the entry before it passes the same checks.
        if *other == tensors[entry - 1] {
            if let Some(axis) = summed {
                shape[axis] = shape[axis].plus(other.shape()[axis])?;
            }
            continue;
        }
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
fn by_copies(tensors: Vec<&TensorRef<'_>>, axis: i64, out: Output<'_>) -> Result<()> {
    // SAFETY: the rule made the output's extent on `axis` the sum of the inputs', and the others theirs.
    unsafe { join(&tensors, axis, false, out) }
}

/// Lays `tensors` end to end on the output's `axis`, which they lack if it `is_new`.
///
/// # Safety
///
/// They fill the output so.
pub(crate) unsafe fn join(tensors: &[&TensorRef<'_>], axis: i64, is_new: bool, out: Output<'_>) -> Result<()> {
    let axis = out.meta().axis(axis)?;
    let spans = tensors.iter().enumerate().scan(0, |start, (position, tensor)| {
        let len = if is_new { 1 } else { tensor.shape()[axis] };
        *start += len;
        Some(Span { source: Source::Input(position), ..Span::new(*start - len, len, 0, 1) })
    });
    // SAFETY: the caller's promise carries over.
    unsafe {
        assemble_from(tensors, out.uninit()?, |pieces| {
            pieces.new_axis = is_new.then_some(axis);
            pieces.cut(axis, spans);
        })
    }
}
