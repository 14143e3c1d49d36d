//! What a typed call accepts for each type of parameter.

use std::ops::RangeFull;

use super::{Arg, Counts, HostRead, Input, Passed};
use crate::ints::{Length, NonZero};
use crate::{DType, Device, Int, IntList, Meta, Result, Scalar, Tensor, TensorMut, TensorRef, Value, ValueMeta};

/// What a caller may pass where an op's shape rule has a parameter of type `P`.
///
/// | the rule takes | the caller passes |
/// | --- | --- |
/// | `&Meta`, [`HostRead`] | a [`TensorArg`]: a tensor of any sort, or for inference a [`Meta`] |
/// | [`OperandMeta`](crate::OperandMeta) | the same, any number, or an [`InPlace`](crate::InPlace) |
/// | `Option<&Meta>` | a [`TensorArg`], or an `Option<&Tensor>` |
/// | `&[Meta]` | an array, slice or `Vec` of those |
/// | [`ValueMeta<V>`] | a `&V`, or for inference a `ValueMeta<V>` |
/// | [`Counts`] | an [`IntList`], a tensor, or a list of tensors or of [`Count`]s |
/// | `&[i64]` | an [`IntList`] |
/// | `Option<&[i64]>` | an [`IntList`], or `..` for none |
/// | `i64`, `usize` | any [`Int`] |
/// | [`Scalar`] | any number |
/// | `bool`, `f32`, `f64`, `&str`, [`DType`], `&Device`, or an `Option` of any but the last | itself |
#[diagnostic::on_unimplemented(
    message = "an op's parameter of type `{P}` does not accept a `{Self}`",
    note = "the documentation of `Pass` lists what each type of parameter accepts"
)]
pub trait Pass<P> {
    /// It as an argument.
    fn pass(&self) -> Result<Passed<'_>>;
}

/// A tensor of any sort, or for inference a [`Meta`], by value or by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor",
    note = "pass a `&Tensor`, a `TensorRef` or a `&TensorMut`"
)]
pub trait TensorArg {
    /// It as an argument.
    fn tensor_arg(&self) -> Arg<'_>;
}

macro_rules! tensor_args {
    ($($type:ty),*) => {$(
        impl TensorArg for $type {
            #[inline]
            fn tensor_arg(&self) -> Arg<'_> {
                self.arg()
            }
        }

        impl Pass<Counts<'_>> for &$type {
            fn pass(&self) -> Result<Passed<'_>> {
                Ok(Passed::One(self.tensor_arg()))
            }
        }
    )*};
}

tensor_args!(Tensor, TensorRef<'_>, TensorMut<'_>, Meta);

impl<T: TensorArg + ?Sized> TensorArg for &T {
    #[inline]
    fn tensor_arg(&self) -> Arg<'_> {
        (**self).tensor_arg()
    }
}

/// One entry of a list of counts that mixes numbers and one-element tensors.
#[derive(Clone, Copy, Debug)]
pub struct Count<'a>(Arg<'a>);

impl From<i64> for Count<'_> {
    fn from(count: i64) -> Self {
        Self(Arg::Scalar(count.into()))
    }
}

impl<'a, T: TensorArg> From<&'a T> for Count<'a> {
    fn from(tensor: &'a T) -> Self {
        Self(tensor.tensor_arg())
    }
}

/// `[generics] parameter: argument => |self| passed;`
macro_rules! pass {
    ($([$($generics:tt)*] $param:ty: $argument:ty $(where [$($bounds:tt)*])? => |$self:ident| $passed:expr;)*) => {$(
        impl<$($generics)*> Pass<$param> for $argument $(where $($bounds)*)? {
            #[inline(always)]
            fn pass(&$self) -> Result<Passed<'_>> {
                Ok($passed)
            }
        }
    )*};
}

