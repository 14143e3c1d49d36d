//! NumPy's `.npz` archives: zip files of [`npy`](crate::npy) arrays, stored or compressed.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_interop::npz};
//! # use axten_tensor_core::{DType, Tensor};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("data.npz");
//! let (x, y) = (Tensor::arange(6, DType::F32)?, Tensor::scalar(true)?);
//! npz::save(&path, [("x", &x), ("y", &y)])?;
//! assert_eq!(npz::load(&path)?["x"], x);
//! assert_eq!(npz::Archive::open(&path)?.tensor("y")?, y);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```

mod archive;
mod encode;

use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::path::Path;

use axten_tensor_core::{AsTensor, Error, Result, Tensor, error};
use zip::CompressionMethod::{Deflated, Stored};
use zip::result::ZipError;

use crate::io::archive::{Named, with_named};
use crate::io::{in_file, replace};
pub use archive::Archive;
use encode::Encoded;

/// What makes a tensor's name that of a member.
const EXTENSION: &str = ".npy";

/// Reads every array to the CPU.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Archive::open(path)?.tensors()
}

/// Writes tensors under their names, as `numpy.savez` does, and with the promises of
/// [`npy::save`](crate::npy::save).
pub fn save(path: impl AsRef<Path>, tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || with_named(tensors, |tensors| Encoded::new(tensors, Stored)?.save(path, None)))
}

/// As [`save`], but deflated, as `numpy.savez_compressed` does.
pub fn save_compressed(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || with_named(tensors, |tensors| Encoded::new(tensors, Deflated)?.save(path, None)))
}

/// As [`save`], to any writer that can seek, which it flushes.
pub fn write(
    mut writer: impl Write + Seek,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
) -> Result<()> {
    with_named(tensors, |tensors| Encoded::new(tensors, Stored)?.write(&mut writer, None))
}

/// As [`save`], but keeps the other members of an existing archive, byte for byte and without loading
/// them. The tensors are compressed if any member is. An archive that cannot be read is an error, and
/// is left alone.
pub fn update(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || with_named(tensors, |tensors| update_path(path, tensors)))
}

fn update_path(path: &Path, tensors: &Named<'_>) -> Result<()> {
    replace::update(path, |old| {
        let old = old.map(|file| archive::open_zip(Box::new(io::BufReader::new(file)))).transpose()?;
        let is_deflated = |zip: &archive::Zip<'_>| {
            (0..zip.len()).any(|index| zip.by_index_data(index).is_ok_and(|entry| entry.compression() == Deflated))
        };
        Encoded::new(tensors, if old.as_ref().is_some_and(is_deflated) { Deflated } else { Stored })?.save(path, old)
    })
}

fn from_zip(error: ZipError) -> Error {
    match error {
        ZipError::Io(cause) => cause.into(),
        other => error!(Format, "{other}"),
    }
}
