//! Handing tensors to another library.

use std::ptr::{self, NonNull};

use axten_tensor_core::{Layout, Result, Tensor, ensure};

use super::ffi::{DLManagedTensor, DLTensor, READ_ONLY};
use super::{Managed, ManagedTensor, Stream, codes};

/// Gives a tensor away as DLPack 1.x, at the same address. The consumer may write it.
///
/// It must be [writable](Tensor::is_writable), which [`Tensor::unshare`] ensures. On a device, the
/// consumer's `stream` is made to wait for the tensor; with `None`, this call waits, and the
/// consumer must finish its own work before it calls the deleter.
pub fn export(tensor: Tensor, stream: Option<Stream>) -> Result<Managed> {
    give(tensor, stream)
}

/// As [`export`], in the struct of DLPack before 1.0.
pub fn export_legacy(tensor: Tensor, stream: Option<Stream>) -> Result<Managed<DLManagedTensor>> {
    give(tensor, stream)
}

/// As [`export`], for any tensor, which stays usable. The struct is flagged read-only, and counts as a
/// clone until it is deleted.
///
/// # Safety
///
/// The consumer never writes the memory. The flag does not ensure that: PyTorch ignores it.
pub unsafe fn export_shared(tensor: &Tensor, stream: Option<Stream>) -> Result<Managed> {
    describe(tensor.clone(), READ_ONLY, stream)
}

fn give<S: ManagedTensor>(tensor: Tensor, stream: Option<Stream>) -> Result<Managed<S>> {
    ensure!(
        tensor.is_writable(),
        NotWritable,
        "cannot give away a tensor that is shared, read-only or overlaps itself: call `unshare()` first, \
         or lend it with `export_shared`"
    );
    describe(tensor, 0, stream)
}

/// The struct comes first, so a pointer to it is one to the whole.
#[repr(C)]
struct Exported<S> {
    managed: S,
    _shape_and_strides: Vec<i64>,
    _tensor: Tensor,
}

unsafe extern "C" fn delete<S>(managed: *mut S) {
    // SAFETY: this is the deleter only of structs that `describe` boxed, and is called once for each.
    drop(unsafe { Box::from_raw(managed.cast::<Exported<S>>()) });
}

fn describe<S: ManagedTensor>(tensor: Tensor, flags: u64, stream: Option<Stream>) -> Result<Managed<S>> {
    let device = codes::device_code(tensor.device())?;
    // Asking for the address allocates a declared tensor, so it comes before the hand-over.
    let data = if tensor.is_empty() { ptr::null_mut() } else { tensor.data_ptr()?.as_ptr().cast() };
    super::stream::hand_over(&tensor, stream)?;

    let mut numbers = shape_and_strides(tensor.layout())?;
    let (shape, rank) = (numbers.as_mut_ptr(), tensor.rank());
    let (strides, dtype) = (shape.wrapping_add(rank), codes::data_type(tensor.dtype()));
    // Many consumers ignore a byte offset, so there is none.
    let dl_tensor = DLTensor { data, device, ndim: rank as i32, dtype, shape, strides, byte_offset: 0 };
    let exported = Exported { managed: S::new(dl_tensor, flags, delete), _shape_and_strides: numbers, _tensor: tensor };
    // SAFETY: the struct is new, and what it owns is `Send`.
    Ok(unsafe { Managed::from_raw(NonNull::from(Box::leak(Box::new(exported))).cast()) })
}

/// A stride that reaches nothing may be any number, which consumers could refuse, so it becomes row-major.
fn shape_and_strides(layout: &Layout) -> Result<Vec<i64>> {
    let row_major = Layout::contiguous(layout.shape())?;
    let strides = layout.axes().zip(row_major.strides());
    let strides = strides.map(|((extent, own), &usual)| if extent == 1 || layout.is_empty() { usual } else { own });
    Ok(layout.shape().iter().map(|&extent| extent as i64).chain(strides.map(|stride| stride as i64)).collect())
}
