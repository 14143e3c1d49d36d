//! Reading an archive's members.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::fmt;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use axten_tensor_core::{Error, Result, Tensor, ensure, error};
use zip::ZipArchive;
use zip::result::ZipError;

use super::{EXTENSION, from_zip};
use crate::io::archive::{self, in_tensor};
use crate::io::{check_not_lfs_pointer, in_file};
use crate::npy;

/// What errors call an archive that has no path.
const NAMELESS: &str = "npz data";

pub trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

pub type Zip<'a> = ZipArchive<Box<dyn Input + 'a>>;

/// An open archive, of which only the directory has been read.
///
/// Its tensors are the members named `NAME.npy`. A name is only text, and is never used as a path.
pub struct Archive<'a> {
    path: PathBuf,
    zip: Zip<'a>,
    /// The member of each tensor.
    places: BTreeMap<String, usize>,
}

impl Archive<'static> {
    /// Opens a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        in_file(path, || Self::new(Box::new(BufReader::new(archive::open(path)?)), path))
    }
}

impl<'a> Archive<'a> {
    /// Opens the whole of a reader, such as a [`Cursor`](io::Cursor) over bytes.
    pub fn from_reader(reader: impl Read + Seek + Send + 'a) -> Result<Self> {
        let path = Path::new(NAMELESS);
        in_file(path, || Self::new(Box::new(reader), path))
    }

    fn new(input: Box<dyn Input + 'a>, path: &Path) -> Result<Self> {
        let zip = open_zip(input)?;
        let mut places = BTreeMap::new();
        for (index, name) in zip.file_names().enumerate() {
            places.extend(name.map_err(from_zip)?.strip_suffix(EXTENSION).map(|name| (name.to_owned(), index)));
        }
        Ok(Self { path: path.into(), zip, places })
    }

    /// The names of its tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.places.keys().map(String::as_str)
    }

    /// Whether it has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.places.contains_key(name)
    }

    /// One tensor, as [`npy::read`] gives it. Its size and checksum must be those that the archive declares.
    pub fn tensor(&mut self, name: &str) -> Result<Tensor> {
        in_file(&self.path, || {
            let index = *archive::find(&self.places, name)?;
            in_tensor(name, || read_member(&mut self.zip, index).map_err(blame_contents))
        })
    }

    /// Every tensor.
    pub fn tensors(&mut self) -> Result<BTreeMap<String, Tensor>> {
        let names: Vec<_> = self.places.keys().cloned().collect();
        names.into_iter().map(|name| self.tensor(&name).map(|tensor| (name, tensor))).collect()
    }
}

impl fmt::Debug for Archive<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Archive({} tensors in {})", self.places.len(), self.path.display())
    }
}

pub fn open_zip<'a>(mut input: Box<dyn Input + 'a>) -> Result<Zip<'a>> {
    let mut start = Vec::new();
    input.rewind()?;
    input.by_ref().take(8).read_to_end(&mut start)?;
    check_not_lfs_pointer(&start)?;
    let is_zip = start.iter().zip(b"PK").all(|(found, expected)| found == expected);
    ensure!(is_zip, Format, "not an npz archive: it starts with `{}`, not `PK`", start.escape_ascii());

    let explain = |cause| match cause {
        ZipError::InvalidArchive(cause) => error!(Format, "the archive is truncated or damaged: {cause}"),
        other => blame_contents(from_zip(other)),
    };
    let mut zip = ZipArchive::new(input).map_err(explain)?;
    // Members that share their bytes let a small file inflate without bound.
    let overlaps = zip.has_overlapping_files().map_err(explain)?;
    ensure!(!overlaps, Format, "a member claims more bytes than the archive holds for it");
    Ok(zip)
}

fn read_member(zip: &mut Zip<'_>, index: usize) -> Result<Tensor> {
    let mut member = zip.by_index(index).map_err(from_zip)?;
    let tensor = npy::read(&mut member)?;
    // Reaching the end is what verifies the checksum.
    ensure!(member.read(&mut [0])? == 0, Format, "its member holds more data than the array's header claims");
    Ok(tensor)
}

/// `zip` reports bad data as a failure to read, but one that does not come from the system.
fn blame_contents(error: Error) -> Error {
    let cause = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    match cause.map(io::Error::kind) {
        Some(io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof) => {
            error!(Format, "the archive is damaged: {error}")
        }
        _ => error,
    }
}
