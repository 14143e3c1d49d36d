//! How shape rules and kernels receive their arguments.

use super::{Arg, ParamKind};
use crate::{DType, Device, Meta, Result, Scalar, TensorRef, Value, ValueMeta, error};

/// A type that a kernel can take for an input or an attribute. Accessors implement it too.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take a parameter of type `{Self}`",
    note = "an input is an `Accessor` or a `&TensorRef`; an attribute has the type that the op gives it"
)]
pub trait FromArg<'a>: Sized {
    /// What the op's parameter must be.
    const KIND: ParamKind;
    /// Whether it may be absent.
    const OPTIONAL: bool = false;

    /// Checks and converts the argument.
    fn from_arg(arg: &Arg<'a>) -> Result<Self>;
}

/// A type that a shape rule can take: `&Meta`, `&[Meta]`, [`HostRead`](crate::HostRead),
/// [`ValueMeta`], an attribute, or an `Option` of one of these.
#[diagnostic::on_unimplemented(
    message = "a shape rule cannot take a parameter of type `{Self}`",
    note = "a tensor is `&Meta`, and a list of them `&[Meta]`",
    note = "an attribute is `bool`, `i64`, `usize`, `f32`, `f64`, `Scalar`, `&[i64]`, `Counts`, `&str`, `DType` or `&Device`"
)]
pub trait RuleParam<'a>: Sized {
    /// What callers must pass.
    const KIND: ParamKind;
    /// Whether it may be absent.
    const OPTIONAL: bool = false;
    /// What the parameter borrows from while the rule runs.
    type Held;

    /// Checks the argument, and strips it of its data.
    fn hold(arg: &Arg<'a>) -> Result<Self::Held>;

    /// The parameter itself.
    fn lend(held: &'a Self::Held) -> Self;
}

/// Attributes have the same type in the rule and in its kernels.
macro_rules! attributes {
    ($($type:ty: $kind:ident { $($pattern:pat => $value:expr),* $(,)? })*) => {$(
        impl<'a> FromArg<'a> for $type {
            const KIND: ParamKind = ParamKind::$kind;

            #[inline]
            fn from_arg(arg: &Arg<'a>) -> Result<Self> {
                match *arg {
                    $($pattern => Ok($value),)*
                    _ => Err(arg.unexpected(ParamKind::$kind)),
                }
            }
        }

        impl<'a> RuleParam<'a> for $type {
            const KIND: ParamKind = ParamKind::$kind;
            type Held = Self;

            #[inline]
            fn hold(arg: &Arg<'a>) -> Result<Self> {
                Self::from_arg(arg)
            }

            #[inline]
            fn lend(held: &Self) -> Self {
                *held
            }
        }
    )*};
}

attributes! {
    bool: Bool { Arg::Scalar(Scalar::Bool(value)) => value }
    i64: Int { Arg::Scalar(Scalar::Int(value)) => value }
    usize: Size {
        Arg::Scalar(Scalar::Int(value)) => value.try_into().map_err(|_| error!(Argument, "expected 0 or more, got {value}"))?,
    }
    f32: F32 { Arg::Scalar(value @ (Scalar::Float(_) | Scalar::Int(_) | Scalar::UInt(_))) => value.cast() }
    f64: F64 { Arg::Scalar(value @ (Scalar::Float(_) | Scalar::Int(_) | Scalar::UInt(_))) => value.cast() }
    Scalar: Scalar { Arg::Scalar(value) => value }
    &'a [i64]: Ints { Arg::Ints(values) => values }
    super::Counts<'a>: Counts {
        Arg::Ints(values) => super::Counts::checked(values)?,
        Arg::PartialCounts(values) => super::Counts::partial(values),
    }
    &'a str: Text { Arg::Text(text) => text }
    DType: DType { Arg::DType(dtype) => dtype, Arg::Text(name) => name.parse()? }
}

impl<'a> RuleParam<'a> for &'a Device {
    const KIND: ParamKind = ParamKind::Device;
    type Held = Self;

    fn hold(arg: &Arg<'a>) -> Result<Self> {
        let Arg::Device(device) = *arg else { return Err(arg.unexpected(ParamKind::Device)) };
        Ok(device)
    }

    fn lend(held: &Self) -> Self {
        held
    }
}

