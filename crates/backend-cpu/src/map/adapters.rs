//! Closures with a faster loop than the compiler would make of them alone.

use std::mem::MaybeUninit;
use std::slice;

use axten_tensor_core::{DType, Element, f16};

use super::kernel::{BLOCK, Elementwise, sealed};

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
    unsafe fn apply(&self, sides: &[*mut u8], len: usize, repeats: u32) {
        // SAFETY: the caller's promise.
        let out = unsafe { slice::from_raw_parts_mut(sides[0].cast::<MaybeUninit<Out>>(), len) };
        for (block, out) in out.chunks_mut(BLOCK).enumerate() {
            let start = if repeats == 0 { block * BLOCK } else { 0 };
            // SAFETY: as above.
            let input = unsafe { slice::from_raw_parts(sides[1].cast::<A>().add(start), out.len()) };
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

    #[inline(never)]
    unsafe fn apply(&self, sides: &[*mut u8], len: usize, repeats: u32) {
        let each = |a: f16, b: f16| f16::from_f32(self.0(a.into(), b.into()));
        // SAFETY: the caller's promise.
        unsafe { sealed::Slices::<(f16, f16), 2>::apply(&each, sides, len, repeats) }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn apply_with_avx2(&self, sides: &[*mut u8], len: usize, repeats: u32) {
        use std::arch::x86_64::{__m256, _MM_FROUND_TO_NEAREST_INT, _mm_loadu_si128, _mm_storeu_si128};
        use std::arch::x86_64::{_mm256_cvtph_ps, _mm256_cvtps_ph};
        use std::mem::transmute;

        const LANES: usize = 8;
        let steps = [0, 1, 2].map(|side| if repeats & 1 << side == 0 { LANES * size_of::<f16>() } else { 0 });
        let mut at = [sides[0], sides[1], sides[2]];
        // SAFETY: each step takes whole vectors within the sides, and `apply` takes the rest.
        unsafe {
            for _ in 0..len / LANES {
                let mut a = transmute::<__m256, [f32; LANES]>(_mm256_cvtph_ps(_mm_loadu_si128(at[1].cast())));
                let b = transmute::<__m256, [f32; LANES]>(_mm256_cvtph_ps(_mm_loadu_si128(at[2].cast())));
                for (a, b) in a.iter_mut().zip(&b) {
                    *a = self.0(*a, *b);
                }
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(transmute::<[f32; LANES], __m256>(a));
                _mm_storeu_si128(at[0].cast(), halves);
                at = [at[0].add(steps[0]), at[1].add(steps[1]), at[2].add(steps[2])];
            }
            self.apply(&at, len % LANES, repeats);
        }
    }
}
