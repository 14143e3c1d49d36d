//! Several devices, their memory, and counts that live on them.

use anyhow::Result;
use axten::cuda::{device_count, pool};
use axten::prelude::*;
use axten::{Attr, ErrorKind};

use crate::support::{assert_fails, counting, gpu, say_skipped, with_waits};

#[test]
fn a_bad_index_is_told_the_good_ones() -> Result<()> {
    let _gpu = gpu!();
    let count = device_count()?;
    let words = [&*format!("device {count}"), &format!("0 to {}", count - 1)];
    assert_fails(Device::open("cuda", count), ErrorKind::Device, &words);
    assert_fails(Device::open("cuda", usize::MAX), ErrorKind::Device, &words[1..]);
    Ok(())
}

#[test]
fn mixing_a_device_with_the_host_names_both() -> Result<()> {
    let gpu = gpu!();
    let mut y = Tensor::zeros([8], DType::F32)?;
    assert_fails(counting(4, &gpu)?.tile_into([2], y.view_mut()?), ErrorKind::Device, &["cuda:0", "cpu"]);
    Ok(())
}

#[test]
fn two_devices_work_apart_and_do_not_mix() -> Result<()> {
    let first = gpu!();
    if device_count()? < 2 {
        say_skipped("there is only one device");
        return Ok(());
    }
    let second: Device = "cuda:1".parse()?;
    let x = counting(2, &first)?.tile([2])?;
    let mut y = x.to_device(&second)?.tile([2])?;
    assert_eq!(y.device(), &second);
    assert_eq!(x.tile([2])?.to_vec::<f32>()?, y.to_vec::<f32>()?);
    assert_eq!(y.to_vec::<f32>()?, [0.0, 1.0].repeat(4));
    assert_fails(x.tile_into([2], y.view_mut()?), ErrorKind::Device, &["cuda:0", "cuda:1"]);
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_error_that_passes() -> Result<()> {
    let gpu = gpu!();
    let one = Tensor::ones([1], DType::U8)?.to_device(&gpu)?;
    assert_fails(one.tile([1i64 << 50]), ErrorKind::OutOfMemory, &["cuda:0", "1125899906842624 bytes"]);

    // Halving the size after each failure fills a device of any size with a few tensors.
    pool::trim(&gpu)?;
    let (used, mut held) = (pool::used_bytes(&gpu)?, Vec::new());
    let allocate = |bytes: usize| {
        let x = Tensor::zeros_on([bytes], DType::U8, &gpu)?;
        x.narrow(0, 0, 1)?.to_vec::<u8>().map(|_| x)
    };
    held.extend((24..40).rev().filter_map(|bits| allocate(1 << bits).ok()));
    while let Ok(x) = allocate(1 << 24) {
        held.push(x);
    }
    assert_fails(allocate(1 << 26).map(drop), ErrorKind::OutOfMemory, &["cuda:0", "free"]);
    assert_eq!(Tensor::ones([1], DType::U8)?.tile([2])?.to_vec::<u8>()?, [1, 1]);

    drop(held);
    drop(allocate(1 << 26)?);
    pool::trim(&gpu)?;
    assert_eq!(pool::used_bytes(&gpu)?, used);
    Ok(())
}

#[test]
fn counts_on_the_device_cost_one_wait_and_plain_ones_none() -> Result<()> {
    let gpu = gpu!();
    let x = counting(6, &gpu)?.reshape([1, 2, 3])?;
    let expected = Tensor::arange(6, DType::F32)?.reshape([1, 2, 3])?.tile([4, 3, 2])?.to_vec::<f32>()?;
    let pending =
        |values: &[i64], dtype| Tensor::from_slice(values, [values.len()])?.to_dtype(dtype)?.to_device(&gpu)?.copy();

    let strided = pending(&[2, 9, 3, 9, 4], DType::I32)?.slice(0, .., -2)?;
    assert_eq!(with_waits(1, || x.tile(&strided))?.to_vec::<f32>()?, expected);

    let list: Vec<Attr> = vec![pending(&[4], DType::I64)?.into(), 3.into(), pending(&[2], DType::I32)?.into()];
    let repeats = Repeats { list, ..Repeats::default() };
    assert_eq!(with_waits(1, || x.tile(&repeats))?.to_vec::<f32>()?, expected);

    assert_eq!(with_waits(0, || x.tile([4, 3, 2]))?.to_vec::<f32>()?, expected);
    with_waits(0, || x.permute([2, 1, 0])?.to_dtype(DType::F16)?.sum([0], false).map(drop))?;
    Ok(())
}
