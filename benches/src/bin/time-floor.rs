//! The runner that times the floor: a case's bare memory traffic, on one thread or on all.
//!
//! Nothing is allocated while the clock runs. Each thread stays on one core and has its own share of
//! warm buffers. A pass starts and ends on the first thread, as any call must, by the cheapest means
//! there is: the others spin on a counter.

use std::hint::black_box;
use std::iter::{repeat_with, zip};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use axten_bench_harness::{median_micros, serve};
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
        let (read, written) = case.traffic().read_and_written();
        let (mut source, mut destination) = (map(read)?, map(written)?);
        let (source, destination) = (warm(&mut source, read), warm(&mut destination, written));
        let one = time(source, destination, &cores[..1], budget / 2);
        let all = time(source, destination, &cores, budget / 2);
        Ok(Some(one.min(all)))
    })
}

/// Memory with room for `bytes` to start and end on the edge of a huge page.
fn map(bytes: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(bytes + 2 * HUGE_PAGE)?;
    #[cfg(target_os = "linux")]
    map.advise(memmap2::Advice::HugePage)?;
    Ok(map)
}

fn warm(map: &mut MmapMut, bytes: usize) -> &mut [u8] {
    let start = map.as_ptr().align_offset(HUGE_PAGE);
    let buffer = &mut map[start..][..bytes];
    buffer.fill(FILL);
    buffer
}

/// What one thread reads, and what it writes.
type Share<'a> = (&'a [u8], &'a mut [u8]);

/// A counter on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

/// The time for `cores` to pass over the buffers together.
fn time(source: &[u8], destination: &mut [u8], cores: &[CoreId], budget: Duration) -> f64 {
    const STOP: usize = usize::MAX;
    let share = |len: usize| len.div_ceil(cores.len()).max(1).next_multiple_of(CACHE_LINE);
    let sources = source.chunks(share(source.len())).chain(repeat_with(Default::default));
    let destinations = destination.chunks_mut(share(destination.len())).chain(repeat_with(Default::default));
    let mut shares = zip(cores, zip(sources, destinations));
    let helpers = cores.len() - 1;
    let (started, finished) = (&Counter::default(), &Counter::default());
    let help = move |mut share: Share| {
        let mut done = 0;
        loop {
            match started.0.load(Ordering::Acquire) {
                STOP => return,
                passes if passes == done => {}
                passes => {
                    pass(&mut share);
                    done = passes;
                    finished.0.fetch_add(1, Ordering::Release);
                }
            }
        }
    };
    let lead = move |mut share: Share| {
        let mut passes = 0;
        let micros = median_micros(budget, || {
            passes += 1;
            started.0.store(passes, Ordering::Release);
            pass(&mut share);
            while finished.0.load(Ordering::Acquire) < passes * helpers {}
        });
        started.0.store(STOP, Ordering::Release);
        micros
    };
    let (&first, own) = shares.next().expect("there is a core");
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

fn pass(share: &mut Share) {
    let (source, destination) = black_box(share);
    let copied = source.len().min(destination.len());
    destination[..copied].copy_from_slice(&source[..copied]);
    destination[copied..].fill(FILL);
    black_box(memchr::memchr(!FILL, &source[copied..]));
}
