//! The reduction loop: any [`Reducer`] over any axes and strides, on vector instructions and threads.
//!
//! It takes the input in tiles that fit the nearest cache, in the order of memory. Tiles that lead
//! to the same outputs are combined lane by lane, pairwise, and only then are the reduced axes inside
//! the tile folded away. So the vector loops stay long however short an axis is, and the error of a
//! float sum grows with the logarithm of its length. Contiguous rows are folded where they lie, and
//! a broadcast axis is read once.
//!
//! The order of combination depends on the shape and strides alone, never on threads or instructions.
//! Scratch memory is on the stack, but for at most 1 MiB when threads share a few long reductions.

mod fold;
mod lanes;
mod plan;
mod small;
mod transfer;
mod walk;

use axten_tensor_core::{DType, DTypeSet, Element, Result, TensorRef, WriteOnly, ensure, shape};
use fold::Compiled;
use plan::Axes;

/// The fewest elements that [`Reducer::lift_row`] is given, unless the reducer [says otherwise](Reducer::SHORTEST_ROW).
pub const LONG_ROW: usize = 64;

/// What a reduction computes. Mark the methods `#[inline]`, and keep them free of branches that a
/// select cannot replace: they are compiled into vector loops.
///
/// The loop casts as it reads and writes, so one reducer of `f32` also serves `f16` and `bf16`.
///
/// ```
/// use axten_backend_cpu::reduce::{Reducer, reduce};
/// use axten_tensor_core::{AsTensor, DType, Tensor};
///
/// struct Norm;
///
/// impl Reducer for Norm {
///     type In = f32;
///     type Acc = f32;
///     type Out = f32;
///
///     fn empty(&self) -> f32 { 0.0 }
///     fn lift(&self, value: f32) -> f32 { value * value }
///     fn combine(&self, a: f32, b: f32) -> f32 { a + b }
///     fn finish(&self, total: f32) -> f32 { total.sqrt() }
/// }
///
/// let x = Tensor::from_vec(vec![3u8, 4, 5, 12], [2, 2])?;
/// let mut norms = Tensor::zeros([2], DType::F64)?;
/// reduce(&Norm, x.as_tensor(), Some(&[-1]), norms.view_mut()?.into_write_only())?;
/// assert_eq!(norms.to_vec::<f64>()?, [5.0, 13.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub trait Reducer: Sync {
    /// What each element is cast to as it is read.
    type In: Element;
    /// What is known of some of the elements. It takes 1 to 64 bytes.
    type Acc: Copy + Send + Sync + 'static;
    /// The result, which is cast to the destination's dtype as it is written.
    type Out: Element;

    /// Whether it asks where elements are, through [`shift`](Self::shift), as argmax does.
    const POSITIONS: bool = false;

    /// Set this to false where [`lift`](Self::lift) returns its argument. Elements are then folded
    /// as accumulators, which saves build time, and a pass over short rows.
    const LIFTS: bool = true;

    /// The dtypes that are cast to `In` in registers. Others go through a buffer in the cache, which
    /// takes about twice as long. Each costs build time.
    const FUSED: DTypeSet = DTypeSet::of(&[]);

    /// Whether [`lift_row`](Self::lift_row) beats the loop's own folds, and so is to be used.
    const ROWS: bool = false;

    /// The fewest elements for which it does, and which it is given. It is at least 2.
    const SHORTEST_ROW: usize = LONG_ROW;

    /// The dtypes that elements are cast to as they are read, and results from as they are written.
    ///
    /// Each may be another of the size and alignment of `In` or `Out`, which then carries its bits,
    /// so that one compiled reducer serves several dtypes. No bits become a `bool` in this way.
    #[inline]
    fn dtypes(&self) -> (DType, DType) {
        (Self::In::DTYPE, Self::Out::DTYPE)
    }

    /// What is known of no elements. It is used only where an axis is empty, so it need not be an identity.
    fn empty(&self) -> Self::Acc;

    /// What is known of one element, taken to be at position 0.
    fn lift(&self, value: Self::In) -> Self::Acc;

    /// What is known of [`SHORTEST_ROW`](Self::SHORTEST_ROW) or more adjacent elements, the first at position 0.
    #[inline(always)]
    fn lift_row(&self, row: &[Self::In]) -> Self::Acc {
        let lifted = row.iter().enumerate().map(|(position, &value)| self.shift(self.lift(value), position));
        lifted.reduce(|a, b| self.combine(a, b)).unwrap_or_else(|| self.empty())
    }

    /// Joins what is known of two sets of elements. They are grouped and ordered in any way.
    fn combine(&self, a: Self::Acc, b: Self::Acc) -> Self::Acc;

    /// The result for all the elements.
    fn finish(&self, total: Self::Acc) -> Self::Out;

    /// What would be known if the same elements lay `by` positions further on. With
    /// [`POSITIONS`](Self::POSITIONS), each element's shifts add up to its row-major index among the
    /// reduced axes, and positions that meet in [`combine`](Self::combine) compare as those indices do.
    #[inline(always)]
    fn shift(&self, acc: Self::Acc, by: usize) -> Self::Acc {
        let _ = by;
        acc
    }
}

/// Reduces `x` over `axes`, or over all for `None`, and writes every element of `out`.
///
/// Both are on the host, with any dtypes and strides. `out` has the shape of `x` without those axes,
/// or with extent 1 on each. After an error it is untouched.
#[inline(always)]
pub fn reduce<R: Reducer>(reducer: &R, x: &TensorRef<'_>, axes: Option<&[i64]>, out: WriteOnly<'_>) -> Result<()> {
    run(&Compiled::new(reducer, x.dtype())?, x, axes, &out)
}

fn run(kernels: &dyn fold::Kernels, x: &TensorRef<'_>, axes: Option<&[i64]>, out: &WriteOnly<'_>) -> Result<()> {
    let reduced = axes.map_or(Ok(Axes::ALL), |axes| shape::axis_set(axes, x.rank()).map(Axes))?;
    x.check_host()?;
    ensure!(out.device().is_host(), Device, "the destination is on {}, but this loop runs on the host", out.device());
    // SAFETY: both are on the host.
    if unsafe { small::try_reduce(kernels, x, reduced, out)? } {
        return Ok(());
    }
    let keepdims = out.rank() == x.rank();
    let extents = x.shape().iter().enumerate();
    let due = extents.filter_map(|(axis, &len)| if reduced.has(axis) { keepdims.then_some(1) } else { Some(len) });
    ensure!(
        due.clone().eq(out.shape().iter().copied()),
        Shape,
        "the destination has shape {:?}, but this reduction of {:?} has shape {:?}",
        out.shape(),
        x.shape(),
        due.collect::<Vec<_>>()
    );
    // SAFETY: both are on the host, and their shapes agree.
    unsafe { walk::reduce(kernels, x, reduced, out) }
}
