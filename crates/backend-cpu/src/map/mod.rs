//! The elementwise loop: any closure over broadcast inputs, on vector instructions and threads.
//!
//! | level | job | file |
//! | --- | --- | --- |
//! | kernel | the closure over contiguous rows, which is all that is compiled for each closure | `kernel` |
//! | row | casts, repeated values and inputs in place, through buffers in the nearest cache | `row` |
//! | tile | short rows and other strides, which the copy engine packs; the sharing among threads | `tile` |
//!
//! [`math`] has `exp`, `tanh` and the like in a form that closures can be vectorised with.

mod adapters;
mod kernel;
pub mod math;
mod row;
mod tile;

use std::mem::MaybeUninit;

pub use adapters::{on_halves, usually};
use axten_tensor_core::{Layout, MapAxis, MapPlan, Operand, Operands, Result, Target, WriteOnly, ensure};
pub use kernel::Elementwise;
use kernel::Kernel;
use row::{Job, ONCE, Pointers};

use crate::{VectorLevel, parallel};

/// Sets each element of `out` to `function` of the elements of 1 to 6 `inputs`, which are broadcast to it.
///
/// An input is a tensor on the host with any strides, a number, or [`InPlace`](axten_tensor_core::InPlace) for
/// `out` itself. Each is [cast](axten_tensor_core::Cast) to the type of its parameter as it is read, and the result
/// to the dtype of `out`, so one closure of `f32` also serves `f16` and `bf16`. After an error `out` is untouched.
///
/// The closure is compiled into vector loops. Keep it free of calls and of branches that a select cannot
/// replace, and mark a long one, or one that uses [`math`], `#[inline(always)]`.
///
/// ```
/// use axten_backend_cpu::map::{map, math};
/// use axten_tensor_core::{DType, Tensor};
///
/// let gate = Tensor::from_vec(vec![0u8, 100], [2, 1])?;
/// let up = Tensor::from_vec(vec![1.0f64, 2.0, 3.0], [3])?;
/// let mut out = Tensor::zeros([2, 3], DType::F32)?;
/// map((&gate, &up), out.view_mut()?, #[inline(always)] |gate: f32, up: f32| gate * math::sigmoid(gate) * up)?;
/// assert_eq!(out.to_vec::<f32>()?, [0.0, 0.0, 0.0, 100.0, 200.0, 300.0]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[inline]
pub fn map<'a, 'b, Types, const N: usize>(
    inputs: impl Operands<'a, N>,
    out: impl Into<Target<'b>>,
    function: impl Elementwise<Types, N>,
) -> Result<()> {
    map_with_cost(0, inputs, out, function)
}

/// As [`map`], for a closure that takes as long as writing `cost` bytes: about 16 for each function of [`math`].
/// Threads then share smaller tensors.
#[inline]
pub fn map_with_cost<'a, 'b, Types, const N: usize>(
    cost: usize,
    inputs: impl Operands<'a, N>,
    out: impl Into<Target<'b>>,
    function: impl Elementwise<Types, N>,
) -> Result<()> {
    run(&Kernel::new(&function, cost), &inputs.operands(), out.into())
}

#[inline(never)]
fn run(kernel: &Kernel<'_>, inputs: &[Operand<'_>], out: Target<'_>) -> Result<()> {
    // SAFETY: `write` writes every element, and reads them only for an input in place.
    unsafe {
        out.write(
            inputs,
            #[inline(always)]
            |out| write(kernel, inputs, out),
        )
    }
}

