//! One tile of a lookup. Its indices first become offsets, and then its runs are moved. So the first
//! step depends only on the type of the indices, and the second only on the length of a run; rows
//! that have the same indices share their offsets; and each move knows which runs come next.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use fearless_simd::{Level, dispatch};

use crate::index::check::{margin, position};
use crate::index::lookup::Loop;
use axten_backend_cpu::prefetch;

/// The offsets take a quarter of the nearest cache.
pub(super) const MOST_OFFSETS: usize = 1024;

const CACHE_LINE: usize = 64;

/// How many cache lines are asked for ahead of their use: about as many as a core can wait for at once.
const LINES_AHEAD: usize = 24;

/// A table of this size soon is in a core's own caches, and is not worth asking for.
const NEAR: usize = 128 << 10;

/// In place of an offset that another thread owns.
const NOT_OWNED: isize = isize::MIN;

/// An address in each of the three tensors.
#[derive(Clone, Copy)]
pub(super) struct Place {
    table: *mut u8,
    index: *const u8,
    dense: *mut u8,
}

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Place {}

impl Place {
    pub fn new(table: NonNull<u8>, index: NonNull<u8>, dense: NonNull<u8>) -> Self {
        Self { table: table.as_ptr(), index: index.as_ptr(), dense: dense.as_ptr() }
    }

    #[inline(always)]
    pub fn along(self, each: Loop, steps: usize) -> Self {
        let steps = steps as isize;
        Self {
            table: self.table.wrapping_offset(each.table * steps),
            index: self.index.wrapping_offset(each.index * steps),
            dense: self.dense.wrapping_offset(each.dense * steps),
        }
    }
}

/// Where a tile's runs are in the table, each from the start of its row.
pub(super) struct Offsets([MaybeUninit<isize>; MOST_OFFSETS]);

impl Offsets {
    pub fn new() -> Self {
        Self([MaybeUninit::uninit(); _])
    }
}

/// Rows and columns of runs. Sizes and strides are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub origin: Place,
    pub sides: [Loop; 2],
    pub run: usize,
    pub extent: usize,
    pub stride: isize,
    pub index_width: usize,
    /// Whether runs move into the table, and not out of it.
    pub writes: bool,
}

impl Tile {
    pub const ROWS: usize = 0;
    pub const COLUMNS: usize = 1;

    /// Moves the runs in row-major order, or moves nothing and returns false if an index is out of range.
    /// With several `owners`, it moves only those whose place in the table falls to `owner`.
    ///
    /// # Safety
    ///
    /// With indices in range the tile lies within its tensors, and nothing else reaches what it writes.
    pub unsafe fn run(&self, level: Level, offsets: &mut Offsets, (owner, owners): (usize, usize)) -> bool {
        // SAFETY: the caller's promises carry over.
        let resolved = unsafe {
            match self.index_width {
                4 => dispatch!(level, _ => self.resolve::<i32>(offsets)),
                _ => dispatch!(level, _ => self.resolve::<i64>(offsets)),
            }
        };
        let Some(offsets) = resolved else { return false };
        if owners > 1 {
            // Pages are dealt out by a hash, so that neither nearby nor evenly spaced indices all go one way.
            let owner_of =
                |offset: isize| (u64::from(((offset >> 12) as u32).wrapping_mul(0x9e37_79b9)) * owners as u64) >> 32;
            for offset in offsets.iter_mut() {
                *offset = if owner_of(*offset) == owner as u64 { *offset } else { NOT_OWNED };
            }
        }
        // SAFETY: the indices are in range.
        unsafe {
            match (self.writes, owners > 1) {
                (false, _) => self.move_runs::<false, false>(level, offsets),
                (true, false) => self.move_runs::<true, false>(level, offsets),
                (true, true) => self.move_runs::<true, true>(level, offsets),
            }
        }
        true
    }

