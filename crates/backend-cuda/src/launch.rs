//! Launching a kernel: its grid and its arguments.

use std::ffi::c_void;
use std::ptr;

use axten_accessor::{Mode, PackedAccessor, PackedIndex};
use axten_tensor_core::{Device, Element, Memory, Result, SmallVec, ensure, error};

use crate::memory::Block;
use crate::{Access, Instance, Stream};

/// The threads in a block of the built-in kernels.
pub(crate) const THREADS: usize = 256;

/// How many blocks a launch has along x, y and z, and how many threads each block has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// CUDA's `gridDim`. With no blocks, a launch does nothing.
    pub blocks: [u32; 3],
    /// CUDA's `blockDim`.
    pub threads: [u32; 3],
}

impl Grid {
    /// `blocks` of `threads` each, along x. More than CUDA allows is an error.
    #[inline]
    pub fn new(blocks: usize, threads: usize) -> Result<Self> {
        ensure!(blocks <= i32::MAX as usize, Overflow, "a launch has at most {} blocks, got {blocks}", i32::MAX);
        ensure!((1..=1024).contains(&threads), Argument, "a block has 1 to 1024 threads, got {threads}");
        Ok(Self { blocks: [blocks as u32, 1, 1], threads: [threads as u32, 1, 1] })
    }

    /// At least one thread for each of `items`, in blocks of 256.
    #[inline]
    pub fn covering(items: usize) -> Result<Self> {
        Self::new(items.div_ceil(THREADS), THREADS)
    }
}

pub trait Sealed {}

/// What a kernel can be given: a packed accessor, a primitive number, an
/// [`IndexFault`](crate::IndexFault), or any other value in [`ByValue`].
pub trait Argument: Sealed {
    /// The bytes of the parameter.
    #[doc(hidden)]
    fn bytes(&self) -> *const c_void {
        ptr::from_ref(self).cast()
    }

    /// The memory that it leads to.
    #[doc(hidden)]
    fn memory(&self) -> Option<(Memory<'_>, Access)> {
        None
    }
}

/// Passes a `#[repr(C)]` value of your own. Memory that it points to is not put in order with other streams.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct ByValue<T>(pub T);

impl<T: Copy> Sealed for ByValue<T> {}
impl<T: Copy> Argument for ByValue<T> {}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Sealed for $type {}
        impl Argument for $type {}
    )*};
}

numbers!(bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);

impl<T: Element, const N: usize, I: PackedIndex, M: Mode> Sealed for PackedAccessor<'_, T, N, I, M> {}

impl<T: Element, const N: usize, I: PackedIndex, M: Mode> Argument for PackedAccessor<'_, T, N, I, M> {
    fn bytes(&self) -> *const c_void {
        ptr::from_ref(self.raw()).cast()
    }

    fn memory(&self) -> Option<(Memory<'_>, Access)> {
        Some((self.memory(), if M::WRITES { Access::Write } else { Access::Read }))
    }
}

impl Instance<'_> {
    /// Queues it on this thread's current stream of `device`, compiling it first if need be. An
    /// accessor of a tensor on another device is an error.
    ///
    /// # Safety
    ///
    /// `arguments` match the function's parameters in number, order and type. With this grid, it
    /// stays within its accessors, writes only through those that may write, and has no data race.
    pub unsafe fn launch(&self, device: &Device, grid: Grid, arguments: &[&dyn Argument]) -> Result<()> {
        let stream = Stream::current(device)?;
        let mut uses = Vec::with_capacity(arguments.len());
        for (memory, access) in arguments.iter().filter_map(|argument| argument.memory()) {
            uses.push((stream.block_of(memory)?, access));
        }
        let pointers: SmallVec<_, 16> = arguments.iter().map(|argument| argument.bytes()).collect();
        // SAFETY: the caller's promise.
        unsafe { self.launch_on(&stream, grid, &uses, &pointers) }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch), and `uses` lists all that the kernel touches.
    #[inline]
    pub(crate) unsafe fn launch_on(
        &self,
        stream: &Stream,
        grid: Grid,
        uses: &[(&Block, Access)],
        arguments: &[*const c_void],
    ) -> Result<()> {
        if grid.blocks.contains(&0) {
            return Ok(());
        }
        let function = self.function(stream.gpu())?;
        // SAFETY: the caller's promise.
        let launched = stream.submit(uses, |queue| unsafe { queue.launch(function, grid, arguments) });
        launched.map_err(|cause| error!(Device, "cannot launch {self} with {grid:?}: {cause}"))
    }
}
