//! Files that do not load.

use axten_interop::npy;
use axten_tensor_core::ErrorKind::{DType, Format, Io, Overflow, Shape};
use axten_tensor_core::{Result, Tensor};

use crate::{both_ways, dict_of, file_of, written};

#[test]
fn errors_name_the_file_and_the_cause() {
    let array = |descr: &str, shape: &str| file_of(&dict_of(descr, shape), &[0; 8]);
    let dict = |text: &str| file_of(text, &[]);
    let cases = [
        (vec![], Format, "empty"),
        (b"1,2,3\n4,5,6\n".to_vec(), Format, "not an npy file"),
        (b"PK\x03\x04\x14\0\0\0".to_vec(), Format, "npz"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n".to_vec(), Format, "git lfs pull"),
        (b"\x93NUMPY\x04\x00\x10\x00".to_vec(), Format, "version 4.0"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), Format, "4294967295 bytes long"),
        (array("'<f4'", "(3,)"), Format, "claims 12 bytes of f32, but 8 follow"),
        // More than any machine has, so allocating first would give another error.
        (array("'<f4'", "(1000000000, 1000000000)"), Format, "but 8 follow"),
        (array("'<f4'", "(4294967296, 4294967296)"), Overflow, "[4294967296, 4294967296]"),
        (array("'<f8'", "(2305843009213693952,)"), Overflow, "overflows"),
        (array("'<f4'", "(99999999999999999999999,)"), Overflow, "99999999999999999999999"),
        (array("'<f4'", "(-1,)"), Format, "0 or more at `-1"),
        (array("'<f4'", "(1 2)"), Format, "expected `)`"),
        (array("'<f4'", &format!("({})", "1,".repeat(65))), Shape, "rank 65"),
        (array("'<f4'", &"(".repeat(60_000)), Format, "malformed"),
        (array("'|O'", "(1,)"), DType, "'|O' (Python objects)"),
        (array("'<U5'", "(1,)"), DType, "'<U5' (strings)"),
        (array("'|S2'", "(1,)"), DType, "'|S2' (strings)"),
        (array("'<M8[ns]'", "(1,)"), DType, "'<M8[ns]' (dates"),
        (array("'<f16'", "(1,)"), DType, "'<f16' (long doubles)"),
        (array("[('é', '<f4'), ('y', '<i4')]", "(1,)"), DType, "[('é', '<f4'), ('y', '<i4')] (records)"),
        (array(&"[".repeat(60_000), "(1,)"), DType, "(records)"),
        (dict("{'descr': '<f4', 'shape': ()}"), Format, "lacks the key 'fortran_order'"),
        (dict("{'shape': (), 'shape': (1,)}"), Format, "'shape' twice"),
        (dict("{'strides': (4,)}"), Format, "key 'strides'"),
        (dict("{'fortran_order': None}"), Format, "`True` or `False`"),
        (dict(&(dict_of("'<f4'", "(0,)") + "more")), Format, "only padding"),
    ];
    for (bytes, kind, cause) in cases {
        let errors = both_ways(&bytes).map(Result::unwrap_err);
        assert!(errors[0].to_string().contains("given.npy: "), "{}", errors[0]);
        for error in errors {
            let message = error.to_string();
            assert!(error.kind() == kind && message.contains(cause), "expected {kind:?} with {cause:?}, got {error:?}");
            assert!(message.len() < 400 && !message.contains('\n'), "{message}");
        }
    }
}

#[test]
fn a_missing_file_and_a_folder_are_named() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for path in [folder.path().join("no/such.npy"), folder.path().to_owned()] {
        for error in [npy::load(&path).unwrap_err(), npy::save(&path, Tensor::scalar(1)?).unwrap_err()] {
            assert_eq!(error.kind(), Io);
            assert!(error.to_string().starts_with(&format!("{}: ", path.display())), "{error}");
        }
    }
    Ok(())
}

#[test]
fn a_cut_at_any_byte_is_reported() -> Result<()> {
    let whole = written(&Tensor::from_vec(vec![1i32; 10], [2, 5])?);
    for len in 1..whole.len() {
        for result in both_ways(&whole[..len]) {
            assert!(result.unwrap_err().to_string().contains("truncated"), "cut at {len}");
        }
    }
    Ok(())
}

#[test]
fn mutated_headers_give_an_error_or_a_tensor_that_the_data_can_fill() {
    let pieces: Vec<&str> =
        "( ) [ ] { } ' \" , : L u é \0 0 9 4294967296 - True '>c16' '|b1' 'shape'".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut loaded = 0;
    for _ in 0..30_000 {
        let mut bytes = dict_of("'<f4'", "(2, 3)").into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            bytes.splice(start..end, pieces[random.usize(..pieces.len())].bytes());
        }
        if let Ok(tensor) = npy::read(&file_of(&String::from_utf8_lossy(&bytes), &[7; 64])[..]) {
            assert!(tensor.numel() * tensor.element_size() <= 64);
            loaded += 1;
        }
    }
    assert!(loaded > 0);
}
