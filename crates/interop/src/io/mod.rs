//! What the file formats share: everything but their headers.

#[cfg(any(feature = "npz", feature = "safetensors"))]
pub mod archive;
pub mod read;
pub mod replace;
pub mod write;

use std::path::Path;

use axten_tensor_core::{Result, bail};

/// Runs `body`, and names `path` in its error.
pub fn in_file<T>(path: &Path, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.context(path.display()))
}

/// An error if `start`, the first bytes of a file, are those that Git LFS leaves in place of the data.
pub fn check_not_lfs_pointer(start: &[u8]) -> Result<()> {
    if start.starts_with(b"version ") {
        bail!(Format, "this looks like a Git LFS pointer, not the data itself; fetch that with `git lfs pull`");
    }
    Ok(())
}
