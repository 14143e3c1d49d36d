//! What the formats that hold tensors by name share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use axten_tensor_core::{AsTensor, Error, Result, TensorRef, ensure, error};

/// How many names an error lists.
const LISTED: usize = 8;

/// Tensors to save, in the caller's order. No name comes twice.
pub type Named<'a> = [(&'a str, TensorRef<'a>)];

/// Lends `tensors` to `body` in one form, so that a format's code is compiled once.
pub fn with_named(
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsTensor)>,
    body: impl FnOnce(&Named<'_>) -> Result<()>,
) -> Result<()> {
    let given: Vec<_> = tensors.into_iter().collect();
    let named: Vec<_> = given.iter().map(|(name, tensor)| (name.as_ref(), tensor.as_tensor().clone())).collect();
    check_distinct(&named)?;
    body(&named)
}

fn check_distinct(tensors: &Named<'_>) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for (name, _) in tensors {
        ensure!(seen.insert(name), Argument, "the name {name:?} is given to two tensors");
    }
    Ok(())
}

/// Runs `body`, and names the tensor in its error.
pub fn in_tensor<T>(name: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.context(format_args!("tensor {name:?}")))
}

/// The entry `name`, or an error that lists some that there are.
pub fn find<'a, T>(entries: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T> {
    entries.get(name).ok_or_else(|| missing(name, entries.keys().collect()))
}

/// Names that contain the missing one come first, since checkpoints often differ by a prefix.
fn missing(name: &str, mut names: Vec<&String>) -> Error {
    let count = names.len();
    names.sort_by_key(|other| !other.contains(name) && !name.contains(other.as_str()));
    names.truncate(LISTED);
    let more = if count > LISTED { format!(" and {} more", count - LISTED) } else { String::new() };
    error!(Argument, "there is no tensor {name:?}; the names are {names:?}{more}")
}

/// Opens a file that can be read at any position. Looking first avoids waiting on a pipe.
pub fn open(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() { File::open(path) } else { Err(io::Error::other("not a regular file")) }
}
