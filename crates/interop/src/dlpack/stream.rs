//! Ordering work between axten's stream and another library's.

use axten_tensor_core::{Device, Result, Tensor};

/// A CUDA stream, numbered as in Python's `__dlpack__`: 1 for the legacy default stream, 2 for the
/// per-thread one, and otherwise its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(usize);

impl Stream {
    /// A consumer's stream.
    ///
    /// # Safety
    ///
    /// It is a stream on the device of each tensor that is exported to it, and outlives that tensor's storage.
    pub unsafe fn from_raw(raw: usize) -> Self {
        Self(raw)
    }

    /// The number to pass to a producer for memory on `device`, so that it makes axten's work wait for
    /// its own. The CPU has none.
    pub fn of(device: &Device) -> Option<usize> {
        device.backend().stream()
    }
}

/// Makes `tensor` ready for work on `stream`, or with `None` for any work at all.
pub fn hand_over(tensor: &Tensor, stream: Option<Stream>) -> Result<()> {
    match stream {
        // SAFETY: the memory is this device's, and whoever made the `Stream` vouches for it.
        Some(Stream(raw)) => unsafe { tensor.device().backend().hand_over(tensor.memory()?, raw) },
        None => tensor.device().synchronize(),
    }
}
