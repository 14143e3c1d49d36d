//! Shape rules with unknown extents.

use axten_ops_movement::*;
use axten_tensor_core::{DType, ErrorKind, MAX_RANK, Meta, Result};

fn data(shape: &[i64]) -> Meta {
    Meta::from_signed(shape, DType::F32).unwrap()
}

fn ints(shape: &[i64]) -> Meta {
    data(shape).with_dtype(DType::I64)
}

#[test]
fn all_that_can_be_known_is() -> Result<()> {
    let x = data(&[-1, 3]);
    for (inferred, expected) in [
        (CatOp::infer([&x, &data(&[5, 4])], 1)?, &[5, 7][..]),
        (CatOp::infer([&x, &data(&[5, -1])], 0)?, &[-1, 3]),
        (StackOp::infer([&x, &data(&[5, -1])], -2)?, &[5, 2, 3]),
        (PadOp::infer(&x, [1], [0, 2], "wrap", 0)?, &[-1, 6]),
        (PadOp::infer(&x, &ints(&[2]), [0], "edge", 0)?, &[-1, -1]),
        (RollOp::infer(&x, [1], [0])?, &[-1, 3]),
        (RepeatInterleaveOp::infer(&x, [1, 0, 4], 0)?, &[5, 3]),
        (RepeatInterleaveOp::infer(&x, [0], 0)?, &[0, 3]),
        (RepeatInterleaveOp::infer(&x, &ints(&[3]), 1)?, &[-1, -1]),
        (IndexSelectOp::infer(&x, ints(&[2, -1]), 0)?, &[2, -1, 3]),
        (GatherOp::infer(&x, ints(&[9, -1]), 1)?, &[9, -1]),
        (IndexCopyOp::infer(&x, ints(&[-1]), data(&[4, -1]), 0)?, &[-1, 3]),
        (ScatterOp::infer(&x, ints(&[4, -1]), data(&[-1, 2]), 0)?, &[-1, 3]),
    ] {
        assert_eq!(inferred, data(expected));
    }
    Ok(())
}

#[test]
fn an_unknown_extent_hides_no_fault_beside_it() {
    let (x, highest) = (data(&[-1, 3]), data(&[1; MAX_RANK]));
    for (inferred, mention) in [
        (CatOp::infer([&x, &data(&[5, 3]), &data(&[6, 3])], 1), "entry 2"),
        (StackOp::infer([&highest], 0), "rank 65"),
        (RepeatInterleaveOp::infer(&x, &ints(&[2]), 1), "2 counts"),
        (IndexSelectOp::infer(&highest, ints(&[-1, 1]), 0), "rank 65"),
        (GatherOp::infer(&x, ints(&[-1, 4]), 0), "axis 1"),
        (IndexCopyOp::infer(&x, ints(&[-1]), data(&[4, 2]), 0), "`source`"),
    ] {
        let error = inferred.unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains(mention), "{error:?}");
    }
}

#[test]
fn an_extent_that_no_tensor_can_have_is_no_panic() -> Result<()> {
    let vast = Meta::new([usize::MAX], DType::F32);
    assert_eq!(SliceOp::infer(&vast, 0, Some(0i64), Some(5i64), 1)?.to_signed(), [5]);
    assert_eq!(SelectOp::infer(&vast, 0, i64::MIN)?.rank(), 0);
    Ok(())
}
