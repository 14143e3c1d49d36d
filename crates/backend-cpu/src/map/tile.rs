//! Cutting the loops into tiles, and turning each into rows.
//!
//! A tile whose innermost loop is long is run row by row. One whose rows are short is run as a single row. Either
//! way, a side that does not lie as those rows need is *packed*: the copy engine moves it through scratch memory.

use std::mem::MaybeUninit;
use std::ops::Range;

use axten_tensor_core::{Dims, Layout, MapAxis, MapPlan, Operand, Result};

use super::row::{Job, ONCE, Pointers, Rows, SIDES};
use crate::CACHE_LINE;
use crate::copy::nest::{Axis, Nest, Place};
use crate::copy::tiles::even_size;
use crate::{VectorLevel, copy, parallel};

/// From this many elements, a row is worth a call of its own.
const LONG_ROW: usize = 128;

/// The same in bytes of the output, for rows that the kernel takes in its own loop, with no buffer.
const DIRECT_ROW: usize = 64;

/// So few elements, or rows that need no buffer, are run one by one in less time than packing them takes.
const FEW_ELEMENTS: usize = 128;

/// The same for other rows.
pub(super) const FEW_ROWS: usize = 8;

/// Scratch memory that stays in the nearest cache, for sides that are packed once and used by many tiles.
const NEAR: usize = 24 << 10;

/// Scratch memory for sides that are packed for each tile, which must be large enough to pay for the engine's tables.
const FAR: usize = 192 << 10;

/// So many tiles share out evenly among threads.
const MANY_TILES: usize = 16;

/// The bytes of an input that a tile keeps together, whatever the output's order.
const SOURCE_LINE: usize = 256;

/// Runs `job` over all of `out`.
///
/// # Safety
///
/// `origin` has the first element of `out` and of each input. Nothing else reaches the output.
#[inline(never)]
pub(super) unsafe fn walk(job: &mut Job<'_>, out: &Layout, inputs: &[Operand<'_>], mut origin: Pointers) -> Result<()> {
    let mut plan = MapPlan::default();
    if !plan.set(out, inputs)? {
        return Ok(());
    }
    let (numel, mut widths) = (plan.numel(), [0; SIDES]);
    if plan.axes.is_empty() {
        plan.axes.push(MapAxis { len: 1, strides: [1; _] });
    }
    let (loops, widths) = (&mut *plan.axes, &mut widths[..job.sides.len()]);
    let (len, mut is_in_rows) = (loops[loops.len() - 1].len, true);
    job.repeats = 0;
    for (side, width) in widths.iter_mut().enumerate() {
        let stride = loops[loops.len() - 1].strides[side];
        is_in_rows &= stride == 0 || stride == 1;
        job.repeats |= u32::from(stride == 0) << side;
        *width = job.sides[side].width();
        origin.0[side] = origin.0[side].wrapping_offset(plan.starts[side] * *width as isize);
        loops.iter_mut().for_each(|axis| axis.strides[side] *= *width as isize);
    }
    let (work, outer) = (job.work(numel), &loops[..loops.len() - 1]);
    let is_direct = is_in_rows && job.direct_loop().is_some();
    let long_row = if is_direct { LONG_ROW.min(DIRECT_ROW >> widths[0].ilog2()) } else { LONG_ROW };
    let few_rows = if is_direct { FEW_ELEMENTS } else { FEW_ROWS };
    // SAFETY: the caller's promise. Either way, the rows make up the plan.
    unsafe {
        if is_in_rows && !parallel::may_use_threads(work) && (numel <= few_rows * len || is_direct && len >= long_row) {
            for_each_step(outer, &origin, &mut |at, rows| row_by_row(job, at, len, rows));
        } else if numel <= FEW_ELEMENTS && job.is_unbuffered() {
            for_each_step(loops, &origin, &mut |at, rows| job.kernel.run(job.kernel.plain, at, 1, rows));
        } else {
            in_tiles(job, Tiling::new(loops, widths, long_row), origin, work);
        }
    }
    Ok(())
}

