//! The runner that times axten on a device: `time-device DEVICE CALLS`.
//!
//! A sample is `CALLS` allocating calls and one wait, so the device is kept busy and the wait is
//! shared among them.

#![forbid(unsafe_code)]

use std::env;
use std::time::Duration;

use anyhow::{Result, bail};
use axten::{Device, ErrorKind};
use axten_bench_harness::{Case, median_micros, serve};
use axten_benches::{call, input_on, is_registered, verify};

fn main() -> Result<()> {
    let [device, calls] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("usage: time-device DEVICE CALLS");
    };
    let (device, calls) = (device.parse()?, calls.parse()?);
    serve(env!("CARGO_PKG_VERSION"), |case, budget| measure(case, &device, calls, budget))
}

fn measure(case: &Case, device: &Device, calls: u32, budget: Duration) -> Result<Option<f64>> {
    if !is_registered(case) {
        return Ok(None);
    }
    let x = input_on(case, device)?;
    match call(case, &x) {
        Err(error) if error.kind() == ErrorKind::Registry => return Ok(None),
        y => verify(case, &x, &y?)?,
    }
    let mut outcome = Ok(());
    let micros = median_micros(budget, || {
        if outcome.is_ok() {
            outcome = (0..calls).try_for_each(|_| call(case, &x).map(drop)).and_then(|()| device.synchronize());
        }
    });
    outcome?;
    Ok(Some(micros / f64::from(calls)))
}
