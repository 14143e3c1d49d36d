//! Softmax on CUDA: the launch of `softmax.cu`.

use axten_accessor::{AccessorExt, IntoAccessor};
use axten_backend_cuda::{Argument, Grid, Program, list_instances, source};
use axten_infershape_macros::kernel;
use axten_tensor_core::{
    AsTensor, DType, Device, Element, Operand, Output, Result, Tensor, TensorMut, TensorRef, WriteOnly, bail,
};

use super::{SoftmaxOp, lines, softmax};

static PROGRAM: Program = Program::new("softmax", source!(file "softmax.cu"));

list_instances!(DType::ALL.into_iter().filter(|dtype| dtype.is_float()).map(|dtype| PROGRAM.instance([dtype])));

const THREADS: usize = 256;

/// The elements of a line that make it worth another thread.
const PER_THREAD: usize = 4;

#[kernel(op = softmax, backend = "cuda", dtypes = [f8e4m3, f8e5m2, f16, bf16, f32, f64])]
fn on_cuda<T: Element>(x: Operand<'_>, axis: i64, out: Output<'_>) -> Result<()> {
    let (device, meta) = (out.device(), out.meta());
    let shape = lines(meta.known_shape()?, meta.axis(axis)?);
    match (x, out.given()) {
        // SAFETY: the launch writes every element.
        (Operand::Tensor(x), Err(new)) => apart::<T>(x, unsafe { new.uninit()? }, shape, device),
        (_, Ok(mut out)) if out.view().reshape_view(shape).is_err() => {
            let result = softmax(if let Operand::Tensor(x) = x { x } else { out.as_tensor() }, axis)?;
            out.copy_from(result)
        }
        (Operand::Tensor(x), Ok(out)) => apart::<T>(x, out.into_write_only(), shape, device),
        (_, Ok(out)) => in_place::<T>(out, shape, device),
        (_, Err(_)) => bail!(Argument, "`InPlace` stands for a destination, so it needs the `_into` call"),
    }
}

fn apart<T: Element>(x: &TensorRef<'_>, out: WriteOnly<'_>, shape: [usize; 3], device: &Device) -> Result<()> {
    let copy = if x.reshape_view(shape).is_ok() { None } else { Some(x.copy()?) };
    let x = copy.as_ref().map_or(x.clone(), Tensor::view).reshape_view(shape)?;
    let out = out.reshape_view(shape)?.into_packed_accessor::<T, 3, i64>()?;
    launch(T::DTYPE, &x.packed_accessor64::<T, 3>()?, &out, shape, device)
}

fn in_place<T: Element>(x: TensorMut<'_>, shape: [usize; 3], device: &Device) -> Result<()> {
    let x = x.reshape_view(shape)?.into_packed_accessor::<T, 3, i64>()?;
    launch(T::DTYPE, &x, &x, shape, device)
}

/// Both are accessors of `dtype` and `shape`, with 64-bit indices.
fn launch(dtype: DType, x: &dyn Argument, out: &dyn Argument, shape: [usize; 3], device: &Device) -> Result<()> {
    let [outer, len, inner] = shape;
    // Where lines are adjacent in memory, a warp's threads each take one if there are enough.
    let lanes = len.div_ceil(PER_THREAD).next_power_of_two().min(THREADS / inner.min(32).next_power_of_two());
    let grid = Grid::new(if len == 0 { 0 } else { (outer * inner).div_ceil(THREADS / lanes) }, THREADS)?;
    // SAFETY: these are the kernel's parameters. A thread writes only elements that no other reads by then.
    unsafe { PROGRAM.instance([dtype]).launch(device, grid, &[x, out, &(lanes as u32)]) }
}
