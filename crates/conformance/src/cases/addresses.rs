//! Pointers and foreign memory, on backends that have addresses.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use axten_tensor_core::{DType, Device, ErrorKind, Foreign, Tensor};

use crate::array::{Array, Match};
use crate::layouts::{plain, strided};
use crate::runner::{Checked, Runner, Stop, require, require_error};

pub fn run(runner: &mut Runner<'_>) {
    for dtype in runner.widths() {
        runner.case(format!("address/{dtype} pointers"), &[dtype], |device| pointers(dtype, device));
        for (access, read_only) in [("writable", false), ("read-only", true)] {
            runner.case(format!("address/{dtype} foreign, {access}"), &[dtype], |device| {
                foreign(dtype, read_only, device)
            });
        }
    }
}

fn address(tensor: &Tensor) -> Checked<NonNull<u8>> {
    tensor.memory()?.address().map_err(|_| Stop::Skipped("buffers have no address".into()))
}

fn pointers(dtype: DType, device: &Device) -> Checked {
    let tensor = Tensor::zeros_on([3, 4], dtype, device)?;
    let start = address(&tensor)?.addr().get();
    require!(start.is_multiple_of(16), "a buffer's address must be a multiple of 16, got {start:#x}");
    let view = tensor.transpose(0, 1)?.flip([1])?;
    for (index, offset) in [(0, 8), (1, 4), (11, 3)] {
        let (expected, actual) = (start + offset * dtype.size(), view.element_ptr(index)?.addr().get());
        require!(actual == expected, "the address of element {index}: expected {expected:#x}, got {actual:#x}");
    }
    require_error(view.element_ptr(12), ErrorKind::Index).map(drop)
}

/// The foreign memory is a tensor's from its second element, so it is aligned only as its dtype is.
fn foreign(dtype: DType, read_only: bool, device: &Device) -> Checked {
    let all = Array::noise(dtype, 41, 1);
    let lender = all.upload(device)?;
    address(&lender)?;
    device.synchronize()?;
    let (address, alive) = (lender.element_ptr(1)?, Arc::new(()));
    let owner = Box::new((lender, alive.clone()));
    let memory = Foreign { address, bytes: 40 * dtype.size(), device: device.clone(), read_only, owner };
    // SAFETY: the owner has the only handle to these elements, which the device has finished writing.
    let mut tensor = unsafe { Tensor::from_foreign(memory, dtype, plain(&[40]))? };
    all.through(&strided(&[40], &[1], 1)).require_in("a copy", &tensor.copy()?, Match::Bits)?;
    if read_only {
        require_error(tensor.fill(1), ErrorKind::NotWritable)?;
    } else {
        tensor.fill(1)?;
        Array::full(dtype, &[40], 1).require_in("after a fill", &tensor, Match::Bits)?;
    }
    require!(Arc::strong_count(&alive) == 2, "the owner was dropped before its tensor");
    drop(tensor);
    device.synchronize()?;
    require!(Arc::strong_count(&alive) == 1, "the owner outlived its tensor and a synchronize");
    Ok(())
}
