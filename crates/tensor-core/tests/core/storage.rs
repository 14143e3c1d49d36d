//! Constructors, ownership, the rules of writing, and comparisons.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};

use axten_tensor_core::DType::*;
use axten_tensor_core::ErrorKind::{self, *};
use axten_tensor_core::{Device, Foreign, Layout, Result, Tensor, TensorMut, TensorRef};

use crate::mock;
use crate::support::Table;

#[test]
fn constructors() -> Result<()> {
    let mut table = Table::default();
    for dtype in axten_tensor_core::DType::ALL {
        table.equal(Tensor::ones([2], dtype)?.to_dtype(I8)?.to_vec::<i8>()?, [1, 1]);
        table.equal(Tensor::zeros([3], dtype)?.to_bytes()?, vec![0; 3 * dtype.size()]);
    }
    table.equal(Tensor::arange_step(5, -2, -3, I8)?.to_vec::<i8>()?, [5, 2, -1]);
    table.equal(Tensor::arange_step(0, 1, 0.4, F64)?.to_vec::<f64>()?, [0.0, 0.4, 0.8]);
    table.equal(Tensor::from_bytes(&[0, 2], [2], Bool)?.as_bytes()?, [0, 1]);
    table.fails(Tensor::arange_step(0, 1, 0, I8), Argument, &["step"]);
    table.fails(Tensor::full([1], 256, U8), Overflow, &["256", "u8"]);
    table.fails(Tensor::from_vec(vec![1; 5], [2, 3]), Shape, &["[2, 3]", "5"]);
    table.fails(Tensor::zeros([1 << 62], F32), Overflow, &["bytes"]);
    table.fails(Tensor::zeros([1 << 50], F32), OutOfMemory, &["zeros"]);
    table.fails(Tensor::ones([1], F32)?.broadcast_to([1 << 40])?.to_vec::<f32>().map(drop), OutOfMemory, &["to_vec"]);
    table.fails(Tensor::ones([1; 65], F32), Shape, &["ones: ", "64"]);
    Ok(())
}

#[test]
fn a_declared_tensor_allocates_once_at_its_first_use() -> Result<()> {
    for _ in 0..20 {
        let device = mock::device();
        let x = Tensor::declare([4, 3], I32, &device)?;
        let row = x.transpose(0, 1)?.flip([0])?.transpose(0, 1)?.flip([1])?.select(0, 2)?;
        assert_eq!((row.element_size(), row.device().name(), x.is_allocated()), (4, "mock", false));
        assert_eq!(mock::of(&device).allocations.load(Relaxed), 0);
        let start = Barrier::new(4);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(row.to_vec::<i32>().unwrap(), [0; 3]);
                });
            }
        });
        assert!(x.is_allocated());
        // The storage, and the element that the default `fill` stages.
        assert_eq!(mock::of(&device).allocations.load(Relaxed), 2);
    }
    Ok(())
}

#[test]
fn a_declared_tensor_survives_a_failed_allocation() -> Result<()> {
    let device = mock::device();
    let x = Tensor::declare([3], U8, &device)?;
    mock::of(&device).is_full.store(true, Relaxed);
    Table::default().fails(x.to_vec::<u8>(), OutOfMemory, &["full"]);
    mock::of(&device).is_full.store(false, Relaxed);
    assert_eq!(x.to_vec::<u8>()?, [0; 3]);
    Ok(())
}

#[test]
fn pointers_slices_and_vecs() -> Result<()> {
    let mut table = Table::default();
    let data = vec![0i32, 1, 2, 3, 4, 5];
    let start = data.as_ptr();
    let x = Tensor::from_vec(data, [2, 3])?;
    table.equal(x.data_ptr()?.addr().get(), start.addr());
    table.equal(x.transpose(0, 1)?.element_ptr(1)?.addr().get(), start.addr() + 12);
    table.equal(x.select(0, 1)?.as_slice::<i32>()?, [3, 4, 5]);
    table.fails(x.element_ptr(6), Index, &["6"]);
    table.fails(x.as_slice::<u32>(), ErrorKind::DType, &["i32", "u32"]);
    table.fails(x.flip([0])?.as_slice::<i32>(), Shape, &["contiguous"]);
    table.equal(x.clone().into_vec::<i32>()?.as_ptr() == start, false);
    table.equal(x.into_vec::<i32>()?.as_ptr(), start);
    let mut lent = [0; 4];
    TensorMut::from_slice(&mut lent, [2, 2])?.flip([0])?.copy_from(TensorRef::from_slice(&[1, 2, 3, 4], [2, 2])?)?;
    table.equal(lent, [3, 4, 1, 2]);
    Ok(())
}

