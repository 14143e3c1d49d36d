//! Laying tensors out as a file.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use axten_tensor_core::{Result, TensorRef, ensure, error};
use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde_json::{Map, Value, json};

use super::Metadata;
use super::header::{self, dtype_to};
use super::shard::Shard;
use crate::io::archive::{Named, in_tensor};
use crate::io::{replace, write};

/// The one name that no tensor can have.
const METADATA: &str = "__metadata__";

/// Tensors that are known to fit the format, in the file's order.
pub struct Encoded<'a> {
    header: Vec<u8>,
    parts: Vec<(String, Part<'a>)>,
    len: u64,
}

struct Part<'a> {
    dtype: Dtype,
    shape: &'a [usize],
    bytes: usize,
    data: Data<'a>,
}

enum Data<'a> {
    New(&'a TensorRef<'a>),
    Kept(&'a Shard<'a>, &'a TensorInfo),
}

impl<'a> Part<'a> {
    fn new(name: &str, tensor: &'a TensorRef<'a>) -> Result<Self> {
        ensure!(name != METADATA, Argument, "safetensors keeps that name for metadata");
        let (dtype, bytes) = (dtype_to(tensor.dtype())?, tensor.layout().bytes(tensor.dtype())?);
        Ok(Self { dtype, shape: tensor.shape(), bytes, data: Data::New(tensor) })
    }

    fn kept(old: &'a Shard<'a>, info: &'a TensorInfo) -> Self {
        let (start, end) = info.data_offsets;
        Self { dtype: info.dtype, shape: &info.shape, bytes: end - start, data: Data::Kept(old, info) }
    }
}

impl<'a> Encoded<'a> {
    /// `tensors`, and those of `old` that have other names.
    pub fn new(tensors: &'a Named<'a>, old: Option<&'a Shard<'a>>, metadata: &Metadata) -> Result<Self> {
        ensure!(cfg!(target_endian = "little"), Format, "safetensors cannot be written on a big-endian machine");
        let mut parts = BTreeMap::new();
        if let Some(old) = old {
            parts.extend(old.entries().map(|(name, info)| (name, Part::kept(old, info))));
        }
        for (name, tensor) in tensors {
            parts.insert(name.to_string(), in_tensor(name, || Part::new(name, tensor))?);
        }
        // The format allows no gaps, so only putting the widest first aligns every tensor.
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_key(|(_, part)| Reverse(part.dtype.bitsize()));

        let (mut table, mut end) = (Map::new(), 0isize);
        for (name, Part { dtype, shape, bytes, .. }) in &parts {
            let start = end;
            end = end.checked_add_unsigned(*bytes).ok_or_else(|| error!(Overflow, "the file's size overflows"))?;
            table.insert(name.clone(), json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] }));
        }
        if !metadata.is_empty() {
            table.insert(METADATA.into(), json!(metadata));
        }
        let header = header::encode(&Value::Object(table).to_string())?;
        Ok(Self { len: header.len() as u64 + end as u64, header, parts })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        replace::file(path, self.len, |file| self.write(&mut BufWriter::with_capacity(write::BUFFER, file)))
    }

    pub fn write(&self, writer: &mut dyn Write) -> Result<()> {
        writer.write_all(&self.header)?;
        for (name, part) in &self.parts {
            in_tensor(name, || match part.data {
                Data::New(tensor) => write::elements(writer, tensor),
                Data::Kept(old, info) => old.copy_to(info, writer),
            })?;
        }
        Ok(writer.flush()?)
    }
}
