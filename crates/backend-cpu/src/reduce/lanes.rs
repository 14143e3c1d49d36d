//! The vector loops: all that is compiled for each reducer. The unsafe functions here are so on the
//! terms of [`Kernels::fold`](super::fold::Kernels::fold).
#![expect(clippy::needless_range_loop, reason = "plain loops unroll into vectors, and are cheap to compile")]

use std::marker::PhantomData;

use axten_tensor_core::Element;
#[cfg(target_arch = "x86_64")]
use axten_tensor_core::{Cast, DType};

use super::Reducer;
use super::fold::{Fold, Groups, RUN, Terms, VECTOR, block_lanes, has_short_rows, is_short_row};

/// How many narrow vectors are in flight, so that no combination waits for the one before.
const CHAINS: usize = 4;

/// How values in memory become accumulators.
pub(super) trait Source<R: Reducer> {
    type Value;

    /// Whether folds narrower than a [`VECTOR`] have loops of their own. The walk lifts elements
    /// before such folds, so that those loops are compiled once for a reducer.
    const NARROW: bool;

    /// `L` adjacent values.
    unsafe fn load<const L: usize, const AVX2: bool>(reducer: &R, src: *const Self::Value) -> [R::Acc; L];
}

pub(super) struct Accumulators;

impl<R: Reducer> Source<R> for Accumulators {
    type Value = R::Acc;
    const NARROW: bool = size_of::<R::Acc>() <= 8;

    #[inline(always)]
    unsafe fn load<const L: usize, const AVX2: bool>(_: &R, src: *const R::Acc) -> [R::Acc; L] {
        // SAFETY: the caller names these values.
        unsafe {
            let mut accs = [src.read(); L];
            for lane in 1..L {
                accs[lane] = src.add(lane).read();
            }
            accs
        }
    }
}

/// Elements of type `T`, which are cast in registers.
pub(super) struct Elements<T>(PhantomData<T>);

impl<R: Reducer, T: Element> Source<R> for Elements<T> {
    type Value = T;
    const NARROW: bool = false;

    #[inline(always)]
    unsafe fn load<const L: usize, const AVX2: bool>(reducer: &R, src: *const T) -> [R::Acc; L] {
        #[cfg(target_arch = "x86_64")]
        if const { AVX2 && matches!((T::DTYPE, R::In::DTYPE), (DType::F16 | DType::BF16, DType::F32)) } {
            // SAFETY: the caller names these values, and has AVX2.
            let singles = unsafe { widen_halves::<T, L>(src.cast()) };
            let mut accs = [reducer.lift(singles[0].cast()); L];
            for lane in 1..L {
                accs[lane] = reducer.lift(singles[lane].cast());
            }
            return accs;
        }
        // SAFETY: the caller names these values.
        unsafe {
            let mut accs = [reducer.lift(read(src)); L];
            for lane in 1..L {
                accs[lane] = reducer.lift(read(src.add(lane)));
            }
            accs
        }
    }
}

#[inline(always)]
unsafe fn read<T: Element, U: Element>(src: *const T) -> U {
    // SAFETY: the caller names the value, and there is one type for each dtype.
    unsafe { if const { T::DTYPE as u8 == U::DTYPE as u8 } { src.cast::<U>().read() } else { src.read().cast() } }
}

/// `f16` or `bf16`, whose casts the compiler does not turn into these instructions.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn widen_halves<T: Element, const L: usize>(src: *const u16) -> [f32; L] {
    use std::arch::x86_64::{
        __m128i, __m256, _mm_cvtsi32_si128, _mm256_castsi256_ps, _mm256_cvtepu16_epi32, _mm256_cvtph_ps,
        _mm256_cvtss_f32, _mm256_slli_epi32,
    };

    #[inline(always)]
    unsafe fn widen<T: Element>(halves: __m128i) -> __m256 {
        // SAFETY: the caller has AVX2, and F16C comes with it.
        unsafe {
            if const { matches!(T::DTYPE, DType::F16) } {
                _mm256_cvtph_ps(halves)
            } else {
                _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(halves)))
            }
        }
    }

    let mut singles = [0.0; L];
    // SAFETY: the two loops take each of the caller's values once.
    unsafe {
        for vector in 0..L / 8 {
            let wide = widen::<T>(src.add(vector * 8).cast::<__m128i>().read_unaligned());
            singles.as_mut_ptr().add(vector * 8).cast::<__m256>().write_unaligned(wide);
        }
        for lane in L / 8 * 8..L {
            singles[lane] = _mm256_cvtss_f32(widen::<T>(_mm_cvtsi32_si128(src.add(lane).read().into())));
        }
    }
    singles
}

