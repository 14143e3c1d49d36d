//! Short runs, copied a vector at a time by byte shuffles.
//!
//! Each half of an output vector takes its bytes from a 16-byte window of the source. Where they
//! lie further apart the vector takes several passes, each with windows of its own. Repeating,
//! reversing, interleaving and de-interleaving are all just different tables.

use std::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;
use fearless_simd::{i32x16, u8x16, u8x32};

use super::Task;
use super::line::VECTOR;
use super::nest::{Axis, Place};
use super::turn::half;
use super::unit::{Block, Unit};

const WINDOW: usize = 16;

/// The bounds on a unit. Its table takes about a nanosecond a byte to build, so small copies get small ones.
const LEAST_BYTES: usize = 384;
const MOST_BYTES: usize = MOST_PASSES / 4 * VECTOR;
const COPY_PER_TABLE: usize = 256;

/// A table of this many vectors stays in registers, which pays if the pattern comes round often enough.
const IN_REGISTERS: usize = 6;
const LEAST_PERIODS: usize = 4;

const MOST_PASSES: usize = 192;

/// An index that gives zero on every processor with byte shuffles, so that passes can be combined.
const NONE: u8 = 0x80;

/// One load of two windows, and one shuffle.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub(super) struct Pass {
    indices: [u8; VECTOR],
    windows: [u32; 2],
    /// Whether it completes its vector.
    stores: bool,
}

/// Room for a table, which is too large to move.
pub(super) type Passes = ArrayVec<Pass, MOST_PASSES>;

/// A unit that is contiguous in the destination, as a list of passes.
pub(super) struct Shuffle<'a> {
    pub unit: Unit,
    passes: &'a [Pass],
    /// The first pass of each vector.
    starts: [u8; MOST_BYTES / VECTOR],
    /// Whether each vector takes one pass and one window, as it does when bytes repeat.
    spreads: bool,
    /// The passes for each vector, or 0 if they differ.
    depth: usize,
    /// The source bytes of a unit, from its first. Windows stay within them if there are 16.
    span: Range<isize>,
    /// Past the last source byte that may be loaded.
    end: usize,
}

