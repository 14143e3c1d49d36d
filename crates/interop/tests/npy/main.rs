//! The npy format, against files that NumPy wrote and files built here.

mod bad_files;
mod loading;
mod saving;

use axten_backend_cpu as _;
use axten_interop::npy;
use axten_tensor_core::{Result, Tensor};

/// A version 1 file with exactly this dictionary.
fn file_of(dict: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(dict.len() as u16).to_le_bytes()[..], dict.as_bytes(), data].concat()
}

fn dict_of(descr: &str, shape: &str) -> String {
    format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n")
}

/// What each of the two ways to read gives: from a file named `given.npy`, and from a stream.
fn both_ways(bytes: &[u8]) -> [Result<Tensor>; 2] {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("given.npy");
    std::fs::write(&path, bytes).unwrap();
    [npy::load(path), npy::read(bytes)]
}

fn written(tensor: &Tensor) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write(&mut bytes, tensor).unwrap();
    bytes
}
