//! Copies that change the dtype.
//!
//! Only contiguous rows are cast. Where a side is not contiguous, the copy engine moves one tile at
//! a time through a buffer in the cache, so the memory is still passed over once.

pub(crate) mod rows;
mod singles;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyPlan, DType, MAX_RANK};
pub(crate) use rows::Caster;

use crate::VectorLevel;
use crate::copy;
use crate::copy::nest::{Axis, Cursor, Nest, Place};
use crate::copy::tiles::{SCRATCH, even_size, for_each_tile};

/// The bytes of each buffer. A tile must be large enough to pay for the engine's tables.
const BUFFER: usize = SCRATCH / 2;

/// Rows of this many elements are cast where they lie.
const LONG_ROW: usize = 32;

/// A copy of this many elements is over before a tile could be planned.
const FEW: usize = 64;

/// The source bytes that a tile keeps together, whatever the destination's order.
const SOURCE_LINE: usize = 256;

/// # Safety
///
/// The plan stays within both, which are aligned for their dtypes, and no one else touches what it
/// writes. If `frozen`, every byte between the elements that it reads may be loaded too.
pub(crate) unsafe fn planned(
    plan: &CopyPlan,
    (src, from): (*const u8, DType),
    frozen: bool,
    (dst, to): (*mut u8, DType),
) {
    let level = VectorLevel::current();
    let cast = Cast { caster: Caster::new(from, to, level), from: from.size(), to: to.size(), frozen };
    let mut loops = Nest::new();
    loops.extend(plan.axes().iter().map(|axis| Axis::in_bytes(axis, cast.from, cast.to)));
    let origin = Place::of(plan, (src, cast.from), (dst, cast.to));
    // SAFETY: the tiles make up the plan, and share no element of the destination.
    unsafe {
        if plan.numel() <= FEW {
            return cast.rows(origin, &loops);
        }
        let work = plan.numel().saturating_mul(cast.from + cast.to);
        for_each_tile(&loops, &cast.tile_sizes(&loops), origin, work, |at, tile, scratch| {
            level.scope(|| cast.tile(at, tile, scratch))
        });
    }
}

struct Cast {
    caster: Caster,
    /// The width of an element on each side.
    from: usize,
    to: usize,
    frozen: bool,
}

impl Cast {
    /// A few whole lines of the source, and then as much as fits in the destination's order.
    fn tile_sizes(&self, loops: &[Axis]) -> ArrayVec<usize, MAX_RANK> {
        let mut sizes: ArrayVec<_, _> = loops.iter().map(|_| 1).collect();
        let most = BUFFER / self.from.max(self.to);
        let mut count = 1;
        loop {
            let open = (0..loops.len()).filter(|&index| sizes[index] == 1 && !loops[index].repeats());
            let Some(index) = open.min_by_key(|&index| loops[index].src.unsigned_abs()) else { break };
            sizes[index] = loops[index].len.min(SOURCE_LINE / self.from / count);
            count *= sizes[index];
            if sizes[index] < loops[index].len {
                break;
            }
        }
        for (size, axis) in sizes.iter_mut().zip(loops).rev() {
            count /= *size;
            *size = even_size(axis.len, most / count, LONG_ROW).max(*size);
            count *= *size;
        }
        sizes
    }

    unsafe fn tile(&self, at: Place, tile: &[Axis], scratch: *mut u8) {
        let inner = tile[tile.len() - 1];
        // SAFETY: the caller names a tile.
        unsafe {
            if self.is_row(inner) && inner.len >= LONG_ROW {
                self.rows(at, tile)
            } else {
                self.staged(at, tile, scratch)
            }
        }
    }

    fn is_row(&self, axis: Axis) -> bool {
        axis.src == self.from as isize && axis.dst == self.to as isize
    }

    /// Casts each row where it lies, or each element if there are no rows.
    unsafe fn rows(&self, at: Place, loops: &[Axis]) {
        let (outer, len) = match loops {
            [outer @ .., inner] if self.is_row(*inner) => (outer, inner.len),
            _ => (loops, 1),
        };
        let mut cursor = Cursor::new(outer, at);
        loop {
            // SAFETY: the caller names these elements.
            unsafe { self.caster.cast(cursor.place(), len) };
            if !cursor.advance() {
                return;
            }
        }
    }

    unsafe fn staged(&self, at: Place, tile: &[Axis], scratch: *mut u8) {
        let (before, after) = (scratch, scratch.wrapping_add(BUFFER));
        // The tile's loops into a contiguous buffer, and out of one.
        let (mut gather, mut scatter, mut count) = (Nest::new(), Nest::new(), 1);
        for axis in tile.iter().rev().filter(|axis| axis.len > 1) {
            let (src, dst) = (count * self.from as isize, count * self.to as isize);
            gather.insert(0, Axis { dst: src, ..*axis });
            scatter.insert(0, Axis { src: dst, ..*axis });
            count *= axis.len as isize;
        }
        let is_packed = |loops: &[Axis]| loops.iter().all(|axis| axis.src == axis.dst);
        let row = Place {
            src: if is_packed(&gather) { at.src } else { before },
            dst: if is_packed(&scatter) { at.dst } else { after },
        };
        // SAFETY: a tile fits each buffer, and each step writes what the next one reads.
        unsafe {
            if row.src != at.src {
                copy::nested(&gather, self.from, Place { dst: before, ..at }, self.frozen);
            }
            self.caster.cast(row, count as usize);
            if row.dst != at.dst {
                copy::nested(&scatter, self.to, Place { src: after, ..at }, false);
            }
        }
    }
}
