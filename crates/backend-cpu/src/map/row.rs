//! One row, along which each side is contiguous or repeats one element, in any dtype.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use arrayvec::ArrayVec;
use axten_tensor_core::{DType, MapPlan};

use super::kernel::{BLOCK, Kernel};
use crate::VectorLevel;
use crate::convert::rows::Caster;
use crate::copy::nest::Place;

pub(super) const SIDES: usize = MapPlan::SIDES;

/// The bytes of each side's buffer. All stay in the nearest cache, and a call of the kernel is cheap beside them.
const BUFFER: usize = 4096;

/// A position in the output and then in each input. It may lie outside them between steps.
#[derive(Clone, Copy)]
pub(super) struct Pointers(pub [*mut u8; SIDES]);

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Pointers {}

/// The output or one input.
#[derive(Clone, Copy)]
pub(super) struct Side {
    /// The dtype in memory.
    stored: DType,
    /// The closure's.
    computed: DType,
    /// Whether it has one element for a whole row.
    pub repeats: bool,
    /// Whether the kernel must not see its memory, which has another dtype or is the output's.
    is_buffered: bool,
    /// Whether the bytes between its elements may be loaded too.
    pub frozen: bool,
}

impl Side {
    #[inline(always)]
    fn new(stored: DType, computed: DType) -> Self {
        Self { stored, computed, repeats: false, is_buffered: needs_cast(stored, computed), frozen: false }
    }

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
    pub level: VectorLevel,
    pub sides: ArrayVec<Side, SIDES>,
}

impl<'a> Job<'a> {
    #[inline(always)]
    pub fn new(kernel: &'a Kernel<'a>, level: VectorLevel, output: DType) -> Self {
        let mut sides = ArrayVec::new();
        sides.push(Side::new(output, kernel.output));
        Self { kernel, level, sides }
    }

    #[inline(always)]
    pub fn add_tensor(&mut self, dtype: DType, repeats: bool, frozen: bool) {
        self.sides.push(Side { repeats, frozen, ..self.next_input(dtype) });
    }

    #[inline(always)]
    pub fn add_in_place(&mut self) {
        self.sides.push(Side { is_buffered: true, ..self.next_input(self.sides[0].stored) });
    }

    #[inline(always)]
    fn next_input(&self, stored: DType) -> Side {
        Side::new(stored, self.kernel.inputs[self.sides.len() - 1])
    }

    /// Whether the kernel can take each row where it lies.
    #[inline(always)]
    pub fn is_direct(&self) -> bool {
        self.sides.iter().all(|side| !side.repeats && !side.is_buffered)
    }

    /// The bytes that could be written in the time that `len` elements take.
    #[inline(always)]
    pub fn work(&self, len: usize) -> usize {
        let traffic: usize = self.sides.iter().map(|side| side.stored.size().max(side.computed.size())).sum();
        len.saturating_mul(traffic.saturating_add(self.kernel.cost))
    }

    /// The position `steps` elements further along a row.
    #[inline(always)]
    pub fn advanced(&self, from: &Pointers, steps: usize) -> Pointers {
        let mut moved = *from;
        for (pointer, side) in moved.0.iter_mut().zip(&self.sides).filter(|(_, side)| !side.repeats) {
            *pointer = pointer.wrapping_add(steps * side.width());
        }
        moved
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
    is_direct: bool,
    /// A bit for each side that repeats.
    repeats: u32,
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
        let mut rows =
            Self { job, buffers, is_direct: job.is_direct(), repeats: 0, step: usize::MAX, lanes: ArrayVec::new() };
        for (index, side) in job.sides.iter().enumerate() {
            let (from, to) = if index == 0 { (side.computed, side.stored) } else { (side.stored, side.computed) };
            let caster = needs_cast(from, to).then(|| Caster::new(from, to, job.level));
            let stride = if side.repeats { 0 } else { side.width() };
            rows.lanes.push(Lane { caster, stride, holds: (ptr::null_mut(), 0) });
            if side.repeats {
                rows.repeats |= 1 << index;
            } else if side.is_buffered {
                rows.step = rows.step.min(BUFFER >> side.computed.size().ilog2());
            }
        }
        rows
    }

    /// # Safety
    ///
    /// Each side has `len` aligned elements, or one if it repeats, and `len` is not 0. Nothing else reaches the
    /// output's. An element that repeats does not change while `self` lives.
    #[inline(always)]
    pub unsafe fn run(&mut self, at: &Pointers, len: usize) {
        // SAFETY: a side that is not buffered has the closure's type, and is apart from the output.
        unsafe { if self.is_direct { self.job.kernel.run(at, len, 0) } else { self.buffered(at, len) } }
    }

    unsafe fn buffered(&mut self, at: &Pointers, len: usize) {
        let (job, buffers) = (self.job, self.buffers.as_mut_ptr().cast::<u8>());
        let mut seen = *at;
        let mut done = 0;
        while done < len {
            let count = self.step.min(len - done);
            // SAFETY: each step lies within the row and fits the buffers, and is read before it is written.
            unsafe {
                for (index, (side, lane)) in job.sides.iter().zip(&mut self.lanes).enumerate() {
                    let (memory, buffer) = (at.0[index].add(done * lane.stride), buffers.add(index * BUFFER));
                    seen.0[index] = if side.repeats || side.is_buffered { buffer } else { memory };
                    if side.repeats {
                        let count = count.min(BLOCK);
                        if lane.holds.0 != memory || lane.holds.1 < count {
                            let element = lane.caster.map_or(memory, |_| {
                                lane.transfer(memory, buffer, 1);
                                buffer
                            });
                            repeat(element, side.computed.size(), buffer, count, job.level);
                            lane.holds = (memory, count);
                        }
                    } else if side.is_buffered && index > 0 {
                        lane.transfer(memory, buffer, count);
                    }
                }
                job.kernel.run(&seen, count, self.repeats);
                if job.sides[0].is_buffered {
                    self.lanes[0].transfer(buffers, at.0[0].add(done * self.lanes[0].stride), count);
                }
            }
            done += count;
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
