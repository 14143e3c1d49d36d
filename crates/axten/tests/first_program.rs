//! The spellings that are fixed. It has a process to itself, since it changes the working directory.

#![cfg(feature = "npy")]

#[test]
fn it_runs_as_written() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;

    use axten::prelude::*;

    let x = Tensor::arange(12, DType::F32)?.reshape([3, 4])?;
    let mut y = x.tile([2, 1])?;
    assert_eq!(y.shape(), [6, 4]);
    assert_eq!(y.accessor::<f32, 2>()?[[4, 1]], 5.0);
    assert_eq!(y.packed_accessor32::<f32, 2>()?.stride(0), 4);
    y.accessor_mut::<f32, 2>()?[[0, 0]] = -1.0;
    x.tile_into([2, 1], y.view_mut()?)?;

    let mut own = x.clone();
    own.unshare()?;

    let image = Tensor::from_vec(vec![0u8; 24], [2, 4, 3])?;
    let planes: Vec<f32> = image.permute([2, 0, 1])?.contiguous()?.to_dtype(DType::F32)?.to_vec()?;

    let mut slot = AnyTensor::new();
    slot.get_or_default::<Vec<String>>()?.push("token".into());
    assert!(slot.is::<Vec<String>>() && slot.get::<u32>().is_err());

    axten::npy::save("y.npy", &y)?;
    let y = axten::npy::load("y.npy")?;

    assert_eq!(y, x.tile([2, 1])?);
    assert!(own == x && !own.shares_storage(&x));
    assert_eq!(planes, [0.0; 24]);
    Ok(())
}
