//! Softmax, against `f64`.

use axten_ops_math::methods::*;
use axten_tensor_core::{DType, Result, Tensor};
use fastrand::Rng;

use crate::fused::{any_shape, scrambled};

fn lines(x: &Tensor, axis: usize) -> Result<Vec<f64>> {
    x.transpose(axis, -1)?.to_dtype(DType::F64)?.to_vec()
}

#[test]
fn each_form_is_within_the_stated_error_for_any_layout() -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for draw in 0..300 {
        let (dtype, limit) =
            [(DType::F32, 2e-6), (DType::F32, 2e-6), (DType::BF16, 4e-3), (DType::F64, 1e-12)][rng.usize(..4)];
        let shape = any_shape(&mut rng, [40, 3000, 100_000][draw % 3] + draw);
        let (mut x, mut out) = (scrambled(&mut rng, &shape, &[dtype])?, scrambled(&mut rng, &shape, &[dtype])?);
        let axis = rng.usize(..shape.len());
        let mut exact = lines(&x, axis)?;
        for line in exact.chunks_mut(shape[axis]) {
            let total: f64 = line.iter().map(|value| value.exp()).sum();
            line.iter_mut().for_each(|value| *value = value.exp() / total);
        }
        let new = x.softmax(axis)?;
        x.softmax_into(axis, out.view_mut()?)?;
        x.softmax_in_place(axis)?;
        for found in [&new, &out, &x] {
            let errors = lines(found, axis)?.into_iter().zip(&exact).map(|(found, exact)| (found / exact - 1.0).abs());
            let worst = errors.max_by(f64::total_cmp).unwrap_or(0.0);
            assert!(worst <= limit, "off by {worst} along axis {axis} from {x:?} to {found:?}");
        }
    }
    Ok(())
}

#[test]
fn elements_far_below_the_largest_pass_through_the_denormals_to_zero() -> Result<()> {
    let mut values: Vec<_> = (0..600).map(|step| -0.25 * step as f32).collect();
    values.extend([-1e30, f32::NEG_INFINITY]);
    let total: f64 = values.iter().map(|&value| f64::from(value).exp()).sum();
    let line = Tensor::from_slice(&values, [values.len(), 1])?;
    for x in [line.broadcast_to([values.len(), 40])?.copy()?, line] {
        for (found, &value) in x.softmax(0)?.select(1, 0)?.to_vec::<f32>()?.into_iter().zip(&values) {
            let exact = (f64::from(value).exp() / total) as f32;
            let allowed = if exact == 0.0 { 0 } else { 32 };
            assert!(found.to_bits().abs_diff(exact.to_bits()) <= allowed, "{value} gives {found:e}, not {exact:e}");
        }
    }
    Ok(())
}

#[test]
fn bits_do_not_depend_on_threads() -> Result<()> {
    let x = Tensor::arange(300 * 700, DType::F32)?.sin()?.reshape([300, 700])?;
    for axis in [0, 1] {
        let on =
            |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| x.softmax(axis));
        assert!(on(1)? == on(3)?);
    }
    Ok(())
}
