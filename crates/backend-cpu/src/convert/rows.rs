//! Casting one contiguous row.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use axten_tensor_core::{Cast, DType, Element, with_element};

use super::singles;
use crate::VectorLevel;
use crate::copy::nest::Place;

/// Casts this many elements, which are aligned and there on both sides.
pub(super) type Row = unsafe fn(Place, usize);

/// The loop for one pair of dtypes.
#[derive(Clone, Copy)]
pub(crate) enum Caster {
    Direct(Row),
    /// Through `f32`, to and from which the narrow floats have vector loops.
    ThroughSingle {
        widen: Row,
        narrow: Row,
        from: usize,
        to: usize,
    },
}

impl Caster {
    pub fn new(from: DType, to: DType, level: VectorLevel) -> Self {
        let by_hand = |_from, _to| {
            #[cfg(target_arch = "x86_64")]
            return level.simd().as_avx2().and_then(|_| super::avx2::row(_from, _to));
            #[cfg(not(target_arch = "x86_64"))]
            None
        };
        if let Some(cast) = by_hand(from, to) {
            return Self::Direct(cast);
        }
        let widen =
            || by_hand(from, DType::F32).unwrap_or_else(|| with_element!(from, A => singles::widen::<A>(level)));
        let narrow = || by_hand(DType::F32, to).unwrap_or_else(|| with_element!(to, B => singles::narrow::<B>(level)));
        match (from, to) {
            (DType::F16 | DType::BF16, DType::Bool) => Self::Direct(row::<singles::IsNotZero>(level)),
            (DType::F32, _) if is_narrow_float(to) => Self::Direct(narrow()),
            (_, DType::F32) if is_narrow_float(from) => Self::Direct(widen()),
            _ if is_narrow_float(from) || is_narrow_float(to) => {
                Self::ThroughSingle { widen: widen(), narrow: narrow(), from: from.size(), to: to.size() }
            }
            _ => Self::Direct(with_element!(from, A => with_element!(to, B => plain::<A, B>(level)))),
        }
    }

    /// About what the arithmetic for one element costs, as bytes that could be written in that time.
    pub fn work(self) -> usize {
        match self {
            Self::Direct(_) => 3,
            Self::ThroughSingle { .. } => 10,
        }
    }

    /// # Safety
    ///
    /// As for a [`Row`].
    #[inline]
    pub unsafe fn cast(self, at: Place, len: usize) {
        const STEP: usize = 1024;
        // SAFETY: the steps make up the row, and each fits the buffer.
        unsafe {
            match self {
                Self::Direct(cast) => cast(at, len),
                Self::ThroughSingle { widen, narrow, from, to } => {
                    let mut buffer = MaybeUninit::<[f32; STEP]>::uninit();
                    let singles = buffer.as_mut_ptr().cast::<u8>();
                    for done in (0..len).step_by(STEP) {
                        widen(Place { src: at.src.add(done * from), dst: singles }, STEP.min(len - done));
                        narrow(Place { src: singles, dst: at.dst.add(done * to) }, STEP.min(len - done));
                    }
                }
            }
        }
    }
}

const fn is_narrow_float(dtype: DType) -> bool {
    dtype.is_float() && dtype.size() < 4
}

const fn is_complex(dtype: DType) -> bool {
    matches!(dtype, DType::Complex64 | DType::Complex128)
}

/// A rule for one element, in a form that can be vectorised.
pub(super) trait Rule {
    type From: Copy;
    type To;

    fn apply(value: Self::From) -> Self::To;

    /// As arguments, the slices are known to be apart.
    #[inline(always)]
    fn apply_all(src: &[Self::From], dst: &mut [MaybeUninit<Self::To>]) {
        map(src, dst, Self::apply);
    }
}

#[inline(always)]
fn map<A: Copy, B>(src: &[A], dst: &mut [MaybeUninit<B>], rule: impl Fn(A) -> B) {
    for (dst, &src) in dst.iter_mut().zip(src) {
        dst.write(rule(src));
    }
}

