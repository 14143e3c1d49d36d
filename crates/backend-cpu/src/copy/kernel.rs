//! Choosing how a block is built.

use fearless_simd::{Level, dispatch};

use super::moves::Moves;
use super::nest::Place;
use super::shuffle::{Passes, Shuffle};
use super::unit::{Block, Unit};
use super::{Method, Task};

/// From this length a run is one or two whole moves, which no shuffle improves on.
const SHUFFLED_RUN: usize = 16;

/// What builds a block from the source.
#[derive(Clone, Copy)]
pub(super) enum Kernel<'a> {
    Moves(&'a Moves),
    Shuffle(&'a Shuffle<'a>),
}

impl Kernel<'_> {
    /// Calls `body` with the best kernel for `task`, which has at least one loop.
    pub fn with<R>(task: &Task<'_>, level: Level, body: impl FnOnce(Kernel<'_>) -> R) -> R {
        let mut passes = Passes::new();
        let end = (task.run <= SHUFFLED_RUN && has_byte_shuffle(level)).then(|| task.readable_end()).flatten();
        let table = &mut passes;
        match &end.and_then(|end| dispatch!(level, simd => Shuffle::new(simd, task, end, table))) {
            Some(shuffle) => body(Kernel::Shuffle(shuffle)),
            None => body(Kernel::Moves(&Moves::new(task))),
        }
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Moves(moves) => moves.unit,
            Self::Shuffle(shuffle) => shuffle.unit,
        }
    }

    pub fn method(self) -> Method {
        match self {
            Self::Moves(_) => Method::Moves,
            Self::Shuffle(_) => Method::Shuffle,
        }
    }

    /// Builds one block.
    #[inline(never)]
    pub unsafe fn build(self, level: Level, block: &Block<'_>, at: Place) {
        // SAFETY: the caller names a block of the task that the kernel was made for.
        unsafe {
            match self {
                Self::Moves(moves) => dispatch!(level, _ => moves.copy(block, at)),
                Self::Shuffle(shuffle) => dispatch!(level, simd => shuffle.copy(simd, block, at)),
            }
        }
    }
}

fn has_byte_shuffle(level: Level) -> bool {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    return level.as_sse4_2().is_some();
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
    return cfg!(target_arch = "aarch64") && !level.is_fallback();
}
