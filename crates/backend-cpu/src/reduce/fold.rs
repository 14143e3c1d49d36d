//! What the walk asks of a reducer, with its types erased.

use std::any::TypeId;
use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use axten_tensor_core::{CopyAxis, DType, Element, Result, ensure, with_element};

use super::Reducer;
use super::lanes::{self, Accumulators, Elements};
use crate::VectorLevel;

/// The lanes that are taken as one vector.
pub(super) const VECTOR: usize = 8;

/// A fold combines this many terms one after another, and then the totals of such runs.
pub(super) const RUN: usize = 16;

/// Whether a row is folded in one vector, straight to one accumulator. A longer one would take more than a
/// [`RUN`] of steps, and with narrow accumulators would want more lanes.
#[inline(always)]
pub(super) const fn is_short_row(len: usize, acc_size: usize) -> bool {
    len >= VECTOR && len <= if acc_size < 4 { RUN * VECTOR } else { RUN * 8 * VECTOR }
}

/// Whether the loop for such rows is built.
pub(super) const fn has_short_rows(acc_size: usize, positions: bool) -> bool {
    acc_size <= 8 && !positions
}

/// The most lanes that a fold keeps in registers: enough vectors to hide the latency of a combination.
pub(super) const fn block_lanes(acc_size: usize) -> usize {
    match acc_size {
        1..=4 => 32,
        5..=8 => 16,
        _ => VECTOR,
    }
}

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
    /// The dtype that folds read, and whether it is one of the reducer's `FUSED`.
    pub input: DType,
    pub fused: bool,
    /// Whether elements differ from accumulators.
    pub lifts: bool,
    /// The length from which the reducer takes rows of elements whole.
    pub shortest_row: usize,
    pub acc_size: usize,
    pub output: DType,
    pub positions: bool,
    pub level: VectorLevel,
}

impl Types {
    pub fn block(&self) -> usize {
        block_lanes(self.acc_size)
    }

    /// Whether a reduced axis of elements, with `width` values inside it, goes to the reducer whole.
    pub fn takes_whole(&self, len: usize, width: usize) -> bool {
        width == 1 && len >= self.shortest_row
    }

    /// Whether such an axis is folded as a row, with no lanes left over.
    #[inline]
    pub fn is_row(&self, len: usize, width: usize, of_elements: bool) -> bool {
        let is_short = has_short_rows(self.acc_size, self.positions) && width == 1 && is_short_row(len, self.acc_size);
        is_short || of_elements && self.takes_whole(len, width)
    }

    /// How many of the `len` indices of a reduced axis stand side by side as one term, where `width`
    /// values lie inside it. Alone, a narrow `width` would waste the vectors.
    pub fn abreast(&self, len: usize, width: usize, of_elements: bool) -> usize {
        let fill = |lanes: usize| lanes >> width.next_power_of_two().ilog2();
        let needs_vectors = of_elements && self.lifts || self.acc_size < 4;
        match (fill(self.block()), fill(VECTOR)) {
            _ if self.is_row(len, width, of_elements) => 1,
            (many @ 2.., _) if len >= 2 * many => many,
            (_, some @ 2..) if needs_vectors && len >= 2 * some => some,
            _ if width == 1 && (len >= 16 || len >= 8 && len.is_multiple_of(4)) => 4,
            _ => 1,
        }
    }

    /// Whether such an axis is folded straight from the elements. If not, they are lifted first.
    pub fn folds_directly(&self, len: usize, width: usize) -> bool {
        let lanes = self.abreast(len, width, true) * width;
        !self.lifts || self.is_row(len, width, true) || lanes.is_multiple_of(VECTOR) || lanes > 2 * VECTOR
    }
}

/// A reducer with its types erased, so that the loops around these are compiled once for all.
pub(super) trait Kernels: Sync {
    fn types(&self) -> &Types;

    /// # Safety
    ///
    /// All that it reaches is aligned, what it reads is initialised, and nothing else reaches what it writes.
    unsafe fn fold(&self, fold: &Fold);

    /// Writes the result of `terms`, which has at least one step, at each step of `kept`.
    ///
    /// # Safety
    ///
    /// As for [`fold`](Self::fold). The two sides have the reducer's own types.
    unsafe fn one_by_one(&self, src: *const u8, dst: *mut u8, kept: CopyAxis, terms: CopyAxis);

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
    types: Types,
}

