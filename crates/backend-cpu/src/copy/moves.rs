//! Runs copied whole, each by one or two moves of a fixed size.

use std::convert::identity;

use axten_tensor_core::CopyAxis;

use super::line::{self, LONG, piece};
use super::nest::{Axis, Place};
use super::unit::{Block, Unit};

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

/// A unit whose runs are evenly spaced in the destination, as the source offset of each.
pub(super) struct Moves {
    pub unit: Unit,
    run: usize,
    spacing: isize,
    runs_per_row: usize,
    offsets: [isize; MOST_RUNS],
}

impl Moves {
    pub fn new(loops: &[Axis], run: usize) -> Self {
        let spacing = loops[loops.len() - 1].dst;
        let unit = Unit::choose(loops, run, spacing as usize, (MOST_RUNS * run).min(MOST_BYTES).max(run));
        let (mut offsets, mut known) = ([0; _], 1);
        for axis in unit.loops(loops) {
            (known..known * axis.len).for_each(|index| offsets[index] = offsets[index - known] + axis.src);
            known *= axis.len;
        }
        Self { unit, run, spacing, runs_per_row: unit.row / run, offsets }
    }

    /// Copies a block; see [`Unit::for_each`].
    #[inline(always)]
    pub unsafe fn copy(&self, block: &Block<'_>, origin: Place) {
        let Self { unit, spacing, runs_per_row, .. } = *self;
        let offsets = &self.offsets[..unit.group * runs_per_row];
        // SAFETY: the offsets are those of the runs in a unit, and the caller's block is made of units.
        unsafe {
            with_mover!(self.run, copy => unit.for_each(block, origin, #[inline(always)] |at, done| {
                let first = done * runs_per_row;
                let mut at = at.offset(0, first as isize * spacing);
                for &src in offsets.get_unchecked(first..) {
                    copy(at.offset(src, 0));
                    at = at.offset(0, spacing);
                }
            }));
        }
    }
}

/// Copies the runs of a small plan with no preparation. `axes` are in elements of `width` bytes.
#[inline(always)]
pub(super) unsafe fn one_by_one(axes: &[CopyAxis], width: usize, run: usize, origin: Place) {
    // SAFETY: each place is the start of one of the plan's runs.
    unsafe {
        // This code is built for the oldest processors, so long runs are left to the C library.
        if run > LONG {
            return nested(axes, width, origin, move |at| at.dst.copy_from_nonoverlapping(at.src, run));
        }
        with_mover!(run, copy => nested(axes, width, origin, copy));
    }
}

#[inline(never)]
fn nested(axes: &[CopyAxis], width: usize, origin: Place, copy: impl Fn(Place) + Copy) {
    match axes {
        [] => copy(origin),
        [inner] => Axis::in_bytes(inner, width, width).for_each(origin, copy),
        [middle, inner] => {
            let [middle, inner] = [middle, inner].map(|axis| Axis::in_bytes(axis, width, width));
            middle.for_each(origin, |at| inner.for_each(at, copy));
        }
        [outer, middle, inner] => {
            let [outer, middle, inner] = [outer, middle, inner].map(|axis| Axis::in_bytes(axis, width, width));
            outer.for_each(origin, |at| middle.for_each(at, |at| inner.for_each(at, copy)));
        }
        [first, rest @ ..] => Axis::in_bytes(first, width, width).for_each(origin, |at| nested(rest, width, at, copy)),
    }
}
