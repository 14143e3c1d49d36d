//! Short runs in a pattern that repeats along one loop, as a [`Weave`].

use arrayvec::ArrayVec;

use super::Task;
use super::line::{CACHE_LINE, VECTOR};
use super::nest::{Axis, Cursor, Nest, Place};
use super::unit::{Block, Unit};
use crate::weave::{Row, Strand, Weave};

/// From this length a run is one or two whole moves, which no shuffle improves on.
const WHOLE_RUN: usize = 16;

/// A loop that passes fewer bytes on either side is better made a part of the row.
const LEAST_STRETCH: usize = 4 * VECTOR;

/// With fewer bytes in all the rows, a table of shuffles is quicker.
const LEAST_PLANE: usize = 16 * VECTOR;

/// So many planes pay for a call.
const MANY_PLANES: usize = 16;

/// The most lines that one row of the source is dealt out to.
const MOST_LINES: usize = 16;

/// About how many instructions it takes to move one run by itself.
const MOVE: usize = 5;

/// A weave, and its place among the loops that are left.
#[derive(Clone, Copy)]
pub(super) struct Woven<'a> {
    weave: &'a Weave,
    pub unit: Unit,
    /// Whether it writes just what those loops name, and no other lines.
    pub is_dense: bool,
}

impl Woven<'_> {
    /// Calls `body` with a weave for `task` and the loops that are left, if the task passes through its source once, in
    /// short rows. It may take `budget` instructions for each vector. With none, it must be a single stitch, or a
    /// table of shuffles would be quicker.
    #[inline(never)]
    pub fn with(task: &Task<'_>, budget: Option<usize>, body: impl FnOnce(&[Axis], Woven<'_>)) -> Option<()> {
        let Task { loops, run, .. } = *task;
        let (split, line) = choose_rows(loops, run)?;
        let along = loops[split];
        let (row, rest) = (&mut Nest::new(), &mut Nest::new());
        // An outer loop that steps within a row of the source deals it out to lines.
        for &axis in &loops[..split] {
            let is_within = (1..along.src.unsigned_abs()).contains(&axis.src.unsigned_abs());
            if is_within { row.push(axis) } else { rest.push(axis) }
        }
        let count: usize = row.iter().map(|axis| axis.len).product();
        let bytes = count * line;
        if count > MOST_LINES || bytes > Row::LONGEST || along.len * bytes < LEAST_PLANE {
            return None;
        }
        task.readable_end()?;
        let unit = Unit { split: rest.len(), group: 1, row: line };
        rest.extend(loops[split..].iter().copied());
        row.extend(loops[split + 1..].iter().copied());

        let (elements, lines) = (&mut ArrayVec::<_, { Row::LONGEST }>::new(), &mut ArrayVec::<_, MOST_LINES>::new());
        let mut cursor = Cursor::new(row, Place { src: std::ptr::null(), dst: std::ptr::null_mut() });
        for _ in 0..count {
            lines.push(cursor.place().dst.addr() as isize);
            for _ in 0..line / run {
                elements.push(Some((0, cursor.place().src.addr() as isize)));
                cursor.advance();
            }
        }
        let row = Row { width: run, elements, constant: [0; _], steps: &[along.src], lines };
        let (weave, by_moves) = (&mut Weave::default(), elements.len() * MOVE);
        let most = budget.map_or(by_moves, |budget| by_moves.min(budget * bytes / VECTOR));
        let is_set = weave.set(&row, [task.total / (along.len * bytes), along.len], most);
        (is_set && (budget.is_some() || weave.stitches() == 1)).then(|| {
            body(rest, Woven { weave, unit: Unit { group: weave.least_rows(), ..unit }, is_dense: count == 1 })
        })
    }

    /// Copies a block.
    pub unsafe fn copy(self, block: &Block<'_>, origin: Place) {
        let mut loops = Nest::new();
        loops.push(block.first);
        loops.extend(block.middle.iter().copied());
        // The block is in the cache, so the order hardly counts, but each call does.
        let longest = (0..loops.len()).max_by_key(|&index| loops[index].len.min(MANY_PLANES)).unwrap_or(0);
        let planes = loops.remove(longest);
        let mut cursor = Cursor::new(&loops, origin);
        loop {
            let Place { src, dst } = cursor.place();
            let (src, dst) = (Strand { first: src, plane: planes.src }, Strand { first: dst, plane: planes.dst });
            // SAFETY: the caller's block has a group of rows or more, and the source's gaps may be loaded.
            unsafe { self.weave.write(&[src], dst, block.split.len, planes.len) };
            if !cursor.advance() {
                return;
            }
        }
    }
}

/// The loop over the rows, and the bytes that the loops inside it write. Rows are within a cache line on both sides.
fn choose_rows(loops: &[Axis], run: usize) -> Option<(usize, usize)> {
    let mut line = run;
    for (split, &Axis { len, src, dst }) in loops.iter().enumerate().rev() {
        if run >= WHOLE_RUN || src == 0 || dst != line as isize || line > CACHE_LINE {
            return None;
        }
        if len * line.min(src.unsigned_abs()) >= LEAST_STRETCH || len * line > CACHE_LINE {
            return (src.unsigned_abs() <= CACHE_LINE).then_some((split, line));
        }
        line *= len;
    }
    None
}
