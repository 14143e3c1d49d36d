//! The vector loop: all that is compiled for each closure.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use axten_tensor_core::{DType, Element, MapAxis};

use super::row::Pointers;

/// A function from `N` elements, 1 to 6 of them, to one: any such closure that is `Sync`, and those that
/// [`usually`](super::usually) and [`on_halves`](super::on_halves) adapt.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a function of {N} elements",
    note = "give the closure one parameter for each input, each with its type, as in `|x: f32, y: u8| ...`"
)]
pub trait Elementwise<Types, const N: usize>: sealed::Slices<Types, N> {}

impl<F: sealed::Slices<Types, N>, Types, const N: usize> Elementwise<Types, N> for F {}

pub(super) mod sealed {
    use axten_tensor_core::DType;

    pub trait Slices<Types, const N: usize>: Sync {
        const INPUTS: &'static [DType];
        const OUTPUT: DType;

        /// Whether to build a second loop, which keeps all inputs but the first in registers.
        const HAS_FACTORS: bool = false;

        /// # Safety
        ///
        /// The output and then each input point to `len` aligned elements, and the output overlaps no input.
        /// With `FACTORS`, each input but the first has one element.
        unsafe fn apply<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize);

        /// # Safety
        ///
        /// As for `apply`, on a processor with AVX2 and F16C.
        #[cfg(target_arch = "x86_64")]
        #[inline(always)]
        unsafe fn apply_with_avx2<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize) {
            // SAFETY: the caller's promise.
            unsafe { self.apply::<FACTORS>(sides, len) }
        }
    }
}

macro_rules! closures {
    ($($count:literal: $($type:ident $input:ident $side:literal)*;)*) => {$(
        impl<Function, Out, $($type),*> sealed::Slices<($($type,)*), $count> for Function
        where
            Function: Fn($($type),*) -> Out + Sync,
            Out: Element,
            $($type: Element,)*
        {
            const INPUTS: &'static [DType] = &[$($type::DTYPE),*];
            const OUTPUT: DType = Out::DTYPE;

            // Floats are what is scaled, shifted and clamped. For all types it would cost too much build time.
            const HAS_FACTORS: bool = $count > 1 && [$($type::DTYPE),*][$count - 1].is_float();

            #[inline(always)]
            unsafe fn apply<const FACTORS: bool>(&self, sides: &[*mut u8], len: usize) {
                /// References as parameters tell the compiler that nothing overlaps.
                #[inline(always)]
                #[allow(clippy::too_many_arguments)]
                unsafe fn each<const FACTORS: bool, Out, $($type: Copy),*>(
                    function: &impl Fn($($type),*) -> Out,
                    out: &mut [MaybeUninit<Out>],
                    $($input: *const $type),*
                ) {
                    let mut index = 0;
                    while index < out.len() {
                        // SAFETY: the inputs are as long as the output, but for the factors.
                        $(let $input = unsafe { *$input.add(if FACTORS && $side > 1 { 0 } else { index }) };)*
                        out[index] = MaybeUninit::new(function($($input),*));
                        index += 1;
                    }
                }
                // SAFETY: the caller's promise.
                unsafe {
                    let out = slice::from_raw_parts_mut(sides[0].cast(), len);
                    each::<FACTORS, Out, $($type),*>(self, out, $(sides[$side].cast()),*);
                }
            }
        }
    )*};
}

closures! {
    1: A a 1;
    2: A a 1 B b 2;
    3: A a 1 B b 2 C c 3;
    4: A a 1 B b 2 C c 3 D d 4;
    5: A a 1 B b 2 C c 3 D d 4 E e 5;
    6: A a 1 B b 2 C c 3 D d 4 E e 5 F f 6;
}

/// Runs a closure over a row of so many elements, at each step of a loop whose strides are in bytes.
pub(super) type Loop = unsafe fn(*const (), &Pointers, usize, &MapAxis);

/// A closure with its types erased, so that the loops around it are compiled once for all.
pub(super) struct Kernel<'a> {
    function: *const (),
    /// The loop for sides that all are contiguous along a row.
    pub plain: Loop,
    /// The loop for rows along which each input but the first has one element.
    pub with_factors: Option<Loop>,
    pub inputs: &'static [DType],
    pub output: DType,
    /// The bytes that could be written in the time that one element takes to compute.
    pub cost: usize,
    borrow: PhantomData<&'a ()>,
}

// SAFETY: it is a shared borrow of a closure that is `Sync`.
unsafe impl Sync for Kernel<'_> {}

impl<'a> Kernel<'a> {
    /// The loop is built for AVX2 and for the target's baseline. More levels would cost more build time than they gain.
    #[inline(always)]
    pub fn new<F: Elementwise<Types, N>, Types, const N: usize>(function: &'a F, cost: usize) -> Self {
        let plain = baseline::<F, Types, N, false> as Loop;
        #[cfg(not(target_arch = "x86_64"))]
        let with_factors = const { if F::HAS_FACTORS { Some(baseline::<F, Types, N, true> as Loop) } else { None } };
        #[cfg(target_arch = "x86_64")]
        let (plain, with_factors) = match has_avx2() {
            true => (
                avx2::<F, Types, N, false> as Loop,
                const { if F::HAS_FACTORS { Some(avx2::<F, Types, N, true> as Loop) } else { None } },
            ),
            false => (plain, None),
        };
        let function = std::ptr::from_ref(function).cast();
        Self { function, plain, with_factors, inputs: F::INPUTS, output: F::OUTPUT, cost, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// `body` is one of its own loops. At each step of `rows`, each side has the aligned elements of the closure's type
    /// that this loop takes for a row of `len`. The output overlaps no input.
    #[inline(always)]
    pub unsafe fn run(&self, body: Loop, sides: &Pointers, len: usize, rows: &MapAxis) {
        // SAFETY: its loops were chosen for this closure and this processor.
        unsafe { body(self.function, sides, len, rows) }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn has_avx2() -> bool {
    crate::VectorLevel::current().simd().as_avx2().is_some()
}

/// The body of a [`Loop`]. It keeps the positions in registers.
macro_rules! each_row {
    ($apply:ident, $function:ident, $at:ident, $len:ident, $rows:ident) => {{
        let (mut at, MapAxis { len: mut left, strides }) = ($at.0, *$rows);
        while left > 0 {
            // SAFETY: as in `Kernel::run`.
            unsafe { (*$function.cast::<F>()).$apply::<FACTORS>(&at, $len) };
            let mut side = 0;
            while side <= N {
                at[side] = at[side].wrapping_offset(strides[side]);
                side += 1;
            }
            left -= 1;
        }
    }};
}

unsafe fn baseline<F: Elementwise<Types, N>, Types, const N: usize, const FACTORS: bool>(
    function: *const (),
    at: &Pointers,
    len: usize,
    rows: &MapAxis,
) {
    each_row!(apply, function, at, len, rows)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn avx2<F: Elementwise<Types, N>, Types, const N: usize, const FACTORS: bool>(
    function: *const (),
    at: &Pointers,
    len: usize,
    rows: &MapAxis,
) {
    each_row!(apply_with_avx2, function, at, len, rows)
}
