//! Element types: random data of each, and the numbers that their bytes stand for.

use std::fmt;

use anyhow::{Result, bail};
use fastrand::Rng;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// An element type, spelt as axten spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the Rust type of its name")]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    F16,
    BF16,
    I32,
    F32,
    I64,
    F64,
    Complex128,
}

/// The exact value of an element.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
}

impl DType {
    /// One type of each width, narrowest first.
    pub const WIDTHS: [Self; 5] = [Self::U8, Self::F16, Self::F32, Self::I64, Self::Complex128];

    /// The types that casts are measured between.
    pub const REAL: [Self; 10] =
        [Self::Bool, Self::I8, Self::U8, Self::I16, Self::F16, Self::BF16, Self::I32, Self::F32, Self::I64, Self::F64];

    /// The width of an element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Fills `bytes` with random elements. Floats stay within `magnitude` of zero, so that sums are finite.
    pub(crate) fn randomize(self, bytes: &mut [u8], magnitude: f64, rng: &mut Rng) {
        let mut float = || (rng.f64() * 2.0 - 1.0) * magnitude;
        match self {
            Self::F16 => (bytes.as_chunks_mut().0).fill_with(|| f16::from_f32(float() as f32).to_ne_bytes()),
            Self::BF16 => (bytes.as_chunks_mut().0).fill_with(|| bf16::from_f32(float() as f32).to_ne_bytes()),
            Self::F32 => (bytes.as_chunks_mut().0).fill_with(|| (float() as f32).to_ne_bytes()),
            Self::F64 => (bytes.as_chunks_mut().0).fill_with(|| float().to_ne_bytes()),
            Self::Bool => bytes.fill_with(|| rng.bool().into()),
            _ => rng.fill(bytes),
        }
    }

    /// The value of one element.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Number> {
        macro_rules! read {
            ($type:ty) => {
                <$type>::from_ne_bytes(bytes.try_into()?).into()
            };
        }
        Ok(match self {
            Self::Bool | Self::U8 => Number::Int(read!(u8)),
            Self::I8 => Number::Int(read!(i8)),
            Self::I16 => Number::Int(read!(i16)),
            Self::I32 => Number::Int(read!(i32)),
            Self::I64 => Number::Int(read!(i64)),
            Self::F16 => Number::Float(read!(f16)),
            Self::BF16 => Number::Float(read!(bf16)),
            Self::F32 => Number::Float(read!(f32)),
            Self::F64 => Number::Float(read!(f64)),
            Self::Complex128 => bail!("{self} is not a real number"),
        })
    }

    /// The element that Rust's `as` makes of a value.
    pub(crate) fn encode(self, number: Number) -> Result<Vec<u8>> {
        macro_rules! cast {
            ($type:ty) => {
                match number {
                    Number::Int(value) => (value as $type).to_ne_bytes().into(),
                    Number::Float(value) => (value as $type).to_ne_bytes().into(),
                }
            };
        }
        Ok(match self {
            Self::Bool => vec![(number.float() != 0.0).into()],
            Self::I8 => cast!(i8),
            Self::U8 => cast!(u8),
            Self::I16 => cast!(i16),
            Self::I32 => cast!(i32),
            Self::I64 => cast!(i64),
            Self::F16 => f16::from_f32(round_to_odd(number.float())).to_ne_bytes().into(),
            Self::BF16 => bf16::from_f32(round_to_odd(number.float())).to_ne_bytes().into(),
            Self::F32 => cast!(f32),
            Self::F64 => cast!(f64),
            Self::Complex128 => bail!("{self} is not a real number"),
        })
    }
}

impl Number {
    pub(crate) fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// Narrows so that a second rounding gives what a single one would have.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let truncated = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(truncated | u32::from(f64::from(nearest) != value))
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
