//! The tables of a network, and running it.

use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x16, u8x32};

use super::WINDOW;
use super::cell::Cell;
use crate::copy::Task;
use crate::copy::nest::{Axis, Place, opaque};
use crate::copy::turn::{half, store};
use crate::machine::with_byte_shuffles;
use crate::prefetch::{AHEAD, prefetch};
use crate::transposed;

/// How the vectors of a pair of cells are stored.
#[derive(Clone, Copy)]
pub(super) enum Store {
    /// Each whole, as its halves are neighbours in the destination.
    Joined,
    /// Each half by itself, with any surplus. Lower addresses go first.
    Halves,
    /// Just the bytes that count, as eight and eight that overlap.
    Exact,
}

/// Pairs of cells, in two loops.
#[derive(Clone, Copy)]
pub(super) struct Sweep {
    pub at: Place,
    /// From the first cell of a pair to the second.
    pub lane: Axis,
    pub inner: Axis,
    pub outer: Axis,
    pub store: Store,
}

impl Sweep {
    /// The step to a pair that is soon needed. The processor does not foresee the start of a row that runs backward.
    #[inline(always)]
    fn ahead(&self) -> Axis {
        const PAIRS: usize = AHEAD / (2 * WINDOW);
        if self.outer.len == 1 || self.inner.src >= 0 && self.inner.len >= PAIRS {
            self.inner.in_steps_of(PAIRS, 1)
        } else {
            self.outer.in_steps_of(1 << PAIRS.ilog2().saturating_sub(self.inner.len.ilog2()), 1)
        }
    }
}

/// The network for one [`Cell`].
#[derive(Clone)]
pub(super) struct Wiring {
    level: Level,
    size: usize,
    span: usize,
    len: usize,
    /// Where each load starts. Those that the cell does not need repeat its first.
    loads: [isize; WINDOW],
    /// A bit for each vector that is stored.
    stored: usize,
    /// From the place of one vector to that of the next, by the trailing ones of its number. Loads may have to wait
    /// for the addresses of older stores, so those come from registers and not from a table.
    hops: [isize; 4],
    deal: [u8; WINDOW],
    collect: [u8; WINDOW],
    collect_exact: [u8; WINDOW],
    /// The highest source address of a cell whose loads all end within the source.
    last_roomy: usize,
    /// Whether the copy is beyond the cores' own caches. Within them, asking ahead would only take lines from another
    /// core.
    is_far: bool,
}

/// The offsets in the source and in the destination of each step of `factors`, and a bit for each that is there. `room`
/// gives the places that a factor of some length takes.
fn offsets(factors: impl Iterator<Item = Axis>, room: fn(usize) -> usize) -> ([(isize, isize); WINDOW], usize) {
    let (mut offsets, mut known, mut present) = ([(0, 0); WINDOW], 1, 1usize);
    for Axis { len, src, dst } in factors {
        for nth in known..known * len {
            offsets[nth] = (offsets[nth - known].0 + src, offsets[nth - known].1 + dst);
            present |= (present >> (nth - known) & 1) << nth;
        }
        known *= room(len);
    }
    (offsets, present)
}

