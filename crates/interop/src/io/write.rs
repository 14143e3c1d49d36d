//! Streaming a tensor's elements to a writer.

use std::io::Write;

use axten_tensor_core::{Result, Tensor, TensorRef};

/// The most that is gathered at once: enough for the copy engine's threads and for a device's bus.
const STAGE: usize = 4 << 20;

/// Writes that are smaller than this are gathered, so that small tensors share a system call.
#[cfg(any(feature = "npz", feature = "safetensors"))]
pub const BUFFER: usize = 256 << 10;

/// Writes the elements in row-major order and this machine's byte order, from any strides and device.
pub fn elements(writer: &mut dyn Write, tensor: &TensorRef<'_>) -> Result<()> {
    if tensor.is_contiguous() && tensor.device().is_host() {
        return Ok(writer.write_all(tensor.as_bytes()?)?);
    }
    let (dtype, numel) = (tensor.dtype(), tensor.numel());
    let step = STAGE / dtype.size();
    let mut stage = Tensor::zeros([step.min(numel)], dtype)?;
    for start in (0..numel).step_by(step) {
        let part = stage.view_mut()?.narrow(0, 0, step.min(numel - start))?;
        // SAFETY: `part` is that many contiguous elements of `dtype` on the host, and is borrowed mutably.
        unsafe { tensor.read_raw_at(start, part.data_ptr()?, part.numel(), dtype)? };
        writer.write_all(part.as_bytes()?)?;
    }
    Ok(())
}
