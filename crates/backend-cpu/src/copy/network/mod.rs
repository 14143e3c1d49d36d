//! Short runs in any order, through a network of shuffles.
//!
//! A network loads 1, 2, 4, 8 or 16 windows of 16 bytes. A byte shuffle deals each one out into as many *chunks*, a
//! transpose sends one chunk of each to every vector, and a second shuffle puts each vector's bytes in order for
//! its store. That is one pass for any box of elements, or *cell*, in which no load has more than a chunk for one
//! store. Reversing, stepping, interleaving, de-interleaving and transposing, and any mix of them, are just different
//! cells.

mod cell;
mod grid;
mod wiring;

use cell::Cell;
use grid::Grid;
use wiring::Wiring;

use super::tiles::for_each_tile;
use super::{Method, Task};
use crate::VectorLevel;
use crate::machine::with_byte_shuffles;

/// The bytes of a load, and of a store.
const WINDOW: usize = 16;

/// About how many instructions it takes to move a run by itself, and for how many of its bytes it takes one more.
const MOVE: f32 = 4.0;
const BYTES_PER_INSTRUCTION: f32 = 4.0;

/// The bytes that could be written in the time of one instruction.
const WORK_PER_INSTRUCTION: f32 = 8.0;

/// Runs `task`, unless moving its runs one by one is as quick, its source's gaps may not be loaded, or the processor
/// has no byte shuffles.
///
/// # Safety
///
/// The task stays within its source and destination, and no one else touches what it writes.
#[inline(never)]
pub(super) unsafe fn try_copy(task: &Task<'_>) -> Option<Method> {
    let (Task { loops, run, origin, total, .. }, level) = (*task, VectorLevel::current().simd());
    with_byte_shuffles!(level, _simd => ())?;
    let end = task.readable_end()?;
    let cell = Cell::best(loops, run, MOVE + run as f32 / BYTES_PER_INSTRUCTION)?;
    let wiring = Wiring::new(task, &cell, level, end);
    let work = total.saturating_mul(2).max(((total / run) as f32 * cell.cost * WORK_PER_INSTRUCTION) as usize);
    let mut grid = Grid::new(task, &cell);
    grid.arrange(task, work);
    // SAFETY: the tiles make up the task, and share no byte of its destination.
    for_each_tile::<0>(loops, &grid.sizes, origin, work, |at, tile, _| unsafe { grid.copy(&wiring, at, tile) });
    Some(Method::Network(cell.size))
}
