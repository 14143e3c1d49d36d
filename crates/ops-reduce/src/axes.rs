//! The part of the shape rule that all reductions share.

use axten_tensor_core::{DType, DTypeClass, Meta, Result, ensure, shape};

/// The output of a reduction of `x` over `axes`, or over all for `None`. With `keepdims` those axes
/// stay, with extent 1. An axis may be negative, and none may come twice.
///
/// ```
/// use axten_tensor_core::{DType, Meta};
///
/// let x = Meta::from_signed([-1, 3, 4], DType::F32)?;
/// assert_eq!(axten_ops_reduce::reduced(&x, Some(&[-1]), true, DType::Bool)?.to_string(), "bool [?, 3, 1]");
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[inline(always)]
pub fn reduced(x: &Meta, axes: Option<&[i64]>, keepdims: bool, dtype: DType) -> Result<Meta> {
    let set = axes.map(|axes| shape::axis_set(axes, x.rank())).transpose();
    let set = set.map_err(|error| error.for_argument("axes"))?;
    let mut output = Meta::scalar(dtype);
    for (axis, extent) in x.shape().iter().enumerate() {
        if set.is_some_and(|set| set >> axis & 1 == 0) {
            output.push(extent);
        } else if keepdims {
            output.push(1usize);
        }
    }
    Ok(output)
}

/// As [`reduced`], for an op that picks an element by its order, and so needs one to pick.
#[inline(always)]
pub(crate) fn compared(x: &Meta, axes: Option<&[i64]>, keepdims: bool, dtype: DType) -> Result<Meta> {
    ensure!(x.dtype().class() != DTypeClass::Complex, DType, "expected a real dtype, but {} has no order", x.dtype());
    let output = reduced(x, axes, keepdims, dtype)?;
    for axis in (0..x.rank()).filter(|&axis| x.shape()[axis].get() == Some(0)) {
        let is_kept = axes.is_some_and(|axes| axes.iter().all(|&given| x.axis(given).is_ok_and(|given| given != axis)));
        ensure!(is_kept, Shape, "axis {axis} of shape {:?} is empty, so there is no element to pick", x.shape());
    }
    Ok(output)
}

/// How many elements of `x` lead to each of `output`.
#[cfg(feature = "cpu")]
pub(crate) fn count(x: &axten_tensor_core::TensorRef<'_>, output: &Meta) -> Result<usize> {
    Ok(x.numel() / output.numel()?.known()?.max(1))
}
