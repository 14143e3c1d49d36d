//! Ownership of either struct.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use axten_tensor_core::{Result, ensure};

use super::VERSION;
use super::ffi::{DLManagedTensor, DLManagedTensorVersioned, DLTensor, READ_ONLY};

/// One of DLPack's two structs: [`DLManagedTensorVersioned`] or [`DLManagedTensor`].
pub trait ManagedTensor: Struct {
    /// The name of a Python capsule that holds one.
    const CAPSULE: &'static CStr;
    /// The name that a consumer gives that capsule when it takes the struct.
    const USED_CAPSULE: &'static CStr;
}

impl ManagedTensor for DLManagedTensorVersioned {
    const CAPSULE: &'static CStr = c"dltensor_versioned";
    const USED_CAPSULE: &'static CStr = c"used_dltensor_versioned";
}

impl ManagedTensor for DLManagedTensor {
    const CAPSULE: &'static CStr = c"dltensor";
    const USED_CAPSULE: &'static CStr = c"used_dltensor";
}

pub type Deleter<S> = unsafe extern "C" fn(*mut S);

/// A struct is reached only by pointer, since one of a later version may have another size.
pub trait Struct: Sized + 'static {
    fn new(dl_tensor: DLTensor, flags: u64, deleter: Deleter<Self>) -> Self;

    /// # Safety
    ///
    /// `this` is a live struct, of any version.
    unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>>;

    /// The tensor, and whether it is read-only.
    ///
    /// # Safety
    ///
    /// `this` is a live struct, of any version.
    unsafe fn contents(this: *const Self) -> Result<(DLTensor, bool)>;
}

impl Struct for DLManagedTensorVersioned {
    fn new(dl_tensor: DLTensor, flags: u64, deleter: Deleter<Self>) -> Self {
        Self { version: VERSION, manager_ctx: ptr::null_mut(), deleter: Some(deleter), flags, dl_tensor }
    }

    unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
        // SAFETY: every version has this field here.
        unsafe { (*this).deleter }
    }

    unsafe fn contents(this: *const Self) -> Result<(DLTensor, bool)> {
        // SAFETY: every version has this field here.
        let given = unsafe { (*this).version };
        ensure!(given.major == VERSION.major, Format, "expected DLPack 1.x, got {}.{}", given.major, given.minor);
        // SAFETY: its version has this layout.
        Ok(unsafe { ((*this).dl_tensor, (*this).flags & READ_ONLY != 0) })
    }
}

impl Struct for DLManagedTensor {
    fn new(dl_tensor: DLTensor, _: u64, deleter: Deleter<Self>) -> Self {
        Self { dl_tensor, manager_ctx: ptr::null_mut(), deleter: Some(deleter) }
    }

    unsafe fn deleter(this: *const Self) -> Option<Deleter<Self>> {
        // SAFETY: it is live.
        unsafe { (*this).deleter }
    }

    /// It cannot say whether writing is allowed, so as in NumPy it is not.
    unsafe fn contents(this: *const Self) -> Result<(DLTensor, bool)> {
        // SAFETY: it is live.
        Ok((unsafe { (*this).dl_tensor }, true))
    }
}

/// A DLPack struct, with the duty to call its deleter once. Dropping it does.
#[derive(Debug)]
pub struct Managed<S: ManagedTensor = DLManagedTensorVersioned>(NonNull<S>);

// SAFETY: the struct is only read, and its deleter may be called on any thread.
unsafe impl<S: ManagedTensor> Send for Managed<S> {}
// SAFETY: as above.
unsafe impl<S: ManagedTensor> Sync for Managed<S> {}

impl<S: ManagedTensor> Managed<S> {
    /// Takes over the duty to delete a struct.
    ///
    /// # Safety
    ///
    /// `raw` is a live struct that nothing else will delete, and its deleter may be called on any thread.
    pub unsafe fn from_raw(raw: NonNull<S>) -> Self {
        Self(raw)
    }

    /// The struct, which stays this one's to delete.
    pub fn as_ptr(&self) -> NonNull<S> {
        self.0
    }

    /// Hands the struct to a consumer, which must call its deleter.
    #[must_use = "the tensor leaks unless the deleter is called"]
    pub fn into_raw(self) -> NonNull<S> {
        ManuallyDrop::new(self).0
    }
}

impl<S: ManagedTensor> Drop for Managed<S> {
    fn drop(&mut self) {
        // SAFETY: the struct is live, and this is the one call of its deleter.
        unsafe { S::deleter(self.0.as_ptr()).inspect(|delete| delete(self.0.as_ptr())) };
    }
}
