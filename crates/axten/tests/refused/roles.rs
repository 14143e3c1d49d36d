use axten::Result;
use axten::prelude::*;

#[axten::op]
fn double(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[axten::kernel(op = double)]
fn writes_its_input(_x: AccessorMut<f32, 1>, _out: AccessorMut<f32, 1>) {}

#[axten::kernel(op = double)]
fn reads_its_output(_x: Accessor<f32, 1>, _out: Accessor<f32, 1>) {}

fn main() {}
