//! Max, min, any, all, argmax and argmin.

use axten_backend_cpu::reduce::Reducer;
use axten_tensor_core::{AsTensor, Cast, DType, DTypeClass, Output, Result, TensorRef};

use super::key::{Bits, Key, Rank};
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

/// The first position of the highest rank. One integer holds the rank above the inverted position,
/// so one comparison settles both.
struct First32 {
    rank: Rank<i32>,
    dtype: DType,
}

impl Reducer for First32 {
    type In = i32;
    type Acc = i64;
    type Out = i64;
    const POSITIONS: bool = true;

    fn dtypes(&self) -> (DType, DType) {
        (self.dtype, DType::I64)
    }

    fn empty(&self) -> i64 {
        0
    }

    #[inline(always)]
    fn lift(&self, bits: i32) -> i64 {
        i64::from(self.rank.of(bits)) << 32 | i64::from(u32::MAX)
    }

    #[inline(always)]
    fn combine(&self, a: i64, b: i64) -> i64 {
        a.max(b)
    }

    #[inline(always)]
    fn finish(&self, best: i64) -> i64 {
        (!best as u32).into()
    }

    #[inline(always)]
    fn shift(&self, best: i64, by: usize) -> i64 {
        best.wrapping_sub(by as i64)
    }
}

/// As [`First32`], where the rank or the position needs 64 bits.
struct First64 {
    rank: Rank<i64>,
    dtype: DType,
}

impl Reducer for First64 {
    type In = i64;
    type Acc = i128;
    type Out = i64;
    const POSITIONS: bool = true;

    fn dtypes(&self) -> (DType, DType) {
        (self.dtype, DType::I64)
    }

    fn empty(&self) -> i128 {
        0
    }

    #[inline(always)]
    fn lift(&self, bits: i64) -> i128 {
        i128::from(self.rank.of(bits)) << 64 | i128::from(u64::MAX)
    }

    #[inline(always)]
    fn combine(&self, a: i128, b: i128) -> i128 {
        a.max(b)
    }

    #[inline(always)]
    fn finish(&self, best: i128) -> i64 {
        !best as i64
    }

    #[inline(always)]
    fn shift(&self, best: i128, by: usize) -> i128 {
        best.wrapping_sub(by as i128)
    }
}
