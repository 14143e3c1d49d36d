//! Rows along which each side is contiguous or repeats one element, in any dtype.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use arrayvec::ArrayVec;
use axten_tensor_core::{DType, MapAxis, MapPlan};

use super::kernel::{Kernel, Loop};
use crate::VectorLevel;
use crate::convert::rows::Caster;
use crate::copy::nest::Place;

pub(super) const SIDES: usize = MapPlan::SIDES;

/// The bytes of each side's buffer. All stay in the nearest cache, and a call of the kernel is cheap beside them.
const BUFFER: usize = 4096;

/// The most copies that a buffer holds of an element that repeats. The kernel takes a row in blocks of this length.
const BLOCK: usize = 128;

/// A loop of one step.
pub(super) const ONCE: MapAxis = MapAxis { len: 1, strides: [0; _] };

/// A position in the output and then in each input. It may lie outside them between steps.
#[derive(Clone, Copy)]
pub(super) struct Pointers(pub [*mut u8; SIDES]);

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Pointers {}

impl Pointers {
    #[inline(always)]
    pub fn advance(&mut self, strides: &[isize; SIDES], steps: usize) {
        for (pointer, stride) in self.0.iter_mut().zip(strides) {
            *pointer = pointer.wrapping_offset(stride.wrapping_mul(steps as isize));
        }
    }
}

/// The output or one input.
#[derive(Clone, Copy)]
pub(super) struct Side {
    /// The dtype in memory.
    stored: DType,
    /// The closure's.
    computed: DType,
    /// Whether the bytes between its elements may be loaded too.
    pub frozen: bool,
}

impl Side {
    /// The bytes of an element in memory.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.stored.size()
    }
}

/// Between integers of one width a cast changes no bit.
#[inline(always)]
fn needs_cast(a: DType, b: DType) -> bool {
    a != b && !(a.is_integer() && b.is_integer() && a.size() == b.size())
}

/// What is the same for all the rows of a call.
pub(super) struct Job<'a> {
    pub kernel: &'a Kernel<'a>,
    pub sides: ArrayVec<Side, SIDES>,
    /// A bit for each side that has one element for a whole row.
    pub repeats: u32,
    /// A bit for each side whose memory the kernel must not see, since it has another dtype or is the output's.
    buffered: u32,
    /// The bytes that could be written in the time that one element takes.
    cost: usize,
}

impl<'a> Job<'a> {
    #[inline(always)]
    pub fn new(kernel: &'a Kernel<'a>) -> Self {
        Self { kernel, sides: ArrayVec::new(), repeats: 0, buffered: 0, cost: kernel.cost }
    }

    /// Adds the output, or the next input.
    #[inline(always)]
    pub fn add(&mut self, stored: DType, computed: DType, frozen: bool) {
        let mut width = stored.size();
        if stored != computed {
            self.buffered |= u32::from(needs_cast(stored, computed)) << self.sides.len();
            width = width.max(computed.size());
        }
        self.cost = self.cost.saturating_add(width);
        self.sides.push(Side { stored, computed, frozen });
    }

    #[inline(always)]
    pub fn add_in_place(&mut self, computed: DType) {
        self.buffered |= 1 << self.sides.len();
        self.add(self.sides[0].stored, computed, false);
    }

    /// The kernel's loop that takes these repeats from where they lie, if it has one.
    #[inline(always)]
    fn own_loop(&self) -> Option<Loop> {
        match self.repeats {
            0 => Some(self.kernel.plain),
            repeats => self.kernel.with_factors.filter(|_| repeats == (1 << self.sides.len()) - 4),
        }
    }

    /// The kernel's loop that needs no buffer, if it has one.
    #[inline(always)]
    pub fn direct_loop(&self) -> Option<Loop> {
        self.own_loop().filter(|_| self.is_unbuffered())
    }

    #[inline(always)]
    pub fn is_unbuffered(&self) -> bool {
        self.buffered == 0
    }

    /// The bytes that could be written in the time that `len` elements take.
    #[inline(always)]
    pub fn work(&self, len: usize) -> usize {
        len.saturating_mul(self.cost)
    }

    /// The bytes from one element of a row to the next.
    #[inline(always)]
    pub fn stride(&self, side: usize) -> usize {
        if self.repeats >> side & 1 == 1 { 0 } else { self.sides[side].width() }
    }
}

/// A buffer for each side. It is lent to [`Rows`], since it is too large to move.
#[repr(align(64))]
pub(super) struct Buffers {
    _bytes: [[u8; BUFFER]; SIDES],
}

/// One thread's means to run rows.
pub(super) struct Rows<'a> {
    job: &'a Job<'a>,
    buffers: &'a mut MaybeUninit<Buffers>,
    level: VectorLevel,
    /// The elements that fit the buffer of each side that passes through one.
    step: usize,
    lanes: ArrayVec<Lane, SIDES>,
}

/// The way between one side and its buffer.
struct Lane {
    caster: Option<Caster>,
    /// The bytes from one element of a row to the next.
    stride: usize,
    /// For a side that repeats: the element that its buffer holds, and how many times.
    holds: (*mut u8, usize),
}

