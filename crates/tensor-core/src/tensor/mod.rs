//! The tensor types, and who may write through them.
//!
//! All of them wrap a [`TensorRef`], and differ in what they promise about it:
//!
//! | type | promise |
//! | --- | --- |
//! | [`TensorRef`] | its elements are initialised, and nothing writes them while it lives |
//! | [`Tensor`] | it owns a share of its storage, which is initialised throughout |
//! | [`TensorMut`] | its elements are initialised and distinct, and nothing else reaches them |
//! | [`WriteOnly`] | as `TensorMut`, but its elements may be uninitialised |

/// Writes one `impl` block for several types.
macro_rules! impl_for {
    ([$($type:ty),*], impl Each $methods:tt) => { $(impl $type $methods)* };
}

mod compare;
mod construct;
mod copy;
mod flat;
mod foreign;
mod print;
mod read;
mod views;
mod write;

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

pub use foreign::Foreign;

use crate::backend::Header;
use crate::{DType, Device, Layout, Memory, Result, Storage, bail, ensure};

/// A strided array with a run-time dtype, on some device.
///
/// Clones and views share its storage, cost no copy and take no lock. Writing needs `&mut` and
/// sole ownership, so a write is never lost and never copies behind your back: see
/// [`view_mut`](Self::view_mut) and [`unshare`](Self::unshare).
///
/// ```
/// # use axten_backend_cpu as _;
/// use axten_tensor_core::{DType, Tensor};
///
/// let mut x = Tensor::arange(6, DType::I32)?.reshape([2, 3])?;
/// assert_eq!(x.transpose(0, 1)?.to_vec::<i32>()?, [0, 3, 1, 4, 2, 5]);
///
/// x.view_mut()?.select(0, -1)?.fill(9)?;
/// assert_eq!(x.to_vec::<i32>()?, [0, 1, 2, 9, 9, 9]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub struct Tensor {
    /// Its origin is `Shared`, and counts as an owner. It is lent only for shorter lifetimes.
    view: TensorRef<'static>,
}

/// A borrowed tensor to read: every op's input. It comes from a [`Tensor`], a [`TensorMut`] or a slice.
#[derive(Clone)]
pub struct TensorRef<'a> {
    layout: Layout,
    /// A [`Header`] or the first byte of host memory, as `origin` says.
    pointer: NonNull<u8>,
    origin: Origin,
    dtype: DType,
    borrow: PhantomData<&'a ()>,
}

/// A borrowed tensor to write: every `_into` op's destination. It comes from
/// [`Tensor::view_mut`] or a mutable slice, and its views and parts are mutable too.
pub struct TensorMut<'a> {
    view: TensorRef<'a>,
}

/// A destination that can be written and not read, since it may hold stale memory.
///
/// A kernel gets one from [`Output::uninit`](crate::Output::uninit).
pub struct WriteOnly<'a> {
    view: TensorRef<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Storage, reached through a `&Tensor`: nothing writes any of it.
    Shared,
    /// Storage, reached through a `&mut Tensor`: others may write what this view does not reach.
    Exclusive,
    /// A host slice, none of which is written.
    Slice,
    /// Host memory of which only the view's own elements may be touched.
    Scattered,
}

// SAFETY: it acts as a shared borrow of plain data, or of `Storage`, which is `Sync`.
unsafe impl Send for TensorRef<'_> {}
// SAFETY: as above.
unsafe impl Sync for TensorRef<'_> {}

impl<'a> TensorRef<'a> {
    #[inline]
    fn header(&self) -> Option<&'a Header> {
        // SAFETY: for these origins the pointer is a header, whose tensor is borrowed for `'a`.
        matches!(self.origin, Origin::Shared | Origin::Exclusive).then(|| unsafe { self.pointer.cast().as_ref() })
    }

    #[inline]
    pub(crate) fn home(&self) -> &'a Device {
        Header::device_of(self.header())
    }

    #[inline(always)]
    fn resolve(&self) -> Result<Memory<'a>> {
        let frozen = matches!(self.origin, Origin::Shared | Origin::Slice);
        match self.header() {
            Some(header) => header.memory(frozen),
            None => Ok(Memory::borrowed(self.pointer, frozen)),
        }
    }

    /// The same memory under `layout`, which must reach only what this view may.
    #[inline]
    fn relaid(&self, layout: Layout) -> Self {
        Self { layout, ..*self }
    }

    /// An owner of the same storage, if that is allowed to have more.
    #[inline]
    fn share(&self, layout: Layout) -> Option<Tensor> {
        let header = self.header().filter(|_| self.origin == Origin::Shared)?;
        Some(Tensor::assemble(header.share(), self.dtype, layout))
    }
}

