//! What comes before the data: a length, and that much JSON.

use std::io::Read;

use axten_tensor_core::{DType, Result, bail, ensure, error};
use safetensors::Dtype;
use safetensors::tensor::Metadata as Table;

use crate::io::check_not_lfs_pointer;

/// The size of the length.
const PREFIX: usize = size_of::<u64>();

/// The format's own limit.
const MAX_JSON: u64 = 100_000_000;

const DTYPES: [(DType, Dtype); 16] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
];

pub fn dtype_from(stored: Dtype) -> Result<DType> {
    let found = DTYPES.iter().find(|pair| pair.1 == stored);
    found.map(|pair| pair.0).ok_or_else(|| error!(DType, "cannot load dtype {stored}, which axten lacks"))
}

pub fn dtype_to(dtype: DType) -> Result<Dtype> {
    let found = DTYPES.iter().find(|pair| pair.0 == dtype);
    found.map(|pair| pair.1).ok_or_else(|| error!(DType, "safetensors has no dtype for {dtype}; npy and npz do"))
}

/// A table whose tensors exactly cover the rest of the file.
pub struct Header {
    pub table: Table,
    /// Where the data begins.
    pub start: u64,
}

impl Header {
    /// Reads from the start of a file of `len` bytes.
    pub fn read(reader: &mut dyn Read, len: u64) -> Result<Self> {
        let Some(left) = len.checked_sub(PREFIX as u64) else {
            bail!(Format, "the header is truncated: a safetensors file has at least {PREFIX} bytes, and this has {len}")
        };
        let mut prefix = [0; PREFIX];
        reader.read_exact(&mut prefix)?;
        check_not_lfs_pointer(&prefix)?;
        let claimed = u64::from_le_bytes(prefix);
        ensure!(
            claimed <= MAX_JSON,
            Format,
            "not a safetensors file: it starts with `{}`, so its header claims {claimed} bytes, and the limit is {MAX_JSON}",
            prefix.escape_ascii()
        );
        ensure!(claimed <= left, Format, "the header is truncated: it claims {claimed} bytes, but {left} follow");
        let mut json = vec![0; claimed as usize];
        reader.read_exact(&mut json)?;
        let table: Table =
            serde_json::from_slice(&json).map_err(|cause| error!(Format, "the header is malformed: {cause}"))?;

        let (needed, found) = (table.data_len() as u64, left - claimed);
        ensure!(needed <= found, Format, "the data is truncated: the header claims {needed} bytes, but {found} follow");
        ensure!(needed == found, Format, "{found} bytes follow the header, but its tensors take only {needed}");
        Ok(Self { table, start: len - found })
    }
}

/// The header for `json`, padded so that the data is aligned for every dtype.
pub fn encode(json: &str) -> Result<Vec<u8>> {
    let len = json.len().next_multiple_of(PREFIX);
    ensure!(len as u64 <= MAX_JSON, Argument, "names and metadata take {len} bytes, and the limit is {MAX_JSON}");
    Ok([&(len as u64).to_le_bytes(), json.as_bytes(), &[b' '; PREFIX][..len - json.len()]].concat())
}
