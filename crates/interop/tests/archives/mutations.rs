//! A seeded mutation fuzzer. `AXTEN_FUZZ_ROUNDS` makes it run longer.

use std::io::Cursor;

use axten_interop::safetensors::Checkpoint;
use axten_interop::{npy, npz};
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};
use fastrand::Rng;
use zip::CompressionMethod::{Deflated, Stored};

use crate::file_of;
use crate::npz_files::{npy_of, zip_of};

const TOKENS: &str = "0 1 -1 4294967296 9223372036854775807 18446744073709551616 1e9 , : ( ) [ ] { } ' \" \\ L u \
                      True null é \0 >c16 |b1 BOOL F4 C64 0,0 __metadata__ shape";

fn mutated(rng: &mut Rng, seed: &[u8]) -> Vec<u8> {
    let mut bytes = seed.to_vec();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=bytes.len());
        let end = bytes.len().min(start + rng.usize(..5));
        let with = match rng.u8(..4) {
            0 => (start..end).map(|_| rng.u8(..)).collect(),
            1 => vec![if rng.bool() { 0 } else { 0xff }; end - start],
            2 => seed.iter().skip(rng.usize(..seed.len())).take(rng.usize(..20)).copied().collect(),
            _ => rng.choice(TOKENS.split(' ').collect::<Vec<_>>()).unwrap().into(),
        };
        bytes.splice(start..end, with);
    }
    bytes
}

/// No input may panic, make `load` allocate what it only claims, or give a bool that is none.
fn fuzz(seeds: &[&[u8]], load: impl Fn(&[u8]) -> Result<Vec<Tensor>>) {
    let rounds = std::env::var("AXTEN_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap());
    let (mut rng, mut accepted) = (Rng::with_seed(6), 0);
    for seed in seeds.iter().cycle().take(rounds) {
        let input = mutated(&mut rng, seed);
        let shown = input.escape_ascii();
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| load(&input))) {
            Err(_) => panic!("panicked on {shown}"),
            Ok(Err(error)) => assert_ne!(error.kind(), ErrorKind::OutOfMemory, "{shown}"),
            Ok(Ok(tensors)) => {
                accepted += 1;
                for bools in tensors.iter().filter(|tensor| tensor.dtype() == DType::Bool) {
                    assert!(bools.to_bytes().unwrap().iter().all(|&byte| byte <= 1), "{shown}");
                }
            }
        }
    }
    assert!(0 < accepted && accepted < rounds, "{accepted} of {rounds} inputs were accepted");
}

#[test]
fn npy_headers() {
    let seeds = [
        &b"{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }  \n"[..],
        b"{\"shape\": [0, 7L], u'descr': '|b1', 'fortran_order': False}",
        b"{'descr': [('a', '<i2')], 'fortran_order': False, 'shape': ()}",
    ];
    let file = |dict: &[u8]| [b"\x93NUMPY\x02\x00", &(dict.len() as u32).to_le_bytes()[..], dict, &[2; 96]].concat();
    fuzz(&seeds, |dict| Ok(vec![npy::read(&file(dict)[..])?]));
    fuzz(&[&npy_of("|b1", "(3,)", &[0, 1, 2])], |bytes| Ok(vec![npy::read(bytes)?]));
}

#[test]
fn npz_archives() {
    let members = [("a.npy", &npy_of("|b1", "(3,)", &[0, 1, 2])[..]), ("b.npy", &npy_of(">i2", "()", &[0, 1]))];
    let mut zip64 = Cursor::new(Vec::new());
    npz::write(&mut zip64, [("x", Tensor::scalar(1).unwrap())]).unwrap();
    fuzz(&[&zip_of(&members, Stored), &zip_of(&members, Deflated), zip64.get_ref()], |bytes| {
        Ok(npz::Archive::from_reader(Cursor::new(bytes))?.tensors()?.into_values().collect())
    });
}

#[test]
fn safetensors_headers() {
    let json = r#"{"__metadata__":{"k":"v"},"b":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]},
        "e":{"dtype":"F64","shape":[0,5],"data_offsets":[3,3]},"x":{"dtype":"I16","shape":[1],"data_offsets":[3,5]}}"#;
    let load = |bytes: &[u8]| {
        let checkpoint = Checkpoint::from_bytes(bytes)?;
        checkpoint.names().map(|name| checkpoint.tensor(name)).collect()
    };
    fuzz(&[json.as_bytes()], |json| load(&file_of(&String::from_utf8_lossy(json), &[2; 5])));
    fuzz(&[&file_of(json, &[2; 5])], load);
}
