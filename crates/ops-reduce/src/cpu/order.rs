//! Max, min, any, all, argmax and argmin.

use axten_backend_cpu::reduce::Reducer;
use axten_tensor_core::{AsTensor, Cast, DType, DTypeClass, Output, Result, TensorRef};

use super::key::{Bits, Key, Rank, VECTOR};
use super::run;
use crate::End;

/// Evaluates an expression with a type name bound to the [`Bits`] of a real dtype.
macro_rules! with_bits {
    ($dtype:expr, $alias:ident => $body:expr) => {
        with_bits!($dtype, $alias => $body; 1 i8, 2 i16, 4 i32, _ i64)
    };
    ($dtype:expr, $alias:ident => $body:expr; $($size:tt $bits:ty),*) => {
        match $dtype.size() {
            $($size => {
                type $alias = $bits;
                $body
            })*
        }
    };
}

pub(crate) fn extreme(x: &TensorRef<'_>, axes: Option<&[i64]>, end: End, out: Output<'_>) -> Result<()> {
    let dtype = x.dtype();
    let dtypes = (dtype, if dtype == DType::Bool { DType::I8 } else { dtype });
    with_bits!(dtype, B => run(&Largest::<B> { key: Key::of_value(dtype, end), dtypes, empty: 0 }, x, axes, out))
}

/// Finds the element furthest from zero, or nearest to it. The loop casts its bits to `bool`.
pub(crate) fn truth(x: &TensorRef<'_>, axes: Option<&[i64]>, end: End, out: Output<'_>) -> Result<()> {
    let dtype = x.dtype();
    if dtype.class() == DTypeClass::Complex {
        return truth(x.to_dtype(DType::Bool)?.as_tensor(), axes, end, out);
    }
    with_bits!(dtype, B => {
        let dtypes = (dtype, <B as axten_tensor_core::Element>::DTYPE);
        run(&Largest::<B> { key: Key::of_truth(dtype, end), dtypes, empty: (end == End::Bottom).cast() }, x, axes, out)
    })
}

pub(crate) fn position(x: &TensorRef<'_>, axis: i64, end: End, out: Output<'_>) -> Result<()> {
    let fits =
        x.element_size() <= 4 && u32::try_from(x.shape()[axten_tensor_core::shape::axis(axis, x.rank())?]).is_ok();
    let [narrow, wide] = match x.dtype().class() {
        DTypeClass::Float => [DType::F32, DType::F64],
        DTypeClass::Unsigned => [DType::U32, DType::U64],
        _ => [DType::I32, DType::I64],
    };
    match fits {
        true => run(&First32 { rank: Rank::new(narrow, end), dtype: narrow }, x, Some(&[axis]), out),
        false => run(&First64 { rank: Rank::new(wide, end), dtype: wide }, x, Some(&[axis]), out),
    }
}

/// The element with the largest key.
struct Largest<B> {
    key: Key<B>,
    dtypes: (DType, DType),
    /// The result for no elements.
    empty: B,
}

impl<B: Bits> Reducer for Largest<B> {
    type In = B;
    type Acc = B;
    type Out = B;

    fn dtypes(&self) -> (DType, DType) {
        self.dtypes
    }

    fn empty(&self) -> B {
        self.key.encode(self.empty)
    }

    #[inline(always)]
    fn lift(&self, bits: B) -> B {
        self.key.encode(bits)
    }

    #[inline(always)]
    fn combine(&self, a: B, b: B) -> B {
        a.max(b)
    }

    #[inline(always)]
    fn finish(&self, key: B) -> B {
        self.key.decode(key)
    }
}

/// Defines a reducer for the first position of the highest rank. One integer holds the rank above
/// the inverted position, so one comparison settles both.
macro_rules! first_highest {
    ($name:ident, $bits:ty, $position:ty, $both:ty) => {
        struct $name {
            rank: Rank<$bits>,
            dtype: DType,
        }

        impl $name {
            #[inline(always)]
            fn at_start(rank: $bits) -> $both {
                <$both>::from(rank) << <$bits>::BITS | <$both>::from(<$position>::MAX)
            }
        }

        impl Reducer for $name {
            type In = $bits;
            type Acc = $both;
            type Out = i64;
            const POSITIONS: bool = true;
            const ROWS: bool = true;
            const SHORTEST_ROW: usize = VECTOR;

            fn dtypes(&self) -> (DType, DType) {
                (self.dtype, DType::I64)
            }

            fn empty(&self) -> $both {
                0
            }

            #[inline(always)]
            fn lift(&self, bits: $bits) -> $both {
                Self::at_start(self.rank.of(bits))
            }

            #[inline(always)]
            fn lift_row(&self, row: &[$bits]) -> $both {
                let (rank, position) = self.rank.first_highest(row);
                self.shift(Self::at_start(rank), position)
            }

            #[inline(always)]
            fn combine(&self, a: $both, b: $both) -> $both {
                std::hint::select_unpredictable(a < b, b, a)
            }

            #[inline(always)]
            fn finish(&self, best: $both) -> i64 {
                !best as $position as i64
            }

            #[inline(always)]
            fn shift(&self, best: $both, by: usize) -> $both {
                best.wrapping_sub(by as $both)
            }
        }
    };
}

first_highest!(First32, i32, u32, i64);
first_highest!(First64, i64, u64, i128);
