//! candle, whose name for tile is `repeat`.

use std::time::Duration;

use anyhow::Result;
use axten_bench_harness::{Case, Indexed, Op, check, median_micros};
use candle_core::{DType, Device, Tensor};

/// The time of `case` in microseconds, if candle has its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    let input = case.random_input();
    let mut inputs = Vec::new();
    for (operand, bytes) in case.split_input(&input) {
        inputs.push(Tensor::from_raw_buffer(bytes, operand.dtype.to_string().parse()?, &operand.shape, &Device::Cpu)?);
    }
    let (x, to): (_, DType) = (&inputs[0], case.output_dtype().to_string().parse()?);
    let call: &dyn Fn() -> candle_core::Result<Tensor> = match &case.op {
        Op::Tile { repeats } => &|| x.repeat(repeats.as_slice()),
        Op::Permute { axes } => &|| x.permute(axes.as_slice()),
        Op::Flip { axes } => &|| x.flip(axes),
        Op::Cat { axis, .. } => &|| Tensor::cat(&inputs, *axis),
        Op::IndexSelect(Indexed { axis, .. }) => &|| x.index_select(&inputs[1], *axis),
        Op::Cast { .. } => &|| x.to_dtype(to),
        _ => return Ok(None),
    };
    let call = || call()?.contiguous();

    let (y, mut output) = (call()?, Vec::new());
    y.write_bytes(&mut output)?;
    check(case, &input, y.dims(), &output)?;
    drop((y, output));
    Ok(Some(median_micros(budget, call)))
}