impl<'a> RuleParam<'a> for &'a Meta {
    const KIND: ParamKind = ParamKind::Tensor;
    type Held = Meta;

    #[inline(always)]
    fn hold(arg: &Arg<'a>) -> Result<Meta> {
        match *arg {
            Arg::Tensor(tensor) => Ok(tensor.meta()),
            Arg::Meta(meta) => Meta::from_fn(meta.rank(), meta.dtype(), |axis| Ok(meta.shape()[axis])),
            _ => Err(arg.unexpected(ParamKind::Tensor)),
        }
    }

    #[inline]
    fn lend(held: &'a Meta) -> Self {
        held
    }
}

impl<'a> RuleParam<'a> for &'a [Meta] {
    const KIND: ParamKind = ParamKind::TensorList;
    type Held = Vec<Meta>;

    fn hold(arg: &Arg<'a>) -> Result<Vec<Meta>> {
        each(arg, <&Meta>::hold)
    }

    fn lend(held: &'a Vec<Meta>) -> Self {
        held
    }
}

impl<'a, V: Value> RuleParam<'a> for ValueMeta<V> {
    const KIND: ParamKind = ParamKind::Value;
    type Held = ();

    fn hold(arg: &Arg<'a>) -> Result<()> {
        if matches!(arg, Arg::Absent) { Ok(()) } else { <&V>::from_arg(arg).map(drop) }
    }

    fn lend((): &()) -> Self {
        Self::new()
    }
}

impl<'a, P: RuleParam<'a, Held: 'a>> RuleParam<'a> for Option<P> {
    const KIND: ParamKind = P::KIND;
    const OPTIONAL: bool = true;
    type Held = Option<P::Held>;

    #[inline]
    fn hold(arg: &Arg<'a>) -> Result<Self::Held> {
        if matches!(arg, Arg::Absent) { Ok(None) } else { P::hold(arg).map(Some) }
    }

    #[inline]
    fn lend(held: &'a Self::Held) -> Self {
        held.as_ref().map(P::lend)
    }
}

impl<'a> FromArg<'a> for &'a TensorRef<'a> {
    const KIND: ParamKind = ParamKind::Tensor;

    #[inline]
    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        let Arg::Tensor(tensor) = *arg else { return Err(arg.unexpected(ParamKind::Tensor)) };
        Ok(tensor)
    }
}

impl<'a> FromArg<'a> for TensorRef<'a> {
    const KIND: ParamKind = ParamKind::Tensor;

    #[inline]
    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        <&Self>::from_arg(arg).cloned()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, V: Value> FromArg<'a> for &'a V {
    const KIND: ParamKind = ParamKind::Value;

    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        let Arg::Value(value) = *arg else { return Err(arg.unexpected(ParamKind::Value)) };
        value.downcast_ref()
    }
}

impl<'a, P: FromArg<'a>> FromArg<'a> for Vec<P> {
    const KIND: ParamKind = {
        assert!(matches!(P::KIND, ParamKind::Tensor), "a kernel's `Vec` holds tensors; a list of integers is `&[i64]`");
        ParamKind::TensorList
    };

    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        each(arg, P::from_arg)
    }
}

impl<'a, P: FromArg<'a>> FromArg<'a> for Option<P> {
    const KIND: ParamKind = P::KIND;
    const OPTIONAL: bool = true;

    #[inline]
    fn from_arg(arg: &Arg<'a>) -> Result<Self> {
        if matches!(arg, Arg::Absent) { Ok(None) } else { P::from_arg(arg).map(Some) }
    }
}

fn each<'a, T>(list: &Arg<'a>, convert: impl Fn(&Arg<'a>) -> Result<T>) -> Result<Vec<T>> {
    let Arg::List(items) = *list else { return Err(list.unexpected(ParamKind::TensorList)) };
    // Collecting results would not know the length.
    let mut converted = Vec::with_capacity(items.len());
    for (index, item) in items.iter().enumerate() {
        converted.push(convert(item).map_err(|error| error.context(format_args!("entry {index}")))?);
    }
    Ok(converted)
}
