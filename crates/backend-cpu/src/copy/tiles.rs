//! Boxes of a nest that fit the cache on both sides, for copies whose two sides disagree on the order.

use std::mem::MaybeUninit;

use super::nest::{Axis, Cursor, Nest, Place};
use crate::parallel;

/// The most bytes of scratch memory that a thread takes from its stack.
pub(crate) const SCRATCH: usize = 128 << 10;

#[repr(align(64))]
struct Scratch<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

/// Calls `body` with the start and the loops of each box, and `BYTES` of scratch memory, on as many threads as `work`
/// merits.
///
/// `sizes` has a box's length along each of `loops`; the last box along a loop may be shorter.
#[inline]
pub(crate) fn for_each_tile<const BYTES: usize>(
    loops: &[Axis],
    sizes: &[usize],
    origin: Place,
    work: usize,
    body: impl Fn(Place, &[Axis], *mut u8) + Sync,
) {
    let mut tiles = Nest::new();
    tiles.extend(loops.iter().zip(sizes).map(|(axis, &size)| axis.in_steps_of(size, axis.len.div_ceil(size))));
    parallel::for_each_range(tiles.iter().map(|axis| axis.len).product(), work, |range| {
        let mut scratch = Scratch::<BYTES>(MaybeUninit::uninit());
        let mut tile = Nest::new();
        tile.extend(loops.iter().copied());
        let mut cursor = Cursor::new(&tiles, origin);
        cursor.seek(range.start);
        for _ in range {
            for (index, axis) in tile.iter_mut().enumerate() {
                axis.len = sizes[index].min(loops[index].len - cursor.index(index) * sizes[index]);
            }
            body(cursor.place(), &tile, scratch.0.as_mut_ptr().cast());
            cursor.advance();
        }
    });
}

/// The size of the boxes that share `total` evenly among the threads that `work` merits, each no larger than `most`.
pub(crate) fn shared_size(total: usize, most: usize, work: usize) -> usize {
    total.div_ceil(total.div_ceil(most).next_multiple_of(parallel::threads_for(work)))
}

/// `size`, or less so that each thread has whole boxes of the outermost loop, which has `len` steps. Threads that write
/// between each other pass a cache line back and forth at every border. A smaller size is a multiple of `step`.
pub(crate) fn dealt_size(len: usize, size: usize, step: usize, work: usize) -> usize {
    let threads = parallel::threads_for(work);
    if len < 2 * threads * step {
        return size;
    }
    len.div_ceil(len.div_ceil(size).next_multiple_of(threads)).next_multiple_of(step).min(size)
}

/// The length of boxes that cut `len` evenly, each no longer than `most`, and a multiple of `step` if `most` is.
pub(crate) fn even_size(len: usize, most: usize, step: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(step).min(most) }
}
