//! Integers and lists of integers, as callers write them.

use crate::{Result, SmallVec, error};

/// A list with an entry for each axis. It allocates nothing up to rank 6.
pub type Dims<T> = SmallVec<T, { crate::layout::INLINE_RANK }>;

/// An axis, index or count, of any of the usual integer types.
pub trait Int: Copy {
    /// The value, or an error if it is above `i64::MAX`.
    fn to_i64(self) -> Result<i64>;
}

/// A list of axes, counts or extents: an array, a slice or a `Vec` of any [`Int`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of integers",
    note = "pass an array, a slice or a `Vec`; the empty array is written `[]`"
)]
pub trait IntList {
    /// The values, or an error if one is above `i64::MAX`.
    fn to_i64s(&self) -> Result<Dims<i64>>;
}

/// The literal `[]` has no element type to infer. It compiles because just one implementation
/// covers arrays of length 0, that for `usize`; the others ask for `Length<N>: NonZero`.
#[doc(hidden)]
#[derive(Debug)]
pub struct Length<const N: usize>;

#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this array is empty or longer than 64",
    note = "write the empty list as `[]`, with no type, or pass a slice"
)]
pub trait NonZero {}

macro_rules! non_zero {
    ($($length:literal)*) => { $(impl NonZero for Length<$length> {})* };
}

non_zero!(
    1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
    33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64
);

macro_rules! ints {
    ($($int:ty $([$($bound:tt)*])?),*) => {$(
        impl Int for $int {
            #[inline(always)]
            fn to_i64(self) -> Result<i64> {
                i64::try_from(self).map_err(|_| error!(Overflow, "{self} is above the limit of {}", i64::MAX))
            }
        }

        impl<const N: usize> IntList for [$int; N] $(where $($bound)*)? {
            #[inline(always)]
            fn to_i64s(&self) -> Result<Dims<i64>> {
                self.as_slice().to_i64s()
            }
        }
    )*};
}

ints!(
    usize,
    isize [Length<N>: NonZero],
    i32 [Length<N>: NonZero],
    i64 [Length<N>: NonZero],
    u32 [Length<N>: NonZero],
    u64 [Length<N>: NonZero]
);

impl<T: Int> IntList for [T] {
    #[inline(always)]
    fn to_i64s(&self) -> Result<Dims<i64>> {
        Dims::try_from_fn(self.len(), |index| self[index].to_i64())
    }
}

impl<T: Int> IntList for Vec<T> {
    #[inline(always)]
    fn to_i64s(&self) -> Result<Dims<i64>> {
        self.as_slice().to_i64s()
    }
}

impl<L: IntList + ?Sized> IntList for &L {
    #[inline(always)]
    fn to_i64s(&self) -> Result<Dims<i64>> {
        (**self).to_i64s()
    }
}