/// Runs a fold with the best loops that are built for this processor.
#[inline]
pub(super) unsafe fn fold<R: Reducer, S: Source<R>>(reducer: &R, src: *const u8, fold: &Fold, _avx2: bool) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,f16c")]
    unsafe fn with_avx2<R: Reducer, S: Source<R>>(reducer: &R, src: *const u8, fold: &Fold) {
        // SAFETY: the caller's promise.
        unsafe { Folder::<R, S, true>::new(reducer, fold).tuned(src.cast(), fold) }
    }

    // SAFETY: the caller's promise. All the loops combine in the same order.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if _avx2 {
            with_avx2::<R, S>(reducer, src, fold);
        } else {
            Folder::<R, S, false>::new(reducer, fold).compact(src.cast(), fold);
        }
        #[cfg(not(target_arch = "x86_64"))]
        Folder::<R, S, false>::new(reducer, fold).tuned(src.cast(), fold);
    }
}

/// Runs a fold in which each group is a row for [`Reducer::lift_row`].
#[inline]
pub(super) unsafe fn rows<R: Reducer>(reducer: &R, src: *const R::In, fold: &Fold, _avx2: bool) {
    #[inline(always)]
    unsafe fn each<R: Reducer>(reducer: &R, src: *const R::In, fold: &Fold) {
        for group in 0..fold.groups.len {
            // SAFETY: these are the group's terms and its accumulator.
            unsafe {
                let row = std::slice::from_raw_parts(src.add(group * fold.groups.src), fold.terms.len);
                let acc = reducer.shift(reducer.lift_row(row), fold.terms.first_position);
                let dst = fold.dst.cast::<R::Acc>().add(group * fold.groups.dst);
                dst.write(if fold.accumulate { reducer.combine(dst.read(), acc) } else { acc });
            }
        }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn with_avx2<R: Reducer>(reducer: &R, src: *const R::In, fold: &Fold) {
        // SAFETY: the caller's promise.
        unsafe { each(reducer, src, fold) }
    }

    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if _avx2 {
            return with_avx2(reducer, src, fold);
        }
        each(reducer, src, fold);
    }
}

struct Folder<'a, R, S, const AVX2: bool> {
    reducer: &'a R,
    terms: Terms,
    accumulate: bool,
    source: PhantomData<S>,
}

impl<'a, R: Reducer, S: Source<R>, const AVX2: bool> Folder<'a, R, S, AVX2> {
    #[inline(always)]
    fn new(reducer: &'a R, fold: &Fold) -> Self {
        Self { reducer, terms: fold.terms, accumulate: fold.accumulate, source: PhantomData }
    }

    /// For x86 processors without AVX2, which are too rare to double the build time for.
    #[cfg(target_arch = "x86_64")]
    #[inline(never)]
    unsafe fn compact(&self, src: *const S::Value, fold: &Fold) {
        // SAFETY: between them the calls reach each lane of each group once.
        unsafe {
            if self.short_rows(src, fold) {
                return;
            }
            let done = self.columns::<4>(src, fold, 0);
            self.columns::<1>(src, fold, done);
        }
    }

