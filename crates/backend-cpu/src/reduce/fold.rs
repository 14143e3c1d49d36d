//! The vector loops: all that is compiled for each reducer.

use axten_tensor_core::DType;

use super::Reducer;
use crate::VectorLevel;

/// For each group and each of `width` lanes, combines `terms` values into one accumulator. Strides
/// count values, and neighbouring lanes are adjacent on both sides.
#[derive(Clone, Copy)]
pub(super) struct Fold {
    pub src: Values,
    pub dst: *mut u8,
    pub groups: Groups,
    pub width: usize,
    pub terms: Terms,
    /// Whether `dst` already holds accumulators, to be combined with the new ones.
    pub accumulate: bool,
}

/// The first value of a fold.
#[derive(Clone, Copy)]
pub(super) enum Values {
    Elements(*const u8),
    Accumulators(*const u8),
}

#[derive(Clone, Copy)]
pub(super) struct Groups {
    pub len: usize,
    pub src: usize,
    pub dst: usize,
}

impl Groups {
    pub const ONE: Self = Self { len: 1, src: 0, dst: 0 };
}

/// There is at least one. Term `i` is shifted by `first_position + i * position_stride`.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub len: usize,
    pub stride: isize,
    pub first_position: usize,
    pub position_stride: usize,
}

/// What the loop must know of a reducer's types, and the instructions that its caller chose.
#[derive(Clone, Copy)]
pub(super) struct Types {
    pub input: DType,
    pub acc_size: usize,
    pub output: DType,
    pub positions: bool,
    pub level: VectorLevel,
}

/// A reducer with its types erased, so that the loops around these are compiled once for all.
pub(super) trait Kernels: Sync {
    fn types(&self) -> Types;

    /// # Safety
    ///
    /// All that it reaches is aligned, what it reads is initialised, and nothing else reaches what it writes.
    unsafe fn fold(&self, fold: &Fold);

    /// Writes the results of `len` accumulators.
    ///
    /// # Safety
    ///
    /// As for [`fold`](Self::fold).
    unsafe fn finish(&self, totals: *const u8, results: *mut u8, len: usize);

    /// Writes the result of no elements.
    ///
    /// # Safety
    ///
    /// There is aligned room for it.
    unsafe fn finish_empty(&self, result: *mut u8);
}

pub(super) struct Compiled<'a, R> {
    reducer: &'a R,
    dtypes: (DType, DType),
    level: VectorLevel,
}

impl<'a, R: Reducer> Compiled<'a, R> {
    pub fn new(reducer: &'a R, dtypes: (DType, DType), level: VectorLevel) -> Self {
        const { assert!(matches!(size_of::<R::Acc>(), 1..=64), "an accumulator takes 1 to 64 bytes") };
        Self { reducer, dtypes, level }
    }

    /// Runs `body` built for AVX2, or for the target's baseline. Memory bounds these loops, so more
    /// levels would cost build time and gain nothing.
    #[inline(always)]
    fn vectorized(&self, body: impl FnOnce()) {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        if let Some(avx2) = self.level.simd().as_avx2() {
            return fearless_simd::Simd::vectorize(avx2, body);
        }
        let _ = self.level;
        body();
    }
}

impl<R: Reducer> Kernels for Compiled<'_, R> {
    fn types(&self) -> Types {
        Types {
            input: self.dtypes.0,
            acc_size: size_of::<R::Acc>(),
            output: self.dtypes.1,
            positions: R::POSITIONS,
            level: self.level,
        }
    }

    unsafe fn fold(&self, fold: &Fold) {
        let (reducer, Fold { terms, accumulate, .. }) = (self.reducer, *fold);
        self.vectorized(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe {
                match fold.src {
                    Values::Elements(src) => {
                        Folder { reducer, lift: R::lift, terms, accumulate }.run(src.cast(), fold);
                    }
                    Values::Accumulators(src) => {
                        Folder { reducer, lift: |_: &R, acc| acc, terms, accumulate }.run(src.cast(), fold);
                    }
                }
            },
        );
    }

    unsafe fn finish(&self, totals: *const u8, results: *mut u8, len: usize) {
        let (reducer, totals, results) = (self.reducer, totals.cast::<R::Acc>(), results.cast::<R::Out>());
        self.vectorized(
            #[inline(always)]
            move || {
                for index in 0..len {
                    // SAFETY: the caller's promise.
                    unsafe { results.add(index).write(reducer.finish(totals.add(index).read())) };
                }
            },
        );
    }

    unsafe fn finish_empty(&self, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { result.cast::<R::Out>().write(self.reducer.finish(self.reducer.empty())) };
    }
}

/// The lanes that are taken as one vector.
const VECTOR: usize = 8;

/// How many vectors are in flight, so that no combination waits for the one before.
const CHAINS: usize = 4;

/// The methods are unsafe as [`Kernels::fold`] is.
struct Folder<'a, R, F> {
    reducer: &'a R,
    lift: F,
    terms: Terms,
    accumulate: bool,
}

