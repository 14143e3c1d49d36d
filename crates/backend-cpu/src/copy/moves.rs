//! Runs copied whole, each by one or two moves of a fixed size.

use axten_tensor_core::CopyAxis;

use super::Task;
use super::line::{self, LONG, VECTOR, piece};
use super::nest::{Axis, Place};
use super::unit::{Block, Unit};
use crate::VectorLevel;
use crate::prefetch::{AHEAD, prefetch_all};

/// Enough runs in a unit to hide the loops around it.
const MOST_RUNS: usize = 64;

/// A unit of long runs is kept well below a block.
const MOST_BYTES: usize = 2048;

/// The longest run that the C library is sure to copy with vectors.
const BY_LIBRARY: usize = 2048;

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
                let $copy = std::convert::identity(#[inline(always)] |at: Place| $crate::copy::line::piece::<$exact>(at, 0));
                $body
            })*
            $(run if run <= 2 * $least => {
                let $copy = std::convert::identity(#[inline(always)] move |at: Place| {
                    $crate::copy::line::piece::<$least>(at, 0);
                    $crate::copy::line::piece::<$least>(at, run - $least);
                });
                $body
            })*
            run => {
                const { assert!($crate::copy::line::LONG == 128) };
                let $copy = std::convert::identity(#[inline(always)] move |at: Place| $crate::copy::line::copy(at, run));
                $body
            }
        }
    };
}
pub(super) use with_mover;

/// A unit whose runs are evenly spaced in the destination, as the source offset of each.
pub(super) struct Moves {
    pub unit: Unit,
    run: usize,
    spacing: isize,
    runs_per_row: usize,
    offsets: [isize; MOST_RUNS],
    /// The highest address of a unit's source at which all its runs can be loaded with their next
    /// power of two of bytes. It is 0 unless they may also be stored so, each over the start of the next.
    last_roomy: usize,
    /// The step to the next unit, if the runs are too far apart for the processor to foresee.
    next: Option<Axis>,
}

impl Moves {
    pub fn new(task: &Task<'_>) -> Self {
        let Task { loops, run, .. } = *task;
        let spacing = loops[loops.len() - 1].dst;
        let unit = Unit::choose(loops, run, spacing as usize, (MOST_RUNS * run).min(MOST_BYTES).max(run));
        let (mut offsets, mut known) = ([0; _], 1);
        for axis in unit.loops(loops) {
            (known..known * axis.len).for_each(|index| offsets[index] = offsets[index - known] + axis.src);
            known *= axis.len;
        }
        let overruns = spacing == run as isize && run < VECTOR && !run.is_power_of_two();
        let reach = offsets.iter().fold(0, |most, &offset| most.max(offset)) as usize + run.next_power_of_two();
        let end = overruns.then(|| task.readable_end()).flatten();
        let last_roomy = end.map_or(0, |end| end.addr().saturating_sub(reach));
        let is_far = run >= VECTOR && task.is_far() && loops[loops.len() - 1].src.unsigned_abs() > run + AHEAD;
        let next = is_far.then(|| unit.step(loops));
        Self { unit, run, spacing, runs_per_row: unit.row / run, offsets, last_roomy, next }
    }

    /// Copies a block; see [`Unit::for_each`].
    #[inline(always)]
    pub unsafe fn copy(&self, block: &Block<'_>, origin: Place) {
        let Self { unit, spacing, runs_per_row, .. } = *self;
        let offsets = &self.offsets[..unit.group * runs_per_row];
        // SAFETY: the offsets are those of the runs in a unit, and the caller's block is made of units.
        unsafe {
            match if self.last_roomy > 0 { self.run.next_power_of_two() } else { 0 } {
                4 => return self.overrun::<4, 2>(block, origin, offsets),
                8 => return self.overrun::<8, 4>(block, origin, offsets),
                16 => return self.overrun::<16, 8>(block, origin, offsets),
                32 => return self.overrun::<32, 16>(block, origin, offsets),
                _ => {}
            }
            with_mover!(self.run, copy => unit.for_each(block, origin, #[inline(always)] |at, done| {
                if let Some(next) = self.next {
                    self.ask_for(at.along(next, 1).src, offsets);
                }
                let first = done * runs_per_row;
                let mut at = at.offset(0, first as isize * spacing);
                for &src in offsets.get_unchecked(first..) {
                    copy(at.offset(src, 0));
                    at = at.offset(0, spacing);
                }
            }));
        }
    }

    #[inline(never)]
    fn ask_for(&self, unit: *const u8, offsets: &[isize]) {
        offsets.iter().for_each(|&src| prefetch_all(unit.wrapping_offset(src), self.run));
    }

    /// Copies each run with one move of `N` bytes, but for a unit's last, which takes two of `HALF`.
    #[inline(always)]
    unsafe fn overrun<const N: usize, const HALF: usize>(&self, block: &Block<'_>, origin: Place, offsets: &[isize]) {
        let Self { unit, run, runs_per_row, last_roomy, .. } = *self;
        // SAFETY: the surplus is loaded from before the source's end, and is stored where the next run goes.
        unit.for_each(
            block,
            origin,
            #[inline(always)]
            |at, done| unsafe {
                let first = done * runs_per_row;
                let roomy = if at.src.addr() <= last_roomy { offsets.len() - 1 } else { first };
                let mut at = at.offset(0, (first * run) as isize);
                for &src in offsets.get_unchecked(first..roomy) {
                    piece::<N>(at.offset(src, 0), 0);
                    at = at.offset(0, run as isize);
                }
                for &src in offsets.get_unchecked(roomy..) {
                    piece::<HALF>(at.offset(src, 0), 0);
                    piece::<HALF>(at.offset(src, 0), run - HALF);
                    at = at.offset(0, run as isize);
                }
            },
        );
    }
}

/// Copies the runs of a small plan with no preparation. `axes` are in elements of `width` bytes.
#[inline(always)]
pub(super) unsafe fn one_by_one(axes: &[CopyAxis], width: usize, run: usize, origin: Place) {
    // SAFETY: each place is the start of one of the plan's runs.
    unsafe {
        // The C library's `rep movsb` can be ten times slower, where the two sides nearly agree modulo a page.
        if run > BY_LIBRARY {
            let level = VectorLevel::current();
            return nested(axes, width, origin, move |at| {
                level.vectorize(
                    #[inline(always)]
                    || line::copy(at, run),
                )
            });
        }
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
