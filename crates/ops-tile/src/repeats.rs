//! The three sources of repeat counts.

use axten_tensor_core::{Attr, Counts, ParamKind, Pass, Passed, Result};

/// All three sources of counts at once, as a node of a Paddle graph has them. They are never
/// merged: the first that is present wins, and the others are not looked at.
///
/// Pass it to a typed call, or convert it to an [`Attr`] for a call by name. For inference without
/// data, give a [`Meta`](axten_tensor_core::Meta) wherever a tensor would go.
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_ops_tile::{Repeats, TileExt};
/// use axten_tensor_core::{DType, Tensor};
///
/// let x = Tensor::zeros([2, 3], DType::F32)?;
/// let list = vec![Tensor::scalar(4i64)?.into(), 1.into()];
/// let repeats = Repeats { tensor: None, list, plain: vec![9, 9] };
/// assert_eq!(x.tile(&repeats)?.shape(), [8, 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Repeats {
    /// First: one tensor with all the counts.
    pub tensor: Option<Attr>,
    /// Second, unless it is empty: a one-element tensor or a number for each axis.
    pub list: Vec<Attr>,
    /// Last: plain numbers.
    pub plain: Vec<i64>,
}

impl Pass<Counts<'_>> for Repeats {
    fn pass(&self) -> Result<Passed<'_>> {
        match (&self.tensor, &self.list[..]) {
            (Some(tensor), _) => tensor.pass_as(ParamKind::Counts),
            (None, []) => Pass::<Counts<'_>>::pass(&self.plain),
            (None, list) => Attr::pass_list(list),
        }
    }
}

impl Pass<Counts<'_>> for &Repeats {
    fn pass(&self) -> Result<Passed<'_>> {
        Repeats::pass(self)
    }
}

impl From<Repeats> for Attr {
    fn from(Repeats { tensor, list, plain }: Repeats) -> Self {
        tensor.unwrap_or(if list.is_empty() { Self::Ints(plain) } else { Self::List(list) })
    }
}
