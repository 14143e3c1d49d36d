//! The formats that hold tensors by name.

mod bad_safetensors;
mod mutations;
mod npz_files;
mod safetensors_files;
mod shards;

use std::collections::BTreeMap;
use std::fmt::Debug;

use axten_backend_cpu as _;
use axten_interop::safetensors::{self, Checkpoint};
use axten_tensor_core::{DType, Result, Tensor};

type Tensors = BTreeMap<String, Tensor>;

/// Every dtype but those that a format lacks, in every kind of layout.
fn samples(lacking: &[DType]) -> Result<Tensors> {
    let mut tensors = Tensors::new();
    for dtype in DType::ALL.into_iter().filter(|dtype| !lacking.contains(dtype)) {
        let x = Tensor::arange(15, dtype)?.reshape([3, 5])?;
        let layouts = [
            ("columns", x.transpose(0, 1)?),
            ("flipped", x.flip([1])?.slice(0, .., 2)?),
            ("broadcast", x.select(0, 1)?.broadcast_to([2, 5])?),
            ("scalar", x.select(0, 1)?.select(0, 2)?),
            ("empty", x.narrow(1, 0, 0)?),
            ("rows", x),
        ];
        tensors.extend(layouts.map(|(layout, tensor)| (format!("{layout}.{dtype}"), tensor)));
    }
    Ok(tensors)
}

/// A safetensors file with exactly this header.
fn file_of(json: &str, data: &[u8]) -> Vec<u8> {
    [&(json.len() as u64).to_le_bytes(), json.as_bytes(), data].concat()
}

/// What reading a file named `given.safetensors`, mapping it and reading its bytes give.
fn three_ways(bytes: &[u8]) -> [Result<Tensors>; 3] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("given.safetensors");
    std::fs::write(&path, bytes).unwrap();
    // SAFETY: nothing writes the file again.
    let mapped = unsafe { safetensors::map(&path) };
    [safetensors::load(&path), mapped, Checkpoint::from_bytes(bytes).and_then(|all| all.tensors())]
}

#[track_caller]
fn assert_says(result: Result<impl Debug>, parts: &[&str]) {
    let message = result.expect_err(&format!("expected {parts:?}")).to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}
