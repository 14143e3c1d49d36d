//! One argument of a call, with its type erased. Typed calls and calls by name both become these.

use std::fmt;

use super::ParamKind;
use crate::layout::INLINE_RANK;
use crate::{AsTensor, DType, Device, Dims, Error, Meta, Scalar, Tensor, TensorRef, Value, error};

/// One argument of a call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
#[repr(usize)]
pub enum Arg<'a> {
    /// An optional argument that is left out, or a value whose data inference does not have.
    Absent,
    /// A tensor.
    Tensor(&'a TensorRef<'a>),
    /// A tensor without data, for inference.
    Meta(&'a Meta),
    /// The call's own destination, as an operand.
    InPlace(&'a super::InPlace),
    /// A list of tensors, or of counts that mixes numbers and tensors.
    List(&'a [Arg<'a>]),
    /// A value that is no tensor.
    Value(&'a dyn Value),
    /// A number or a truth value.
    Scalar(Scalar),
    /// A list of integers.
    Ints(&'a [i64]),
    /// Counts of which the negative ones are unknown, for inference.
    PartialCounts(&'a [i64]),
    /// A word.
    Text(&'a str),
    /// A dtype.
    DType(DType),
    /// A device.
    Device(&'a Device),
}

impl<'a> Arg<'a> {
    /// The argument for any value, which may be a [`Tensor`].
    #[inline(always)]
    pub fn value(value: &'a dyn Value) -> Self {
        match (value as &dyn std::any::Any).downcast_ref::<Tensor>() {
            Some(tensor) => Self::Tensor(tensor.as_tensor()),
            None => Self::Value(value),
        }
    }

    /// The error for a parameter that takes something else.
    #[cold]
    pub fn unexpected(&self, expected: ParamKind) -> Error {
        error!(Argument, "expected {}, got {self}", expected.description())
    }
}

impl fmt::Display for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("nothing"),
            Self::Tensor(tensor) => write!(f, "a tensor {}", tensor.meta()),
            Self::Meta(meta) => write!(f, "the description {meta}, which has no data"),
            Self::InPlace(destination) => write!(f, "the destination {}", destination.meta),
            Self::List(items) => write!(f, "a list of {}", items.len()),
            Self::Value(value) => write!(f, "a value of kind {}", value.kind()),
            Self::Scalar(value) => value.fmt(f),
            Self::Ints(values) | Self::PartialCounts(values) => write!(f, "{values:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::DType(dtype) => dtype.fmt(f),
            Self::Device(device) => device.fmt(f),
        }
    }
}

/// An argument together with the list that it borrows, if it needs one.
#[derive(Clone, Debug)]
pub enum Passed<'a> {
    /// An argument that needs no list.
    One(Arg<'a>),
    /// An [`Arg::Ints`].
    Ints(Dims<i64>),
    /// An [`Arg::List`].
    List(Dims<Arg<'a>>),
}

impl<'a> Passed<'a> {
    pub(super) fn list(items: impl ExactSizeIterator<Item = Arg<'a>>) -> Self {
        Self::List(if items.len() > INLINE_RANK { Vec::from_iter(items).into() } else { items.collect() })
    }

    /// The argument.
    #[inline(always)]
    pub fn arg(&self) -> Arg<'_> {
        match self {
            Self::One(arg) => *arg,
            Self::Ints(values) => Arg::Ints(values),
            Self::List(items) => Arg::List(items),
        }
    }
}

/// Whatever a call by name takes as an input: a tensor of any sort, a [`Meta`], a [`Value`] or an [`Arg`].
pub trait Input {
    /// It as an argument.
    fn arg(&self) -> Arg<'_>;
}

impl<V: Value> Input for V {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::value(self)
    }
}

impl Input for Box<dyn Value> {
    fn arg(&self) -> Arg<'_> {
        Arg::value(&**self)
    }
}

impl Input for TensorRef<'_> {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::Tensor(self)
    }
}

impl Input for crate::TensorMut<'_> {
    #[inline]
    fn arg(&self) -> Arg<'_> {
        Arg::Tensor(self.as_tensor())
    }
}

impl Input for Meta {
    fn arg(&self) -> Arg<'_> {
        Arg::Meta(self)
    }
}

impl Input for super::OutputMeta {
    fn arg(&self) -> Arg<'_> {
        match self {
            Self::Tensor(meta) => Arg::Meta(meta),
            Self::Value { .. } => Arg::Absent,
        }
    }
}

impl Input for Arg<'_> {
    fn arg(&self) -> Arg<'_> {
        *self
    }
}
