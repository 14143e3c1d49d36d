//! One number of any dtype.

use std::fmt;

use super::{Complex, DType, DTypeClass, Element, with_element};
use crate::{Result, ensure};

/// One number, held exactly whatever its dtype was. Every [`Element`] converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

impl Scalar {
    /// The value as a `T`, by the rules of [`Cast`](super::Cast).
    #[inline]
    pub fn cast<T: Element>(self) -> T {
        T::from_scalar(self)
    }

    /// The value, if it is held as an integer.
    #[inline]
    pub fn as_integer(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::UInt(value) => Some(value.into()),
            _ => None,
        }
    }

    /// The bytes of this value as one element of `dtype`, padded with zeros to 16.
    ///
    /// An integer outside the range of an integer dtype is an error, where a cast would wrap it.
    pub fn to_bytes(self, dtype: DType) -> Result<[u8; 16]> {
        let mut bytes = [0; 16];
        let stored = with_element!(dtype, T => {
            let element = self.cast::<T>();
            // SAFETY: no element is wider than 16 bytes or has padding.
            unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(element) };
            Self::from(element)
        });
        if let (Some(given), DTypeClass::Signed | DTypeClass::Unsigned) = (self.as_integer(), dtype.class()) {
            ensure!(stored.as_integer() == Some(given), Overflow, "the value {given} does not fit in {dtype}");
        }
        Ok(bytes)
    }

    /// Equality that tells -0 from 0, and takes a NaN as equal to itself.
    pub(crate) fn is_identical(self, other: Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Complex(a), Self::Complex(b)) => [a.re, a.im].map(f64::to_bits) == [b.re, b.im].map(f64::to_bits),
            _ => self == other,
        }
    }
}

impl<T: Element> From<T> for Scalar {
    #[inline]
    fn from(value: T) -> Self {
        value.to_scalar()
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::UInt(value) => value.fmt(f),
            Self::Float(value) => fmt::Debug::fmt(value, f),
            Self::Complex(value) => value.fmt(f),
        }
    }
}