    /// The offsets of every row, or of one if all have the same.
    #[inline(always)]
    unsafe fn resolve<'a, I: Copy + Into<i64>>(&self, offsets: &'a mut Offsets) -> Option<&'a mut [isize]> {
        let Self { sides: [rows, columns], extent, stride, .. } = *self;
        let offsets = &mut offsets.0[..columns.len * if rows.index == 0 { 1 } else { rows.len }];
        let mut signs = 0;
        for (row, offsets) in offsets.chunks_exact_mut(columns.len).enumerate() {
            let first = self.origin.along(rows, row).index;
            let mut fill = |index_stride: isize| {
                for (column, offset) in (0..).zip(&mut *offsets) {
                    // SAFETY: the tile lies within the indices.
                    let index = unsafe { first.offset(column * index_stride).cast::<I>().read() }.into();
                    signs |= margin(index, extent);
                    offset.write(
                        (position(index, extent) as isize).wrapping_mul(stride).wrapping_add(column * columns.table),
                    );
                }
            };
            // With a constant stride the loop is vectorised.
            if columns.index == size_of::<I>() as isize { fill(size_of::<I>() as isize) } else { fill(columns.index) }
        }
        // SAFETY: each was just written.
        (signs >= 0).then(|| unsafe { offsets.assume_init_mut() })
    }

    /// A run of up to a cache line is one or two moves of a fixed size.
    unsafe fn move_runs<const WRITES: bool, const SHARED: bool>(&self, level: Level, offsets: &[isize]) {
        // SAFETY: each way to copy suits its runs.
        unsafe {
            match self.run {
                1 => self.for_each::<WRITES, SHARED, Whole<1>>(offsets),
                2 => self.for_each::<WRITES, SHARED, Whole<2>>(offsets),
                3 => self.for_each::<WRITES, SHARED, Ends<2>>(offsets),
                4 => self.for_each::<WRITES, SHARED, Whole<4>>(offsets),
                5..8 => self.for_each::<WRITES, SHARED, Ends<4>>(offsets),
                8 => self.for_each::<WRITES, SHARED, Whole<8>>(offsets),
                9..16 => self.for_each::<WRITES, SHARED, Ends<8>>(offsets),
                16 => self.for_each::<WRITES, SHARED, Whole<16>>(offsets),
                17..=32 => self.for_each::<WRITES, SHARED, Ends<16>>(offsets),
                33..=CACHE_LINE => self.for_each::<WRITES, SHARED, Ends<32>>(offsets),
                _ => dispatch!(level, _ => self.for_each::<WRITES, SHARED, Lines>(offsets)),
            }
        }
    }

    #[inline(always)]
    unsafe fn for_each<const WRITES: bool, const SHARED: bool, M: Mover>(&self, offsets: &[isize]) {
        let Self { sides: [rows, columns], run, .. } = *self;
        let (pitch, window) = (if rows.index == 0 { 0 } else { columns.len }, self.window());
        let is_near = !window.is_empty() || (self.extent * self.stride.unsigned_abs() <= NEAR && run <= CACHE_LINE);
        let ahead = if is_near { offsets.len() } else { LINES_AHEAD.div_ceil(run.div_ceil(CACHE_LINE)) };
        // A short run that is not owned is copied here, since a branch on that could not be predicted.
        let mut nowhere = MaybeUninit::<[u8; CACHE_LINE]>::uninit();
        let nowhere = nowhere.as_mut_ptr().cast::<u8>();
        for row in 0..rows.len {
            let Place { table, mut dense, .. } = self.origin.along(rows, row);
            let find =
                |offset| select_unpredictable(SHARED && offset == NOT_OWNED, nowhere, table.wrapping_offset(offset));
            let mut copy = |offset, next: Option<*mut u8>| {
                if !(SHARED && M::IS_LONG && offset == NOT_OWNED) {
                    let (from, to) = if WRITES { (dense, find(offset)) } else { (find(offset), dense) };
                    // SAFETY: both are runs of the tile, or one is room for a short run.
                    unsafe { M::copy(from, to, run, next) };
                } else if let Some(next) = next {
                    prefetch(next);
                }
                dense = dense.wrapping_offset(columns.dense);
            };
            window.clone().step_by(CACHE_LINE).for_each(|at| prefetch(table.wrapping_offset(rows.table + at)));
            let own = &offsets[row * pitch..][..columns.len];
            let later = offsets.get(row * pitch + ahead..).unwrap_or_default();
            own.iter().zip(later).for_each(|(&offset, &next)| copy(offset, Some(find(next))));
            own.iter().skip(later.len()).for_each(|&offset| copy(offset, None));
        }
    }

    /// The part of the table that one row picks from, if the row is likely to touch most of its lines.
    /// The next row's is then fetched in order, which memory serves far quicker than the order of the indices.
    #[inline(always)]
    fn window(&self) -> std::ops::Range<isize> {
        let Self { sides: [rows, columns], extent, stride, .. } = *self;
        let reach = (extent - 1) as isize * stride;
        let lines = reach.unsigned_abs() / CACHE_LINE;
        let is_dense =
            columns.table == 0 && rows.table != 0 && self.run <= CACHE_LINE && (2..=columns.len).contains(&lines);
        if is_dense { reach.min(0)..reach.max(0) + self.run as isize } else { 0..0 }
    }
}

/// A way to copy a run.
trait Mover {
    /// Whether its runs are longer than a cache line.
    const IS_LONG: bool = false;

    /// Copies `len` bytes, and asks for those of `next`, a run of the table that is needed soon.
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: Option<*mut u8>);
}

/// For exactly `N` bytes.
struct Whole<const N: usize>;

/// For `N` to `2 * N` bytes.
struct Ends<const N: usize>;

/// For more than a cache line.
struct Lines;

impl<const N: usize> Mover for Whole<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, _: usize, next: Option<*mut u8>) {
        if let Some(next) = next {
            prefetch(next);
        }
        // SAFETY: the caller names `N` bytes on each side.
        unsafe { to.copy_from_nonoverlapping(from, N) }
    }
}

impl<const N: usize> Mover for Ends<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: Option<*mut u8>) {
        // SAFETY: both moves lie within the `len` bytes.
        unsafe {
            Whole::<N>::copy(from, to, N, next);
            Whole::<N>::copy(from.add(len - N), to.add(len - N), N, next.map(|next| next.wrapping_add(len - 1)));
        }
    }
}

impl Mover for Lines {
    const IS_LONG: bool = true;

    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: Option<*mut u8>) {
        let (mut at, last) = (0, len - CACHE_LINE);
        // SAFETY: each line lies within the `len` bytes.
        unsafe {
            while at < last {
                Whole::<CACHE_LINE>::copy(from.add(at), to.add(at), CACHE_LINE, next.map(|next| next.wrapping_add(at)));
                at += CACHE_LINE;
            }
            Ends::<{ CACHE_LINE / 2 }>::copy(
                from.add(last),
                to.add(last),
                CACHE_LINE,
                next.map(|next| next.wrapping_add(last)),
            );
        }
    }
}
