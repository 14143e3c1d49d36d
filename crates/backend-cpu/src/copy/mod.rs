//! The copy engine.
//!
//! A plan becomes a nest of loops around a *run*: the bytes that are contiguous on both sides.
//! From the inside out, the nest is then cut into three levels:
//!
//! | level | size | job | file |
//! | --- | --- | --- | --- |
//! | unit | a few hundred bytes | a table of moves or byte shuffles, built once for the copy | `moves`, `shuffle` |
//! | block | a part of the nearest cache | built from units once, and copied wherever it repeats | `kernel`, `line` |
//! | schedule | all | the order of the blocks, and their sharing among threads | `schedule` |
//!
//! Most short runs need no table, as their shuffles fit the registers: `network`. A copy whose source
//! runs along other loops than its destination, far enough on both sides, goes by larger squares: `transpose`.

mod kernel;
pub(crate) mod line;
mod moves;
pub(crate) mod nest;
mod network;
mod schedule;
mod shuffle;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tiles;
mod transpose;
pub(crate) mod turn;
mod unit;

use std::cell::Cell;

use axten_tensor_core::{CopyAxis, CopyPlan};
use kernel::Kernel;
use nest::{Axis, Nest, Place};

use crate::machine::LAST_CACHE;
use crate::parallel;

/// Up to this many runs are copied one by one, in less time than building a table takes.
const FEW_RUNS: usize = 96;

/// A copy up to this size stays in the cores' own caches.
pub(crate) const NEAR: usize = 768 << 10;

/// One copy, in bytes.
#[derive(Clone, Copy)]
struct Task<'a> {
    /// There is at least one. A long run is the last of them, in steps of one byte.
    loops: &'a [Axis],
    run: usize,
    origin: Place,
    /// The bytes to write.
    total: usize,
    /// Whether the bytes between the source's elements may be loaded too.
    frozen: bool,
    /// Whether the destination is too large for the cache, and so is written past it.
    streams: bool,
    /// The bytes of the last cache.
    cache: usize,
}

/// How a copy was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Method {
    Bytes,
    Moves,
    Shuffle,
    Transpose,
    /// With so many vectors.
    Network(usize),
}

impl Task<'_> {
    /// Whether it is beyond the cores' own caches.
    fn is_far(&self) -> bool {
        self.total > self.cache.min(NEAR)
    }

    /// The address past the highest source byte, if all from the lowest to there may be loaded.
    fn readable_end(&self) -> Option<*const u8> {
        let reach = |axis: &Axis| axis.src.unsigned_abs() * (axis.len - 1);
        let leaves_gap = |axis: &Axis| {
            let finer = self.loops.iter().filter(|other| other.src.unsigned_abs() < axis.src.unsigned_abs());
            axis.src.unsigned_abs() > self.run + finer.map(reach).sum::<usize>()
        };
        let forward = self.loops.iter().map(|axis| axis.forward_reach()).sum::<isize>() as usize;
        (self.frozen || !self.loops.iter().any(leaves_gap)).then(|| self.origin.src.wrapping_add(self.run + forward))
    }
}

/// Copies elements of `width` bytes, as the backend does, for memory that is no tensor's.
///
/// # Safety
///
/// `width` is 1, 2, 4, 8 or 16. The plan stays within both, writes no element twice and none that it reads, and
/// no one else touches what it writes. If `frozen`, every byte between the elements that it reads is initialised
/// and not being written.
#[inline]
pub unsafe fn planned(plan: &CopyPlan, width: usize, src: *const u8, frozen: bool, dst: *mut u8) {
    let (axes, run) = split_run(plan, width);
    let origin = Place::of(plan, (src, width), (dst, width));
    let runs: usize = axes.iter().map(|axis| axis.len).product();
    // SAFETY: the caller's promises carry over.
    unsafe {
        if runs <= FEW_RUNS && !parallel::may_use_threads(2 * runs * run) {
            moves::one_by_one(axes, width, run, origin);
        } else {
            scheduled(axes, width, run, origin, frozen, *LAST_CACHE);
        }
    }
}

