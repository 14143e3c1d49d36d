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
        let mut order: Vec<_> = (0..operand.shape.len()).collect();
        order.sort_by_key(|&axis| -operand.strides[axis]);
        let shape: Vec<_> = order.iter().map(|&axis| operand.shape[axis]).collect();
        let mut back: Vec<_> = (0..order.len()).collect();
        back.sort_by_key(|&depth| order[depth]);
        let stored = Tensor::from_raw_buffer(bytes, operand.dtype.to_string().parse()?, &shape, &Device::Cpu)?;
        inputs.push(stored.permute(back)?);
    }
    let (x, to): (_, DType) = (&inputs[0], case.output_dtype().to_string().parse()?);
    let call: &dyn Fn() -> candle_core::Result<Tensor> = match &case.op {
        Op::Tile { repeats } => &|| x.repeat(repeats.as_slice()),
        Op::Permute { axes } => &|| x.permute(axes.as_slice()),
        Op::Flip { axes } => &|| x.flip(axes),
        Op::Cat { axis, .. } => &|| Tensor::cat(&inputs, *axis),
        Op::IndexSelect(Indexed { axis, .. }) => &|| x.index_select(&inputs[1], *axis),
        Op::Cast { .. } => &|| x.to_dtype(to),
        Op::Add(_) => &|| x.broadcast_add(&inputs[1]),
        Op::Mul(_) => &|| x.broadcast_mul(&inputs[1]),
        Op::Exp => &|| x.exp(),
        Op::Tanh => &|| x.tanh(),
        Op::Sin => &|| x.sin(),
        Op::Sigmoid => &|| candle_nn::ops::sigmoid(x),
        Op::Softmax { axis } if *axis + 1 == x.rank() => &|| candle_nn::ops::softmax_last_dim(&x.contiguous()?),
        Op::Softmax { axis } => &|| candle_nn::ops::softmax(x, *axis),
        Op::Sum(over) => &|| x.sum(&over.axes[..]),
        Op::Mean(over) => &|| x.mean(&over.axes[..]),
        Op::Max(over) if over.axes.len() == 1 => &|| x.max(over.axes[0]),
        Op::Argmax { axis } => &|| x.argmax(*axis),
        Op::Matmul { .. } => &|| x.matmul(&inputs[1]),
        _ => return Ok(None),
    };
    let call = || call()?.contiguous();

    // Its indices are `u32`.
    let (y, mut output) = (call()?.to_dtype(to)?, Vec::new());
    y.write_bytes(&mut output)?;
    match check(case, &input, y.dims(), &output) {
        // It adds in the input's dtype, term by term, and a sum that is too far off does not compete.
        Err(_) if matches!(case.op, Op::Sum(_) | Op::Mean(_)) => return Ok(None),
        checked => checked?,
    }
    drop((y, output));
    Ok(Some(median_micros(budget, call)))
}
