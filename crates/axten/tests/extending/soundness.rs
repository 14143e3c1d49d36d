//! Safe code that tries for two mutable paths to one element, stale memory or an invalid `bool`.

#![forbid(unsafe_code)]

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use axten::prelude::*;
use axten::{ErrorKind, Result, bail};

/// Small, pooled and large buffers.
const LENS: [usize; 3] = [24, 1 << 13, 1 << 21];

/// Leaves freed memory of this size full of a byte that is neither zero nor a `bool`.
fn soil(len: usize) -> Result<()> {
    Tensor::full([len], 0xa5, DType::U8).map(drop)
}

#[test]
fn overlapping_layouts_cannot_be_written() -> Result<()> {
    let fresh = || Tensor::zeros([4], DType::U8);
    let overlapping: [([usize; 2], [isize; 2], usize); 4] =
        [([2, 4], [0, 1], 0), ([2, 2], [1, 1], 0), ([2, 2], [1, -1], 1), ([2, 2], [0, 0], 0)];
    for (shape, strides, offset) in overlapping {
        let mut x = fresh()?.as_strided(shape, strides, offset)?;
        let errors = [
            x.accessor_mut::<u8, 2>().err(),
            x.packed_accessor32_mut::<u8, 2>().err(),
            fresh()?.view_mut()?.as_strided(shape, strides, offset).err(),
        ];
        assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::NotWritable; 3]);
    }
    let mut broadcast = fresh()?.broadcast_to([2, 4])?;
    assert_eq!(broadcast.accessor_mut::<u8, 2>().unwrap_err().kind(), ErrorKind::NotWritable);
    assert_eq!(fresh()?.view_mut()?.broadcast_to([2, 4]).unwrap_err().kind(), ErrorKind::NotWritable);
    Ok(())
}

#[test]
fn a_part_cannot_reach_its_sibling() -> Result<()> {
    let mut x = Tensor::zeros([2, 4], DType::U8)?;
    let (top, _bottom) = x.view_mut()?.split_at(0, 1)?;
    assert!(top.as_strided([5], [1], 0).is_err());
    let (left, _right) = x.view_mut()?.split_at(1, 2)?;
    assert!(left.as_strided([4], [1], 0).is_err());

    let (mut left, _right) = x.accessor_mut::<u8, 2>()?.split_at(1, 2)?;
    assert!(left.as_mut_slice().is_none() && left.get_mut([0, 2]).is_none() && left.narrow(1, 1, 2).is_err());
    Ok(())
}

#[test]
fn a_mutable_borrow_lends_no_owner() -> Result<()> {
    let mut x = Tensor::zeros([2], DType::U8)?;
    let mut view = x.view_mut()?;
    let snapshot = view.to_tensor()?;
    view.accessor_mut::<u8, 1>()?.fill(1);
    assert_eq!(snapshot.to_vec::<u8>()?, [0, 0]);
    Ok(())
}

#[test]
fn forgetting_and_swapping_grant_nothing() -> Result<()> {
    let mut x = Tensor::zeros([4], DType::U8)?;
    let (mut short, mut long) = x.accessor_mut::<u8, 1>()?.split_at(0, 1)?;
    mem::swap(&mut short, &mut long);
    short.fill(1);
    long.fill(2);
    mem::forget(x.view_mut()?);
    assert_eq!(x.to_vec::<u8>()?, [2, 1, 1, 1]);

    let mut other = x.clone();
    mem::swap(&mut x, &mut other);
    let forgotten = mem::ManuallyDrop::new(other);
    assert_eq!(x.accessor_mut::<u8, 1>().unwrap_err().kind(), ErrorKind::NotWritable);
    drop(mem::ManuallyDrop::into_inner(forgotten));
    assert!(x.accessor_mut::<u8, 1>().is_ok());
    Ok(())
}

#[test]
fn bytes_never_pass_for_bools() -> Result<()> {
    let mut bytes = Tensor::full([2], 2, DType::U8)?;
    let mut flags = Tensor::zeros([2], DType::Bool)?;
    let errors = [
        bytes.accessor::<bool, 1>().err(),
        bytes.packed_accessor64_mut::<bool, 1>().err(),
        flags.accessor_mut::<u8, 1>().err(),
        flags.view_mut()?.into_write_only().into_accessor::<u8, 1>().err(),
    ];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::DType; 4]);
    Ok(())
}

