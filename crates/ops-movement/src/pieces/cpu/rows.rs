//! An output of short rows that are all cut alike, as when channels are stacked, added or reordered.
//! Each of its vectors is shuffled together from all the pieces that it holds, and stored once.

use std::ops::Range;

use axten_backend_cpu::weave::{Row, Strand, Weave};
use axten_tensor_core::{Dims, Result, TensorRef};

use crate::pieces::{Pieces, Source, Span};

const CACHE_LINE: usize = 64;

/// With fewer rows, finding the stitches costs more than it saves.
const LEAST_ROWS: usize = 64;

/// The bytes of evenly spaced rows that are worth starting on.
const LEAST_STRETCH: usize = 1 << 10;

/// About how many instructions the engine takes for each piece of a row, and for how many of its bytes it takes one
/// more.
const PIECE: usize = 10;
const BYTES_PER_INSTRUCTION: usize = 8;

/// The axes of the output, as rows.
pub(super) struct Rows {
    /// The first axis of a row. It is cut, as are no more than `outer_cuts` of the axes before it.
    pub inner: usize,
    outer_cuts: usize,
    /// The last axis before it that is longer than 1.
    along: usize,
    pub bytes: usize,
    /// Whether the pieces are narrower than a cache line on average.
    pub is_thin: bool,
}

/// A loop over rows, with how many indices of its axis each step takes in the inputs and in the output.
#[derive(Clone, Copy)]
struct Loop {
    len: usize,
    axis: usize,
    steps: [isize; 2],
}

impl Rows {
    /// `None` if the output is one piece, one row, or not row-major.
    pub fn of(pieces: &Pieces<'_>) -> Option<Self> {
        let Pieces { out, cuts, spans, .. } = pieces;
        let is_one_piece = cuts.iter().all(|(_, spans)| spans.len() == 1);
        if is_one_piece || !out.layout().is_contiguous() || pieces.inputs.len().min(cuts.len()) > 1 {
            return None;
        }
        let bytes_from = |axis: usize| out.shape()[axis..].iter().product::<usize>() * out.element_size();
        let (&(mut inner, ref last), mut outer) = cuts.split_last()?;
        let is_thin = bytes_from(inner) < last.len() * CACHE_LINE;
        // A cut that leaves only short stretches of rows is made a part of the row.
        while let [rest @ .., (axis, own)] = outer
            && spans[own.clone()].iter().all(|span| span.len * bytes_from(axis + 1) < LEAST_STRETCH)
            && bytes_from(*axis) <= Row::LONGEST.min(bytes_from(0) / LEAST_ROWS)
        {
            (inner, outer) = (*axis, rest);
        }
        let along = out.shape()[..inner].iter().rposition(|&extent| extent > 1)?;
        let bytes = bytes_from(inner);
        (bytes_from(0) >= LEAST_STRETCH).then_some(Self { inner, outer_cuts: outer.len(), along, bytes, is_thin })
    }

    /// Whether `input` is better read as it lies than copied first: its rows come in long stretches that use its cache
    /// lines well, or little of it is needed for an output of `numel` elements.
    pub fn suits(&self, input: &TensorRef<'_>, numel: usize) -> bool {
        let axes = || input.layout().axes().enumerate().filter(|(_, (len, _))| *len > 1);
        let (step, mut rows, mut first) = (input.strides()[self.along], 1, self.inner);
        for (axis, (len, stride)) in axes().rev().filter(|(axis, _)| *axis < self.inner) {
            if stride != step.wrapping_mul(rows as isize) {
                break;
            }
            (rows, first) = (rows * len, axis);
        }
        let reach = step.unsigned_abs().min(CACHE_LINE / input.element_size());
        let is_finer = |(_, (_, stride)): (usize, (usize, isize))| (1..reach).contains(&stride.unsigned_abs());
        let mut outer = axes().filter(|(axis, _)| *axis < first).peekable();
        outer.peek().is_none()
            || rows * self.bytes >= LEAST_STRETCH && !outer.any(is_finer)
            || input.numel() > 2 * numel
    }

    /// Sets `weave`, and returns whether it beats the copy engine; or the transpose, if the pieces can be `staged`.
    pub fn set(&self, pieces: &Pieces<'_>, weave: &mut Weave, staged: bool) -> Result<bool> {
        let (out, width) = (pieces.out, pieces.out.element_size());
        let rows = out.numel() * width / self.bytes;
        if self.bytes > Row::LONGEST || rows < LEAST_ROWS {
            return Ok(false);
        }
        for input in pieces.inputs {
            if !input.memory()?.is_frozen() && !input.layout().is_dense() {
                return Ok(false);
            }
        }
        let elements = self.elements(pieces);
        let runs = elements.chunk_by(|&this, &next| this.map(|(input, at)| (input, at + width as isize)) == next);
        let by_engine = runs.count() * PIECE + self.bytes / BYTES_PER_INSTRUCTION;
        let budget = if staged { by_engine.min(self.bytes * 5 / 8) } else { by_engine };
        let step = |input: &TensorRef<'_>| input.strides()[self.along].wrapping_mul(width as isize);
        let steps: Dims<_> = pieces.inputs.iter().map(step).collect();
        Ok(weave.set(
            &Row { width, elements: &elements, constant: pieces.value, steps: &steps, lines: &[0] },
            [1, rows],
            budget,
        ))
    }

