//! Moving each run straight to its place. Threads share boxes of the loops, and walk them.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axten_backend_cpu::{copy_by_plan, parallel};
use axten_tensor_core::{CopyAxis, CopyPlan};

use super::offsets::{List, Offsets, Owner};
use super::parts::Parts;
use super::task::{CACHE_LINE, FAR, NEAR, Place, Task};
use super::walk::{Walk, is_transposed};
use crate::index::lookup::Loop;

/// The least work of a box. Less costs more to find than it gains.
const LEAST_PART: usize = 64 << 10;

/// The boxes that each thread should have, so that they finish together.
const PARTS_PER_THREAD: usize = 4;

/// The least and the most bytes that a box keeps together on the dense side. Less would waste lines, and more gains
/// nothing from the processor's own prefetching.
const STRETCH: [usize; 2] = [4 * CACHE_LINE, 4 << 10];

/// The runs that a box has of each slice, if they are [transposed](is_transposed).
const ACROSS: usize = 16;

/// Each owner reads every index, which takes about as long as moving this many bytes.
const COST_OF_A_LOOK: usize = 16;

/// Returns whether all indices were in range.
///
/// # Safety
///
/// With indices in range the loops stay within their tensors, and nothing else reaches what they write.
pub(super) unsafe fn run(task: &Task, loops: &[Loop]) -> bool {
    let work = task.work(loops);
    if work <= LEAST_PART {
        // SAFETY: the caller's promises carry over.
        return unsafe { walk(task, loops, false, &mut [(task.origin, Owner::All)].into_iter()) };
    }
    let threads = parallel::threads_for(work);
    let (jobs, in_range) = (Jobs::new(task, loops, threads), AtomicBool::new(true));
    // A large copy is made first if it has more threads by itself. So it is if the runs are whole lines, which gain
    // nothing from being copied just before: it can then bypass the cache.
    let is_apart = task.run > CACHE_LINE || jobs.count() < threads;
    if task.original.is_some() && is_apart && task.table_span(loops) > 4 * FAR {
        // SAFETY: as above.
        unsafe {
            copy(task, loops, task.origin, 0..task.extent);
            return run(&Task { original: None, ..*task }, loops);
        }
    }
    parallel::for_each_range(jobs.count(), work, |numbers| {
        // SAFETY: as above, and each job is given out once.
        if !unsafe { jobs.run(numbers) } {
            in_range.store(false, Relaxed);
        }
    });
    in_range.into_inner()
}

/// Each job is one owner's share of one box. No two write the same byte.
pub(super) struct Jobs<'a> {
    task: &'a Task,
    parts: Parts<'a>,
    /// Writes along one loop can meet, so if there are too few lanes, threads share the indexed axis instead.
    pub owners: usize,
    /// Whether the table is too large to stay in the cores' own caches.
    is_cold: bool,
}

impl<'a> Jobs<'a> {
    pub fn new(task: &'a Task, loops: &'a [Loop], threads: usize) -> Self {
        let (mut parts, work) = (Parts::new(loops), task.work(loops));
        let stands_still = |each: &Loop| (each.table == 0).then_some(0);
        let [least, most] = STRETCH.map(|bytes| bytes.div_ceil(task.run));
        let lanes: usize = loops.iter().filter(|each| each.table != 0).map(|each| each.len).product();
        let stretch = match loops.last() {
            Some(each) if is_transposed(each) => ACROSS,
            _ if task.writes => (lanes / threads).clamp(least, most),
            _ => most,
        };
        parts.grow(stretch, &|_| Some(0));
        // It has whole lines of the table too, and all writes that can meet.
        parts.grow(least, &|each| Some(each.table.unsigned_abs()).filter(|stride| (1..CACHE_LINE).contains(stride)));
        if task.writes {
            parts.grow(usize::MAX, &stands_still);
        }
        // More indices use the same part of the table again, so they come before more lanes.
        let count = (work / (work / threads / PARTS_PER_THREAD).clamp(LEAST_PART, NEAR)).max(threads);
        let runs: usize = loops.iter().map(|each| each.len).product();
        parts.grow(runs / count, &|each| stands_still(each).or(Some(1)));
        parts.even_out(threads);

        // Short runs are no quicker for being shared while the table is small. A store of a byte or two is slow even
        // in the nearest cache, so theirs must be larger.
        let small = if task.run < size_of::<u32>() { NEAR / 2 } else { NEAR / 4 };
        let has_owners = task.writes && (task.run > CACHE_LINE || task.reach() > small);
        let owners = if has_owners { (threads / parts.count()).clamp(1, 2.max(task.run / COST_OF_A_LOOK)) } else { 1 };
        Self { task, parts, owners, is_cold: task.table_span(loops) > threads * 2 * NEAR }
    }