    #[inline(always)]
    unsafe fn tuned(&self, src: *const S::Value, fold: &Fold) {
        let (Fold { groups, width, terms, .. }, dst) = (*fold, fold.dst.cast::<R::Acc>());
        // SAFETY: between them the calls reach each lane of each group once.
        unsafe {
            if self.short_rows(src, fold) {
                return;
            }
            if const { S::NARROW } && width == 1 && terms.stride == 1 && (groups.src, groups.dst) == (terms.len, 1) {
                match terms.len {
                    _ if self.accumulate => {}
                    2 => return self.packed::<2>(src, dst, groups.len),
                    3 => return self.packed::<3>(src, dst, groups.len),
                    4 => return self.packed::<4>(src, dst, groups.len),
                    // Longer groups repay their build time only where elements come here with no pass before.
                    len if const { !R::LIFTS && size_of::<R::Acc>() == 4 } => match len {
                        5 => return self.packed::<5>(src, dst, groups.len),
                        6 => return self.packed::<6>(src, dst, groups.len),
                        7 => return self.packed::<7>(src, dst, groups.len),
                        _ => {}
                    },
                    _ => {}
                }
            }
            let mut done = if const { block_lanes(size_of::<R::Acc>()) == 32 } {
                self.columns::<32>(src, fold, 0)
            } else if const { block_lanes(size_of::<R::Acc>()) == 16 } {
                self.columns::<16>(src, fold, 0)
            } else {
                0
            };
            if const { size_of::<R::Acc>() <= 8 } {
                done = self.columns::<VECTOR>(src, fold, done);
            }
            if const { S::NARROW } {
                done = self.narrow::<4>(src, fold, done);
                done = self.narrow::<2>(src, fold, done);
                self.narrow::<1>(src, fold, done);
            } else {
                self.columns::<1>(src, fold, done);
            }
        }
    }

    /// Runs the fold if its groups are [short rows](is_short_row), and says whether they are.
    #[inline(always)]
    unsafe fn short_rows(&self, src: *const S::Value, fold: &Fold) -> bool {
        if const { !has_short_rows(size_of::<R::Acc>(), R::POSITIONS) } {
            return false;
        }
        let (Fold { groups, terms: Terms { len, stride, .. }, .. }, dst) = (*fold, fold.dst.cast::<R::Acc>());
        if fold.width != 1 || stride != 1 || self.accumulate || !is_short_row(len, size_of::<R::Acc>()) {
            return false;
        }
        for group in 0..groups.len {
            // SAFETY: `done` counts the terms of this group that have been read.
            unsafe {
                let row = src.add(group * groups.src);
                let (mut lanes, mut done) = (self.term::<VECTOR>(row, 0), VECTOR);
                while len - done >= 8 * VECTOR {
                    let eight = self.combine(self.four(row.add(done)), self.four(row.add(done + 4 * VECTOR)));
                    (lanes, done) = (self.combine(lanes, eight), done + 8 * VECTOR);
                    // The compiler would otherwise vectorise integers across the steps.
                    std::hint::black_box(());
                }
                if len - done >= 4 * VECTOR {
                    (lanes, done) = (self.combine(lanes, self.four(row.add(done))), done + 4 * VECTOR);
                }
                if len - done >= 2 * VECTOR {
                    (lanes, done) = (self.combine(lanes, self.pair(row.add(done))), done + 2 * VECTOR);
                }
                if len - done >= VECTOR {
                    (lanes, done) = (self.combine(lanes, self.term(row.add(done), 0)), done + VECTOR);
                }
                // The compiler builds vectors back from a store. Without one, it would split the loop above.
                let stored = lanes;
                let [a, b, c, d, e, f, g, h] = std::hint::black_box(&stored).map(|lane| [lane]);
                let even = self.combine(self.combine(a, e), self.combine(c, g));
                let mut total = self.combine(even, self.combine(self.combine(b, f), self.combine(d, h)));
                for rest in 0..VECTOR - 1 {
                    if done + rest == len {
                        break;
                    }
                    total = self.combine(total, self.term(row.add(done + rest), 0));
                }
                dst.add(group * groups.dst).write(total[0]);
            }
        }
        true
    }

    /// Two adjacent vectors as one.
    #[inline(always)]
    unsafe fn pair(&self, src: *const S::Value) -> [R::Acc; VECTOR] {
        // SAFETY: the caller names these values.
        unsafe { self.combine(self.term(src, 0), self.term(src.add(VECTOR), 0)) }
    }

    /// Four of them as one.
    #[inline(always)]
    unsafe fn four(&self, src: *const S::Value) -> [R::Acc; VECTOR] {
        // SAFETY: the caller names these values.
        unsafe { self.combine(self.pair(src), self.pair(src.add(2 * VECTOR))) }
    }

