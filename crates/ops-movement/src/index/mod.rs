//! What the ops that take indices share.

mod check;
#[cfg(feature = "cpu")]
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cpu")]
mod lookup;

use axten_tensor_core::{AsTensor, DType, Dims, Meta, Output, Result, TensorMut, TensorRef, ensure, error};
pub use check::defer_index_checks;
pub(crate) use check::{check, positions};
#[cfg(feature = "cpu")]
pub(crate) use lookup::Lookup;

/// A copy of this many bytes is worth a call of the copy engine. Smaller ones go to an index kernel.
#[cfg(feature = "cpu")]
pub(crate) const LEAST_COPY: usize = 32 << 10;

/// The part of every rule that checks the dtype of `indices`, and resolves `axis`.
pub(crate) fn indexed_axis(x: &Meta, indices: &Meta, axis: i64) -> Result<usize> {
    if !matches!(indices.dtype(), DType::I32 | DType::I64) {
        return Err(error!(DType, "indices are i32 or i64, got {indices}").for_argument("indices"));
    }
    x.axis(axis).map_err(|error| error.for_argument("axis"))
}

pub(crate) fn check_source_dtype(x: &Meta, source: &Meta) -> Result<()> {
    ensure!(source.dtype() == x.dtype(), DType, "`source` is {source}, but it is written to {x}; use `to_dtype`");
    Ok(())
}

/// The destination of an op that writes in place, which is no input of it and so comes as a shape.
pub(crate) fn destination(shape: &[i64], source: &Meta) -> Result<Meta> {
    Ok(Meta::new(crate::views::extents(shape, "shape")?.iter(), source.dtype()))
}

/// The output of such an op: the caller's destination as it stands, or else zeros.
pub(crate) fn kept(out: Output<'_>) -> Result<TensorMut<'_>> {
    out.given().or_else(Output::zeroed)
}

/// Calls `write`, an op that takes its destination's shape, on `x` itself. Errors name the method `name`.
pub(crate) fn in_place(
    name: &'static str,
    x: Result<TensorMut<'_>>,
    write: impl FnOnce(&[usize], TensorMut<'_>) -> Result<()>,
) -> Result<()> {
    x.and_then(|x| write(x.layout().clone().shape(), x)).map_err(|error| error.in_op(name))
}

/// Makes `out` a copy of `x`, which `write` then changes in place at `indices`.
pub(crate) fn copy_then_write(
    x: &TensorRef<'_>,
    indices: &TensorRef<'_>,
    axis: i64,
    out: Output<'_>,
    write: impl FnOnce(&mut TensorMut<'_>) -> Result<()>,
) -> Result<()> {
    match out.given() {
        Ok(mut given) => {
            check(indices, x.size(axis)?)?;
            given.copy_from(x)?;
            write(&mut given)
        }
        Err(out) => {
            let mut copy = x.copy()?;
            write(&mut copy.view_mut()?)?;
            out.set(copy)
        }
    }
}

/// The shape of what `indices`, taken as one list, select from `x`.
pub(crate) fn flat_shape(x: impl AsTensor, indices: &TensorRef<'_>, axis: usize) -> Dims<usize> {
    let mut shape: Dims<_> = x.as_tensor().shape().iter().copied().collect();
    shape[axis] = indices.numel();
    shape
}
