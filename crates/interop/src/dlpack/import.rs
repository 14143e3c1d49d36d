//! Taking tensors from another library.

use std::ptr::NonNull;

use axten_tensor_core::{Device, Foreign, Layout, MAX_RANK, Owner, Result, Tensor, ensure, error};

use super::ffi::DLTensor;
use super::{Managed, ManagedTensor, codes};
use crate::foreign;

/// Takes over either struct, as a tensor at the same address. The deleter is called once: after the
/// last use of the memory, or at once on an error.
///
/// The tensor is read-only if the struct is so flagged, or is the older one, which has no flags.
/// Misaligned data, and bools with bytes other than 0 and 1, give a read-only copy.
///
/// # Safety
///
/// - `raw` is a live struct that nothing else will delete, and its deleter may be called on any thread.
/// - Until then, the memory from its lowest element to its highest is initialised, and nothing else
///   writes it. Nothing else reads it while the tensor is borrowed mutably.
/// - On a device, the producer's work is done or is ordered before [`Stream::of`](super::Stream::of) it.
pub unsafe fn import<S: ManagedTensor>(raw: NonNull<S>) -> Result<Tensor> {
    // SAFETY: the caller promises it.
    unsafe { take(raw, None) }
}

/// As [`import`], to a device that you built, for instance around a stream of your own.
///
/// # Safety
///
/// As for [`import`].
pub unsafe fn import_on<S: ManagedTensor>(raw: NonNull<S>, device: &Device) -> Result<Tensor> {
    // SAFETY: the caller promises it.
    unsafe { take(raw, Some(device)) }
}

/// # Safety
///
/// As for [`import`].
unsafe fn take<S: ManagedTensor>(raw: NonNull<S>, device: Option<&Device>) -> Result<Tensor> {
    // SAFETY: the caller promises it, and `owner` keeps the struct live.
    let result = unsafe {
        let owner = Box::new(Managed::from_raw(raw));
        S::contents(raw.as_ptr()).and_then(|(given, read_only)| wrap(&given, read_only, device, owner))
    };
    result.map_err(|error| error.in_op("dlpack::import"))
}

/// # Safety
///
/// `given` is valid, as [`import`] demands, while `owner` lives.
unsafe fn wrap(given: &DLTensor, read_only: bool, device: Option<&Device>, owner: Owner) -> Result<Tensor> {
    let device = device.cloned().map_or_else(|| codes::open_device(given.device), Ok)?;
    let is_there = codes::device_code(&device)? == codes::plain(given.device);
    ensure!(is_there, Device, "the memory is on {:?}, not on {device}", given.device);
    let dtype = codes::dtype(given.dtype)?;
    // SAFETY: the caller promises it.
    let layout = unsafe { layout_of(given)? };
    if layout.is_empty() {
        return Tensor::zeros_on(layout.shape(), dtype, &device);
    }

    ensure!(!given.data.is_null(), Argument, "the data pointer is null, but the shape is {:?}", layout.shape());
    let place = || {
        let bytes = layout.span().end.checked_mul(dtype.size()).filter(|&bytes| bytes <= isize::MAX as usize)?;
        let first = given.data.addr().checked_add(given.byte_offset.try_into().ok()?)?;
        let lowest = first.checked_sub(layout.offset() * dtype.size())?;
        lowest.checked_add(bytes)?;
        Some((NonNull::new(given.data.with_addr(lowest).cast())?, bytes))
    };
    let (address, bytes) = place().ok_or_else(|| {
        error!(Overflow, "{layout:?}, {} bytes after {:p}, overflows the address space", given.byte_offset, given.data)
    })?;
    // SAFETY: these are the bytes from the lowest element to the highest, for which the caller vouches.
    unsafe { foreign::wrap(Foreign { address, bytes, device, read_only, owner }, dtype, layout) }
}

/// # Safety
///
/// The shape and the strides are each null, or are `ndim` numbers.
unsafe fn layout_of(given: &DLTensor) -> Result<Layout> {
    let rank = usize::try_from(given.ndim).ok().filter(|&rank| rank <= MAX_RANK);
    let rank = rank.ok_or_else(|| error!(Shape, "the rank must be 0 to {MAX_RANK}, got {}", given.ndim))?;
    if rank == 0 {
        return Layout::contiguous(&[]);
    }
    // SAFETY: the caller promises it.
    let read =
        |numbers| NonNull::new(numbers).map(|start| unsafe { NonNull::slice_from_raw_parts(start, rank).as_ref() });
    let shape = read(given.shape).ok_or_else(|| error!(Shape, "the shape is null, but the rank is {rank}"))?;
    let shape = converted(shape, "shape")?;
    match read(given.strides) {
        Some(strides) => Layout::strided(&shape, &converted(strides, "strides")?),
        None => Layout::contiguous(&shape),
    }
}

fn converted<T: TryFrom<i64>>(numbers: &[i64], what: &str) -> Result<Vec<T>> {
    let convert =
        |&number| T::try_from(number).map_err(|_| error!(Shape, "{what} {numbers:?}: {number} is out of range"));
    numbers.iter().map(convert).collect()
}
