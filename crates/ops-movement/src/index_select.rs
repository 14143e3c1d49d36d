//! Picking slices by index.

use std::slice;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{MAX_RANK, Meta, Output, Result, TensorRef, ensure, shape};

use crate::index::{self, flat_shape, indexed_axis};
use crate::pieces::{assemble, runs, write_as};

/// The slices of `x` along `axis` that `indices` name, as NumPy's `take`.
///
/// The axes of `indices` take the place of `axis`, so token ids of shape `[batch, len]` pick
/// `[batch, len, width]` from a table of embeddings. See the [rules on indices](crate#indices).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::IndexSelectExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::arange(6, DType::I32)?.reshape([3, 2])?;
/// let rows = Tensor::from_vec(vec![-1i64, 0, 0], [3])?;
/// assert_eq!(x.index_select(&rows, 0)?.to_vec::<i32>()?, [4, 5, 0, 1, 0, 1]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn index_select(x: &Meta, indices: &Meta, axis: i64) -> Result<Meta> {
    let axis = indexed_axis(x, indices, axis)?;
    let rank = x.rank() - 1 + indices.rank();
    ensure!(rank <= MAX_RANK, Shape, "the result would have rank {rank}, above the limit of {MAX_RANK}");
    Ok(Meta::new(x.shape()[..axis].iter().chain(indices.shape()).chain(&x.shape()[axis + 1..]), x.dtype()))
}

/// Reads the indices on the host. Each run of them with a constant step is one piece.
#[kernel(op = index_select)]
fn by_copies(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
    let axis = shape::axis(axis, x.rank())?;
    let positions = index::positions(indices, x.shape()[axis])?;
    // SAFETY: there is a position in range for each index of `axis`, and the other axes are those of `x`.
    unsafe {
        write_as(out.uninit()?, &flat_shape(x, indices, axis), |out| {
            assemble(slice::from_ref(x), out, |pieces| pieces.cut(axis, runs(positions)))
        })
    }
}

#[cfg(feature = "cpu")]
pub(crate) mod kernels {
    use super::*;
    use crate::index::{Lookup, cpu};

    #[kernel(op = index_select, backend = "cpu")]
    fn on_cpu(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        if cpu::prefers_copies(out.meta(), indices) {
            by_copies(x, indices, axis, out)
        } else {
            by_lookup(x, indices, axis, out)
        }
    }

    #[cfg(feature = "cuda")]
    #[kernel(op = index_select, backend = "cuda")]
    fn on_cuda(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        by_lookup(x, indices, axis, out)
    }

    pub fn by_lookup(x: &TensorRef<'_>, indices: &TensorRef<'_>, axis: i64, out: Output<'_>) -> Result<()> {
        let axis = shape::axis(axis, x.rank())?;
        // SAFETY: the rule gave the output the axes of `x`, with those of `indices` in place of `axis`.
        unsafe { Lookup::read(x, indices, out, |out| Lookup::of_slices(x.layout(), indices.layout(), out, axis)) }
    }
}
