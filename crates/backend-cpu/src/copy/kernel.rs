//! Choosing how a block is built.

use fearless_simd::Level;

use super::Task;
use super::moves::Moves;
use super::nest::Place;
use super::shuffle::{Passes, Shuffle};
use super::unit::{Block, Unit};
use crate::machine::{with_byte_shuffles, with_vectors};

/// From this length a run is one or two whole moves, which no shuffle improves on.
const SHUFFLED_RUN: usize = 16;

/// What builds a block from the source.
#[derive(Clone, Copy)]
pub(super) enum Kernel<'a> {
    Moves(&'a Moves),
    Shuffle(&'a Shuffle<'a>),
}

impl Kernel<'_> {
    /// Calls `body` with a table of shuffles for `task` and returns true, if there is one.
    pub fn with_shuffle(task: &Task<'_>, body: impl FnOnce(Kernel<'_>)) -> bool {
        let (level, table) = (crate::VectorLevel::current().simd(), &mut Passes::new());
        let end = (task.run <= SHUFFLED_RUN).then(|| task.readable_end()).flatten();
        let shuffle = end.and_then(|end| with_byte_shuffles!(level, simd => Shuffle::new(simd, task, end, table))?);
        shuffle.as_ref().map(|shuffle| body(Kernel::Shuffle(shuffle))).is_some()
    }

    pub fn unit(self) -> Unit {
        match self {
            Self::Moves(moves) => moves.unit,
            Self::Shuffle(shuffle) => shuffle.unit,
        }
    }

    /// Builds one block.
    #[inline(never)]
    pub unsafe fn build(self, level: Level, block: &Block<'_>, at: Place) {
        // SAFETY: the caller names a block of the task that the kernel was made for.
        unsafe {
            match self {
                Self::Moves(moves) => with_vectors!(level, _simd => moves.copy(block, at)),
                Self::Shuffle(shuffle) => _ = with_byte_shuffles!(level, simd => shuffle.copy(simd, block, at)),
            }
        }
    }
}
