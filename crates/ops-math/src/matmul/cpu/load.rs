//! Reading each float type as vectors of the type that it is added up in.

use axten_tensor_core::{Float, bf16, f16};
use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, f32x8, f64x4};

/// Evaluates `$body` with `$T` the type of a float dtype.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T => $body;
            DType::F16 => axten_tensor_core::f16, DType::BF16 => axten_tensor_core::bf16, DType::F32 => f32, _ => f64)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:pat => $type:ty),*) => {
        match $dtype {
            $($variant => {
                type $T = $type;
                $body
            })*
        }
    };
}
pub(super) use with_type;

/// Evaluates `$body` as a function of its own, built for a vector level. Only levels that differ for 32-byte
/// vectors are built.
macro_rules! at_level {
    ($level:expr, $simd:ident => $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        match ($level.as_avx2(), $level.as_sse2().expect("every x86-64 has SSE2")) {
            (Some($simd), _) => $simd.vectorize(#[inline(always)] || $body),
            (_, $simd) => $simd.vectorize(#[inline(always)] || $body),
        }
        #[cfg(not(target_arch = "x86_64"))]
        fearless_simd::dispatch!($level, $simd => $body)
    }};
}
pub(super) use at_level;

/// A type that the kernels stream from memory.
///
/// Vectors are 32 bytes everywhere: memory limits these kernels, so wider ones would only add to the build.
pub(super) trait Load: Float<Wide: SimdFloatElement> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self::Wide>;

    /// # Safety
    ///
    /// A vector's worth of elements may be read at `from`.
    unsafe fn load<S: Simd>(simd: S, from: *const Self) -> Self::Vector<S>;

    /// Reads values that are wide already.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn load_wide<S: Simd>(simd: S, from: *const Self::Wide) -> Self::Vector<S> {
        // SAFETY: the caller names these elements.
        Self::Vector::from_slice(simd, unsafe { std::slice::from_raw_parts(from, Self::Vector::<S>::LEN) })
    }

    /// # Safety
    ///
    /// A vector's worth of elements may be written at `to`.
    #[inline(always)]
    unsafe fn store<S: Simd>(vector: Self::Vector<S>, to: *mut Self::Wide) {
        // SAFETY: the caller names these elements.
        unsafe { to.copy_from_nonoverlapping(vector.as_slice().as_ptr(), Self::Vector::<S>::LEN) }
    }
}

macro_rules! wide {
    ($($type:ty => $vector:ident),*) => {$(
        impl Load for $type {
            type Vector<S: Simd> = $vector<S>;

            #[inline(always)]
            unsafe fn load<S: Simd>(simd: S, from: *const Self) -> $vector<S> {
                // SAFETY: the caller's promise is the same.
                unsafe { Self::load_wide(simd, from) }
            }
        }
    )*};
}

wide!(f32 => f32x8, f64 => f64x4);

macro_rules! halves {
    ($($type:ty => $portable:ident, $avx2:expr;)*) => {$(
        impl Load for $type {
            type Vector<S: Simd> = f32x8<S>;

            #[inline(always)]
            unsafe fn load<S: Simd>(simd: S, from: *const Self) -> f32x8<S> {
                // SAFETY: the caller names eight elements.
                let bits = unsafe { from.cast::<[u16; 8]>().read() };
                #[cfg(target_arch = "x86_64")]
                if simd.level().as_avx2().is_some() {
                    use std::arch::x86_64::*;
                    use std::mem::transmute;
                    // SAFETY: this level has AVX2 and F16C, and any bits are valid in all four types.
                    let values = unsafe { transmute::<__m256, [f32; 8]>($avx2(transmute::<[u16; 8], __m128i>(bits))) };
                    return f32x8::load_array(simd, values);
                }
                f32x8::from_fn(simd, #[inline(always)] |lane| $portable(bits[lane].into()))
            }
        }
    )*};
}

halves! {
    bf16 => from_bf16, widen_bf16;
    f16 => from_f16, _mm256_cvtph_ps;
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn widen_bf16(bits: std::arch::x86_64::__m128i) -> std::arch::x86_64::__m256 {
    use std::arch::x86_64::*;
    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits)))
}

#[inline(always)]
fn from_bf16(bits: u32) -> f32 {
    f32::from_bits(bits << 16)
}

/// It has no branch, so that it can be vectorised. The product moves the exponent's bias, subnormals included.
#[inline(always)]
fn from_f16(bits: u32) -> f32 {
    const REBIAS: f32 = (1u128 << (127 - 15)) as f32;
    let magnitude = (f32::from_bits((bits & 0x7fff) << 13) * REBIAS).to_bits();
    let infinite = if bits & 0x7c00 == 0x7c00 { f32::INFINITY.to_bits() } else { 0 };
    f32::from_bits(magnitude | infinite | (bits & 0x8000) << 16)
}
