//! Short runs, copied a vector at a time by byte shuffles.
//!
//! Each half of an output vector takes its bytes from a 16-byte window of the source. Where they
//! lie further apart the vector takes several passes, each with windows of its own. Repeating,
//! reversing, interleaving and de-interleaving are all just different tables.

use std::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;
use fearless_simd::{i8x32, u8x16, u8x32};

use super::line::VECTOR;
use super::nest::{Axis, Place};
use super::unit::Unit;

const WINDOW: usize = 16;

/// The bounds on a unit. Its table takes about a nanosecond a byte to build, so small copies get small ones.
const LEAST_BYTES: usize = 256;
const MOST_BYTES: usize = 1024;
const COPY_PER_TABLE: usize = 512;

const MOST_PASSES: usize = 128;

/// An index that leaves the byte as an earlier pass set it.
const KEEP: u8 = 0x80;

/// One load of two windows, shuffle and store.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Pass {
    indices: [u8; VECTOR],
    windows: [isize; 2],
    dst: usize,
}

/// A unit that is contiguous in the destination, as a list of passes.
pub(super) struct Shuffle {
    pub unit: Unit,
    passes: ArrayVec<Pass, MOST_PASSES>,
    /// The first pass of each vector.
    starts: ArrayVec<u8, { MOST_BYTES / VECTOR }>,
    /// Whether each vector takes one pass and one window, as it does when bytes repeat.
    pub spreads: bool,
    /// The source bytes of a unit, from its first. Windows stay within them if there are 16.
    span: Range<isize>,
    /// Past the last source byte that may be loaded.
    end: usize,
}

impl Shuffle {
    pub fn empty() -> Self {
        let unit = Unit { split: 0, group: 0, row: 0 };
        Self { unit, passes: ArrayVec::new(), starts: ArrayVec::new(), spreads: true, span: 0..0, end: 0 }
    }

    /// Builds the table in place, as it is large. Returns false if moves would be as fast.
    #[inline(always)]
    pub fn build(&mut self, loops: &[Axis], run: usize, total: usize, end: *const u8) -> bool {
        self.unit = Unit::choose(loops, run, (total / COPY_PER_TABLE).clamp(LEAST_BYTES, MOST_BYTES), true);
        let bytes = self.unit.bytes();
        self.end = end.addr();
        self.span = self.unit.loops(loops).fold(0..run as isize, |span, axis| {
            let reach = axis.src * (axis.len - 1) as isize;
            span.start + reach.min(0)..span.end + reach.max(0)
        });
        if bytes < VECTOR || self.span.len() > i32::MAX as usize {
            return false;
        }
        // A pass costs about as much as two moves, or one if the run's size needs a pair.
        let budget = (bytes / run / if run.is_power_of_two() { 2 } else { 1 }).min(MOST_PASSES);
        let mut sources = [0; MOST_BYTES];
        self.find_sources(loops, run, &mut sources);
        (0..bytes.div_ceil(VECTOR)).all(
            #[inline(always)]
            |vector| {
                let dst = (vector * VECTOR).min(bytes - VECTOR);
                self.add_vector(sources[dst..][..VECTOR].try_into().expect("a vector's length"), dst, budget)
            },
        )
    }

    /// The source of each byte of the unit, from the start of its span.
    #[inline(always)]
    fn find_sources(&self, loops: &[Axis], run: usize, sources: &mut [i32; MOST_BYTES]) {
        sources[..run].iter_mut().zip(-self.span.start as i32..).for_each(|(source, offset)| *source = offset);
        let mut known = run;
        for axis in self.unit.loops(loops) {
            let (end, mut shift) = (known * axis.len, axis.src as i32);
            while known < end {
                let (old, new) = sources[..end].split_at_mut(known);
                new.iter_mut().zip(&*old).for_each(|(new, old)| *new = old + shift);
                (known, shift) = (end.min(2 * known), shift.wrapping_mul(2));
            }
        }
    }

