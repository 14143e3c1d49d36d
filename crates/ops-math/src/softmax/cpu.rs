//! Softmax on the CPU.
//!
//! The tensor is taken as `[outer, len, inner]`, where it lies or through a buffer in the cache. Long contiguous lines
//! are done one by one. All others are put side by side, so that each lane of a vector has a line of its own.

use std::mem::MaybeUninit;
use std::ops::{AddAssign, MulAssign, Range};
use std::ptr::NonNull;
use std::sync::OnceLock;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{Element, Layout, Target, Tensor, TensorMut, TensorRef, WriteOnly, shape};

use super::SoftmaxOp;
use crate::cpu::*;

/// From this length, a line fills the vectors by itself.
const LONG_LINE: usize = 24;

/// So few lines are done one by one in less time than putting them side by side takes.
const FEW_LINES: usize = 8;

/// The bytes of a block that is moved to a buffer: enough to pay for planning the copies.
const BLOCK: usize = 64 << 10;

/// The most lines that are side by side at a time.
const WIDEST: usize = 512;

/// The lanes that are taken as one vector.
const VECTOR: usize = 8;

/// So many lines side by side fill several vectors.
const LANES: usize = 4 * VECTOR;

/// Short lines go through each step together, in blocks of this many elements, so that no step waits for another.
const BATCH: usize = 2048;

/// A lane adds up this many terms at a time, which keeps the error of long sums small.
const TERMS: usize = 64;

#[kernel(op = softmax, backend = "cpu")]
fn on_cpu(x: Operand<'_>, axis: i64, out: Output<'_>) -> Result<()> {
    let write = |out: &WriteOnly<'_>| {
        let (source, axis) = (if let Operand::Tensor(x) = x { Some(x) } else { None }, shape::axis(axis, out.rank())?);
        // SAFETY: by the rule both have one shape and dtype; with no source, `out` is initialised.
        unsafe {
            match out.dtype() {
                _ if out.is_empty() => Ok(()),
                DType::F64 => run::<f64>(source, axis, out),
                _ => run::<f32>(source, axis, out),
            }
        }
    };
    // SAFETY: the blocks cover the output.
    unsafe { Target::from(out).write(&[x], write) }
}

/// # Safety
///
/// `source` is like `out`, which is not empty and which nothing else reaches. With none, `out` is initialised.
unsafe fn run<T: Real>(source: Option<&TensorRef<'_>>, axis: usize, out: &WriteOnly<'_>) -> Result<()> {
    let lines @ [outer, len, inner] = super::lines(out.shape(), axis);
    let in_rows = inner == 1 && (len >= LONG_LINE || outer <= FEW_LINES);
    let work = out.numel().saturating_mul(2 * (size_of::<T>() + POLYNOMIAL));
    let level = VectorLevel::current();
    let is_plain = out.dtype() == T::DTYPE && out.is_contiguous() && source.is_none_or(TensorRef::is_contiguous);
    if is_plain && (in_rows || inner >= LANES) {
        let (source, out) = (source.map(TensorRef::as_slice::<T>).transpose()?, Shared(out.data_ptr()?));
        let place = |start: usize| out.get().as_ptr().cast::<T>().wrapping_add(start);
        if in_rows {
            parallel::for_each_range(outer, work, |rows| {
                let span = rows.start * len..rows.end * len;
                // SAFETY: these rows are this thread's alone, and are initialised if there is no source.
                unsafe {
                    let values = std::slice::from_raw_parts_mut(place(span.start).cast(), span.len());
                    one_by_one(values, source.map(|source| &source[span]), len, level);
                }
            });
            return Ok(());
        }
        let strips = inner.div_ceil(WIDEST).max(parallel::threads_for(work).div_ceil(outer));
        let width = inner.div_ceil(strips).next_multiple_of(LANES / 2);
        let strips = inner.div_ceil(width);
        parallel::for_each_range(outer * strips, work, |blocks| {
            for (first, left) in blocks.map(|block| (block / strips * len * inner, block % strips * width)) {
                let (first, width) = (first + left, width.min(inner - left));
                // SAFETY: each strip is one thread's alone.
                unsafe {
                    side_by_side(place(first), source.map(|source| &source[first..]), [len, inner, width], level)
                };
            }
        });
        return Ok(());
    }
    let whole = Window { memory: Shared(out.memory()?.address()?), dtype: out.dtype(), layout: out.layout().clone() };
    // SAFETY: `whole` stands for `out`, which is read only if it is the source, and then before it is written.
    unsafe {
        let x = source.map_or_else(|| whole.read(), |source| Ok(source.clone()))?;
        let Ok(to) = whole.write().and_then(|out| out.reshape_view(lines)).map(|out| out.layout().clone()) else {
            let result = super::softmax(&x, axis)?;
            return whole.write()?.copy_from(result);
        };
        let copy = if x.reshape_view(lines).is_ok() { None } else { Some(x.copy()?) };
        let x = copy.as_ref().map_or(x, Tensor::view).reshape_view(lines)?;
        let from = Window { memory: Shared(x.memory()?.address()?), dtype: x.dtype(), layout: x.layout().clone() };
        in_blocks::<T>(&from, &Window { layout: to, ..whole }, in_rows, work, level)
    }
}

