use std::io::{Cursor, Write};

use axten_interop::npy;
use axten_interop::npz::{self, Archive};
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};
use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::SimpleFileOptions;

use crate::{assert_says, samples};

pub fn zip_of(members: &[(&str, &[u8])], method: CompressionMethod) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(name, SimpleFileOptions::DEFAULT.compression_method(method)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

pub fn npy_of(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let dict = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}");
    [b"\x93NUMPY\x01\x00", &(dict.len() as u16).to_le_bytes()[..], dict.as_bytes(), data].concat()
}

/// Overwrites a field in the directory's last entry: 16 is the checksum, and 20 and 24 are the sizes.
fn patched(mut zip: Vec<u8>, field: usize, value: u32) -> Vec<u8> {
    let entry = zip.windows(4).rposition(|magic| magic == b"PK\x01\x02").unwrap();
    zip[entry + field..][..4].copy_from_slice(&value.to_le_bytes());
    zip
}

#[test]
fn every_dtype_and_layout_comes_back() -> Result<()> {
    let (folder, tensors) = (tempfile::tempdir()?, samples(&[DType::BF16, DType::F8E4M3, DType::F8E5M2])?);
    let [stored, deflated] = ["stored.npz", "deflated.npz"].map(|name| folder.path().join(name));
    npz::save(&stored, &tensors)?;
    npz::save_compressed(&deflated, &tensors)?;
    assert_eq!([npz::load(&stored)?, npz::load(&deflated)?], [tensors.clone(), tensors.clone()]);
    assert!(deflated.metadata()?.len() < stored.metadata()?.len());

    for tensors in [tensors, Default::default()] {
        let mut bytes = Cursor::new(Vec::new());
        npz::write(&mut bytes, &tensors)?;
        assert_eq!(Archive::from_reader(bytes)?.tensors()?, tensors);
    }
    Ok(())
}

#[test]
fn updating_keeps_members_that_are_no_tensors_and_names_are_only_text() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("x.npz");
    let (objects, one) = (npy_of("|O", "(1,)", b"pickle"), npy_of("|u1", "()", &[1]));
    let members = [("notes.txt", &b"kept"[..]), ("o.npy", &objects), ("../up.npy", &one), ("x.npy", &one)];
    std::fs::write(&path, zip_of(&members, Deflated))?;
    npz::update(&path, [("x", Tensor::scalar(2u8)?), ("/größe", Tensor::scalar(3u8)?)])?;

    let mut archive = Archive::open(&path)?;
    assert_eq!(archive.names().collect::<Vec<_>>(), ["../up", "/größe", "o", "x"]);
    for (name, value) in [("../up", 1), ("x", 2), ("/größe", 3)] {
        assert_eq!(archive.tensor(name)?.item::<u8>()?, value);
    }
    assert_says(archive.tensor("o"), &["x.npz", "\"o\"", "'|O'"]);
    let mut zip = zip::ZipArchive::new(std::fs::File::open(&path)?).unwrap();
    assert_eq!(std::io::read_to_string(zip.by_name("notes.txt").unwrap())?, "kept");
    assert_eq!(zip.by_name("x.npy").unwrap().compression(), Deflated);
    assert_says(npz::update(&path, [("h", Tensor::ones([1], DType::BF16)?)]), &["\"h\"", "bf16"]);
    assert_says(npz::update(&path, [("a\0b", Tensor::scalar(1)?)]), &["NUL"]);
    Ok(())
}

#[test]
fn a_bad_archive_gets_an_error_that_names_the_file_and_the_cause() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("given.npz");
    let mut large = Vec::new();
    npy::write(&mut large, Tensor::zeros([1 << 20], DType::U8)?)?;
    let holding = |member: &[u8], method| zip_of(&[("x.npy", member)], method);
    let small = holding(&npy_of("|u1", "(2,)", &[1, 2]), Stored);
    for (bytes, cause) in [
        (Vec::new(), "truncated"),
        (small[..small.len() - 30].to_vec(), "truncated"),
        (large.clone(), "not an npz archive"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "Git LFS pointer"),
        (patched(holding(&large, Deflated), 24, 1000), "larger than its declared"),
        (patched(small.clone(), 16, 0), "checksum"),
        (patched(patched(small, 20, 1 << 30), 24, 1 << 30), "more bytes than the archive holds"),
        (holding(&npy_of("|u1", "(1099511627776,)", &[0; 9]), Deflated), "claims 1099511627776 bytes"),
        (holding(&npy_of("|u1", "(4294967296, 4294967296)", &[]), Stored), "overflows"),
        (holding(&npy_of("|u1", "(1,)", &[0; 9]), Deflated), "more data than"),
    ] {
        std::fs::write(&path, bytes)?;
        assert_ne!(npz::load(&path).unwrap_err().kind(), ErrorKind::Io, "{cause}");
        assert_says(npz::load(&path), &["given.npz", cause]);
    }
    Ok(())
}
