//! Longer [`Rows`] of narrow elements. A band of rows is transposed into a buffer, where a column is half a vector.
//! Each index then takes one load for all the rows, and the columns that it finds are transposed back in registers.

use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

use axten_backend_cpu::{CACHE_LINE, VectorLevel, parallel, transposed};
use axten_tensor_core::{DType, Device, Result, Tensor, WriteOnly};
use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x32};

use super::rows::Rows;
use super::task::FAR;

const COLUMN: usize = 16;
const VECTOR: usize = 2 * COLUMN;

/// With wider elements a band has too few rows to gain anything.
const WIDEST: usize = 4;

/// About how many instructions it takes to start a row, to turn a vector of it into the buffer and out, and to find
/// where an element comes from.
const ROW: usize = 12;
const IN: usize = 7;
const OUT: usize = 10;
const FINDING: usize = 20;

/// About how many instructions it takes to start, with the list and the buffer.
const START: f32 = 3000.0;

/// How the rows would be turned.
#[derive(Clone, Copy)]
pub(super) struct Turning {
    kernel: Kernel,
    /// The bytes of an element.
    width: usize,
    /// Into how many pieces the written rows are cut. With few bands, each thread turns them all for its own piece.
    pub pieces: usize,
    work: usize,
    /// About how many instructions a row takes, counting those that idle threads could have run.
    pub cost: usize,
}

impl Turning {
    pub fn of(rows: &Rows<'_>) -> Option<Self> {
        let (width, count, [table, dense]) = (rows.alignment().min(WIDEST), rows.count(), &rows.spans);
        let (height, read) = (COLUMN / width, table.len() + dense.len());
        let is_long = rows.bytes.min(table.len()) >= VECTOR && (dense.is_empty() || dense.len() >= VECTOR);
        let kernel = kernel(rows.task.level, width).filter(|_| is_long && read <= 2 * FAR / height)?;
        let work = count.next_multiple_of(height).saturating_mul(2 * (read + rows.bytes));
        let (threads, bands) = (parallel::threads_for(work), count.div_ceil(height));
        let turn_in = (height * (ROW + read.div_ceil(VECTOR) * IN)) as f32;
        let turn_out = (height * rows.bytes.div_ceil(VECTOR) * OUT) as f32;
        let finding = (rows.bytes / width).max(rows.runs()) as f32 * FINDING as f32;
        let by_bands = bands.div_ceil(threads) as f32 * (turn_in + turn_out) + finding;
        let by_pieces = bands as f32 * (turn_in + turn_out / threads as f32) + finding / threads as f32;
        let is_cut = by_pieces < by_bands && rows.can_cut(threads * VECTOR);
        let (pieces, time) = if is_cut { (threads, by_pieces) } else { (1, by_bands) };
        Some(Self { kernel, width, pieces, work, cost: ((START + time) * threads as f32 / count as f32) as usize })
    }

    /// Writes the rows and returns true, if all indices are in range.
    ///
    /// # Safety
    ///
    /// It was made for `rows`. With indices in range their loops stay within their tensors, and nothing else reaches
    /// what they write.
    pub unsafe fn run(self, rows: &Rows<'_>) -> Result<bool> {
        let failure = OnceLock::new();
        parallel::for_each_range(self.pieces, self.work, |own| {
            // SAFETY: the caller's promises carry over, and each piece is given out once.
            match unsafe { self.write(&rows.cut(own, self.pieces)) } {
                Ok(true) => {}
                other => _ = failure.set(other),
            }
        });
        failure.into_inner().unwrap_or(Ok(true))
    }

    /// As [`run`](Self::run), for some pieces of the rows.
    pub unsafe fn write(self, rows: &Rows<'_>) -> Result<bool> {
        let (height, count, read) = (COLUMN / self.width, rows.count(), rows.spans[0].len() + rows.spans[1].len());
        // SAFETY: the loops stay within the indices.
        let Some(mut columns) = (unsafe { rows.sources(self.width) }) else { return Ok(false) };
        columns.iter_mut().for_each(|at| *at *= height as u32);
        let (bands, size) = (count.div_ceil(height), (read * height).next_multiple_of(CACHE_LINE));
        let work = if self.pieces > 1 { 0 } else { self.work };
        // Each thread's buffer is there before anything is written, so that running out of memory changes nothing.
        let free = Mutex::new((0..parallel::threads_for(work).min(bands)).collect::<Vec<_>>());
        let free = || free.lock().unwrap_or_else(PoisonError::into_inner);
        let len = free().len() * size;
        let write = |buffers: WriteOnly<'_>| {
            let first = buffers.data_ptr()?.as_ptr().expose_provenance();
            parallel::for_each_range(bands, work, |bands| {
                // Helpers that linger from a larger call may be more than this one asks for.
                let nth = loop {
                    let taken = free().pop();
                    match taken {
                        Some(nth) => break nth,
                        None => std::thread::yield_now(),
                    }
                };
                let own = bands.start * height..count.min(bands.end * height);
                let buffer = std::ptr::with_exposed_provenance_mut(first + nth * size);
                // SAFETY: each band is given out once, and no other thread has this buffer.
                unsafe { (self.kernel)(&Job { rows, own, columns: &columns, buffer }) };
                free().push(nth);
            });
            Ok(())
        };
        // SAFETY: the buffers are dropped, and a band reads only what it wrote there.
        unsafe { Tensor::build([len], DType::U8, &Device::cpu()?, write) }.map(|_| true)
    }
}

