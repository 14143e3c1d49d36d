//! One file, wherever its bytes are.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ptr::NonNull;
use std::sync::Arc;

use axten_tensor_core::{Device, Foreign, Layout, Result, Tensor, ensure, error};
use memmap2::Mmap;
use safetensors::tensor::TensorInfo;

use super::Metadata;
use super::header::{Header, dtype_from};
use crate::foreign;
use crate::io::read::Stored;

pub struct Shard<'a> {
    header: Header,
    source: Source<'a>,
}

enum Source<'a> {
    File(File),
    Bytes(&'a [u8]),
    Mapped(Arc<Mmap>),
}

impl<'a> Shard<'a> {
    pub fn of_file(file: File) -> Result<Self> {
        Ok(Self { header: Header::read(&mut &file, file.metadata()?.len())?, source: Source::File(file) })
    }

    pub fn of_bytes(bytes: &'a [u8]) -> Result<Self> {
        Ok(Self { header: Header::read(&mut { bytes }, bytes.len() as u64)?, source: Source::Bytes(bytes) })
    }

    /// # Safety
    ///
    /// Nothing writes or truncates the file while the shard or a tensor from it lives.
    pub unsafe fn mapping(file: &File) -> Result<Self> {
        // SAFETY: the caller promises it.
        let map = unsafe { Mmap::map(file)? };
        Ok(Self { header: Shard::of_bytes(&map)?.header, source: Source::Mapped(Arc::new(map)) })
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.source, Source::Mapped(_))
    }

    pub fn metadata(&self) -> Metadata {
        self.header.table.metadata().iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = (String, &TensorInfo)> {
        self.header.table.tensors().into_iter()
    }

    pub fn info(&self, name: &str) -> Result<&TensorInfo> {
        self.header.table.info(name).ok_or_else(|| error!(Format, "the index places it in this shard, which lacks it"))
    }

    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        let info = self.info(name)?;
        let stored =
            Stored { shape: &info.shape, dtype: dtype_from(info.dtype)?, swapped: cfg!(target_endian = "big") };
        match &self.source {
            Source::File(file) => stored.read_at(file, self.start_of(info)),
            Source::Bytes(bytes) => stored.copy(self.data_of(info, bytes)),
            Source::Mapped(map) => lend(map, self.data_of(info, map), &stored),
        }
    }

    /// Writes one of its tensors as it is stored. It moves the file's position.
    pub fn copy_to(&self, info: &TensorInfo, writer: &mut dyn Write) -> Result<()> {
        let len = (info.data_offsets.1 - info.data_offsets.0) as u64;
        match &self.source {
            Source::File(file) => {
                { file }.seek(SeekFrom::Start(self.start_of(info)))?;
                let copied = io::copy(&mut file.take(len), writer)?;
                ensure!(copied == len, Format, "the file was truncated while it was read");
            }
            Source::Bytes(bytes) => writer.write_all(self.data_of(info, bytes))?,
            Source::Mapped(map) => writer.write_all(self.data_of(info, map))?,
        }
        Ok(())
    }

    fn start_of(&self, info: &TensorInfo) -> u64 {
        self.header.start + info.data_offsets.0 as u64
    }

    fn data_of<'b>(&self, info: &TensorInfo, all: &'b [u8]) -> &'b [u8] {
        &all[self.header.start as usize..][info.data_offsets.0..info.data_offsets.1]
    }
}

/// A tensor over `data`, which is part of `map`.
fn lend(map: &Arc<Mmap>, data: &[u8], stored: &Stored<'_>) -> Result<Tensor> {
    if stored.swapped {
        return stored.copy(data);
    }
    let (address, owner) = (NonNull::from(data).cast(), Box::new(Arc::clone(map)));
    let memory = Foreign { address, bytes: data.len(), device: Device::cpu()?, read_only: true, owner };
    // SAFETY: the owner keeps the bytes mapped, and whoever mapped them promised that they stay as they are.
    unsafe { foreign::wrap(memory, stored.dtype, Layout::contiguous(stored.shape)?) }
}
