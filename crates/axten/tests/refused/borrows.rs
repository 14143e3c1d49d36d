use axten::Result;
use axten::prelude::*;

fn outlives_its_tensor() -> Result<f32> {
    let a = {
        let x = Tensor::zeros([2], DType::F32)?;
        x.accessor::<f32, 1>()?
    };
    Ok(a[0])
}

fn packed_outlives_its_tensor(x: Tensor) -> Result<f32> {
    let a = x.packed_accessor32::<f32, 1>()?;
    drop(x);
    Ok(a[0])
}

fn two_mutable_ones(mut x: Tensor) -> Result<()> {
    let mut a = x.accessor_mut::<f32, 1>()?;
    let mut b = x.accessor_mut::<f32, 1>()?;
    a[0] = b[0];
    b[0] = 1.0;
    Ok(())
}

fn the_whole_beside_its_parts(mut a: AccessorMut<f32, 1>) -> Result<()> {
    let (mut left, _) = a.reborrow().split_at(0, 1)?;
    a[0] = 1.0;
    left[0] = 2.0;
    Ok(())
}

fn main() {}
