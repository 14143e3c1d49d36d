//! Users' kernels.

use axten_accessor::{AccessorExt, AccessorMutExt};
use axten_backend_cuda::{Grid, IndexFault, Program, Reduction, Stream, source, with_stream};
use axten_tensor_core::{AsTensor, DType, Device, ErrorKind, Result, Tensor};

#[rustfmt::skip]
static PICK: Program = Program::new("pick", source! { r#"
    extern "C" __global__ void pick(
        PackedAccessor32<const T, 2> x, PackedAccessor64<const i64, 1> at, PackedAccessor32<T, 1> out, IndexFault fault) {
        i64 i = thread_index();
        if (i >= out.size(0)) return;
        if (u64(at[i]) < u64(x.size(-1))) out[i] = x[i][at[i]];
        else fault.report(at[i], i, x.size(-1));
    }"# });

fn pick(gpu: &Device, x: &Tensor, at: [i64; 2]) -> Result<Tensor> {
    let (at, mut out) = (Tensor::from_slice(&at, [2])?.to_device(gpu)?, Tensor::zeros_on([2], DType::F32, gpu)?);
    let (x, at) = (x.packed_accessor32::<f32, 2>()?, at.packed_accessor64::<i64, 1>()?);
    let (picked, fault) = (out.packed_accessor32_mut::<f32, 1>()?, IndexFault::of(gpu)?);
    let launch = || {
        // SAFETY: these are the kernel's parameters, each has two rows, and it checks its indices.
        unsafe { PICK.instance([DType::F32]).launch(gpu, Grid::covering(2)?, &[&x, &at, &picked, &fault]) }
    };
    with_stream(&Stream::new(gpu)?, launch)?;
    Ok(out)
}

#[test]
fn a_kernel_is_ordered_with_other_streams_and_reports_a_bad_index_once() -> Result<()> {
    let _alone = crate::streams::SYNCHRONIZING.lock();
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let on_cpu = Tensor::arange(6, DType::F32)?.reshape([3, 2])?;
    let x = on_cpu.to_device(&gpu)?.transpose(0, 1)?;
    assert_eq!(pick(&gpu, &x, [2, 0])?.to_vec::<f32>()?, [4.0, 1.0]);
    gpu.synchronize()?;

    pick(&gpu, &x, [0, -7])?;
    let error = gpu.synchronize().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Index);
    assert!(error.to_string().contains("index -7 at position 1, out of range for extent 3"), "{error}");
    gpu.synchronize()?;

    let error = pick(&gpu, &on_cpu, [0, 0]).unwrap_err().to_string();
    assert!(error.contains("work on cuda:0 cannot use a tensor on cpu"), "{error}");
    Ok(())
}

#[test]
fn a_reducer_sees_positions_and_the_count() -> Result<()> {
    #[rustfmt::skip]
    static MOMENT: Reduction = Reduction::new(source! { r#"
        struct Reducer {
            using Acc = i64;
            __device__ static Acc empty() { return 0; }
            __device__ static Acc lift(T value, i64 position) {
                if (position >= 6) __trap();
                return value * position;
            }
            __device__ static Acc combine(Acc a, Acc b) { return a + b; }
            __device__ static Acc finish(Acc total, i64 count) { return total * 100 + count; }
        };"# });
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let x = Tensor::arange(6, DType::I32)?.reshape([2, 3])?.to_device(&gpu)?.transpose(0, 1)?;
    let mut out = Tensor::zeros_on([0; 0], DType::I64, &gpu)?;
    // SAFETY: the reducer touches no memory.
    unsafe { MOMENT.run(x.as_tensor(), None, out.view_mut()?.into_write_only())? };
    let moment: i64 = (0..).zip([0, 3, 1, 4, 2, 5]).map(|(position, value)| position * value).sum();
    assert_eq!(out.item::<i64>()?, moment * 100 + 6);
    Ok(())
}
