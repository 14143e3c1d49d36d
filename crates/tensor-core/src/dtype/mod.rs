//! Element types: the table that declares them, and sets of them.

mod cast;
mod scalar;

use std::fmt;
use std::str::FromStr;

pub use cast::{Cast, Float};
pub use float8::{F8E4M3, F8E5M2};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use scalar::Scalar;

use crate::error::listed;
use crate::{Error, Result, error};

/// A Rust type that tensors can hold. There is exactly one for each [`DType`].
///
/// None has padding, and all-zero bytes are the value zero in each.
pub trait Element: Cast + fmt::Debug + Default + PartialEq + Send + Sync + 'static {
    /// The dtype of a tensor of this type.
    const DTYPE: DType;
}

/// The family of a [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DTypeClass {
    /// `bool`.
    Bool,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// A real floating-point number.
    Float,
    /// A pair of floating-point numbers.
    Complex,
}

macro_rules! dtypes {
    ($d:tt $($variant:ident $name:literal $class:ident [$element:ty] $doc:literal;)*) => {
        /// The type of a tensor's elements, known at run time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum DType {
            $(#[doc = $doc] $variant,)*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name that [`Display`](fmt::Display) writes and [`FromStr`] reads, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The size of one element, in bytes.
            #[inline]
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$element>(),)* }
            }

            /// The alignment that an element needs, in bytes.
            #[inline]
            pub const fn align(self) -> usize {
                match self { $(Self::$variant => align_of::<$element>(),)* }
            }

            /// The family that this dtype belongs to.
            #[inline]
            pub const fn class(self) -> DTypeClass {
                match self { $(Self::$variant => DTypeClass::$class,)* }
            }
        }

        $(impl Element for $element {
            const DTYPE: DType = DType::$variant;
        })*

        /// Evaluates an expression with a type name bound to the [`Element`] of a run-time dtype.
        ///
        /// ```
        /// use axten_tensor_core::{DType, with_element};
        ///
        /// assert_eq!(with_element!(DType::I16, T => size_of::<T>()), 2);
        /// ```
        #[macro_export]
        #[doc(hidden)]
        macro_rules! __with_element {
            ($d dtype:expr, $d alias:ident => $d body:expr) => {
                match $d dtype {
                    $($crate::DType::$variant => {
                        type $d alias = $crate::__private::element::$variant;
                        $d body
                    })*
                }
            };
        }
        #[doc(inline)]
        pub use __with_element as with_element;

        /// Each element type under its dtype's name, which gives macros a path to it.
        #[doc(hidden)]
        pub mod element {
            $(pub type $variant = $element;)*
        }
    };
}

dtypes! { $
    Bool "bool" Bool [bool] "`bool`, one byte that is 0 or 1.";
    I8 "i8" Signed [i8] "`i8`.";
    I16 "i16" Signed [i16] "`i16`.";
    I32 "i32" Signed [i32] "`i32`.";
    I64 "i64" Signed [i64] "`i64`.";
    U8 "u8" Unsigned [u8] "`u8`.";
    U16 "u16" Unsigned [u16] "`u16`.";
    U32 "u32" Unsigned [u32] "`u32`.";
    U64 "u64" Unsigned [u64] "`u64`.";
    F8E4M3 "f8e4m3" Float [float8::F8E4M3] "[`F8E4M3`]: 4 bits of exponent, 3 of mantissa, and no infinity.";
    F8E5M2 "f8e5m2" Float [float8::F8E5M2] "[`F8E5M2`]: 5 bits of exponent and 2 of mantissa.";
    F16 "f16" Float [half::f16] "[`f16`](struct@f16), IEEE half precision.";
    BF16 "bf16" Float [half::bf16] "[`bf16`], the upper half of an `f32`.";
    F32 "f32" Float [f32] "`f32`.";
    F64 "f64" Float [f64] "`f64`.";
    Complex64 "complex64" Complex [num_complex::Complex<f32>] "[`Complex<f32>`].";
    Complex128 "complex128" Complex [num_complex::Complex<f64>] "[`Complex<f64>`].";
}

impl DType {
    /// Whether this is a real floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self.class(), DTypeClass::Float)
    }

    /// Whether this is a signed or unsigned integer type.
    #[inline]
    pub const fn is_integer(self) -> bool {
        matches!(self.class(), DTypeClass::Signed | DTypeClass::Unsigned)
    }

    /// An error that gives both sides, unless `self`, the dtype that is there, is `expected`.
    #[inline]
    pub fn check(self, expected: Self) -> Result<()> {
        crate::ensure!(self == expected, DType, "expected dtype {expected}, but the tensor is {self}");
        Ok(())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|dtype| dtype.name() == name);
        found.ok_or_else(|| error!(DType, "unknown dtype {name:?}; the dtypes are {}", DTypeSet::ALL))
    }
}

/// A set of dtypes, such as those that a backend stores.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DTypeSet(u32);

impl DTypeSet {
    /// Every dtype.
    pub const ALL: Self = Self::of(&DType::ALL);

    /// The set of the given dtypes.
    pub const fn of(mut dtypes: &[DType]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = dtypes {
            bits |= 1 << *first as u32;
            dtypes = rest;
        }
        Self(bits)
    }

    /// Whether `dtype` is in the set.
    #[inline]
    pub const fn contains(self, dtype: DType) -> bool {
        self.0 & (1 << dtype as u32) != 0
    }

    /// The members, in the order of [`DType::ALL`].
    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.into_iter().filter(move |&dtype| self.contains(dtype))
    }
}

impl FromIterator<DType> for DTypeSet {
    fn from_iter<I: IntoIterator<Item = DType>>(dtypes: I) -> Self {
        Self(dtypes.into_iter().fold(0, |bits, dtype| bits | Self::of(&[dtype]).0))
    }
}

impl fmt::Display for DTypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&listed(self.iter()))
    }
}

impl fmt::Debug for DTypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{self}}}")
    }
}