/// Moves each block of `[outer, len, inner]` to a buffer, computes there, and moves it on.
///
/// # Safety
///
/// `from` can be read and `to` written, and they are the same or apart.
unsafe fn in_blocks<T: Real>(from: &Window, to: &Window, in_rows: bool, work: usize, level: VectorLevel) -> Result<()> {
    let &[outer, len, inner] = to.layout.shape() else { unreachable!("the caller made it rank 3") };
    let lines = (BLOCK / size_of::<T>() / len).max(1);
    let lines = if in_rows { lines } else { lines.next_multiple_of(LANES) };
    let (height, width) = ((lines / inner).clamp(1, outer), lines.min(inner));
    let across = inner.div_ceil(width);
    let run = |blocks: Range<usize>| -> Result<()> {
        let mut buffer = Tensor::zeros([len * height * width], T::DTYPE)?;
        for block in blocks {
            let (top, left) = (block / across * height, block % across * width);
            let (height, width) = (height.min(outer - top), width.min(inner - left));
            let values = &mut buffer.as_mut_slice::<T>()?[..len * height * width];
            let part = |window: &Window| -> Result<Window> {
                let layout = window.layout.narrow(0, top as i64, height)?.narrow(2, left as i64, width)?;
                Ok(Window { layout: if in_rows { layout } else { layout.transpose(0, 1)? }, ..*window })
            };
            let (from, to) = (part(from)?, part(to)?);
            // SAFETY: each block is one thread's alone.
            TensorMut::from_slice(values, to.layout.shape())?.cast_from(unsafe { from.read()? })?;
            if in_rows {
                // SAFETY: the buffer is initialised, and stays so.
                unsafe { one_by_one(&mut *(std::ptr::from_mut(values) as *mut [MaybeUninit<T>]), None, len, level) };
            } else {
                let pitch = height * width;
                for left in (0..pitch).step_by(WIDEST) {
                    // SAFETY: these are columns of the buffer.
                    unsafe {
                        side_by_side(values[left..].as_mut_ptr(), None, [len, pitch, WIDEST.min(pitch - left)], level)
                    };
                }
            }
            // SAFETY: as above.
            unsafe { to.write()? }.cast_from(TensorRef::from_slice(values, to.layout.shape())?)?;
        }
        Ok(())
    };
    let failure = OnceLock::new();
    parallel::for_each_range(outer.div_ceil(height) * across, work, |blocks| {
        if let Err(error) = run(blocks) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

#[derive(Clone, Copy)]
struct Shared(NonNull<u8>);

// SAFETY: it is only a number here; whoever reads or writes through it says why that is sound.
unsafe impl Sync for Shared {}

impl Shared {
    fn get(&self) -> NonNull<u8> {
        self.0
    }
}

/// A tensor without a borrow, of which threads take parts.
struct Window {
    memory: Shared,
    dtype: DType,
    layout: Layout,
}

impl Window {
    /// # Safety
    ///
    /// Its elements are initialised, and are not written while the result is in use.
    unsafe fn read(&self) -> Result<TensorRef<'_>> {
        // SAFETY: the caller's promise.
        unsafe { TensorRef::from_raw_parts(self.memory.0, self.dtype, self.layout.clone()) }
    }

    /// # Safety
    ///
    /// Its elements can be written, and nothing else uses them while the result does.
    unsafe fn write(&self) -> Result<WriteOnly<'_>> {
        // SAFETY: the caller's promise; the view is never read.
        Ok(unsafe { TensorMut::from_raw_parts(self.memory.0, self.dtype, self.layout.clone())? }.into_write_only())
    }
}

trait Real: Element + math::Real + AddAssign + MulAssign {
    /// NaN may be lost here, since it reaches the sum anyway.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if self > other { self } else { other }
    }
}

impl Real for f32 {}
impl Real for f64 {}

/// Each line is `len` adjacent `values`, or is taken from `source`, which is as long.
///
/// # Safety
///
/// With no `source`, `values` are initialised.
unsafe fn one_by_one<T: Real>(values: &mut [MaybeUninit<T>], source: Option<&[T]>, len: usize, level: VectorLevel) {
    let step = (BATCH / len).max(1) * len;
    level.vectorize(
        #[inline(always)]
        || {
            for (batch, values) in values.chunks_mut(step).enumerate() {
                // SAFETY: they were initialised, or have just been.
                let values = unsafe { filled(values, source.map(|source| &source[batch * step..])) };
                for line in values.chunks_mut(len) {
                    let max = fold(line, line[0], T::larger);
                    update(line, |value| value - max);
                }
                values.iter_mut().for_each(
                    #[inline(always)]
                    |value| *value = math::scaled_exp(*value),
                );
                for line in values.chunks_mut(len) {
                    let mut total = 0.0;
                    for part in line.chunks(VECTOR * 4 * TERMS) {
                        total += fold(part, T::default(), T::add).cast::<f64>();
                    }
                    let scale = T::one() / axten_tensor_core::Cast::cast(total);
                    update(line, |value| value * scale);
                }
            }
        },
    );
}