impl<'a, R: Reducer> Compiled<'a, R> {
    /// For a tensor of dtype `given`.
    #[inline(always)]
    pub fn new(reducer: &'a R, given: DType) -> Result<Self> {
        const { assert!(matches!(size_of::<R::Acc>(), 1..=64), "an accumulator takes 1 to 64 bytes") };
        let (input, output) = reducer.dtypes();
        check_bits(input, R::In::DTYPE)?;
        check_bits(R::Out::DTYPE, output)?;
        let is_same = TypeId::of::<R::In>() == TypeId::of::<R::Acc>();
        ensure!(R::LIFTS || is_same, DType, "a reducer without `LIFTS` must have the same `In` and `Acc`");
        let fused = R::FUSED.contains(given);
        let (input, lifts) = if fused { (given, true) } else { (input, R::LIFTS) };
        let (acc_size, positions, level) = (size_of::<R::Acc>(), R::POSITIONS, VectorLevel::current());
        let shortest_row = if R::ROWS && !fused { R::SHORTEST_ROW.max(2) } else { usize::MAX };
        Ok(Self { reducer, types: Types { input, fused, lifts, shortest_row, acc_size, output, positions, level } })
    }

    #[inline]
    fn is_of_rows(&self, Fold { width, terms, .. }: &Fold) -> bool {
        self.types.takes_whole(terms.len, *width) && terms.stride == 1 && terms.position_stride <= 1
    }

    #[inline]
    fn has_avx2(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.types.level.simd().as_avx2().is_some();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }
}

#[inline]
fn check_bits(from: DType, to: DType) -> Result<()> {
    let fits = from == to || (from.size(), from.align()) == (to.size(), to.align()) && to != DType::Bool;
    ensure!(fits, DType, "the reducer's `dtypes` would take the bits of {from} as {to}, which cannot hold them");
    Ok(())
}

impl<R: Reducer> Kernels for Compiled<'_, R> {
    fn types(&self) -> &Types {
        &self.types
    }

    unsafe fn fold(&self, fold: &Fold) {
        let (reducer, avx2) = (self.reducer, self.has_avx2());
        // SAFETY: the caller's promise. The constant conditions keep other loops from being compiled.
        unsafe {
            match fold.src {
                Values::Elements(src) if self.types.fused => with_element!(self.types.input, T => {
                    if const { R::FUSED.contains(T::DTYPE) } {
                        lanes::fold::<R, Elements<T>>(reducer, src, fold, avx2);
                    }
                }),
                Values::Elements(src) if const { R::ROWS } && self.is_of_rows(fold) => {
                    lanes::rows(reducer, src.cast(), fold, avx2);
                }
                Values::Elements(src) | Values::Accumulators(src) => {
                    if const { R::LIFTS } && matches!(fold.src, Values::Elements(_)) {
                        lanes::fold::<R, Elements<R::In>>(reducer, src, fold, avx2);
                    } else {
                        lanes::fold::<R, Accumulators>(reducer, src, fold, avx2);
                    }
                }
            }
        }
    }

    unsafe fn one_by_one(&self, src: *const u8, dst: *mut u8, kept: CopyAxis, terms: CopyAxis) {
        let reducer = self.reducer;
        for step in 0..kept.len as isize {
            // SAFETY: the caller's promise.
            unsafe {
                let term = |at: usize| src.cast::<R::In>().offset(step * kept.src + at as isize * terms.src).read();
                let rest = (1..terms.len).map(|at| reducer.shift(reducer.lift(term(at)), at));
                let total = rest.fold(reducer.lift(term(0)), |a, b| reducer.combine(a, b));
                dst.cast::<R::Out>().offset(step * kept.dst).write(reducer.finish(total));
            }
        }
    }

    unsafe fn finish(&self, totals: *const u8, results: *mut u8, len: usize) {
        #[inline(always)]
        fn each<R: Reducer>(reducer: &R, totals: &[R::Acc], results: &mut [MaybeUninit<R::Out>]) {
            for (result, &total) in results.iter_mut().zip(totals) {
                result.write(reducer.finish(total));
            }
        }

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2")]
        fn with_avx2<R: Reducer>(reducer: &R, totals: &[R::Acc], results: &mut [MaybeUninit<R::Out>]) {
            each(reducer, totals, results);
        }

        // SAFETY: the caller's promise.
        let (totals, results) =
            unsafe { (from_raw_parts(totals.cast(), len), from_raw_parts_mut(results.cast(), len)) };
        #[cfg(target_arch = "x86_64")]
        if self.has_avx2() {
            // SAFETY: the processor has it.
            return unsafe { with_avx2(self.reducer, totals, results) };
        }
        each(self.reducer, totals, results);
    }

    unsafe fn finish_empty(&self, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { result.cast::<R::Out>().write(self.reducer.finish(self.reducer.empty())) };
    }
}