/// # Safety
///
/// If an input is in place, `out` is initialised.
#[inline(always)]
unsafe fn write(kernel: &Kernel<'_>, inputs: &[Operand<'_>], out: &WriteOnly<'_>) -> Result<()> {
    ensure!(out.device().is_host(), Device, "the destination is on {}, but this loop runs on the host", out.device());
    let mut job = Job::new(kernel);
    job.add(out.dtype(), kernel.output, false);
    let mut origin = Pointers([out.data_ptr()?.as_ptr(); _]);
    let mut numbers = [MaybeUninit::<Number>::uninit(); MapPlan::MAX_INPUTS];
    let (shape, numel) = (out.shape(), out.numel());
    // Most calls need no plan: each input is one element, or lies as the whole output does, or as each of its rows.
    let (mut row, mut are_rows, mut is_simple) = (numel, 0u32, out.is_contiguous());
    for (side, ((input, number), &dtype)) in (1..).zip(inputs.iter().zip(&mut numbers).zip(kernel.inputs)) {
        match *input {
            Operand::Tensor(tensor) => {
                tensor.check_host()?;
                let memory = tensor.memory()?;
                origin.0[side] = memory.address()?.as_ptr().wrapping_add(tensor.offset() * tensor.element_size());
                job.add(tensor.dtype(), dtype, memory.is_frozen());
                match period(tensor.layout(), shape) {
                    Some(len) if len == numel => {}
                    Some(1) => job.repeats |= 1 << side,
                    Some(len) if row == numel || row == len => (row, are_rows) = (len, are_rows | 1 << side),
                    _ => is_simple = false,
                }
            }
            Operand::Scalar(value) => {
                origin.0[side] = number.write(Number(value.cast_to_bytes(dtype))).0.as_mut_ptr();
                job.add(dtype, dtype, false);
                job.repeats |= 1 << side;
            }
            Operand::InPlace(_) => job.add_in_place(dtype),
        }
    }
    // SAFETY: the job and the pointers describe these operands, of which only those in place overlap `out`.
    unsafe {
        if is_simple && row == numel {
            one_row(&job, &origin, numel);
        } else if is_simple && row > 0 && numel / tile::FEW_ROWS <= row && !parallel::may_use_threads(job.work(numel)) {
            let mut rows = MapAxis { len: numel / row, ..ONCE };
            for side in (0..job.sides.len()).filter(|side| are_rows >> side & 1 == 0) {
                rows.strides[side] = (row * job.stride(side)) as isize;
            }
            tile::row_by_row(&job, &origin, row, &rows);
        } else {
            tile::walk(&mut job, out.layout(), inputs, origin)?;
        }
    }
    Ok(())
}

/// The number of elements of `layout`, if it is contiguous and its broadcast to `shape` only repeats it whole.
#[inline(always)]
fn period(layout: &Layout, shape: &[usize]) -> Option<usize> {
    let (mut own, mut whole) = (1, 1);
    for ((extent, stride), &due) in layout.axes().zip(shape.get(shape.len().checked_sub(layout.rank())?..)?).rev() {
        if extent != 1 && (extent != due || stride != whole as isize || own != whole) {
            return None;
        }
        (own, whole) = (own * extent, whole * due);
    }
    Some(own)
}

/// A number among the inputs, as an element of any dtype.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Number([u8; 16]);

/// # Safety
///
/// Each side is contiguous with `len` elements, or has one if it repeats. Nothing else reaches the output.
#[inline(always)]
unsafe fn one_row(job: &Job<'_>, origin: &Pointers, len: usize) {
    /// Threads part the row at multiples of this many elements, so that they share no cache line.
    const STEP: usize = 64;
    let work = job.work(len);
    // SAFETY: the ranges make up the row.
    unsafe {
        if parallel::may_use_threads(work) {
            let level = VectorLevel::current();
            parallel::for_each_range(len.div_ceil(STEP), work, |range| {
                let (start, end) = (range.start * STEP, len.min(range.end * STEP));
                let mut at = *origin;
                (0..job.sides.len()).for_each(|side| at.0[side] = at.0[side].wrapping_add(start * job.stride(side)));
                level.scope(|| tile::row_by_row(job, &at, end - start, &ONCE));
            });
        } else if len > 0 {
            tile::row_by_row(job, origin, len, &ONCE);
        }
    }
}
