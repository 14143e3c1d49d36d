//! Files that load. Those in `numpy/` are arrays that NumPy 2.4 wrote, one after another.

use std::io::{self, Read};

use axten_interop::npy;
use axten_tensor_core::{DType, Result, Tensor};

use crate::{both_ways, dict_of, file_of, written};

/// `arange(6).reshape(2, 3)` in each dtype that NumPy has.
fn in_every_dtype() -> Result<Vec<Tensor>> {
    let lacking = [DType::BF16, DType::F8E4M3, DType::F8E5M2];
    DType::ALL.into_iter().filter(|dtype| !lacking.contains(dtype)).map(matrix).collect()
}

fn matrix(dtype: DType) -> Result<Tensor> {
    Tensor::arange(6, dtype)?.reshape([2, 3])
}

/// Column-major, 0-D, empty, 1-D and broadcast.
fn in_every_layout() -> Result<Vec<Tensor>> {
    let cube = Tensor::arange(24, DType::I16)?.reshape([2, 3, 4])?;
    let row = Tensor::arange(3, DType::I16)?;
    Ok(vec![
        cube.permute([2, 1, 0])?.contiguous()?.permute([2, 1, 0])?,
        Tensor::scalar(7i16)?,
        Tensor::zeros([0, 3], DType::I16)?,
        row.clone(),
        row.broadcast_to([2, 3])?,
    ])
}

fn read_all(mut stream: &[u8]) -> Result<Vec<Tensor>> {
    std::iter::from_fn(|| (!stream.is_empty()).then(|| npy::read(&mut stream))).collect()
}

#[test]
fn reads_what_numpy_wrote() -> Result<()> {
    assert_eq!(read_all(include_bytes!("numpy/little_endian.npy"))?, in_every_dtype()?);
    assert_eq!(read_all(include_bytes!("numpy/big_endian.npy"))?, in_every_dtype()?);
    assert_eq!(read_all(include_bytes!("numpy/layouts.npy"))?, in_every_layout()?);
    assert_eq!(read_all(include_bytes!("numpy/version_2.npy"))?, [matrix(DType::F32)?]);
    assert_eq!(read_all(include_bytes!("numpy/version_3.npy"))?, [matrix(DType::F32)?]);
    Ok(())
}

#[test]
#[cfg(target_endian = "little")]
fn writes_the_same_bytes_as_numpy() -> Result<()> {
    let bytes = |tensors: Vec<Tensor>| tensors.iter().flat_map(written).collect::<Vec<_>>();
    assert_eq!(bytes(in_every_dtype()?), include_bytes!("numpy/little_endian.npy"));
    assert_eq!(bytes(in_every_layout()?), include_bytes!("numpy/layouts.npy"));
    Ok(())
}

#[test]
fn fortran_order_loads_as_writable_strides() -> Result<()> {
    for loaded in both_ways(include_bytes!("numpy/layouts.npy")) {
        let loaded = loaded?;
        assert_eq!(loaded.strides(), [1, 2, 6]);
        assert!(loaded.is_writable());
    }
    Ok(())
}

#[test]
fn headers_of_older_numpys_and_other_writers() -> Result<()> {
    let expected = matrix(DType::U8)?;
    for dict in [
        "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }        \n",
        "{u'descr': u'<u1', u'fortran_order': False, u'shape': (2, 3)}\n",
        "{\"shape\":(2,3,),\"fortran_order\":False,\"descr\":\"=u1\"}",
        " { 'fortran_order' : False ,\r\n\t'descr' : 'B' , 'shape' : [ 2 , 3 ] } \n\0\0",
        "{'descr': 'uint8', 'fortran_order': False, 'shape': (2, 3)}",
        "{'descr': '>u1', 'fortran_order': False, 'shape': (2, 3)}",
    ] {
        for loaded in both_ways(&file_of(dict, expected.as_bytes()?)) {
            assert_eq!(loaded?, expected, "{dict}");
        }
    }
    Ok(())
}

#[test]
fn every_byte_but_zero_is_true() -> Result<()> {
    for loaded in both_ways(&file_of(&dict_of("'|b1'", "(4,)"), &[0, 1, 2, 255])) {
        assert_eq!(loaded?.as_bytes()?, [0, 1, 1, 1]);
    }
    Ok(())
}

#[test]
fn large_big_endian_data_is_swapped_throughout() -> Result<()> {
    let values: Vec<u32> = (0..200_001).collect();
    let data: Vec<u8> = values.iter().flat_map(|value| value.to_be_bytes()).collect();
    for loaded in both_ways(&file_of(&dict_of("'>u4'", "(200001,)"), &data)) {
        assert!(loaded?.as_slice::<u32>()? == values);
    }
    Ok(())
}

/// Gives three bytes at a time, is interrupted in between, and checks what it is handed.
struct Awkward<'a> {
    rest: &'a [u8],
    interrupt: bool,
}

impl Read for Awkward<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        assert_ne!(buffer.first(), Some(&0xEE), "recycled memory is visible");
        self.interrupt ^= true;
        if self.interrupt { Err(io::ErrorKind::Interrupted.into()) } else { (&mut self.rest).take(3).read(buffer) }
    }
}

#[test]
fn a_slow_reader_works_and_sees_no_stale_memory() -> Result<()> {
    let ones = Tensor::ones([50_000], DType::U8)?;
    let bytes = written(&ones);
    drop(Tensor::full([50_000], 0xEE, DType::U8)?);
    assert_eq!(npy::read(Awkward { rest: &bytes, interrupt: false })?, ones);
    Ok(())
}