    /// Where each element of a row comes from. Only its first axis can choose among the inputs.
    fn elements(&self, pieces: &Pieces<'_>) -> Vec<Option<(usize, isize)>> {
        let (mut elements, width) = (vec![Some((0, 0isize))], pieces.out.element_size() as isize);
        for (axis, &extent) in pieces.out.shape().iter().enumerate().skip(self.inner) {
            let uncut = [Span::unmoved(&(0..extent))];
            let cut = pieces.cuts.iter().find(|cut| cut.0 == axis);
            let mut longer = vec![None; elements.len() * extent];
            for (element, places) in elements.into_iter().zip(longer.chunks_mut(extent)) {
                for span in cut.map_or(&uncut[..], |(_, spans)| &pieces.spans[spans.clone()]) {
                    let (Some((before, offset)), Source::Input(own)) = (element, span.source) else { continue };
                    let input = own.max(before);
                    // An axis of extent 1 may have any stride, so this wraps.
                    let stride = pieces.inputs[input].strides()[axis].wrapping_mul(width);
                    span.for_each(|to, from| {
                        places[to] = Some((input, offset.wrapping_add(stride.wrapping_mul(from as isize))))
                    });
                }
            }
            elements = longer;
        }
        elements
    }

    /// Writes one box of whole rows. What the outer cuts leave too short for `weave` goes to the copy engine.
    ///
    /// # Safety
    ///
    /// `weave` was set for these pieces, and no other thread writes in that box meanwhile.
    pub unsafe fn write(&self, pieces: &Pieces<'_>, weave: &Weave, ranges: &[Range<usize>]) -> Result<()> {
        let (outer, inner) = pieces.cuts.split_at(self.outer_cuts);
        let whole = &mut ranges.iter().map(Span::unmoved).collect::<Dims<_>>();
        // SAFETY: each piece is a part of the box.
        pieces.for_each_piece(outer, ranges, whole, Source::Input(0), &mut |piece, source| unsafe {
            if source != Source::Value && self.weave_piece(pieces, weave, piece)? {
                return Ok(());
            }
            pieces.write_cut(inner, ranges, &mut piece.iter().copied().collect::<Dims<_>>(), source)
        })
    }

    /// Writes the rows of `piece` and returns true, if enough of them follow each other as `weave` expects.
    unsafe fn weave_piece(&self, pieces: &Pieces<'_>, weave: &Weave, piece: &[Span]) -> Result<bool> {
        let (Pieces { inputs, out, .. }, piece) = (pieces, &piece[..=self.along]);
        let width = out.element_size() as isize;
        // The output is the last of the tensors.
        let layout = |tensor: usize| inputs.get(tensor).map_or(out.layout(), TensorRef::layout);
        let stride = |tensor: usize, each: Loop| {
            let steps = each.steps[usize::from(tensor == inputs.len())];
            layout(tensor).strides()[each.axis].wrapping_mul(steps).wrapping_mul(width)
        };
        let loops = piece.iter().enumerate().rev().flat_map(|(axis, span)| {
            let times = Loop { len: span.times, axis, steps: [span.hop, span.pitch as isize] };
            [Loop { len: span.len, axis, steps: [span.step, 1] }, times]
        });
        let mut loops = loops.filter(|each| each.len > 1).peekable();
        let mut rows = Loop { len: 1, axis: self.along, steps: [1; 2] };
        while let Some(next) = loops.next_if(|&next| {
            (0..=inputs.len())
                .all(|tensor| stride(tensor, next) == stride(tensor, rows).wrapping_mul(rows.len as isize))
        }) {
            rows.len *= next.len;
        }
        if rows.len < weave.least_rows() {
            return Ok(false);
        }
        let planes = loops.next().unwrap_or(Loop { len: 1, ..rows });
        let mut strands = Dims::new();
        for tensor in 0..=inputs.len() {
            let first = inputs.get(tensor).map_or_else(|| out.data_ptr(), TensorRef::data_ptr)?.as_ptr();
            let starts = piece.iter().map(|span| [span.from as isize, span.start as isize]).enumerate();
            let offsets = starts.map(|(axis, steps)| stride(tensor, Loop { len: 1, axis, steps }));
            let first = first.wrapping_offset(offsets.fold(0, isize::wrapping_add));
            strands.push(Strand { first, plane: stride(tensor, planes) });
        }
        let mut outer: Dims<_> = loops.map(|each| (each, 0)).collect();
        loop {
            // SAFETY: these are rows of the piece, whose inputs' gaps may be loaded.
            unsafe { weave.write(&strands[..inputs.len()], strands[inputs.len()], rows.len, planes.len) };
            let is_done = outer.iter_mut().all(|(each, index)| {
                let steps = if *index + 1 < each.len { 1 } else { -(*index as isize) };
                for (tensor, strand) in strands.iter_mut().enumerate() {
                    strand.first = strand.first.wrapping_offset(stride(tensor, *each).wrapping_mul(steps));
                }
                *index = index.wrapping_add_signed(steps);
                *index == 0
            });
            if is_done {
                return Ok(true);
            }
        }
    }
}
