//! The reduction loop.

use axten_tensor_core::{Element, Result, Tensor, TensorRef, WriteOnly, shape};

/// What a reduction computes.
pub trait Reducer: Sync {
    /// What each element is cast to as it is read.
    type In: Element;
    /// What is known of some of the elements.
    type Acc: Copy + Send + Sync;
    /// The result, which is cast to the destination's dtype as it is written.
    type Out: Element;

    /// What is known of no elements.
    fn empty(&self) -> Self::Acc;
    /// What is known of one element.
    fn lift(&self, value: Self::In) -> Self::Acc;
    /// Joins what is known of two sets of elements.
    fn combine(&self, a: Self::Acc, b: Self::Acc) -> Self::Acc;
    /// The result for all the elements.
    fn finish(&self, total: Self::Acc) -> Self::Out;
}

/// Reduces `x` over `axes`, or over all for `None`, and writes every element of `out`.
pub fn reduce<R: Reducer>(reducer: &R, x: &TensorRef<'_>, axes: Option<&[i64]>, mut out: WriteOnly<'_>) -> Result<()> {
    let axes = axes.map(|axes| shape::distinct_axes(axes, x.rank())).transpose()?;
    let mut order: Vec<usize> = (0..x.rank()).collect();
    order.sort_by_key(|axis| axes.as_ref().is_none_or(|axes| axes.contains(axis)));
    let values = x.permute(order)?.to_dtype(R::In::DTYPE)?.to_vec::<R::In>()?;
    let count = values.len() / out.numel().max(1);
    let total = |run: &[R::In]| run.iter().fold(reducer.empty(), |acc, &value| reducer.combine(acc, reducer.lift(value)));
    let results = (0..out.numel()).map(|index| reducer.finish(total(&values[index * count..][..count])));
    let results = Tensor::from_vec(results.collect(), out.shape())?;
    out.cast_from(results)
}
