use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{Meta, Result};

#[op]
fn same(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[op(dispatch = y)]
fn unknown_dispatch(x: &Meta) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = same)]
fn lacks_dtypes<T>() {}

#[kernel(op = same)]
fn unknown_type(_x: String) {}

fn main() {}
