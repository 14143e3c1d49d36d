//! The two ops that the model adds to axten, each with a shape rule, a CPU kernel and a CUDA kernel.

use axten::cuda::{Grid, Program, source};
use axten::prelude::*;
use axten::{Result, ensure};

/// Divides each row of `x` by its root mean square, and multiplies it by `weight`.
#[axten::op]
pub fn rms_norm(x: &Meta, weight: &Meta, _eps: f32) -> Result<Meta> {
    let ([_, width], [len]) = (x.dims()?, weight.dims()?);
    ensure!(width.admits(len), Shape, "`x` is {x}, so `weight` needs {width} elements, but it is {weight}");
    Ok(x.clone())
}

#[axten::kernel(op = rms_norm, backend = "cpu", dtypes = [f32])]
fn rms_norm_on_cpu(x: Accessor<f32, 2>, weight: Accessor<f32, 1>, eps: f32, out: AccessorMut<f32, 2>) -> Result<()> {
    for (x, out) in x.rows().zip(out.rows()) {
        // Short sums do not wait for each other.
        let squares: f32 = x.chunks(0, 32)?.map(|part| part.iter().map(|x| x * x).sum::<f32>()).sum();
        let scale = (squares / x.len() as f32 + eps).sqrt().recip();
        lockstep((x, weight, out))?.for_each(|(x, weight, out)| *out = x * scale * weight);
    }
    Ok(())
}

#[rustfmt::skip]
static RMS_NORM: Program = Program::new("rms_norm", source! { r#"
    extern "C" __global__ void rms_norm(
        PackedAccessor32<const T, 2> x, PackedAccessor32<const T, 1> weight, f32 eps, PackedAccessor32<T, 2> out) {
        i32 row = blockIdx.x, width = x.size(1);
        f32 squares = 0;
        for (i32 i = threadIdx.x; i < width; i += blockDim.x) squares += x[row][i] * x[row][i];
        f32 scale = 1 / sqrt(block_sum(squares) / width + eps);
        for (i32 i = threadIdx.x; i < width; i += blockDim.x) out[row][i] = x[row][i] * scale * weight[i];
    }"# });

#[axten::kernel(op = rms_norm, backend = "cuda", dtypes = [f32])]
fn rms_norm_on_cuda(
    x: PackedAccessor32<f32, 2>,
    weight: PackedAccessor32<f32, 1>,
    eps: f32,
    out: PackedAccessor32Mut<f32, 2>,
    device: &Device,
) -> Result<()> {
    // SAFETY: these are the kernel's parameters, the rule has matched their shapes, and each row has one block.
    unsafe { RMS_NORM.instance([DType::F32]).launch(device, Grid::new(x.shape()[0], 128)?, &[&x, &weight, &eps, &out]) }
}

/// Rotary embedding of `[heads, positions, width]`: turns elements `i` and `i + width / 2` of each head,
/// as a point in the plane, by the angle whose cosine and sine are at `[position, i]`.
#[axten::op]
pub fn rope(x: &Meta, cos: &Meta, sin: &Meta) -> Result<Meta> {
    let ([_, len, width], [positions, half]) = (x.dims()?, cos.dims()?);
    ensure!(
        len.admits(positions) && width.admits(half.times(2)?) && cos == sin,
        Shape,
        "`x` is {x}, so `cos` and `sin` need {len} rows of half its width, but they are {cos} and {sin}"
    );
    Ok(x.clone())
}

#[axten::kernel(op = rope, backend = "cpu", dtypes = [f32])]
fn rope_on_cpu(
    x: Accessor<f32, 3>,
    cos: Accessor<f32, 2>,
    sin: Accessor<f32, 2>,
    out: AccessorMut<f32, 3>,
) -> Result<()> {
    let [positions, half] = cos.shape();
    for (row, (x, out)) in x.rows().zip(out.rows()).enumerate() {
        let ((a, b), (out_a, out_b)) = (x.split_at(0, half)?, out.split_at(0, half)?);
        let (cos, sin) = (cos.at(row % positions), sin.at(row % positions));
        lockstep((a, b, cos, sin, out_a, out_b))?.for_each(|(a, b, cos, sin, out_a, out_b)| {
            (*out_a, *out_b) = (a * cos - b * sin, b * cos + a * sin);
        });
    }
    Ok(())
}

#[rustfmt::skip]
static ROPE: Program = Program::new("rope", source! { r#"
    extern "C" __global__ void rope(
        PackedAccessor32<const T, 3> x, PackedAccessor32<const T, 2> cos, PackedAccessor32<const T, 2> sin,
        PackedAccessor32<T, 3> out) {
        i32 head = blockIdx.x / x.size(1), at = blockIdx.x % x.size(1), half = cos.size(1);
        for (i32 i = threadIdx.x; i < half; i += blockDim.x) {
            T a = x[head][at][i], b = x[head][at][half + i];
            out[head][at][i] = a * cos[at][i] - b * sin[at][i];
            out[head][at][half + i] = b * cos[at][i] + a * sin[at][i];
        }
    }"# });

#[axten::kernel(op = rope, backend = "cuda", dtypes = [f32])]
fn rope_on_cuda(
    x: PackedAccessor32<f32, 3>,
    cos: PackedAccessor32<f32, 2>,
    sin: PackedAccessor32<f32, 2>,
    out: PackedAccessor32Mut<f32, 3>,
    device: &Device,
) -> Result<()> {
    let [heads, positions, _] = x.shape();
    // SAFETY: these are the kernel's parameters, the rule has matched their shapes, and each row has one block.
    unsafe { ROPE.instance([DType::F32]).launch(device, Grid::new(heads * positions, 32)?, &[&x, &cos, &sin, &out]) }
}