/// Runs a row of `len` elements at each step of `rows`, on this thread.
///
/// # Safety
///
/// As for [`Rows::run`].
#[inline(always)]
pub(super) unsafe fn row_by_row(job: &Job<'_>, at: &Pointers, len: usize, rows: &MapAxis) {
    /// Kept apart, so that a call that needs no buffers does not pay for their stack frame.
    #[inline(never)]
    unsafe fn buffered(job: &Job<'_>, at: &Pointers, len: usize, rows: &MapAxis) {
        // SAFETY: the caller's promise.
        unsafe { Rows::new(job, &mut MaybeUninit::uninit()).run(at, len, rows) }
    }
    // SAFETY: the caller's promise.
    unsafe {
        match job.direct_loop() {
            Some(body) => job.kernel.run(body, at, len, rows),
            None => buffered(job, at, len, rows),
        }
    }
}

#[inline(never)]
unsafe fn in_tiles(job: &mut Job<'_>, tiling: Tiling<'_>, origin: Pointers, work: usize) {
    job.repeats = (0..job.sides.len()).map(|side| u32::from(tiling.ways[side] == Way::Repeats) << side).sum();
    let level = VectorLevel::current();
    // SAFETY: the tiles make up the plan, and share no element of the output.
    let run = |range, scratch| level.scope(|| unsafe { tiling.run(job, origin, range, scratch) });
    parallel::for_each_range(tiling.count(), work, |range| match tiling.scratch {
        0..=1024 => with_scratch::<1024>(range, &run),
        1025..=NEAR => with_scratch::<NEAR>(range, &run),
        _ => with_scratch::<FAR>(range, &run),
    });
}

/// A frame is probed page by page, so a small call must not have a large one.
#[inline(never)]
fn with_scratch<const BYTES: usize>(range: Range<usize>, body: &dyn Fn(Range<usize>, *mut u8)) {
    #[repr(align(64))]
    struct Scratch<const BYTES: usize>([u8; BYTES]);
    body(range, MaybeUninit::<Scratch<BYTES>>::uninit().as_mut_ptr().cast());
}

/// How the rows of a tile reach one side.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Direct,
    Repeats,
    /// Through scratch memory, at this offset.
    Packed(usize),
}

/// All strides are in bytes.
struct Tiling<'a> {
    loops: &'a [MapAxis],
    widths: &'a [usize],
    /// A tile's length along each loop. The last tile along a loop may be shorter.
    sizes: Dims<usize>,
    /// The loops from this one on make up a row.
    row_start: usize,
    ways: [Way; SIDES],
    scratch: usize,
}

impl<'a> Tiling<'a> {
    /// Rows of `long_row` elements are run one by one.
    #[inline(never)]
    fn new(loops: &'a [MapAxis], widths: &'a [usize], long_row: usize) -> Self {
        let within = |scratch: usize, width: usize| {
            let mut most = (scratch - SIDES * CACHE_LINE) / width;
            loop {
                match Self::of(loops, widths, most, long_row) {
                    tiling if tiling.scratch <= scratch => return tiling,
                    tiling => most = most * (15 * scratch / tiling.scratch) / 16,
                }
            }
        };
        let (widest, all) = (widths.iter().copied().fold(1, usize::max), widths.iter().sum());
        let near = within(NEAR, all);
        if near.packs_once() {
            return near;
        }
        // Mostly one input is all that is packed, and larger tiles have longer rows.
        let large = within(FAR, widest);
        if large.scratch > 0 && large.count() >= MANY_TILES { large } else { within(FAR, all) }
    }

