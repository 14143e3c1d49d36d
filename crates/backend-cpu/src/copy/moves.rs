//! Runs copied whole, each by one or two moves of a fixed size.

use std::convert::identity;

use arrayvec::ArrayVec;
use axten_tensor_core::CopyAxis;

use super::line::{self, LONG, piece};
use super::nest::{Axis, Place};
use super::unit::Unit;

/// Enough runs in a unit to hide the loops around it.
const MOST_RUNS: usize = 32;

/// A unit of long runs is kept well below a block.
const MOST_BYTES: usize = 2048;

/// Evaluates `$body` with `$copy` bound to a function that copies one run of `$run` bytes, chosen
/// once for the whole loop. Sizes between the powers of two take two moves that overlap.
/// (`identity` is there because a closure can have an attribute only as an argument.)
macro_rules! with_mover {
    ($run:expr, $copy:ident => $body:expr) => {
        with_mover!($run, $copy => $body; 1 2 4 8 16 32; 2 4 8 16 32 64)
    };
    ($run:expr, $copy:ident => $body:expr; $($exact:literal)*; $($least:literal)*) => {
        match $run {
            $($exact => {
                let $copy = identity(#[inline(always)] |at: Place| piece::<$exact>(at, 0));
                $body
            })*
            $(run if run <= 2 * $least => {
                let $copy = identity(#[inline(always)] move |at: Place| {
                    piece::<$least>(at, 0);
                    piece::<$least>(at, run - $least);
                });
                $body
            })*
            run => {
                const { assert!(LONG == 128) };
                let $copy = identity(#[inline(always)] move |at: Place| line::copy(at, run));
                $body
            }
        }
    };
}

/// A unit as the source and destination offset of each of its runs.
pub(super) struct Moves {
    pub unit: Unit,
    run: usize,
    runs_per_row: usize,
    offsets: ArrayVec<(isize, isize), MOST_RUNS>,
}

impl Moves {
    pub fn new(loops: &[Axis], run: usize) -> Self {
        let unit = Unit::choose(loops, run, (MOST_RUNS * run).min(MOST_BYTES).max(run), false);
        let mut offsets = ArrayVec::new();
        offsets.push((0, 0));
        for axis in unit.loops(loops) {
            let inner = offsets.len();
            for before in 0..inner * (axis.len - 1) {
                let (src, dst) = offsets[before];
                offsets.push((src + axis.src, dst + axis.dst));
            }
        }
        Self { unit, run, runs_per_row: unit.row / run, offsets }
    }

    /// Copies a block; see [`Unit::for_each`].
    #[inline(always)]
    pub unsafe fn copy(&self, outer: &[Axis], split: Axis, origin: Place) {
        // SAFETY: the offsets are those of the runs in a unit, and the caller's block is made of units.
        unsafe {
            with_mover!(self.run, copy => self.unit.for_each(outer, split, origin, #[inline(always)] |at, done| {
                for &(src, dst) in self.offsets.get_unchecked(done * self.runs_per_row..) {
                    copy(at.offset(src, dst));
                }
            }));
        }
    }
}

/// Copies the runs of a small plan with no preparation. `axes` are in elements of `width` bytes.
pub(super) unsafe fn one_by_one(axes: &[CopyAxis], width: usize, run: usize, origin: Place) {
    let in_bytes = |axis| Axis::in_bytes(axis, width, width);
    let [outer, middle, inner] = match axes {
        [] => [Axis::ONCE; 3],
        [inner] => [Axis::ONCE, Axis::ONCE, in_bytes(inner)],
        [middle, inner] => [Axis::ONCE, in_bytes(middle), in_bytes(inner)],
        [outer, middle, inner] => [outer, middle, inner].map(in_bytes),
        [first, rest @ ..] => {
            // SAFETY: these are the steps of the plan's first loop.
            return (0..first.len)
                .for_each(|step| unsafe { one_by_one(rest, width, run, origin.along(in_bytes(first), step)) });
        }
    };
    // SAFETY: each place is the start of one of the plan's runs.
    unsafe {
        // This code is built for the oldest processors, so long runs are left to the C library.
        if run > LONG {
            return nested([outer, middle, inner], origin, |at| at.dst.copy_from_nonoverlapping(at.src, run));
        }
        with_mover!(run, copy => nested([outer, middle, inner], origin, copy));
    }
}

#[inline(always)]
fn nested([outer, middle, inner]: [Axis; 3], origin: Place, copy: impl Fn(Place)) {
    for i in 0..outer.len {
        for j in 0..middle.len {
            for k in 0..inner.len {
                copy(origin.along(outer, i).along(middle, j).along(inner, k));
                line::keep_loop();
            }
        }
    }
}