impl Tensor {
    /// `layout` must lie within `storage`, which must be initialised before safe code reads it.
    #[inline]
    fn assemble(storage: Storage, dtype: DType, layout: Layout) -> Self {
        let pointer = storage.into_raw().cast();
        Self { view: TensorRef { layout, pointer, origin: Origin::Shared, dtype, borrow: PhantomData } }
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: a tensor's pointer is a header that it owns a share of.
        unsafe { self.view.pointer.cast().as_ref() }
    }

    #[inline]
    fn relaid(&self, layout: Layout) -> Self {
        Self::assemble(self.header().share(), self.view.dtype, layout)
    }

    /// Lends the storage itself, which must not be replaced.
    fn with_storage<R>(&mut self, body: impl FnOnce(&mut Storage) -> R) -> R {
        // SAFETY: this stands for the tensor's own share, and is not dropped.
        body(&mut ManuallyDrop::new(unsafe { Storage::from_raw(self.view.pointer.cast()) }))
    }

    /// Borrows it to write.
    ///
    /// It is an error if a clone or view shares its storage, if that is read-only, or if its layout
    /// overlaps itself, as a broadcast does.
    #[inline]
    pub fn view_mut(&mut self) -> Result<TensorMut<'_>> {
        if let Some(obstacle) = self.obstacle_to_writing() {
            bail!(
                NotWritable,
                "cannot write to a tensor {obstacle}: to write into its parent, use \
                 `parent.view_mut()?.narrow(..)`; for a copy of its own, call `unshare()` first"
            );
        }
        Ok(self.exclusive())
    }

    /// The caller knows that there is no obstacle to writing.
    #[inline(always)]
    fn exclusive(&mut self) -> TensorMut<'_> {
        TensorMut { view: TensorRef { origin: Origin::Exclusive, ..self.view.clone() } }
    }

    #[inline]
    fn obstacle_to_writing(&self) -> Option<&'static str> {
        if self.header().read_only {
            Some("whose memory is read-only")
        } else if !self.header().is_unique() {
            Some("whose storage is shared with a clone or view")
        } else if self.view.layout.may_overlap() {
            Some("whose elements overlap")
        } else {
            None
        }
    }

    /// Whether [`view_mut`](Self::view_mut) would succeed now.
    pub fn is_writable(&self) -> bool {
        self.obstacle_to_writing().is_none()
    }

    /// Makes it writable, by a contiguous copy if need be. It is free if it already is.
    pub fn unshare(&mut self) -> Result<()> {
        if !self.is_writable() {
            *self = self.copy()?;
        }
        Ok(())
    }

    /// Whether its memory was wrapped as read-only.
    pub fn is_read_only(&self) -> bool {
        self.header().read_only
    }

    /// Whether both are clones or views of one tensor.
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.view.pointer == other.view.pointer
    }
}

impl Clone for Tensor {
    #[inline]
    fn clone(&self) -> Self {
        self.relaid(self.view.layout.clone())
    }
}

impl Drop for Tensor {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this takes back the share that `assemble` gave up.
        drop(unsafe { Storage::from_raw(self.view.pointer.cast()) });
    }
}

impl<'a> TensorMut<'a> {
    /// Borrows it again for a shorter time, so that a view or an op does not use it up.
    #[inline]
    pub fn reborrow(&mut self) -> TensorMut<'_> {
        TensorMut { view: self.view.clone() }
    }

    /// Gives up writing, for the rest of the borrow.
    pub fn into_ref(self) -> TensorRef<'a> {
        self.view
    }

    /// Gives up reading, for the rest of the borrow.
    #[inline]
    pub fn into_write_only(self) -> WriteOnly<'a> {
        WriteOnly { view: self.view }
    }

    /// # Safety
    ///
    /// The result is dropped before `'a` ends.
    #[inline]
    pub(crate) unsafe fn detach(self) -> TensorMut<'static> {
        let TensorRef { layout, pointer, origin, dtype, .. } = self.view;
        TensorMut { view: TensorRef { layout, pointer, origin, dtype, borrow: PhantomData } }
    }
}

