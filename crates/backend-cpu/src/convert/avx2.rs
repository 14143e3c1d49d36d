//! Casts in AVX2 between the common floats and the integers.
//!
//! Compilers do not find these instructions by themselves, or not in every version. Each dtype says how it is loaded
//! as singles and stored from them, and each pair of them makes one loop.

use std::arch::x86_64::*;

use axten_tensor_core::{DType, Element, bf16, f16};

use super::rows::Row;
use crate::copy::nest::Place;
use crate::prefetch::{AHEAD, prefetch_all};

/// The singles of one step, which make a whole vector of bytes.
type Singles = [__m256; 4];
const STEP: usize = 32;

/// The loop for a pair, if it is one of these. The processor must have AVX2 and F16C for it to be called.
pub(super) fn row(from: DType, to: DType) -> Option<Row> {
    fn to_half<A: Element>(to: DType) -> Option<Row> {
        match to {
            DType::F16 => Some(cast::<A, f16>),
            DType::BF16 => Some(cast::<A, bf16>),
            _ => None,
        }
    }
    fn to_float<A: Element>(to: DType) -> Option<Row> {
        if to == DType::F32 { Some(cast::<A, f32>) } else { to_half::<A>(to) }
    }
    fn to_any<A: Element>(to: DType) -> Option<Row> {
        match to {
            DType::U8 => Some(cast::<A, u8>),
            DType::I8 => Some(cast::<A, i8>),
            DType::U16 => Some(cast::<A, u16>),
            DType::I16 => Some(cast::<A, i16>),
            DType::I32 => Some(cast::<A, i32>),
            _ => to_float::<A>(to),
        }
    }
    match from {
        _ if from == to => None,
        DType::Bool | DType::U8 => to_float::<u8>(to),
        DType::I8 => to_float::<i8>(to),
        DType::U16 => to_float::<u16>(to),
        DType::I16 => to_float::<i16>(to),
        DType::I32 => to_half::<i32>(to),
        DType::I64 => to_half::<i64>(to),
        DType::F32 => to_any::<f32>(to),
        DType::F16 => to_any::<f16>(to),
        DType::BF16 => to_any::<bf16>(to),
        _ => None,
    }
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn cast<A: Element, B: Element>(at: Place, len: usize) {
    let (from, to) = (size_of::<A>(), size_of::<B>());
    // SAFETY: each step lies within the row, whose sides are apart.
    unsafe {
        // A factor for each row of an elementwise op comes by itself.
        if len == 1 {
            return at.dst.cast::<B>().write(at.src.cast::<A>().read().cast());
        }
        if len < STEP {
            return padded(cast::<A, B>, at, [len * from, len * to]);
        }
        let step = |done: usize| {
            let (src, dst) = (at.src.add(done * from), at.dst.add(done * to));
            // The processor does not fetch far enough ahead for a source that is read faster than the rest.
            if from > to {
                prefetch_all(src.wrapping_add(AHEAD), STEP * from);
            }
            // Past the row's end may be lines that another thread is writing.
            prefetch_all(at.dst.wrapping_add((done * to + AHEAD).min((len - STEP) * to)), STEP * to);
            let eight = |nth: usize| load::<A, B>(src.add(8 * nth * from));
            store::<A, B>(dst.cast(), [eight(0), eight(1), eight(2), eight(3)]);
        };
        // The last step is moved back to end where the row does.
        (0..len / STEP).for_each(|nth| step(nth * STEP));
        if !len.is_multiple_of(STEP) {
            step(len - STEP);
        }
    }
}

/// Casts less than a step, which has so many bytes on each side.
#[inline(never)]
unsafe fn padded(cast: Row, at: Place, [read, written]: [usize; 2]) {
    let (mut before, mut after) = ([0u64; STEP], [0u32; STEP]);
    let (src, dst) = (before.as_mut_ptr().cast::<u8>(), after.as_mut_ptr().cast::<u8>());
    // SAFETY: the caller names those bytes, and each buffer holds a step of any dtype on its side.
    unsafe {
        src.copy_from_nonoverlapping(at.src, read);
        cast(Place { src, dst }, STEP);
        at.dst.copy_from_nonoverlapping(dst, written);
    }
}

/// Eight of `A`, as singles that round to the same `B`.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn load<A: Element, B: Element>(src: *const u8) -> __m256 {
    // SAFETY: each arm loads eight elements.
    unsafe {
        match A::DTYPE {
            DType::U8 => _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(src.cast()))),
            DType::I8 => _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(src.cast()))),
            DType::U16 => _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(_mm_loadu_si128(src.cast()))),
            DType::I16 => _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32(_mm_loadu_si128(src.cast()))),
            // All that a single rounds is infinite as an `f16`.
            DType::I32 if B::DTYPE == DType::F16 => _mm256_cvtepi32_ps(_mm256_loadu_si256(src.cast())),
            DType::I32 => to_odd(_mm256_loadu_si256(src.cast())),
            DType::I64 => long::<B>(_mm256_loadu_ps(src.cast()), _mm256_loadu_ps(src.add(32).cast())),
            DType::F16 => _mm256_cvtph_ps(_mm_loadu_si128(src.cast())),
            DType::BF16 => {
                let bits = _mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(src.cast())));
                if B::DTYPE == DType::F32 { quiet(_mm256_castsi256_ps(bits)) } else { _mm256_castsi256_ps(bits) }
            }
            _ => _mm256_loadu_ps(src.cast()),
        }
    }
}

