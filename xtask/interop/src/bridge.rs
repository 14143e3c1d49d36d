//! Python's DLPack protocol, both ways. This file is all that a PyO3 module needs.

use std::ptr::NonNull;

use axten_interop::dlpack::ffi::{DLDevice, DLManagedTensor, DLManagedTensorVersioned};
use axten_interop::dlpack::{self, Managed, ManagedTensor, Stream};
use axten_tensor_core::{Error, Tensor};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

pub fn raise(error: Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// A tensor on its way to Python, where `torch.from_dlpack` or `numpy.from_dlpack` takes it, once.
#[pyclass]
pub struct Outgoing(Option<Tensor>);

impl Outgoing {
    /// A tensor that is shared or read-only is copied, since PyTorch ignores the read-only flag.
    pub fn new(mut tensor: Tensor) -> PyResult<Self> {
        tensor.unshare().map_err(raise)?;
        Ok(Self(Some(tensor)))
    }
}

fn taken() -> PyErr {
    PyBufferError::new_err("the tensor has already been taken")
}

#[pymethods]
impl Outgoing {
    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        let code = dlpack::device_code(self.0.as_ref().ok_or_else(taken)?.device()).map_err(raise)?;
        Ok((code.device_type, code.device_id))
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &mut self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let here = self.__dlpack_device__()?;
        if dl_device.is_some_and(|wanted| wanted != here) {
            return Err(PyBufferError::new_err(format!("the tensor is on device {here:?}")));
        }
        // The consumer becomes the only owner, which is all that a copy would give it.
        let _ = copy;
        let tensor = self.0.take().ok_or_else(taken)?;
        // SAFETY: the protocol has the consumer pass a stream of this device, or -1 for none. The default
        // is CUDA's legacy stream, 1, and the CPU ignores it.
        let stream = stream.unwrap_or(1).try_into().ok().map(|raw| unsafe { Stream::from_raw(raw) });
        match max_version {
            Some((1.., _)) => capsule(py, dlpack::export(tensor, stream).map_err(raise)?),
            _ => capsule(py, dlpack::export_legacy(tensor, stream).map_err(raise)?),
        }
    }
}

fn capsule<S: ManagedTensor>(py: Python<'_>, managed: Managed<S>) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn destroy<S: ManagedTensor>(capsule: *mut ffi::PyObject) {
        // SAFETY: a capsule that no consumer has renamed still owns its struct.
        drop(unsafe { unused::<S>(capsule).map(|raw| Managed::from_raw(raw)) });
    }
    // SAFETY: the name is static, and the result is a new reference or null.
    let capsule = unsafe {
        let capsule = ffi::PyCapsule_New(managed.as_ptr().as_ptr().cast(), S::CAPSULE.as_ptr(), Some(destroy::<S>));
        Bound::from_owned_ptr_or_err(py, capsule)?
    };
    let _now_the_capsules = managed.into_raw();
    Ok(capsule)
}

/// Takes any object that has `__dlpack__`, without a copy.
///
/// # Safety
///
/// Python does not write the memory while a tensor uses it, nor read it while a tensor writes it.
pub unsafe fn incoming(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let (device_type, device_id) = object.call_method0("__dlpack_device__")?.extract()?;
    let device = dlpack::open_device(DLDevice { device_type, device_id }).map_err(raise)?;
    let options = PyDict::new(object.py());
    options.set_item("stream", Stream::of(&device))?;
    options.set_item("max_version", (dlpack::VERSION.major, dlpack::VERSION.minor))?;
    let capsule = match object.call_method("__dlpack__", (), Some(&options)) {
        // A producer from before 1.0 does not know the keyword.
        Err(error) if error.is_instance_of::<PyTypeError>(object.py()) => {
            options.del_item("max_version")?;
            object.call_method("__dlpack__", (), Some(&options))?
        }
        result => result?,
    };
    // SAFETY: the producer has ordered its work before that stream, and the caller promises the rest.
    let tensor = unsafe { take::<DLManagedTensorVersioned>(&capsule).or_else(|| take::<DLManagedTensor>(&capsule)) };
    tensor.ok_or_else(|| PyBufferError::new_err("`__dlpack__` gave no unused DLPack capsule"))?.map_err(raise)
}

/// # Safety
///
/// As for [`dlpack::import`], if `capsule` holds an `S`.
unsafe fn take<S: ManagedTensor>(capsule: &Bound<'_, PyAny>) -> Option<Result<Tensor, Error>> {
    // SAFETY: renaming the capsule takes over its struct, and cannot fail once it is known to be valid.
    unsafe {
        let raw = unused::<S>(capsule.as_ptr())?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), S::USED_CAPSULE.as_ptr());
        Some(dlpack::import(raw))
    }
}

/// # Safety
///
/// `object` is a Python object, and this thread is attached to the interpreter.
unsafe fn unused<S: ManagedTensor>(object: *mut ffi::PyObject) -> Option<NonNull<S>> {
    let name = S::CAPSULE.as_ptr();
    // SAFETY: the caller promises it.
    unsafe {
        (ffi::PyCapsule_IsValid(object, name) == 1)
            .then(|| NonNull::new(ffi::PyCapsule_GetPointer(object, name).cast()))?
    }
}
