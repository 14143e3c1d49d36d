//! What comes before the data: the magic string, the version, a length and a dictionary.

use std::io::Read;

use axten_tensor_core::{DType, Result, bail, ensure};

use super::{descr, dict};
use crate::io::check_not_lfs_pointer;

const MAGIC: &[u8] = b"\x93NUMPY";

/// A tensor's dictionary takes under 2 KiB. This leaves room to recognise a large record dtype.
const MAX_DICT: usize = 1 << 20;

/// NumPy starts the data at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy leaves room for this many digits in the outermost extent, so that data can be appended in place.
const GROWTH_DIGITS: usize = 21;

/// What a file says of its array.
pub struct Header {
    pub dtype: DType,
    /// Whether the byte order is the opposite of this machine's.
    pub swapped: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

impl Header {
    /// Reads up to the first byte of the data.
    pub fn read(reader: &mut dyn Read) -> Result<Self> {
        let start = read_up_to(reader, MAGIC.len() + 2)?;
        check_not_lfs_pointer(&start)?;
        let width = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            Some([major, minor]) => bail!(Format, "npy version {major}.{minor} is not one of 1.0, 2.0 and 3.0"),
            _ if start.is_empty() => bail!(Format, "expected an npy array, but the input is empty"),
            _ if start.starts_with(MAGIC) || MAGIC.starts_with(&start) => {
                bail!(Format, "the header is truncated after {} bytes", start.len())
            }
            _ if start.starts_with(b"PK") => {
                bail!(Format, "this is a zip archive, such as an npz, and not one npy array")
            }
            _ => bail!(Format, "not an npy file: it starts with `{}`, not `\\x93NUMPY`", start.escape_ascii()),
        };
        let len = read_part(reader, width)?.iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
        ensure!(len <= MAX_DICT, Format, "the header claims to be {len} bytes long, and the limit is {MAX_DICT}");
        // Versions differ in their encoding, but only the field names of records can be other than ASCII.
        dict::parse(&String::from_utf8_lossy(&read_part(reader, len)?))
    }
}

/// The header that NumPy writes. It is always version 1, whose length field is enough for any rank.
pub fn encode(dtype: DType, fortran_order: bool, shape: &[usize]) -> Result<Vec<u8>> {
    let extents: Vec<String> = shape.iter().map(usize::to_string).collect();
    let (order, outermost) = if fortran_order { ("True", extents.last()) } else { ("False", extents.first()) };
    let tuple = extents.join(", ") + if shape.len() == 1 { "," } else { "" };
    let dict = format!("{{'descr': '{}', 'fortran_order': {order}, 'shape': ({tuple}), }}", descr::of(dtype)?);

    let start = MAGIC.len() + 4;
    let growth = outermost.map_or(0, |extent| GROWTH_DIGITS - extent.len());
    let len = (start + dict.len() + growth + " \n".len()).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{dict:width$}\n", width = len - 1);
    Ok([MAGIC, &[1, 0], &(len as u16).to_le_bytes(), padded.as_bytes()].concat())
}

fn read_part(reader: &mut dyn Read, len: usize) -> Result<Vec<u8>> {
    let part = read_up_to(reader, len)?;
    ensure!(part.len() == len, Format, "the header is truncated: {len} more bytes are due, but {} follow", part.len());
    Ok(part)
}

fn read_up_to(reader: &mut dyn Read, len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
