//! What is kept for each open device.

use std::fmt;
use std::sync::OnceLock;

use axten_tensor_core::{Device, Result};

use crate::backend::Cuda;
use crate::driver::Context;
use crate::fault::Slot;
use crate::memory::Retired;
use crate::stream::Streams;
use crate::transfer::Staging;

/// One device. It lives for ever, as its [`Device`] does.
pub(crate) struct Gpu {
    pub index: usize,
    pub context: &'static Context,
    pub streams: Streams,
    pub retired: Retired,
    pub staging: Staging,
    pub fault: OnceLock<Slot>,
}

impl Gpu {
    pub fn open(index: usize) -> Result<&'static Self> {
        let context = Context::open(index)?;
        context.set_release_threshold(usize::MAX)?;
        let (streams, retired, staging, fault) = Default::default();
        Ok(Box::leak(Box::new(Self { index, context, streams, retired, staging, fault })))
    }

    #[inline]
    pub fn of(device: &Device) -> Result<&'static Self> {
        let backend = device.backend_as::<Cuda>().map_err(|error| error.context("expected a CUDA device"))?;
        Ok(backend.0)
    }

    /// Waits for all of its streams, and reports what their kernels found.
    pub fn synchronize(&'static self) -> Result<()> {
        crate::Stream::current_on(self)?.check_may_wait("synchronize")?;
        // `cuCtxSynchronize` would break a capture on another thread.
        for stream in self.streams.all() {
            if !stream.is_capturing()? {
                stream.queue().synchronize()?;
            }
        }
        self.after_wait()
    }

    /// Drops the owners that the device has finished with, and reports a bad index.
    pub fn after_wait(&'static self) -> Result<()> {
        self.retired.release();
        self.fault.get().map_or(Ok(()), |slot| slot.take(self))
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.index)
    }
}
