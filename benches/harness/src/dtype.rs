//! Element types, and random data of each.

use std::fmt;

use half::f16;
use serde::{Deserialize, Serialize};

/// An element type, spelt as axten spells it. There is one of each width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    /// One byte.
    U8,
    /// Two bytes.
    F16,
    /// Four bytes.
    F32,
    /// Eight bytes.
    I64,
    /// Sixteen bytes.
    Complex128,
}

impl DType {
    /// Every element type, narrowest first.
    pub const ALL: [Self; 5] = [Self::U8, Self::F16, Self::F32, Self::I64, Self::Complex128];

    /// The width of an element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 => 2,
            Self::F32 => 4,
            Self::I64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }

    /// The bytes of `len` random elements. Floats lie between -1 and 1, so that sums stay finite.
    pub(crate) fn random(self, len: usize) -> Vec<u8> {
        let mut rng = fastrand::Rng::new();
        let mut bytes = vec![0; len * self.size()];
        let mut float = || rng.f32() * 2.0 - 1.0;
        match self {
            Self::F16 => (bytes.as_chunks_mut().0).fill_with(|| f16::from_f32(float()).to_ne_bytes()),
            Self::F32 => (bytes.as_chunks_mut().0).fill_with(|| float().to_ne_bytes()),
            _ => rng.fill(&mut bytes),
        }
        bytes
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
