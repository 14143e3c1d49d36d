//! The C layout, and what a narrow index can reach.

use std::mem::offset_of;

use axten_accessor::{AccessorExt, RawAccessor};
use axten_tensor_core::{DType, ErrorKind, Result, Tensor};

use crate::{panic_of, remote};

#[test]
fn the_struct_is_a_pointer_then_sizes_then_strides() {
    macro_rules! layout {
        ($rank:literal, $index:ty) => {{
            type Raw = RawAccessor<f32, $rank, $index>;
            [offset_of!(Raw, data), offset_of!(Raw, sizes), offset_of!(Raw, strides), size_of::<Raw>()]
        }};
    }
    let pointer = size_of::<*mut f32>();
    assert_eq!(layout!(0, i32), [0, pointer, pointer, pointer]);
    assert_eq!(layout!(3, i32), [0, pointer, pointer + 12, pointer + 24]);
    assert_eq!(layout!(2, i64), [0, pointer, pointer + 16, pointer + 32]);
}

#[test]
fn thirty_two_bits_must_reach_every_element() -> Result<()> {
    const MAX: isize = i32::MAX as isize;
    let storage = Tensor::zeros_on([1 << 34], DType::U8, &remote::device())?;
    let cases = [
        ([2, 1], [MAX, 1], Ok([i32::MAX, 1])),
        ([2, 1], [-MAX - 1, 1], Ok([i32::MIN, 1])),
        ([2, 2], [MAX, -MAX], Ok([i32::MAX, -i32::MAX])),
        ([1 << 20, 1 << 20], [0, 1], Ok([0, 1])),
        ([1, 2], [isize::MAX, 1], Ok([0, 1])),
        ([0, 2], [1, 1 << 40], Ok([1, 0])),
        ([2, 1], [MAX + 1, 1], Err("stride 2147483648")),
        ([2, 2], [MAX, 1], Err("offset 2147483648")),
        ([2, 3], [-MAX, -1], Err("offset -2147483649")),
        ([1 << 31, 1], [0, 0], Err("size 2147483648")),
        ([0, 1 << 31], [0, 0], Err("size 2147483648")),
    ];
    for (shape, strides, expected) in cases {
        let x = storage.as_strided(shape, strides, 1 << 33)?;
        assert_eq!(x.packed_accessor64::<u8, 2>()?.strides(), strides.map(|stride| stride as i64));
        match (x.packed_accessor32::<u8, 2>(), expected) {
            (Ok(packed), Ok(expected)) => assert_eq!((packed.shape(), packed.strides()), (shape, expected)),
            (Err(error), Err(expected)) => {
                assert_eq!(error.kind(), ErrorKind::Overflow);
                assert!(error.to_string().contains(&format!("`i32` cannot hold the {expected} of shape")), "{error}");
            }
            (got, _) => panic!("{x:?} gave {got:?}, not {expected:?}"),
        }
    }
    Ok(())
}

#[test]
fn one_on_a_device_refuses_to_be_indexed() -> Result<()> {
    let x = Tensor::zeros_on([2, 2], DType::F32, &remote::device())?;
    let packed = x.packed_accessor32::<f32, 2>()?.transpose(0, 1)?;
    let refusal = "only host memory can be indexed here, but this packed accessor is on remote:0";
    assert!(!packed.is_host());
    assert_eq!(packed.on_host().unwrap_err().to_string(), refusal);
    assert_eq!([panic_of(|| packed[[0, 0]]), panic_of(|| packed.at(0)[0])], [refusal; 2]);
    Ok(())
}
