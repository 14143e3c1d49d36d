//! What a backend provides, and how it registers.

mod device;
mod registry;
mod storage;

use std::any::Any;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub use device::Device;
pub(crate) use registry::BackendId;
pub use registry::BackendInfo;
pub use storage::{Allocation, Buffer, Memory, Owner, Storage};
pub(crate) use storage::{Header, VecBuffer};

use crate::{CopyPlan, DType, Result};

/// One device's memory, and the few ways to move data in it.
///
/// Views, casts, transfers and every op that only moves data stand on these methods, so a new
/// backend gets them all. Register it with a [`BackendInfo`].
///
/// The methods that take [`Memory`] are `unsafe` to call because they trust their arguments. For
/// all of them the caller promises that each `Memory` belongs to this device, that the elements
/// named are inside it, that those read are initialised, that nothing else touches those written,
/// and that there is at least one.
///
/// # Safety
///
/// - A buffer holds at least the bytes asked for, and keeps its address, which is a multiple of 16.
/// - Each method writes every element that it is asked to, with the right value, and no others.
/// - Work may run later, but takes effect in the order of the calls. A buffer is not reused, nor a
///   foreign owner dropped, until the work that uses it is done.
/// - `upload` and `download` are done with their slice when they return.
/// - [`is_host`](Self::is_host) is true only if the host can use every buffer's address at any time.
pub unsafe trait Backend: Any + Send + Sync {
    /// Allocates [`request.bytes()`](Allocation::bytes), which may be 0, with any contents.
    fn allocate(&self, request: Allocation<'_>) -> Result<Storage>;

    /// Copies `src` to `dst`, starting `offset` bytes in.
    ///
    /// # Safety
    ///
    /// See the [trait](Backend).
    unsafe fn upload(&self, src: &[u8], dst: Memory<'_>, offset: usize) -> Result<()>;

    /// Fills `dst` from `src`, starting `offset` bytes in.
    ///
    /// # Safety
    ///
    /// See the [trait](Backend).
    unsafe fn download(&self, src: Memory<'_>, offset: usize, dst: &mut [MaybeUninit<u8>]) -> Result<()>;

    /// Copies elements of `width` bytes (1, 2, 4, 8 or 16) as `plan` says.
    ///
    /// # Safety
    ///
    /// See the [trait](Backend).
    unsafe fn copy(&self, plan: &CopyPlan, width: usize, src: Memory<'_>, dst: Memory<'_>) -> Result<()>;

    /// Copies as `plan` says between two different dtypes, by the rules of [`Cast`](crate::Cast).
    ///
    /// # Safety
    ///
    /// See the [trait](Backend).
    unsafe fn convert(&self, plan: &CopyPlan, src: (Memory<'_>, DType), dst: (Memory<'_>, DType)) -> Result<()>;

    /// Waits until all the work given to this device is done.
    fn synchronize(&self) -> Result<()>;

    /// Whether this device's addresses are ordinary host memory.
    fn is_host(&self) -> bool {
        false
    }

    /// The stream that its work runs on, as DLPack numbers it, if other libraries can use that.
    fn stream(&self) -> Option<usize> {
        None
    }

    /// Lends `memory` to another library's `stream`, whose later work comes after all the work given
    /// so far. A backend that does not wait must also keep the memory from reuse until that stream is
    /// done with it. The default waits.
    ///
    /// # Safety
    ///
    /// `memory` belongs to this device, and `stream` is one of this device's until the memory is freed.
    unsafe fn hand_over(&self, memory: Memory<'_>, stream: usize) -> Result<()> {
        let _ = (memory, stream);
        self.synchronize()
    }

    /// Writes `element` to every destination of `plan`, whose source strides and offset are 0.
    /// The default uploads it and copies from there.
    ///
    /// # Safety
    ///
    /// See the [trait](Backend).
    unsafe fn fill(&self, plan: &CopyPlan, element: &[u8], dst: Memory<'_>) -> Result<()> {
        let staged = Storage::uninit(dst.device(), element.len())?;
        let src = staged.header().memory(false)?;
        // SAFETY: `src` is new and holds one element, which is all that the plan reads.
        unsafe {
            self.upload(element, src, 0)?;
            self.copy(plan, element.len(), src, dst)
        }
    }

    /// Makes storage of memory that `owner` keeps alive. The default suits a backend whose methods
    /// use only [`Memory::address`] and finish before they return.
    ///
    /// # Safety
    ///
    /// `address` points to [`request.bytes()`](Allocation::bytes) on this device until `owner` drops.
    unsafe fn wrap(&self, request: Allocation<'_>, address: NonNull<u8>, owner: Owner) -> Result<Storage> {
        Ok(request.fulfil(storage::ForeignBuffer { address, _owner: owner }))
    }
}
