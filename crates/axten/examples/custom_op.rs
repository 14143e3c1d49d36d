//! An op of your own: RMS norm over four float types, with one shape rule and a kernel for each backend.
//!
//! `cargo run --example custom_op --features cuda -- cuda:0` runs it on a GPU.

use axten::prelude::*;
use axten::{Result, ensure};

/// Divides each row of `x` by its root mean square, and multiplies it by `weight`.
#[axten::op]
fn rms_norm(x: &Meta, weight: &Meta, _eps: f32) -> Result<Meta> {
    let ([_, width], [len]) = (x.dims()?, weight.dims()?);
    ensure!(width.admits(len), Shape, "`x` is {x}, so `weight` needs {width} elements, but it is {weight}");
    ensure!(x.dtype() == weight.dtype(), DType, "`x` is {x} but `weight` is {weight}; give them one dtype");
    Ok(x.clone())
}

#[axten::kernel(op = rms_norm, backend = "cpu", dtypes = [f16, bf16, f32, f64])]
fn on_cpu<T: Float>(x: Accessor<T, 2>, weight: Accessor<T, 1>, eps: f32, out: AccessorMut<T, 2>) {
    for (x, out) in x.rows().zip(out.rows()) {
        let squares: T::Wide = x.iter().map(|x| x.widen().powi(2)).sum();
        let scale = (squares / (x.len() as u64).cast() + eps.into()).sqrt().recip();
        for ((x, weight), out) in x.iter().zip(weight).zip(out) {
            *out = T::narrow(x.widen() * scale * weight.widen());
        }
    }
}

#[cfg(feature = "cuda")]
#[axten::kernel(op = rms_norm, backend = "cuda", dtypes = [f16, bf16, f32, f64])]
fn on_cuda<T: Float>(
    x: PackedAccessor64<T, 2>,
    weight: PackedAccessor64<T, 1>,
    eps: f32,
    out: PackedAccessor64Mut<T, 2>,
    device: &Device,
) -> Result<()> {
    use axten::cuda::{Grid, Program, source};
    #[rustfmt::skip]
    static PROGRAM: Program = Program::new("rms_norm", source! { r#"
        extern "C" __global__ void rms_norm(
            PackedAccessor64<const T, 2> x, PackedAccessor64<const T, 1> weight, f32 eps, PackedAccessor64<T, 2> out) {
            i64 i = blockIdx.x, width = x.size(1);
            Wide<T> squares = 0;
            for (i64 j = threadIdx.x; j < width; j += blockDim.x) squares += x[i][j] * x[i][j];
            Wide<T> scale = 1 / sqrt(block_sum(squares) / width + eps);
            for (i64 j = threadIdx.x; j < width; j += blockDim.x) out[i][j] = x[i][j] * scale * weight[j];
        }"# });
    // SAFETY: these are the kernel's parameters, the rule has matched their shapes, and each row has one block.
    unsafe { PROGRAM.instance([T::DTYPE]).launch(device, Grid::new(x.shape()[0], 256)?, &[&x, &weight, &eps, &out]) }
}

fn main() -> anyhow::Result<()> {
    run_on(&std::env::args().nth(1).as_deref().unwrap_or("cpu").parse()?)
}

fn run_on(device: &Device) -> anyhow::Result<()> {
    // The rows' root mean squares are 5 and 10.
    let x = Tensor::from_vec(vec![1.0, 7.0, -14.0, 2.0], [2, 2])?.to_device(device)?;
    let weight = Tensor::from_vec(vec![5.0, 10.0], [2])?.to_device(device)?;
    let expected = Tensor::from_vec(vec![1.0, 14.0, -7.0, 2.0], [2, 2])?.to_device(device)?;

    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let y = rms_norm(x.to_dtype(dtype)?, weight.to_dtype(dtype)?, 1e-6)?;
        anyhow::ensure!(y.allclose(expected.to_dtype(dtype)?, 1e-6, 0.0)?, "wrong result in {dtype}:\n{y}");
        println!("{dtype}:\n{y}");
    }
    println!("any batch: {}", RmsNormOp::infer(Meta::from_signed([-1, 2], DType::F64)?, &weight, 1e-6)?);
    Ok(())
}

#[test]
fn its_results_are_right() -> anyhow::Result<()> {
    run_on(&Device::cpu()?)
}
