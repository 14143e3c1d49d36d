//! The runner that times the floor: a case's bare memory traffic, on one thread or on all.
//!
//! Nothing is allocated while the clock runs. Each thread stays on one core and has its own share of
//! a warm buffer. A pass starts and ends on the first thread, as any call must, by the cheapest means
//! there is: the others spin on a counter.

use std::hint::black_box;
use std::iter::zip;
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

/// A counter on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

/// The time for `cores` to pass over `buffer` together.
fn time(traffic: Traffic, buffer: &mut [u8], cores: &[CoreId], budget: Duration) -> f64 {
    const STOP: usize = usize::MAX;
    let share = buffer.len().div_ceil(cores.len()).next_multiple_of(CACHE_LINE);
    let mut shares = zip(cores, buffer.chunks_mut(share));
    let helpers = shares.len() - 1;
    let (started, finished) = (&Counter::default(), &Counter::default());
    let help = move |share: &mut [u8]| {
        let mut done = 0;
        loop {
            match started.0.load(Ordering::Acquire) {
                STOP => return,
                passes if passes == done => {}
                passes => {
                    pass(traffic, share);
                    done = passes;
                    finished.0.fetch_add(1, Ordering::Release);
                }
            }
        }
    };
    let lead = move |share: &mut [u8]| {
        let mut passes = 0;
        let micros = median_micros(budget, || {
            passes += 1;
            started.0.store(passes, Ordering::Release);
            pass(traffic, share);
            while finished.0.load(Ordering::Acquire) < passes * helpers {}
        });
        started.0.store(STOP, Ordering::Release);
        micros
    };
    let (&first, own) = shares.next().expect("a case has traffic");
    thread::scope(|scope| {
        for (&core, share) in shares {
            scope.spawn(move || on_core(core, || help(share)));
        }
        scope.spawn(move || on_core(first, || lead(own))).join().expect("the timing thread panicked")
    })
}

/// Unbound, two spinning threads can land on one core.
fn on_core<R>(core: CoreId, work: impl FnOnce() -> R) -> R {
    core_affinity::set_for_current(core);
    work()
}

fn pass(traffic: Traffic, share: &mut [u8]) {
    match traffic {
        Traffic::Write(_) => black_box(share).fill(FILL),
        Traffic::Read(_) => _ = black_box(memchr::memchr(!FILL, black_box(share))),
    }
}