pass! {
    [T: TensorArg] &Meta: T => |self| Passed::One(self.tensor_arg());
    [T: TensorArg] HostRead<'_>: T => |self| Passed::One(self.tensor_arg());
    [T: TensorArg] Option<&Meta>: T => |self| Passed::One(self.tensor_arg());
    [T: TensorArg] Option<HostRead<'_>>: T => |self| Passed::One(self.tensor_arg());
    [] Option<&Meta>: Option<&Tensor> => |self| Passed::One(self.map_or(Arg::Absent, Input::arg));
    [] Option<HostRead<'_>>: Option<&Tensor> => |self| Passed::One(self.map_or(Arg::Absent, Input::arg));
    [T: TensorArg] &[Meta]: &[T] => |self| tensors(self);
    [T: TensorArg] &[Meta]: Vec<T> => |self| tensors(self);
    [T: TensorArg] &[Meta]: &Vec<T> => |self| tensors(self);
    [T: TensorArg, const N: usize] &[Meta]: [T; N] => |self| tensors(self);
    [T: TensorArg, const N: usize] &[Meta]: &[T; N] => |self| tensors(*self);
    [V: Value] ValueMeta<V>: &V => |self| Passed::One(Arg::Value(*self));
    [V: Value] ValueMeta<V>: ValueMeta<V> => |self| Passed::One(Arg::Absent);

    [L: IntList] Counts<'_>: L => |self| Passed::Ints(self.to_i64s()?);
    [] Counts<'_>: &[Tensor] => |self| tensors(self);
    [] Counts<'_>: &[&Tensor] => |self| tensors(self);
    [] Counts<'_>: &[Count<'_>] => |self| counts(self);
    [] Counts<'_>: Vec<&Tensor> => |self| tensors(self);
    [] Counts<'_>: Vec<Count<'_>> => |self| counts(self);
    [] Counts<'_>: &Vec<Tensor> => |self| tensors(self);
    [] Counts<'_>: &Vec<Count<'_>> => |self| counts(self);
    [const N: usize] Counts<'_>: [&Tensor; N] where [Length<N>: NonZero] => |self| tensors(self);
    [const N: usize] Counts<'_>: [&Meta; N] where [Length<N>: NonZero] => |self| tensors(self);
    [const N: usize] Counts<'_>: [Count<'_>; N] where [Length<N>: NonZero] => |self| counts(self);

    [L: IntList] &[i64]: L => |self| Passed::Ints(self.to_i64s()?);
    [L: IntList] Option<&[i64]>: L => |self| Passed::Ints(self.to_i64s()?);
    [] Option<&[i64]>: RangeFull => |self| Passed::One(Arg::Absent);
    [I: Int] i64: I => |self| number(self.to_i64()?);
    [I: Int] usize: I => |self| number(self.to_i64()?);
    [N: Copy + Into<Scalar>] Scalar: N => |self| number(*self);
    [] bool: bool => |self| number(*self);
    [] f32: f32 => |self| number(*self);
    [] f64: f64 => |self| number(*self);
    [S: AsRef<str>] &str: S => |self| Passed::One(Arg::Text(self.as_ref()));
    [] DType: DType => |self| Passed::One(Arg::DType(*self));
    [] &Device: &Device => |self| Passed::One(Arg::Device(self));
}

macro_rules! pass_optional {
    ($($type:ty),*) => {
        pass! {$(
            [] Option<$type>: Option<$type> => |self| match self {
                Some(given) => Pass::<$type>::pass(given)?,
                None => Passed::One(Arg::Absent),
            };
        )*}
    };
}

pass_optional!(bool, i64, usize, f32, f64, Scalar, &str, DType);

#[inline]
fn number(value: impl Into<Scalar>) -> Passed<'static> {
    Passed::One(Arg::Scalar(value.into()))
}

fn tensors<T: TensorArg>(list: &[T]) -> Passed<'_> {
    Passed::list(list.iter().map(T::tensor_arg))
}

fn counts<'a>(list: &[Count<'a>]) -> Passed<'a> {
    Passed::List(list.iter().map(|count| count.0).collect())
}
