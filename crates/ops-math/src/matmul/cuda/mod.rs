//! The CUDA kernel: cuBLAS, and `matmul.cu` for the dtypes and strides that cuBLAS lacks.

mod cublas;

use axten_backend_cuda::{Access, ByValue, Grid, Instance, Parameter, Program, Stream, list_instances, source};
use axten_infershape_macros::kernel;
use axten_tensor_core::{DType, Output, Result, TensorRef};
use cublas::Gemm;

use super::plan::{Axis, Plan};
use super::{MatmulOp, PAIRS};

static PROGRAM: Program = Program::new("matmul", source!(file "matmul.cu")).parameters(&["A", "B", "DOTS"]);

list_instances!(PAIRS.into_iter().flat_map(|pair| [instance(pair, false), instance(pair, true)]));

fn instance([a, b]: [DType; 2], dots: bool) -> Instance<'static> {
    PROGRAM.instance([Parameter::from(a), b.into(), dots.into()])
}

// These three are as in `matmul.cu`.
const LANES: usize = 32;
const THREADS: usize = 256;
const SIDE: usize = 64;

/// Up to this many rows, reading `b` again for each from the cache beats a mostly empty tile.
const FEW: usize = 8;

/// `Product` in `matmul.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Product {
    addresses: [*mut u8; 3],
    axes: [Axis; 4],
}

#[kernel(op = matmul, backend = "cuda", dtypes = [f16, bf16, f32, f64])]
fn on_cuda(a: &TensorRef<'_>, b: &TensorRef<'_>, out: Output<'_>) -> Result<()> {
    if a.is_empty() || b.is_empty() {
        return out.zeroed().map(drop);
    }
    // SAFETY: the products cover the output.
    let (device, out) = (out.device(), unsafe { out.uninit()? });
    let mut plan = Plan::new(a.layout(), b.layout(), out.layout());
    // One call takes one batch axis, so it is given the longest.
    let longest = plan.batch.iter_mut().max_by_key(|axis| axis.len);
    let batch = longest.map_or(Axis::UNIT, |axis| std::mem::replace(axis, Axis::UNIT));
    let axes @ [_, rows, columns, depth] = [batch, plan.rows, plan.columns, plan.depth];

    let gemm = (a.dtype() == b.dtype()).then(|| Gemm::new(a.dtype(), axes)).flatten();
    let dots = rows.len <= FEW && depth.strides[1] == 1;
    let blocks = match dots {
        true => (batch.len * rows.len * columns.len).div_ceil(THREADS / LANES),
        false => batch.len * rows.len.div_ceil(SIDE) * columns.len.div_ceil(SIDE),
    };
    let (firsts, dtypes) = ([a.data_ptr()?, b.data_ptr()?, out.data_ptr()?], [a.dtype(), b.dtype(), out.dtype()]);
    let uses = [(a.memory()?, Access::Read), (b.memory()?, Access::Read), (out.memory()?, Access::Write)];
    Stream::current(device)?.enqueue(&uses, |stream| {
        (0..plan.products()).try_for_each(|product| {
            let offsets = plan.offsets(product);
            let addresses = [0, 1, 2]
                .map(|side| firsts[side].as_ptr().wrapping_offset(offsets[side] * dtypes[side].size() as isize));
            // SAFETY: the plan stays within the tensors, which `enqueue` has put in order. The grid is the kernel's.
            unsafe {
                match &gemm {
                    Some(gemm) => gemm.enqueue(device, stream, addresses),
                    None => {
                        let (kernel, product) =
                            (instance([a.dtype(), b.dtype()], dots), ByValue(Product { addresses, axes }));
                        kernel.launch(device, Grid::new(blocks, THREADS)?, &[&product])
                    }
                }
            }
        })
    })
}
