//! The axes of an output and of its inputs in their simplest form, in bytes.

use std::cmp::Reverse;
use std::ops::Range;

use axten_tensor_core::{Result, SmallVec};

use crate::pieces::{Pieces, Source, Span, span};

/// Wide loads are kept from an input that is smaller than this, since too many of them would reach its end.
const LEAST_ROOMY: usize = 256;

/// Some axes of the output that every tensor lays end to end. Only the first may be cut.
#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    pub len: usize,
    /// The stride in the output.
    pub dst: isize,
    /// It has none unless it is cut.
    pub spans: &'a [Span],
    /// How many of its indices each index of a span stands for.
    pub scale: usize,
    /// The axis of the output that is cut, or one of those that it stands for.
    own: usize,
    /// Its place among the strides of a layout.
    pub column: usize,
}

impl Axis<'_> {
    /// Visits the parts of its spans that lie in `indices`, one time at a time.
    #[inline(always)]
    pub fn for_each_stretch(&self, indices: Range<usize>, mut visit: impl FnMut(Span)) {
        if self.spans.is_empty() {
            return visit(Span::unmoved(&indices));
        }
        let (is_whole, scale) = (indices.len() == self.len, self.scale);
        let own = &if is_whole { 0..usize::MAX } else { indices.start / scale..indices.end.div_ceil(scale) };
        for span in if is_whole { self.spans } else { span::near(self.spans, own) } {
            for whole in span.with_times_near(own).stretches() {
                let (start, step) = (indices.start.max(whole.start * scale), if scale > 1 { 1 } else { whole.step });
                if let Some(len @ 1..) = indices.end.min((whole.start + whole.len) * scale).checked_sub(start) {
                    let from = (whole.from * scale).wrapping_add_signed((start - whole.start * scale) as isize * step);
                    visit(Span { start, from, len, step, ..whole });
                }
            }
        }
    }

    /// One that moves nowhere.
    pub const ONCE: Self = Self { len: 1, dst: 0, spans: &[], scale: 1, own: 0, column: 0 };
}

#[derive(Clone, Copy)]
pub(super) struct Input {
    /// The address of its first element, or null if it has none.
    pub first: *const u8,
    /// The address past its highest element, if the gaps between its elements may be loaded too; or 0.
    pub end: usize,
    /// Where its strides start in the table. Neighbours that lie alike share them.
    pub layout: usize,
}

impl Input {
    /// One whose bytes reach so far `below` and `above` its first, and may all be loaded if it `is_readable`.
    pub fn new(first: *const u8, [below, above]: [usize; 2], is_readable: bool, layout: usize) -> Self {
        Self { first, end: if is_readable && below + above >= LEAST_ROOMY { first.addr() + above } else { 0 }, layout }
    }
}

pub(super) struct Grid<'a> {
    pub pieces: &'a Pieces<'a>,
    pub width: usize,
    pub out: *mut u8,
    /// Outermost in the output first.
    pub axes: SmallVec<Axis<'a>, 8>,
    pub inputs: Vec<Input>,
    /// The strides of each layout: a zero, and one for each axis. One that reaches nothing is 0.
    pub strides: Vec<isize>,
    columns: usize,
}

// SAFETY: the addresses are only numbers here; whoever reads or writes through them says why that is sound.
unsafe impl Sync for Grid<'_> {}

impl<'a> Grid<'a> {
    /// One with no axes and no inputs. It is too large to move about, and so is [`set`](Self::set) in place.
    #[inline(always)]
    pub fn new(pieces: &'a Pieces<'a>) -> Self {
        let (width, out) = (pieces.out.element_size(), std::ptr::null_mut());
        Self { pieces, width, out, axes: SmallVec::new(), inputs: Vec::new(), strides: Vec::new(), columns: 1 }
    }