impl<R: Reducer, F> Folder<'_, R, F> {
    #[inline(always)]
    fn term<V>(&self, value: V, index: usize) -> R::Acc
    where
        F: Fn(&R, V) -> R::Acc,
    {
        let position = self.terms.first_position + index * self.terms.position_stride;
        self.reducer.shift((self.lift)(self.reducer, value), position)
    }

    #[inline(always)]
    unsafe fn run<V: Copy>(&self, src: *const V, fold: &Fold)
    where
        F: Fn(&R, V) -> R::Acc,
    {
        let (Fold { groups, width, terms, .. }, dst) = (*fold, fold.dst.cast::<R::Acc>());
        let packed = width == 1 && terms.stride == 1 && (groups.src, groups.dst) == (terms.len, 1) && !self.accumulate;
        let vectors = Groups { len: width / VECTOR, src: VECTOR, dst: VECTOR };
        let (outer, inner) = if vectors.len >= CHAINS.min(groups.len) { (groups, vectors) } else { (vectors, groups) };
        // SAFETY: between them the calls reach each lane of each group once.
        unsafe {
            match terms.len {
                2 if packed => return self.packed::<V, 2>(src, dst, groups.len),
                3 if packed => return self.packed::<V, 3>(src, dst, groups.len),
                4 if packed => return self.packed::<V, 4>(src, dst, groups.len),
                5 if packed => return self.packed::<V, 5>(src, dst, groups.len),
                6 if packed => return self.packed::<V, 6>(src, dst, groups.len),
                7 if packed => return self.packed::<V, 7>(src, dst, groups.len),
                _ => {}
            }
            for index in 0..outer.len {
                self.lanes::<V, VECTOR>(src.add(index * outer.src), dst.add(index * outer.dst), inner);
            }
            if width & 4 != 0 {
                self.lanes::<V, 4>(src.add(width & !7), dst.add(width & !7), groups);
            }
            if width & 2 != 0 {
                self.lanes::<V, 2>(src.add(width & !3), dst.add(width & !3), groups);
            }
            if width & 1 != 0 {
                self.lanes::<V, 1>(src.add(width & !1), dst.add(width & !1), groups);
            }
        }
    }

    /// Groups of `N` adjacent values, which the compiler takes apart with shuffles.
    #[inline(always)]
    unsafe fn packed<V: Copy, const N: usize>(&self, src: *const V, dst: *mut R::Acc, groups: usize)
    where
        F: Fn(&R, V) -> R::Acc,
    {
        for group in 0..groups {
            // SAFETY: these are the group's terms and its accumulator.
            unsafe {
                let mut acc = self.term(src.add(group * N).read(), 0);
                for index in 1..N {
                    acc = self.reducer.combine(acc, self.term(src.add(group * N + index).read(), index));
                }
                dst.add(group).write(acc);
            }
        }
    }

    /// The first `L` lanes of each group.
    #[inline(always)]
    unsafe fn lanes<V: Copy, const L: usize>(&self, src: *const V, dst: *mut R::Acc, groups: Groups)
    where
        F: Fn(&R, V) -> R::Acc,
    {
        let (mut src, mut dst) = (src, dst);
        // SAFETY: the two loops take each group once.
        unsafe {
            for _ in 0..groups.len / CHAINS {
                self.block::<V, L, CHAINS>(src, dst, groups);
                (src, dst) = (src.wrapping_add(CHAINS * groups.src), dst.wrapping_add(CHAINS * groups.dst));
            }
            for _ in 0..groups.len % CHAINS {
                self.block::<V, L, 1>(src, dst, groups);
                (src, dst) = (src.wrapping_add(groups.src), dst.wrapping_add(groups.dst));
            }
        }
    }

    /// `L` lanes of `G` groups, whose accumulators stay in registers over all the terms.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops unroll into vectors, and are cheap to compile")]
    unsafe fn block<V: Copy, const L: usize, const G: usize>(&self, src: *const V, dst: *mut R::Acc, groups: Groups)
    where
        F: Fn(&R, V) -> R::Acc,
    {
        // SAFETY: all indices are within the lanes, groups and terms that the caller named.
        unsafe {
            let mut accs = [[self.term(src.read(), 0); L]; G];
            for group in 0..G {
                for lane in 0..L {
                    accs[group][lane] = self.term(src.add(group * groups.src + lane).read(), 0);
                }
            }
            for index in 1..self.terms.len {
                let src = src.offset(index as isize * self.terms.stride);
                for group in 0..G {
                    for lane in 0..L {
                        let term = self.term(src.add(group * groups.src + lane).read(), index);
                        accs[group][lane] = self.reducer.combine(accs[group][lane], term);
                    }
                }
            }
            if self.accumulate {
                for group in 0..G {
                    for lane in 0..L {
                        let before = dst.add(group * groups.dst + lane).read();
                        accs[group][lane] = self.reducer.combine(before, accs[group][lane]);
                    }
                }
            }
            for group in 0..G {
                for lane in 0..L {
                    dst.add(group * groups.dst + lane).write(accs[group][lane]);
                }
            }
        }
    }
}
