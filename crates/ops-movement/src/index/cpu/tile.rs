//! One tile of a lookup. Its indices first become offsets, and then its runs are moved. So the first
//! step depends only on the type of the indices, and the second only on the length of a run; rows
//! that have the same indices share their offsets; and each move knows which runs come next.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use fearless_simd::{Level, dispatch};

use crate::index::check::{margin, position};
use crate::index::lookup::Loop;

/// The offsets take a quarter of the nearest cache.
pub(super) const MOST_OFFSETS: usize = 1024;

const CACHE_LINE: usize = 64;

/// How many cache lines are asked for ahead of their use: about as many as a core can wait for at once.
const LINES_AHEAD: usize = 24;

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
            match self.writes {
                true => dispatch!(level, _ => self.move_runs::<true>(offsets)),
                false => dispatch!(level, _ => self.move_runs::<false>(offsets)),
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

    /// A run of up to a few vectors is one or two moves of a fixed size.
    #[inline(always)]
    unsafe fn move_runs<const WRITES: bool>(&self, offsets: &[isize]) {
        // SAFETY: each length of a move suits its runs.
        unsafe {
            match self.run {
                1 => self.for_each::<WRITES, Whole<1>>(offsets),
                2 => self.for_each::<WRITES, Whole<2>>(offsets),
                3 => self.for_each::<WRITES, Ends<2>>(offsets),
                4 => self.for_each::<WRITES, Whole<4>>(offsets),
                5..8 => self.for_each::<WRITES, Ends<4>>(offsets),
                8 => self.for_each::<WRITES, Whole<8>>(offsets),
                9..=16 => self.for_each::<WRITES, Ends<8>>(offsets),
                17..=32 => self.for_each::<WRITES, Ends<16>>(offsets),
                33..=CACHE_LINE => self.for_each::<WRITES, Ends<32>>(offsets),
                _ => self.for_each::<WRITES, Lines>(offsets),
            }
        }
    }

    #[inline(always)]
    unsafe fn for_each<const WRITES: bool, M: Mover>(&self, offsets: &[isize]) {
        let Self { sides: [rows, columns], run, .. } = *self;
        let ahead = LINES_AHEAD.div_ceil(run.div_ceil(CACHE_LINE));
        let pitch = if rows.index == 0 { 0 } else { columns.len };
        let window = self.window();
        for row in 0..rows.len {
            let Place { table, mut dense, .. } = self.origin.along(rows, row);
            let offsets = &offsets[row * pitch..][..columns.len];
            window.clone().step_by(CACHE_LINE).for_each(|at| prefetch(table.wrapping_offset(rows.table + at)));
            for (column, &offset) in offsets.iter().enumerate() {
                if !WRITES || offset != NOT_OWNED {
                    let next = offsets.get(column + ahead).filter(|&&next| !WRITES || next != NOT_OWNED);
                    let (next, here) = (table.wrapping_offset(*next.unwrap_or(&offset)), table.wrapping_offset(offset));
                    // SAFETY: both are runs of the tile.
                    unsafe { if WRITES { M::copy(dense, here, run, next) } else { M::copy(here, dense, run, next) } }
                }
                dense = dense.wrapping_offset(columns.dense);
            }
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
    /// Copies `len` bytes. `next` is a run of the table that is needed soon.
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: *const u8);
}

/// For exactly `N` bytes. These loops are so short that the processor looks far enough ahead by itself.
struct Whole<const N: usize>;

/// For `N` to `2 * N` bytes.
struct Ends<const N: usize>;

/// For more than a cache line.
struct Lines;

impl<const N: usize> Mover for Whole<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, _: usize, _: *const u8) {
        // SAFETY: the caller names `N` bytes on each side.
        unsafe { to.copy_from_nonoverlapping(from, N) }
    }
}

impl<const N: usize> Mover for Ends<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: *const u8) {
        prefetch(next);
        prefetch(next.wrapping_add(len - 1));
        // SAFETY: both moves lie within the `len` bytes.
        unsafe {
            to.copy_from_nonoverlapping(from, N);
            to.add(len - N).copy_from_nonoverlapping(from.add(len - N), N);
        }
    }
}

impl Mover for Lines {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize, next: *const u8) {
        let line = |at: usize| {
            prefetch(next.wrapping_add(at));
            // SAFETY: each line lies within the `len` bytes.
            unsafe { to.add(at).copy_from_nonoverlapping(from.add(at), CACHE_LINE) }
        };
        let mut at = 0;
        while at < len - CACHE_LINE {
            line(at);
            at += CACHE_LINE;
        }
        line(len - CACHE_LINE);
        prefetch(next.wrapping_add(len - 1));
    }
}

/// Asks for the cache line at `address`, which may be any number.
#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it, and it cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it is only a hint, and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
