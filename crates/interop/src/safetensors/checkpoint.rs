//! Tensors by name, from one file or from shards.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use axten_tensor_core::{DType, Result, Tensor};
use rayon::prelude::*;

use super::header::dtype_from;
use super::shard::Shard;
use super::{Metadata, index};
use crate::io::archive::{self, in_tensor};
use crate::io::in_file;

/// What errors call a file that has no path.
const NAMELESS: &str = "safetensors bytes";

/// An open file or set of shards, of which only the headers have been read and checked.
///
/// ```
/// # use {axten_backend_cpu as _, axten_interop::safetensors::{self, Checkpoint, Metadata}};
/// # use axten_tensor_core::{DType, Tensor};
/// let mut bytes = Vec::new();
/// let metadata = Metadata::from([("step".into(), "100".into())]);
/// safetensors::write(&mut bytes, [("bias", Tensor::ones([3], DType::F32)?)], &metadata)?;
///
/// let checkpoint = Checkpoint::from_bytes(&bytes)?;
/// assert_eq!(checkpoint.metadata()["step"], "100");
/// assert_eq!(checkpoint.shape("bias")?, [3]);
/// assert_eq!(checkpoint.tensor("bias")?.to_vec::<f32>()?, [1.0; 3]);
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
pub struct Checkpoint<'a> {
    path: PathBuf,
    shards: Vec<(PathBuf, Shard<'a>)>,
    /// The shard of each tensor.
    places: BTreeMap<String, usize>,
    metadata: Metadata,
}

impl Checkpoint<'static> {
    /// Opens a file, the `.json` index of a sharded checkpoint, or a folder that holds
    /// `model.safetensors` or `model.safetensors.index.json`.
    ///
    /// A shard's name that is absolute or holds `..` is an error. Symbolic links are followed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path.as_ref(), &Shard::of_file)
    }

    /// As [`open`](Self::open), but maps the files. Tensors then cost no copy, are read-only, and keep
    /// their file mapped. Only misaligned data, and bools with bytes other than 0 and 1, are copied.
    ///
    /// # Safety
    ///
    /// No process writes or truncates the files while this or a tensor from it lives. Deleting them is
    /// harmless, and so is replacing them as [`save`](super::save) does.
    pub unsafe fn map(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller promises it.
        Self::open_with(path.as_ref(), &|file| unsafe { Shard::mapping(&file) })
    }

    fn open_with(path: &Path, open: &dyn Fn(File) -> Result<Shard<'static>>) -> Result<Self> {
        let open = |path: &Path| in_file(path, || open(archive::open(path)?));
        let path = in_file(path, || index::locate(path))?;
        if !index::is_index(&path) {
            return Ok(Self::of_one(open(&path)?, path));
        }
        let mut checkpoint = Self::empty(path.clone());
        for (path, names) in in_file(&path, || index::read(&path))? {
            let shard = open(&path)?;
            in_file(&path, || names.iter().try_for_each(|name| in_tensor(name, || shard.info(name).map(drop))))?;
            checkpoint.add(path, shard, names);
        }
        Ok(checkpoint)
    }
}

impl<'a> Checkpoint<'a> {
    /// Opens a file's bytes, which may have any alignment. Tensors are copied from them.
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        let path = Path::new(NAMELESS);
        Ok(Self::of_one(in_file(path, || Shard::of_bytes(bytes))?, path.into()))
    }

    fn empty(path: PathBuf) -> Self {
        Self { path, shards: Vec::new(), places: BTreeMap::new(), metadata: Metadata::new() }
    }

    fn of_one(shard: Shard<'a>, path: PathBuf) -> Self {
        let names = shard.entries().map(|(name, _)| name).collect();
        let mut checkpoint = Self::empty(path.clone());
        checkpoint.add(path, shard, names);
        checkpoint
    }

    fn add(&mut self, path: PathBuf, shard: Shard<'a>, names: Vec<String>) {
        self.places.extend(names.into_iter().map(|name| (name, self.shards.len())));
        self.metadata.extend(shard.metadata());
        self.shards.push((path, shard));
    }

    /// The names of its tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// Whether it has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// The metadata of its file, or of all its shards together.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// A tensor's shape, without reading its data.
    pub fn shape(&self, name: &str) -> Result<&[usize]> {
        self.in_shard(name, |shard| Ok(&shard.info(name)?.shape[..]))
    }

    /// A tensor's dtype, without reading its data.
    pub fn dtype(&self, name: &str) -> Result<DType> {
        self.in_shard(name, |shard| dtype_from(shard.info(name)?.dtype))
    }

    /// One tensor, on the CPU. As a `bool`, every byte but 0 is true.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        self.in_shard(name, |shard| shard.tensor(name))
    }

    /// Every tensor, on the CPU. They are read on the caller's rayon pool.
    pub fn tensors(&self) -> Result<BTreeMap<String, Tensor>> {
        let names: Vec<_> = self.names().collect();
        let named = |name: &&str| Ok((name.to_string(), self.tensor(name)?));
        if self.shards.iter().all(|(_, shard)| shard.is_mapped()) {
            return names.iter().map(named).collect();
        }
        names.par_iter().map(named).collect::<Vec<_>>().into_iter().collect()
    }

    fn in_shard<'s, T>(&'s self, name: &str, body: impl FnOnce(&'s Shard<'a>) -> Result<T>) -> Result<T> {
        let (path, shard) = &self.shards[*in_file(&self.path, || archive::find(&self.places, name))?];
        in_file(path, || in_tensor(name, || body(shard)))
    }
}

impl fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Checkpoint({} tensors in {})", self.places.len(), self.path.display())
    }
}
