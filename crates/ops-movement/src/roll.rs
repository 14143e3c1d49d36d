//! Rolling.

use std::slice;

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Dims, Meta, Output, Result, TensorRef, WriteOnly, ensure, shape};

use crate::pieces::{Pieces, Span, assemble, write_as};

/// Moves the elements forward along `axes`, and those that fall off the end to the start, as NumPy's `roll`.
///
/// `shifts` and `axes` pair up, and a list of one goes with each of the other. A shift may be negative
/// or longer than its axis, and those of one axis add up. With `..` for `axes`, the elements roll
/// in row-major order.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_movement::RollExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::arange(6, DType::I32)?.reshape([2, 3])?;
/// assert_eq!(x.roll([1], [-1])?.to_vec::<i32>()?, [2, 0, 1, 5, 3, 4]);
/// assert_eq!(x.roll([1], ..)?.to_vec::<i32>()?, [5, 0, 1, 2, 3, 4]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn roll(x: &Meta, shifts: &[i64], axes: Option<&[i64]>) -> Result<Meta> {
    if let Some(axes) = axes {
        let pair_up = shifts.len() == axes.len() || shifts.len() == 1 || axes.len() == 1;
        ensure!(pair_up, Shape, "shifts {shifts:?} and axes {axes:?} must be equally long, or one of them of length 1");
        axes.iter().try_for_each(|&axis| x.axis(axis).map(drop)).map_err(|error| error.for_argument("axes"))?;
    }
    Ok(x.clone())
}

#[kernel(op = roll)]
fn by_copies(x: &TensorRef<'_>, shifts: &[i64], axes: Option<&[i64]>, out: Output<'_>) -> Result<()> {
    // SAFETY: `rolled` writes every element, and both of its tensors have one shape.
    unsafe {
        let out = out.uninit()?;
        match axes {
            Some(axes) => rolled(x, shifts, axes, out),
            None => crate::with_shape(x, &[x.numel()], |flat| {
                write_as(out, flat.shape(), |out| rolled(flat, shifts, &[0], out))
            }),
        }
    }
}

/// # Safety
///
/// `x` and `out` have one shape, dtype and device.
unsafe fn rolled(x: &TensorRef<'_>, shifts: &[i64], axes: &[i64], out: WriteOnly<'_>) -> Result<()> {
    let mut totals: Dims<i128> = x.shape().iter().map(|_| 0).collect();
    for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(shifts.len().max(axes.len())) {
        totals[shape::axis(axis, x.rank())?] += i128::from(shift);
    }
    let describe = |pieces: &mut Pieces<'_>| {
        for (axis, (total, &len)) in totals.iter().zip(x.shape()).enumerate().filter(|(_, (total, _))| **total != 0) {
            pieces.cut(axis, Span::new(0, len, 0, 1).periodic(len, total.rem_euclid(len as i128) as usize, len));
        }
    };
    // SAFETY: one period, from wherever it begins, covers an axis once.
    unsafe { assemble(slice::from_ref(x), out, describe) }
}
