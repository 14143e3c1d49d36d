//! The CPU kernel: it chooses a method, cuts the products into blocks, and shares those among threads.
//!
//! What a method cannot take as it lies is converted one block at a time, through a buffer in the cache.

mod few;
mod load;
mod many;
mod matrix;
mod method;
mod panels;

use std::ops::Range;
use std::sync::OnceLock;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_infershape_macros::kernel;
use axten_tensor_core::{DType, Float, Output, Result, Tensor, TensorRef, WriteOnly};
use fearless_simd::{Level, SimdFloatElement};
use matrix::{Buffer, Matrix};
use method::{GROUP, Method};

use super::MatmulOp;
use super::plan::{Axis, Plan};

/// The bytes of a block that is streamed or converted, which should stay in the second cache.
const PANEL: usize = 256 << 10;

/// The bytes of a block that is read once.
const STREAM: usize = 1 << 20;

/// The most rows and columns of a block for the library. It bounds the library's own buffers.
const SIDE: usize = 512;

/// Blocks are whole numbers of every kernel's tiles.
const TILE: usize = 48;

/// An output this small cannot be shared out well, so long sums are cut into parts instead.
const SMALL_OUTPUT: usize = 1024;

/// A product of so few multiply-adds is over before a vector kernel has begun.
const TINY: usize = 250;

/// Its terms are added one after another, which would be less accurate for more.
const TINY_DEPTH: usize = 64;

#[kernel(op = matmul, backend = "cpu", dtypes = [f16, bf16, f32, f64])]
fn on_cpu(a: &TensorRef<'_>, b: &TensorRef<'_>, out: Output<'_>) -> Result<()> {
    if a.is_empty() || b.is_empty() {
        return out.zeroed().map(drop);
    }
    // SAFETY: the blocks cover the output.
    let out = unsafe { out.uninit()? };
    Job::new(a, b, &out)?.run()
}

/// The work of one call of a method: `out = a * b`, or `out += a * b`.
///
/// To run it, `a` and `b` must be readable, and `out` this thread's alone, and initialised if it adds.
/// None is empty. `a` and `out` have the dtype that `b` is added up in.
#[derive(Clone, Copy)]
struct Block {
    a: Matrix,
    b: Matrix,
    out: Matrix,
    adds: bool,
    level: Level,
}

/// A call. It borrows its tensors without saying so, and does not leave the kernel.
struct Job {
    plan: Plan,
    /// The first product's `a`, `b` and output.
    matrices: [Matrix; 3],
    /// Whether those are the transposed product, and so `a` and `b` have changed places.
    is_mirrored: bool,
    method: Method,
    wide: DType,
    level: Level,
}

impl Job {
    fn new(a: &TensorRef<'_>, b: &TensorRef<'_>, out: &WriteOnly<'_>) -> Result<Self> {
        let plan = Plan::new(a.layout(), b.layout(), out.layout());
        let Plan { rows, columns, depth, .. } = plan;
        let matrix = |side: usize, data, dtype, axes: [Axis; 2]| Matrix {
            data,
            dtype,
            shape: axes.map(|axis| axis.len),
            strides: axes.map(|axis| axis.strides[side]),
        };
        let wide = if a.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let a = matrix(0, a.data_ptr()?, a.dtype(), [rows, depth]);
        let b = matrix(1, b.data_ptr()?, b.dtype(), [depth, columns]);
        let out = matrix(2, out.data_ptr()?, out.dtype(), [rows, columns]);

        let (method, is_mirrored) = Method::choose([a, b, out], wide);
        let matrices = if is_mirrored { [b, a, out].map(Matrix::transposed) } else { [a, b, out] };
        Ok(Self { plan, matrices, is_mirrored, method, wide, level: VectorLevel::current().simd() })
    }

