//! The open trait for whatever an op takes or produces.

use std::any::Any;
use std::fmt;

use crate::{Error, Result, Tensor, error};

/// Something that ops can take and produce: a [`Tensor`], an any-tensor, or a type of your own.
///
/// Calls by name return their outputs as `Box<dyn Value>`.
///
/// ```
/// use axten_tensor_core::{Tensor, Value};
///
/// #[derive(Debug, Default)]
/// struct Vocabulary(Vec<String>);
///
/// impl Value for Vocabulary {
///     fn kind(&self) -> &'static str {
///         "vocabulary"
///     }
/// }
///
/// let value: Box<dyn Value> = Box::new(Vocabulary::default());
/// assert!(value.downcast_ref::<Vocabulary>().is_ok());
/// assert!(value.downcast_ref::<Tensor>().unwrap_err().to_string().contains("vocabulary"));
/// ```
pub trait Value: Any + fmt::Debug + Send + Sync {
    /// What messages call this kind of value.
    fn kind(&self) -> &'static str;
}

impl Value for Tensor {
    fn kind(&self) -> &'static str {
        "tensor"
    }
}

impl dyn Value {
    /// Whether it is a `V`.
    pub fn is<V: Value>(&self) -> bool {
        (self as &dyn Any).is::<V>()
    }

    /// It as a `V`, or an error that names both kinds.
    pub fn downcast_ref<V: Value>(&self) -> Result<&V> {
        (self as &dyn Any).downcast_ref().ok_or_else(|| mismatch::<V>(self.kind()))
    }

    /// It as a `V`, or an error that names both kinds.
    pub fn downcast_mut<V: Value>(&mut self) -> Result<&mut V> {
        let kind = self.kind();
        (self as &mut dyn Any).downcast_mut().ok_or_else(|| mismatch::<V>(kind))
    }

    /// It as a `V`, or an error that names both kinds.
    pub fn downcast<V: Value>(self: Box<Self>) -> Result<V> {
        let kind = self.kind();
        (self as Box<dyn Any>).downcast().map(|value| *value).map_err(|_| mismatch::<V>(kind))
    }
}

fn mismatch<V>(kind: &str) -> Error {
    error!(DType, "expected a `{}`, but the value's kind is {kind}", std::any::type_name::<V>())
}