#[test]
fn copies_at_an_element_offset() -> Result<()> {
    let mut table = Table::default();
    for device in [Device::cpu()?, mock::device()] {
        let mut x = Tensor::zeros_on([3, 2], I32, &device)?.transpose(0, 1)?;
        x.write_at(2, &[7, 8])?;
        x.write_cast_at(4, &[1e20])?;
        let (raw, mut out) = ([9u8], [0f32; 2]);
        // SAFETY: both arrays hold that many elements of those dtypes.
        unsafe {
            x.write_raw_at(0, NonNull::from(&raw).cast(), 1, U8)?;
            x.read_raw_at(2, NonNull::from(&mut out).cast(), 2, F32)?;
        }
        table.equal(out, [7.0, 8.0]);
        table.fails(x.write_at(5, &[1, 1]), Index, &["2 elements from 5", "6"]);
        table.fails(x.read_cast_at(usize::MAX, &mut out), Index, &["out of range"]);
        table.fails(x.write_at(0, &[1.0]), ErrorKind::DType, &["f64", "i32"]);
        table.equal(x.to_vec::<i32>()?, [9, 0, 7, 8, i32::MAX, 0]);
    }
    Ok(())
}

#[test]
fn writing_needs_sole_ownership() -> Result<()> {
    let mut table = Table::default();
    let mut x = Tensor::arange(3, I32)?;
    let mut view = x.narrow(0, 1, 2)?;
    table.fails(x.fill(1), NotWritable, &["shared", "view_mut()?.narrow", "unshare()"]);
    table.fails(view.as_mut_slice::<i32>(), NotWritable, &["shared"]);
    view.unshare()?;
    view.fill(9)?;
    let start = x.data_ptr()?;
    x.unshare()?;
    table.equal((x.data_ptr()?, x.to_vec::<i32>()?), (start, vec![0, 1, 2]));
    let (mut left, right) = x.view_mut()?.split_at(0, 2)?;
    let kept = right.to_tensor()?;
    left.copy_from(&right)?;
    x.view_mut()?.select(0, 2)?.fill(5)?;
    table.equal((x.to_vec::<i32>()?, kept.item::<i32>()?), (vec![2, 2, 5], 2));
    table.fails(x.copy_from(Tensor::scalar(1.0)?), ErrorKind::DType, &["cast_from"]);
    table.fails(x.copy_from(&view), Shape, &["[2]", "[3]"]);
    let mut stretched = Tensor::scalar(1)?.broadcast_to([2])?;
    table.fails(stretched.fill(0), NotWritable, &["overlap", "unshare()"]);
    Ok(())
}

#[test]
fn foreign_memory_drops_its_owner_once() -> Result<()> {
    let mut table = Table::default();
    let data = Arc::new([1i32, 2, 3, 4]);
    let wrap = |skip, len| {
        let (device, owner) = (Device::cpu()?, Box::new(Arc::clone(&data)));
        // SAFETY: the owner keeps the array alive, nothing writes it, and `skip` stays inside it.
        unsafe {
            let address = NonNull::from(&*data).cast::<u8>().add(skip);
            let memory = Foreign { address, bytes: 16 - skip, device, read_only: true, owner };
            Tensor::from_foreign(memory, I32, Layout::strided(&[len], &[-1])?)
        }
    };
    table.fails(wrap(1, 2), Argument, &["multiple of 4"]);
    table.fails(wrap(0, 5), Index, &["0..4"]);
    let mut x = wrap(0, 4)?;
    table.fails(x.fill(0), NotWritable, &["read-only", "unshare()"]);
    let view = x.narrow(0, 1, 2)?;
    drop(x);
    table.equal((view.to_vec::<i32>()?, Arc::strong_count(&data)), (vec![3, 2], 2));
    drop(view);
    table.equal(Arc::strong_count(&data), 1);
    Ok(())
}

#[test]
fn equality_and_closeness() -> Result<()> {
    let mut table = Table::default();
    let of = |value: f64| Tensor::scalar(value);
    for dtype in [F8E4M3, F8E5M2, F16, BF16, F32, F64, Complex64, Complex128] {
        let nan = of(f64::NAN)?.to_dtype(dtype)?;
        table.equal(nan == nan.clone(), false);
        table.equal(of(-0.0)?.to_dtype(dtype)?, Tensor::zeros([], dtype)?);
    }
    let x = Tensor::arange(70_000, I32)?.reshape([2, -1])?.transpose(0, 1)?;
    let mut changed = x.copy()?;
    table.equal(&x, &changed);
    changed.write_at(69_999, &[0])?;
    for other in [changed, x.to_dtype(U32)?, x.flatten()?] {
        table.equal(x == other, false);
    }
    table.equal(Tensor::scalar(u64::MAX)? == Tensor::scalar(u64::MAX - 1)?, false);
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    for (a, b, close) in [(1.0, 2.0, true), (2.0, 1.0, false), (inf, inf, true), (1.0, inf, false), (nan, nan, false)] {
        table.equal((of(a)?.allclose(of(b)?, 0.5, 0.0)?, format!("{a} {b}")), (close, format!("{a} {b}")));
    }
    table.fails(x.allclose(x.flatten()?, 0.0, 0.0), Shape, &["[70000]"]);
    Ok(())
}