    fn run(&self) -> Result<()> {
        let [a, b, out] = self.matrices;
        let ([rows, columns], depth, products) = (out.shape, a.shape[1], self.plan.products());
        // A multiply-add takes about as long as writing a quarter of its operand.
        let per_step = rows * columns * self.wide.size() / 4 + rows * a.dtype.size() + columns * b.dtype.size();
        let work = per_step.saturating_mul(depth).saturating_mul(products);

        if (rows * columns).saturating_mul(depth) <= TINY
            && depth <= TINY_DEPTH
            && a.dtype == self.wide
            && b.dtype == self.wide
        {
            // SAFETY: the products are apart in the output, and their dtype is the one that is added up in.
            parallel::for_each_range(products, work.saturating_mul(8), |range| unsafe {
                match self.wide {
                    DType::F32 => self.run_tiny::<f32>(range),
                    _ => self.run_tiny::<f64>(range),
                }
            });
            return Ok(());
        }
        let part = (PANEL / (columns * b.dtype.size())).max(256);
        // Parts would break up the columns that `Dots` streams, which can be shared out unless they are few.
        let suits_parts = self.method == Method::Sums || self.method == Method::Dots && columns < TILE;
        if suits_parts && products * rows * columns <= SMALL_OUTPUT && depth >= 2 * part {
            return match self.wide {
                DType::F32 => self.run_in_parts::<f32>(part, work),
                _ => self.run_in_parts::<f64>(part, work),
            };
        }
        let [down, across] = self.cuts(parallel::threads_for(work));
        share(products * down.count * across.count, work, |task, buffers| {
            let (product, block) = split_index(task, down.count * across.count);
            let (row, column) = split_index(block, across.count);
            let (rows, columns, all) = (down.piece(row), across.piece(column), 0..depth);
            // SAFETY: these are within the product, and no other task has this block of the output.
            unsafe {
                let [a, b, out] = self.product(product);
                self.multiply(a.block(&rows, &all), b.block(&all, &columns), out.block(&rows, &columns), buffers)
            }
        })
    }

    /// # Safety
    ///
    /// There are such products, their outputs are this thread's alone, and all have the dtype of `T`.
    unsafe fn run_tiny<T: SimdFloatElement>(&self, Range { mut start, end }: Range<usize>) {
        const ABREAST: usize = 4;
        let Axis { len, strides: mut apart } = self.plan.batch.first().copied().unwrap_or(Axis::UNIT);
        if self.is_mirrored {
            apart.swap(0, 1);
        }
        while start < end {
            let count = (end - start).min(len - start % len);
            // SAFETY: these products lie along the innermost axis of the batch.
            unsafe {
                let first = self.product(start);
                let at = |step: usize| [0, 1, 2].map(|side| first[side].moved(step as isize * apart[side]));
                (0..count / ABREAST).for_each(|group| few::scalars::<T, ABREAST>(&at(group * ABREAST), apart));
                (count - count % ABREAST..count).for_each(|step| few::scalars::<T, 1>(&at(step), apart));
            }
            start += count;
        }
    }

    /// Gives each part of the depth a sum of its own, and adds those up.
    fn run_in_parts<W: Float<Wide = W> + std::ops::AddAssign>(&self, part: usize, work: usize) -> Result<()> {
        let [a, _, out] = self.matrices;
        let ([rows, columns], products) = (out.shape, self.plan.products());
        let (depth, size) = (Cut::new(a.shape[1], part), rows * columns);
        let mut sums = Tensor::zeros([products * depth.count * size], self.wide)?;
        let data = sums.view_mut()?.data_ptr()?;
        let first = Matrix { data, dtype: self.wide, shape: out.shape, strides: [columns as isize, 1] };
        // SAFETY: each task writes its own sum, and all are done before those are added up.
        unsafe {
            share(products * depth.count, work, |task, buffers| {
                let (product, part) = split_index(task, depth.count);
                let ([a, b, _], part) = (self.product(product), depth.piece(part));
                let sum = first.moved((task * size) as isize);
                self.multiply(a.block(&(0..rows), &part), b.block(&part, &(0..columns)), sum, buffers)
            })?;
            (0..products).try_for_each(|product| {
                let total = first.moved((product * depth.count * size) as isize);
                let (sum, rest) =
                    std::slice::from_raw_parts_mut(total.at::<W>(0, 0), depth.count * size).split_at_mut(size);
                rest.chunks_exact(size).for_each(|part| sum.iter_mut().zip(part).for_each(|(sum, &x)| *sum += x));
                self.product(product)[2].cast_from(total)
            })
        }
    }

    /// How the output's rows and columns are cut into blocks.
    fn cuts(&self, threads: usize) -> [Cut; 2] {
        let [a, b, out] = self.matrices;
        let ([rows, columns], depth) = (out.shape, a.shape[1]);
        let most_columns = match self.method {
            // One pass needs nothing to stay in the cache, and long streams are faster.
            Method::Dots if rows <= GROUP => (STREAM / b.dtype.size() / depth).max(TILE),
            Method::Dots => (PANEL / 2 / b.dtype.size() / depth).clamp(TILE, 4 * SIDE),
            Method::Sums => 4 * SIDE,
            // It packs nothing twice for a cut between columns, so blocks may be small, and threads end together.
            Method::Panels => 2 * TILE,
            Method::Library => SIDE,
        };
        let mut counts = [rows.div_ceil(SIDE), columns.div_ceil(most_columns)];
        // With only a few blocks, each thread needs the same number of them.
        let (longer, products) =
            (usize::from(columns / counts[1] >= rows / counts[0] || b.dtype != self.wide), self.plan.products());
        let tasks = |counts: [usize; 2]| products * counts[0] * counts[1];
        while tasks(counts) < 8 * threads && !tasks(counts).is_multiple_of(threads) {
            counts[longer] += 1;
        }
        [0, 1].map(|axis| match counts[axis] {
            1 => Cut::whole(out.shape[axis]),
            count => Cut::new(out.shape[axis], out.shape[axis].div_ceil(count).next_multiple_of(TILE / 3)),
        })
    }

