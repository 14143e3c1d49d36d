//! What an accessor may do with its elements.

use std::marker::PhantomData;

use axten_tensor_core::Element;

use crate::sealed::Sealed;

/// The mode of an accessor that only reads. It is the one mode whose accessors are `Copy`.
#[derive(Clone, Copy, Debug)]
pub enum Read {}

/// The mode of an accessor that reads and writes.
#[derive(Debug)]
pub enum ReadWrite {}

/// The mode of an accessor that only writes, since its memory may be stale.
#[derive(Debug)]
pub enum Write {}

/// [`Read`], [`ReadWrite`] or [`Write`].
pub trait Mode: Sealed + Send + Sync + 'static {
    /// Whether it may write.
    const WRITES: bool = true;

    /// One element, as iterators give it: `&T`, `&mut T` or a [`Writer`].
    type Item<'a, T: Element>: Send;

    /// # Safety
    ///
    /// For `'a`, `element` may be used as this mode allows.
    #[doc(hidden)]
    unsafe fn item<'a, T: Element>(element: *mut T) -> Self::Item<'a, T>;
}

/// [`Read`] or [`ReadWrite`].
#[diagnostic::on_unimplemented(message = "a write-only accessor cannot be read or indexed; write with `set`")]
pub trait Readable: Mode {
    /// Adjacent elements: `&[T]` or `&mut [T]`.
    type Slice<'a, T: Element>: Send;

    /// # Safety
    ///
    /// For `'a`, `elements` may be used as this mode allows.
    #[doc(hidden)]
    unsafe fn slice<'a, T: Element>(elements: *mut [T]) -> Self::Slice<'a, T>;
}

/// [`ReadWrite`] or [`Write`].
#[diagnostic::on_unimplemented(message = "a read-only accessor cannot write; make one with `accessor_mut`")]
pub trait Writable: Mode {}

/// One element of a write-only accessor.
///
/// It is no `&mut MaybeUninit<T>`, through which safe code could make an element stale again.
#[derive(Debug)]
pub struct Writer<'a, T> {
    element: *mut T,
    borrow: PhantomData<&'a mut T>,
}

// SAFETY: it acts as a `&mut T`.
unsafe impl<T: Send> Send for Writer<'_, T> {}

impl<T: Element> Writer<'_, T> {
    /// Sets the element.
    #[inline]
    pub fn write(self, value: T) {
        // SAFETY: nothing else reaches the element.
        unsafe { self.element.write(value) }
    }
}

impl Sealed for Read {}
impl Sealed for ReadWrite {}
impl Sealed for Write {}
impl Writable for ReadWrite {}
impl Writable for Write {}

impl Mode for Read {
    const WRITES: bool = false;

    type Item<'a, T: Element> = &'a T;

    #[inline(always)]
    unsafe fn item<'a, T: Element>(element: *mut T) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*element }
    }
}

impl Mode for ReadWrite {
    type Item<'a, T: Element> = &'a mut T;

    #[inline(always)]
    unsafe fn item<'a, T: Element>(element: *mut T) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *element }
    }
}

impl Mode for Write {
    type Item<'a, T: Element> = Writer<'a, T>;

    #[inline(always)]
    unsafe fn item<'a, T: Element>(element: *mut T) -> Writer<'a, T> {
        Writer { element, borrow: PhantomData }
    }
}

impl Readable for Read {
    type Slice<'a, T: Element> = &'a [T];

    #[inline(always)]
    unsafe fn slice<'a, T: Element>(elements: *mut [T]) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { &*elements }
    }
}

impl Readable for ReadWrite {
    type Slice<'a, T: Element> = &'a mut [T];

    #[inline(always)]
    unsafe fn slice<'a, T: Element>(elements: *mut [T]) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { &mut *elements }
    }
}
