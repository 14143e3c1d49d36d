//! The reduction loop: the launches of `kernels/reduce.cu`.

use axten_tensor_core::{CopyAxis, DType, Result, TensorRef, WriteOnly, ensure, shape};

use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, Axes, Fields, NEST};
use crate::{Access, Argument, Grid, Instance, Parameter, Program, Source, Stream, source};

/// The blocks that fill a large device. It is fixed, so that results are the same on every device.
const ENOUGH_BLOCKS: usize = 1024;

/// The terms that a thread loads at once, and those that make it worth a second launch to have more threads.
const BATCH: usize = 8;
const WORTH_SHARING: usize = 32;

/// The most that a reducer's `Acc` takes.
const ACC_BYTES: usize = 32;

/// A reduction over any axes and strides, to keep in a `static`.
///
/// Its source defines `Reducer` as below, where `T` and `Out` are the dtypes of the input and the
/// output. Terms are grouped and ordered by the shape and strides alone, so a result is repeatable.
///
/// ```no_run
/// use axten_backend_cuda::{Reduction, source};
/// use axten_tensor_core::{AsTensor, DType, Device, Tensor};
///
/// static NORM: Reduction = Reduction::new(source! { r#"
///     struct Reducer {
///         // What is known of some elements: plain data of at most 32 bytes.
///         using Acc = Wide<T>;
///         // What is known of none. Combining with it changes nothing.
///         __device__ static Acc empty() { return 0; }
///         // `position` is the element's row-major index among the reduced axes.
///         __device__ static Acc lift(T value, i64 position) { return value * value; }
///         __device__ static Acc combine(Acc a, Acc b) { return a + b; }
///         // The result for all `count` elements, which is cast to `Out`.
///         __device__ static Acc finish(Acc total, i64 count) { return sqrt(total); }
///     };"# });
///
/// let gpu: Device = "cuda:0".parse()?;
/// let x = Tensor::ones_on([2, 9], DType::F16, &gpu)?;
/// let mut norms = Tensor::zeros_on([2], DType::F32, &gpu)?;
/// // SAFETY: the reducer touches no memory.
/// unsafe { NORM.run(x.as_tensor(), Some(&[-1]), norms.view_mut()?.into_write_only())? };
/// # Ok::<(), axten_tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Reduction(Program);

impl Reduction {
    /// The reduction by the `Reducer` that `reducer` defines.
    pub const fn new(reducer: Source) -> Self {
        let program = Program::new("reduce", reducer).parameters(&["T", "Out", "WIDE"]);
        Self(program.preceded_by(NEST).followed_by(source!(file "kernels/reduce.cu")))
    }

    /// Its kernels for two dtypes, with 32-bit and with 64-bit indices.
    pub fn instances(&self, input: DType, output: DType) -> [Instance<'_>; 2] {
        [false, true].map(|wide| self.0.instance([Parameter::Type(input), output.into(), wide.into()]))
    }

    /// Reduces `x` over `axes`, or over all for `None`, and writes every element of `out`. That is on
    /// the same device, and has the shape of `x` without those axes, or with extent 1 on each.
    ///
    /// # Safety
    ///
    /// The reducer's functions are sound for any elements.
    pub unsafe fn run(&self, x: &TensorRef<'_>, axes: Option<&[i64]>, out: WriteOnly<'_>) -> Result<()> {
        let (loops, reduced) = loops(x, axes, &out)?;
        let stream = Stream::current(x.device())?;
        let (read, written) = (stream.block_of(x.memory()?)?, stream.block_of(out.memory()?)?);
        if out.is_empty() {
            return Ok(());
        }
        let (src, dst) = (read.at(x.offset() * x.element_size()), written.at(out.offset() * out.element_size()));
        let (outputs, count) = (out.numel(), x.numel() / out.numel());
        let wide = nest::is_wide(&loops);
        let instance = &self.instances(x.dtype(), out.dtype())[usize::from(wide)];

        let launch = |shape: Shape, [src, dst, parts]: [u64; 3], uses: &[(&Block, Access)]| {
            let mut plan = Fields::new(wide);
            plan.index(outputs).index(shape.terms).index(count).index(shape.lanes.ilog2() as usize);
            plan.index(shape.terms_adjacent.into()).index(reduced);
            let mut grid = Grid::new(outputs.div_ceil(THREADS / shape.lanes), THREADS)?;
            grid.blocks[1] = shape.parts as u32;
            // SAFETY: these are the kernel's parameters. It reads `x`, and writes `out` or a part for each output.
            unsafe {
                instance.launch_on(&stream, grid, uses, &[src.bytes(), dst.bytes(), parts.bytes(), plan.nest(&loops)])
            }
        };

        let nearest = |axes: &[CopyAxis]| axes.first().map_or(usize::MAX, nearness);
        let shape = Shape::new(outputs, count, nearest(&loops[..reduced]) < nearest(&loops[reduced..]));
        if shape.parts == 1 {
            return launch(shape, [src, dst, 0], &[(read, Access::Read), (written, Access::Write)]);
        }
        let parts = Block::allocate(stream.clone(), shape.parts * outputs * ACC_BYTES)?;
        launch(shape, [src, 0, parts.at(0)], &[(read, Access::Read), (&parts, Access::Write)])?;
        let joining = Shape { parts: 1, ..Shape::new(outputs, shape.parts, false) };
        launch(joining, [0, dst, parts.at(0)], &[(&parts, Access::Read), (written, Access::Write)])
    }
}

