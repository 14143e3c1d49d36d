//! Matrix multiplication.

#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
#[cfg(any(feature = "cpu", feature = "cuda"))]
mod plan;

use axten_infershape_macros::op;
use axten_tensor_core::DType::{self, BF16, F16, F32, F64};
use axten_tensor_core::{Extent, Meta, Result, bail, ensure, error};

/// The dtypes that `a` and `b` may have.
const PAIRS: [[DType; 2]; 6] = [[F32, F32], [F32, BF16], [F32, F16], [F16, F16], [BF16, BF16], [F64, F64]];

/// The matrix product, as NumPy's `matmul`.
///
/// The last two axes of each operand are a matrix, and those before them broadcast. A vector stands
/// for a row on the left and for a column on the right, and that axis is left out of the result.
///
/// | `a` | `b` | result | added up in |
/// | --- | --- | --- | --- |
/// | `f32` | `f32`, `f16` or `bf16` | `f32` | `f32` |
/// | `f16`, `bf16` | the same | the same | `f32`, and rounded once |
/// | `f64` | `f64` | `f64` | `f64` |
///
/// Operands may have any strides, and no copy of one is made. So pass a layer's weights as they lie,
/// through `transpose`.
///
/// ```
/// use axten_ops_math::MatmulExt;
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::from_vec(vec![1.0f32, 0.0, -1.0], [3])?;
/// let weight = Tensor::arange(6, DType::BF16)?.reshape([2, 3])?;
/// assert_eq!(x.matmul(weight.transpose(0, 1)?)?.to_vec::<f32>()?, [-2.0, -2.0]);
///
/// let batch = Tensor::ones([5, 1, 4, 2], DType::F32)?;
/// assert_eq!(batch.matmul(weight.broadcast_to([7, 2, 3])?)?.shape(), [5, 7, 4, 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[op(method)]
pub fn matmul(a: &Meta, b: &Meta) -> Result<Meta> {
    ensure!(
        PAIRS.contains(&[a.dtype(), b.dtype()]),
        DType,
        "`a` is {a} and `b` is {b}; give both f16, bf16, f32 or f64, or an f32 `a` with an f16 or bf16 `b`"
    );
    let (a_batch, rows, a_depth) = match *a.shape() {
        [] => bail!(Shape, "`a` is {a} and `b` is {b}, but each needs an axis; `mul` takes scalars"),
        [depth] => (&[][..], None, depth),
        [.., rows, depth] => (&a.shape()[..a.rank() - 2], Some(rows), depth),
    };
    let (b_batch, b_depth, columns) = match *b.shape() {
        [] => bail!(Shape, "`a` is {a} and `b` is {b}, but each needs an axis; `mul` takes scalars"),
        [depth] => (&[][..], depth, None),
        [.., depth, columns] => (&b.shape()[..b.rank() - 2], depth, Some(columns)),
    };
    ensure!(
        a_depth.admits(b_depth),
        Shape,
        "`a` is {a} and `b` is {b}: the rows of `a` have {a_depth} elements, so the columns of `b` must too, not {b_depth}"
    );
    let rank = a_batch.len().max(b_batch.len());
    let mut out = Meta::from_fn(rank, a.dtype(), |axis| {
        let extent = |batch: &[Extent]| (axis + batch.len()).checked_sub(rank).map_or(1.into(), |axis| batch[axis]);
        match (extent(a_batch), extent(b_batch)) {
            (one, other) | (other, one) if one == 1 => Ok(other),
            (left, right) => left.unify(right).ok_or_else(|| {
                error!(Shape, "`a` is {a} and `b` is {b}, whose batch axes do not broadcast: {left} meets {right}")
            }),
        }
    })?;
    [rows, columns].into_iter().flatten().for_each(|extent| out.push(extent));
    Ok(out)
}
