//! The runner that times the floor: a case's bare memory traffic, on one thread or on all.
//!
//! Nothing is allocated or handed from thread to thread while the clock runs. Each thread stays on
//! one core and passes over its own share of a warm buffer again and again.

use std::hint::black_box;
use std::iter::zip;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{Traffic, median_micros, serve};
use core_affinity::CoreId;
use memmap2::MmapMut;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Not zero, which some processors have a shortcut for writing.
const FILL: u8 = 0x5a;

fn main() -> Result<()> {
    let mut cores = core_affinity::get_core_ids().context("listing the cores")?;
    cores.truncate(thread::available_parallelism()?.get());
    serve("", |case, budget| {
        let traffic = case.traffic();
        // With room to start and end on the edge of a huge page.
        let mut map = MmapMut::map_anon(traffic.bytes() + 2 * HUGE_PAGE)?;
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage)?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        let buffer = &mut map[start..][..traffic.bytes()];
        buffer.fill(FILL);

        let one = time(traffic, buffer, &cores[..1], budget / 2);
        let all = time(traffic, buffer, &cores, budget / 2);
        Ok(Some(one.min(all)))
    })
}

/// The time that the slowest of `cores` takes for its share of `buffer`, while all are at work.
fn time(traffic: Traffic, buffer: &mut [u8], cores: &[CoreId], budget: Duration) -> f64 {
    let share = buffer.len().div_ceil(cores.len()).next_multiple_of(CACHE_LINE);
    let shares = buffer.chunks_mut(share);
    let ready = Barrier::new(shares.len());
    let timing = AtomicUsize::new(shares.len());
    let work = |core, share: &mut [u8]| {
        // Two threads on one core would each seem to have all of the memory's bandwidth.
        core_affinity::set_for_current(core);
        ready.wait();
        let micros = median_micros(budget, || pass(traffic, share));
        // So would the last to finish, if the others stopped.
        timing.fetch_sub(1, Ordering::Relaxed);
        while timing.load(Ordering::Relaxed) > 0 {
            pass(traffic, share);
        }
        micros
    };
    thread::scope(|scope| {
        let threads: Vec<_> = zip(cores, shares).map(|(&core, share)| scope.spawn(move || work(core, share))).collect();
        let times = threads.into_iter().map(|thread| thread.join().expect("a thread panicked"));
        times.fold(0.0, f64::max)
    })
}

fn pass(traffic: Traffic, share: &mut [u8]) {
    match traffic {
        Traffic::Write(_) => black_box(share).fill(FILL),
        Traffic::Read(_) => _ = black_box(memchr::memchr(!FILL, black_box(share))),
    }
}