/// How threads share the terms of each output.
#[derive(Clone, Copy)]
struct Shape {
    terms: usize,
    terms_adjacent: bool,
    /// The threads of one block for each output: a power of two.
    lanes: usize,
    /// The blocks for each output.
    parts: usize,
}

impl Shape {
    fn new(outputs: usize, terms: usize, terms_adjacent: bool) -> Self {
        let useful = terms.div_ceil(BATCH).next_power_of_two();
        // Where outputs are adjacent in memory, a warp's threads each take one if there are enough.
        let lanes = useful.min(if terms_adjacent { THREADS } else { THREADS / outputs.min(32).next_power_of_two() });
        let blocks = outputs.div_ceil(THREADS / lanes);
        let parts = (ENOUGH_BLOCKS / blocks).min(terms / (lanes * WORTH_SHARING)).max(1);
        Self { terms, terms_adjacent, lanes, parts }
    }
}

/// Orders loops by their stride in the input, with those that stand still last.
fn nearness(axis: &CopyAxis) -> usize {
    axis.src.unsigned_abs().wrapping_sub(1)
}

/// The reduced loops and then the kept ones, and how many are reduced.
fn loops(x: &TensorRef<'_>, axes: Option<&[i64]>, out: &WriteOnly<'_>) -> Result<(Axes, usize)> {
    let axes = axes.map(|axes| shape::distinct_axes(axes, x.rank())).transpose()?;
    let is_reduced = |axis: usize| axes.as_ref().is_none_or(|axes| axes.contains(&axis));
    let keepdims = out.rank() == x.rank();
    let extents = x.shape().iter().enumerate();
    let due = extents.filter_map(|(axis, &len)| if is_reduced(axis) { keepdims.then_some(1) } else { Some(len) });
    ensure!(
        due.clone().eq(out.shape().iter().copied()),
        Shape,
        "the destination has shape {:?}, but this reduction of {:?} has shape {:?}",
        out.shape(),
        x.shape(),
        due.collect::<Vec<_>>()
    );

    let (mut reduced, mut kept, mut position) = (Axes::new(), Axes::new(), 1);
    let mut out_strides = out.layout().axes().rev().filter(|&(len, _)| len > 1).map(|(_, stride)| stride);
    for (axis, (len, src)) in x.layout().axes().enumerate().rev().filter(|(_, (len, _))| *len > 1) {
        // The strides of an empty tensor may be any numbers.
        let src = if x.is_empty() { 0 } else { src };
        if !is_reduced(axis) {
            kept.extend(out_strides.next().map(|dst| CopyAxis { len, src, dst }));
        } else if !x.is_empty() {
            reduced.push(CopyAxis { len, src, dst: position });
            position *= len as isize;
        }
    }
    let mut all = merged(reduced);
    let count = all.len();
    all.extend(merged(kept));
    Ok((all, count))
}

fn merged(mut axes: Axes) -> Axes {
    axes.sort_by_key(nearness);
    let mut merged = Axes::new();
    for axis in axes {
        match merged.last_mut() {
            Some(inner) if axis.continues(*inner) => inner.len = inner.len.wrapping_mul(axis.len),
            _ => merged.push(axis),
        }
    }
    merged
}
