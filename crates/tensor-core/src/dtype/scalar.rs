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

    /// Reads one element of `dtype`, from any alignment. As a `bool`, every byte but 0 is true.
    pub fn from_bytes(bytes: &[u8], dtype: DType) -> Result<Self> {
        ensure!(bytes.len() == dtype.size(), Shape, "one {dtype} takes {} bytes, got {}", dtype.size(), bytes.len());
        if dtype == DType::Bool {
            return Ok(Self::Bool(bytes[0] != 0));
        }
        // SAFETY: these are as many bytes as a `T` has, and any are valid in the other dtypes.
        Ok(with_element!(dtype, T => unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }.into()))
    }

    /// The bytes of this value [cast](super::Cast) to `dtype`, padded with zeros to 16. With
    /// [`from_bytes`](Self::from_bytes), it converts an element between two run-time dtypes.
    ///
    /// ```
    /// use axten_tensor_core::{DType, Scalar};
    ///
    /// let value = Scalar::from_bytes(&300i32.to_ne_bytes(), DType::I32)?;
    /// assert_eq!(value.cast_to_bytes(DType::U8)[0], 44);
    /// assert!(Scalar::from_bytes(&[0; 3], DType::I32).is_err());
    /// # Ok::<(), axten_tensor_core::Error>(())
    /// ```
    pub fn cast_to_bytes(self, dtype: DType) -> [u8; 16] {
        let mut bytes = [0; 16];
        // SAFETY: no element is wider than 16 bytes or has padding.
        with_element!(dtype, T => unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(self.cast()) });
        bytes
    }

    /// As [`cast_to_bytes`](Self::cast_to_bytes), but an integer outside the range of an integer
    /// dtype is an error, where a cast would wrap it.
    pub fn to_bytes(self, dtype: DType) -> Result<[u8; 16]> {
        let bytes = self.cast_to_bytes(dtype);
        if let (Some(given), DTypeClass::Signed | DTypeClass::Unsigned) = (self.as_integer(), dtype.class()) {
            let stored = Self::from_bytes(&bytes[..dtype.size()], dtype)?;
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
