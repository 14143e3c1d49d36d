//! A user's own reducer on the CPU's loop.

use axten_backend_cpu::reduce::{Reducer, reduce};
use axten_tensor_core::{AsTensor, DType, Result, Tensor};
use proptest::prelude::*;

use crate::cases::{cases, config};

/// The first position of the largest element, or -1 for none.
struct Argmax;

impl Reducer for Argmax {
    type In = i32;
    type Acc = (i32, i64);
    type Out = i64;
    const POSITIONS: bool = true;

    fn empty(&self) -> (i32, i64) {
        (0, -1)
    }

    fn lift(&self, value: i32) -> (i32, i64) {
        (value, 0)
    }

    fn combine(&self, a: (i32, i64), b: (i32, i64)) -> (i32, i64) {
        if (b.0, a.1) > (a.0, b.1) { b } else { a }
    }

    fn finish(&self, (_, position): (i32, i64)) -> i64 {
        position
    }

    fn shift(&self, (value, position): (i32, i64), by: usize) -> (i32, i64) {
        (value, position + by as i64)
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn positions_are_row_major_and_ties_go_to_the_first(case in cases(), few_values: bool) {
        let x = match few_values {
            true => case.input(DType::U8, |noise| noise * 20.0)?,
            false => case.input(DType::I32, |noise| noise * 1e6)?,
        };
        let expected = case.reference(&x, |values: &[i32]| {
            let largest = values.iter().max();
            values.iter().position(|value| Some(value) == largest).map_or(-1, |position| position as i64)
        })?;
        let found = case.written(DType::I64, |out| {
            case.level.scope(|| reduce(&Argmax, x.as_tensor(), Some(&case.axes()), out.into_write_only()))
        })?;
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn a_destination_of_the_wrong_shape_is_refused_untouched() -> Result<()> {
    let x = Tensor::zeros([2, 3], DType::I32)?;
    for shape in [&[2][..], &[], &[3, 1], &[1, 1, 3]] {
        let mut out = Tensor::ones(shape, DType::I64)?;
        let error = reduce(&Argmax, x.as_tensor(), Some(&[0]), out.view_mut()?.into_write_only()).unwrap_err();
        assert!(error.to_string().contains(&format!("the destination has shape {shape:?}")), "{error}");
        assert_eq!(out, Tensor::ones(shape, DType::I64)?);
    }
    Ok(())
}

/// Claims to carry the bits of other dtypes in a `bool`.
struct Punning(DType, DType);

impl Reducer for Punning {
    type In = bool;
    type Acc = u8;
    type Out = u8;

    fn dtypes(&self) -> (DType, DType) {
        (self.0, self.1)
    }

    fn empty(&self) -> u8 {
        0
    }

    fn lift(&self, value: bool) -> u8 {
        u8::from(value) * 200
    }

    fn combine(&self, a: u8, b: u8) -> u8 {
        a | b
    }

    fn finish(&self, total: u8) -> u8 {
        total
    }
}

#[test]
fn bits_are_taken_only_as_a_dtype_that_holds_them() -> Result<()> {
    let (x, mut out) = (Tensor::full([3], 2, DType::U8)?, Tensor::zeros([], DType::I32)?);
    let mut run =
        |input, output| reduce(&Punning(input, output), x.as_tensor(), None, out.view_mut()?.into_write_only());
    for (input, output) in [(DType::U8, DType::U8), (DType::Bool, DType::Bool), (DType::Bool, DType::I16)] {
        assert!(run(input, output).unwrap_err().to_string().contains("cannot hold them"));
    }
    run(DType::Bool, DType::I8)?;
    assert_eq!(out.item::<i32>()?, -56);
    Ok(())
}
