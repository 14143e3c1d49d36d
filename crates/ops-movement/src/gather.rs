//! Picking elements by index.

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, Result, ensure};

use crate::index::indexed_axis;

/// For each of `indices`, the element of `x` at the same place but for `axis`, where it is at that index.
///
/// It is PyTorch's `gather`: on axis 1 of a matrix, `out[i][j] = x[i][indices[i][j]]`. The result has the
/// shape of `indices`, which has the rank of `x` and is no longer on any other axis. Nothing is
/// broadcast; with equal extents it is NumPy's `take_along_axis`. See the [rules on indices](crate#indices).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::GatherExt;
/// use axten_tensor_core::Tensor;
///
/// let scores = Tensor::from_vec(vec![0.1f32, 0.7, 0.2, 0.5, 0.1, 0.4], [2, 3])?;
/// let labels = Tensor::from_vec(vec![1, -1], [2, 1])?;
/// assert_eq!(scores.gather(&labels, 1)?.to_vec::<f32>()?, [0.7, 0.4]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn gather(x: &Meta, indices: &Meta, axis: i64) -> Result<Meta> {
    check_within(indices, "the indexed tensor", x, Some(indexed_axis(x, indices, axis)?))?;
    Ok(indices.with_dtype(x.dtype()))
}

/// An error unless `indices` has the rank of `other`, and is no longer on any axis but `free`.
pub(crate) fn check_within(indices: &Meta, name: &str, other: &Meta, free: Option<usize>) -> Result<()> {
    ensure!(indices.rank() == other.rank(), Shape, "`indices` is {indices}, but must have the rank of {name}, {other}");
    for (axis, (own, limit)) in indices.shape().iter().zip(other.shape()).enumerate() {
        let fits = free == Some(axis) || own.get().zip(limit.get()).is_none_or(|(own, limit)| own <= limit);
        ensure!(fits, Shape, "`indices` is {indices}, but must be no longer on axis {axis} than {name}, {other}");
    }
    Ok(())
}

#[cfg(feature = "cpu")]
mod kernels {
    use axten_infershape_macros::kernel;
    use axten_tensor_core::{Output, Result, TensorRef, shape};

    use super::GatherOp;
    use crate::index::Lookup;

    #[kernel(op = gather, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        by_lookup(x, indices, axis, out)
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = gather, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        by_lookup(x, indices, axis, out)
    }

    fn by_lookup(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let axis = shape::axis(axis, x.rank())?;
        // SAFETY: the rule gave the output the shape of `indices`, which lies within `x` on the other axes.
        unsafe { Lookup::read(x, indices, out, |out| Lookup::of_elements(x.layout(), indices.layout(), out, axis)) }
    }
}
