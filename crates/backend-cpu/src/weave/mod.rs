//! Short rows that are all put together alike, from one input or several, by byte shuffles.
//!
//! A few rows make a *unit* of 16-byte stores. A *stitch* loads up to four 16-byte windows of the inputs
//! and shuffles them into up to four of those stores. It runs over many units with its shuffles in
//! registers, before the next stitch has its turn. Reversing, stepping, interleaving, de-interleaving,
//! padding and joining are all just different stitches.
//!
//! Rows that are long, or too few to pay for finding stitches, are written by [`Strokes`].
//!
//! ```
//! use axten_backend_cpu::weave::{Row, Strand, Weave};
//!
//! // RGB to BGRA.
//! let (rgb, mut bgra) = ([1u8, 2, 3].repeat(100), vec![0u8; 400]);
//! let elements = &[Some((0, 2)), Some((0, 1)), Some((0, 0)), None];
//! let row = Row { width: 1, elements, constant: [255; 16], steps: &[3], lines: &[0] };
//! let mut weave = Weave::default();
//! if weave.set(&row, [1, 100], usize::MAX) {
//!     let [input, out] = [rgb.as_ptr(), bgra.as_mut_ptr()].map(|first| Strand { first, plane: 0 });
//!     // SAFETY: both have 100 rows, with no gaps.
//!     unsafe { weave.write(&[input], out, 100, 1) };
//!     assert_eq!(bgra, [3, 2, 1, 255].repeat(100));
//! }
//! ```

mod design;
mod sew;
mod strokes;
#[cfg(test)]
mod tests;

use arrayvec::ArrayVec;
use fearless_simd::Level;
pub use strokes::{Run, Strokes, Supply};

/// The bytes of a window, and of a store.
const WINDOW: usize = 16;

/// This index and those above it give zero on every processor with byte shuffles, so that shuffles can be combined.
const NONE: u8 = 0x80;

/// The most windows of a stitch, and its most stores: their addresses then just fit the registers.
const MOST: usize = 4;

const MOST_STITCHES: usize = 96;
const MOST_SHUFFLES: usize = 256;

/// How one row of the output is made.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The bytes of each element.
    pub width: usize,
    /// For each element, which input has it and how many bytes from the start of its row; or `None` for the constant.
    pub elements: &'a [Option<(usize, isize)>],
    /// Its first `width` bytes count.
    pub constant: [u8; WINDOW],
    /// The bytes from one row to the next in each input.
    pub steps: &'a [isize],
    /// The elements are cut evenly into lines, which start at these bytes of the output. Each line
    /// runs on, with no gap, into the same line of the next row.
    pub lines: &'a [isize],
}

impl Row<'_> {
    /// The most bytes that a row can have.
    pub const LONGEST: usize = 512;
}

/// Where the rows of an input or of the output are.
#[derive(Clone, Copy, Debug)]
pub struct Strand {
    /// The start of the first row.
    pub first: *const u8,
    /// The bytes from one plane of rows to the next.
    pub plane: isize,
}

/// The stitches for one kind of [`Row`]. It is too large to move about, and so is [`set`](Self::set) in place.
pub struct Weave {
    level: Level,
    stitches: ArrayVec<Stitch, MOST_STITCHES>,
    /// Those of each stitch in turn: for each of its stores, one for each window.
    shuffles: ArrayVec<[u8; WINDOW], MOST_SHUFFLES>,
    constant: [u8; WINDOW],
    /// The bytes of a line.
    line: usize,
    rows_in_unit: usize,
    /// So many rows stay in the cache until every stitch has had its turn.
    rows_in_block: usize,
}

struct Stitch {
    windows: ArrayVec<Window, MOST>,
    stores: ArrayVec<isize, MOST>,
    /// Whether it adds its bytes to those that the stitch before it stored.
    adds: bool,
}

#[derive(Clone, Copy)]
struct Window {
    /// The one past the last input is the constant.
    input: usize,
    offset: isize,
    step: isize,
}

impl Default for Weave {
    /// One that writes nothing, at the [`VectorLevel`](crate::VectorLevel) of this thread.
    #[inline(always)]
    fn default() -> Self {
        Self {
            level: crate::VectorLevel::current().simd(),
            stitches: ArrayVec::new(),
            shuffles: ArrayVec::new(),
            constant: [0; _],
            line: 0,
            rows_in_unit: 1,
            rows_in_block: 2,
        }
    }
}

impl Weave {
    /// How many stitches it has. A single one passes through the memory in order.
    pub fn stitches(&self) -> usize {
        self.stitches.len()
    }

    /// The fewest rows that [`write`](Self::write) takes: a unit for each half of a vector.
    pub fn least_rows(&self) -> usize {
        2 * self.rows_in_unit
    }
}
