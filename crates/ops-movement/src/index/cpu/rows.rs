//! Rows that all have the same indices, and so are all put together alike.
//!
//! A write is taken as a read too: each row of the table is made anew, from its old self and a row of the source.

use std::ops::Range;

use axten_tensor_core::Dims;

use super::task::{Task, span};
use crate::index::lookup::Loop;

/// About how many instructions a walk takes for each move, and how many bytes a copy moves with one.
const MOVE: usize = 4;
const COPIED: usize = 8;

pub(super) struct Rows<'a> {
    pub task: Task,
    /// The loops over the rows, outermost first. There is at least one.
    pub loops: &'a [Loop],
    /// The loops within a row.
    inner: Dims<Loop>,
    /// The bytes of a row that is written. It has no gaps.
    pub bytes: usize,
    /// The bytes that it is made from, counted from the start of its row in the table, and then in the dense tensor.
    pub spans: [Range<isize>; 2],
}

impl<'a> Rows<'a> {
    /// `loops` as rows, if they are such and the gaps of what they read may be loaded.
    pub fn of(task: &Task, loops: &'a [Loop]) -> Option<Self> {
        let axis = task.axis();
        // A single index has no loop, so one is put where the indexed axis is in the table.
        let list = loops.iter().position(|each| each.index != 0 || each.table == 0);
        let is_inside = |each: &Loop| each.table.unsigned_abs() < axis.table.unsigned_abs();
        let split = list.or_else(|| loops.iter().position(is_inside)).unwrap_or(loops.len());
        let (loops, inner) = loops.split_at(split);
        (task.is_frozen && !loops.is_empty()).then_some(())?;
        let inner: Dims<_> = list.is_none().then_some(Loop::ONCE).into_iter().chain(inner.iter().copied()).collect();
        let written = |each: &Loop| match task.writes {
            false => (each.len, each.dense),
            true if each.table != 0 => (each.len, each.table),
            true => (axis.len, axis.table),
        };
        let follow = |size: isize, (len, stride)| (len == 1 || stride == size).then(|| size * len as isize);
        let bytes = inner.iter().rev().map(written).try_fold(task.run as isize, follow)? as usize;
        (!task.writes || inner.iter().any(|each| each.table == 0)).then_some(())?;
        let spans = [
            span(task.run, inner.iter().chain([&axis]).map(|each| (each.len, each.table))),
            if task.writes { span(task.run, inner.iter().map(|each| (each.len, each.dense))) } else { 0..0 },
        ];
        u32::try_from(bytes.max(spans[0].len() + spans[1].len())).ok()?;
        Some(Self { task: *task, loops, inner, bytes, spans })
    }

    /// Whether the written rows can be [cut](Self::cut) into `pieces`.
    pub fn can_cut(&self, pieces: usize) -> bool {
        !self.task.writes && self.inner[0].table == 0 && self.inner[0].len >= pieces
    }

    /// Some pieces of the written rows, which have `of`.
    pub fn cut(&self, pieces: Range<usize>, of: usize) -> Self {
        let (mut inner, whole) = (self.inner.clone(), self.inner[0]);
        let [start, end] = [pieces.start, pieces.end].map(|piece| whole.len * piece / of);
        inner[0].len = end - start;
        let bytes = if of == 1 { self.bytes } else { self.bytes / whole.len * (end - start) };
        let task = Task { origin: self.task.origin.along(whole, start), ..self.task };
        Self { task, loops: self.loops, inner, bytes, spans: self.spans.clone() }
    }

    pub fn count(&self) -> usize {
        self.loops.iter().map(|each| each.len).product()
    }

    /// The runs that the indices move in a row.
    pub fn runs(&self) -> usize {
        self.inner.iter().map(|each| each.len).fold(1, usize::saturating_mul)
    }

    /// About how many instructions a walk takes for a row.
    pub fn cost_of_a_walk(&self) -> usize {
        let each = if self.task.run.is_power_of_two() { MOVE } else { 2 * MOVE - 1 } + usize::from(self.task.writes);
        self.runs().saturating_mul(each).saturating_add(self.task.original.map_or(0, |_| self.bytes / COPIED))
    }

    /// The most bytes that every run is a multiple of, in its length and in its place in the spans.
    pub fn alignment(&self) -> usize {
        let first = self.task.run as isize | self.task.stride;
        1 << self.inner.iter().fold(first, |bits, each| bits | each.table | each.dense).trailing_zeros()
    }

    /// For each `unit` bytes of a written row, where they are in the spans, laid end to end; unless an index is out of
    /// range.
    ///
    /// # Safety
    ///
    /// The loops stay within the indices. `unit` divides a run.
    pub unsafe fn sources(&self, unit: usize) -> Option<Vec<u32>> {
        let (task, [table, dense]) = (&self.task, &self.spans);
        let (origin, (last, outer)) =
            (task.origin, self.inner.split_last().expect("a row has a loop over its indices"));
        let mut sources: Vec<_> = (0..(self.bytes / unit) as u32).map(|nth| nth * unit as u32).collect();
        let (units, mut next) = (task.run / unit, 0);
        for nth in 0..self.runs() / last.len {
            let first = origin.at(outer, nth);
            for at in (0..last.len).map(|nth| first.along(*last, nth)) {
                // SAFETY: the caller names the indices.
                let position = task.position(unsafe { task.index(at.index) })?;
                let offset = |at: *mut u8, first: *mut u8| at.addr().wrapping_sub(first.addr()) as isize;
                let mut from = offset(at.table, origin.table) + position as isize * task.stride - table.start;
                if task.writes {
                    next = (from as u32 / unit as u32) as usize;
                    from = table.len() as isize + offset(at.dense, origin.dense) - dense.start;
                }
                for _ in 0..units {
                    (sources[next], next, from) = (from as u32, next + 1, from + unit as isize);
                }
            }
        }
        Some(sources)
    }
}
