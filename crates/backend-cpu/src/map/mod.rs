//! The elementwise loop: any closure over broadcast inputs, on vector instructions and threads.
//!
//! | level | job | file |
//! | --- | --- | --- |
//! | kernel | the closure over contiguous slices, which is all that is compiled for each closure | `kernel` |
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
use axten_tensor_core::{MapPlan, Operand, Operands, Result, Target, WriteOnly, ensure};
pub use kernel::Elementwise;
use kernel::Kernel;
use row::{Job, Pointers};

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
unsafe fn write(kernel: &Kernel<'_>, inputs: &[Operand<'_>], out: &WriteOnly<'_>) -> Result<()> {
    ensure!(out.device().is_host(), Device, "the destination is on {}, but this loop runs on the host", out.device());
    let mut job = Job::new(kernel, VectorLevel::current(), out.dtype());
    let mut origin = Pointers([out.data_ptr()?.as_ptr(); _]);
    let mut numbers = [MaybeUninit::<Number>::uninit(); MapPlan::MAX_INPUTS];
    let mut is_one_row = out.is_contiguous();
    for (((input, pointer), number), &dtype) in
        inputs.iter().zip(&mut origin.0[1..]).zip(&mut numbers).zip(kernel.inputs)
    {
        match *input {
            Operand::Tensor(tensor) => {
                tensor.check_host()?;
                let memory = tensor.memory()?;
                *pointer = memory.address()?.as_ptr().wrapping_add(tensor.offset() * tensor.element_size());
                let is_alike = tensor.shape().iter().eq(out.shape()) && tensor.is_contiguous();
                let is_single = !is_alike && tensor.numel() == 1 && tensor.rank() <= out.rank();
                is_one_row &= is_alike || is_single;
                job.add_tensor(tensor.dtype(), is_single, memory.is_frozen());
            }
            Operand::Scalar(value) => {
                *pointer = number.write(Number(value.cast_to_bytes(dtype))).0.as_mut_ptr();
                job.add_tensor(dtype, true, false);
            }
            Operand::InPlace(_) => job.add_in_place(),
        }
    }
    // SAFETY: the job and the pointers describe these operands, of which only those in place overlap `out`.
    unsafe {
        if is_one_row {
            one_row(&job, &origin, out.numel());
        } else {
            tile::walk(&mut job, out.layout(), inputs, origin)?;
        }
    }
    Ok(())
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
            parallel::for_each_range(len.div_ceil(STEP), work, |range| {
                let (start, end) = (range.start * STEP, len.min(range.end * STEP));
                tile::row_by_row(job, &[], job.advanced(origin, start), end - start);
            });
        } else if len > 0 {
            tile::row_by_row(job, &[], *origin, len);
        }
    }
}
