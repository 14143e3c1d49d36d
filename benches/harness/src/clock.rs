//! Timing a call.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// Calls are batched until a sample lasts this long, a thousand times the cost of reading the clock.
const MIN_SAMPLE: Duration = Duration::from_micros(50);

/// A call that is too slow for its budget still gets this many samples, so that the median can
/// shed two outliers.
const MIN_SAMPLES: usize = 5;

/// The median time of `call`, with the drop of its result, in microseconds.
///
/// The first quarter of `budget` warms caches, pools and threads, and is not counted.
pub fn median_micros<T>(budget: Duration, mut call: impl FnMut() -> T) -> f64 {
    let mut sample = |calls: u32| {
        let start = Instant::now();
        for _ in 0..calls {
            drop(black_box(call()));
        }
        start.elapsed()
    };

    let start = Instant::now();
    let mut calls = 1;
    while start.elapsed() < budget / 4 {
        if sample(calls) < MIN_SAMPLE {
            calls *= 2;
        }
    }

    let mut samples = Vec::new();
    while samples.len() < MIN_SAMPLES || start.elapsed() < budget {
        samples.push(sample(calls));
    }
    samples.sort_unstable();
    samples[samples.len() / 2].as_secs_f64() * 1e6 / f64::from(calls)
}