/// `values`, copied from the start of `source` if there is one.
///
/// # Safety
///
/// With no `source`, they are initialised.
#[inline(always)]
unsafe fn filled<'a, T: Copy>(values: &'a mut [MaybeUninit<T>], source: Option<&[T]>) -> &'a mut [T] {
    match source {
        Some(source) => values.write_copy_of_slice(&source[..values.len()]),
        // SAFETY: the caller's promise.
        None => unsafe { values.assume_init_mut() },
    }
}

/// Replaces each value. The last vector overlaps the one before it, so that there is no scalar loop.
#[inline(always)]
fn update<T: Copy>(values: &mut [T], new: impl Fn(T) -> T) {
    let Some(&last) = values.last_chunk::<VECTOR>() else {
        return values.iter_mut().for_each(|value| *value = new(*value));
    };
    let len = values.len();
    for vector in values[..len - 1].as_chunks_mut::<VECTOR>().0 {
        *vector = lanes(|lane| new(vector[lane]));
        // The compiler would otherwise vectorise across these vectors.
        std::hint::black_box(());
    }
    values[len - VECTOR..].copy_from_slice(&lanes(|lane| new(last[lane])));
}

#[inline(always)]
fn lanes<T>(lane: impl Fn(usize) -> T) -> [T; VECTOR] {
    [lane(0), lane(1), lane(2), lane(3), lane(4), lane(5), lane(6), lane(7)]
}

/// Combines `values` in an order that depends on their number alone. Combining `start` twice must change nothing.
#[inline(always)]
fn fold<T: Copy>(values: &[T], start: T, op: impl Fn(T, T) -> T) -> T {
    let (vectors, rest) = values.as_chunks::<VECTOR>();
    let mut result = start;
    if !vectors.is_empty() {
        let (fours, ones) = vectors.as_chunks::<4>();
        let mut all = [start; VECTOR];
        for [a, b, c, d] in fours {
            all = lanes(|lane| op(all[lane], op(op(a[lane], b[lane]), op(c[lane], d[lane]))));
        }
        for vector in ones {
            all = lanes(|lane| op(all[lane], vector[lane]));
        }
        // Without the barrier, the compiler reshapes the loops above to suit these last steps.
        let stored = all;
        let [a, b, c, d, e, f, g, h] = *std::hint::black_box(&stored);
        result = op(op(op(a, e), op(c, g)), op(op(b, f), op(d, h)));
    }
    rest.iter().fold(result, |result, &value| op(result, value))
}

/// Each line is a column of `len` rows, which start at `first` and lie `pitch` apart, as do those of `source`.
///
/// # Safety
///
/// Nothing else reaches the rows, which are initialised if there is no `source`. `width` is at most [`WIDEST`].
unsafe fn side_by_side<T: Real>(
    first: *mut T,
    source: Option<&[T]>,
    [len, pitch, width]: [usize; 3],
    level: VectorLevel,
) {
    // SAFETY: the caller's promise. One row is in use at a time, and the first pass fills them all.
    let row = |row: usize, source: Option<&[T]>| unsafe {
        filled(
            std::slice::from_raw_parts_mut(first.add(row * pitch).cast(), width),
            source.map(|source| &source[row * pitch..]),
        )
    };
    level.vectorize(
        #[inline(always)]
        || {
            let mut spare = [[T::default(); WIDEST]; 3];
            let [maxima, totals, sums] = spare.each_mut().map(|spare| &mut spare[..width]);
            maxima.copy_from_slice(row(0, source));
            for index in 1..len {
                maxima.iter_mut().zip(row(index, source)).for_each(|(max, value)| *max = max.larger(*value));
            }
            let terms = len.isqrt().max(TERMS);
            for top in (0..len).step_by(terms) {
                for index in top..len.min(top + terms) {
                    for ((value, &max), sum) in row(index, None).iter_mut().zip(&*maxima).zip(&mut *sums) {
                        *value = math::scaled_exp(*value - max);
                        *sum += *value;
                    }
                }
                totals.iter_mut().zip(&mut *sums).for_each(|(total, sum)| *total += std::mem::take(sum));
            }
            totals.iter_mut().for_each(|total| *total = T::one() / *total);
            for index in 0..len {
                row(index, None).iter_mut().zip(&*totals).for_each(|(value, &scale)| *value *= scale);
            }
        },
    );
}
