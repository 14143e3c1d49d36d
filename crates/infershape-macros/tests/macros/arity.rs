//! The constant count of tensor inputs.

use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Arity, DType, Device, Meta, Result, Tensor, TensorMut, TensorRef};

type Described<'a> = &'a Meta;
type Given<'a> = &'a TensorRef<'a>;

#[op]
fn pair(_flag: bool, a: Described<'_>, _scale: f32, b: &axten_tensor_core::Meta) -> Result<(Meta, Meta)> {
    Ok((b.clone(), a.clone()))
}

#[kernel(op = pair)]
fn swap(
    mut first: TensorMut<'_>,
    b: Given<'_>,
    _device: &Device,
    _scale: f32,
    mut second: TensorMut<'_>,
    a: &axten_tensor_core::TensorRef<'_>,
    _flag: bool,
) -> Result<()> {
    first.copy_from(b)?;
    second.copy_from(a)
}

#[op]
fn blank(len: usize) -> Result<Meta> {
    Ok(Meta::new([len], DType::U8))
}

#[kernel(op = blank)]
fn leave(_out: TensorMut<'_>, _len: usize) {}

#[op]
fn varied(x: &Meta, _rest: &[Meta], _bias: Option<&Meta>) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = varied)]
fn ignore(_bias: Option<Given<'_>>, _rest: Vec<Given<'_>>, _x: Given<'_>, _out: TensorMut<'_>) {}

#[test]
fn only_tensor_inputs_count() {
    let _: ([u8; PairOp::INPUTS], [u8; SwapKernel::INPUTS]) = ([0; 2], [0; 2]);
    let _: ([u8; BlankOp::INPUTS], [u8; LeaveKernel::INPUTS]) = ([], []);
    assert_eq!([VariedOp::ARITY, IgnoreKernel::ARITY], [Arity { tensors: 1, optional: 1, lists: 1, values: 0 }; 2]);
}

#[test]
fn parameters_reach_the_kernel_in_any_order() -> Result<()> {
    let (a, b) = (Tensor::scalar(1)?, Tensor::scalar(2.0)?);
    assert_eq!(pair(true, &a, 1.0, &b)?, (b, a));
    Ok(())
}

#[test]
fn what_a_kernel_leaves_is_zero() -> Result<()> {
    let mut out = Tensor::ones([2], DType::U8)?;
    blank_into(2, out.view_mut()?)?;
    assert_eq!([out.as_bytes()?, blank(2)?.as_bytes()?], [[0, 0]; 2]);
    Ok(())
}
