//! The vector loop: all that is compiled for each closure.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use axten_tensor_core::{DType, Element};

use super::row::Pointers;

/// The elements that the loop takes at a time if an input repeats, and so the copies of it that there must be.
pub(super) const BLOCK: usize = 128;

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

        /// # Safety
        ///
        /// The output and then each input point to `len` aligned elements, and the output overlaps no input.
        /// An input whose bit is set in `repeats` has only the first block of them, which stands for each.
        unsafe fn apply(&self, sides: &[*mut u8], len: usize, repeats: u32);

        /// # Safety
        ///
        /// As for `apply`, on a processor with AVX2 and F16C.
        #[cfg(target_arch = "x86_64")]
        #[inline(always)]
        unsafe fn apply_with_avx2(&self, sides: &[*mut u8], len: usize, repeats: u32) {
            // SAFETY: the caller's promise.
            unsafe { self.apply(sides, len, repeats) }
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

            #[inline(always)]
            unsafe fn apply(&self, sides: &[*mut u8], len: usize, repeats: u32) {
                /// References as parameters tell the compiler that nothing overlaps.
                #[inline(always)]
                #[allow(clippy::too_many_arguments)]
                unsafe fn each<Out, $($type: Copy),*>(
                    function: &impl Fn($($type),*) -> Out,
                    out: &mut [MaybeUninit<Out>],
                    $($input: *const $type),*
                ) {
                    let mut index = 0;
                    while index < out.len() {
                        // SAFETY: the inputs are as long as the output.
                        out[index] = MaybeUninit::new(function($(unsafe { *$input.add(index) }),*));
                        index += 1;
                    }
                }
                let block = if repeats == 0 { len } else { BLOCK };
                $(let mut $input = sides[$side].cast::<$type>();)*
                let mut done = 0;
                while done < len {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let out = sides[0].cast::<MaybeUninit<Out>>().add(done);
                        each(self, slice::from_raw_parts_mut(out, block.min(len - done)), $($input),*);
                    }
                    $($input = $input.wrapping_add(if repeats & 1 << $side == 0 { block } else { 0 });)*
                    done += block;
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

/// A closure with its types erased, so that the loops around it are compiled once for all.
pub(super) struct Kernel<'a> {
    function: *const (),
    apply: unsafe fn(*const (), &Pointers, usize, u32),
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
        let apply = baseline::<F, Types, N> as unsafe fn(_, &_, _, _);
        #[cfg(target_arch = "x86_64")]
        let apply = if has_avx2() { avx2::<F, Types, N> } else { apply };
        let function = std::ptr::from_ref(function).cast();
        Self { function, apply, inputs: F::INPUTS, output: F::OUTPUT, cost, borrow: PhantomData }
    }

    /// # Safety
    ///
    /// Each side has `len` aligned elements of the closure's type, or a [`BLOCK`] if it has that many and its bit is
    /// set in `repeats`. The output overlaps no input.
    #[inline(always)]
    pub unsafe fn run(&self, sides: &Pointers, len: usize, repeats: u32) {
        // SAFETY: `apply` was chosen for this closure and this processor.
        unsafe { (self.apply)(self.function, sides, len, repeats) }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
fn has_avx2() -> bool {
    crate::VectorLevel::current().simd().as_avx2().is_some()
}

unsafe fn baseline<F: Elementwise<Types, N>, Types, const N: usize>(
    function: *const (),
    at: &Pointers,
    len: usize,
    repeats: u32,
) {
    // SAFETY: as in `Kernel::run`.
    unsafe { (*function.cast::<F>()).apply(&at.0, len, repeats) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn avx2<F: Elementwise<Types, N>, Types, const N: usize>(
    function: *const (),
    at: &Pointers,
    len: usize,
    repeats: u32,
) {
    // SAFETY: as in `Kernel::run`.
    unsafe { (*function.cast::<F>()).apply_with_avx2(&at.0, len, repeats) }
}
