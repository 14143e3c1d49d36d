//! Softmax.

#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use axten_infershape_macros::op;
use axten_tensor_core::{Meta, OperandMeta, Result};

use crate::rules::{Domain, alike};

/// `exp(x)` divided by its sum along `axis`.
///
/// The largest element is subtracted first, so nothing overflows, and -inf gives 0. As in PyTorch, a line that has
/// NaN or +inf, or only -inf, is all NaN. Floats narrower than `f32` are computed in `f32`.
///
/// ```
/// use axten_ops_math::SoftmaxExt;
/// use axten_tensor_core::Tensor;
///
/// let scores = Tensor::from_vec(vec![900.0, 900.0, 3.0, f32::NEG_INFINITY], [2, 2])?;
/// assert_eq!(scores.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.5, 1.0, 0.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method, compact)]
pub fn softmax(x: OperandMeta<'_>, #[default(-1)] axis: i64) -> Result<Meta> {
    let out = alike(&[x], Domain::FLOATS)?;
    out.axis(axis)?;
    Ok(out)
}

/// `shape` as the elements before `axis`, along it, and after it.
#[cfg(any(feature = "cpu", feature = "cuda"))]
fn lines(shape: &[usize], axis: usize) -> [usize; 3] {
    [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
}
