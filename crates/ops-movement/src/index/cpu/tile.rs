//! One tile of a lookup. Its indices first become offsets, and then its runs are moved. So the first
//! step depends only on the type of the indices, and the second only on the length of a run; rows
//! that have the same indices share their offsets; and each move knows which runs come next.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use fearless_simd::{Level, dispatch};

use crate::index::check::{margin, position};
use crate::index::lookup::Loop;
use axten_backend_cpu::prefetch;

/// The offsets take a quarter of the nearest cache.
pub(super) const MOST_OFFSETS: usize = 1024;

pub(super) const CACHE_LINE: usize = 64;

/// How many cache lines are asked for ahead of their use: about as many as a core can wait for at once.
const LINES_AHEAD: usize = 24;

/// A table of this size soon is in a core's own caches, and is not worth asking for.
const NEAR: usize = 128 << 10;

/// In place of an offset that another thread owns.
const NOT_OWNED: isize = isize::MIN;

/// An address in each of the three tensors.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub table: *mut u8,
    pub index: *const u8,
    pub dense: *mut u8,
}

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Place {}

impl Place {
    pub fn new(table: NonNull<u8>, index: NonNull<u8>, dense: NonNull<u8>) -> Self {
        Self { table: table.as_ptr(), index: index.as_ptr(), dense: dense.as_ptr() }
    }

    /// At the `nth` step of `loops`, which come outermost first.
    pub fn at(self, loops: &[Loop], nth: usize) -> Self {
        loops.iter().rev().fold((self, nth), |(at, rest), &each| (at.along(each, rest % each.len), rest / each.len)).0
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
pub(super) struct Tile<'a> {
    pub origin: Place,
    pub sides: [Loop; 2],
    /// Where each column starts in the table, if they are several loops and so not evenly spaced there.
    pub starts: &'a [isize],
    pub run: usize,
    pub extent: usize,
    pub stride: isize,
    pub index_width: usize,
    /// Whether runs move into the table, and not out of it.
    pub writes: bool,
}

impl Tile<'_> {
    pub const ROWS: usize = 0;
    pub const COLUMNS: usize = 1;

