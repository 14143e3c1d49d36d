//! safetensors files, and checkpoints that are sharded over several.
//!
//! ```
//! # use {axten_backend_cpu as _, axten_interop::safetensors};
//! # use axten_tensor_core::{DType, Tensor};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.safetensors");
//! let weight = Tensor::arange(6, DType::BF16)?.reshape([2, 3])?.transpose(0, 1)?;
//! safetensors::save(&path, [("weight", &weight)])?;
//! assert_eq!(safetensors::load(&path)?["weight"], weight);
//! # Ok::<(), axten_tensor_core::Error>(())
//! ```
//!
//! A [`Checkpoint`] gives metadata and single tensors. Every dtype is covered but `complex128`, which
//! the format lacks. A tensor of a dtype that axten lacks is an error only when it is asked for.

mod checkpoint;
mod encode;
mod header;
mod index;
mod shard;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use axten_tensor_core::{AsTensor, Result, Tensor};

use crate::io::archive::{Named, with_named};
use crate::io::{in_file, replace};
pub use checkpoint::Checkpoint;
use encode::Encoded;
use shard::Shard;

/// A file's own notes, such as `"format": "pt"`.
pub type Metadata = BTreeMap<String, String>;

/// Reads every tensor to the CPU. `path` is anything that [`Checkpoint::open`] takes.
pub fn load(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Checkpoint::open(path)?.tensors()
}

/// Maps every tensor, read-only and without a copy.
///
/// # Safety
///
/// As for [`Checkpoint::map`].
pub unsafe fn map(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    // SAFETY: the caller promises it.
    unsafe { Checkpoint::map(path) }?.tensors()
}

/// Writes tensors with any strides, on any device, under their names.
///
/// It needs a few MiB beside the tensors. The file is replaced all at once: after an error, a full
/// disk or a killed process an old one is whole, and tensors that were mapped from it stay valid.
pub fn save(path: impl AsRef<Path>, tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>) -> Result<()> {
    save_with_metadata(path, tensors, &Metadata::new())
}

/// As [`save`], with metadata.
pub fn save_with_metadata(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
    metadata: &Metadata,
) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || with_named(tensors, |tensors| Encoded::new(tensors, None, metadata)?.save(path)))
}

/// As [`save_with_metadata`], to any writer, which it flushes.
pub fn write(
    mut writer: impl Write,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
    metadata: &Metadata,
) -> Result<()> {
    with_named(tensors, |tensors| Encoded::new(tensors, None, metadata)?.write(&mut writer))
}

/// As [`save`], but keeps the metadata and the other tensors of an existing file, byte for byte and
/// without loading them. A file that cannot be read is an error, and is left alone.
pub fn update(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || with_named(tensors, |tensors| update_path(path, tensors)))
}

fn update_path(path: &Path, tensors: &Named<'_>) -> Result<()> {
    replace::update(path, |old| {
        let old = old.map(Shard::of_file).transpose()?;
        let metadata = old.as_ref().map(Shard::metadata).unwrap_or_default();
        Encoded::new(tensors, old.as_ref(), &metadata)?.save(path)
    })
}