impl Wiring {
    /// For a task whose source may be loaded up to `end`.
    pub fn new(task: &Task<'_>, cell: &Cell, level: Level, end: *const u8) -> Self {
        let (run, is_far) = (task.run, task.is_far());
        let Cell { size, span, len, .. } = *cell;
        let bytes = Axis { len: run, src: 1, dst: 1 };
        let (chunk, in_chunk) = offsets([bytes].into_iter().chain(cell.chunk.iter().copied()), |len| len);
        let (loads, loaded) = offsets(cell.loads.iter().copied(), |len| len);
        let (stores, stored) = offsets(cell.stores.iter().copied(), usize::next_power_of_two);
        let backward = |factor: &Axis| (factor.src * (factor.len - 1) as isize).min(0);
        let low: isize = cell.chunk.iter().chain(&cell.stores).map(backward).sum();

        let (mut deal, mut collect, pitch) = ([0; WINDOW], [0; WINDOW], WINDOW / size);
        for (byte, &(src, dst)) in chunk[..in_chunk.count_ones() as usize].iter().enumerate() {
            for vector in 0..size {
                deal[vector * pitch + byte] = (stores[vector].0 + src - low) as u8 % WINDOW as u8;
                if loaded >> vector & 1 != 0 {
                    collect[(loads[vector].1 + dst) as usize] = (vector * pitch + byte) as u8;
                }
            }
        }
        let mut collect_exact = collect;
        collect_exact[WINDOW / 2..].copy_from_slice(&collect[len - WINDOW / 2..len]);
        let (mut hops, mut passed) = ([0; 4], 0);
        for (bit, hop) in hops.iter_mut().enumerate() {
            let stride = stores[1 << bit].1;
            (*hop, passed) = (stride - passed, passed + stride);
        }
        let loads = loads.map(|(src, _)| src + low);
        let reach = loads.into_iter().fold(low, isize::max) + WINDOW as isize;
        let last_roomy = end.addr().saturating_add_signed(-reach);
        Self { level, size, span, len, loads, stored, hops, deal, collect, collect_exact, last_roomy, is_far }
    }

    /// Copies the cells of `sweep` in order.
    ///
    /// # Safety
    ///
    /// They are cells of the task. Whatever surplus is stored falls where this thread writes later.
    pub unsafe fn copy(&self, sweep: &Sweep) {
        let Sweep { at, lane, inner, outer, .. } = *sweep;
        let highest = at.src.wrapping_offset(lane.forward_reach() + inner.forward_reach() + outer.forward_reach());
        // SAFETY: no load passes the end of the source, and the caller's promises carry over.
        unsafe { if highest.addr() <= self.last_roomy { self.run(sweep) } else { self.copy_near_end(sweep) } }
    }

    /// Cuts the sweep in two until only a pair is left whose loads would pass the end of the source, and stages those.
    #[cold]
    unsafe fn copy_near_end(&self, sweep: &Sweep) {
        let Sweep { at, lane, inner, outer, .. } = *sweep;
        let axis = if outer.len > 1 { outer } else { inner };
        // SAFETY: the parts make up the sweep. A staged load has the bytes that count, and room for the rest.
        unsafe {
            if axis.len > 1 {
                let near =
                    WINDOW.checked_div(axis.src.unsigned_abs()).map_or(usize::MAX, |steps| steps + 1).min(axis.len / 2);
                let first = if axis.src < 0 { near } else { axis.len - near };
                for (start, len) in [(0, first), (first, axis.len - first)] {
                    let mut part = Sweep { at: at.along(axis, start), ..*sweep };
                    if outer.len > 1 { &mut part.outer } else { &mut part.inner }.len = len;
                    self.copy(&part);
                }
                return;
            }
            let mut staged = [[[0; WINDOW]; 2]; WINDOW];
            for (pair, &load) in staged.iter_mut().zip(&self.loads[..self.size]) {
                for (nth, window) in pair.iter_mut().enumerate() {
                    at.along(lane, nth).src.offset(load).copy_to_nonoverlapping(window.as_mut_ptr(), self.span);
                }
            }
            let loads = std::array::from_fn(|nth| (2 * nth * WINDOW) as isize);
            let (at, lane) = (Place { src: staged.as_ptr().cast(), ..at }, Axis { src: WINDOW as isize, ..lane });
            Self { loads, ..self.clone() }.run(&Sweep { at, lane, ..*sweep });
        }
    }

    unsafe fn run(&self, sweep: &Sweep) {
        type Run = unsafe fn(&Wiring, &Sweep);
        const fn by_store<const SIZE: usize>() -> [Run; 3] {
            [Wiring::run_sized::<SIZE, 0>, Wiring::run_sized::<SIZE, 1>, Wiring::run_sized::<SIZE, 2>]
        }
        static ALL: [[Run; 3]; 5] =
            [by_store::<1>(), by_store::<2>(), by_store::<4>(), by_store::<8>(), by_store::<16>()];
        // SAFETY: the caller's promises carry over.
        unsafe { ALL[self.size.ilog2() as usize][sweep.store as usize](self, sweep) }
    }

