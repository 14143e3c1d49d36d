//! A user's program, which fails if a backend, an op or a kernel has not registered.
//!
//! Its imports come from its crate root, which is `facade.rs` or `single.rs`.

use super::*;

/// Adds a number to every element.
#[op]
fn shift(x: &Meta, _by: f32) -> Result<Meta> {
    Ok(x.clone())
}

#[kernel(op = shift, backend = "cpu", dtypes = [f32])]
fn shift_on_cpu(x: &TensorRef<'_>, by: f32, mut out: TensorMut<'_>) -> Result<()> {
    out.copy_from(x)?;
    for value in out.as_mut_slice::<f32>()? {
        *value += by;
    }
    Ok(())
}

fn by_name(op: &str, x: &Tensor, attrs: Attrs) -> Result<Vec<f32>> {
    Op::find(op)?.call(&[x], &attrs)?[0].downcast_ref::<Tensor>()?.to_vec()
}

pub fn main() -> Result<()> {
    assert_eq!(Device::open("cpu", 0)?.name(), "cpu");
    let x = Tensor::from_vec(vec![1.0f32, 2.0], [2])?;

    let tiled = x.tile([2])?;
    assert_eq!(tiled.to_vec::<f32>()?, [1.0, 2.0, 1.0, 2.0]);
    assert_eq!(by_name("tile", &x, Attrs::new().with("repeats", vec![2i64]))?, [1.0, 2.0, 1.0, 2.0]);

    // This needs the kernel of `sum`, from a crate that the program never names.
    assert_eq!(tiled.tile_grad([2], [2])?.to_vec::<f32>()?, [2.0, 4.0]);

    assert_eq!(shift(&x, 0.5)?.to_vec::<f32>()?, [1.5, 2.5]);
    assert_eq!(by_name("shift", &x, Attrs::new().with("by", 0.5))?, [1.5, 2.5]);

    println!("the backend, the built-in ops and the program's own op are all registered");
    Ok(())
}
