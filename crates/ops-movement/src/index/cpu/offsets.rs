//! Turning the indices of a block into offsets in the table.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::task::Task;
use crate::index::check::{margin, position};
use crate::index::lookup::Loop;

/// The most runs of a block. Their offsets take a quarter of the nearest cache.
pub(super) const MOST_RUNS: usize = 1024;

const PAGE: usize = 4 << 10;

/// Which positions of the indexed axis a thread writes.
pub(super) enum Owner {
    All,
    Range(Range<usize>),
    /// Some `shares` out `of` all. Pages are dealt out by a hash, so that neither nearby nor evenly spaced indices all
    /// go one way.
    Pages {
        shares: Range<usize>,
        of: usize,
    },
}

impl Owner {
    #[inline(always)]
    pub fn has(&self, position: usize, stride: isize) -> bool {
        match self {
            Self::All => true,
            Self::Range(range) => range.contains(&position),
            Self::Pages { shares, of } => {
                let hash = ((position.wrapping_mul(stride as usize) / PAGE) as u32).wrapping_mul(0x9e37_79b9);
                shares.contains(&(((u64::from(hash) * *of as u64) >> u32::BITS) as usize))
            }
        }
    }
}

/// A number for each run of a block.
#[repr(align(64))]
pub(super) struct List([MaybeUninit<isize>; MOST_RUNS]);

impl List {
    #[inline(always)]
    pub fn new() -> Self {
        Self([MaybeUninit::uninit(); _])
    }

    /// Lists what the `stride`s add up to at each step of `loops`, which come innermost first.
    pub fn set(&mut self, loops: &[Loop], stride: fn(&Loop) -> isize) -> &[isize] {
        let mut len = 1;
        self.0[0].write(0);
        for each in loops {
            let (end, mut shift) = (len * each.len, stride(each));
            while len < end {
                let (known, rest) = self.0[..end].split_at_mut(len);
                for (new, known) in rest.iter_mut().zip(known) {
                    // SAFETY: the first `len` are written.
                    new.write(unsafe { known.assume_init() } + shift);
                }
                (len, shift) = (end.min(2 * len), shift.wrapping_mul(2));
            }
        }
        // SAFETY: as above.
        unsafe { self.0[..len].assume_init_ref() }
    }
}

/// Where the runs of a block are, before their indices are added, and where those are; both from the block's first.
#[derive(Clone, Copy)]
pub(super) struct Pattern<'a> {
    pub starts: &'a [isize],
    /// There are none if the indices follow each other.
    pub places: Option<&'a [isize]>,
}

/// The offsets of the last block, which serve again for as long as blocks of one [`Pattern`] have the same indices.
pub(super) struct Offsets<'a> {
    list: &'a mut List,
    first_index: *const u8,
    len: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(list: &'a mut List) -> Self {
        Self { list, first_index: std::ptr::null(), len: 0 }
    }

    /// The offset of each run, or `other` for one that is not `owner`'s; unless an index is out of range.
    ///
    /// # Safety
    ///
    /// The pattern names indices from `first_index`. It is the same in every call, but for its length.
    #[inline(always)]
    pub unsafe fn of(
        &mut self,
        task: &Task,
        pattern: Pattern<'_>,
        first_index: *const u8,
        (owner, other): (&Owner, isize),
    ) -> Option<&[isize]> {
        let (offsets, is_shared) = (&mut self.list.0[..pattern.starts.len()], matches!(owner, Owner::All));
        if !is_shared || self.first_index != first_index || self.len < offsets.len() {
            let resolve = if task.index_width == size_of::<i32>() { resolve::<i32> } else { resolve::<i64> };
            self.len = 0;
            // SAFETY: the caller names the indices.
            unsafe { resolve(task, &pattern, first_index, owner, other, offsets) }.then_some(())?;
            (self.first_index, self.len) = (first_index, if is_shared { offsets.len() } else { 0 });
        }
        // SAFETY: they are written, now or for an earlier block.
        Some(unsafe { offsets.assume_init_ref() })
    }
}

/// Returns whether all indices are in range.
unsafe fn resolve<I: Copy + Into<i64>>(
    task: &Task,
    &Pattern { starts, places }: &Pattern<'_>,
    first: *const u8,
    owner: &Owner,
    other: isize,
    offsets: &mut [MaybeUninit<isize>],
) -> bool {
    let (&Task { extent, stride, level, .. }, first) = (task, first.cast::<I>());
    // Vectors multiply 32 bits in one step, and load only what is contiguous.
    if places.is_none()
        && !matches!(owner, Owner::Pages { .. })
        && i32::try_from(extent | stride.unsigned_abs()).is_ok()
    {
        // SAFETY: the caller names the indices.
        let indices = unsafe { std::slice::from_raw_parts(first, offsets.len()) };
        let axis = (extent as i64, stride as i32);
        return level.vectorize(
            #[inline(always)]
            || match *owner {
                Owner::Range(Range { start, end }) => {
                    let choose =
                        |at: usize, own| select_unpredictable(at.wrapping_sub(start) < end - start, own, other);
                    in_vectors::<I, false>(indices, axis, starts, offsets, choose)
                        || in_vectors::<I, true>(indices, axis, starts, offsets, choose)
                }
                _ => {
                    in_vectors::<I, false>(indices, axis, starts, offsets, |_, own| own)
                        || in_vectors::<I, true>(indices, axis, starts, offsets, |_, own| own)
                }
            },
        );
    }
    let mut signs = 0;
    for (nth, (offset, &start)) in offsets.iter_mut().zip(starts).enumerate() {
        let place = places.map_or((nth * size_of::<I>()) as isize, |places| places[nth]);
        // SAFETY: the caller names the indices.
        let index = unsafe { first.byte_offset(place).read() }.into();
        let position = position(index, extent);
        signs |= margin(index, extent);
        let own = (position as isize).wrapping_mul(stride).wrapping_add(start);
        offset.write(if owner.has(position, stride) { own } else { other });
    }
    signs >= 0
}

/// Unless it `WRAPS`, a negative index counts as out of range.
#[inline(always)]
fn in_vectors<I: Copy + Into<i64>, const WRAPS: bool>(
    indices: &[I],
    (extent, stride): (i64, i32),
    starts: &[isize],
    offsets: &mut [MaybeUninit<isize>],
    choose: impl Fn(usize, isize) -> isize,
) -> bool {
    let mut signs = 0;
    for ((offset, &index), &start) in offsets.iter_mut().zip(indices).zip(starts) {
        let index: i64 = index.into();
        let position = if WRAPS && index < 0 { index + extent } else { index };
        signs |= position | (extent - 1).wrapping_sub(position);
        let own = (position as i32 as isize).wrapping_mul(stride as isize).wrapping_add(start);
        offset.write(choose(position as usize, own));
    }
    signs >= 0
}
