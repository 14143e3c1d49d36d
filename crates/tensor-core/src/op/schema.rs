//! What an op takes and returns, as constants.

use std::any::TypeId;
use std::fmt;

use super::Arg;

/// One parameter of an op.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// Its name in the shape rule.
    pub name: &'static str,
    /// What it takes.
    pub kind: ParamKind,
    /// Whether it may be absent.
    pub optional: bool,
    /// What a call by name uses if it is not given.
    pub default: Option<Arg<'static>>,
}

/// What a parameter takes. The first five are inputs, and the rest attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParamKind {
    /// A tensor on the op's device.
    Tensor,
    /// A tensor on the op's device, a number, or the destination: [`Operand`](crate::Operand).
    Operand,
    /// A tensor on any device, whose values the shape rule reads: [`HostRead`](crate::HostRead).
    HostRead,
    /// Any number of tensors on the op's device.
    TensorList,
    /// A [`Value`](crate::Value) that is no tensor.
    Value,
    /// Counts, as numbers or in tensors on any device: [`Counts`](crate::Counts).
    Counts,
    /// A truth value.
    Bool,
    /// An integer.
    Int,
    /// An integer of 0 or more.
    Size,
    /// A real number, as an `f32`.
    F32,
    /// A real number, as an `f64`.
    F64,
    /// A number of any dtype.
    Scalar,
    /// A list of integers.
    Ints,
    /// A word.
    Text,
    /// A dtype.
    DType,
    /// The device that the op runs on, for ops with no tensor input.
    Device,
}

impl ParamKind {
    /// Whether a call by name takes it among the inputs, not the attributes.
    pub const fn is_input(self) -> bool {
        matches!(self, Self::Tensor | Self::Operand | Self::HostRead | Self::TensorList | Self::Value)
    }

    pub(super) const fn is_number(self) -> bool {
        matches!(self, Self::Bool | Self::Int | Self::Size | Self::F32 | Self::F64 | Self::Scalar)
    }

    /// What messages call it.
    pub const fn description(self) -> &'static str {
        match self {
            Self::Tensor => "a tensor",
            Self::Operand => "a tensor or a number",
            Self::HostRead => "a host-read tensor",
            Self::TensorList => "a list of tensors",
            Self::Value => "a value that is no tensor",
            Self::Counts => "a list of counts",
            Self::Bool => "true or false",
            Self::Int => "an integer",
            Self::Size => "an integer of 0 or more",
            Self::F32 => "a real number (f32)",
            Self::F64 => "a real number (f64)",
            Self::Scalar => "a number",
            Self::Ints => "a list of integers",
            Self::Text => "a word",
            Self::DType => "a dtype",
            Self::Device => "a device",
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.kind.description())?;
        match (self.default, self.optional) {
            (Some(default), _) => write!(f, " (default {default})"),
            (None, true) => f.write_str(" (optional)"),
            (None, false) => Ok(()),
        }
    }
}

/// What an op returns at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputKind {
    /// A tensor.
    Tensor,
    /// Any number of tensors.
    TensorList,
    /// A [`Value`](crate::Value) that is no tensor.
    Value,
}

impl OutputKind {
    /// What messages call it.
    pub const fn description(self) -> &'static str {
        match self {
            Self::Tensor => ParamKind::Tensor,
            Self::TensorList => ParamKind::TensorList,
            Self::Value => ParamKind::Value,
        }
        .description()
    }
}

/// What a shape rule says of one output.
#[derive(Clone, Debug, PartialEq)]
pub enum OutputMeta {
    /// A tensor.
    Tensor(crate::Meta),
    /// A value that is no tensor.
    Value {
        /// Its type.
        id: TypeId,
        /// Its type's name.
        name: &'static str,
    },
}

impl OutputMeta {
    /// The tensor's description, or an error if the output is no tensor.
    #[inline]
    pub fn tensor(&self) -> crate::Result<&crate::Meta> {
        match self {
            Self::Tensor(meta) => Ok(meta),
            Self::Value { name, .. } => crate::bail!(DType, "expected a tensor, but this output is a `{name}`"),
        }
    }
}

/// How many inputs of each sort an op or a kernel takes. Outputs, attributes and contexts do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arity {
    /// Tensors that must be given.
    pub tensors: usize,
    /// Tensors that may be absent.
    pub optional: usize,
    /// Lists of tensors.
    pub lists: usize,
    /// Values that are no tensors.
    pub values: usize,
}

impl Arity {
    pub(super) const NONE: Self = Self { tensors: 0, optional: 0, lists: 0, values: 0 };

    /// The inputs among `params`.
    pub const fn of(mut params: &[Param]) -> Self {
        let mut arity = Self::NONE;
        while let [param, rest @ ..] = params {
            arity.count(param.kind, param.optional);
            params = rest;
        }
        arity
    }

    pub(super) const fn count(&mut self, kind: ParamKind, optional: bool) {
        match kind {
            ParamKind::Tensor | ParamKind::Operand | ParamKind::HostRead if optional => self.optional += 1,
            ParamKind::Tensor | ParamKind::Operand | ParamKind::HostRead => self.tensors += 1,
            ParamKind::TensorList => self.lists += 1,
            ParamKind::Value => self.values += 1,
            _ => {}
        }
    }
}
