//! Accessors against what a kernel could use instead: rows against slices, and `[[i, j]]` against
//! ndarray's. The matrix fits in the second-level cache, so that memory hides no overhead.
//!
//! These loops are so short that one which straddles a cache line can take nearly twice as long as
//! the same instructions within one. To compare code and not placement, align them all:
//!
//! ```text
//! RUSTFLAGS="-C llvm-args=-align-loops=64" cargo bench -p axten-benches --bench accessor
//! ```

use std::hint::black_box;

use anyhow::{Result, ensure};
use axten::prelude::*;
use criterion::Criterion;
use ndarray::{ArrayView2, ArrayViewMut2};

const ROWS: usize = 128;
const COLUMNS: usize = 512;

type Shape = [usize; 2];

/// One loop, written for one way to reach the elements.
enum Kernel {
    /// It also takes the shape, whose rows are contiguous.
    Slices(fn(&[f32], &mut [f32], Shape) -> Option<()>),
    Accessors(fn(Accessor<f32, 2>, AccessorMut<f32, 2>) -> Option<()>),
    Ndarray(fn(ArrayView2<f32>, ArrayViewMut2<f32>) -> Option<()>),
}

/// `[[i, j]]` reads the same for accessors and for ndarray, so both get the very same source.
macro_rules! indexed {
    (|$x:ident, $out:ident, $rows:ident, $columns:ident| $body:expr) => {
        [
            ("index", Kernel::Accessors(|$x, mut $out| indexed!(@ $x, $rows, $columns, $body))),
            ("ndarray", Kernel::Ndarray(|$x, mut $out| indexed!(@ $x, $rows, $columns, $body))),
        ]
    };
    (@ $x:ident, $rows:ident, $columns:ident, $body:expr) => {{
        let ($rows, $columns) = ($x.shape()[0], $x.shape()[1]);
        $body;
        Some(())
    }};
}

