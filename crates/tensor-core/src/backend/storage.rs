//! Reference-counted memory on a device.

use std::any::Any;
use std::fmt;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering, fence};
use std::sync::{Mutex, OnceLock};

use super::Device;
use crate::registry::lock;
use crate::{CopyAxis, CopyPlan, Result, error};

/// A backend's handle to one allocation. Dropping it frees the memory.
pub trait Buffer: Any + Send + Sync {
    /// Its address, if the backend has addresses. It is asked once, when the buffer has reached
    /// the place where it stays, so it may point into the buffer itself.
    fn address(&self) -> Option<NonNull<u8>> {
        None
    }
}

/// Whatever keeps foreign memory alive. It is dropped when the last tensor is done with that memory.
pub type Owner = Box<dyn Any + Send + Sync>;

/// A request for memory, which [`Backend::allocate`](super::Backend::allocate) turns into storage.
#[derive(Debug)]
pub struct Allocation<'a> {
    pub(crate) device: &'a Device,
    pub(crate) bytes: usize,
    pub(crate) read_only: bool,
}

impl Allocation<'_> {
    /// How many bytes are needed.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Answers with a buffer that has any contents.
    #[inline]
    pub fn fulfil(self, buffer: impl Buffer) -> Storage {
        self.finish(Contents::Any, buffer)
    }

    /// Answers with a buffer that happens to hold zeros, which may save filling it.
    #[inline]
    pub fn fulfil_zeroed(self, buffer: impl Buffer) -> Storage {
        self.finish(Contents::Zeros, buffer)
    }

    #[inline]
    fn finish<B: Buffer>(self, contents: Contents, buffer: B) -> Storage {
        let Self { device, bytes, read_only } = self;
        let block = Box::into_raw(Box::<Block<B>>::new_uninit()).cast::<Block<B>>();
        // SAFETY: `block` is a new allocation for a `Block<B>`, and both its fields are written here.
        unsafe {
            (&raw mut (*block).buffer).write(buffer);
            (&raw mut (*block).header).write(Header {
                owners: AtomicUsize::new(1),
                block,
                address: (*block).buffer.address(),
                device: device.clone(),
                bytes,
                read_only,
                contents,
            });
            Storage(NonNull::new_unchecked(block.cast()))
        }
    }
}

/// The header and the backend's buffer share one allocation, so that a tiny tensor needs no other.
#[repr(C)]
struct Block<B: ?Sized> {
    header: Header,
    buffer: B,
}

/// The start of a [`Block`]. It knows the whole, which lets a tensor hold a thin pointer.
pub(crate) struct Header {
    owners: AtomicUsize,
    block: *mut Block<dyn Buffer>,
    address: Option<NonNull<u8>>,
    pub device: Device,
    pub bytes: usize,
    pub read_only: bool,
    contents: Contents,
}

/// What a buffer held when it was made.
#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Any,
    Zeros,
    /// The buffer is a [`Declared`].
    Deferred,
}

impl Header {
    #[inline]
    fn buffer(&self) -> &dyn Buffer {
        // SAFETY: a header lives exactly as long as its block.
        unsafe { &(*self.block).buffer }
    }

    #[inline]
    fn declared(&self) -> Option<&Declared> {
        (self.contents == Contents::Deferred).then(|| (self.buffer() as &dyn Any).downcast_ref())?
    }

    /// The device of storage, or that of borrowed host memory, which has no header.
    #[inline]
    pub fn device_of(header: Option<&Self>) -> &Device {
        match header {
            Some(header) => &header.device,
            None => Device::cpu_ref().expect("host memory is borrowed only once the CPU is open"),
        }
    }

    pub fn is_allocated(&self) -> bool {
        self.declared().is_none_or(|declared| declared.storage.get().is_some())
    }

    /// Whether there is one owner. If so, all that former owners did has happened before.
    #[inline]
    pub fn is_unique(&self) -> bool {
        self.owners.load(Ordering::Acquire) == 1
    }

    /// The memory, allocated now if it was only declared.
    #[inline(always)]
    pub fn memory(&self, frozen: bool) -> Result<Memory<'_>> {
        let header = if self.contents == Contents::Deferred { self.allocate_declared()? } else { self };
        Ok(Memory { header: Some(header), address: header.address, frozen })
    }

    #[cold]
    fn allocate_declared(&self) -> Result<&Self> {
        self.declared().map_or(Ok(self), |declared| Ok(declared.allocate(self)?.header()))
    }

    /// Another owner.
    #[inline]
    pub fn share(&self) -> Storage {
        // As in `Arc`: only leaked clones can get this far, and wrapping would free live memory.
        if self.owners.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
        // SAFETY: `block` comes from a `Box`.
        Storage(unsafe { NonNull::new_unchecked(self.block.cast()) })
    }
}

/// A share in one allocation on a device, as [`Allocation::fulfil`] returns it.
#[repr(transparent)]
pub struct Storage(NonNull<Header>);

