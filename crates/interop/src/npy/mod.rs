//! NumPy's `.npy` files.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_interop::npy};
//! # use axten_tensor_core::{DType, Tensor};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("x.npy");
//! let x = Tensor::arange(6, DType::F32)?.reshape([2, 3])?.flip([1])?;
//! npy::save(&path, &x)?;
//! assert_eq!(npy::load(&path)?, x);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! Versions 1 to 3 are read, in either byte order. Every dtype is covered but `bf16` and the two
//! 8-bit floats, which NumPy lacks. Object, string, date and record arrays are errors that name the
//! dtype, and nothing is ever unpickled.

mod descr;
mod dict;
mod header;

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use axten_tensor_core::{AsTensor, Layout, Result, Tensor, TensorRef};

use crate::io::read::Stored;
use crate::io::{in_file, replace, write};
use header::Header;

/// Reads a file to a tensor on the CPU.
///
/// A file in Fortran order gives a tensor with column-major strides, as in NumPy. As a `bool`, every
/// byte but 0 is true. The header is checked against the file's length before anything is allocated.
pub fn load(path: impl AsRef<Path>) -> Result<Tensor> {
    load_path(path.as_ref())
}

/// As [`load`], from any reader. It reads no further than the array's end, so arrays may follow
/// each other in one stream.
///
/// A reader has no length to check, so the tensor is allocated once a sixteenth of its data has arrived.
///
/// ```
/// # use {axten_backend_cpu as _, axten_interop::npy};
/// # use axten_tensor_core::Tensor;
/// let mut bytes = Vec::new();
/// npy::write(&mut bytes, Tensor::scalar(1.5f32)?)?;
/// npy::write(&mut bytes, Tensor::scalar(true)?)?;
///
/// let mut stream = &bytes[..];
/// assert_eq!(npy::read(&mut stream)?.item::<f32>()?, 1.5);
/// assert!(npy::read(&mut stream)?.item::<bool>()?);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub fn read(mut reader: impl Read) -> Result<Tensor> {
    arrange(Header::read(&mut reader)?, &mut |stored| stored.read(&mut reader))
}

/// Writes a tensor with any strides, on any device, to the file that NumPy would write for it.
///
/// It needs a few MiB beside the tensor. The file is replaced all at once: after an error, a full
/// disk or a killed process, an old one is whole. An old file's permissions are kept, and a symbolic
/// link is followed. Like [`std::fs::write`], it need not wait for the disk, and adds no extension.
pub fn save(path: impl AsRef<Path>, tensor: impl AsTensor) -> Result<()> {
    save_path(path.as_ref(), tensor.as_tensor())
}

/// As [`save`], to any writer, which it flushes.
pub fn write(mut writer: impl Write, tensor: impl AsTensor) -> Result<()> {
    Encoded::new(tensor.as_tensor())?.write(&mut writer)
}

fn load_path(path: &Path) -> Result<Tensor> {
    in_file(path, || {
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return read(file);
        }
        let (header, start) = (Header::read(&mut file)?, file.stream_position()?);
        arrange(header, &mut |stored| stored.read_at(&file, start))
    })
}

fn save_path(path: &Path, tensor: &TensorRef<'_>) -> Result<()> {
    in_file(path, || {
        let encoded = Encoded::new(tensor)?;
        replace::file(path, encoded.len, |file| encoded.write(file))
    })
}

/// Fortran order is the row-major order of the transpose.
fn arrange(header: Header, read: &mut dyn FnMut(Stored<'_>) -> Result<Tensor>) -> Result<Tensor> {
    let Header { dtype, swapped, fortran_order, mut shape } = header;
    // Checked here, an overflow is reported with the shape as the file gives it.
    Layout::contiguous(&shape)?.bytes(dtype)?;
    if fortran_order {
        shape.reverse();
    }
    let stored = read(Stored { shape: &shape, dtype, swapped })?;
    if fortran_order { stored.permute(reversed_axes(shape.len())) } else { Ok(stored) }
}

fn reversed_axes(rank: usize) -> Vec<usize> {
    (0..rank).rev().collect()
}

/// A tensor that is known to fit the format.
pub(crate) struct Encoded<'a> {
    header: Vec<u8>,
    /// The view whose row-major order is the file's.
    data: TensorRef<'a>,
    pub len: u64,
}

impl<'a> Encoded<'a> {
    pub fn new(tensor: &TensorRef<'a>) -> Result<Self> {
        let transposed = tensor.permute(reversed_axes(tensor.rank()))?;
        let fortran_order = transposed.is_contiguous() && !tensor.is_contiguous();
        let header = header::encode(tensor.dtype(), fortran_order, tensor.shape())?;
        let len = header.len() as u64 + tensor.layout().bytes(tensor.dtype())? as u64;
        Ok(Self { header, data: if fortran_order { transposed } else { tensor.clone() }, len })
    }

    pub fn write(&self, writer: &mut dyn Write) -> Result<()> {
        writer.write_all(&self.header)?;
        write::elements(writer, &self.data)?;
        Ok(writer.flush()?)
    }
}
