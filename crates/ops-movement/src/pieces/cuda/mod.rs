//! [`Pieces`] on CUDA in one pass, and one launch for each 64 inputs: the launch of `pieces.cu`.

use std::iter::zip;

use axten_backend_cuda::{Access, ByValue, Grid, Program, Stream, list_instances, source};
use axten_tensor_core::{Dims, Result, TensorRef};

use super::{Pieces, Source, Span};

static PROGRAM: Program = Program::new("pieces", source!(file "pieces.cu")).parameters(&["BYTES"]);

list_instances!([1, 2, 4, 8, 16].map(|word| PROGRAM.instance([word])));

// These three are as in `pieces.cu`.
const RANK: usize = 6;
const INPUTS: usize = 64;
const SPANS: usize = INPUTS + RANK;

const WIDEST_WORD: usize = 16;

/// The kernel counts in 32 bits, and up to a batch of turns past the end.
const LIMIT: usize = 1 << 30;

/// A piece is better off with a copy of its own if it has this many bytes, which hide a launch, and
/// either is transposed or would go byte by byte in runs this long.
const LARGE_PIECE: usize = 4 << 20;
const LONG_RUN: usize = 512;

/// The threads that a large device runs at once.
const BUSY: usize = 1 << 17;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Stretch {
    start: i32,
    from: i32,
    step: i32,
    source: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Axis {
    len: u32,
    covered: u32,
    stride: i32,
    first_span: u32,
    spans: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Input {
    first: u64,
    strides: [i32; RANK],
}

#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Job {
    value: [u8; WIDEST_WORD],
    out: u64,
    threads: u32,
    rank: u32,
    turning: u32,
    axes: [Axis; RANK],
    spans: [Stretch; SPANS],
    inputs: [Input; INPUTS],
}

/// A cut axis of the output, or some uncut ones that every tensor lays end to end.
#[derive(Clone, Copy)]
struct Loop<'a> {
    /// The innermost of them, whose strides the loop has.
    axis: usize,
    len: usize,
    spans: Option<&'a [Span]>,
}

pub(super) struct Together<'a> {
    pieces: &'a Pieces<'a>,
    /// From the innermost in the output.
    loops: Dims<Loop<'a>>,
    /// The elements in a word, along the first loop.
    lanes: usize,
}

impl<'a> Together<'a> {
    /// `None` if the pieces are beyond the kernel's limits, or are as quickly copied one by one.
    pub fn of(pieces: &'a Pieces<'a>) -> Result<Option<Self>> {
        let (out, width) = (pieces.out, pieces.out.element_size());
        let inputs = || pieces.inputs.iter().copied().filter(|input| !input.is_empty());
        let count = pieces.cuts.iter().fold(1usize, |count, (_, spans)| count.saturating_mul(spans.len()));
        let reach = |shape: &[usize], strides: &[isize]| {
            zip(shape, strides).map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum::<usize>()
        };
        if count < 2
            || pieces.spans.iter().any(|span| span.times > 1)
            || pieces.cuts.len() > 1 && (pieces.spans.len() > INPUTS || pieces.inputs.len() > 1)
            || reach(out.shape(), out.strides()) >= LIMIT
            || inputs().any(|input| reach(input.shape(), input.strides()) >= LIMIT)
        {
            return Ok(None);
        }

        let mut axes: Dims<_> = (0..out.rank()).collect();
        axes.sort_unstable_by_key(|&axis| (out.shape()[axis] == 1, out.strides()[axis].unsigned_abs()));
        let mut loops = Dims::<Loop<'_>>::new();
        for &axis in &axes {
            let spans = pieces.cuts.iter().find(|cut| cut.0 == axis).map(|(_, spans)| &pieces.spans[spans.clone()]);
            let len = out.shape()[axis];
            let follows = |inner: &Loop<'_>| {
                let follows = |stride: &dyn Fn(usize) -> isize| stride(axis) == stride(inner.axis) * inner.len as isize;
                inner.spans.is_none()
                    && follows(&|axis| out.strides()[axis])
                    && inputs().all(|input| follows(&|axis| pieces.axis_of(input, axis).1))
            };
            match loops.last_mut() {
                _ if spans.is_none() && len == 1 => {}
                Some(inner) if spans.is_none() && follows(inner) => inner.len *= len,
                _ => loops.push(Loop { axis, len, spans }),
            }
        }

        // The widest word that every address, stride and span of the first loop is a multiple of.
        let (first, mut addresses, mut elements) = (loops[0], out.data_ptr()?.addr().get(), loops[0].len);
        let mut is_dense = out.strides()[first.axis] == 1;
        for input in inputs() {
            addresses |= input.data_ptr()?.addr().get();
            is_dense &= pieces.axis_of(input, first.axis).1 == 1;
            elements |= loops[1..].iter().fold(0, |bits, each| bits | stride(pieces, input, each)) as usize;
        }
        elements |= loops[1..].iter().filter(|each| each.len > 1).fold(0, |bits, each| bits | out.strides()[each.axis])
            as usize;
        for span in first.spans.unwrap_or_default() {
            is_dense &= span.step == 1 || span.source == Source::Value;
            elements |= span.start | span.from;
        }
        let word = 1
            << (WIDEST_WORD | addresses | if is_dense { elements.wrapping_mul(width) } else { width }).trailing_zeros();

