//! Maps from the bits of an element to a signed integer that orders as the element does.

use std::ops::{BitAnd, BitXor, Not};

use axten_backend_cpu::reduce::LONG_ROW;
use axten_tensor_core::{Cast, DType, DTypeClass, Element, Scalar};

use crate::End;

/// A signed integer that carries the bits of any dtype of its width.
pub(super) trait Bits:
    Element + Ord + Not<Output = Self> + BitAnd<Output = Self> + BitXor<Output = Self>
{
    const MIN: Self;
    const MAX: Self;

    /// All ones if it is negative, and else all zeros.
    fn sign(self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            #[inline(always)]
            fn sign(self) -> Self {
                self >> (Self::BITS - 1)
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}

bits!(i8, i16, i32, i64);

/// One to one, with the wanted end of the order on top, and every NaN above that.
///
/// The bits of floats order as integers once the magnitudes of the negative ones are inverted. That
/// leaves NaNs at both ends, and a wrapping subtraction carries the lower ones round to the top.
#[derive(Clone, Copy)]
pub(super) struct Key<B> {
    /// The bits to invert in a negative value.
    negative: B,
    /// The bits to invert in every value.
    always: B,
    /// How many NaNs there are of each sign.
    nans: B,
}

impl<B: Bits> Key<B> {
    /// For the order of `dtype`, with -0 below 0.
    pub fn of_value(dtype: DType, end: End) -> Self {
        let zero = B::default();
        match dtype.class() {
            DTypeClass::Float => Self { negative: B::MAX, always: zero, nans: B::MAX.minus(largest(dtype)) },
            DTypeClass::Unsigned => Self { negative: zero, always: B::MIN, nans: zero },
            _ => Self { negative: zero, always: zero, nans: zero },
        }
        .toward(end)
    }

    /// For an order that starts with zero. It loses a float's sign, so only a zero comes back as zero bits.
    pub fn of_truth(dtype: DType, end: End) -> Self {
        let zero = B::default();
        Self { negative: if dtype.is_float() { B::MIN } else { zero }, always: B::MIN, nans: zero }.toward(end)
    }

    fn toward(self, end: End) -> Self {
        Self { always: if end == End::Top { self.always } else { !self.always }, ..self }
    }

    #[inline(always)]
    pub fn encode(self, bits: B) -> B {
        (bits ^ bits.sign() & self.negative ^ self.always).minus(self.nans)
    }

    #[inline(always)]
    pub fn decode(self, key: B) -> B {
        let bits = key.plus(self.nans) ^ self.always;
        bits ^ bits.sign() & self.negative
    }
}

/// As a [`Key`], but the same for the two zeros, and the same for all NaNs.
#[derive(Clone, Copy)]
pub(super) struct Rank<B> {
    key: Key<B>,
    /// The bits that are a zero other than the usual one, if there is such.
    minus_zero: B,
    highest: B,
}

impl<B: Bits> Rank<B> {
    pub fn new(dtype: DType, end: End) -> Self {
        let key = Key::<B>::of_value(dtype, end);
        if !dtype.is_float() {
            return Self { key, minus_zero: B::default(), highest: B::MAX };
        }
        let lowest_nan = largest::<B>(dtype).plus(1.cast()).minus(key.nans);
        Self { key, minus_zero: B::MIN, highest: lowest_nan }
    }

    /// The highest rank in `row`, and the first position that has it.
    ///
    /// Positions would halve the speed of the vectors. So this finds the best block by keys alone,
    /// and then searches that block. The last block overlaps the one before it.
    #[inline(always)]
    pub fn first_highest(self, row: &[B]) -> (B, usize) {
        let block = |start: usize| &row[start..start + LONG_ROW];
        let (mut best, mut best_start) = (B::MIN, 0);
        for start in (0..row.len()).step_by(LONG_ROW).map(|start| start.min(row.len() - LONG_ROW)) {
            let key = block(start).iter().fold(B::MIN, |key, &bits| key.max(self.key.encode(bits)));
            let rank = self.of(self.key.decode(key));
            if rank > best {
                (best, best_start) = (rank, start);
            }
        }
        let places = block(best_start).iter().enumerate();
        let places = places.map(|(at, &bits)| if self.of(bits) == best { at as u32 } else { u32::MAX });
        (best, best_start + places.fold(u32::MAX, u32::min) as usize)
    }

    #[inline(always)]
    pub fn of(self, bits: B) -> B {
        self.key.encode(if bits == self.minus_zero { B::default() } else { bits }).min(self.highest)
    }
}

/// The bits of the largest value of a float dtype.
fn largest<B: Bits>(dtype: DType) -> B {
    let bytes = Scalar::Float(f64::INFINITY).cast_to_bytes(dtype);
    Scalar::from_bytes(&bytes[..dtype.size()], B::DTYPE).map_or(B::MAX, Scalar::cast)
}