    /// With tiles of up to `most` elements.
    fn of(loops: &'a [MapAxis], widths: &'a [usize], most: usize, long_row: usize) -> Self {
        let sizes = tile_sizes(loops, widths, most);
        let row_start = if sizes[loops.len() - 1] >= long_row { loops.len() - 1 } else { 0 };
        let mut tiling = Self { loops, widths, sizes, row_start, ways: [Way::Direct; _], scratch: 0 };
        let (outer, row) = tiling.sizes.split_at(row_start);
        let [rows, len] = [outer, row].map(|sizes| sizes.iter().product::<usize>());
        for (side, &width) in widths.iter().enumerate() {
            let (mut repeats, mut is_direct, mut step) = (true, true, width);
            for (axis, &size) in loops.iter().zip(&tiling.sizes).skip(row_start).rev().filter(|(_, size)| **size > 1) {
                repeats &= axis.strides[side] == 0;
                is_direct &= axis.strides[side] == step as isize;
                // A shorter last tile leaves a gap before the next loop's steps.
                step = if size == axis.len { step.saturating_mul(size) } else { usize::MAX >> 1 };
            }
            if !is_direct {
                tiling.ways[side] = if repeats { Way::Repeats } else { Way::Packed(tiling.scratch) };
                tiling.scratch += if repeats { 0 } else { rows * pitch(len * width) };
            }
        }
        tiling
    }

    /// Whether there is one tile, or something is packed and all of that serves the following tiles too.
    fn packs_once(&self) -> bool {
        let Some((cut, _)) = self.loops.iter().zip(&self.sizes).rfind(|(axis, size)| **size < axis.len) else {
            return true;
        };
        let stays = |(way, stride): (&Way, isize)| !matches!(way, Way::Packed(_)) || stride == 0;
        self.scratch > 0 && cut.len > FAR / NEAR && self.ways.iter().zip(cut.strides).all(stays)
    }

    fn count(&self) -> usize {
        self.loops.iter().zip(&self.sizes).map(|(axis, &size)| axis.len.div_ceil(size)).product()
    }

    /// Runs these tiles, counted in row-major order.
    unsafe fn run(&self, job: &Job<'_>, origin: Pointers, range: Range<usize>, scratch: *mut u8) {
        let mut buffers = MaybeUninit::uninit();
        let mut rows = Rows::new(job, &mut buffers);
        let mut tile: Dims<_> = self.loops.iter().copied().collect();
        let mut walked = tile.clone();
        let mut starts = self.starts_of(range.start);
        // The tile of each input that its scratch memory holds.
        let mut held = Pointers([std::ptr::null_mut(); _]);
        for _ in range {
            let mut at = origin;
            for (index, axis) in self.loops.iter().enumerate() {
                at.advance(&axis.strides, starts[index]);
                let len = self.sizes[index].min(axis.len - starts[index]);
                if std::mem::replace(&mut tile[index].len, len) != len {
                    held.0.fill(std::ptr::null_mut());
                }
                walked[index].len = len;
            }
            let mut first = at;
            // SAFETY: the tile lies within each side, and each packed side has room for it in the scratch memory.
            unsafe {
                for (side, &way) in self.ways.iter().enumerate() {
                    let Way::Packed(offset) = way else { continue };
                    first.0[side] = scratch.add(offset);
                    if std::mem::replace(&mut held.0[side], at.0[side]) != at.0[side] {
                        self.lay_out(side, &tile, &mut walked);
                        if side > 0 {
                            let place = Place { src: at.0[side], dst: first.0[side] };
                            self.copy(side, &tile, &walked, place, job.sides[side].frozen);
                        }
                    }
                }
                let (outer, row) = walked.split_at(self.row_start);
                let len = row.iter().map(|axis| axis.len).product();
                for_each_step(outer, &first, &mut |at, along| rows.run(at, len, along));
                if let Way::Packed(_) = self.ways[0] {
                    self.copy(0, &walked, &tile, Place { src: first.0[0], dst: at.0[0] }, false);
                }
            }
            for ((start, size), axis) in starts.iter_mut().zip(&self.sizes).zip(self.loops).rev() {
                *start = if *start + size < axis.len { *start + size } else { 0 };
                if *start > 0 {
                    break;
                }
            }
        }
    }