// SAFETY: buffers and devices are `Send + Sync`, and the count of owners is atomic.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    /// Memory that must be written in full before safe code can read it.
    #[inline]
    pub(crate) fn uninit(device: &Device, bytes: usize) -> Result<Self> {
        device.backend().allocate(Allocation { device, bytes, read_only: false })
    }

    pub(crate) fn zeroed(device: &Device, bytes: usize) -> Result<Self> {
        let storage = Self::uninit(device, bytes)?;
        let width = 1 << (bytes | 8).trailing_zeros();
        let mut plan = CopyPlan::default();
        if storage.header().contents != Contents::Zeros
            && plan.set(0, 0, [CopyAxis { len: bytes / width, src: 0, dst: 1 }])
        {
            // SAFETY: the plan covers exactly this new storage.
            unsafe { device.backend().fill(&plan, &[0; 8][..width], storage.header().memory(false)?)? };
        }
        Ok(storage)
    }

    /// Zeros that take no memory until they are first used.
    pub(crate) fn declared(device: &Device, bytes: usize) -> Self {
        Allocation { device, bytes, read_only: false }.finish(Contents::Deferred, Declared::default())
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: `self` is an owner, so the block is alive.
        unsafe { self.0.as_ref() }
    }

    /// The buffer, if it is a `B` and there is no other owner.
    pub(crate) fn buffer_mut<B: Buffer>(&mut self) -> Option<&mut B> {
        let header = self.header();
        // SAFETY: nothing else can reach the buffer of storage whose one owner is borrowed mutably.
        header.is_unique().then(|| unsafe { &mut (*header.block).buffer as &mut dyn Any })?.downcast_mut()
    }

    /// Gives up the pointer, and with it the duty to call [`from_raw`](Self::from_raw).
    #[inline]
    pub(crate) fn into_raw(self) -> NonNull<Header> {
        std::mem::ManuallyDrop::new(self).0
    }

    /// # Safety
    ///
    /// `header` comes from [`into_raw`](Self::into_raw), and is taken back once.
    #[inline]
    pub(crate) unsafe fn from_raw(header: NonNull<Header>) -> Self {
        Self(header)
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        let header = self.0.as_ptr();
        // SAFETY: the block is alive until the last owner, which then is the only one to reach it,
        // frees it. A sole owner skips the atomic write: no one else could add an owner.
        unsafe {
            if (*header).is_unique() || (*header).owners.fetch_sub(1, Ordering::Release) == 1 {
                fence(Ordering::Acquire);
                drop(Box::from_raw((*header).block));
            }
        }
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Storage({} bytes on {})", self.header().bytes, self.header().device)
    }
}

/// The memory behind a tensor, from its start, as a backend and its kernels see it.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    header: Option<&'a Header>,
    address: Option<NonNull<u8>>,
    frozen: bool,
}

impl<'a> Memory<'a> {
    /// Borrowed host memory, which has an address and no buffer.
    #[inline]
    pub(crate) fn borrowed(address: NonNull<u8>, frozen: bool) -> Self {
        Self { header: None, address: Some(address), frozen }
    }

    /// The device that it is on.
    #[inline]
    pub fn device(self) -> &'a Device {
        Header::device_of(self.header)
    }

    /// The backend's own handle. It is an error if the memory is borrowed or has another type.
    pub fn buffer<B: Buffer>(self) -> Result<&'a B> {
        let buffer = self.header.and_then(|header| (header.buffer() as &dyn Any).downcast_ref());
        buffer
            .ok_or_else(|| error!(Device, "this memory on {} is not a `{}`", self.device(), std::any::type_name::<B>()))
    }

    /// The address of its first byte. It is an error if the backend has no addresses.
    #[inline]
    pub fn address(self) -> Result<NonNull<u8>> {
        let header = self.header;
        self.address.ok_or_else(move || error!(Device, "memory on {} has no address", Header::device_of(header)))
    }

    /// Whether all of it is initialised and nothing can write to it. A copy may then load the
    /// bytes that lie between the elements it needs, as wide loads do.
    #[inline]
    pub fn is_frozen(self) -> bool {
        self.frozen
    }
}

impl fmt::Debug for Memory<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({:p} on {})", self.address.map_or(ptr::null_mut(), NonNull::as_ptr), self.device())
    }
}

#[derive(Default)]
struct Declared {
    storage: OnceLock<Storage>,
    /// Makes threads that race allocate once; `OnceLock` alone cannot, as allocating can fail.
    allocating: Mutex<()>,
}

impl Buffer for Declared {}

impl Declared {
    fn allocate(&self, header: &Header) -> Result<&Storage> {
        if let Some(storage) = self.storage.get() {
            return Ok(storage);
        }
        let _turn = lock(&self.allocating);
        if let Some(storage) = self.storage.get() {
            return Ok(storage);
        }
        let storage = Storage::zeroed(&header.device, header.bytes)?;
        Ok(self.storage.get_or_init(|| storage))
    }
}

/// An adopted `Vec`.
pub(crate) struct VecBuffer<T>(pub Vec<T>);

impl<T: Send + Sync + 'static> Buffer for VecBuffer<T> {
    fn address(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.0.as_ptr().cast_mut().cast())
    }
}

pub(super) struct ForeignBuffer {
    pub address: NonNull<u8>,
    pub _owner: Owner,
}

// SAFETY: the address is only handed on; tensors decide who may read and write through it.
unsafe impl Send for ForeignBuffer {}
// SAFETY: as above.
unsafe impl Sync for ForeignBuffer {}

impl Buffer for ForeignBuffer {
    fn address(&self) -> Option<NonNull<u8>> {
        Some(self.address)
    }
}