    #[inline(always)]
    fn add_vector(&mut self, sources: &[i32; VECTOR], dst: usize, budget: usize) -> bool {
        /// Marks a byte that has its pass. It is past every window.
        const DONE: i32 = i32::MAX;
        let last_window = self.span.len().saturating_sub(WINDOW) as i32;
        let mut left = *sources;
        let first = self.passes.len();
        self.starts.push(first as u8);
        while left.iter().fold(DONE, |least, &source| least.min(source)) != DONE {
            if self.passes.len() == budget {
                return false;
            }
            let lowest = |sources: &[i32]| sources.iter().fold(last_window, |least, &source| least.min(source));
            let mut windows = [lowest(&left[..WINDOW]), lowest(&left[WINDOW..])];
            let shared = windows[0].min(windows[1]);
            if left.iter().fold(0, |most, &source| most.max(source)) - shared < WINDOW as i32 {
                windows = [shared; 2];
            }
            let mut indices = [KEEP; VECTOR];
            for (byte, (index, source)) in indices.iter_mut().zip(&mut left).enumerate() {
                let within = *source - if byte < WINDOW { windows[0] } else { windows[1] };
                (*index, *source) =
                    if within < WINDOW as i32 && *source != DONE { (within as u8, DONE) } else { (KEEP, *source) };
            }
            self.spreads &= windows[0] == windows[1] && self.passes.len() == first;
            self.passes.push(Pass { indices, windows: windows.map(|window| window as isize), dst });
        }
        true
    }

    /// Copies a block; see [`Unit::for_each`].
    #[inline(always)]
    pub unsafe fn copy<S: Simd>(&self, simd: S, outer: &[Axis], split: Axis, origin: Place) {
        // SAFETY: `for_each_unit` keeps every window readable, and each pass stores within its unit.
        unsafe {
            if self.spreads {
                self.for_each_unit(
                    outer,
                    split,
                    origin,
                    #[inline(always)]
                    |at, passes| {
                        for pass in passes {
                            let bytes = u8x32::block_splat(window(simd, at, pass.windows[0]));
                            store(at, pass, bytes.swizzle_dyn_within_blocks(u8x32::load_array(simd, pass.indices)));
                        }
                    },
                );
            } else {
                self.for_each_unit(
                    outer,
                    split,
                    origin,
                    #[inline(always)]
                    |at, passes| {
                        // Every pass stores, which is cheaper than a branch. A vector's last one sets it right.
                        let mut vector = u8x32::splat(simd, 0);
                        for pass in passes {
                            let indices = u8x32::load_array(simd, pass.indices);
                            let bytes = window(simd, at, pass.windows[0]).combine(window(simd, at, pass.windows[1]));
                            vector = indices
                                .bitcast::<i8x32<S>>()
                                .simd_lt(0)
                                .select(vector, bytes.swizzle_dyn_within_blocks(indices));
                            store(at, pass, vector);
                        }
                    },
                );
            }
        }
    }

    /// Gives `copy` each unit, with its source at the start of its span, and the passes still to do.
    #[inline(always)]
    unsafe fn for_each_unit(&self, outer: &[Axis], split: Axis, origin: Place, copy: impl Fn(Place, &[Pass])) {
        let (passes, span, end, row) = (&self.passes[..], self.span.len(), self.end, self.unit.row);
        let mut staged = [0; WINDOW];
        self.unit.for_each(
            outer,
            split,
            origin.offset(self.span.start, 0),
            #[inline(always)]
            |mut at, done| {
                if at.src.addr() + WINDOW > end {
                    // SAFETY: the span may be loaded, and is shorter than a window, or it would reach past the end.
                    unsafe { stage(at.src, span, &mut staged) };
                    at.src = staged.as_ptr();
                }
                copy(at, if done == 0 { passes } else { &passes[self.starts[done * row / VECTOR].into()..] });
            },
        );
    }
}

#[inline(always)]
unsafe fn window<S: Simd>(simd: S, at: Place, offset: isize) -> u8x16<S> {
    // SAFETY: the caller names a readable window.
    u8x16::load_array(simd, unsafe { at.src.offset(offset).cast::<[u8; WINDOW]>().read() })
}

#[inline(always)]
unsafe fn store<S: Simd>(at: Place, pass: &Pass, bytes: u8x32<S>) {
    // SAFETY: the caller names a unit, within which each of its passes stores.
    unsafe { at.dst.add(pass.dst).cast::<[u8; VECTOR]>().write(bytes.into()) }
}

#[cold]
unsafe fn stage(src: *const u8, len: usize, staged: &mut [u8; WINDOW]) {
    // SAFETY: the caller names readable bytes.
    staged[..len].copy_from_slice(unsafe { std::slice::from_raw_parts(src, len) });
}
