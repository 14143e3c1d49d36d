//! Errors and panics.

use axten_accessor::{AccessorExt, AccessorMutExt, lockstep};
use axten_tensor_core::{DType, Device, ErrorKind, Result, Tensor};

use crate::{counting, panic_of, remote};

#[test]
fn errors_give_what_was_asked_and_what_is_there() -> Result<()> {
    let x = Tensor::declare([2, 3], DType::F32, &Device::cpu()?)?;
    let far = Tensor::zeros_on([2], DType::F32, &remote::device())?;
    let cases = [
        (x.accessor::<i32, 2>().unwrap_err(), "accessor: expected dtype i32, but the tensor is f32"),
        (x.accessor::<f32, 3>().unwrap_err(), "accessor: expected rank 3, but the tensor has rank 2: [2, 3]"),
        (x.packed_accessor32::<f64, 2>().unwrap_err(), "packed_accessor: expected dtype f64, but the tensor is f32"),
        (x.packed_accessor64::<f32, 1>().unwrap_err(), "packed_accessor: expected rank 1, but the tensor has rank 2"),
        (far.accessor::<f32, 1>().unwrap_err(), "accessor: expected a tensor in host memory, but it is on remote:0"),
    ];
    for (error, expected) in cases {
        assert!(error.to_string().starts_with(expected), "{error}");
    }
    assert!(!x.is_allocated());
    Ok(())
}

#[test]
fn each_index_is_checked_against_its_own_axis() -> Result<()> {
    let mut x = counting([2, 3], DType::I32)?;
    let mut a = x.accessor_mut::<i32, 2>()?;
    assert_eq!([a.get([1, 2]), a.get([0, 3]), a.get([2, 0]), a.get([usize::MAX, 3])], [Some(&5), None, None, None]);
    assert_eq!(a.get_mut([0, 3]), None);
    let message = "index 3 is out of bounds for axis 1, whose size is 3";
    assert_eq!([panic_of(|| a[[0, 3]]), panic_of(|| a[[0, 3]] = 1), panic_of(|| a.set([0, 3], 1))], [message; 3]);
    assert_eq!(panic_of(|| a.view().at(2).len()), "index 2 is out of bounds for axis 0, whose size is 2");
    assert_eq!(panic_of(|| a.size(2)), "axis 2 is out of range for rank 2");
    let packed = x.packed_accessor32::<i32, 2>()?;
    assert_eq!(panic_of(|| packed[[0, 3]]), message);
    assert!(panic_of(|| packed[[1 << 32, 0]]).contains("out of bounds"));
    Ok(())
}

#[test]
fn bad_views_are_errors() -> Result<()> {
    let (x, mut y) = (counting([2, 3], DType::I32)?, counting([3, 2], DType::I32)?);
    let a = x.accessor::<i32, 2>()?;
    let errors = [
        a.transpose(0, 2).err(),
        a.axis_iter(-3).err(),
        lockstep((a.at(0), a.transpose(0, 1)?.at(0))).err(),
        y.accessor_mut()?.copy_from(a).err(),
    ];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Shape; 4]);
    let errors = [a.split_at(1, 4).err(), a.narrow(1, 1, 3).err(), a.narrow(1, 1, usize::MAX).err()];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Index; 3]);
    assert_eq!(a.chunks(0, 0).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}
