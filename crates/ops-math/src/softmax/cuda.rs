//! Softmax on CUDA: the launches of `softmax.cu` and `short_rows.cu`.

use std::ptr::NonNull;

use axten_accessor::{AccessorExt, IntoAccessor};
use axten_backend_cuda::{Access, Argument, Grid, Instance, Parameter, Program, Stream, list_instances, source};
use axten_infershape_macros::kernel;
use axten_tensor_core::{
    AsTensor, DType, Device, Element, Layout, Operand, Output, Result, Tensor, TensorRef, WriteOnly, bail,
};

use super::{SoftmaxOp, lines, softmax};

static PROGRAM: Program = Program::new("softmax", source!(file "softmax.cu")).parameters(&["T", "EACH", "RUN"]);
static SHORT_ROWS: Program = Program::new("short_rows", source!(file "short_rows.cu"));

list_instances!(
    [(DType::F8E4M3, 8, 1), (DType::F16, 32, 8), (DType::F32, 32, 1), (DType::F64, 8, 2)]
        .map(|(dtype, each, run)| instance(dtype, each, run))
);
list_instances!([DType::BF16, DType::F64].map(|dtype| SHORT_ROWS.instance([dtype])));

fn instance(dtype: DType, each: usize, run: usize) -> Instance<'static> {
    PROGRAM.instance([Parameter::from(dtype), (each as i32).into(), (run as i32).into()])
}

/// The longest row for `short_rows.cu`, and the elements that one of its blocks has room for.
const SHORT_ROW: usize = 32;
const ROOM: usize = 16 * THREADS;

const THREADS: usize = 256;
const VECTOR: usize = 16;

/// With fewer elements the launch is all the cost, so they share one kernel, and no other is compiled.
const SMALL: usize = 1 << 15;

/// The blocks that fill a large device.
const ENOUGH_BLOCKS: usize = 1024;

/// As in the kernel.
#[derive(Clone, Copy)]
enum Pass {
    Both,
    Total,
    Scale,
}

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
        (_, Ok(out)) => in_place::<T>(out.into_write_only(), shape, device),
        (_, Err(_)) => bail!(Argument, "`InPlace` stands for a destination, so it needs the `_into` call"),
    }
}

fn apart<T: Element>(x: &TensorRef<'_>, mut out: WriteOnly<'_>, shape: [usize; 3], device: &Device) -> Result<()> {
    // Neighbouring threads must read neighbouring elements. The copy engine is the quickest at making them so.
    let adjacent = if shape[2] == 1 { 1 } else { 2 };
    let Some(x) = x.reshape_view(shape).ok().filter(|x| x.numel() < SMALL || x.strides()[adjacent].abs() <= 2) else {
        out.copy_from(x)?;
        return in_place::<T>(out, shape, device);
    };
    let out = out.reshape_view(shape)?;
    let rows = Rows::of(x.layout(), x.data_ptr()?, T::DTYPE).and(Rows::of(out.layout(), out.data_ptr()?, T::DTYPE));
    launch(T::DTYPE, [&x.packed_accessor64::<T, 3>()?, &out.into_packed_accessor::<T, 3, i64>()?], shape, rows, device)
}

/// `x` has been written.
fn in_place<T: Element>(x: WriteOnly<'_>, shape: [usize; 3], device: &Device) -> Result<()> {
    let x = x.reshape_view(shape)?;
    let rows = Rows::of(x.layout(), x.data_ptr()?, T::DTYPE);
    let x = x.into_packed_accessor::<T, 3, i64>()?;
    launch(T::DTYPE, [&x, &x], shape, rows, device)
}

/// What the faster kernels need of a large tensor whose lines are its rows.
#[derive(Clone, Copy)]
struct Rows {
    lie_end_to_end: bool,
    /// Whether each is whole aligned vectors.
    are_vectors: bool,
}

impl Rows {
    fn of(layout: &Layout, first: NonNull<u8>, dtype: DType) -> Self {
        let ([len, inner], strides) = ([1, 2].map(|axis| layout.shape()[axis]), layout.strides());
        let are_dense = inner == 1 && strides[1] == 1 && layout.numel() >= SMALL;
        let bytes = (len | strides[0] as usize).wrapping_mul(dtype.size()) | first.addr().get();
        Self {
            lie_end_to_end: are_dense && layout.is_contiguous(),
            are_vectors: are_dense && bytes.is_multiple_of(VECTOR),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            lie_end_to_end: self.lie_end_to_end && other.lie_end_to_end,
            are_vectors: self.are_vectors && other.are_vectors,
        }
    }
}

/// Both are accessors of `dtype` and `shape`, with 64-bit indices.
fn launch(dtype: DType, [x, out]: [&dyn Argument; 2], shape: [usize; 3], rows: Rows, device: &Device) -> Result<()> {
    let [outer, len, inner] = shape;
    if shape.contains(&0) {
        return Ok(());
    }
    if rows.lie_end_to_end && len <= SHORT_ROW {
        // Whole turns of the block's threads, if there is room for one.
        let in_block = if len * THREADS <= ROOM { ROOM / len / THREADS * THREADS } else { ROOM / len };
        let grid = Grid::new(outer.div_ceil(in_block), THREADS)?;
        // SAFETY: these are the kernel's parameters, the rows lie as it expects, and each block has its own.
        return unsafe { SHORT_ROWS.instance([dtype]).launch(device, grid, &[x, out, &(in_block as u32)]) };
    }

    let run = if rows.are_vectors { (VECTOR / dtype.size()).min(8) } else { 1 };
    // Eight threads in a row touch adjacent memory, along a line or across as many as there are.
    let least = (8 / inner.next_power_of_two()).clamp(1, len.div_ceil(run).next_power_of_two());
    let is_short = len <= 8 * least || inner == 1 && len <= if run > 1 { 128 } else { 256 };
    let each = if is_short || outer * len * inner < SMALL { 8 } else { 32 };
    let lanes = len.div_ceil(each).next_power_of_two().clamp(least, THREADS / inner.min(32).next_power_of_two());
    let mut grid = Grid::new((outer * inner).div_ceil(THREADS / lanes), THREADS)?;
    let launch = |grid, totals: u64, pass: Pass| {
        // SAFETY: these are the kernel's parameters. A thread writes only elements that no other reads.
        unsafe { instance(dtype, each, run).launch(device, grid, &[x, out, &totals, &lanes.ilog2(), &(pass as u32)]) }
    };

    let (parts, stream) =
        (len.div_ceil(lanes * each).min(ENOUGH_BLOCKS / grid.blocks[0] as usize), Stream::current(device)?);
    if parts < 2 || !stream.may_allocate()? {
        return launch(grid, 0, Pass::Both);
    }
    grid.blocks[1] = parts as u32;
    let in_two_passes = |totals: WriteOnly<'_>| {
        let address = totals.data_ptr()?.addr().get() as u64;
        stream.enqueue(&[(totals.memory()?, Access::Write)], |_| {
            launch(grid, address, Pass::Total).and_then(|()| launch(grid, address, Pass::Scale))
        })
    };
    // SAFETY: the first pass writes a total for each part of each line, and the tensor is not read otherwise.
    unsafe { Tensor::build([parts, outer * inner, 2], DType::F64, device, in_two_passes) }.map(drop)
}
