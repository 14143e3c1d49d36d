//! What a value of one dtype becomes in another.

use super::{Complex, Element, F8E4M3, F8E5M2, Scalar, bf16, f16};

mod sealed {
    pub trait Sealed {}
}

/// Conversion between element types. Every backend's casts agree with it.
///
/// | from | to | result |
/// | --- | --- | --- |
/// | integer | integer | wraps, as Rust's `as` |
/// | float | integer | rounds toward zero and saturates, with NaN to 0, as Rust's `as` |
/// | any number | float | rounds once, to nearest even; overflow gives infinity, or ±448 in `f8e4m3`, which has none |
/// | complex | real | the real part |
/// | anything | `bool` | whether it differs from zero |
pub trait Cast: Copy + sealed::Sealed {
    /// This value, exactly.
    fn to_scalar(self) -> Scalar;

    /// Converts any value to this type.
    fn from_scalar(value: Scalar) -> Self;

    /// Converts an `f32`: as [`from_scalar`](Self::from_scalar) does, without the way through `f64`.
    #[inline(always)]
    fn from_single(value: f32) -> Self {
        Self::from_scalar(Scalar::Float(value.into()))
    }

    /// Converts to another element type.
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        U::from_scalar(self.to_scalar())
    }
}

/// The four float types that kernels compute with: `f16`, `bf16`, `f32` and `f64`.
pub trait Float: Element {
    /// The type to compute in: `f64` for `f64`, and `f32` for the others.
    type Wide: Float + num_traits::Float + num_traits::NumAssign + std::iter::Sum + From<f32>;

    /// This value in the type to compute in, exactly.
    #[inline(always)]
    fn widen(self) -> Self::Wide {
        self.cast()
    }

    /// Rounds a computed value to this type.
    #[inline(always)]
    fn narrow(value: Self::Wide) -> Self {
        value.cast()
    }
}

impl Float for f16 {
    type Wide = f32;
}

impl Float for bf16 {
    type Wide = f32;
}

impl Float for f32 {
    type Wide = f32;
}

impl Float for f64 {
    type Wide = f64;
}

macro_rules! primitives {
    ($($type:ty => $variant:ident $({ $($more:item)* })?),*) => {$(
        impl sealed::Sealed for $type {}

        impl Cast for $type {
            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                Scalar::$variant(self.into())
            }

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Bool(value) => u8::from(value) as Self,
                    Scalar::Int(value) => value as Self,
                    Scalar::UInt(value) => value as Self,
                    Scalar::Float(re) | Scalar::Complex(Complex { re, .. }) => re as Self,
                }
            }

            #[inline(always)]
            fn from_single(value: f32) -> Self {
                value as Self
            }

            $($($more)*)?
        }
    )*};
}

primitives! {
    i8 => Int, i16 => Int, i32 => Int, i64 => Int,
    u8 => UInt, u16 => UInt, u32 => UInt, u64 => UInt,
    f64 => Float,
    f32 => Float {
        #[inline(always)]
        fn cast<U: Element>(self) -> U {
            U::from_single(self)
        }
    }
}

macro_rules! narrow_floats {
    ($($type:ty => $from_f32:expr),*) => {$(
        impl sealed::Sealed for $type {}

        impl Cast for $type {
            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                Scalar::Float(self.to_f32().into())
            }

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                Self::from_single(round_to_odd(value))
            }

            #[inline(always)]
            fn from_single(value: f32) -> Self {
                $from_f32(value)
            }

            #[inline(always)]
            fn cast<U: Element>(self) -> U {
                U::from_single(self.to_f32())
            }
        }
    )*};
}

narrow_floats! {
    f16 => f16::from_f32, bf16 => bf16::from_f32, F8E4M3 => F8E4M3::from_f32, F8E5M2 => e5m2_from_f32
}

/// `F8E5M2::from_f32` saturates, which would turn a mask's infinity into a finite number.
#[inline]
fn e5m2_from_f32(value: f32) -> F8E5M2 {
    /// Halfway from the largest finite value, 57344, to the next power of two.
    const OVERFLOWS: f32 = 61440.0;
    const INFINITY: u8 = 0x7c;
    if value.abs() >= OVERFLOWS {
        F8E5M2::from_bits(INFINITY | u8::from(value < 0.0) << 7)
    } else {
        F8E5M2::from_f32(value)
    }
}

/// Truncates to `f32` and sets the last bit if anything was lost. Rounding that to a type at least
/// two bits narrower gives what one rounding of `value` would, which two plain roundings do not.
#[inline(always)]
fn round_to_odd(value: Scalar) -> f32 {
    let integer = |magnitude: u64| {
        let lost = (1 << (u64::BITS - f32::MANTISSA_DIGITS).saturating_sub(magnitude.leading_zeros())) - 1;
        let sticky = if magnitude & lost == 0 { 0 } else { lost + 1 };
        (magnitude & !lost | sticky) as f32
    };
    match value {
        Scalar::Bool(value) => u8::from(value).into(),
        Scalar::Int(value) => integer(value.unsigned_abs()).copysign(value as f32),
        Scalar::UInt(value) => integer(value),
        Scalar::Float(exact) | Scalar::Complex(Complex { re: exact, .. }) => {
            let nearest = exact as f32;
            if f64::from(nearest) == exact || exact.is_nan() {
                return nearest;
            }
            let rounded_up = f64::from(nearest).abs() > exact.abs();
            f32::from_bits((nearest.to_bits() - u32::from(rounded_up)) | 1)
        }
    }
}

impl sealed::Sealed for bool {}

impl Cast for bool {
    #[inline(always)]
    fn to_scalar(self) -> Scalar {
        Scalar::Bool(self)
    }

    #[inline(always)]
    fn from_scalar(value: Scalar) -> Self {
        match value {
            Scalar::Bool(value) => value,
            Scalar::Int(value) => value != 0,
            Scalar::UInt(value) => value != 0,
            Scalar::Float(value) => value != 0.0,
            Scalar::Complex(value) => value.re != 0.0 || value.im != 0.0,
        }
    }
}

impl<T: Float<Wide = T>> sealed::Sealed for Complex<T> {}

impl<T: Float<Wide = T>> Cast for Complex<T> {
    #[inline(always)]
    fn to_scalar(self) -> Scalar {
        Scalar::Complex(Complex::new(self.re.cast(), self.im.cast()))
    }

    #[inline(always)]
    fn from_scalar(value: Scalar) -> Self {
        match value {
            Scalar::Complex(value) => Self::new(value.re.cast(), value.im.cast()),
            real => Self::new(real.cast(), T::default()),
        }
    }
}