impl<'a> Shuffle<'a> {
    /// The table for `task`, whose source may be loaded up to `end`, unless moves would be as fast.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, task: &Task<'_>, end: *const u8, passes: &'a mut Passes) -> Option<Self> {
        let Task { loops, run, total, .. } = *task;
        let short = Unit::choose(loops, run, run, IN_REGISTERS * VECTOR);
        let is_periodic = short.bytes().is_multiple_of(VECTOR) && loops[short.split].len >= LEAST_PERIODS * short.group;
        let unit = if is_periodic && short.loops(loops).any(Axis::repeats) {
            short
        } else {
            Unit::choose(loops, run, run, (total / COPY_PER_TABLE).clamp(LEAST_BYTES, MOST_BYTES))
        };
        let span = unit.loops(loops).fold(0..run as isize, |span, axis| {
            let reach = axis.src * (axis.len - 1) as isize;
            span.start + reach.min(0)..span.end + reach.max(0)
        });
        let bytes = unit.bytes();
        if bytes < VECTOR || span.len() >= PLACED as usize / 2 {
            return None;
        }
        // A pass costs about as much as two moves.
        let budget = (bytes / run / 2).min(MOST_PASSES);
        let mut sources = ArrayVec::new();
        find_sources(unit.loops(loops), run, -span.start as i32, &mut sources);
        let (mut starts, mut spreads) = ([0; _], true);
        for (vector, start) in starts[..bytes.div_ceil(VECTOR)].iter_mut().enumerate() {
            let sources = &sources[(vector * VECTOR).min(bytes - VECTOR)..][..VECTOR];
            let mut left = [i32x16::from_slice(simd, &sources[..WINDOW]), i32x16::from_slice(simd, &sources[WINDOW..])];
            *start = passes.len() as u8;
            loop {
                if passes.len() == budget {
                    return None;
                }
                let pass = next_pass(&mut left, span.len().saturating_sub(WINDOW) as i32);
                spreads &= pass.stores && pass.windows[0] == pass.windows[1];
                passes.push(pass);
                if pass.stores {
                    break;
                }
            }
        }
        let vectors = bytes.div_ceil(VECTOR);
        let depth = passes.len() / vectors;
        let is_even = starts[..vectors].iter().enumerate().all(|(vector, &start)| usize::from(start) == vector * depth);
        let depth = if is_even && depth * vectors == passes.len() { depth } else { 0 };
        Some(Self { unit, passes, starts, spreads, depth, span, end: end.addr() })
    }

    /// Copies a block; see [`Unit::for_each`].
    ///
    /// No store's address comes from the table. Where loads may not pass older stores whose address
    /// is unknown, as in many virtual machines, that would cost a load's latency for each vector.
    #[inline(always)]
    pub unsafe fn copy<S: Simd>(&self, simd: S, block: &Block<'_>, origin: Place) {
        // SAFETY: `for_each_unit` keeps every window readable, and each store lies within its unit.
        unsafe {
            match (self.spreads, self.passes.len(), self.depth) {
                (true, 4, _) => self.spread_from_registers::<S, 4>(simd, block, origin),
                (true, 5, _) => self.spread_from_registers::<S, 5>(simd, block, origin),
                (true, 6, _) => self.spread_from_registers::<S, IN_REGISTERS>(simd, block, origin),
                (true, ..) => self.by_vectors(
                    block,
                    origin,
                    #[inline(always)]
                    |at, [pass]| spread(simd, at, pass),
                ),
                (_, _, 1) => self.gather_evenly::<S, 1>(simd, block, origin),
                (_, _, 2) => self.gather_evenly::<S, 2>(simd, block, origin),
                (_, _, 3) => self.gather_evenly::<S, 3>(simd, block, origin),
                (_, _, 4) => self.gather_evenly::<S, 4>(simd, block, origin),
                _ => self.by_passes(simd, block, origin),
            }
        }
    }

    #[inline(always)]
    unsafe fn gather_evenly<S: Simd, const DEPTH: usize>(&self, simd: S, block: &Block<'_>, origin: Place) {
        // SAFETY: as in `copy`.
        unsafe {
            self.by_vectors::<S, DEPTH>(
                block,
                origin,
                #[inline(always)]
                |at, passes| gather(simd, at, passes),
            )
        }
    }

    /// For a table with `DEPTH` passes to each vector.
    #[inline(always)]
    unsafe fn by_vectors<S: Simd, const DEPTH: usize>(
        &self,
        block: &Block<'_>,
        origin: Place,
        vector: impl Fn(Place, &[Pass; DEPTH]) -> u8x32<S>,
    ) {
        let last = self.unit.bytes() - VECTOR;
        // SAFETY: as in `copy`.
        unsafe {
            self.for_each_unit(
                block,
                origin,
                #[inline(always)]
                |at, first, passes| {
                    let (final_passes, others) = passes.as_chunks().0.split_last().unwrap_unchecked();
                    for (index, passes) in (first..).zip(others) {
                        store(at, index * VECTOR, vector(at, passes));
                    }
                    store(at, last, vector(at, final_passes));
                },
            );
        }
    }

    /// For any table.
    #[inline(always)]
    unsafe fn by_passes<S: Simd>(&self, simd: S, block: &Block<'_>, origin: Place) {
        let last = self.unit.bytes() - VECTOR;
        // SAFETY: as in `copy`.
        unsafe {
            self.for_each_unit(
                block,
                origin,
                #[inline(always)]
                |at, first, passes| {
                    let (mut vector, mut offset) = (u8x32::splat(simd, 0), first * VECTOR);
                    for pass in passes {
                        vector |= gather(simd, at, std::array::from_ref(pass));
                        if pass.stores {
                            store(at, offset.min(last), vector);
                            (vector, offset) = (u8x32::splat(simd, 0), offset + VECTOR);
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn spread_from_registers<S: Simd, const N: usize>(&self, simd: S, block: &Block<'_>, origin: Place) {
        let table: [Pass; N] = std::array::from_fn(|vector| self.passes[vector]);
        let last = self.unit.bytes() - VECTOR;
        // SAFETY: as in `copy`.
        unsafe {
            self.for_each_unit(
                block,
                origin,
                #[inline(always)]
                move |at, _, _| {
                    for (vector, pass) in table.iter().enumerate() {
                        store(at, if vector + 1 < N { vector * VECTOR } else { last }, spread(simd, at, pass));
                    }
                },
            );
        }
    }

    /// Gives `copy` each unit with its source at the start of its span, the first vector that is
    /// still to do, and the passes from there on, of which there is at least one.
    #[inline(always)]
    unsafe fn for_each_unit(&self, block: &Block<'_>, origin: Place, copy: impl Fn(Place, usize, &[Pass])) {
        let (passes, span, end, row) = (self.passes, self.span.len(), self.end, self.unit.row);
        let (mut staged, mut staged_from) = ([0; WINDOW], std::ptr::null());
        self.unit.for_each(
            block,
            origin.offset(self.span.start, 0),
            #[inline(always)]
            |mut at, done| {
                if at.src.addr() + WINDOW > end {
                    if std::mem::replace(&mut staged_from, at.src) != at.src {
                        // SAFETY: the span may be loaded, and is shorter than a window, or it would reach past the end.
                        unsafe { stage(at.src, span, &mut staged) };
                    }
                    at.src = staged.as_ptr();
                }
                let first = done * row / VECTOR;
                copy(at, first, if done == 0 { passes } else { &passes[self.starts[first].into()..] });
            },
        );
    }
}

/// Lists the source of each byte of a unit. `loops` come innermost first, and the first byte is at `start`.
#[inline(always)]
fn find_sources(
    loops: impl Iterator<Item = Axis>,
    run: usize,
    start: i32,
    sources: &mut ArrayVec<i32, { MOST_BYTES + WINDOW }>,
) {
    const STEP: usize = 8;
    let table = sources.as_mut_ptr();
    let mut known = run;
    // SAFETY: a unit has at most `MOST_BYTES`, and a step goes less than a window past it. Each step
    // reads what is known, or what an earlier step wrote; the surplus is never used.
    unsafe {
        table.cast::<[i32; WINDOW]>().write(std::array::from_fn(|byte| start + byte as i32));
        for axis in loops {
            let (end, mut shift) = (known * axis.len, axis.src as i32);
            while known < end {
                for from in (0..known.min(end - known)).step_by(STEP) {
                    let old = table.add(from).cast::<[i32; STEP]>().read();
                    table.add(known + from).cast::<[i32; STEP]>().write(old.map(|source| source.wrapping_add(shift)));
                }
                (known, shift) = (end.min(2 * known), shift.wrapping_mul(2));
            }
        }
        sources.set_len(known);
    }
}

/// Marks a byte that has its pass. It is past every window.
const PLACED: i32 = i32::MAX;

/// The pass that places the lowest of the sources that are `left` in each half of a vector.
#[inline(always)]
fn next_pass<S: Simd>(left: &mut [i32x16<S>; 2], last_window: i32) -> Pass {
    let mut windows = [left[0].reduce_min().min(last_window), left[1].reduce_min().min(last_window)];
    let shared = windows[0].min(windows[1]);
    if left[0].max(left[1]).simd_lt(shared + WINDOW as i32).all_true() {
        windows = [shared; 2];
    }
    let mut indices = [NONE; VECTOR];
    for half in 0..2 {
        let within = left[half] - windows[half];
        let fits = within.simd_lt(WINDOW as i32);
        let narrow = fits.select(within, i32x16::splat(within.simd, NONE.into()));
        left[half] = fits.select(i32x16::splat(within.simd, PLACED), left[half]);
        for (index, &value) in indices[half * WINDOW..].iter_mut().zip(narrow.as_slice()) {
            *index = value as u8;
        }
    }
    Pass {
        indices,
        windows: [windows[0] as u32, windows[1] as u32],
        stores: left[0].min(left[1]).simd_eq(PLACED).all_true(),
    }
}

#[inline(always)]
unsafe fn spread<S: Simd>(simd: S, at: Place, pass: &Pass) -> u8x32<S> {
    // SAFETY: the caller names a unit whose windows are readable.
    let bytes = u8x32::block_splat(unsafe { window(simd, at, pass.windows[0]) });
    bytes.swizzle_dyn_within_blocks(u8x32::load_array(simd, pass.indices))
}

#[inline(always)]
unsafe fn gather<S: Simd, const N: usize>(simd: S, at: Place, passes: &[Pass; N]) -> u8x32<S> {
    let mut vector = u8x32::splat(simd, 0);
    for pass in passes {
        // SAFETY: the caller names a unit whose windows are readable.
        let bytes = unsafe { window(simd, at, pass.windows[0]).combine(window(simd, at, pass.windows[1])) };
        vector |= bytes.swizzle_dyn_within_blocks(u8x32::load_array(simd, pass.indices));
    }
    vector
}

#[inline(always)]
unsafe fn window<S: Simd>(simd: S, at: Place, offset: u32) -> u8x16<S> {
    // SAFETY: the caller names a readable window.
    unsafe { half(simd, at.src.add(offset as usize)) }
}

#[inline(always)]
unsafe fn store<S: Simd>(at: Place, offset: usize, bytes: u8x32<S>) {
    // SAFETY: the caller names a vector within its unit.
    unsafe { at.dst.add(offset).cast::<[u8; VECTOR]>().write(bytes.into()) }
}

#[cold]
unsafe fn stage(src: *const u8, len: usize, staged: &mut [u8; WINDOW]) {
    // SAFETY: the caller names readable bytes.
    staged[..len].copy_from_slice(unsafe { std::slice::from_raw_parts(src, len) });
}