type Kernels = Vec<(&'static str, Kernel)>;

/// It adds the elements' bits as integers: a sum of floats waits on each addition, which hides the loop's cost.
fn sum() -> Kernels {
    fn add(total: u32, value: &f32) -> u32 {
        total.wrapping_add(value.to_bits())
    }
    let slices = Kernel::Slices(|x, out, [_, columns]| {
        out[0] = x.chunks_exact(columns).fold(0, |total, row| row.iter().fold(total, add)) as f32;
        Some(())
    });
    let rows = Kernel::Accessors(|x, mut out| {
        out[[0, 0]] = x.rows().fold(0, |total, row| row.iter().fold(total, add)) as f32;
        Some(())
    });
    let row_slices = Kernel::Accessors(|x, mut out| {
        out[[0, 0]] = x.row_slices()?.fold(0, |total, row| row.iter().fold(total, add)) as f32;
        Some(())
    });
    let indexed = indexed!(|x, out, rows, columns| {
        let mut total = 0;
        for i in 0..rows {
            for j in 0..columns {
                total = add(total, &x[[i, j]]);
            }
        }
        out[[0, 0]] = total as f32;
    });
    [("slices", slices), ("rows", rows), ("row_slices", row_slices)].into_iter().chain(indexed).collect()
}

/// The sum of each inner element's four neighbours.
fn stencil() -> Kernels {
    #[inline(always)]
    fn line(up: &[f32], row: &[f32], down: &[f32], out: &mut [f32]) {
        let len = row.len() - 2;
        let (up, left, right, down, out) =
            (&up[1..][..len], &row[..len], &row[2..], &down[1..][..len], &mut out[1..][..len]);
        for j in 0..len {
            out[j] = up[j] + left[j] + right[j] + down[j];
        }
    }
    let slices = Kernel::Slices(|x, out, [_, columns]| {
        let from = |first| x.chunks_exact(columns).skip(first);
        for (((up, row), down), out) in from(0).zip(from(1)).zip(from(2)).zip(out.chunks_exact_mut(columns).skip(1)) {
            line(up, row, down, out);
        }
        Some(())
    });
    let rows = Kernel::Accessors(|x, out| {
        let [rows, columns] = x.shape().map(|size| size - 2);
        let window = |i: usize, j: usize| x.narrow(0, i, rows).and_then(|x| x.narrow(1, j, columns)).ok();
        let (up, left, right, down) = (window(0, 1)?, window(1, 0)?, window(1, 2)?, window(2, 1)?);
        for (i, out) in out.narrow(0, 1, rows).ok()?.narrow(1, 1, columns).ok()?.rows().enumerate() {
            let lines = lockstep((up.at(i), left.at(i), right.at(i), down.at(i), out)).ok()?;
            lines.for_each(|(up, left, right, down, out)| *out = up + left + right + down);
        }
        Some(())
    });
    let row_slices = Kernel::Accessors(|x, out| {
        let from = |first| Some(x.row_slices()?.skip(first));
        for (((up, row), down), out) in from(0)?.zip(from(1)?).zip(from(2)?).zip(out.row_slices()?.skip(1)) {
            line(up, row, down, out);
        }
        Some(())
    });
    let indexed = indexed!(|x, out, rows, columns| for i in 1..rows - 1 {
        for j in 1..columns - 1 {
            out[[i, j]] = x[[i - 1, j]] + x[[i, j - 1]] + x[[i, j + 1]] + x[[i + 1, j]];
        }
    });
    [("slices", slices), ("rows", rows), ("row_slices", row_slices)].into_iter().chain(indexed).collect()
}

/// A copy of the transpose, in which the source's rows have a stride.
fn strided_copy() -> Kernels {
    let slices = Kernel::Slices(|x, out, [rows, columns]| {
        for (j, out) in out.chunks_exact_mut(rows).enumerate() {
            out.iter_mut().zip(x[j..].iter().step_by(columns)).for_each(|(out, x)| *out = *x);
        }
        Some(())
    });
    let rows = Kernel::Accessors(|x, out| {
        for rows in x.transpose(0, 1).ok()?.rows().zip(out.rows()) {
            lockstep(rows).ok()?.for_each(|(x, out)| *out = *x);
        }
        Some(())
    });
    let indexed = indexed!(|x, out, rows, columns| for j in 0..columns {
        for i in 0..rows {
            out[[j, i]] = x[[i, j]];
        }
    });
    [("slices", slices), ("rows", rows)].into_iter().chain(indexed).collect()
}

impl Kernel {
    fn run(&self, x: &Tensor, out: &mut Tensor) -> Result<()> {
        let [shape, out_shape] = [x, &*out].map(|tensor| [tensor.shape()[0], tensor.shape()[1]]);
        let done = match black_box(self) {
            Self::Slices(kernel) => kernel(x.as_slice()?, out.as_mut_slice()?, shape),
            Self::Accessors(kernel) => kernel(x.accessor()?, out.accessor_mut()?),
            Self::Ndarray(kernel) => kernel(
                ArrayView2::from_shape(shape, x.as_slice()?)?,
                ArrayViewMut2::from_shape(out_shape, out.as_mut_slice()?)?,
            ),
        };
        ensure!(done.is_some(), "the kernel refused its arguments");
        Ok(())
    }
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let x = Tensor::arange(ROWS * COLUMNS, DType::F32)?.reshape([ROWS, COLUMNS])?;
    // A stride that is a power of two would time the cache's conflicts, and not the loop.
    let odd = x.narrow(1, 0, COLUMNS - 11)?.copy()?;
    let cases = [
        ("sum", sum(), &x, [1, 1]),
        ("stencil", stencil(), &x, [ROWS, COLUMNS]),
        ("strided_copy", strided_copy(), &odd, [odd.size(1)?, ROWS]),
    ];
    for (case, kernels, x, out_shape) in cases {
        let [mut expected, mut out] = [Tensor::zeros(out_shape, DType::F32)?, Tensor::zeros(out_shape, DType::F32)?];
        kernels[0].1.run(x, &mut expected)?;
        let mut group = criterion.benchmark_group(case);
        for (name, kernel) in kernels {
            out.fill(0)?;
            kernel.run(x, &mut out)?;
            ensure!(out == expected, "{case}/{name} disagrees with the loop over slices");
            group.bench_function(name, |b| b.iter(|| kernel.run(x, &mut out).unwrap()));
        }
        group.finish();
    }
    criterion.bench_function("make/accessor", |b| b.iter(|| black_box(&x).accessor::<f32, 2>().unwrap()));
    criterion.bench_function("make/packed32", |b| b.iter(|| black_box(&x).packed_accessor32::<f32, 2>().unwrap()));
    criterion.final_summary();
    Ok(())
}