    /// Where tile `number` starts along each loop.
    fn starts_of(&self, mut number: usize) -> Dims<usize> {
        let mut starts: Dims<_> = self.loops.iter().map(|_| 0).collect();
        for ((start, &size), axis) in starts.iter_mut().zip(&self.sizes).zip(self.loops).rev() {
            if number > 0 {
                let count = axis.len.div_ceil(size);
                (number, *start) = (number / count, number % count * size);
            }
        }
        starts
    }

    /// Gives `side` its strides in scratch memory. Rows that are the same are packed once.
    fn lay_out(&self, side: usize, tile: &[MapAxis], packed: &mut [MapAxis]) {
        let mut step = self.widths[side];
        for (index, (axis, packed)) in tile.iter().zip(packed).enumerate().rev() {
            if index >= self.row_start || axis.strides[side] != 0 {
                packed.strides[side] = step as isize;
                step = if index == self.row_start { pitch(step * axis.len) } else { step * axis.len };
            }
        }
    }

    /// Copies one side of a tile between its two layouts.
    unsafe fn copy(&self, side: usize, from: &[MapAxis], to: &[MapAxis], place: Place, frozen: bool) {
        let axes =
            from.iter().zip(to).map(|(from, to)| Axis { len: to.len, src: from.strides[side], dst: to.strides[side] });
        let mut loops = Nest::new();
        loops.extend(axes.filter(|axis| axis.dst != 0));
        // SAFETY: the caller names the tile. Both layouts have positive and falling strides where they are written.
        unsafe { copy::nested(&loops, self.widths[side], place, frozen) }
    }
}

/// The room for a packed row. With an odd number of cache lines, the rows of a transpose do not evict each other.
fn pitch(bytes: usize) -> usize {
    bytes.next_multiple_of(CACHE_LINE) | CACHE_LINE
}

/// A tile of up to `most` elements: whole lines of an input that runs across the output's rows, if there is one,
/// and then as much as fits in the output's order.
fn tile_sizes(loops: &[MapAxis], widths: &[usize], most: usize) -> Dims<usize> {
    if loops.iter().map(|axis| axis.len).product::<usize>() <= most {
        return loops.iter().map(|axis| axis.len).collect();
    }
    let mut sizes: Dims<_> = loops.iter().map(|_| 1).collect();
    let inner = loops[loops.len() - 1];
    let mut count = 1;
    if let Some(side) = (1..widths.len()).find(|&side| inner.strides[side].unsigned_abs() > widths[side]) {
        let reach = |index: &usize| loops[*index].strides[side].unsigned_abs();
        let line = (SOURCE_LINE / widths[side]).min(most.isqrt());
        while let Some(index) =
            (0..loops.len()).filter(|index| sizes[*index] == 1 && reach(index) > 0).min_by_key(reach)
        {
            sizes[index] = loops[index].len.min(line / count);
            count *= sizes[index];
            if sizes[index] < loops[index].len {
                break;
            }
        }
    }
    for (size, axis) in sizes.iter_mut().zip(loops).rev() {
        count /= *size;
        *size = even_size(axis.len, most / count, CACHE_LINE).max(*size);
        count *= *size;
    }
    sizes
}

/// Calls `body` with the innermost of `loops`, at each step of the others.
#[inline(always)]
fn for_each_step(loops: &[MapAxis], at: &Pointers, body: &mut impl FnMut(&Pointers, &MapAxis)) {
    fn nested(loops: &[MapAxis], mut at: Pointers, body: &mut impl FnMut(&Pointers, &MapAxis)) {
        for _ in 0..loops[0].len {
            for_each_step(&loops[1..], &at, body);
            at.advance(&loops[0].strides, 1);
        }
    }
    if loops.len() > 1 { nested(loops, *at, body) } else { body(at, loops.first().unwrap_or(&ONCE)) }
}