    /// # Safety
    ///
    /// There is such a product.
    #[inline(always)]
    unsafe fn product(&self, index: usize) -> [Matrix; 3] {
        let mut offsets = self.plan.offsets(index);
        if self.is_mirrored {
            offsets.swap(0, 1);
        }
        // SAFETY: the plan's offsets are within the tensors.
        [0, 1, 2].map(|side| unsafe { self.matrices[side].moved(offsets[side]) })
    }

    /// Writes the product of `a` and `b` to `out`.
    ///
    /// # Safety
    ///
    /// `a` and `b` may be read, `out` is this thread's alone, and none is empty.
    unsafe fn multiply(&self, a: Matrix, b: Matrix, out: Matrix, buffers: &mut [Buffer; 2]) -> Result<()> {
        let (&Self { method, wide, level, .. }, [for_a, for_out]) = (self, buffers);
        let ([rows, columns], depth) = (out.shape, a.shape[1]);
        let stages_a = a.dtype != wide || method == Method::Dots && a.strides[1] != 1;
        let stages_out = out.dtype != wide || matches!(method, Method::Sums | Method::Panels) && out.strides[1] != 1;
        let step = match method {
            // Each group of rows passes over `b` again, and should find it in the cache.
            Method::Sums if rows > GROUP || stages_a => (PANEL / 2 / b.dtype.size() / columns).clamp(8, 4 * SIDE),
            Method::Dots if stages_a => 8 * SIDE,
            Method::Panels | Method::Library if stages_a => depth.div_ceil(depth.div_ceil(SIDE + SIDE / 2)),
            _ => depth,
        };
        let target = if stages_out { for_out.matrix(wide, out.shape, true) } else { out };
        // SAFETY: the parts are within the operands, each is staged as its method needs, and the first writes `target`.
        unsafe {
            let mut start = 0;
            while start < depth {
                let part = start..depth.min(start + step);
                let (mut a, b) = (a.block(&(0..rows), &part), b.block(&part, &(0..columns)));
                if stages_a {
                    let staged = for_a.matrix(wide, a.shape, method == Method::Dots || a.is_row_major());
                    staged.cast_from(std::mem::replace(&mut a, staged))?;
                }
                let block = Block { a, b, out: target, adds: start > 0, level };
                match method {
                    Method::Dots => few::dots(&block),
                    Method::Sums => few::sums(&block),
                    Method::Panels => panels::panels(&block),
                    Method::Library => many::gemm(&block),
                }
                start = part.end;
            }
            if stages_out { out.cast_from(target) } else { Ok(()) }
        }
    }
}

/// An axis in pieces of one length, but for the last.
#[derive(Clone, Copy)]
struct Cut {
    len: usize,
    step: usize,
    count: usize,
}

impl Cut {
    fn new(len: usize, step: usize) -> Self {
        Self { len, step, count: len.div_ceil(step) }
    }

    fn whole(len: usize) -> Self {
        Self { len, step: len, count: 1 }
    }

    fn piece(self, index: usize) -> Range<usize> {
        index * self.step..self.len.min((index + 1) * self.step)
    }
}

/// The quotient and the remainder, with no division for the usual divisor of 1.
#[inline]
fn split_index(index: usize, inner: usize) -> (usize, usize) {
    if inner == 1 { (index, 0) } else { (index / inner, index % inner) }
}

/// Runs each task once, on as many threads as `work` merits.
fn share(tasks: usize, work: usize, task: impl Fn(usize, &mut [Buffer; 2]) -> Result<()> + Sync) -> Result<()> {
    let failure = OnceLock::new();
    parallel::for_each_range(tasks, work, |mut range| {
        let mut buffers = Default::default();
        if let Err(error) = range.try_for_each(|index| task(index, &mut buffers)) {
            failure.get_or_init(|| error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
