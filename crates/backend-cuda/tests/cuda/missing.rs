//! What is missing is an error, and no more.

use axten_ops_reduce::SumExt;
use axten_tensor_core::{DType, Device, ErrorKind, Result, Tensor};

#[test]
fn without_a_driver_the_cpu_goes_on() -> Result<()> {
    if axten_backend_cuda::device_count().is_ok() {
        println!("skipped: there is a CUDA device");
        return Ok(());
    }
    let error = "cuda:0".parse::<Device>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Device);
    assert!(["install an NVIDIA driver", "nvidia-smi"].iter().any(|way| error.to_string().contains(way)), "{error}");
    assert_eq!(Tensor::arange(4, DType::F32)?.sum(.., false)?.item::<f32>()?, 6.0);
    Ok(())
}

#[test]
fn a_bad_index_and_a_full_device_are_errors() -> Result<()> {
    let Some(gpu) = crate::gpu() else { return Ok(()) };
    let error = "cuda:999".parse::<Device>().unwrap_err().to_string();
    assert!(error.contains("no CUDA device 999: the indices here are 0 to"), "{error}");

    let error = Tensor::zeros_on([1 << 50], DType::U8, &gpu).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("are free"), "{error}");
    assert_eq!(Tensor::ones_on([2], DType::U8, &gpu)?.to_vec::<u8>()?, [1, 1]);
    Ok(())
}
