//! The views. Each op is the method of that name, and its rule makes the same checks where extents are known.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Dims, Extent, Layout, MAX_RANK, Meta, Output, Result, Slice, TensorRef, ensure, error, shape};

/// Reorders the axes: axis `i` of the result is axis `axes[i]`.
#[op(view = TensorRef::permute)]
pub fn permute(x: &Meta, axes: &[i64]) -> Result<Meta> {
    let order = shape::permutation(axes, x.rank())?;
    Ok(Meta::new(order.iter().map(|&axis| x.shape()[axis]), x.dtype()))
}

/// Swaps two axes.
#[op(view = TensorRef::transpose)]
pub fn transpose(x: &Meta, axis0: i64, axis1: i64) -> Result<Meta> {
    x.with_size(axis0, x.size(axis1)?)?.with_size(axis1, x.size(axis0)?)
}

/// Keeps `len` indices of `axis`, from `start`. They must all exist.
#[op(view = TensorRef::narrow)]
pub fn narrow(x: &Meta, axis: i64, start: i64, len: usize) -> Result<Meta> {
    if let Some(extent) = x.size(axis)?.get() {
        shape::start(start, len, extent)?;
    }
    x.with_size(axis, len)
}

/// Python's `start:end:step` on one axis.
#[op(view = |x, axis, start, end, step| TensorRef::slice(x, axis, (start, end), step))]
pub fn slice(x: &Meta, axis: i64, start: Option<i64>, end: Option<i64>, #[default(1)] step: i64) -> Result<Meta> {
    let slice = Slice::new((start, end), step)?;
    x.with_size(axis, x.size(axis)?.get().map_or(Extent::UNKNOWN, |extent| slice.resolve(extent).1.into()))
}

/// Keeps one index of `axis`, and removes that axis.
#[op(view = TensorRef::select)]
pub fn select(x: &Meta, axis: i64, index: i64) -> Result<Meta> {
    if let Some(extent) = x.size(axis)?.get() {
        shape::index(index, extent)?;
    }
    Ok(without_axis(x, x.axis(axis)?))
}

/// Reverses each of `axes`, or every axis if they are left out.
#[op(view = flipped)]
pub fn flip(x: &Meta, axes: Option<&[i64]>) -> Result<Meta> {
    shape::distinct_axes(axes.unwrap_or_default(), x.rank())?;
    Ok(x.clone())
}

fn flipped<'a>(x: &TensorRef<'a>, axes: Option<&[i64]>) -> Result<TensorRef<'a>> {
    match axes {
        Some(axes) => x.flip(axes),
        None => x.flip(&(0..x.rank()).collect::<Dims<_>>()[..]),
    }
}

/// Stretches `x` to `shape` by NumPy's rule.
#[op(view = |x, shape| TensorRef::broadcast_to(x, &extents(shape, "shape")?[..]))]
pub fn broadcast_to(x: &Meta, shape: &[i64]) -> Result<Meta> {
    let target = Layout::contiguous(&extents(shape, "shape")?)?;
    shape::check_broadcast(x.shape(), target.shape())?;
    Ok(Meta::new(target.shape(), x.dtype()))
}

/// Removes `axis`, which must have extent 1.
#[op(view = TensorRef::squeeze)]
pub fn squeeze(x: &Meta, axis: i64) -> Result<Meta> {
    let axis = x.axis(axis)?;
    shape::check_squeeze(axis, x.shape()[axis])?;
    Ok(without_axis(x, axis))
}

/// Adds an axis of extent 1, which becomes axis `axis` of the result.
#[op(view = TensorRef::unsqueeze)]
pub fn unsqueeze(x: &Meta, axis: i64) -> Result<Meta> {
    let rank = x.rank() + 1;
    ensure!(rank <= MAX_RANK, Shape, "rank {rank} is above the limit of {MAX_RANK}");
    let (before, after) = x.shape().split_at(shape::axis(axis, rank)?);
    Ok(Meta::new(before.iter().chain(&[Extent::from(1)]).chain(after), x.dtype()))
}

/// The same elements in row-major order under another shape, in which one extent may be -1.
///
/// The result shares its input's storage if strides can express it, and is a copy otherwise.
#[op]
pub fn reshape(x: &Meta, shape: &[i64]) -> Result<Meta> {
    Ok(Meta::new(shape::reshaped(x.shape(), shape)?.iter(), x.dtype()))
}

#[kernel(op = reshape)]
fn view_or_copy(x: &TensorRef<'_>, shape: &[i64], out: Output<'_>) -> Result<()> {
    out.set(x.to_tensor()?.reshape(shape)?)
}

/// Consecutive parts of `axis`, whose `sizes` add up to its extent.
///
/// They share their input's storage.
#[op]
pub fn split(x: &Meta, axis: i64, sizes: &[i64]) -> Result<Vec<Meta>> {
    let sizes = extents(sizes, "sizes")?;
    shape::check_split(&sizes, x.size(axis)?)?;
    sizes.iter().map(|size| x.with_size(axis, size)).collect()
}

#[kernel(op = split)]
fn parts(x: &TensorRef<'_>, axis: i64, sizes: &[i64], outs: Vec<Output<'_>>) -> Result<()> {
    let parts = x.split(axis, &extents(sizes, "sizes")?[..])?;
    outs.into_iter().zip(parts).try_for_each(|(out, part)| out.set(part.to_tensor()?))
}

fn without_axis(x: &Meta, axis: usize) -> Meta {
    Meta::new(x.shape()[..axis].iter().chain(&x.shape()[axis + 1..]), x.dtype())
}

pub(crate) fn extents(given: &[i64], argument: &'static str) -> Result<Dims<usize>> {
    let negative = |_| error!(Shape, "an extent is 0 or more; got {given:?}").for_argument(argument);
    given.iter().map(|&extent| usize::try_from(extent).map_err(negative)).collect()
}