    /// Moves the runs in row-major order, or moves nothing and returns false if an index is out of range.
    /// With several `owners`, which only runs longer than a cache line may have, it moves only those whose place in
    /// the table falls to `owner`.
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
            if self.writes { self.move_runs::<true>(level, offsets) } else { self.move_runs::<false>(level, offsets) }
        }
        true
    }

    /// The offsets of every row, or of one if all have the same.
    #[inline(always)]
    unsafe fn resolve<'a, I: Copy + Into<i64>>(&self, offsets: &'a mut Offsets) -> Option<&'a mut [isize]> {
        let Self { sides: [rows, columns], starts, extent, stride, .. } = *self;
        let offsets = &mut offsets.0[..columns.len * if rows.index == 0 { 1 } else { rows.len }];
        // Vectors multiply 32 bits in one step, and load only what is contiguous.
        let is_plain =
            columns.index == size_of::<I>() as isize && i32::try_from(extent | stride.unsigned_abs()).is_ok();
        let mut signs = 0;
        for (row, offsets) in offsets.chunks_exact_mut(columns.len).enumerate() {
            let first = self.origin.along(rows, row).index.cast::<I>();
            let mut find = |index: *const I, is_plain: bool| {
                // SAFETY: the tile lies within the indices.
                let index = unsafe { index.read() }.into();
                signs |= margin(index, extent);
                let factors = [position(index, extent) as isize, stride];
                let [position, stride] = if is_plain { factors.map(|factor| factor as i32 as isize) } else { factors };
                position.wrapping_mul(stride)
            };
            if is_plain && starts.is_empty() {
                for (column, offset) in offsets.iter_mut().enumerate() {
                    offset.write(find(first.wrapping_add(column), true).wrapping_add(column as isize * columns.table));
                }
            } else if is_plain {
                for (column, (offset, &start)) in offsets.iter_mut().zip(&starts[..columns.len]).enumerate() {
                    offset.write(find(first.wrapping_add(column), true).wrapping_add(start));
                }
            } else {
                for (column, offset) in (0..).zip(offsets) {
                    let start = starts.get(column as usize).copied().unwrap_or(column * columns.table);
                    offset.write(find(first.wrapping_byte_offset(column * columns.index), false).wrapping_add(start));
                }
            }
        }
        // SAFETY: each was just written.
        (signs >= 0).then(|| unsafe { offsets.assume_init_mut() })
    }

    /// A run of up to a cache line is one or two moves of a fixed size.
    unsafe fn move_runs<const WRITES: bool>(&self, level: Level, offsets: &[isize]) {
        // SAFETY: each way to copy suits its runs.
        unsafe {
            match self.run {
                1 => self.for_each::<WRITES, Whole<1>, 8>(offsets),
                2 => self.for_each::<WRITES, Whole<2>, 8>(offsets),
                3 => self.for_each::<WRITES, Ends<2>, 1>(offsets),
                4 => self.for_each::<WRITES, Whole<4>, 8>(offsets),
                5..8 => self.for_each::<WRITES, Ends<4>, 1>(offsets),
                8 => self.for_each::<WRITES, Whole<8>, 8>(offsets),
                9..16 => self.for_each::<WRITES, Ends<8>, 1>(offsets),
                16 => self.for_each::<WRITES, Whole<16>, 1>(offsets),
                17..=32 => self.for_each::<WRITES, Ends<16>, 1>(offsets),
                33..=CACHE_LINE => self.for_each::<WRITES, Ends<32>, 1>(offsets),
                _ => dispatch!(level, _ => self.for_each::<WRITES, Lines, 1>(offsets)),
            }
        }
    }

    /// A `GROUP` of offsets is loaded before any is used. Where loads may not pass older stores whose address is
    /// unknown, each write would otherwise wait for the one before.
    #[inline(always)]
    unsafe fn for_each<const WRITES: bool, M: Mover, const GROUP: usize>(&self, offsets: &[isize]) {
        let Self { sides: [rows, columns], run, .. } = *self;
        let (pitch, window) = (if rows.index == 0 { 0 } else { columns.len }, self.window());
        let is_near = !window.is_empty() || (self.extent * self.stride.unsigned_abs() <= NEAR && run <= CACHE_LINE);
        let ahead = if is_near { offsets.len() } else { LINES_AHEAD.div_ceil(run.div_ceil(CACHE_LINE)) };
        for row in 0..rows.len {
            let Place { table, mut dense, .. } = self.origin.along(rows, row);
            let find = |offset| table.wrapping_offset(offset);
            let mut copy = |offset, next: Option<*mut u8>| {
                if !(WRITES && M::IS_LONG && offset == NOT_OWNED) {
                    let (from, to) = if WRITES { (dense, find(offset)) } else { (find(offset), dense) };
                    // SAFETY: both are runs of the tile.
                    unsafe { M::copy(from, to, run, next) };
                } else if let Some(next) = next {
                    prefetch(next);
                }
                dense = dense.wrapping_offset(columns.dense);
            };
            window.clone().step_by(CACHE_LINE).for_each(|at| prefetch(table.wrapping_offset(rows.table + at)));
            let own = &offsets[row * pitch..][..columns.len];
            let later = offsets.get(row * pitch + ahead..).unwrap_or_default();
            let ((groups, rest), later) = (own.as_chunks::<GROUP>(), later.as_chunks::<GROUP>().0);
            for (&group, &next) in groups.iter().zip(later) {
                (0..GROUP).for_each(|nth| {
                    copy(
                        group[nth],
                        Some(next[nth]).filter(|&next| !(WRITES && M::IS_LONG && next == NOT_OWNED)).map(find),
                    )
                });
            }
            for &group in groups.iter().skip(later.len()) {
                (0..GROUP).for_each(|nth| copy(group[nth], None));
            }
            rest.iter().for_each(|&offset| copy(offset, None));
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
