//! Moving data to, from and on a backend that has no addresses.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use axten_ops_tile::TileExt;
use axten_tensor_core::DType::*;
use axten_tensor_core::{Count, Device, ErrorKind, Layout, Result, Tensor};

use crate::mock;
use crate::support::Table;

#[test]
fn views_are_cast_and_broadcast_between_any_devices() -> Result<()> {
    let mut table = Table::default();
    let devices = [Device::cpu()?, mock::device(), Device::open("mock", 1)?];
    for from in &devices {
        let source = Tensor::arange(6, I32)?.to_device(from)?.slice(0, .., -2)?;
        for to in &devices {
            table.equal(source.to_device(to)?.device(), to);
            table.equal(source.to_device(to)?.to_vec::<i32>()?, [5, 3, 1]);
            for dtype in [I32, F32, U8] {
                let mut target = Tensor::zeros_on([3, 3], dtype, to)?;
                target.view_mut()?.transpose(0, 1)?.narrow(0, 1, 2)?.cast_from(&source)?;
                table.equal(target.to_dtype(I64)?.to_vec::<i64>()?, [0, 5, 5, 0, 3, 3, 0, 1, 1]);
            }
        }
    }
    Ok(())
}

#[test]
fn device_memory_stays_opaque() -> Result<()> {
    let mut table = Table::default();
    let (device, buffer) = (mock::device(), mock::Bytes(Mutex::new(vec![0, 7])));
    // SAFETY: the buffer is the mock's own kind, and has two bytes.
    let flags = unsafe { Tensor::from_buffer(buffer, 2, &device, Bool, Layout::contiguous(&[2])?)? };
    table.equal(flags.to_bytes()?, [0, 1]);
    table.fails(flags.data_ptr(), ErrorKind::Device, &["no address"]);
    table.fails(flags.as_slice::<bool>(), ErrorKind::Device, &["mock:0", "to_device"]);
    table.fails(flags.to_dtype(F64), ErrorKind::Registry, &["f64", "mock (bool, i32, i64, u8, f32)", "cpu ("]);
    Ok(())
}

#[test]
fn counts_on_a_device_cost_one_wait() -> Result<()> {
    let mut table = Table::default();
    let (device, x) = (mock::device(), Tensor::ones([1], F32)?);
    let all = Tensor::arange(6, I32)?.to_device(&device)?.slice(0, .., -2)?;
    let (wide, narrow) = (Tensor::full_on([1, 1], 2, I64, &device)?, all.select(0, 1)?);
    let waits = || mock::of(&device).waits.swap(0, Relaxed);
    table.equal((x.tile(&all)?.shape(), waits()), (&[5, 3, 1][..], 1));
    let mixed = [Count::from(&wide), 4.into(), (&narrow).into()];
    table.equal((x.tile(mixed)?.shape(), waits()), (&[2, 4, 3][..], 1));
    let tiled = all.tile([2])?;
    table.equal((tiled.device(), waits()), (&device, 0));
    table.equal(tiled.to_vec::<i32>()?, [5, 3, 1, 5, 3, 1]);
    Ok(())
}

#[test]
fn devices_are_told_apart() -> Result<()> {
    let mut table = Table::default();
    let (registered, built) = (Device::open("mock", 0)?, mock::device());
    table.equal(&"mock".parse::<Device>()?, &registered);
    table.equal([built == built.clone(), built == registered, built == mock::device()], [true, false, false]);
    let mut out = Tensor::ones_on([2], I32, &built)?;
    let refused = Tensor::zeros_on([1], I32, &registered)?.tile_into([2], out.view_mut()?);
    table.fails(refused, ErrorKind::Device, &["tile", "destination is on mock:0 (built", "runs on mock:0"]);
    table.equal(out.to_vec::<i32>()?, [1, 1]);
    Ok(())
}
