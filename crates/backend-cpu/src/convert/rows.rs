//! Casting one contiguous row.

use std::mem::MaybeUninit;

use axten_tensor_core::{Cast, DType, Element, with_element};

use crate::VectorLevel;
use crate::copy::nest::Place;

/// Casts this many elements, which are aligned and there on both sides.
type Row = unsafe fn(Place, usize);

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
        let is_narrow_float = |dtype: DType| dtype.is_float() && dtype.size() < 4;
        let fits_single = from.size() < 4;
        if fits_single && to != DType::F32 && (is_narrow_float(from) || is_narrow_float(to)) {
            let (widen, narrow) = (row(from, DType::F32, level), row(DType::F32, to, level));
            Self::ThroughSingle { widen, narrow, from: from.size(), to: to.size() }
        } else {
            Self::Direct(row(from, to, level))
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

fn row(from: DType, to: DType, _level: VectorLevel) -> Row {
    #[cfg(target_arch = "x86_64")]
    if _level.simd().as_avx2().is_some() {
        return match (from, to) {
            (DType::F16, DType::F32) => avx2::widen_f16,
            (DType::F32, DType::F16) => avx2::narrow_f16,
            _ => with_element!(from, A => with_element!(to, B => const {
                if is_common(A::DTYPE, B::DTYPE) { avx2::each::<A, B> as Row } else { each::<A, B> }
            })),
        };
    }
    with_element!(from, A => with_element!(to, B => each::<A, B>))
}

/// The pairs that are worth building a second time, for wider vectors.
#[cfg(target_arch = "x86_64")]
const fn is_common(from: DType, to: DType) -> bool {
    const fn is_usual(dtype: DType) -> bool {
        !(matches!(dtype, DType::Complex64 | DType::Complex128) || dtype.is_float() && dtype.size() < 4)
    }
    matches!((from, to), (DType::BF16, DType::F32) | (DType::F32, DType::BF16)) || is_usual(from) && is_usual(to)
}

#[inline(always)]
unsafe fn each<A: Element, B: Element>(at: Place, len: usize) {
    // SAFETY: the caller names these elements, and the sides are apart.
    let (src, dst) = unsafe {
        (
            std::slice::from_raw_parts(at.src.cast::<A>(), len),
            std::slice::from_raw_parts_mut(at.dst.cast::<MaybeUninit<B>>(), len),
        )
    };
    cast_all(src, dst);
}

#[inline(always)]
fn cast_all<A: Element, B: Element>(src: &[A], dst: &mut [MaybeUninit<B>]) {
    for (dst, &src) in dst.iter_mut().zip(src) {
        dst.write(if const { A::DTYPE.is_float() && B::DTYPE.is_integer() && B::DTYPE.size() <= 4 } {
            saturate(src)
        } else {
            src.cast()
        });
    }
}

/// A float as an integer of at most 32 bits. It is what `as` gives, in a form that can be vectorised.
#[inline(always)]
fn saturate<A: Element, B: Element>(value: A) -> B {
    let (low, high) = (f64::NEG_INFINITY.cast::<B>().cast::<f64>(), f64::INFINITY.cast::<B>().cast::<f64>());
    macro_rules! clamped {
        ($float:ty) => {{
            let value: $float = value.cast();
            let value = if value.is_nan() { 0.0 } else { value };
            let value = if value > low as $float { value } else { low as $float };
            let value = if value < high as $float { value } else { high as $float };
            // SAFETY: it is within the range of an `i32`, whose bounds this float holds exactly.
            unsafe { value.to_int_unchecked::<i32>() }.cast()
        }};
    }
    match B::DTYPE {
        DType::U32 => value.cast(),
        _ if A::DTYPE.size() <= 4 && B::DTYPE.size() < 4 => clamped!(f32),
        _ => clamped!(f64),
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        _MM_FROUND_TO_NEAREST_INT, _mm_loadu_si128, _mm_storeu_si128, _mm256_cvtph_ps, _mm256_cvtps_ph,
        _mm256_loadu_ps, _mm256_storeu_ps,
    };

    use axten_tensor_core::{Element, f16};

    use super::Place;

    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn each<A: Element, B: Element>(at: Place, len: usize) {
        // SAFETY: the caller's promise is the same.
        unsafe { super::each::<A, B>(at, len) }
    }

    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn widen_f16(mut at: Place, len: usize) {
        // SAFETY: each step takes eight elements within the row, and `each` takes the rest.
        unsafe {
            for _ in 0..len / 8 {
                _mm256_storeu_ps(at.dst.cast(), _mm256_cvtph_ps(_mm_loadu_si128(at.src.cast())));
                at = at.offset(16, 32);
            }
            each::<f16, f32>(at, len % 8);
        }
    }

    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn narrow_f16(mut at: Place, len: usize) {
        // SAFETY: as in `widen_f16`.
        unsafe {
            for _ in 0..len / 8 {
                _mm_storeu_si128(
                    at.dst.cast(),
                    _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(at.src.cast())),
                );
                at = at.offset(32, 16);
            }
            each::<f32, f16>(at, len % 8);
        }
    }
}