/// Two vectors of `bool`s, the second one longer.
#[axten::op]
fn misbehave(len: usize, _how: &str) -> Result<(Meta, Meta)> {
    Ok((Meta::new([len], DType::Bool), Meta::new([len + 1], DType::Bool)))
}

#[axten::kernel(op = misbehave)]
fn as_told<'a>(len: usize, how: &str, mut first: Output<'a>, mut second: Output<'a>) -> Result<()> {
    if how == "swap" {
        mem::swap(&mut first, &mut second);
    }
    let mut flags = second.zeroed()?.into_accessor::<bool, 1>()?;
    match how {
        "swap" | "write nothing" => first.zeroed().map(drop),
        "forget the view" => first.zeroed().map(mem::forget),
        "skip an output" => Ok(()),
        "set bytes" => first.set(Tensor::full([len], 2, DType::U8)?),
        "set too few" => first.set(Tensor::zeros([len - 1], DType::Bool)?),
        "write bytes" => first.zeroed()?.into_accessor::<u8, 1>().map(|mut bytes| bytes.fill(2)),
        "overrun" => {
            (0..len + 2).for_each(|index| flags[index] = true);
            Ok(())
        }
        _ => bail!(Argument, "there is no such fault"),
    }
}

#[test]
fn what_a_kernel_does_not_write_is_zero() -> Result<()> {
    for len in LENS {
        for how in ["write nothing", "forget the view", "swap"] {
            soil(len)?;
            let (first, second) = misbehave(len, how)?;
            assert_eq!([first.numel(), second.numel()], [len, len + 1], "{how}");
            assert!(first.as_bytes()?.iter().chain(second.as_bytes()?).all(|&byte| byte == 0), "{how}");
        }
    }
    Ok(())
}

#[test]
fn a_kernel_that_lies_gives_an_error() {
    let lies = [
        ("skip an output", ErrorKind::Kernel),
        ("set bytes", ErrorKind::DType),
        ("set too few", ErrorKind::Shape),
        ("write bytes", ErrorKind::DType),
    ];
    for (how, kind) in lies {
        assert_eq!(misbehave(4, how).unwrap_err().kind(), kind, "{how}");
    }
}

#[test]
fn a_panic_in_a_kernel_leaves_valid_destinations() -> Result<()> {
    assert!(catch_unwind(|| misbehave(2, "overrun")).is_err());
    let mut flags = Tensor::zeros([6], DType::Bool)?;
    let (first, rest) = flags.view_mut()?.split_at(0, 2)?;
    let destinations = (first, rest.narrow(0, 0, 3)?);
    assert!(catch_unwind(AssertUnwindSafe(|| misbehave_into(2, "overrun", destinations))).is_err());
    assert_eq!(flags.as_bytes()?, [0, 0, 1, 1, 1, 0]);
    assert!(flags.is_writable());
    Ok(())
}

/// Its kernel copies bytes, and it claims whatever it is told.
#[axten::op]
fn claim(_x: &Meta, shape: &[i64], dtype: DType) -> Result<Meta> {
    Meta::from_signed(shape, dtype)
}

#[axten::kernel(op = claim)]
fn trusting(x: Accessor<u8, 1>, _shape: &[i64], _dtype: DType, mut out: AccessorMut<u8, 1>) {
    (0..x.len()).for_each(|index| out[index] = x[index]);
}

#[test]
fn a_rule_that_lies_gives_zeros_an_error_or_a_panic() -> Result<()> {
    let x = Tensor::full([2], 2, DType::U8)?;
    for len in LENS {
        soil(len)?;
        assert!(claim(&x, [len], DType::U8)?.as_bytes()?[2..].iter().all(|&byte| byte == 0));
    }
    let lies: [(&[i64], _, _); 4] = [
        (&[2], DType::Bool, ErrorKind::DType),
        (&[], DType::U8, ErrorKind::Shape),
        (&[-1], DType::U8, ErrorKind::Shape),
        (&[1 << 40, 1 << 40], DType::U8, ErrorKind::Overflow),
    ];
    for (shape, dtype, kind) in lies {
        assert_eq!(claim(&x, shape, dtype).unwrap_err().kind(), kind, "{dtype} {shape:?}");
    }
    assert!(catch_unwind(AssertUnwindSafe(|| claim(&x, [1], DType::U8))).is_err());
    Ok(())
}
