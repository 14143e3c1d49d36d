//! Writing an archive.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use axten_tensor_core::{Result, ensure};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::archive::Zip;
use super::{EXTENSION, from_zip};
use crate::io::archive::{Named, in_tensor};
use crate::io::{replace, write};
use crate::npy;

/// The length of a member's name is stored in 16 bits.
const MAX_NAME: usize = u16::MAX as usize - EXTENSION.len();

pub trait Output: Write + Seek {}

impl<T: Write + Seek> Output for T {}

/// Tensors that are known to fit the format.
pub struct Encoded<'a> {
    members: Vec<(&'a str, npy::Encoded<'a>)>,
    method: CompressionMethod,
}

impl<'a> Encoded<'a> {
    pub fn new(tensors: &Named<'a>, method: CompressionMethod) -> Result<Self> {
        let mut members = Vec::new();
        for &(name, ref tensor) in tensors {
            ensure!(name.len() <= MAX_NAME, Argument, "a name has {} bytes, and the limit is {MAX_NAME}", name.len());
            ensure!(!name.contains('\0'), Argument, "NumPy would cut the name {name:?} at its NUL");
            members.push((name, in_tensor(name, || npy::Encoded::new(tensor))?));
        }
        Ok(Self { members, method })
    }

    pub fn save(&self, path: &Path, old: Option<Zip<'_>>) -> Result<()> {
        let stored = self.members.iter().filter(|_| self.method == CompressionMethod::Stored);
        let at_least = stored.fold(0, |sum: u64, (_, member)| sum.saturating_add(member.len));
        replace::file(path, at_least, |file| self.write(&mut BufWriter::with_capacity(write::BUFFER, file), old))
    }

    /// Writes the members of `old` that have other names, and then its own.
    pub fn write(&self, output: &mut dyn Output, old: Option<Zip<'_>>) -> Result<()> {
        let (position, blown) = (output.stream_position()?, Cell::new(false));
        let mut zip = ZipWriter::new(Fuse { output, position, blown: &blown });
        self.add_members(&mut zip, old).inspect_err(|_| blown.set(true))?;
        Ok(zip.finish().map_err(from_zip)?.flush()?)
    }

    fn add_members(&self, zip: &mut ZipWriter<Fuse<'_>>, old: Option<Zip<'_>>) -> Result<()> {
        if let Some(mut old) = old {
            let replaced: BTreeSet<_> = self.members.iter().map(|&(name, _)| name).collect();
            for index in 0..old.len() {
                let member = old.by_index_raw(index).map_err(from_zip)?;
                if !member.name().map_err(from_zip)?.strip_suffix(EXTENSION).is_some_and(|name| replaced.contains(name))
                {
                    zip.raw_copy_file(member).map_err(from_zip)?;
                }
            }
        }
        // Like NumPy, it always leaves room for sizes past 4 GiB.
        let options = SimpleFileOptions::DEFAULT.compression_method(self.method).large_file(true);
        self.members.iter().try_for_each(|(name, member)| {
            zip.start_file(format!("{name}{EXTENSION}"), options).map_err(from_zip)?;
            in_tensor(name, || member.write(zip))
        })
    }
}

/// Discards all that follows a failure. A dropped `ZipWriter` would otherwise finish the archive, so
/// that it looked whole, or print to standard error when it could not.
struct Fuse<'a> {
    output: &'a mut dyn Output,
    position: u64,
    blown: &'a Cell<bool>,
}

impl Fuse<'_> {
    fn pass(&mut self, call: impl FnOnce(&mut dyn Output) -> io::Result<()>) -> io::Result<()> {
        if self.blown.get() { Ok(()) } else { call(self.output).inspect_err(|_| self.blown.set(true)) }
    }
}

impl Write for Fuse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.position += bytes.len() as u64;
        self.pass(|output| output.write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass(|output| output.flush())
    }
}

impl Seek for Fuse<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let mut position = if let SeekFrom::Start(position) = to { position } else { self.position };
        self.pass(|output| output.seek(to).map(|reached| position = reached))?;
        self.position = position;
        Ok(position)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        Ok(self.position)
    }
}