pub(super) type Kernel = unsafe fn(&Job<'_>);

pub(super) struct Job<'a> {
    rows: &'a Rows<'a>,
    own: Range<usize>,
    /// Where in the buffer each column of the written rows is.
    columns: &'a [u32],
    buffer: *mut u8,
}

/// The loop for elements of `width` bytes, at a level with enough registers.
pub(super) fn kernel(level: VectorLevel, width: usize) -> Option<Kernel> {
    macro_rules! at {
        ($level:ident) => {
            if level.simd().$level().is_some() {
                unsafe fn by_height<const N: usize>(job: &Job<'_>) {
                    if let Some(simd) = job.rows.task.level.simd().$level() {
                        simd.vectorize(
                            #[inline(always)]
                            // SAFETY: the caller's promises carry over.
                            || unsafe { job.run::<_, N>(simd) },
                        );
                    }
                }
                return Some([by_height::<16>, by_height::<8>, by_height::<4>][width / 2]);
            }
        };
    }
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    at!(as_avx2);
    #[cfg(target_arch = "aarch64")]
    at!(as_neon);
    None
}

impl Job<'_> {
    /// A band is `N` rows. A last one that is not full has its last row several times.
    #[inline(always)]
    unsafe fn run<S: Simd, const N: usize>(&self, simd: S) {
        let Rows { ref task, loops, ref spans, bytes, .. } = *self.rows;
        let inner = loops[loops.len() - 1];
        let (mut at, mut left) = (task.origin, 0);
        for first in self.own.clone().step_by(N) {
            let mut band = [[std::ptr::null(); N]; 3];
            for (nth, row) in (first..first + N).enumerate() {
                if row < self.own.end {
                    (at, left) = match left {
                        0 => (task.origin.at(loops, row), inner.len - 1 - row % inner.len),
                        _ => (at.along(inner, 1), left - 1),
                    };
                }
                [band[0][nth], band[1][nth], band[2][nth]] = task.rows(at);
            }
            let mut buffer = self.buffer;
            for (rows, span) in band.iter().zip(spans) {
                for done in (0..span.len()).step_by(VECTOR) {
                    // A last, partial vector is moved back to end where the rows do.
                    let done = done.min(span.len() - VECTOR);
                    // SAFETY: the vector lies within the span of each row, and its columns within the buffer.
                    unsafe { turn_in(simd, rows, span.start + done as isize, buffer.add(done * N).cast()) };
                }
                buffer = buffer.wrapping_add(span.len() * N);
            }
            for done in (0..bytes).step_by(VECTOR) {
                let done = done.min(bytes - VECTOR);
                // SAFETY: the columns were just written, and the vector lies within each row.
                unsafe { turn_out(simd, self.buffer, &self.columns[done * N / COLUMN..][..2 * N], &band[2], done) };
            }
        }
    }
}

#[inline(always)]
unsafe fn turn_in<S: Simd, const N: usize>(simd: S, rows: &[*const u8; N], at: isize, to: *mut [u8; COLUMN]) {
    let mut vectors = [u8x32::splat(simd, 0); N];
    // SAFETY: the caller names a vector of each row, and `2 * N` columns.
    unsafe {
        for (vector, row) in vectors.iter_mut().zip(rows) {
            *vector = u8x32::load_array(simd, row.offset(at).cast::<[u8; VECTOR]>().read());
        }
        for (nth, vector) in transposed(vectors).iter().enumerate() {
            let (low, high) = vector.split();
            to.add(nth).write(low.into());
            to.add(N + nth).write(high.into());
        }
    }
}

#[inline(always)]
unsafe fn turn_out<S: Simd, const N: usize>(
    simd: S,
    buffer: *const u8,
    columns: &[u32],
    rows: &[*const u8; N],
    at: usize,
) {
    let mut vectors = [u8x32::splat(simd, 0); N];
    // SAFETY: the caller names `2 * N` columns, and a vector of each row, which may be written.
    unsafe {
        for (nth, vector) in vectors.iter_mut().enumerate() {
            let low = buffer.add(columns[nth] as usize).cast::<[u8; COLUMN]>().read();
            let high = buffer.add(columns[N + nth] as usize).cast::<[u8; COLUMN]>().read();
            *vector = u8x16::load_array(simd, low).combine(u8x16::load_array(simd, high));
        }
        for (&vector, row) in transposed(vectors).iter().zip(rows) {
            row.cast_mut().add(at).cast::<[u8; VECTOR]>().write(vector.into());
        }
    }
}
