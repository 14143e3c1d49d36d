//! Closures with a faster loop than the compiler would make of them alone.

use std::mem::MaybeUninit;
use std::slice;

use axten_tensor_core::{DType, Element, f16};

use super::kernel::{Elementwise, sealed};

/// The elements of a stretch that is usual or not as a whole.
const STRETCH: usize = 256;

/// `function` of one input, with a second loop for stretches in which all elements pass `is_usual`.
///
/// The compiler leaves out of that loop whatever the function does only for other elements, provided that it asks the
/// same question. So a rare case may be slow, or a call that cannot be vectorised, at no cost to the rest.
///
/// ```
/// use axten_backend_cpu::map::{map, math, usually};
/// use axten_tensor_core::{DType, Tensor};
///
/// let mut out = Tensor::ones([2], DType::F64)?;
/// let angles = Tensor::from_vec(vec![0.0f64, 1e300], [2])?;
/// map([&angles], out.view_mut()?, usually(math::is_small_angle, #[inline(always)] |x: f64| math::sin(x)))?;
/// assert_eq!(out.to_vec::<f64>()?, [0.0, 1e300f64.sin()]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub fn usually<A: Element, Out: Element>(
    is_usual: impl Fn(A) -> bool + Sync,
    function: impl Fn(A) -> Out + Sync,
) -> impl Elementwise<[A; 1], 1> {
    Usually(is_usual, function)
}

struct Usually<Test, Function>(Test, Function);

impl<A, Out, Test, Function> sealed::Slices<[A; 1], 1> for Usually<Test, Function>
where
    A: Element,
    Out: Element,
    Test: Fn(A) -> bool + Sync,
    Function: Fn(A) -> Out + Sync,
{
    const INPUTS: &'static [DType] = &[A::DTYPE];
    const OUTPUT: DType = Out::DTYPE;

    #[inline(always)]
    unsafe fn apply<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize) {
        // SAFETY: the caller's promise.
        let (out, input) = unsafe {
            (
                slice::from_raw_parts_mut(sides[0].cast::<MaybeUninit<Out>>(), len),
                slice::from_raw_parts(sides[1].cast::<A>(), len),
            )
        };
        for (out, input) in out.chunks_mut(STRETCH).zip(input.chunks(STRETCH)) {
            if input.iter().map(|&x| u32::from(!self.0(x))).sum::<u32>() == 0 {
                for (out, &x) in out.iter_mut().zip(input) {
                    out.write(if self.0(x) { self.1(x) } else { Out::default() });
                }
            } else {
                for (out, &x) in out.iter_mut().zip(input) {
                    out.write(self.1(x));
                }
            }
        }
    }
}

/// A short `function` of two `f32`s, as one of `f16`s that converts in registers.
///
/// The loop's own casts go through buffers, which for a mere sum takes longer than the memory does.
pub fn on_halves(function: impl Fn(f32, f32) -> f32 + Sync) -> impl Elementwise<[f16; 2], 2> {
    OnHalves(function)
}

struct OnHalves<Function>(Function);

impl<Function: Fn(f32, f32) -> f32 + Sync> sealed::Slices<[f16; 2], 2> for OnHalves<Function> {
    const INPUTS: &'static [DType] = &[DType::F16; 2];
    const OUTPUT: DType = DType::F16;
    const HAS_FACTORS: bool = true;

    #[inline(never)]
    unsafe fn apply<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize) {
        let each = |a: f16, b: f16| f16::from_f32(self.0(a.into(), b.into()));
        // SAFETY: the caller's promise.
        unsafe { sealed::Slices::<(f16, f16), 2>::apply::<FACTORS>(&each, sides, len) }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn apply_with_avx2<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize) {
        use std::arch::x86_64::{__m256, _MM_FROUND_TO_NEAREST_INT, _mm_loadu_si128, _mm_storeu_si128};
        use std::arch::x86_64::{_mm_set1_epi16, _mm256_cvtph_ps, _mm256_cvtps_ph};
        use std::mem::transmute;

        const LANES: usize = 8;
        let [out, left, right] = [0, 1, 2].map(|side| sides[side].cast::<i16>());
        let whole = len - len % LANES;
        // SAFETY: each step takes whole vectors within the sides, and `apply` takes the rest.
        unsafe {
            let factor = FACTORS.then(|| _mm_set1_epi16(*right));
            for at in (0..whole / LANES).map(|step| step * LANES) {
                let b = if let Some(factor) = factor { factor } else { _mm_loadu_si128(right.add(at).cast()) };
                let mut a = transmute::<__m256, [f32; LANES]>(_mm256_cvtph_ps(_mm_loadu_si128(left.add(at).cast())));
                for (a, b) in a.iter_mut().zip(&transmute::<__m256, [f32; LANES]>(_mm256_cvtph_ps(b))) {
                    *a = self.0(*a, *b);
                }
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(transmute::<[f32; LANES], __m256>(a));
                _mm_storeu_si128(out.add(at).cast(), halves);
            }
            if whole < len {
                let rest = [out.add(whole), left.add(whole), right.add(if FACTORS { 0 } else { whole })];
                self.apply::<FACTORS>(&rest.map(<*mut i16>::cast), len - whole);
            }
        }
    }
}
