//! An output made of pieces, each of them one copy between two views, or one fill.
//!
//! An op cuts some axes of its output into [`Span`]s. A piece is one span from each cut axis, with all
//! of every other axis. So the description stays small.

#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod span;

use std::ops::Range;

use axten_tensor_core::{CopyAxis, CopyPlan, Dims, Result, SmallVec, Tensor, TensorRef, WriteOnly};
pub(crate) use span::{Source, Span, runs};

/// The description of one output. Its inputs have its dtype and device.
pub(crate) struct Pieces<'a> {
    inputs: &'a [&'a TensorRef<'a>],
    /// The one axis of the output that the inputs may lack. They count as having extent 1 there.
    pub new_axis: Option<usize>,
    out: &'a WriteOnly<'a>,
    /// The bytes of [`Source::Value`].
    pub value: [u8; 16],
    /// Each cut axis, and where its spans are in `spans`.
    cuts: Dims<(usize, Range<usize>)>,
    spans: SmallVec<Span, 6>,
}

/// Writes all of `out` from the pieces that `describe` gives. It is not called for an empty output.
///
/// # Safety
///
/// The spans of each cut axis cover it once, and read only indices that their input has there. On each
/// other axis the inputs have the extent of `out`. If there are several inputs, at most one axis is cut, and each of
/// its spans is all of one input.
pub(crate) unsafe fn assemble(
    inputs: &[TensorRef<'_>],
    out: WriteOnly<'_>,
    describe: impl FnOnce(&mut Pieces<'_>),
) -> Result<()> {
    // SAFETY: the caller's promises are the same.
    unsafe { assemble_from(&inputs.iter().collect::<Dims<_>>(), out, describe) }
}

/// As [`assemble`], for inputs that are not side by side.
pub(crate) unsafe fn assemble_from(
    inputs: &[&TensorRef<'_>],
    out: WriteOnly<'_>,
    describe: impl FnOnce(&mut Pieces<'_>),
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    // With memory behind the output, its extents are far too small for sums of a few to overflow.
    out.memory()?;
    let mut pieces = Pieces::new(inputs, &out);
    describe(&mut pieces);
    #[cfg(feature = "cpu")]
    if out.device().name() == "cpu" && out.device().is_host() {
        return cpu::write(&pieces).map(drop);
    }
    #[cfg(feature = "cuda")]
    if out.device().name() == "cuda"
        && let Some(together) = cuda::Together::of(&pieces)?
    {
        return together.write();
    }
    // SAFETY: nothing else reaches `out`.
    unsafe { pieces.write() }
}

/// Lets `write` see `out` under another shape, through a temporary if no strides can show it so.
///
/// # Safety
///
/// If `write` returns `Ok`, it has written every element.
pub(crate) unsafe fn write_as(
    mut out: WriteOnly<'_>,
    shape: &[usize],
    write: impl FnOnce(WriteOnly<'_>) -> Result<()>,
) -> Result<()> {
    if let Ok(view) = out.reborrow().reshape_view(shape) {
        return write(view);
    }
    // SAFETY: the caller's promise carries over.
    let whole = unsafe { Tensor::build(shape, out.dtype(), out.device(), write)? }.reshape(out.shape())?;
    out.copy_from(whole)
}

impl<'a> Pieces<'a> {
    fn new(inputs: &'a [&'a TensorRef<'a>], out: &'a WriteOnly<'a>) -> Self {
        Self { inputs, new_axis: None, out, value: [0; _], cuts: Dims::new(), spans: SmallVec::new() }
    }

    /// The output's extent on `axis`.
    pub fn extent(&self, axis: usize) -> usize {
        self.out.shape()[axis]
    }

    /// The extent and the stride that `input` has on the output's `axis`.
    #[inline]
    fn axis_of(&self, input: &TensorRef<'_>, axis: usize) -> (usize, isize) {
        let own = match self.new_axis {
            Some(new) if axis == new => return (1, 0),
            new => axis - usize::from(new.is_some_and(|new| axis > new)),
        };
        (input.shape()[own], input.strides()[own])
    }

    /// Cuts `axis`, which comes after those that are cut already. In the order of their starts, only neighbours
    /// among `spans` may interleave.
    pub fn cut(&mut self, axis: usize, spans: impl IntoIterator<Item = Span>) {
        let (first, spans) = (self.spans.len(), spans.into_iter());
        self.spans.reserve(self.inputs.len());
        self.spans.extend(spans.filter(|span| !span.is_empty()));
        self.spans[first..].sort_unstable_by_key(|span| span.start);
        if self.spans[first..] != [Span::unmoved(&(0..self.extent(axis)))] {
            self.cuts.push((axis, first..self.spans.len()));
        }
    }

    /// Writes each piece with one copy or fill.
    ///
    /// # Safety
    ///
    /// Nothing else reaches the output.
    unsafe fn write(&self) -> Result<()> {
        let whole = &mut self.out.shape().iter().map(|&extent| Span::unmoved(&(0..extent))).collect::<Dims<_>>();
        let (backend, width, out) = (self.out.device().backend(), self.out.element_size(), self.out.memory()?);
        let mut plan = CopyPlan::default();
        // SAFETY: the spans stay within both sides, which are on one device, and write no element twice.
        self.for_each_piece(&self.cuts, whole, Source::Input(0), &mut |piece, source| unsafe {
            match source {
                _ if !self.plan(piece, source, &mut plan) => Ok(()),
                Source::Input(position) => backend.copy(&plan, width, self.inputs[position].memory()?, out),
                Source::Value => backend.fill(&plan, &self.value[..width], out),
            }
        })
    }

    /// Visits the pieces that `cuts` make of `piece`, which has all of their axes.
    fn for_each_piece(
        &self,
        cuts: &[(usize, Range<usize>)],
        piece: &mut [Span],
        source: Source,
        visit: &mut dyn FnMut(&[Span], Source) -> Result<()>,
    ) -> Result<()> {
        // A constant is the same however the other axes are cut.
        let ([(axis, spans), inner @ ..], Source::Input(_)) = (cuts, source) else { return visit(piece, source) };
        let (spans, uncut) = (&self.spans[spans.clone()], piece[*axis]);
        // The widest goes first. It streams the output into the cache, where thin ones then find it.
        let widest = (0..spans.len()).rev().max_by_key(|&nth| spans[nth].len).unwrap_or(0);
        for &span in spans[widest..].iter().chain(&spans[..widest]) {
            piece[*axis] = span;
            self.for_each_piece(
                inner,
                piece,
                if span.source == Source::Input(0) { source } else { span.source },
                visit,
            )?;
        }
        piece[*axis] = uncut;
        Ok(())
    }

    /// Sets `plan` to that of one piece, and returns whether there is anything to write.
    fn plan(&self, piece: &[Span], source: Source, plan: &mut CopyPlan) -> bool {
        let input = if let Source::Input(position) = source { Some(self.inputs[position]) } else { None };
        let (mut from, mut to) = (input.map_or(0, TensorRef::offset), self.out.offset());
        let strides = |axis: usize| (input.map_or(0, |input| self.axis_of(input, axis).1), self.out.strides()[axis]);
        // An axis of extent 1 may have any stride, so all of this wraps.
        for (axis, span) in piece.iter().enumerate() {
            let (src, dst) = strides(axis);
            from = from.wrapping_add_signed(src.wrapping_mul(span.from as isize));
            to = to.wrapping_add_signed(dst.wrapping_mul(span.start as isize));
        }
        let loops = piece.iter().enumerate().flat_map(|(axis, span)| {
            let (src, dst) = strides(axis);
            [
                CopyAxis {
                    len: span.times,
                    src: src.wrapping_mul(span.hop),
                    dst: dst.wrapping_mul(span.pitch as isize),
                },
                CopyAxis { len: span.len, src: src.wrapping_mul(span.step), dst },
            ]
        });
        plan.set(from, to, loops)
    }
}