/// The loop for a rule, in the widest vectors that it is built for.
pub(super) fn row<R: Rule>(_level: VectorLevel) -> Row {
    #[cfg(target_arch = "x86_64")]
    if _level.simd().as_avx2().is_some() {
        #[target_feature(enable = "avx2,f16c")]
        unsafe fn wide<R: Rule>(at: Place, len: usize) {
            // SAFETY: the caller's promise is the same.
            unsafe { each::<R>(at, len) }
        }
        return wide::<R>;
    }
    each::<R>
}

#[inline(always)]
pub(super) unsafe fn each<R: Rule>(at: Place, len: usize) {
    // SAFETY: the caller names these elements, and the sides are apart.
    unsafe { R::apply_all(from_raw_parts(at.src.cast(), len), from_raw_parts_mut(at.dst.cast(), len)) }
}

/// The loop for the core's own rule. Pairs with a narrow float do not come here, and so are not built.
pub(super) fn plain<A: Element, B: Element>(level: VectorLevel) -> Row {
    if const { is_narrow_float(A::DTYPE) || is_narrow_float(B::DTYPE) } {
        unreachable!("narrow floats have rules of their own")
    } else if const { is_complex(A::DTYPE) || is_complex(B::DTYPE) } {
        each::<Plain<A, B>>
    } else {
        row::<Plain<A, B>>(level)
    }
}

pub(super) struct Plain<A, B>(PhantomData<(A, B)>);

impl<A: Element, B: Element> Rule for Plain<A, B> {
    type From = A;
    type To = B;

    #[inline(always)]
    fn apply(value: A) -> B {
        if const { A::DTYPE.is_float() && B::DTYPE.is_integer() && B::DTYPE.size() <= 4 } {
            saturate(value)
        } else {
            value.cast()
        }
    }

    /// Vectors convert floats to no integer but `i32`. Most fit that, so for the others each block is tested first.
    #[inline(always)]
    fn apply_all(src: &[A], dst: &mut [MaybeUninit<B>]) {
        const BLOCK: usize = 256;
        if const { !A::DTYPE.is_float() || !matches!(B::DTYPE, DType::I64 | DType::U64 | DType::U32) } {
            return map(src, dst, Self::apply);
        }
        macro_rules! by_blocks {
            ($float:ty) => {
                for (src, dst) in src.chunks(BLOCK).zip(dst.chunks_mut(BLOCK)) {
                    let (low, high) =
                        (if B::DTYPE == DType::I64 { i32::MIN } else { -1 } as $float, i32::MAX as $float);
                    let fits = |value: $float| (value > low) & (value < high);
                    if src.iter().fold(true, |all, &value| all & fits(value.cast())) {
                        // SAFETY: each is within the range of an `i32`.
                        map(src, dst, |value| unsafe { value.cast::<$float>().to_int_unchecked::<i32>() }.cast());
                    } else {
                        map(src, dst, Self::apply);
                    }
                }
            };
        }
        if const { A::DTYPE.size() == 8 } { by_blocks!(f64) } else { by_blocks!(f32) }
    }
}

/// A float as an integer of at most 32 bits. It is what `as` gives, in a form that can be vectorised.
#[inline(always)]
fn saturate<A: Element, B: Element>(value: A) -> B {
    let (low, high) = (f64::NEG_INFINITY.cast::<B>().cast::<f64>(), f64::INFINITY.cast::<B>().cast::<f64>());
    macro_rules! clamped {
        ($float:ty, $high:expr) => {{
            let value: $float = value.cast();
            let value = if value.is_nan() { 0.0 } else { value };
            let value = if value > low as $float { value } else { low as $float };
            let value = if value < $high { value } else { $high };
            // SAFETY: it is within the range of an `i32`, whose bounds this float holds exactly.
            unsafe { value.to_int_unchecked::<i32>() }
        }};
    }
    match B::DTYPE {
        DType::U32 => value.cast(),
        _ if A::DTYPE.size() <= 4 && B::DTYPE.size() < 4 => clamped!(f32, high as f32).cast(),
        // A single cannot hold the upper bound, so all that is above the nearest one is told apart.
        _ if A::DTYPE.size() <= 4 => {
            const BELOW: f32 = (i32::MAX as f32).next_down();
            let single: f32 = value.cast();
            (clamped!(f32, BELOW) | if single > BELOW { i32::MAX } else { 0 }).cast()
        }
        _ => clamped!(f64, high).cast(),
    }
}
