//! Maps from the bits of an element to a signed integer that orders as the element does.

use std::ops::{BitXor, Not};

use axten_backend_cpu::reduce::LONG_ROW;
use axten_tensor_core::{Cast, DType, DTypeClass, Element, Scalar};

use crate::End;

/// The elements that a search for a position goes back over: so many, or an eighth of a long row.
const BLOCK: usize = 4 * LONG_ROW;

/// The lanes that are taken as one vector.
pub(super) const VECTOR: usize = 8;

/// A signed integer that carries the bits of any dtype of its width.
pub(super) trait Bits: Element + Ord + Not<Output = Self> + BitXor<Output = Self> {
    const MIN: Self;
    const MAX: Self;

    /// One of the two, by its own sign.
    fn pick(self, positive: Self, negative: Self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            const MIN: Self = Self::MIN;
            const MAX: Self = Self::MAX;

            /// For wide lanes this is one blend. The compiler vectorises narrow ones well only as a mask.
            #[inline(always)]
            fn pick(self, positive: Self, negative: Self) -> Self {
                if Self::BITS >= 32 {
                    if self < 0 { negative } else { positive }
                } else {
                    positive ^ (self >> (Self::BITS - 1)) & (positive ^ negative)
                }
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
    /// The bits to invert where the top bit is clear, and where it is set.
    positive: B,
    negative: B,
    /// How many NaNs there are of each sign.
    nans: B,
}

impl<B: Bits> Key<B> {
    /// For the order of `dtype`, with -0 below 0.
    #[inline]
    pub fn of_value(dtype: DType, end: End) -> Self {
        let zero = B::default();
        match dtype.class() {
            DTypeClass::Float => Self { positive: zero, negative: B::MAX, nans: B::MAX.minus(largest(dtype)) },
            DTypeClass::Unsigned => Self { positive: B::MIN, negative: B::MIN, nans: zero },
            _ => Self { positive: zero, negative: zero, nans: zero },
        }
        .toward(end)
    }

    /// For an order that starts with zero. It loses a float's sign, so only a zero comes back as zero bits.
    pub fn of_truth(dtype: DType, end: End) -> Self {
        let zero = B::default();
        Self { positive: B::MIN, negative: if dtype.is_float() { zero } else { B::MIN }, nans: zero }.toward(end)
    }

    fn toward(self, end: End) -> Self {
        if end == End::Top { self } else { Self { positive: !self.positive, negative: !self.negative, ..self } }
    }

    #[inline(always)]
    pub fn encode(self, bits: B) -> B {
        (bits ^ self.inverted_in(bits)).minus(self.nans)
    }

    #[inline(always)]
    pub fn decode(self, key: B) -> B {
        let bits = key.plus(self.nans);
        bits ^ self.inverted_in(bits ^ self.positive)
    }

    #[inline(always)]
    fn inverted_in(self, bits: B) -> B {
        bits.pick(self.positive, self.negative)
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
        let infinity = B::MAX.minus(key.nans);
        let lowest_nan = infinity.plus(1.cast()).minus(key.nans);
        Self { key, minus_zero: B::MIN, highest: lowest_nan }
    }

    /// The highest rank in `row`, which has at least a [`VECTOR`], and the first position that has it.
    ///
    /// Positions would halve the speed of the vectors. So this finds the best block by keys alone,
    /// and then searches that block. The last block overlaps the one before it.
    #[inline(always)]
    pub fn first_highest(self, row: &[B]) -> (B, usize) {
        if row.len() < 2 * LONG_ROW {
            return self.first_in_short(row);
        }
        let len = row.len().min(BLOCK.max(row.len() / 8)) / LONG_ROW * LONG_ROW;
        let block = |start: usize| &row[start..start + len];
        let (mut best, mut best_bits, mut best_start) = (B::MIN, row[0], 0);
        for start in (0..row.len()).step_by(len).map(|start| start.min(row.len() - len)) {
            let bits = self.key.decode(block(start).iter().fold(B::MIN, |key, &bits| key.max(self.key.encode(bits))));
            if self.of(bits) > best {
                (best, best_bits, best_start) = (self.of(bits), bits, start);
            }
        }
        // Only NaNs and a float's zeros share a rank with other bits.
        let at = if self.minus_zero != B::default() && (best == self.highest || best == self.of(B::default())) {
            block(best_start).iter().position(|&bits| self.of(bits) == best).unwrap_or_default()
        } else {
            position(block(best_start), best_bits)
        };
        (best, best_start + at)
    }

    /// Two passes with no branch on the values. The last vector overlaps the one before it.
    #[inline(always)]
    fn first_in_short(self, row: &[B]) -> (B, usize) {
        let last = row.len() - VECTOR;
        let starts = (0..last.div_ceil(VECTOR)).map(|step| step * VECTOR);
        let ranks = |start: usize| lanes(|lane| self.of(row[start..][..VECTOR][lane]));
        let last_ranks = ranks(last);
        let mut highest = last_ranks;
        for start in starts.clone() {
            let ranks = ranks(start);
            highest = lanes(|lane| highest[lane].max(ranks[lane]));
        }
        let best = highest.into_iter().fold(B::MIN, B::max);
        let places = |start: usize, ranks: [B; VECTOR]| {
            lanes(
                |lane| if ranks[lane] == best { (start as u32).cast::<B>().plus((lane as u32).cast()) } else { B::MAX },
            )
        };
        let mut first = places(last, last_ranks);
        for start in starts {
            let places = places(start, ranks(start));
            first = lanes(|lane| first[lane].min(places[lane]));
        }
        (best, first.into_iter().fold(B::MAX, B::min).cast::<u32>() as usize)
    }

    #[inline(always)]
    pub fn of(self, bits: B) -> B {
        self.key.encode(if bits == self.minus_zero { B::default() } else { bits }).min(self.highest)
    }
}

#[inline(always)]
fn lanes<T>(lane: impl Fn(usize) -> T) -> [T; VECTOR] {
    [lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)]
}

/// The first place of `wanted` in whole steps of [`LONG_ROW`] elements, with one branch for each step.
#[inline(always)]
fn position<B: Bits>(block: &[B], wanted: B) -> usize {
    for (step, values) in block.as_chunks::<LONG_ROW>().0.iter().enumerate() {
        if values.iter().fold(false, |found, &bits| found | (bits == wanted)) {
            let places = values.iter().enumerate().map(|(at, &bits)| if bits == wanted { at as u32 } else { u32::MAX });
            return step * LONG_ROW + places.fold(u32::MAX, u32::min) as usize;
        }
    }
    block.len()
}

/// The bits of the largest value of a float dtype.
#[inline]
fn largest<B: Bits>(dtype: DType) -> B {
    match dtype {
        DType::F32 => f32::INFINITY.to_bits().cast(),
        DType::F64 => f64::INFINITY.to_bits().cast(),
        _ => {
            let bytes = Scalar::Float(f64::INFINITY).cast_to_bytes(dtype);
            Scalar::from_bytes(&bytes[..dtype.size()], B::DTYPE).map_or(B::MAX, Scalar::cast)
        }
    }
}