    unsafe fn run_sized<const SIZE: usize, const STORE: u8>(&self, sweep: &Sweep) {
        // SAFETY: the caller's promises carry over.
        with_byte_shuffles!(self.level, simd => unsafe { self.run_with::<_, SIZE, STORE>(simd, sweep) });
    }

    /// Each half of a vector works on one cell of a pair.
    #[inline(always)]
    unsafe fn run_with<S: Simd, const SIZE: usize, const STORE: u8>(&self, simd: S, sweep: &Sweep) {
        let Sweep { at, lane, inner, outer, .. } = *sweep;
        let Self { mut stored, hops, len, .. } = *self;
        let both = |indices| u8x32::block_splat(u8x16::load_array(simd, indices));
        let deal = both(self.deal);
        let collect = both(if STORE == Store::Exact as u8 { self.collect_exact } else { self.collect });
        // With nothing between them, the two shuffles are one.
        let deal = if SIZE == 1 { deal.swizzle_dyn_within_blocks(collect) } else { deal };
        let hide = |at: Place| if SIZE > 2 { at.opaque() } else { at };
        let loads: [isize; SIZE] = std::array::from_fn(|nth| self.loads[nth]);
        let ahead = if self.is_far { sweep.ahead() } else { Axis::ONCE };
        let mut plane = at;
        for _ in 0..outer.len {
            let mut at = plane;
            for _ in 0..inner.len {
                // Larger networks have more streams than are worth an instruction each.
                if SIZE <= 4 {
                    prefetch(at.along(ahead, 1).src);
                    prefetch(at.along(ahead, 1).dst);
                }
                let mut vectors = [deal; SIZE];
                let second = hide(at.along(lane, 1));
                for (vector, load) in vectors.iter_mut().zip(loads) {
                    // SAFETY: the caller names cells whose loads are within the source.
                    *vector = unsafe { half(simd, at.src.offset(load)).combine(half(simd, second.src.offset(load))) };
                    *vector = vector.swizzle_dyn_within_blocks(deal);
                }
                if SIZE > 1 {
                    vectors = transposed(vectors);
                    for vector in &mut vectors {
                        *vector = vector.swizzle_dyn_within_blocks(collect);
                    }
                }
                for (cell, mut to) in [at.dst, second.dst].into_iter().enumerate() {
                    stored = if SIZE > 2 { opaque(stored) } else { stored };
                    for (nth, vector) in vectors.into_iter().enumerate() {
                        if nth == 0 || stored >> nth & 1 != 0 {
                            // SAFETY: it is a store of the cell, and the caller allows for its surplus.
                            unsafe { put::<S, STORE>(to, vector, cell, len) };
                        }
                        if nth + 1 < SIZE {
                            to = to.wrapping_offset(hops[nth.trailing_ones() as usize]).map_addr(opaque);
                        }
                    }
                }
                at = hide(at.along(inner, 1));
            }
            plane = plane.along(outer, 1);
        }
    }
}

/// Stores the `len` bytes that `vector` has of the first or the second `cell`.
#[inline(always)]
unsafe fn put<S: Simd, const STORE: u8>(to: *mut u8, vector: u8x32<S>, cell: usize, len: usize) {
    let (low, high) = vector.split();
    let bytes: [u8; WINDOW] = if cell == 0 { low } else { high }.into();
    // SAFETY: the caller names the room that this kind of store needs.
    unsafe {
        if STORE == Store::Halves as u8 {
            to.cast::<[u8; WINDOW]>().write(bytes);
        } else if STORE == Store::Exact as u8 {
            let [first, last] = std::mem::transmute::<[u8; WINDOW], [f64; 2]>(bytes);
            to.cast::<f64>().write_unaligned(first);
            to.add(len - WINDOW / 2).cast::<f64>().write_unaligned(last);
        } else if cell == 0 {
            store(to, vector);
        }
    }
}
