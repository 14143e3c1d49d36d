//! The runner that times axten on a device: `time-device DEVICE CALLS LOCK`.
//!
//! A sample is `CALLS` allocating calls and one wait, so the device is kept busy and the wait is
//! shared among them. Several runners can make inputs and check results at once, since each uses the
//! device only while it holds the file `LOCK`.

#![forbid(unsafe_code)]

use std::env;
use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use axten::{Device, Tensor};
use axten_bench_harness::{Case, median_micros, serve};
use axten_benches::{Arguments, call, input, verify};

fn main() -> Result<()> {
    let [device, calls, lock] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: time-device DEVICE CALLS LOCK");
    };
    let (device, calls, lock) = (device.parse()?, calls.parse()?, File::create(lock)?);
    serve(env!("CARGO_PKG_VERSION"), |case, budget| {
        let x = input(case)?;
        lock.lock()?;
        let (y, micros) = measure(case, &x.to_device(&device)?, calls, budget).with_context(|| case.to_string())?;
        lock.unlock()?;
        verify(case, &x, &y).with_context(|| case.to_string())?;
        Ok(Some(micros))
    })
}

/// The result, on the host, and the time of a call.
fn measure(case: &Case, x: &Arguments, calls: u32, budget: Duration) -> Result<(Tensor, f64)> {
    let (y, device) = (call(case, x)?.to_device(&Device::cpu()?)?, x.tensors[0].device());
    let start = Instant::now();
    call(case, x).and_then(|_| device.synchronize())?;
    // A slow call hides the wait by itself.
    let calls = if start.elapsed() > budget { 1 } else { calls };
    let mut outcome = Ok(());
    let micros = median_micros(budget, || {
        if outcome.is_ok() {
            outcome = (0..calls).try_for_each(|_| call(case, x).map(drop)).and_then(|()| device.synchronize());
        }
    });
    outcome?;
    Ok((y, micros / f64::from(calls)))
}
