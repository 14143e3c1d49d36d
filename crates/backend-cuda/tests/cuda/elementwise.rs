//! What the conformance suite leaves out: a user's expression, numbers, and forms in place.

use axten_backend_cuda::{Elementwise, Graph, elementwise};
use axten_ops_math::methods::*;
use axten_tensor_core::{DType, Result, Tensor};

use crate::gpu;

#[test]
fn an_expression_mixes_dtypes_layouts_and_numbers() -> Result<()> {
    static NORMALISE: Elementwise<3> = elementwise! { |pixel, mean, scale| "(pixel - mean) * scale" };
    let Some(gpu) = gpu() else { return Ok(()) };
    let image = Tensor::arange(5 * 16 * 3, DType::U8)?.reshape([5, 16, 3])?.permute([2, 0, 1])?;
    let mean = Tensor::from_vec(vec![1.0f32, 2.0, 3.0], [3, 1, 1])?;
    let expected = image.to_dtype(DType::F32)?.sub(&mean)?.mul(0.5)?.to_dtype(DType::F16)?;
    let (planes, mean) = (image.to_device(&gpu)?, mean.to_device(&gpu)?);
    for pixels in [planes.permute([1, 2, 0])?.contiguous()?.permute([2, 0, 1])?, planes] {
        let mut batch = Tensor::zeros_on([2, 3, 5, 16], DType::F16, &gpu)?;
        // SAFETY: the expression touches no memory.
        unsafe { NORMALISE.run((&pixels, &mean, 0.5), batch.view_mut()?.select(0, 1)?)? };
        assert_eq!(batch.select(0, 1)?.to_bytes()?, expected.to_bytes()?);
        assert!(batch.select(0, 0)?.to_bytes()?.iter().all(|&byte| byte == 0));
    }
    Ok(())
}

#[test]
fn numbers_and_forms_in_place_replay_in_a_graph() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    let mut x = Tensor::arange(1001, DType::F32)?.to_device(&gpu)?;
    x.add_in_place(0)?;
    let mut graph = Graph::capture(&gpu, || x.add_in_place(1.5))?;
    graph.launch()?;
    graph.launch()?;
    drop(graph);
    assert_eq!((2.0 - &x)?.to_vec::<f32>()?, (0..1001).map(|at| -1.0 - at as f32).collect::<Vec<_>>());
    Ok(())
}

#[test]
fn softmax_in_place_agrees_with_the_allocating_call() -> Result<()> {
    let Some(gpu) = gpu() else { return Ok(()) };
    for axis in 0..3 {
        let scores = Tensor::arange(3 * 4 * 70, DType::F32)?.sin()?.reshape([3, 4, 70])?;
        let mut x = scores.to_device(&gpu)?.permute([1, 0, 2])?;
        let expected = x.softmax(axis)?.to_vec::<f32>()?;
        x.softmax_in_place(axis)?;
        assert_eq!(x.to_vec::<f32>()?, expected);
    }
    Ok(())
}