    /// The pieces have one input, or one cut axis.
    pub fn set(&mut self) -> Result<()> {
        let (pieces @ Pieces { inputs, out, cuts, spans, .. }, width) = (self.pieces, self.width);
        let mut cuts = cuts.iter().peekable();
        for (own, (len, stride)) in out.layout().axes().enumerate() {
            let spans = cuts.next_if(|cut| cut.0 == own).map_or(&[][..], |cut| &spans[cut.1.clone()]);
            if len > 1 || !spans.is_empty() {
                let dst = if len > 1 { stride * width as isize } else { 0 };
                self.axes.push(Axis { len, dst, spans, scale: 1, own, column: self.columns });
                self.columns += 1;
            }
        }
        if !out.is_contiguous() {
            self.axes.sort_unstable_by_key(|axis| Reverse(axis.dst.unsigned_abs()));
        }
        self.out = out.data_ptr()?.as_ptr();
        self.inputs.reserve_exact(inputs.len());
        self.strides.reserve(self.columns * inputs.len().min(4));
        let (mut before, mut layout, mut below, mut above) = (None, 0, 0, 0);
        for &input in *inputs {
            let own = Some((input.shape(), input.strides()));
            if own != before {
                (before, layout, below, above) = (own, self.strides.len(), 0, 0);
                self.strides.resize(layout + self.columns, 0);
                if !input.is_empty() {
                    above = width;
                    for axis in &self.axes {
                        let (extent, stride) = pieces.axis_of(input, axis.own);
                        let stride = if extent > 1 { stride * width as isize } else { 0 };
                        self.strides[layout + axis.column] = stride;
                        *(if stride < 0 { &mut below } else { &mut above }) += stride.unsigned_abs() * (extent - 1);
                    }
                }
            }
            if above == 0 {
                self.inputs.push(Input { first: std::ptr::null(), end: 0, layout });
                continue;
            }
            let memory = input.memory()?;
            let first = memory.address()?.as_ptr().wrapping_add(input.offset() * width).cast_const();
            self.inputs.push(Input::new(
                first,
                [below, above],
                memory.is_frozen() || input.layout().is_dense(),
                layout,
            ));
        }
        self.merge();
        Ok(())
    }

    /// The stride of an input on `axis`.
    #[inline(always)]
    pub fn stride(&self, input: &Input, axis: &Axis<'_>) -> isize {
        self.strides[input.layout + axis.column]
    }

    /// The extent of an input on `axis`.
    pub fn extent(&self, input: usize, axis: &Axis<'_>) -> usize {
        if axis.spans.is_empty() {
            axis.len
        } else {
            self.pieces.axis_of(self.pieces.inputs[input], axis.own).0 * axis.scale
        }
    }

    /// The position of the innermost axis that is cut.
    pub fn last_cut(&self) -> usize {
        self.axes.iter().rposition(|axis| !axis.spans.is_empty()).unwrap_or(0)
    }

    /// Makes one axis of neighbours that every tensor lays end to end. The last cut one keeps its own indices.
    pub fn merge(&mut self) {
        let (pieces, last_cut) = (self.pieces, self.last_cut());
        let (axes, mut kept) = (&mut self.axes[..], 0);
        let is_forward =
            |span: &Span| span.times == 1 && (span.step == 1 || span.len == 1 || span.source == Source::Value);
        for next in 1..axes.len() {
            let (outer, inner) = (axes[kept], axes[next]);
            let follows = |outer: isize, own: isize| outer == own.wrapping_mul(inner.len as isize);
            // An input with only one index on a cut axis has no stride there to match.
            let is_single =
                || !outer.spans.is_empty() && outer.scale == 1 && pieces.axis_of(pieces.inputs[0], outer.own).0 == 1;
            let inputs_follow = |strides: &[isize]| follows(strides[outer.column], strides[inner.column]);
            let merges = inner.spans.is_empty()
                && (outer.spans.is_empty() || next < last_cut && outer.spans.iter().all(is_forward))
                && follows(outer.dst, inner.dst)
                && (self.strides.chunks(self.columns).all(inputs_follow) || is_single());
            kept += usize::from(!merges);
            axes[kept] = match merges {
                true => Axis {
                    len: outer.len * inner.len,
                    scale: outer.scale * inner.len,
                    dst: inner.dst,
                    column: inner.column,
                    ..outer
                },
                false => inner,
            };
        }
        self.axes.truncate(kept + 1);
    }
}
