//! How a kernel reports a bad index without making the host wait.

use axten_tensor_core::{Device, Result, bail};

use crate::gpu::Gpu;
use crate::launch::Sealed;
use crate::memory::Block;
use crate::{Argument, Stream};

/// A kernel's argument through which it reports an index out of range: `IndexFault fault` in CUDA,
/// with `fault.report(index, position, extent)`.
///
/// Each device has one. It keeps the first report, which the next `synchronize` of the device or of
/// one of its streams returns as an error.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct IndexFault(u64);

impl IndexFault {
    /// That of `device`.
    pub fn of(device: &Device) -> Result<Self> {
        let gpu = Gpu::of(device)?;
        let slot = match gpu.fault.get() {
            Some(slot) => slot,
            None => Slot::new(gpu).map(|slot| gpu.fault.get_or_init(|| slot))?,
        };
        Ok(Self(slot.0.at(0)))
    }
}

impl Sealed for IndexFault {}
impl Argument for IndexFault {}

/// A state, an index, its position and the extent. Kernels settle among themselves who writes it,
/// so it puts no streams in order.
pub(crate) struct Slot(Block);

type Report = [i64; 4];

/// The state once a kernel has written the rest. It is 0 before a report, and 1 during it.
const WRITTEN: i64 = 2;

impl Slot {
    fn new(gpu: &'static Gpu) -> Result<Self> {
        let stream = Stream::new_on(gpu)?;
        let slot = Self(Block::allocate(stream, size_of::<Report>())?);
        slot.clear()?;
        Ok(slot)
    }

    /// The slot has a stream of its own, so that reading it waits for nothing else.
    fn stream(&self) -> Stream {
        self.0.users().swap_remove(0)
    }

    fn clear(&self) -> Result<()> {
        let stream = self.stream();
        // SAFETY: these are the bytes of the slot.
        unsafe { stream.queue().set_bytes(self.0.at(0), 0, size_of::<Report>())? };
        stream.queue().synchronize()
    }

    /// Returns the report as an error, once.
    pub fn take(&self, gpu: &Gpu) -> Result<()> {
        let (stream, mut report) = (self.stream(), Report::default());
        // SAFETY: the slot holds a report, and the copy is waited for.
        unsafe { stream.queue().download(self.0.at(0), report.as_mut_ptr().cast(), size_of::<Report>())? };
        stream.queue().synchronize()?;
        let [WRITTEN, index, position, extent] = report else { return Ok(()) };
        self.clear()?;
        bail!(Index, "a kernel on {gpu} met index {index} at position {position}, out of range for extent {extent}")
    }
}
