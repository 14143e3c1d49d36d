//! Accessors as kernels' parameters.

use axten_accessor::{
    Accessor, AccessorMut, IntoAccessor, PackedAccessor, PackedAccessor32, PackedAccessor64, PackedAccessorMut,
};
use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{DType, ErrorKind, Meta, Output, Result, Tensor, TensorRef};

use crate::counting;

#[op]
fn total(x: &Meta, _more: &[Meta], _bias: Option<&Meta>) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = total, backend = "cpu", dtypes = [i32])]
fn packed_total(
    x: PackedAccessor32<i32, 1>,
    more: Vec<PackedAccessor64<i32, 1>>,
    bias: Option<PackedAccessor<i32, 0, i16>>,
    mut out: PackedAccessorMut<i32, 1, i16>,
) {
    for i in 0..x.shape()[0] {
        out[i] += x[i] + more.iter().map(|term| term[i]).sum::<i32>() + bias.map_or(0, |bias| bias[[]]);
    }
}

#[test]
fn packed_inputs_lists_options_and_outputs() -> Result<()> {
    let x = counting([3], DType::I32)?;
    let mut y = total(&x, [&x, &x], Tensor::scalar(10)?)?;
    assert_eq!(y.to_vec::<i32>()?, [10, 13, 16]);
    total_into(&x, [&x], None, y.view_mut()?.flip([0])?)?;
    assert_eq!(y.to_vec::<i32>()?, [4, 2, 0]);
    Ok(())
}

#[test]
fn a_refused_input_or_index_type_leaves_the_destination() -> Result<()> {
    let (x, mut y) = (counting([2], DType::I32)?, Tensor::ones([2, 40_000], DType::I32)?);
    let error = total_into(&x, [&x.to_dtype(DType::U8)?], None, y.view_mut()?.select(1, 0)?).unwrap_err();
    assert_eq!(error.to_string(), "total: argument `more`: entry 0: expected dtype i32, but the tensor is u8");
    let error = total_into(&x, [&x], None, y.view_mut()?.select(1, 0)?).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Overflow);
    assert_eq!(y, Tensor::ones([2, 40_000], DType::I32)?);
    Ok(())
}

#[op]
fn like(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = like)]
fn expects_a_float_vector(_x: &TensorRef, _out: AccessorMut<f32, 1>) {}

#[test]
fn an_output_is_checked_before_it_is_zeroed() -> Result<()> {
    for (shape, dtype, kind) in [(&[2][..], DType::I32, ErrorKind::DType), (&[2, 2], DType::F32, ErrorKind::Shape)] {
        let (x, mut y) = (Tensor::ones(shape, dtype)?, Tensor::ones(shape, dtype)?);
        assert_eq!([like_into(&x, y.view_mut()?).unwrap_err().kind(), like(&x).unwrap_err().kind()], [kind; 2]);
        assert_eq!(y, x);
    }
    let far = Tensor::zeros_on([2], DType::F32, &crate::remote::device())?;
    assert_eq!(like(&far).unwrap_err().kind(), ErrorKind::Device);
    Ok(())
}

#[op]
fn copies(parts: &[Meta]) -> Result<Vec<Meta>> {
    Ok(parts.to_vec())
}

#[kernel(op = copies)]
fn copy_each(parts: Vec<TensorRef>, outs: Vec<AccessorMut<u8, 1>>) -> Result<()> {
    parts.iter().zip(outs).try_for_each(|(part, mut out)| out.copy_from(part.into_accessor()?))
}

#[test]
fn a_list_of_outputs_is_checked_before_any_is_zeroed() -> Result<()> {
    let (bytes, floats) = (counting([2], DType::U8)?, counting([2], DType::F32)?);
    assert_eq!(copies([&bytes, &bytes])?, [bytes.clone(), bytes.clone()]);
    let (mut a, mut b) = (bytes.copy()?, floats.copy()?);
    assert!(copies_into([&bytes, &floats], vec![a.view_mut()?, b.view_mut()?]).is_err());
    assert_eq!((a, b), (bytes, floats));
    Ok(())
}

#[op]
fn both(a: &Meta, b: &Meta) -> Result<(Meta, Meta)> {
    Ok((a.clone(), b.clone()))
}

#[kernel(op = both)]
fn expects_bytes(_a: &TensorRef, _b: &TensorRef, _first: AccessorMut<u8, 1>, _second: AccessorMut<u8, 1>) {}

#[test]
fn a_refused_second_output_leaves_the_first() -> Result<()> {
    let (bytes, floats) = (counting([2], DType::U8)?, counting([2], DType::F32)?);
    let (mut a, mut b) = (bytes.copy()?, floats.copy()?);
    assert_eq!(both_into(&bytes, &floats, (a.view_mut()?, b.view_mut()?)).unwrap_err().kind(), ErrorKind::DType);
    assert_eq!((a, b), (bytes, floats));
    Ok(())
}

#[op]
fn flipped(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = flipped)]
fn without_zeros(x: Accessor<u8, 1>, out: Output) -> Result<()> {
    // SAFETY: the loop writes every element.
    let out = unsafe { out.uninit()? }.into_packed_accessor::<u8, 1, i32>()?;
    x.iter().rev().zip(out.on_host()?).for_each(|(&value, out)| out.write(value));
    Ok(())
}

#[test]
fn a_kernel_can_skip_the_zeroing() -> Result<()> {
    assert_eq!(flipped(counting([3], DType::U8)?)?.to_vec::<u8>()?, [2, 1, 0]);
    Ok(())
}