impl<'a> WriteOnly<'a> {
    /// Borrows it again for a shorter time, so that a view does not use it up.
    #[inline]
    pub fn reborrow(&mut self) -> WriteOnly<'_> {
        WriteOnly { view: self.view.clone() }
    }

    /// Allows reading.
    ///
    /// # Safety
    ///
    /// Every one of its elements has been written.
    #[inline]
    pub unsafe fn assume_init(self) -> TensorMut<'a> {
        TensorMut { view: self.view }
    }
}

impl_for!(
    [TensorMut<'_>, WriteOnly<'_>],
    impl Each {
        /// `layout` must reach only this view's elements, and none twice.
        #[inline]
        fn relaid(&self, layout: Layout) -> Self {
            Self { view: self.view.relaid(layout) }
        }

        /// As `relaid`, for a layout that may reach an element twice.
        fn relaid_checked(&self, layout: Layout) -> Result<Self> {
            ensure!(!layout.may_overlap(), NotWritable, "a mutable view cannot have {layout:?}, whose elements overlap");
            Ok(self.relaid(layout))
        }
    }
);

impl_for!(
    [Tensor, TensorRef<'_>],
    impl Each {
        /// Overlap is harmless without writing.
        fn relaid_checked(&self, layout: Layout) -> Result<Self> {
            Ok(self.relaid(layout))
        }
    }
);

/// Anything that can be read as a tensor: [`Tensor`], [`TensorRef`], [`TensorMut`], and references
/// to them. Ops and accessors are methods of all of these.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor",
    note = "pass a `&Tensor`, a `TensorRef` or a `&TensorMut`"
)]
pub trait AsTensor {
    /// It as a borrowed tensor, at no cost.
    fn as_tensor(&self) -> &TensorRef<'_>;
}

/// Anything that may be written as a tensor: [`Tensor`] and [`TensorMut`].
pub trait AsTensorMut: AsTensor {
    /// It as a mutable tensor, or the error of [`Tensor::view_mut`].
    fn as_tensor_mut(&mut self) -> Result<TensorMut<'_>>;
}

impl AsTensor for Tensor {
    #[inline]
    fn as_tensor(&self) -> &TensorRef<'_> {
        &self.view
    }
}

impl AsTensor for TensorRef<'_> {
    #[inline]
    fn as_tensor(&self) -> &TensorRef<'_> {
        self
    }
}

impl AsTensor for TensorMut<'_> {
    #[inline]
    fn as_tensor(&self) -> &TensorRef<'_> {
        &self.view
    }
}

impl<T: AsTensor + ?Sized> AsTensor for &T {
    #[inline]
    fn as_tensor(&self) -> &TensorRef<'_> {
        (**self).as_tensor()
    }
}

impl AsTensorMut for Tensor {
    #[inline]
    fn as_tensor_mut(&mut self) -> Result<TensorMut<'_>> {
        self.view_mut()
    }
}

impl AsTensorMut for TensorMut<'_> {
    #[inline]
    fn as_tensor_mut(&mut self) -> Result<TensorMut<'_>> {
        Ok(self.reborrow())
    }
}

impl TensorRef<'_> {
    /// The view inside each tensor type, for the methods that they share.
    #[inline]
    fn inner(&self) -> &TensorRef<'_> {
        self
    }
}

impl_for!(
    [Tensor, TensorMut<'_>, WriteOnly<'_>],
    impl Each {
        #[inline]
        fn inner(&self) -> &TensorRef<'_> {
            &self.view
        }
    }
);

macro_rules! debug_as_metadata {
    ($($type:ty => $name:literal),*) => {$(
        /// Shows the dtype, layout and device, and touches no data.
        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({}, {:?}, on {})", $name, self.dtype(), self.layout(), self.device())
            }
        }
    )*};
}

debug_as_metadata!(Tensor => "Tensor", TensorRef<'_> => "TensorRef", TensorMut<'_> => "TensorMut", WriteOnly<'_> => "WriteOnly");
