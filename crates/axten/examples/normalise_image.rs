//! A fused elementwise op: a u8 HWC image becomes a normalised f16 slot of an NCHW batch, in one pass.
//!
//! `cargo run --release --example normalise_image`

use std::time::Instant;

use axten::cpu::map::map;
use axten::prelude::*;

const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// Writes `(image / 255 - MEAN) / DEVIATION` to `slot`. The loop transposes, broadcasts and casts on the way.
fn normalise(image: &Tensor, slot: TensorMut<'_>) -> axten::Result<()> {
    let scale = DEVIATION.map(|deviation| 1.0 / deviation);
    let (mean, scale) = (TensorRef::from_slice(&MEAN, [3, 1, 1])?, TensorRef::from_slice(&scale, [3, 1, 1])?);
    let planes = image.permute([2, 0, 1])?;
    map((&planes, &mean, &scale), slot, |pixel: f32, mean: f32, scale: f32| (pixel * (1.0 / 255.0) - mean) * scale)
}

fn main() -> anyhow::Result<()> {
    const CALLS: u32 = 100;
    let (height, width) = (1080, 1920);
    let image = Tensor::arange(height * width * 3, DType::I32)?.to_dtype(DType::U8)?.reshape([height, width, 3])?;
    let mut batch = Tensor::zeros([4, 3, height, width], DType::F16)?;
    normalise(&image, batch.view_mut()?.select(0, 1)?)?;
    println!("{}", batch.select(0, 1)?.select(1, 0)?.narrow(1, 0, 4)?);

    let start = Instant::now();
    for _ in 0..CALLS {
        normalise(&image, batch.view_mut()?.select(0, 1)?)?;
    }
    println!("{:.2?} for each image of {height} x {width}", start.elapsed() / CALLS);
    Ok(())
}

#[test]
fn it_agrees_with_the_separate_ops_and_leaves_other_slots_alone() -> axten::Result<()> {
    let image = Tensor::arange(150 * 211 * 3, DType::I32)?.to_dtype(DType::U8)?.reshape([150, 211, 3])?;
    let mut batch = Tensor::zeros([2, 3, 150, 211], DType::F16)?;
    normalise(&image, batch.view_mut()?.select(0, 1)?)?;

    let centred = image.to_dtype(DType::F32)?.div(255)?.sub(Tensor::from_slice(&MEAN, [3])?)?;
    let expected = centred.div(Tensor::from_slice(&DEVIATION, [3])?)?.permute([2, 0, 1])?;
    let errors = batch.select(0, 1)?.to_dtype(DType::F32)?.sub(expected)?.abs()?;
    assert!(errors.to_vec::<f32>()?.iter().all(|&error| error < 1e-3));
    assert!(batch.select(0, 0)? == Tensor::zeros([3, 150, 211], DType::F16)?);
    Ok(())
}
