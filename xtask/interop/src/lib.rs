//! The module that `cargo xtask interop` gives to the Python beside it.

mod bridge;

use axten_backend_cpu as _;

#[pyo3::pymodule]
mod axten_py {
    use std::collections::BTreeMap;
    use std::path::PathBuf;

    use axten_interop::safetensors::{self, Checkpoint, Metadata};
    use axten_interop::{npy, npz};
    use axten_tensor_core::{Result, Tensor};
    use pyo3::prelude::*;

    use crate::bridge::{Outgoing, incoming, raise};

    type Named = BTreeMap<String, Held>;

    /// A tensor that stays on axten's side.
    #[pyclass(from_py_object)]
    #[derive(Clone)]
    struct Held(Tensor);

    #[pymethods]
    impl Held {
        #[new]
        fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
            // SAFETY: the checks write to no array that axten holds.
            unsafe { incoming(object) }.map(Self)
        }

        /// The dtype's name, the shape, and the bytes in row-major order.
        fn contents(&self) -> PyResult<(&'static str, Vec<usize>, Vec<u8>)> {
            Ok((self.0.dtype().name(), self.0.shape().to_vec(), self.0.to_bytes().map_err(raise)?))
        }

        fn address(&self) -> PyResult<usize> {
            Ok(self.0.data_ptr().map_err(raise)?.addr().get())
        }

        fn is_read_only(&self) -> bool {
            self.0.is_read_only()
        }

        /// Gives the tensor away, and keeps a placeholder.
        fn give(&mut self) -> PyResult<Outgoing> {
            Outgoing::new(std::mem::replace(&mut self.0, Tensor::scalar(false).map_err(raise)?))
        }
    }

    fn held(tensors: Result<BTreeMap<String, Tensor>>) -> PyResult<Named> {
        Ok(tensors.map_err(raise)?.into_iter().map(|(name, tensor)| (name, Held(tensor))).collect())
    }

    fn plain(tensors: Named) -> impl Iterator<Item = (String, Tensor)> {
        tensors.into_iter().map(|(name, Held(tensor))| (name, tensor))
    }

    /// A function as a user would write it: any array in, and a tensor out.
    #[pyfunction]
    fn transposed(x: &Bound<'_, PyAny>) -> PyResult<Outgoing> {
        // SAFETY: the tensor is gone before Python runs again.
        let x = unsafe { incoming(x)? };
        Outgoing::new(x.transpose(0, 1).and_then(|view| view.copy()).map_err(raise)?)
    }

    #[pyfunction]
    fn load_npy(path: PathBuf) -> PyResult<Held> {
        npy::load(path).map(Held).map_err(raise)
    }

    #[pyfunction]
    fn save_npy(path: PathBuf, tensor: Held) -> PyResult<()> {
        npy::save(path, tensor.0).map_err(raise)
    }

    #[pyfunction]
    fn load_npz(path: PathBuf) -> PyResult<Named> {
        held(npz::load(path))
    }

    #[pyfunction]
    fn save_npz(path: PathBuf, tensors: Named) -> PyResult<()> {
        npz::save(path, plain(tensors)).map_err(raise)
    }

    #[pyfunction]
    fn save_npz_compressed(path: PathBuf, tensors: Named) -> PyResult<()> {
        npz::save_compressed(path, plain(tensors)).map_err(raise)
    }

    #[pyfunction]
    fn update_npz(path: PathBuf, tensors: Named) -> PyResult<()> {
        npz::update(path, plain(tensors)).map_err(raise)
    }

    #[pyfunction]
    fn load_safetensors(path: PathBuf) -> PyResult<Named> {
        held(safetensors::load(path))
    }

    #[pyfunction]
    fn map_safetensors(path: PathBuf) -> PyResult<Named> {
        // SAFETY: the checks write to no file that axten has mapped.
        held(unsafe { safetensors::map(path) })
    }

    #[pyfunction]
    fn save_safetensors(path: PathBuf, tensors: Named, metadata: Metadata) -> PyResult<()> {
        safetensors::save_with_metadata(path, plain(tensors), &metadata).map_err(raise)
    }

    #[pyfunction]
    fn metadata(path: PathBuf) -> PyResult<Metadata> {
        Ok(Checkpoint::open(path).map_err(raise)?.metadata().clone())
    }
}