    pub fn count(&self) -> usize {
        self.parts.count() * self.owners
    }

    /// Returns whether the indices of these jobs were in range.
    ///
    /// # Safety
    ///
    /// As for [`run`], and no other thread has these jobs.
    pub unsafe fn run(&self, numbers: Range<usize>) -> bool {
        let Self { task, owners, is_cold, .. } = *self;
        // Owners that fall to one thread are one owner, which reads the indices once.
        let job = |nth: usize| {
            let shares = numbers.start.saturating_sub(nth * owners)..owners.min(numbers.end - nth * owners);
            (self.parts.get(task.origin, nth), self.owner(shares))
        };
        let mut jobs = (numbers.start / owners..numbers.end.div_ceil(owners)).map(job).peekable();
        while let Some(loops) = jobs.peek().map(|((_, loops), _)| loops.clone()) {
            let alike = std::iter::from_fn(|| jobs.next_if(|((_, own), _)| *own == loops));
            // SAFETY: they are boxes of the loops.
            if !unsafe { walk(task, &loops, is_cold, &mut alike.map(|((at, _), owner)| (at, owner))) } {
                return false;
            }
        }
        true
    }

    fn owner(&self, shares: Range<usize>) -> Owner {
        let Self { task: &Task { extent, run, original, .. }, owners: of, .. } = *self;
        if shares.len() == of {
            Owner::All
        } else if original.is_none() && run > CACHE_LINE {
            Owner::Pages { shares, of }
        } else {
            Owner::Range(extent * shares.start / of..extent * shares.end / of)
        }
    }
}

/// Walks boxes of the same `loops`, until one has an index out of range. If there is an original, each is first copied
/// from it, which leaves a small one in the cache.
unsafe fn walk(task: &Task, loops: &[Loop], is_cold: bool, boxes: &mut dyn Iterator<Item = (Place, Owner)>) -> bool {
    let (mut starts, mut places, mut offsets) = (List::new(), List::new(), List::new());
    let (walk, offsets) =
        (Walk::new(task, loops, is_cold, [&mut starts, &mut places]), &mut Offsets::new(&mut offsets));
    for (at, owner) in boxes {
        // SAFETY: the caller's promises carry over.
        unsafe {
            copy(task, loops, at, if let Owner::Range(own) = &owner { own.clone() } else { 0..task.extent });
            if !walk.run(at, &owner, offsets) {
                return false;
            }
        }
    }
    true
}

/// Copies some `positions` of the lanes of `loops` from the original, if there is one.
///
/// # Safety
///
/// They lie within the table, and nothing else reaches them.
unsafe fn copy(task: &Task, loops: &[Loop], at: Place, positions: Range<usize>) {
    let (to, plan) = (at.along(task.axis(), positions.start).table, &mut CopyPlan::default());
    let lanes = loops.iter().filter(|each| each.table != 0).map(|each| (each.len, each.table));
    let axes = lanes.chain([(positions.len(), task.stride), (task.run, 1)]);
    if task.original.is_some() && plan.set(0, 0, axes.map(|(len, src)| CopyAxis { len, src, dst: src })) {
        // SAFETY: the original is contiguous, as the table is.
        unsafe { copy_by_plan(plan, 1, task.before(to), true, to) };
    }
}
