//! Softmax on the CPU.
//!
//! The tensor is taken as `[outer, len, inner]`, in blocks of whole lines that fit the cache. Long contiguous lines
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
const LONG_LINE: usize = 48;

/// So few lines are done one by one in less time than putting them side by side takes.
const FEW_LINES: usize = 8;

/// The bytes of a block that is moved to a buffer: enough to pay for planning the copies.
const BLOCK: usize = 64 << 10;

/// Independent maxima or sums: enough vectors to hide the latency of one step.
const LANES: usize = 32;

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
    if in_rows && out.dtype() == T::DTYPE && out.is_contiguous() && source.is_none_or(TensorRef::is_contiguous) {
        let (source, out) = (source.map(TensorRef::as_slice::<T>).transpose()?, Shared(out.data_ptr()?));
        parallel::for_each_range(outer, work, |rows| {
            for start in rows.map(|row| row * len) {
                // SAFETY: each row is one thread's alone, and is written or initialised before it is read.
                let row = unsafe {
                    let row =
                        std::slice::from_raw_parts_mut(out.get().cast::<MaybeUninit<T>>().add(start).as_ptr(), len);
                    match source {
                        Some(source) => row.write_copy_of_slice(&source[start..][..len]),
                        None => row.assume_init_mut(),
                    }
                };
                one_line(row, level);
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
        let mut buffer = Tensor::zeros([(len + 3) * height * width], T::DTYPE)?;
        for block in blocks {
            let (top, left) = (block / across * height, block % across * width);
            let (height, width) = (height.min(outer - top), width.min(inner - left));
            let (values, spare) = buffer.as_mut_slice::<T>()?.split_at_mut(len * height * width);
            let part = |window: &Window| -> Result<Window> {
                let layout = window.layout.narrow(0, top as i64, height)?.narrow(2, left as i64, width)?;
                Ok(Window { layout: if in_rows { layout } else { layout.transpose(0, 1)? }, ..*window })
            };
            let (from, to) = (part(from)?, part(to)?);
            // SAFETY: each block is one thread's alone.
            TensorMut::from_slice(values, to.layout.shape())?.cast_from(unsafe { from.read()? })?;
            if in_rows {
                values.chunks_exact_mut(len).for_each(|row| one_line(row, level));
            } else {
                side_by_side(values, &mut spare[..3 * height * width], level);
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
    fn raise(&mut self, other: Self) {
        *self = if *self > other { *self } else { other };
    }
}

impl Real for f32 {}
impl Real for f64 {}

fn one_line<T: Real>(line: &mut [T], level: VectorLevel) {
    level.vectorize(
        #[inline(always)]
        || {
            let max = fold(line, line[0], T::raise);
            let mut total = 0.0;
            for part in line.chunks_mut(LANES * TERMS) {
                for value in &mut *part {
                    *value = math::exp(*value - max);
                }
                total += fold(part, T::default(), T::add_assign).cast::<f64>();
            }
            let scale = T::one() / axten_tensor_core::Cast::cast(total);
            line.iter_mut().for_each(|value| *value *= scale);
        },
    );
}

/// Combines `values` in an order that depends on their number alone. Combining `start` twice must change nothing.
#[inline(always)]
fn fold<T: Copy>(values: &[T], start: T, combine: impl Fn(&mut T, T)) -> T {
    const VECTOR: usize = 8;
    let (wide, rest) = values.as_chunks::<LANES>();
    let (narrow, rest) = rest.as_chunks::<VECTOR>();
    let mut result = start;
    if values.len() >= VECTOR {
        let mut lanes = [start; LANES];
        for chunk in wide {
            (0..LANES).for_each(|lane| combine(&mut lanes[lane], chunk[lane]));
        }
        let mut vector = [start; VECTOR];
        // Without the barrier, the compiler reshapes the loop above to suit these last steps.
        for chunk in std::hint::black_box(lanes).as_chunks::<VECTOR>().0.iter().chain(narrow) {
            (0..VECTOR).for_each(|lane| combine(&mut vector[lane], chunk[lane]));
        }
        std::hint::black_box(vector).into_iter().for_each(|lane| combine(&mut result, lane));
    }
    rest.iter().for_each(|&value| combine(&mut result, value));
    result
}

/// Each line is a column of `values`. `spare` has room for three rows.
fn side_by_side<T: Real>(values: &mut [T], spare: &mut [T], level: VectorLevel) {
    let width = spare.len() / 3;
    let (maxima, spare) = spare.split_at_mut(width);
    let (totals, sums) = spare.split_at_mut(width);
    level.vectorize(
        #[inline(always)]
        || {
            maxima.copy_from_slice(&values[..width]);
            for row in values.chunks_exact(width).skip(1) {
                maxima.iter_mut().zip(row).for_each(|(max, &value)| max.raise(value));
            }
            totals.fill(T::default());
            for rows in values.chunks_mut(width * (values.len() / width).isqrt().max(TERMS)) {
                sums.fill(T::default());
                for row in rows.chunks_exact_mut(width) {
                    for ((value, &max), sum) in row.iter_mut().zip(&*maxima).zip(&mut *sums) {
                        *value = math::exp(*value - max);
                        *sum += *value;
                    }
                }
                totals.iter_mut().zip(&*sums).for_each(|(total, &sum)| *total += sum);
            }
            totals.iter_mut().for_each(|total| *total = T::one() / *total);
            for row in values.chunks_exact_mut(width) {
                row.iter_mut().zip(&*totals).for_each(|(value, &scale)| *value *= scale);
            }
        },
    );
}
