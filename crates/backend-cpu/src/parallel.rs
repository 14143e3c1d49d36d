//! The parallel loop, on the caller's rayon pool.
//!
//! A hand-off to rayon takes some ten microseconds, and far longer on a busy pool. So the caller
//! starts at once, and helpers join it if and when they arrive; it never waits for one that has not
//! begun. A helper then lingers briefly, since one call is usually followed by another.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use arrayvec::ArrayVec;

/// The least work for each thread, in bytes. Below it, sharing costs more than it saves.
const BYTES_PER_THREAD: usize = 56 << 10;

/// Work that pays for waking a sleeping thread, even if no other call follows.
const WORTH_A_WAKE: usize = 1 << 20;

/// A thread claims at least this much at a time, so that claims are cheap beside the work.
const BYTES_PER_CLAIM: usize = 256 << 10;

/// A share up to this size is likely to be in its thread's cache. Dragging it from there takes
/// longer than waiting, so others leave it alone once half is claimed.
const CACHED_SHARE: usize = 12 << 20;

/// How many claims a thread's share is cut into at most, so that a late helper still finds work.
const CLAIMS_PER_THREAD: usize = 16;

/// How long an idle helper waits for the next call: a few times what it costs to wake another.
const LINGER: Duration = Duration::from_micros(100);

/// After this a helper goes back to the pool between calls, so that the pool's other work gets its turn.
const SHIFT: Duration = Duration::from_millis(10);

const MOST_THREADS: usize = 64;

/// Calls `body` with ranges that together cover `0..len` once, on as many threads as the work merits.
///
/// `bytes` is the work in all, as the bytes that could be written in that time. Little work runs on
/// this thread with no allocation, as does a call from within `body`. A panic in `body` reaches the caller.
///
/// ```
/// use std::sync::atomic::{AtomicUsize, Ordering};
///
/// let total = AtomicUsize::new(0);
/// axten_backend_cpu::parallel::for_each_range(1000, 8 << 20, |range| {
///     total.fetch_add(range.sum(), Ordering::Relaxed);
/// });
/// assert_eq!(total.into_inner(), 499_500);
/// ```
#[inline]
pub fn for_each_range(len: usize, bytes: usize, body: impl Fn(Range<usize>) + Sync) {
    if !(len > 1 && may_use_threads(bytes) && CALLER.try_with(|caller| caller.share(len, bytes, &body)) == Ok(true))
        && len > 0
    {
        body(0..len);
    }
}

/// Whether [`for_each_range`] would consider threads for this much work.
#[inline]
pub fn may_use_threads(bytes: usize) -> bool {
    bytes >= 2 * BYTES_PER_THREAD
}

/// The most threads that [`for_each_range`] would use for this much work.
#[inline]
pub fn threads_for(bytes: usize) -> usize {
    if may_use_threads(bytes) {
        rayon::current_num_threads().min(bytes / BYTES_PER_THREAD).min(MOST_THREADS)
    } else {
        1
    }
}

thread_local! {
    static CALLER: Caller = Caller { board: Arc::default(), last_call: Cell::new(None) };
    /// Whether this thread is inside a loop's body.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

/// Each calling thread has helpers of its own, so they always come from that thread's pool.
struct Caller {
    board: Arc<Board>,
    last_call: Cell<Option<Instant>>,
}

impl Caller {
    /// Runs the loop with helpers, or returns false without running it.
    fn share(&self, len: usize, bytes: usize, body: &(dyn Fn(Range<usize>) + Sync)) -> bool {
        if BUSY.get() {
            return false;
        }
        let threads = threads_for(bytes).min(len);
        if threads < 2 || !self.recruit(threads - 1, bytes) {
            return false;
        }
        let claims = (bytes / threads / BYTES_PER_CLAIM).clamp(1, CLAIMS_PER_THREAD) * threads;
        let mut job = Job {
            body,
            len,
            step: len.div_ceil(claims),
            is_cached: bytes / threads <= CACHED_SHARE,
            shares: ArrayVec::new(),
            panic: Mutex::new(None),
        };
        job.shares.extend((0..threads).map(|thread| Share(AtomicUsize::new(share_start(len, threads, thread)))));
        self.board.offer(&job);
        if let Some(panic) = job.panic.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            resume_unwind(panic);
        }
        true
    }

    /// Asks the pool for the helpers that are missing, if that pays. Returns whether any may come.
    fn recruit(&self, wanted: usize, bytes: usize) -> bool {
        let present = self.board.helpers.0.load(Relaxed);
        if present >= wanted {
            return true;
        }
        let now = Instant::now();
        let in_a_burst = self.last_call.replace(Some(now)).is_some_and(|last| now - last < LINGER);
        if bytes < WORTH_A_WAKE && !in_a_burst {
            return present > 0;
        }
        self.board.helpers.0.fetch_add(wanted - present, Relaxed);
        let caller = rayon::current_thread_index();
        for _ in present..wanted {
            let board = Arc::clone(&self.board);
            rayon::spawn(move || {
                // A pool thread may later find its own request still in its queue.
                if rayon::current_thread_index() != caller {
                    board.help();
                }
                board.helpers.0.fetch_sub(1, Relaxed);
            });
        }
        true
    }
}

