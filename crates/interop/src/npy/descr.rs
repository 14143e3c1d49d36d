//! NumPy's spellings of dtypes.

use axten_tensor_core::{DType, Error, Result, error};

/// Each dtype's code, which NumPy writes, and the letter and name that it also reads.
const SPELLINGS: [(DType, [&str; 3]); 14] = [
    (DType::Bool, ["b1", "?", "bool"]),
    (DType::I8, ["i1", "b", "int8"]),
    (DType::I16, ["i2", "h", "int16"]),
    (DType::I32, ["i4", "i", "int32"]),
    (DType::I64, ["i8", "q", "int64"]),
    (DType::U8, ["u1", "B", "uint8"]),
    (DType::U16, ["u2", "H", "uint16"]),
    (DType::U32, ["u4", "I", "uint32"]),
    (DType::U64, ["u8", "Q", "uint64"]),
    (DType::F16, ["f2", "e", "float16"]),
    (DType::F32, ["f4", "f", "float32"]),
    (DType::F64, ["f8", "d", "float64"]),
    (DType::Complex64, ["c8", "F", "complex64"]),
    (DType::Complex128, ["c16", "D", "complex128"]),
];

const NATIVE: char = if cfg!(target_endian = "little") { '<' } else { '>' };

/// The dtype, and whether its byte order is the opposite of this machine's.
pub fn parse(descr: &str) -> Result<(DType, bool)> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    let swapped = descr.starts_with(['<', '>']) && !descr.starts_with(NATIVE);
    if let Some(&(dtype, _)) = SPELLINGS.iter().find(|(_, spellings)| spellings.contains(&code)) {
        return Ok((dtype, swapped));
    }
    let class = match code.as_bytes() {
        [b'O', ..] => "Python objects",
        [b'S' | b'U' | b'a', ..] => "strings",
        [b'M' | b'm', ..] => "dates or durations",
        [b'V', ..] => "raw bytes, as NumPy saves bfloat16",
        b"f12" | b"f16" | b"c24" | b"c32" => "long doubles",
        _ => "unknown",
    };
    Err(unsupported(&format!("'{}'", super::dict::excerpt(descr)), class))
}

/// The error for a dtype that no tensor has.
pub fn unsupported(descr: &str, class: &str) -> Error {
    error!(DType, "cannot load dtype {descr} ({class}); a tensor holds bools, integers, floats or complex numbers")
}

/// What NumPy writes for `dtype` in this machine's byte order.
pub fn of(dtype: DType) -> Result<String> {
    let found = SPELLINGS.iter().find(|&&(known, _)| known == dtype);
    let (_, [code, ..]) =
        found.ok_or_else(|| error!(DType, "npy has no dtype for {dtype}; cast it to f32, which loses nothing"))?;
    Ok(format!("{}{code}", if dtype.size() == 1 { '|' } else { NATIVE }))
}
