//! Replacing elements by index.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{AsTensor, AsTensorMut, Int, Meta, Output, Result, TensorRef};

use crate::gather::{GatherOp, check_within};
use crate::index::{check_source_dtype, copy_then_write, destination, in_place};

/// A copy of `x` in which the elements that [`gather`](crate::gather) would read are those of `source`.
///
/// It is PyTorch's `scatter`: on axis 1 of a matrix, `out[i][indices[i][j]] = source[i][j]`. `source` is
/// no shorter than `indices` on any axis. Of indices that name one element the last wins; see the
/// [rules on indices](crate#indices). To change `x` itself, use
/// [`scatter_in_place`](ScatterInPlaceExt::scatter_in_place).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::ScatterExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let (labels, ones) = (Tensor::from_vec(vec![2, 0], [2, 1])?, Tensor::ones([2, 1], DType::U8)?);
/// let one_hot = Tensor::zeros([2, 3], DType::U8)?.scatter(&labels, &ones, 1)?;
/// assert_eq!(one_hot.to_vec::<u8>()?, [0, 0, 1, 1, 0, 0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn scatter(x: &Meta, indices: &Meta, source: &Meta, axis: i64) -> Result<Meta> {
    GatherOp::rule(x, indices, axis)?;
    check_source_dtype(x, source)?;
    check_within(indices, "`source`", source, None)?;
    Ok(x.clone())
}

#[kernel(op = scatter)]
fn on_a_copy(
    x: &TensorRef<'_>,
    indices: &TensorRef<'_>,
    source: &TensorRef<'_>,
    axis: i64,
    out: Output<'_>,
) -> Result<()> {
    // A write of nothing, so that a backend with no kernel for it fails before the copy changes a destination.
    if !ScatterWriteOp::op().supports(x.device(), x.dtype()) {
        scatter_write(indices.narrow(0, 0, 0)?, source, axis, x.shape())?;
    }
    copy_then_write(x, indices, axis, out, |copy| copy.scatter_in_place(indices, source, axis))
}

/// [`scatter`] on a destination of `shape`, whose other elements stay as they are. The allocating call
/// starts from zeros.
///
/// This is the op to give a backend's kernel to. The form in place calls it, and so does `scatter` on a backend that
/// has no kernel for that.
#[op(dispatch = source)]
pub fn scatter_write(indices: &Meta, source: &Meta, axis: i64, shape: &[i64]) -> Result<Meta> {
    ScatterOp::rule(&destination(shape, source)?, indices, source, axis)
}

/// [`scatter`] in place, as a method of tensors that can be written.
pub trait ScatterInPlaceExt: AsTensorMut {
    /// Replaces the elements that `indices` name along `axis` with those of `source`, and changes no others.
    ///
    /// ```
    /// # use axten_backend_cpu as _;
    /// use axten_ops_movement::ScatterInPlaceExt;
    /// use axten_tensor_core::{DType, Tensor};
    ///
    /// let mut x = Tensor::zeros([2, 2], DType::I32)?;
    /// let (rows, source) = (Tensor::from_vec(vec![1, 0], [1, 2])?, Tensor::from_vec(vec![5, 6], [1, 2])?);
    /// x.scatter_in_place(&rows, &source, 0)?;
    /// assert_eq!(x.to_vec::<i32>()?, [0, 6, 5, 0]);
    /// # Ok::<(), axten_tensor_core::Error>(())
    /// ```
    fn scatter_in_place(&mut self, indices: impl AsTensor, source: impl AsTensor, axis: impl Int) -> Result<()> {
        in_place("scatter_in_place", self.as_tensor_mut(), |shape, x| {
            scatter_write_into(indices.as_tensor(), source.as_tensor(), axis, shape, x)
        })
    }
}

impl<T: AsTensorMut + ?Sized> ScatterInPlaceExt for T {}

#[cfg(feature = "cpu")]
mod kernels {
    use axten_tensor_core::shape;

    use super::*;
    use crate::index::{self, Lookup, kept};

    #[kernel(op = scatter, backend = "cpu")]
    fn in_one_pass(
        x: &TensorRef<'_>,
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        axis: i64,
        out: Output<'_>,
    ) -> Result<()> {
        let axis = shape::axis(axis, x.rank())?;
        let lookup = |out: &_| Lookup::of_elements(out, indices.layout(), source.layout(), axis);
        // SAFETY: by the rule `indices` lies within `source`, and within `x` on the other axes.
        unsafe { Lookup::write_over(x, indices, source, out, lookup) }
    }

    #[kernel(op = scatter_write, backend = "cpu")]
    fn on_cpu(
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        axis: i64,
        _shape: &[i64],
        out: Output<'_>,
    ) -> Result<()> {
        by_lookup(indices, source, axis, out)
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = scatter_write, backend = "cuda")]
    fn on_cuda(
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        axis: i64,
        _shape: &[i64],
        out: Output<'_>,
    ) -> Result<()> {
        by_lookup(indices, source, axis, out)
    }

    fn by_lookup(indices: &TensorRef<'_>, source: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let out = kept(out)?;
        let axis = shape::axis(axis, out.rank())?;
        index::check(indices, out.shape()[axis])?;
        // SAFETY: by the rule `indices` lies within `source`, and within `out` on the other axes.
        unsafe {
            Lookup::of_elements(out.layout(), indices.layout(), source.layout(), axis).write(out, indices, source)
        }
    }
}