/// Each word as a single. One that has too many bits has its lowest eight folded into the next, which spares it being
/// rounded twice.
#[inline]
#[target_feature(enable = "avx2")]
fn to_odd(words: __m256i) -> __m256 {
    let is_long = _mm256_cmpgt_epi32(_mm256_abs_epi32(words), _mm256_set1_epi32(1 << f32::MANTISSA_DIGITS));
    let lost = _mm256_srli_epi32::<24>(is_long);
    let folded = _mm256_or_si256(words, _mm256_add_epi32(_mm256_and_si256(words, lost), lost));
    _mm256_cvtepi32_ps(_mm256_andnot_si256(lost, folded))
}

/// Eight `i64`, as singles that round to the same `B`, which is a float of two bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn long<B: Element>(first: __m256, second: __m256) -> __m256 {
    let in_order = |words| _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_castps_si256(words));
    let low = in_order(_mm256_shuffle_ps::<0b10_00_10_00>(first, second));
    let high = in_order(_mm256_shuffle_ps::<0b11_01_11_01>(first, second));
    let (sign, fits) = (_mm256_srai_epi32::<31>(high), _mm256_cmpeq_epi32(high, _mm256_srai_epi32::<31>(low)));
    if B::DTYPE == DType::F16 {
        return _mm256_cvtepi32_ps(_mm256_blendv_epi8(_mm256_xor_si256(sign, _mm256_set1_epi32(i32::MAX)), low, fits));
    }
    // A number that does not fit a word loses 16 bits or 32, and its last bit is set if any of those was.
    let nearly_fits = _mm256_cmpeq_epi32(_mm256_srai_epi32::<15>(high), sign);
    let sticky = |word, lost| _mm256_or_si256(word, _mm256_min_epu32(lost, _mm256_set1_epi32(1)));
    let middle = _mm256_or_si256(_mm256_slli_epi32::<16>(high), _mm256_srli_epi32::<16>(low));
    let cut = _mm256_blendv_epi8(sticky(high, low), sticky(middle, _mm256_slli_epi32::<16>(low)), nearly_fits);
    let cuts = _mm256_add_epi32(_mm256_add_epi32(fits, nearly_fits), _mm256_set1_epi32(2));
    let bits = _mm256_castps_si256(to_odd(_mm256_blendv_epi8(cut, low, fits)));
    // Each cut adds 16 to the exponent.
    _mm256_castsi256_ps(_mm256_add_epi32(bits, _mm256_slli_epi32::<27>(cuts)))
}

/// Stores a step of `B` that came from `A`.
#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn store<A: Element, B: Element>(dst: *mut __m256i, singles: Singles) {
    let narrow = |nth: usize| narrow::<A, B>(singles[nth]);
    let packed = |nth: usize| match B::DTYPE {
        DType::U16 | DType::BF16 => _mm256_packus_epi32(narrow(nth), narrow(nth + 1)),
        _ => _mm256_packs_epi32(narrow(nth), narrow(nth + 1)),
    };
    let half = |nth: usize| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles[nth]);
    // Packing works within each half of a vector, and so its result must be put in order.
    let in_order = |bytes| _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    for nth in 0..size_of::<B>() {
        let vector = match B::DTYPE {
            DType::U8 => in_order(_mm256_packus_epi16(packed(0), packed(2))),
            DType::I8 => in_order(_mm256_packs_epi16(packed(0), packed(2))),
            DType::U16 | DType::I16 | DType::BF16 => _mm256_permute4x64_epi64::<0b11_01_10_00>(packed(2 * nth)),
            DType::F16 => _mm256_set_m128i(half(2 * nth + 1), half(2 * nth)),
            _ => narrow(nth),
        };
        // SAFETY: a step is a vector for each byte of an element.
        unsafe { _mm256_storeu_si256(dst.add(nth), vector) };
    }
}

/// Each of `singles` as a word that packs to its `B`, with saturation.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow<A: Element, B: Element>(singles: __m256) -> __m256i {
    let (bits, is_number) = (_mm256_castps_si256(singles), _mm256_cmp_ps::<_CMP_ORD_Q>(singles, singles));
    // Converting gives the least `i32` for NaN and for all that is out of range. The minimum of a NaN is its second
    // operand.
    let below = |high: f32, singles| _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(high), singles));
    match B::DTYPE {
        DType::U8 | DType::U16 => below(65535.0, singles),
        DType::I8 | DType::I16 => below(32767.0, _mm256_and_ps(singles, is_number)),
        DType::I32 => {
            let is_above = _mm256_cmp_ps::<_CMP_GE_OQ>(singles, _mm256_set1_ps(-(i32::MIN as f32)));
            _mm256_xor_si256(_mm256_cvttps_epi32(_mm256_and_ps(singles, is_number)), _mm256_castps_si256(is_above))
        }
        DType::BF16 if size_of::<A>() == 1 => _mm256_srli_epi32::<16>(bits),
        DType::BF16 => {
            let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
            let to_even = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
            _mm256_srli_epi32::<16>(if A::DTYPE.is_float() {
                _mm256_add_epi32(
                    _mm256_castps_si256(quiet(singles)),
                    _mm256_and_si256(to_even, _mm256_castps_si256(is_number)),
                )
            } else {
                _mm256_add_epi32(bits, to_even)
            })
        }
        _ => bits,
    }
}

/// Sets the highest bit of each NaN's payload.
#[inline]
#[target_feature(enable = "avx2")]
fn quiet(singles: __m256) -> __m256 {
    let bit = _mm256_castsi256_ps(_mm256_set1_epi32(1 << (f32::MANTISSA_DIGITS - 2)));
    _mm256_or_ps(singles, _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_ORD_Q>(singles, singles), bit))
}
