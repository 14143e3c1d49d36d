//! Choosing how a block is built.

use fearless_simd::{Level, dispatch};

use super::Task;
use super::moves::Moves;
use super::nest::{Axis, Place};
use super::shuffle::Shuffle;
use super::unit::Unit;

/// From this length a run is one or two whole moves, which no shuffle improves on.
const SHUFFLED_RUN: usize = 16;

/// What builds a block from the source.
#[derive(Clone, Copy)]
pub(super) enum Kernel<'a> {
    Moves(&'a Moves),
    Shuffle(&'a Shuffle),
}

impl Kernel<'_> {
    /// Calls `body` with the best kernel for `task`, which has at least one loop.
    pub fn with<R>(task: &Task, level: Level, body: impl FnOnce(Kernel<'_>) -> R) -> R {
        let mut shuffle = Shuffle::empty();
        let readable = (task.run <= SHUFFLED_RUN && has_byte_shuffle(level)).then(|| task.readable()).flatten();
        if readable
            .is_some_and(|source| dispatch!(level, _ => shuffle.build(&task.loops, task.run, task.total, source.end)))
        {
            body(Kernel::Shuffle(&shuffle))
        } else {
            body(Kernel::Moves(&Moves::new(&task.loops, task.run)))
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Moves(moves) => moves.unit,
            Self::Shuffle(shuffle) => shuffle.unit,
        }
    }

    /// Builds the block whose loops are `outer`, then the unit's `split` axis, then the unit's own.
    #[inline(never)]
    pub unsafe fn build(self, level: Level, outer: &[Axis], split: Axis, at: Place) {
        // SAFETY: the caller names a block of the task that the kernel was made for.
        unsafe {
            match self {
                Self::Moves(moves) => dispatch!(level, _ => moves.copy(outer, split, at)),
                Self::Shuffle(shuffle) => dispatch!(level, simd => shuffle.copy(simd, outer, split, at)),
            }
        }
    }
}

fn has_byte_shuffle(level: Level) -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    return level.as_sse4_2().is_some();
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    return !level.is_fallback();
}
