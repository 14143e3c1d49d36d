//! The attributes of a call by name.

use super::{Arg, Input, Param, ParamKind, Passed};
use crate::{DType, Device, Meta, Result, Scalar, Tensor, ensure, error};

/// The value of one attribute. It is converted to what the op takes, where nothing is lost: an
/// integer to a real number or a list of one, a word to a dtype or a device, a tensor to its numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Attr {
    /// A number or a truth value.
    Scalar(Scalar),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A word.
    Text(String),
    /// A dtype.
    DType(DType),
    /// A device.
    Device(Device),
    /// A tensor of counts or other numbers.
    Tensor(Tensor),
    /// A tensor of counts without data, for inference.
    Meta(Meta),
    /// Counts that mix numbers and one-element tensors.
    List(Vec<Attr>),
}

macro_rules! attr_from {
    ($([$($generics:tt)*] $type:ty => |$value:ident| $attr:expr;)*) => {$(
        impl<$($generics)*> From<$type> for Attr {
            fn from($value: $type) -> Self {
                $attr
            }
        }
    )*};
}

attr_from! {
    [] bool => |value| Self::Scalar(value.into());
    [] i32 => |value| Self::Scalar(value.into());
    [] i64 => |value| Self::Scalar(value.into());
    [] usize => |value| Self::Scalar(Scalar::UInt(value as u64));
    [] f32 => |value| Self::Scalar(value.into());
    [] f64 => |value| Self::Scalar(value.into());
    [] Scalar => |value| Self::Scalar(value);
    [] Vec<i64> => |values| Self::Ints(values);
    [] &[i64] => |values| Self::Ints(values.to_vec());
    [const N: usize] [i64; N] => |values| Self::Ints(values.to_vec());
    [] &str => |text| Self::Text(text.to_owned());
    [] String => |text| Self::Text(text);
    [] DType => |dtype| Self::DType(dtype);
    [] Device => |device| Self::Device(device);
    [] Tensor => |tensor| Self::Tensor(tensor);
    [] &Tensor => |tensor| Self::Tensor(tensor.clone());
    [] Meta => |meta| Self::Meta(meta);
    [] Vec<Attr> => |entries| Self::List(entries);
}

impl Attr {
    fn arg(&self) -> Result<Arg<'_>> {
        Ok(match self {
            Self::Scalar(Scalar::UInt(value)) if *value <= i64::MAX as u64 => Arg::Scalar(Scalar::Int(*value as i64)),
            Self::Scalar(value) => Arg::Scalar(*value),
            Self::Ints(values) => Arg::Ints(values),
            Self::Text(text) => Arg::Text(text),
            Self::DType(dtype) => Arg::DType(*dtype),
            Self::Device(device) => Arg::Device(device),
            Self::Tensor(tensor) => tensor.arg(),
            Self::Meta(meta) => Arg::Meta(meta),
            Self::List(_) => return Err(error!(Argument, "a list cannot hold a list")),
        })
    }

    /// It as the argument for a parameter of this kind.
    pub fn pass_as(&self, kind: ParamKind) -> Result<Passed<'_>> {
        match self {
            Self::List(entries) => Self::pass_list(entries),
            _ => convert(self.arg()?, kind),
        }
    }

    /// The argument that an [`Attr::List`] of these entries would be.
    pub fn pass_list(entries: &[Self]) -> Result<Passed<'_>> {
        Ok(Passed::List(entries.iter().map(Self::arg).collect::<Result<_>>()?))
    }
}

/// What is not converted here goes on as it is, for the op to accept or refuse.
pub(super) fn convert(arg: Arg<'_>, kind: ParamKind) -> Result<Passed<'_>> {
    Ok(match (kind, arg) {
        (ParamKind::Ints | ParamKind::Counts, Arg::Scalar(Scalar::Int(value))) => {
            Passed::Ints([value].into_iter().collect())
        }
        (ParamKind::Device, Arg::Text(name)) => Passed::One(Arg::Device(Device::parse(name)?)),
        (ParamKind::Ints, Arg::Tensor(tensor)) if tensor.rank() <= 1 && tensor.dtype().is_integer() => {
            let values = tensor.to_device(Device::cpu_ref()?)?.to_dtype(DType::I64)?.to_vec()?;
            let wrapped = tensor.dtype() == DType::U64 && values.iter().any(|&value| value < 0);
            ensure!(!wrapped, Overflow, "an entry is above the limit of {}", i64::MAX);
            Passed::Ints(values.into_iter().collect())
        }
        (_, Arg::Tensor(tensor)) if kind.is_number() && tensor.numel() == 1 => {
            let value: Scalar = crate::with_element!(tensor.dtype(), T => tensor.item::<T>()?.into());
            let signed = value.as_integer().and_then(|value| i64::try_from(value).ok());
            Passed::One(Arg::Scalar(signed.map_or(value, Scalar::Int)))
        }
        _ => Passed::One(arg),
    })
}

impl Param {
    /// Reads a value for this attribute from text: a number, a comma list (which may be empty), or a word.
    pub fn parse(&self, text: &str) -> Result<Attr> {
        let integers = || {
            let list = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
            list.split_terminator(',').map(|entry| entry.trim().parse().ok()).collect::<Option<_>>().map(Attr::Ints)
        };
        let truth = || text.to_ascii_lowercase().parse::<bool>().ok().map(Attr::from);
        let integer = || text.parse::<i64>().ok().map(Attr::from);
        let real = || text.parse::<f64>().ok().map(Attr::from);
        let parsed = match self.kind {
            ParamKind::Bool => truth().or_else(|| ["0", "1"].contains(&text).then(|| (text == "1").into())),
            ParamKind::Int | ParamKind::Size => integer(),
            ParamKind::F32 | ParamKind::F64 => real(),
            ParamKind::Scalar => {
                let unsigned = || text.parse().ok().map(|value| Attr::Scalar(Scalar::UInt(value)));
                truth().or_else(integer).or_else(unsigned).or_else(real)
            }
            ParamKind::Ints | ParamKind::Counts => integers(),
            _ => Some(text.into()),
        };
        parsed.ok_or_else(|| Arg::Text(text).unexpected(self.kind).for_argument(self.name))
    }
}

/// Attributes by name. Build them once, and use them for any number of calls.
#[derive(Clone, Debug, Default)]
pub struct Attrs(Vec<(String, Attr)>);

impl Attrs {
    /// No attributes.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// These attributes with one set.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Attr>) -> Self {
        self.set(name, value);
        self
    }

    /// Sets one attribute, and returns the value that it had.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<Attr>) -> Option<Attr> {
        let name = name.into();
        match self.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, old)) => Some(std::mem::replace(old, value.into())),
            None => {
                self.0.push((name, value.into()));
                None
            }
        }
    }

    /// One attribute, if it is set.
    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.iter().find(|&(known, _)| known == name).map(|(_, value)| value)
    }

    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}
