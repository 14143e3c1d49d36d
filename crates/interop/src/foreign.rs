//! Tensors over bytes that axten has not checked.

use axten_tensor_core::{DType, Device, Foreign, Layout, Result, Tensor};

/// As [`Tensor::from_foreign`], for bytes that may be misaligned, or be bools other than 0 and 1. Those
/// are copied, and the copy is read-only, since its owner would not see a write.
///
/// # Safety
///
/// As for `from_foreign`, except that the bytes may be anything initialised. They are whole elements.
pub unsafe fn wrap(memory: Foreign, dtype: DType, layout: Layout) -> Result<Tensor> {
    let is_aligned = memory.address.addr().get().is_multiple_of(dtype.align());
    if is_aligned && dtype != DType::Bool {
        // SAFETY: any bytes are valid in these dtypes, and the caller promises the rest.
        return unsafe { Tensor::from_foreign(memory, dtype, layout) };
    }
    let (len, read_only) = (memory.bytes, memory.read_only);
    // SAFETY: as above.
    let raw = unsafe { Tensor::from_foreign(memory, DType::U8, Layout::contiguous(&[len])?)? };
    let (owner, read_only) = match mended(&raw, dtype)? {
        Some(copy) => (copy, true),
        None => (raw, read_only),
    };
    let (address, device) = (owner.data_ptr()?, owner.device().clone());
    let memory = Foreign { address, bytes: len, device, read_only, owner: Box::new(owner) };
    // SAFETY: the owner is `len` bytes of valid elements, and is used no more.
    unsafe { Tensor::from_foreign(memory, dtype, layout) }
}

/// A valid copy of `raw` as `dtype`, or `None` if it already is valid bools.
fn mended(raw: &Tensor, dtype: DType) -> Result<Option<Tensor>> {
    let on_host = raw.to_device(&Device::cpu()?)?;
    let bytes = on_host.as_bytes()?;
    // The fold never stops early, which lets it use vectors.
    if dtype == DType::Bool && bytes.iter().fold(0, |seen, byte| seen | byte) <= 1 {
        return Ok(None);
    }
    Tensor::from_bytes(bytes, [bytes.len() / dtype.size()], dtype)?.to_device(raw.device()).map(Some)
}