/// Where one caller offers its loops.
#[derive(Default)]
#[repr(align(128))]
struct Board {
    /// The loop's number in the high half, then [`OPEN`], then the number of helpers inside it.
    state: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    /// Helpers that were asked for and have not left. Counting queued ones bounds a busy pool's queue.
    helpers: Share,
}

const OPEN: u64 = 1 << 31;
const INSIDE: u64 = OPEN - 1;
const NEXT_LOOP: u64 = 1 << 32;

impl Board {
    /// Works on `job` with whoever joins, and returns when all of it is done and all have left.
    fn offer(&self, job: &Job<'_>) {
        self.job.store(std::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.state.fetch_add(NEXT_LOOP | OPEN, Release);
        job.work(0);
        let mut state = self.state.fetch_sub(OPEN, AcqRel);
        let mut spins = 0;
        while state & INSIDE != 0 {
            pause(&mut spins);
            state = self.state.load(Acquire);
        }
    }

    fn help(&self) {
        let start = Instant::now();
        let (mut idle_since, mut done, mut spins) = (start, None, 0);
        loop {
            let state = self.state.load(Relaxed);
            if state & OPEN == 0 || done == Some(state / NEXT_LOOP) {
                if pause(&mut spins) && idle_since.elapsed() > LINGER {
                    return;
                }
            } else if self.state.compare_exchange_weak(state, state + 1, Acquire, Relaxed).is_ok() {
                // SAFETY: the loop was open, and its caller keeps the job alive until all have left.
                unsafe { &*self.job.load(Relaxed) }.work((state & INSIDE) as usize + 1);
                self.state.fetch_sub(1, Release);
                (idle_since, done, spins) = (Instant::now(), Some(state / NEXT_LOOP), 0);
                if idle_since - start > SHIFT {
                    return;
                }
            }
        }
    }
}

/// Spins, and now and then yields to the thread that is awaited, in case it shares this core.
fn pause(spins: &mut u32) -> bool {
    *spins = spins.wrapping_add(1);
    let yields = spins.is_multiple_of(256);
    if yields {
        std::thread::yield_now()
    } else {
        std::hint::spin_loop()
    }
    yields
}

/// One loop. Each thread starts on a share of its own, so that repeated calls find their data in
/// the same core's cache, and goes on to what is left of the others'.
struct Job<'a> {
    body: &'a (dyn Fn(Range<usize>) + Sync),
    len: usize,
    step: usize,
    is_cached: bool,
    /// The next index of each share.
    shares: ArrayVec<Share, MOST_THREADS>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A counter on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicUsize);

fn share_start(len: usize, threads: usize, thread: usize) -> usize {
    len / threads * thread + (len % threads).min(thread)
}

impl Job<'_> {
    /// It never unwinds, since the caller must stay until its helpers have left.
    fn work(&self, first: usize) {
        let threads = self.shares.len();
        let was_busy = BUSY.replace(true);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            for thread in (first..first + threads).map(|thread| thread % threads) {
                let [start, end] = [thread, thread + 1].map(|thread| share_start(self.len, threads, thread));
                // Whoever claims from a share's first half goes on to its end, so none is left undone.
                if self.is_cached
                    && thread != first % threads
                    && self.shares[thread].0.load(Relaxed) > start.midpoint(end)
                {
                    continue;
                }
                let advance = |at: usize| (at < end).then(|| at + self.step.min(end - at));
                while let Ok(at) = self.shares[thread].0.fetch_update(Relaxed, Relaxed, advance) {
                    (self.body)(at..at + self.step.min(end - at));
                }
            }
        }));
        BUSY.set(was_busy);
        if let Err(panic) = outcome {
            // A second panic is leaked, since dropping it could unwind.
            std::mem::forget(self.panic.lock().unwrap_or_else(PoisonError::into_inner).replace(panic));
        }
    }
}
