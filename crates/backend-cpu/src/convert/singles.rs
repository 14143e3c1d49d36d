//! The two halves of a cast to or from a narrow float, which meet in `f32`.
//!
//! The rules give what the core's do, with no branches. A wider number is first rounded *to odd*: it is cut short,
//! and its last bit is set if anything was lost. Rounding that again gives what one rounding would have.

use std::marker::PhantomData;

use axten_tensor_core::{DType, Element, f16};

use super::rows::{Plain, Row, Rule, each, plain, row};
use crate::VectorLevel;

const SIGN: u32 = 1 << 31;
const MANTISSA: u32 = f32::MANTISSA_DIGITS - 1;

/// The loop from `A` to `f32`, which is exact or rounds to odd.
pub(super) fn widen<A: Element>(level: VectorLevel) -> Row {
    match const { A::DTYPE } {
        DType::F16 => each::<Plain<f16, f32>>,
        DType::BF16 => each::<FromBrain>,
        DType::F8E4M3 => row::<FromByte<3>>(level),
        DType::F8E5M2 => row::<FromByte<2>>(level),
        _ if const { A::DTYPE.size() < 4 } => plain::<A, f32>(level),
        _ => row::<ToOdd<A>>(level),
    }
}

/// The loop from `f32` to `B`.
pub(super) fn narrow<B: Element>(level: VectorLevel) -> Row {
    match const { B::DTYPE } {
        DType::F16 => each::<Plain<f32, f16>>,
        DType::BF16 => each::<ToBrain>,
        DType::F8E4M3 => row::<ToByte<3>>(level),
        DType::F8E5M2 => row::<ToByte<2>>(level),
        _ => plain::<f32, B>(level),
    }
}

/// From either float of two bytes to `bool`, which needs no single.
pub(super) struct IsNotZero;

impl Rule for IsNotZero {
    type From = u16;
    type To = bool;

    #[inline(always)]
    fn apply(bits: u16) -> bool {
        bits << 1 != 0
    }
}

struct ToOdd<A>(PhantomData<A>);

impl<A: Element> Rule for ToOdd<A> {
    type From = A;
    type To = f32;

    #[inline(always)]
    fn apply(value: A) -> f32 {
        /// `$value` with its low bits folded into the next, if it has more than the float has room for.
        macro_rules! shortened {
            ($value:expr, $type:ty, $float:ty) => {{
                let (value, low): ($type, $type) = ($value, (1 << (<$type>::BITS - <$float>::MANTISSA_DIGITS)) - 1);
                let fits = value.abs_diff(0) >> <$float>::MANTISSA_DIGITS == 0;
                (if fits { value } else { (value | (value & low) + low) & !low }) as $float
            }};
        }
        let exact = match A::DTYPE {
            DType::I32 => return shortened!(value.cast(), i32, f32),
            DType::U32 => return shortened!(value.cast(), u32, f32),
            // Vectors convert unsigned numbers of this width, but not signed ones.
            DType::I64 => {
                let signed: i64 = value.cast();
                shortened!(signed.unsigned_abs(), u64, f64).copysign(f64::from_bits(signed as u64))
            }
            DType::U64 => shortened!(value.cast(), u64, f64),
            _ => value.cast(),
        };
        // With eight bits fewer than a single has, even the least that a narrow float keeps is then converted exactly.
        let (bits, low) = (exact.to_bits(), (1 << (f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS + 8)) - 1);
        f64::from_bits((bits | ((bits & low) + low)) & !low) as f32
    }
}

struct FromBrain;

impl Rule for FromBrain {
    type From = u16;
    type To = f32;

    #[inline(always)]
    fn apply(bits: u16) -> f32 {
        let value = f32::from_bits(u32::from(bits) << 16);
        f32::from_bits(value.to_bits() | if value.is_nan() { 1 << (MANTISSA - 1) } else { 0 })
    }
}

struct ToBrain;

impl Rule for ToBrain {
    type From = f32;
    type To = u16;

    #[inline(always)]
    fn apply(value: f32) -> u16 {
        let bits = value.to_bits();
        ((if value.is_nan() { bits | 1 << (MANTISSA - 1) } else { to_nearest_even(bits, 16) }) >> 16) as u16
    }
}

/// `bits`, with what makes dropping the `lost` lowest of them round to nearest even.
#[inline(always)]
fn to_nearest_even(bits: u32, lost: u32) -> u32 {
    bits.wrapping_add((1 << (lost - 1)) - 1 + (bits >> lost & 1))
}

/// For a float of one byte with `stored` bits of mantissa: by how much a single's exponent has more bias.
const fn extra_bias(stored: u32) -> u32 {
    128 - (1 << (6 - stored))
}

/// The power of two whose biased exponent is `exponent`.
const fn power(exponent: u32) -> f32 {
    f32::from_bits(exponent << MANTISSA)
}

/// From `f8e4m3` or `f8e5m2`, by the bits of its mantissa.
struct FromByte<const STORED: u32>;

impl<const STORED: u32> Rule for FromByte<STORED> {
    type From = u8;
    type To = f32;

    #[inline(always)]
    fn apply(byte: u8) -> f32 {
        const NAN: u32 = 0x7fff_e000;
        let (sign, rest) = (u32::from(byte) << 24 & SIGN, u32::from(byte & 0x7f));
        let normal = (rest << (MANTISSA - STORED)) + (extra_bias(STORED) << MANTISSA);
        let tiny = rest as i32 as f32 * power(extra_bias(STORED) + 1 - STORED);
        let finite = if rest >> STORED == 0 { tiny.to_bits() } else { normal };
        let number = if STORED == 2 && rest == 0x7c { f32::INFINITY.to_bits() } else { finite };
        f32::from_bits(if rest > if STORED == 2 { 0x7c } else { 0x7e } { NAN } else { sign | number })
    }
}

/// To `f8e4m3`, which saturates, or to `f8e5m2`, which has infinity.
struct ToByte<const STORED: u32>;

impl<const STORED: u32> Rule for ToByte<STORED> {
    type From = f32;
    type To = u8;

    #[inline(always)]
    fn apply(value: f32) -> u8 {
        let (sign, size, lost) = ((value.to_bits() & SIGN) >> 24, value.abs(), MANTISSA - STORED);
        let normal = (to_nearest_even(size.to_bits(), lost) >> lost).wrapping_sub(extra_bias(STORED) << STORED);
        // The last place of this number is that of a subnormal result, so adding it rounds.
        let grid = power(extra_bias(STORED) + 1 + lost);
        let tiny = (size + grid).to_bits().wrapping_sub(grid.to_bits());
        let number = if size < power(extra_bias(STORED) + 1) { tiny } else { normal };
        let (most, nan) = if STORED == 2 { (0x7c, 0x7e | size.to_bits() >> lost & 1) } else { (0x7e, 0x7f) };
        (sign | if value.is_nan() { nan } else { number.min(most) }) as u8
    }
}
