//! Replacing slices by index.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{AsTensor, AsTensorMut, Int, Meta, Output, Result, TensorRef, ensure, shape};

use crate::index::{self, check_source_dtype, copy_then_write, destination, flat_shape, in_place, kept};
use crate::pieces::{Span, runs};
use crate::{IndexSelectOp, with_shape};

/// A copy of `x` in which the slices along `axis` that `indices` name are those of `source`.
///
/// `source` has the shape that [`index_select`](crate::index_select) would give. Of equal indices the
/// last wins; see the [rules on indices](crate#indices). To change `x` itself, use
/// [`index_copy_in_place`](IndexCopyInPlaceExt::index_copy_in_place).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::IndexCopyExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let (x, source) = (Tensor::zeros([4], DType::I32)?, Tensor::from_vec(vec![7, 8, 9], [3])?);
/// let indices = Tensor::from_vec(vec![1, -1, 1], [3])?;
/// assert_eq!(x.index_copy(&indices, &source, 0)?.to_vec::<i32>()?, [0, 9, 0, 8]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn index_copy(x: &Meta, indices: &Meta, source: &Meta, axis: i64) -> Result<Meta> {
    let selected = IndexSelectOp::rule(x, indices, axis)?;
    check_source_dtype(x, source)?;
    let fits =
        source.rank() == selected.rank() && source.shape().iter().zip(selected.shape()).all(|(a, b)| a.admits(b));
    ensure!(
        fits,
        Shape,
        "`source` is {source}, but indices {:?} on axis {axis} of {x} need {selected}",
        indices.shape()
    );
    Ok(x.clone())
}

#[kernel(op = index_copy)]
fn on_a_copy(
    x: &TensorRef<'_>,
    indices: &TensorRef<'_>,
    source: &TensorRef<'_>,
    axis: i64,
    out: Output<'_>,
) -> Result<()> {
    copy_then_write(x, indices, axis, out, |copy| copy.index_copy_in_place(indices, source, axis))
}

/// [`index_copy`] on a destination of `shape`, whose other elements stay as they are. The allocating
/// call starts from zeros.
///
/// This is the op to give a backend's kernel to. The form in place calls it, and so does `index_copy` on a backend that
/// has no kernel for that.
#[op(dispatch = source)]
pub fn index_write(indices: &Meta, source: &Meta, axis: i64, shape: &[i64]) -> Result<Meta> {
    IndexCopyOp::rule(&destination(shape, source)?, indices, source, axis)
}

/// [`index_copy`] in place, as a method of tensors that can be written.
pub trait IndexCopyInPlaceExt: AsTensorMut {
    /// Replaces the slices along `axis` that `indices` name with those of `source`, and changes no others.
    ///
    /// ```
    /// # use axten_backend_cpu as _;
    /// use axten_ops_movement::IndexCopyInPlaceExt;
    /// use axten_tensor_core::{DType, Tensor};
    ///
    /// let mut cache = Tensor::zeros([2, 3, 1], DType::F32)?;
    /// let (step, keys) = (Tensor::from_vec(vec![1], [1])?, Tensor::ones([2, 1, 1], DType::F32)?);
    /// cache.index_copy_in_place(&step, &keys, 1)?;
    /// assert_eq!(cache.to_vec::<f32>()?, [0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
    /// # Ok::<(), axten_tensor_core::Error>(())
    /// ```
    fn index_copy_in_place(&mut self, indices: impl AsTensor, source: impl AsTensor, axis: impl Int) -> Result<()> {
        in_place("index_copy_in_place", self.as_tensor_mut(), |shape, x| {
            index_write_into(indices.as_tensor(), source.as_tensor(), axis, shape, x)
        })
    }
}

impl<T: AsTensorMut + ?Sized> IndexCopyInPlaceExt for T {}

/// Reads the indices on the host. Each run of them with a constant step is one copy.
#[kernel(op = index_write)]
fn by_copies(
    indices: &TensorRef<'_>,
    source: &TensorRef<'_>,
    axis: i64,
    _shape: &[i64],
    out: Output<'_>,
) -> Result<()> {
    let mut out = kept(out)?;
    let axis = shape::axis(axis, out.rank())?;
    let positions = index::positions(indices, out.shape()[axis])?;
    with_shape(source, &flat_shape(&out, indices, axis), |source| {
        runs(positions).try_for_each(|Span { start, from, len, step, .. }| {
            // Of a run of equal indices, only the last counts.
            let (start, len, step) = if step == 0 { (start + len - 1, 1, 1) } else { (start, len, step) };
            out.reborrow().slice(axis, from.., step)?.narrow(axis, 0, len)?.copy_from(source.narrow(axis, start, len)?)
        })
    })
}

#[cfg(feature = "cpu")]
mod kernels {
    use super::*;
    use crate::index::{LEAST_COPY, Lookup, cpu};

    /// Each copy would be a pass over the rows, which slices of fewer bytes had better share.
    const LEAST_SLICE: usize = 64;

    /// Whether the slices of `source` are few and large, and come in pieces of at least `least` bytes.
    fn prefers_copies(indices: &TensorRef<'_>, source: &TensorRef<'_>, axis: usize, least: usize) -> bool {
        let after = source.shape()[axis + indices.rank()..].iter();
        after.fold(source.element_size(), |bytes, &len| bytes.saturating_mul(len)) >= least
            && cpu::prefers_copies(&source.meta(), indices)
    }

    #[kernel(op = index_copy, backend = "cpu")]
    fn in_one_pass(
        x: &TensorRef<'_>,
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        axis: i64,
        out: Output<'_>,
    ) -> Result<()> {
        let indexed = shape::axis(axis, x.rank())?;
        // One pass is quicker, unless its runs are broken up or too large to share among threads.
        if prefers_copies(indices, source, indexed, if source.is_contiguous() { LEAST_COPY } else { LEAST_SLICE }) {
            return on_a_copy(x, indices, source, axis, out);
        }
        with_shape(source, &flat_shape(x, indices, indexed), |source| {
            with_shape(indices, &[indices.numel()], |list| {
                let lookup = |out: &_| Lookup::of_slices(out, list.layout(), source.layout(), indexed);
                // SAFETY: the rule gave `source` the axes of `x`, and the indices are now one loop.
                unsafe { Lookup::write_over(x, list, source, out, lookup) }
            })
        })
        // An error gives the position in `indices`, and not in the list.
        .or_else(|error| index::check(indices, x.shape()[indexed]).and(Err(error)))
    }

    #[kernel(op = index_write, backend = "cpu")]
    fn on_cpu(
        indices: &TensorRef<'_>,
        source: &TensorRef<'_>,
        axis: i64,
        shape: &[i64],
        out: Output<'_>,
    ) -> Result<()> {
        if prefers_copies(indices, source, shape::axis(axis, shape.len())?, LEAST_SLICE) {
            by_copies(indices, source, axis, shape, out)
        } else {
            by_lookup(indices, source, axis, out)
        }
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = index_write, backend = "cuda")]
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
        with_shape(source, &flat_shape(&out, indices, axis), |source| {
            // SAFETY: the rule gave `source` the axes of `out`, and the indices are now one loop.
            with_shape(indices, &[indices.numel()], |list| unsafe {
                Lookup::of_slices(out.layout(), list.layout(), source.layout(), axis).write(out, list, source)
            })
        })
    }
}
