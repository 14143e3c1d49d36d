//! A [`Lookup`] on the CPU. It has three methods:
//!
//! | the lookup has | method | file |
//! | --- | --- | --- |
//! | the same indices in many short rows | byte shuffles | `woven` |
//! | the same indices in longer rows of narrow elements | bands of rows, transposed in registers | `turned` |
//! | anything else | a move for each run | `direct` |
//!
//! Each can write over a copy that it makes as it goes, while that part of the table is in the cache.

mod direct;
mod moves;
mod offsets;
mod parts;
mod rows;
mod spread;
mod task;
#[cfg(test)]
mod tests;
mod turned;
mod walk;
mod woven;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use axten_backend_cpu::{VectorLevel, parallel};
use axten_tensor_core::{Dims, Meta, Result, TensorRef};
use rows::Rows;
pub(crate) use spread::{spread, spread_positions};
pub(crate) use task::FAR;
use task::{Place, Task};
use turned::Turning;

use super::check::{check, margin};
use super::lookup::{Loop, Operand};
use super::{LEAST_COPY, Lookup};

/// Up to this many indices make rows too short for a block, or too few to share among threads.
const FEW_SLICES: usize = 8;

/// Less work is done before a plan for its rows would be.
const LEAST_PLANNED: usize = 32 << 10;

/// Whether the slices that `indices` pick, which make up `selected`, are so few and large that the
/// copy engine should move them.
pub(crate) fn prefers_copies(selected: &Meta, indices: &TensorRef<'_>) -> bool {
    let bytes = selected.numel().and_then(|numel| numel.times(selected.dtype().size())?.known());
    (1..=FEW_SLICES).contains(&indices.numel()) && bytes.is_ok_and(|bytes| bytes / indices.numel() >= LEAST_COPY)
}

pub(super) fn all_in_range<I: Copy + Into<i64> + Sync>(indices: &[I], extent: usize) -> bool {
    let (level, all) = (VectorLevel::current(), AtomicBool::new(true));
    parallel::for_each_range(indices.len(), size_of_val(indices), |range| {
        let signs = level.vectorize(
            #[inline(always)]
            || {
                let mut signs = 0;
                for &index in &indices[range] {
                    signs |= margin(index.into(), extent);
                }
                signs
            },
        );
        if signs < 0 {
            all.store(false, Relaxed);
        }
    });
    all.into_inner()
}

/// # Safety
///
/// As for [`Lookup::run`].
pub(super) unsafe fn run(
    lookup: &Lookup,
    [table, dense]: [Operand<'_>; 2],
    indices: &TensorRef<'_>,
    width: usize,
    writes: bool,
    original: Option<Operand<'_>>,
) -> Result<()> {
    let ((loops, run), index_width) = (lookup.around_run(), indices.element_size());
    let in_bytes = |&Loop { len, table, index, dense }| {
        let [table, dense] = [table, dense].map(|stride| stride * width as isize);
        Loop { len, table, index: index * index_width as isize, dense }
    };
    let loops: &Dims<_> = &loops.iter().map(in_bytes).collect();
    let task = &Task {
        origin: Place { table: table.first.as_ptr(), index: indices.data_ptr()?.as_ptr(), dense: dense.first.as_ptr() },
        run: run * width,
        extent: lookup.extent,
        stride: lookup.stride * width as isize,
        index_width,
        writes,
        original: original.map(|original| original.first.as_ptr().cast_const()),
        is_frozen: if writes { dense } else { table }.memory.is_frozen(),
        level: VectorLevel::current(),
    };
    // SAFETY: the caller's promises carry over.
    if unsafe { by_best_method(task, loops)? }.is_some() { Ok(()) } else { check(indices, lookup.extent) }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Woven,
    Turned,
    Direct,
}

/// Returns how it was done, or nothing if an index is out of range.
///
/// # Safety
///
/// With indices in range the loops stay within their tensors, and nothing else reaches what they write.
unsafe fn by_best_method(task: &Task, loops: &[Loop]) -> Result<Option<Method>> {
    // SAFETY: the caller's promises carry over.
    unsafe {
        if task.work(loops) >= LEAST_PLANNED
            && let Some(rows) = Rows::of(task, loops)
        {
            let walking = rows.cost_of_a_walk();
            let turning = Turning::of(&rows).filter(|turning| turning.cost < walking);
            if woven::run(&rows, turning.map_or(walking, |turning| turning.cost)) {
                return Ok(Some(Method::Woven));
            }
            if let Some(turning) = turning {
                return Ok(turning.run(&rows)?.then_some(Method::Turned));
            }
        }
        Ok(direct::run(task, loops).then_some(Method::Direct))
    }
}
