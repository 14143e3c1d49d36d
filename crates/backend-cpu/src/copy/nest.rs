//! Loop nests in bytes, and walking them.

use arrayvec::ArrayVec;
use axten_tensor_core::{CopyAxis, CopyPlan, MAX_RANK};

/// One loop, with its strides in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub src: isize,
    pub dst: isize,
}

/// Loops, outermost first. A plan has at most 62, which leaves room to split two.
pub(crate) type Nest = ArrayVec<Axis, MAX_RANK>;

impl Axis {
    pub const ONCE: Self = Self { len: 1, src: 0, dst: 0 };

    #[inline(always)]
    pub fn in_bytes(axis: &CopyAxis, src_width: usize, dst_width: usize) -> Self {
        Self { len: axis.len, src: axis.src * src_width as isize, dst: axis.dst * dst_width as isize }
    }

    /// The loop over `count` groups of `step` of this axis's indices.
    #[inline(always)]
    pub fn in_steps_of(self, step: usize, count: usize) -> Self {
        Self { len: count, src: self.src.wrapping_mul(step as isize), dst: self.dst.wrapping_mul(step as isize) }
    }

    /// Calls `body` at each step from `at`; there is at least one.
    ///
    /// Ending on an address keeps the compiler from unrolling, which costs short loops more than it saves.
    #[inline(always)]
    pub fn for_each(self, mut at: Place, mut body: impl FnMut(Place)) {
        let end = at.along(self, self.len).dst;
        loop {
            body(at);
            at = at.along(self, 1);
            if at.dst == end {
                return;
            }
        }
    }

    /// How far past its first step it goes in the source.
    #[inline(always)]
    pub fn forward_reach(self) -> isize {
        (self.src * (self.len - 1) as isize).max(0)
    }

    /// Whether the source stands still, so that each step writes the same again.
    #[inline(always)]
    pub fn repeats(self) -> bool {
        self.src == 0
    }
}

/// A position in the source and one in the destination. It may lie outside both between steps.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub src: *const u8,
    pub dst: *mut u8,
}

// SAFETY: these are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Place {}

impl Place {
    /// Where `plan` starts, given each side's memory and element width.
    #[inline(always)]
    pub fn of(plan: &CopyPlan, src: (*const u8, usize), dst: (*mut u8, usize)) -> Self {
        Self { src: src.0.wrapping_add(plan.src_offset() * src.1), dst: dst.0.wrapping_add(plan.dst_offset() * dst.1) }
    }

    #[inline(always)]
    pub fn offset(self, src: isize, dst: isize) -> Self {
        Self { src: self.src.wrapping_offset(src), dst: self.dst.wrapping_offset(dst) }
    }

    #[inline(always)]
    pub fn along(self, axis: Axis, steps: usize) -> Self {
        self.offset(axis.src.wrapping_mul(steps as isize), axis.dst.wrapping_mul(steps as isize))
    }

    /// The same place, as two [`opaque`] numbers.
    #[inline(always)]
    pub fn opaque(self) -> Self {
        Self { src: self.src.map_addr(opaque), dst: self.dst.map_addr(opaque) }
    }
}

/// `number`, with where it came from hidden from the compiler. That otherwise gives each of a loop's many addresses
/// a variable of its own, runs out of registers, and spends more on updating them than on the copy.
#[inline(always)]
#[allow(unused_mut, reason = "only some targets have inline assembly")]
pub(super) fn opaque(mut number: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction in it.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) number, options(nomem, nostack, preserves_flags));
    }
    number
}

/// A position in a nest, which moves through it in order without dividing.
pub(crate) struct Cursor<'a> {
    loops: &'a [Axis],
    indices: [usize; MAX_RANK],
    place: Place,
}

impl<'a> Cursor<'a> {
    /// At the first step of the nest that begins at `origin`.
    #[inline(always)]
    pub fn new(loops: &'a [Axis], origin: Place) -> Self {
        Self { loops, indices: [0; _], place: origin }
    }

    /// Moves from the first step to step `start`.
    #[inline(always)]
    pub fn seek(&mut self, mut start: usize) {
        for (index, &axis) in self.indices.iter_mut().zip(self.loops).rev() {
            if start == 0 {
                break;
            }
            (start, *index) = (start / axis.len, start % axis.len);
            self.place = self.place.along(axis, *index);
        }
    }

    #[inline(always)]
    pub fn place(&self) -> Place {
        self.place
    }

    #[inline(always)]
    pub fn index(&self, axis: usize) -> usize {
        self.indices[axis]
    }

    /// Moves one step on. After the last it returns false, and is back at the first.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        for (index, &axis) in self.indices.iter_mut().zip(self.loops).rev() {
            *index += 1;
            if *index < axis.len {
                self.place = self.place.along(axis, 1);
                return true;
            }
            *index = 0;
            self.place = self.place.along(axis, 1usize.wrapping_sub(axis.len));
        }
        false
    }
}
