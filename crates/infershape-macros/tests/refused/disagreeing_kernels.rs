use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Meta, Result, TensorMut, TensorRef};

#[op]
fn scale(x: &Meta, _factor: f32) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = scale)]
fn wrong_type(_x: &TensorRef<'_>, _factor: i64, _out: TensorMut<'_>) {}

#[kernel(op = scale)]
fn wrong_name(_input: &TensorRef<'_>, _factor: f32, _out: TensorMut<'_>) {}

#[kernel(op = scale)]
fn optional(_x: Option<&TensorRef<'_>>, _factor: f32, _out: TensorMut<'_>) {}

#[kernel(op = scale)]
fn writes_an_input(_x: TensorMut<'_>, _factor: f32, _out: TensorMut<'_>) {}

#[kernel(op = scale)]
fn extra_output(_x: &TensorRef<'_>, _factor: f32, _out: TensorMut<'_>, _more: TensorMut<'_>) {}

#[kernel(op = scale)]
fn lacks_an_attribute(_x: &TensorRef<'_>, _out: TensorMut<'_>) {}

#[kernel(op = scale)]
fn lacks_the_output(_x: &TensorRef<'_>, _factor: f32) {}

#[kernel(op = scale)]
fn wrong_width(_x: &TensorRef<'_>, _factor: f64, _out: TensorMut<'_>) {}

fn main() {}
