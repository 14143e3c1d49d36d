//! DLPack 1.x and the older struct, both ways, on the CPU and on CUDA, with no copy.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_interop::dlpack};
//! # use axten_tensor_core::{DType, Tensor};
//! let x = Tensor::arange(4, DType::I32)?.flip([0])?;
//! let address = x.data_ptr()?;
//! let raw = dlpack::export(x, None)?.into_raw();
//!
//! // SAFETY: the struct is live, and nothing else has it.
//! let y = unsafe { dlpack::import(raw)? };
//! assert_eq!((y.data_ptr()?, y.strides()), (address, &[-1][..]));
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! Every dtype is covered. `docs/interop.md` shows the way to PyTorch through PyO3.

mod codes;
mod export;
pub mod ffi;
mod import;
mod managed;
mod stream;

pub use codes::{device_code, open_device};
pub use export::{export, export_legacy, export_shared};
pub use import::{import, import_on};
pub use managed::{Managed, ManagedTensor};
pub use stream::Stream;

/// The version that exported structs claim: the first with codes for the 8-bit floats.
pub const VERSION: ffi::DLPackVersion = ffi::DLPackVersion { major: 1, minor: 1 };
