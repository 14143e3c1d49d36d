//! Copies that change the dtype.
//!
//! Only contiguous rows are cast. Where the sides have none in common, the copy engine moves one tile at
//! a time through a buffer in the cache, so the memory is still passed over once.

#[cfg(target_arch = "x86_64")]
mod avx2;
pub(crate) mod rows;
mod singles;
#[cfg(test)]
mod tests;

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, CopyPlan, DType, MAX_RANK};
pub(crate) use rows::Caster;

use crate::VectorLevel;
use crate::copy;
use crate::copy::nest::{Axis, Cursor, Nest, Place};
use crate::copy::tiles::{SCRATCH, dealt_size, even_size, for_each_tile, shared_size};
use crate::prefetch::{AHEAD, prefetch_all};

/// The bytes of each buffer. A tile must be large enough to pay for the engine's tables.
const BUFFER: usize = SCRATCH / 2;

/// Rows of this many elements are cast where they lie.
const LONG_ROW: usize = 32;

/// A copy of this many elements is over before a tile could be planned.
const FEW: usize = 64;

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
    let mut loops = Nest::new();
    loops.extend(plan.axes().iter().map(|axis| Axis::in_bytes(axis, from.size(), to.size())));
    let origin = Place::of(plan, (src, from.size()), (dst, to.size()));
    let has_rows = copy::split_run(plan, 1).1 >= LONG_ROW;
    // A narrower integer is the low bytes of a wider one, and the copy engine picks those as it goes.
    let keeps_low_bytes = (from.is_integer() || from == DType::Bool) && to.is_integer() && to.size() <= from.size();
    if keeps_low_bytes && (to.size() == from.size() || !has_rows && cfg!(target_endian = "little")) {
        // SAFETY: the caller's promises carry over.
        return unsafe { copy::nested(&loops, to.size(), origin, frozen) };
    }
    let level = VectorLevel::current();
    let cast = Cast { caster: Caster::new(from, to, level), from: from.size(), to: to.size(), frozen };
    // SAFETY: the tiles make up the plan, and share no element of the destination.
    unsafe {
        if plan.numel() <= FEW {
            cast.try_rows(origin, &loops, 1);
            return;
        }
        // Rows that are cast where they lie take one pass, and no buffer.
        let (passes, bytes) = if has_rows { (1, 4 * BUFFER) } else { (3, BUFFER) };
        let work = plan.numel().saturating_mul(passes * (cast.from + cast.to) + cast.caster.work());
        let sizes = cast.tile_sizes(&loops, shared_size(plan.numel(), bytes / cast.from.max(cast.to), work), work);
        for_each_tile::<SCRATCH>(&loops, &sizes, origin, work, |at, tile, scratch| {
            if !cast.try_rows(at, tile, if has_rows { 1 } else { LONG_ROW }) {
                level.scope(|| cast.staged(at, tile, scratch));
            }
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
    /// Of `most` elements, lines of about as many bytes in the source as in the destination.
    fn tile_sizes(&self, loops: &[Axis], most: usize, work: usize) -> ArrayVec<usize, MAX_RANK> {
        let mut sizes: ArrayVec<_, _> = loops.iter().map(|_| 1).collect();
        let (mut count, line) = (1, (most * self.to / self.from).isqrt().next_power_of_two().max(LONG_ROW).min(most));
        loop {
            let open = (0..loops.len()).filter(|&index| sizes[index] == 1 && !loops[index].repeats());
            let Some(index) = open.min_by_key(|&index| loops[index].src.unsigned_abs()) else { break };
            sizes[index] = loops[index].len.min(line / count);
            count *= sizes[index];
            if sizes[index] < loops[index].len {
                break;
            }
        }
        for (size, axis) in sizes.iter_mut().zip(loops).rev() {
            count /= *size;
            *size = even_size(axis.len, (most / count).max(1), LONG_ROW).max(*size);
            count *= *size;
        }
        sizes[0] = dealt_size(loops[0].len, sizes[0], LONG_ROW / 2, work);
        sizes
    }

    /// Casts a tile that has no long rows. The engine moves the elements while they are narrow, if it can.
    unsafe fn staged(&self, at: Place, tile: &[Axis], scratch: *mut u8) {
        // SAFETY: the caller names a tile, which fits each half of the scratch.
        unsafe {
            if self.to >= self.from || !self.try_cast_then_move(at, tile, scratch) {
                self.move_then_cast(at, tile, [scratch, scratch.add(BUFFER)]);
            }
        }
    }

    /// Does nothing and returns false, unless the source has long rows in some order.
    unsafe fn try_cast_then_move(&self, at: Place, tile: &[Axis], buffer: *mut u8) -> bool {
        let (mut cast, mut scatter) = (Nest::new(), Nest::new());
        let (mut lowest, mut first) = (at.src, buffer);
        for (axis, packed) in tile.iter().zip(packed_strides(tile, |axis| axis.src)) {
            let packed = packed * self.to as isize;
            if axis.src < 0 {
                lowest = lowest.wrapping_offset(axis.src * (axis.len - 1) as isize);
                first = first.wrapping_offset(packed * (axis.len - 1) as isize);
            }
            cast.push(Axis { len: axis.len, src: axis.src.abs(), dst: packed });
            scatter.push(Axis { src: if axis.src < 0 { -packed } else { packed }, ..*axis });
        }
        // SAFETY: the first step writes all that the second reads, with no gaps.
        unsafe {
            let is_cast = self.try_rows(Place { src: lowest, dst: buffer }, &cast, LONG_ROW);
            if is_cast {
                copy::nested(&scatter, self.to, Place { src: first, ..at }, true);
            }
            is_cast
        }
    }

    /// A destination with no long rows takes a second move.
    unsafe fn move_then_cast(&self, at: Place, tile: &[Axis], [before, after]: [*mut u8; 2]) {
        let (mut gather, mut cast, mut scatter) = (Nest::new(), Nest::new(), Nest::new());
        for (axis, packed) in tile.iter().zip(packed_strides(tile, |axis| axis.dst)) {
            gather.push(Axis { dst: packed * self.from as isize, ..*axis });
            cast.push(Axis { src: packed * self.from as isize, ..*axis });
            scatter.push(Axis { src: packed * self.to as isize, ..*axis });
        }
        let is_packed = gather.iter().all(|axis| axis.len == 1 || axis.src == axis.dst);
        let src = if is_packed { at.src } else { before };
        // SAFETY: each step writes all that the next one reads, with no gaps.
        unsafe {
            if !is_packed {
                copy::nested(&gather, self.from, Place { dst: before, ..at }, self.frozen);
            }
            if !self.try_rows(Place { src, ..at }, &cast, LONG_ROW) {
                self.caster.cast(Place { src, dst: after }, tile.iter().map(|axis| axis.len).product());
                copy::nested(&scatter, self.to, Place { src: after, ..at }, true);
            }
        }
    }

    /// Casts `loops` where they lie and returns true, if they merge into rows of at least `least` elements.
    unsafe fn try_rows(&self, at: Place, loops: &[Axis], least: usize) -> bool {
        let (mut plan, [from, to]) = (CopyPlan::default(), [self.from, self.to].map(usize::ilog2));
        let axes = loops.iter().map(|axis| CopyAxis { len: axis.len, src: axis.src >> from, dst: axis.dst >> to });
        if !plan.set(0, 0, axes) || copy::split_run(&plan, 1).1 < least {
            return false;
        }
        let ((axes, len), mut outer) = (copy::split_run(&plan, 1), Nest::new());
        outer.extend(axes.iter().map(|axis| Axis::in_bytes(axis, self.from, self.to)));
        // The processor does not foresee short rows that are far apart.
        let is_scattered = |rows: &&Axis| len * self.from < AHEAD && rows.src.unsigned_abs() > AHEAD;
        let ahead = outer.last().filter(is_scattered).map(|rows| rows.in_steps_of(2, 1));
        let mut cursor = Cursor::new(&outer, at);
        loop {
            if let Some(ahead) = ahead {
                prefetch_all(cursor.place().along(ahead, 1).src, len * self.from);
            }
            // SAFETY: the caller names these elements. No loop was turned, so the plan starts at `at`.
            unsafe { self.caster.cast(cursor.place(), len) };
            if !cursor.advance() {
                return true;
            }
        }
    }
}

/// The strides, in elements, that leave no gaps in `tile` and keep its loops in the order of one `side`.
fn packed_strides(tile: &[Axis], side: fn(&Axis) -> isize) -> impl Iterator<Item = isize> {
    let key = move |nth: usize| (side(&tile[nth]).unsigned_abs().wrapping_sub(1), nth);
    let inside = move |nth: usize| (0..tile.len()).filter(move |&other| key(other) < key(nth));
    (0..tile.len()).map(move |nth| inside(nth).map(|other| tile[other].len as isize).product())
}
