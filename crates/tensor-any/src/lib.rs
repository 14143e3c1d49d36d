//! [`AnyTensor`]: a slot for one value of any Rust type, which travels through ops beside tensors.
//!
//! It depends only on the core.

#![forbid(unsafe_code)]

use std::any::{Any, type_name};
use std::fmt;

use axten_tensor_core::{Error, Result, Value, ValueMeta, error};

/// An [`AnyTensor`] as a shape rule takes or returns it. Make one with `AnyMeta::new()`.
pub type AnyMeta = ValueMeta<AnyTensor>;

/// Nothing, or one value of any `Send + Sync` type: a vocabulary, a cache, serialised bytes.
///
/// A shape rule takes or returns it as an [`AnyMeta`]. A kernel takes `&AnyTensor` for an input and
/// `&mut AnyTensor` for an output, which is empty unless the caller gave the destination.
///
/// ```
/// use axten_tensor_any::AnyTensor;
///
/// let mut slot = AnyTensor::new();
/// slot.get_or_default::<Vec<String>>()?.push("token".into());
///
/// let refusal = slot.get::<u32>().unwrap_err();
/// assert_eq!(refusal.to_string(), "expected a `u32`, but the any-tensor holds a `Vec<String>`");
/// assert_eq!(slot.take::<Vec<String>>()?, ["token"]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Default)]
pub struct AnyTensor(Option<Held>);

struct Held {
    value: Box<dyn Any + Send + Sync>,
    name: &'static str,
}

impl AnyTensor {
    /// An empty one.
    pub const fn new() -> Self {
        Self(None)
    }

    /// One that holds `value`.
    pub fn holding<T: Any + Send + Sync>(value: T) -> Self {
        Self(Some(Held { value: Box::new(value), name: type_name::<T>() }))
    }

    /// Whether it holds nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it holds exactly a `T`.
    pub fn is<T: Any>(&self) -> bool {
        self.0.as_ref().is_some_and(|held| held.value.is::<T>())
    }

    /// The full name of its value's type, as [`std::any::type_name`] gives it.
    pub fn type_name(&self) -> Option<&'static str> {
        self.0.as_ref().map(|held| held.name)
    }

    /// Its value. It is an error if that is missing or no `T`.
    pub fn get<T: Any>(&self) -> Result<&T> {
        self.0.as_ref().and_then(|held| held.value.downcast_ref()).ok_or_else(|| refusal::<T>(self.type_name()))
    }

    /// Its value, to change. It is an error if that is missing or no `T`.
    pub fn get_mut<T: Any>(&mut self) -> Result<&mut T> {
        let name = self.type_name();
        self.0.as_mut().and_then(|held| held.value.downcast_mut()).ok_or_else(|| refusal::<T>(name))
    }

    /// Its value, to change. An empty one first gets `T`'s default, which fixes the type: asking for
    /// another is then an error.
    pub fn get_or_default<T: Any + Default + Send + Sync>(&mut self) -> Result<&mut T> {
        if self.is_empty() {
            self.set(T::default());
        }
        self.get_mut()
    }

    /// Puts `value` in. As an assignment does, it drops what was there, whatever its type.
    pub fn set<T: Any + Send + Sync>(&mut self, value: T) {
        *self = Self::holding(value);
    }

    /// Takes its value out, and leaves it empty. On an error the value stays.
    pub fn take<T: Any>(&mut self) -> Result<T> {
        let name = self.type_name();
        let taken = self.0.take_if(|held| held.value.is::<T>()).and_then(|held| held.value.downcast().ok());
        taken.map(|value| *value).ok_or_else(|| refusal::<T>(name))
    }

    /// Drops its value, if it has one.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

impl Value for AnyTensor {
    fn kind(&self) -> &'static str {
        "any-tensor"
    }
}

/// Shows the type of its value.
impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyTensor({})", self.type_name().map_or("empty".into(), without_paths))
    }
}

fn refusal<T>(held: Option<&str>) -> Error {
    let expected = type_name::<T>();
    let Some(held) = held else {
        let expected = without_paths(expected);
        return error!(Argument, "expected a `{expected}`, but the any-tensor is empty; `set` it first");
    };
    let short = [expected, held].map(without_paths);
    // Two types of one name differ only in their paths.
    let [expected, held] = if short[0] == short[1] { [expected, held] } else { [&*short[0], &*short[1]] };
    error!(DType, "expected a `{expected}`, but the any-tensor holds a `{held}`")
}

/// `alloc::vec::Vec<alloc::string::String>` as it is written: `Vec<String>`.
fn without_paths(name: &str) -> String {
    let in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let pieces = name.split_inclusive("::");
    pieces.map(|piece| piece.strip_suffix("::").map_or(piece, |module| module.trim_end_matches(in_name))).collect()
}
