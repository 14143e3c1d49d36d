//! Runs of `f16` and `bf16` to and from the `f32` that they are added in, on AVX2 and F16C.

use std::arch::x86_64::{
    _MM_FROUND_TO_NEAREST_INT, _mm_loadu_si128, _mm_storeu_si128, _mm256_cvtph_ps, _mm256_cvtps_ph, _mm256_loadu_ps,
    _mm256_storeu_ps,
};

use axten_tensor_core::{DType, Element, bf16, f16};

use crate::VectorLevel;

/// Casts a run of this many elements. They must be aligned and there on both sides, which are apart.
pub(super) type CastRun = unsafe fn(*const u8, *mut u8, usize);

/// The loop for this pair of dtypes, if there is one that `level` can run.
pub(super) fn cast_run(from: DType, to: DType, level: VectorLevel) -> Option<CastRun> {
    // The level includes F16C.
    level.simd().as_avx2()?;
    match (from, to) {
        (DType::F16, DType::F32) => Some(widen_f16),
        (DType::F32, DType::F16) => Some(narrow_f16),
        (DType::BF16, DType::F32) => Some(cast::<bf16, f32>),
        (DType::F32, DType::BF16) => Some(cast::<f32, bf16>),
        _ => None,
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn cast<A: Element, B: Element>(src: *const u8, dst: *mut u8, len: usize) {
    for index in 0..len {
        // SAFETY: the caller's promise.
        unsafe { dst.cast::<B>().add(index).write(src.cast::<A>().add(index).read().cast()) };
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn widen_f16(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: each step takes eight elements within the run, and the cast takes the rest.
    unsafe {
        for step in 0..len / 8 {
            _mm256_storeu_ps(dst.add(step * 32).cast(), _mm256_cvtph_ps(_mm_loadu_si128(src.add(step * 16).cast())));
        }
        cast::<f16, f32>(src.add(len / 8 * 16), dst.add(len / 8 * 32), len % 8);
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn narrow_f16(src: *const u8, dst: *mut u8, len: usize) {
    // SAFETY: as in `widen_f16`.
    unsafe {
        for step in 0..len / 8 {
            let narrow = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(src.add(step * 32).cast()));
            _mm_storeu_si128(dst.add(step * 16).cast(), narrow);
        }
        cast::<f32, f16>(src.add(len / 8 * 32), dst.add(len / 8 * 16), len % 8);
    }
}