        let bytes = out.numel() * width / count;
        let inside = loops.iter().take_while(|each| each.spans.is_none_or(|spans| spans.len() == 1));
        let cut = loops[inside.clone().count()];
        let run = inside.map(|each| each.len).product::<usize>() * cut.len * width / cut.spans.map_or(1, <[_]>::len);
        let is_transposed = |input: &TensorRef<'_>| {
            let strides =
                loops.iter().map(|each| stride(pieces, input, each).unsigned_abs()).filter(|&stride| stride > 0);
            input.numel() * width >= LARGE_PIECE && !strides.is_sorted()
        };
        let apart = bytes >= LARGE_PIECE && run >= LONG_RUN && word == 1 || inputs().any(is_transposed);
        Ok((!apart && loops.len() <= RANK && word >= width).then_some(Self { pieces, loops, lanes: word / width }))
    }

    pub fn write(&self) -> Result<()> {
        let longest = self
            .loops
            .iter()
            .enumerate()
            .filter_map(|(nth, each)| Some((nth, each.spans?)))
            .max_by_key(|cut| cut.1.len());
        longest.into_iter().try_for_each(|(nth, spans)| {
            spans.chunks(INPUTS).try_for_each(|some| {
                let mut loops = self.loops.clone();
                loops[nth].spans = Some(some);
                self.launch(&loops)
            })
        })
    }

    /// Writes the part of the output that the spans of `loops` cover.
    fn launch(&self, loops: &[Loop<'_>]) -> Result<()> {
        let Pieces { inputs, out, value, .. } = *self.pieces;
        let (width, lanes) = (out.element_size(), self.lanes);
        let mut job = Job {
            value: std::array::from_fn(|byte| value[byte % width]),
            out: out.data_ptr()?.addr().get() as u64,
            threads: 1,
            rank: loops.len() as u32,
            turning: 0,
            axes: [Axis::default(); _],
            spans: [Stretch::default(); _],
            inputs: [Input::default(); _],
        };
        // A step of the first loop is a word, and the others' strides count words.
        let in_words = |nth: usize, stride: isize| (if nth == 0 { stride } else { stride / lanes as isize }) as i32;
        let (mut uses, mut slots, mut first_span) = (vec![(out.memory()?, Access::Write)], Vec::new(), 0);
        for (nth, each) in loops.iter().enumerate() {
            let whole = [Span::unmoved(&(0..each.len))];
            let (spans, per_step) = (each.spans.unwrap_or(&whole), if nth == 0 { lanes } else { 1 });
            let (origin, last) = (spans[0].start, spans[spans.len() - 1]);
            let len = ((last.start + last.len - origin) / per_step) as u32;
            let stride = if each.len > 1 { out.strides()[each.axis] } else { 0 };
            job.out = job.out.wrapping_add_signed((stride * (origin * width) as isize) as i64);
            job.axes[nth] =
                Axis { len, covered: len, stride: in_words(nth, stride), first_span, spans: spans.len() as u32 };
            for (stretch, span) in zip(&mut job.spans[first_span as usize..], spans) {
                let source = match span.source {
                    Source::Value => INPUTS,
                    // Those of the other loops name the first input, and must give way to this one's.
                    Source::Input(_) if each.spans.is_none() => 0,
                    Source::Input(position) => slots.iter().position(|&slot| slot == position).unwrap_or_else(|| {
                        slots.push(position);
                        slots.len() - 1
                    }),
                };
                let [start, from] = [span.start - origin, span.from].map(|index| (index / per_step) as i32);
                *stretch = Stretch { start, from, step: span.step as i32, source: source as u32 };
            }
            first_span += spans.len() as u32;
        }
        for (slot, input) in zip(&mut job.inputs, slots.iter().map(|&position| inputs[position])) {
            slot.first = input.data_ptr()?.addr().get() as u64;
            zip(&mut slot.strides, loops)
                .enumerate()
                .for_each(|(nth, (to, each))| *to = in_words(nth, stride(self.pieces, input, each)));
            uses.push((input.memory()?, Access::Read));
        }

        // Turns go along the outermost loop that has room for the most, with a block's threads kept together.
        let axes = &mut job.axes[..loops.len()];
        let words = axes.iter().map(|axis| axis.len as usize).product::<usize>();
        let (most, mut below, mut turns) = ((if lanes * width < 4 { 32 } else { 8 }).min(words / BUSY), 1, 1);
        for (nth, axis) in axes.iter().enumerate() {
            let count = most.min((axis.len / axis.spans) as usize / 256usize.div_ceil(below));
            if count >= turns {
                (job.turning, turns) = (nth as u32, count);
            }
            below *= axis.len as usize;
        }
        let turning = &mut axes[job.turning as usize];
        turning.covered = turning.len.div_ceil(turns as u32);
        if turning.covered >= 4096 {
            turning.covered = turning.covered.next_multiple_of(128);
        }
        job.threads = axes.iter().map(|axis| axis.covered).product();

        let (device, grid) = (out.device(), Grid::covering(job.threads as usize)?);
        // SAFETY: this is the kernel's parameter. The spans stay within the inputs, and write each word once.
        Stream::current(device)?.enqueue(&uses, |_| unsafe {
            PROGRAM.instance([(lanes * width) as i32]).launch(device, grid, &[&ByValue(job)])
        })
    }
}

/// An axis of extent 1 may have any stride.
fn stride(pieces: &Pieces<'_>, input: &TensorRef<'_>, each: &Loop<'_>) -> isize {
    let (extent, stride) = pieces.axis_of(input, each.axis);
    if extent > 1 { stride } else { 0 }
}
