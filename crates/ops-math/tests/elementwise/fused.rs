//! The loop itself, as a user calls it.

use axten_backend_cpu::map::map;
use axten_infershape_macros::{kernel, op};
use axten_tensor_core::{DType, ErrorKind, InPlace, Meta, Output, Result, Tensor, TensorRef};
use fastrand::Rng;

/// Small whole numbers of any dtype, with axes in any order and direction, and some with gaps.
pub fn scrambled(rng: &mut Rng, shape: &[usize], dtypes: &[DType]) -> Result<Tensor> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    if rng.u8(..3) == 0 {
        rng.shuffle(&mut order);
    }
    let steps: Vec<i64> = shape.iter().map(|_| [-1, 2, 1][rng.usize(..16).min(2)]).collect();
    let stored: Vec<_> = order.iter().map(|&axis| shape[axis] * steps[axis].unsigned_abs() as usize).collect();
    let mut bytes = vec![0u8; stored.iter().product()];
    rng.fill(&mut bytes);
    bytes.iter_mut().for_each(|byte| *byte %= 12);
    let x = Tensor::from_vec(bytes, stored)?.to_dtype(dtypes[rng.usize(..dtypes.len())])?;
    let back: Vec<_> = (0..shape.len()).filter_map(|axis| order.iter().position(|&at| at == axis)).collect();
    steps.iter().enumerate().try_fold(x.permute(back)?, |x, (axis, &step)| x.slice(axis, .., step))
}

/// Short and long axes in any order, with up to about `most` elements.
pub fn any_shape(rng: &mut Rng, most: usize) -> Vec<usize> {
    let mut room = most;
    let extent = |_| {
        let limit = [3, 9, 140, 700, most][rng.usize(..5)].min(room);
        let extent = rng.usize(1..=limit);
        room /= extent;
        extent
    };
    let mut shape: Vec<_> = (0..1 + most % 4).map(extent).collect();
    rng.shuffle(&mut shape);
    shape
}

#[test]
fn any_layouts_and_dtypes_give_what_packed_copies_do() -> Result<()> {
    const DTYPES: [DType; 7] = [DType::F32, DType::F32, DType::F32, DType::U8, DType::F16, DType::I64, DType::F64];
    let mut rng = Rng::with_seed(1);
    for draw in 0..600 {
        let shape = any_shape(&mut rng, [40, 3000, 150_000][draw % 3] + draw);
        let mut input = || {
            let own: Vec<_> = shape.iter().map(|&extent| if rng.u8(..4) == 0 { 1 } else { extent }).collect();
            scrambled(&mut rng, &own[usize::from(own[0] == 1)..], &DTYPES)
        };
        let (a, b, mut out) = (input()?, input()?, scrambled(&mut rng, &shape, &DTYPES)?);
        let values = |x: &Tensor| x.broadcast_to(&shape)?.to_dtype(DType::F32)?.to_vec::<f32>();
        let (left, right, old) = (values(&a)?, values(&b)?, values(&out)?);
        let kept = (draw % 2) as f32;
        let expected: Vec<_> = (0..old.len()).map(|at| left[at] * 13.0 + right[at] + old[at] * kept).collect();
        let case = format!("{a:?}, {b:?} into {out:?}");
        if draw % 2 == 0 {
            map((&a, &b), out.view_mut()?, |a: f32, b: f32| a * 13.0 + b)?;
        } else {
            let inputs = (&a, 13, &b, InPlace::of(&out));
            map(inputs, out.view_mut()?, |a: f32, scale: f32, b: f32, old: f32| a * scale + b + old)?;
        }
        assert!(values(&out)? == expected, "{case}");
    }
    Ok(())
}

#[test]
fn an_input_that_does_not_broadcast_leaves_the_output_alone() -> Result<()> {
    let mut out = Tensor::ones([3], DType::I32)?;
    for shape in [&[2][..], &[1, 1], &[2, 3]] {
        let error = map([&Tensor::zeros(shape, DType::I32)?], out.view_mut()?, |x: i32| x).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
        assert_eq!(out.to_vec::<i32>()?, [1; 3]);
    }
    Ok(())
}

#[op]
fn careless(x: &Meta) -> Result<Meta> {
    x.with_size(0, 4096usize)
}

#[kernel(op = careless, backend = "cpu")]
fn swallows_the_error(x: &TensorRef<'_>, out: Output<'_>) {
    assert!(map([x], out, |x: u8| x).is_err());
}

#[test]
fn a_kernel_that_ignores_a_failure_shows_no_stale_memory() -> Result<()> {
    drop(Tensor::full([4096], 7, DType::U8)?);
    assert_eq!(careless(Tensor::ones([2], DType::U8)?)?.to_vec::<u8>()?, [0; 4096]);
    Ok(())
}