    /// Groups of `N` adjacent values, which the compiler takes apart with shuffles.
    #[inline(always)]
    unsafe fn packed<const N: usize>(&self, src: *const S::Value, dst: *mut R::Acc, groups: usize) {
        for group in 0..groups {
            // SAFETY: these are the group's terms and its accumulator.
            unsafe {
                let mut acc = self.term::<1>(src.add(group * N), 0);
                for index in 1..N {
                    acc = self.combine(acc, self.term(src.add(group * N + index), index));
                }
                dst.add(group).write(acc[0]);
            }
        }
    }

    /// Takes `L` lanes at a time from lane `first` on, while they last, and returns the next lane.
    #[inline(always)]
    unsafe fn columns<const L: usize>(&self, src: *const S::Value, fold: &Fold, first: usize) -> usize {
        let (groups, end) = (fold.groups, fold.width - (fold.width - first) % L);
        if first < end {
            for group in 0..groups.len {
                let mut lane = first;
                while lane < end {
                    // SAFETY: these lanes are within the group.
                    unsafe {
                        let dst = fold.dst.cast::<R::Acc>().add(group * groups.dst + lane);
                        self.block::<L, 1>(src.add(group * groups.src + lane), dst, groups);
                    }
                    lane += L;
                }
            }
        }
        end
    }

    /// As [`columns`](Self::columns), where `L` lanes fit once at most: several groups at a time.
    #[inline(always)]
    unsafe fn narrow<const L: usize>(&self, src: *const S::Value, fold: &Fold, first: usize) -> usize {
        if fold.width - first < L {
            return first;
        }
        let (groups, mut group) = (fold.groups, 0);
        // SAFETY: each group is taken once.
        unsafe {
            while group < groups.len {
                let dst = fold.dst.cast::<R::Acc>().add(group * groups.dst + first);
                let src = src.add(group * groups.src + first);
                // A last group stands in for all the chains, which then compute and store the same.
                let (step, apart) = if groups.len - group >= CHAINS { (CHAINS, groups) } else { (1, Groups::ONE) };
                self.block::<L, CHAINS>(src, dst, apart);
                group += step;
            }
        }
        first + L
    }

    /// `L` lanes of `G` groups, whose accumulators stay in registers over all the terms.
    #[inline(always)]
    unsafe fn block<const L: usize, const G: usize>(&self, src: *const S::Value, dst: *mut R::Acc, groups: Groups) {
        // SAFETY: all indices are within the lanes, groups and terms that the caller named.
        unsafe {
            let (mut index, mut src) = (0, src);
            let mut totals = std::mem::MaybeUninit::<[[R::Acc; L]; G]>::uninit();
            loop {
                let (is_first, end) = (index == 0, self.terms.len.min(index + RUN));
                let mut accs = [self.term::<L>(src, index); G];
                for group in 1..G {
                    accs[group] = self.term(src.add(group * groups.src), index);
                }
                loop {
                    (index, src) = (index + 1, src.wrapping_offset(self.terms.stride));
                    if index == end {
                        break;
                    }
                    for group in 0..G {
                        accs[group] = self.combine(accs[group], self.term(src.add(group * groups.src), index));
                    }
                }
                if !is_first {
                    for group in 0..G {
                        accs[group] = self.combine(totals.assume_init_ref()[group], accs[group]);
                    }
                }
                totals.write(accs);
                if index == self.terms.len {
                    break;
                }
            }
            let mut totals = totals.assume_init();
            if self.accumulate {
                for group in 0..G {
                    let before = Accumulators::load::<L, AVX2>(self.reducer, dst.add(group * groups.dst));
                    totals[group] = self.combine(before, totals[group]);
                }
            }
            for group in 0..G {
                for lane in 0..L {
                    dst.add(group * groups.dst + lane).write(totals[group][lane]);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn term<const L: usize>(&self, src: *const S::Value, index: usize) -> [R::Acc; L] {
        // SAFETY: the caller names these values.
        let mut accs = unsafe { S::load::<L, AVX2>(self.reducer, src) };
        if const { R::POSITIONS } {
            let position = self.terms.first_position + index * self.terms.position_stride;
            for lane in 0..L {
                accs[lane] = self.reducer.shift(accs[lane], position);
            }
        }
        accs
    }

    #[inline(always)]
    fn combine<const L: usize>(&self, mut a: [R::Acc; L], b: [R::Acc; L]) -> [R::Acc; L] {
        for lane in 0..L {
            a[lane] = self.reducer.combine(a[lane], b[lane]);
        }
        a
    }
}