/// The loops around a plan's run, and the run's bytes.
#[inline(always)]
pub(crate) fn split_run(plan: &CopyPlan, width: usize) -> (&[CopyAxis], usize) {
    match plan.axes() {
        [outer @ .., CopyAxis { len, src: 1, dst: 1 }] => (outer, len * width),
        axes => (axes, width),
    }
}

/// Kept apart, so that a tiny copy does not pay for this one's large stack frame.
#[inline(never)]
unsafe fn scheduled(
    axes: &[CopyAxis],
    width: usize,
    mut run: usize,
    origin: Place,
    frozen: bool,
    cache: usize,
) -> Method {
    let total = axes.iter().fold(run, |bytes, axis| bytes * axis.len);
    // A source that is read once takes its share of the cache too.
    let traffic = if axes.iter().any(|axis| axis.src == 0) { total } else { total.saturating_add(total / 2) };
    let streams = line::CAN_STREAM && traffic > cache;
    let mut loops = Nest::new();
    axes.iter().for_each(|axis| loops.push(Axis::in_bytes(axis, width, width)));
    if run > schedule::LONGEST_RUN || loops.is_empty() {
        loops.push(Axis { len: std::mem::replace(&mut run, 1), src: 1, dst: 1 });
    }
    let task = Task { loops: &loops, run, origin, total, frozen, streams, cache };
    // SAFETY: the caller's promises carry over.
    unsafe { by_best_method(&task) }
}

/// # Safety
///
/// The task stays within its source and destination, and no one else touches what it writes.
unsafe fn by_best_method(task: &Task<'_>) -> Method {
    // SAFETY: the caller's promises carry over.
    unsafe {
        if let (1, [.., Axis { src: 1, dst: 1, .. }]) = (task.run, task.loops) {
            schedule::execute(task, None);
            return Method::Bytes;
        }
        // Short of a transpose, a source that repeats is left to the schedule, which builds a block once and copies it.
        let is_declined = Cell::new(task.loops.iter().any(|axis| axis.repeats()));
        let by_network = || {
            is_declined.set(true);
            network::try_copy(task)
        };
        if let Some(method) =
            transpose::try_copy(task, &by_network).or_else(|| (!is_declined.get()).then(by_network)?)
        {
            return method;
        }
        if Kernel::with_shuffle(task, |kernel| schedule::execute(task, Some(kernel))) {
            return Method::Shuffle;
        }
        schedule::execute(task, Some(Kernel::Moves(&moves::Moves::new(task))));
        Method::Moves
    }
}

/// As [`planned`], for loops in bytes that are in the destination's order and may not be merged yet.
pub(crate) unsafe fn nested(loops: &[Axis], width: usize, origin: Place, frozen: bool) {
    let shift = width.ilog2();
    let mut plan = CopyPlan::default();
    if plan.set(
        0,
        0,
        loops.iter().map(|axis| CopyAxis { len: axis.len, src: axis.src >> shift, dst: axis.dst >> shift }),
    ) {
        // SAFETY: the caller's promises carry over. No loop is turned, so the plan starts at `origin`.
        unsafe { planned(&plan, width, origin.src, frozen, origin.dst) };
    }
}

/// Copies `len` bytes.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
pub(crate) unsafe fn bytes(src: *const u8, dst: *mut u8, len: usize) {
    let mut plan = CopyPlan::default();
    if plan.set(0, 0, [CopyAxis { len, src: 1, dst: 1 }]) {
        // SAFETY: the plan is those bytes.
        unsafe { planned(&plan, 1, src, false, dst) };
    }
}

/// Writes `element` to every destination of `plan`, whose source does not move.
///
/// # Safety
///
/// The plan stays within `dst`, and no one else touches what it writes.
pub(crate) unsafe fn fill(plan: &CopyPlan, element: &[u8], dst: *mut u8) {
    let width = element.len();
    // SAFETY: both write just the plan's elements, and only `element` is read.
    unsafe {
        match plan.axes() {
            [CopyAxis { len, dst: 1, .. }]
                if element.iter().all(|&byte| byte == element[0]) && !parallel::may_use_threads(len * width) =>
            {
                dst.add(plan.dst_offset() * width).write_bytes(element[0], len * width);
            }
            _ => planned(plan, width, element.as_ptr(), true, dst),
        }
    }
}