impl Lane {
    #[inline(always)]
    unsafe fn transfer(&self, src: *const u8, dst: *mut u8, len: usize) {
        // SAFETY: the caller names these elements.
        unsafe {
            match self.caster {
                Some(caster) => caster.cast(Place { src, dst }, len),
                None => ptr::copy_nonoverlapping(src, dst, len * self.stride),
            }
        }
    }
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn new(job: &'a Job<'a>, buffers: &'a mut MaybeUninit<Buffers>) -> Self {
        let mut rows = Self { job, buffers, level: VectorLevel::current(), step: usize::MAX, lanes: ArrayVec::new() };
        for (index, side) in job.sides.iter().enumerate() {
            let (from, to) = if index == 0 { (side.computed, side.stored) } else { (side.stored, side.computed) };
            let caster = needs_cast(from, to).then(|| Caster::new(from, to, rows.level));
            rows.lanes.push(Lane { caster, stride: job.stride(index), holds: (ptr::null_mut(), 0) });
            if (job.buffered & !job.repeats) >> index & 1 == 1 {
                rows.step = rows.step.min(BUFFER >> side.computed.size().ilog2());
            }
        }
        rows
    }

    /// Runs a row of `len` elements at each step of `rows`.
    ///
    /// # Safety
    ///
    /// At each step, each side has `len` aligned elements, or one if it repeats, and `len` is not 0. Nothing else
    /// reaches the output's. An element that repeats does not change while `self` lives.
    #[inline(always)]
    pub unsafe fn run(&mut self, at: &Pointers, len: usize, rows: &MapAxis) {
        // SAFETY: a side that is not buffered has the closure's type, and is apart from the output.
        unsafe {
            if let Some(body) = self.job.direct_loop() {
                return self.job.kernel.run(body, at, len, rows);
            }
            let mut at = *at;
            for _ in 0..rows.len {
                self.buffered(&at, len);
                at.advance(&rows.strides, 1);
            }
        }
    }

    unsafe fn buffered(&mut self, at: &Pointers, len: usize) {
        let (job, buffers) = (self.job, self.buffers.as_mut_ptr().cast::<u8>());
        let (own_loop, mut seen) = (job.own_loop(), *at);
        let mut done = 0;
        while done < len {
            let count = self.step.min(len - done);
            let copies = if own_loop.is_some() { 1 } else { count.min(BLOCK) };
            // SAFETY: each step lies within the row and fits the buffers, and is read before it is written.
            unsafe {
                for (index, (side, lane)) in job.sides.iter().zip(&mut self.lanes).enumerate() {
                    let (memory, buffer) = (at.0[index].add(done * lane.stride), buffers.add(index * BUFFER));
                    let is_buffered = job.buffered >> index & 1 == 1;
                    seen.0[index] = if lane.stride == 0 || is_buffered { buffer } else { memory };
                    if lane.stride == 0 {
                        if lane.holds.0 != memory || lane.holds.1 < copies {
                            let element = lane.caster.map_or(memory, |caster| {
                                caster.cast(Place { src: memory, dst: buffer }, 1);
                                buffer
                            });
                            repeat(element, side.computed.size(), buffer, copies, self.level);
                            lane.holds = (memory, copies);
                        }
                    } else if is_buffered && index > 0 {
                        lane.transfer(memory, buffer, count);
                    }
                }
                match own_loop {
                    Some(body) => job.kernel.run(body, &seen, count, &ONCE),
                    None => self.in_blocks(&mut seen, count),
                }
                if job.buffered & 1 == 1 {
                    self.lanes[0].transfer(buffers, at.0[0].add(done * self.lanes[0].stride), count);
                }
            }
            done += count;
        }
    }

    /// Runs a row in which each side that repeats has a [`BLOCK`] of copies, or `len` if that is less.
    #[inline(always)]
    unsafe fn in_blocks(&self, at: &mut Pointers, len: usize) {
        let (kernel, mut blocks) = (self.job.kernel, MapAxis { len: len / BLOCK, ..ONCE });
        for ((stride, side), lane) in blocks.strides.iter_mut().zip(&self.job.sides).zip(&self.lanes) {
            *stride = if lane.stride == 0 { 0 } else { (BLOCK * side.computed.size()) as isize };
        }
        // SAFETY: the whole blocks and the rest make up the row.
        unsafe {
            kernel.run(kernel.plain, at, BLOCK, &blocks);
            if !len.is_multiple_of(BLOCK) {
                at.advance(&blocks.strides, blocks.len);
                kernel.run(kernel.plain, at, len % BLOCK, &ONCE);
            }
        }
    }
}

/// Fills a buffer with at least `count` copies of an element of `width` bytes, which may lie in it.
#[inline]
unsafe fn repeat(element: *const u8, width: usize, buffer: *mut u8, count: usize, level: VectorLevel) {
    #[inline(always)]
    unsafe fn fill<T: Copy, const LINE: usize>(element: *const u8, buffer: *mut u8, count: usize) {
        // SAFETY: a buffer is a whole number of lines.
        unsafe {
            let line = MaybeUninit::new([element.cast::<T>().read_unaligned(); LINE]);
            slice::from_raw_parts_mut(buffer.cast::<MaybeUninit<[T; LINE]>>(), count.div_ceil(LINE)).fill(line);
        }
    }
    level.vectorize(
        #[inline(always)]
        // SAFETY: the caller names the element and the buffer.
        || unsafe {
            match width {
                1 => fill::<u8, 64>(element, buffer, count),
                2 => fill::<u16, 32>(element, buffer, count),
                4 => fill::<u32, 16>(element, buffer, count),
                8 => fill::<u64, 8>(element, buffer, count),
                _ => fill::<[u64; 2], 4>(element, buffer, count),
            }
        },
    );
}
