//! candle, whose name for tile is `repeat`.

use std::time::Duration;

use anyhow::Result;
use axten_bench_harness::{Case, Op, check, median_micros};
use candle_core::{Device, Tensor};

/// The time of `case` in microseconds, if candle has its op.
pub fn time(case: &Case, budget: Duration) -> Result<Option<f64>> {
    let Op::Tile { repeats } = &case.op else {
        return Ok(None);
    };
    let input = case.random_input();
    let dtype = case.dtype.to_string().parse()?;
    let x = Tensor::from_raw_buffer(&input, dtype, &case.shape, &Device::Cpu)?;
    let call = || x.repeat(repeats.as_slice())?.contiguous();

    let (y, mut output) = (call()?, Vec::new());
    y.write_bytes(&mut output)?;
    check(case, &input, y.dims(), &output)?;
    drop((y, output));
    Ok(Some(median_micros(budget, call)))
}
