//! Moving a block of runs between evenly spaced places and a list of offsets.

use std::ptr::with_exposed_provenance_mut;

use axten_backend_cpu::{VectorLevel, prefetch};

use super::task::{CACHE_LINE, Place, Task};

/// How many cache lines are asked for ahead of their use: about as many as a core can wait for at once.
const LINES_AHEAD: usize = 24;

/// In place of the offset of a run that is longer than a cache line, and is not to be written.
pub(super) const SKIPPED: isize = isize::MIN;

#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    /// The address that the offsets count from. What they lead to is exposed.
    pub table: usize,
    pub offsets: &'a [isize],
    pub dense: *mut u8,
    /// The bytes from one run to the next on the dense side.
    pub step: isize,
    pub run: usize,
    /// Whether short runs of the table are asked for ahead, as long ones always are.
    pub asks: bool,
    pub level: VectorLevel,
}

/// Moves the runs in order. They must lie within their tensors, and nothing else may reach what is written.
pub(super) type Move = unsafe fn(&Block<'_>);

/// A run of up to a cache line is one or two moves of a fixed size.
pub(super) fn choose<const WRITES: bool>(run: usize) -> Move {
    match run {
        1 => short::<WRITES, 1, true>,
        2 => short::<WRITES, 2, true>,
        3 => short::<WRITES, 2, false>,
        4 => short::<WRITES, 4, true>,
        5..8 => short::<WRITES, 4, false>,
        8 => short::<WRITES, 8, true>,
        9..16 => short::<WRITES, 8, false>,
        16 => short::<WRITES, 16, true>,
        17..=32 => short::<WRITES, 16, false>,
        33..=CACHE_LINE => short::<WRITES, 32, false>,
        _ => long::<WRITES>,
    }
}

/// For runs of just `N` bytes if they are `EXACT`, and else of up to twice as many.
///
/// A group of offsets is loaded before any is used. Where loads may not pass older stores whose address is
/// unknown, each write would otherwise wait for the one before.
unsafe fn short<const WRITES: bool, const N: usize, const EXACT: bool>(block: &Block<'_>) {
    let Block { table, mut offsets, mut dense, step, run, asks, .. } = *block;
    let find = |offset| with_exposed_provenance_mut::<u8>(table.wrapping_add_signed(offset));
    let mut copy = |offset, step| {
        let (from, to) = if WRITES { (dense, find(offset)) } else { (find(offset), dense) };
        // SAFETY: both are runs of the block, and both moves lie within them.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            if !EXACT {
                to.add(run - N).copy_from_nonoverlapping(from.add(run - N), N);
            }
        }
        dense = dense.wrapping_offset(step);
    };
    if asks {
        while let Some(ahead) = offsets.first_chunk::<{ LINES_AHEAD + 4 }>() {
            let group: [_; 4] = std::array::from_fn(|nth| ahead[nth]);
            for &later in &ahead[LINES_AHEAD..] {
                prefetch(find(later));
                if !EXACT {
                    prefetch(find(later).wrapping_add(run - 1));
                }
            }
            group.into_iter().for_each(|offset| copy(offset, step));
            offsets = &offsets[4..];
        }
    } else if EXACT && step == N as isize {
        while let Some((&group, rest)) = offsets.split_first_chunk::<8>() {
            group.into_iter().for_each(|offset| copy(offset, N as isize));
            offsets = rest;
        }
    }
    let (groups, rest) = offsets.as_chunks::<4>();
    for &group in groups {
        group.into_iter().for_each(|offset| copy(offset, step));
    }
    rest.iter().for_each(|&offset| copy(offset, step));
}

/// For more than a cache line. Each line that is moved asks for one of a later run.
unsafe fn long<const WRITES: bool>(block: &Block<'_>) {
    /// From this length a run repays one more move, after which its stores are aligned.
    const ALIGNED: usize = 4 * CACHE_LINE;

    block.level.vectorize(
        #[inline(always)]
        || {
            let Block { table, offsets, mut dense, step, run, .. } = *block;
            let find = |offset| with_exposed_provenance_mut::<u8>(table.wrapping_add_signed(offset));
            let (ahead, last) = (LINES_AHEAD.div_ceil(run.div_ceil(CACHE_LINE)), run - CACHE_LINE);
            for (nth, &offset) in offsets.iter().enumerate() {
                let later = offsets[(nth + ahead).min(offsets.len() - 1)];
                let later = if WRITES && later == SKIPPED { dense } else { find(later) };
                let (from, to) = if WRITES { (dense, find(offset)) } else { (find(offset), dense) };
                dense = dense.wrapping_offset(step);
                if WRITES && offset == SKIPPED {
                    prefetch(later);
                    continue;
                }
                let line = |at: usize| {
                    prefetch(later.wrapping_add(at));
                    // SAFETY: both are runs of the block, and the line lies within them.
                    unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), CACHE_LINE) };
                };
                line(0);
                let mut at = CACHE_LINE - if run >= ALIGNED { to.addr() % CACHE_LINE } else { 0 };
                while at < last {
                    line(at);
                    at += CACHE_LINE;
                }
                line(last);
                prefetch(later.wrapping_add(run - 1));
            }
        },
    );
}

/// Reads a block whose indices and runs have no gaps, in one loop: the check is free while the loads wait for the
/// table. It is given each run's start in the table, and gives up at an index that is negative or out of range.
/// With indices in range the block must lie within its tensors, and nothing else may reach what is written.
pub(super) type Pick = unsafe fn(&Task, Place, &[isize]) -> bool;

pub(super) fn picker(task: &Task) -> Option<Pick> {
    const fn by_run<I: Copy + Into<i64>>() -> [Pick; 5] {
        [pick::<I, 1>, pick::<I, 2>, pick::<I, 4>, pick::<I, 8>, pick::<I, 16>]
    }
    let all = if task.index_width == size_of::<i32>() { const { by_run::<i32>() } } else { const { by_run::<i64>() } };
    all.get(task.run.ilog2() as usize).copied().filter(|_| task.run.is_power_of_two())
}

unsafe fn pick<I: Copy + Into<i64>, const N: usize>(task: &Task, at: Place, starts: &[isize]) -> bool {
    let (extent, stride, table) = (task.extent as u64, task.stride, at.table.expose_provenance());
    let (mut index, mut to) = (at.index.cast::<I>(), at.dense.cast::<[u8; N]>());
    // SAFETY: the block has an index and a run for each start.
    let mut one = |&start: &isize| unsafe {
        let position: i64 = index.read().into();
        let is_plain = (position as u64) < extent;
        if is_plain {
            let from = table.wrapping_add_signed(start + position as isize * stride);
            to.write(with_exposed_provenance_mut::<[u8; N]>(from).read());
            (index, to) = (index.add(1), to.add(1));
        }
        is_plain
    };
    let (groups, rest) = starts.as_chunks::<8>();
    groups.iter().all(|group| group.iter().all(&mut one)) && rest.iter().all(one)
}
