//! The reduction loop: the launches of `kernels/reduce.cu`.

use axten_tensor_core::{CopyAxis, DType, Result, TensorRef, WriteOnly, ensure, shape};

use crate::launch::THREADS;
use crate::memory::Block;
use crate::nest::{self, Axes, Fields, SMALL, VECTOR, loop_source};
use crate::{Access, Argument, Grid, Instance, Parameter, Program, Source, Stream};

/// The blocks that fill a large device. It is fixed, so that results are the same on every device.
const ENOUGH_BLOCKS: usize = 1024;

/// The bytes that a thread should have under way, and the most loads that it takes them in.
const UNDER_WAY: usize = 64;
const LOADS: usize = 8;

/// The most elements in one load. Each may need registers for an `Acc`.
const LONGEST_RUN: usize = 8;

/// The batches of loads for each thread that make it worth a second launch to have more threads.
const WORTH_SHARING: usize = 4;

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
        let names = &["T", "Out", "axten_joins", "axten_run", "axten_across", "axten_depth", "axten_groups", "WIDE"];
        Self(Program::new("reduce", reducer).parameters(names).followed_by(loop_source!("reduce")))
    }

    /// Its kernels for two dtypes, with 32-bit and with 64-bit indices. Long reductions get variants of them.
    pub fn instances(&self, input: DType, output: DType) -> [Instance<'_>; 2] {
        [false, true].map(|wide| self.instance([input, output], false, Batch::PLAIN, wide))
    }

    fn instance(&self, dtypes: [DType; 2], joins: bool, batch: Batch, wide: bool) -> Instance<'_> {
        let numbers = [joins.into(), batch.run, batch.across.into(), batch.depth, batch.groups, wide.into()];
        self.0.instance(dtypes.map(Parameter::Type).into_iter().chain(numbers.map(|number| (number as i32).into())))
    }

    /// Reduces `x` over `axes`, or over all for `None`, and writes every element of `out`. That is on
    /// the same device, and has the shape of `x` without those axes, or with extent 1 on each.
    ///
    /// # Safety
    ///
    /// The reducer's functions are sound for any elements.
    pub unsafe fn run(&self, x: &TensorRef<'_>, axes: Option<&[i64]>, out: WriteOnly<'_>) -> Result<()> {
        let (mut loops, reduced) = loops(x, axes, &out)?;
        let stream = Stream::current(x.device())?;
        let (read, written) = (stream.block_of(x.memory()?)?, stream.block_of(out.memory()?)?);
        if out.is_empty() {
            return Ok(());
        }
        let (src, dst) = (read.at(x.offset() * x.element_size()), written.at(out.offset() * out.element_size()));
        let (outputs, count) = (out.numel(), x.numel() / out.numel());
        let (dtypes, wide) = ([x.dtype(), out.dtype()], nest::is_wide(&loops));

        let launch =
            |shape: &Shape, joins, loops: &[CopyAxis], [src, dst, parts]: [u64; 3], uses: &[(&Block, Access)]| {
                let is_aligned = src.is_multiple_of((shape.batch.run * x.element_size()) as u64);
                let mut plan = Fields::new(wide);
                plan.index(shape.outputs).index(shape.terms).index(count).index(shape.lanes.ilog2() as usize);
                plan.index(shape.terms_adjacent.into()).index(is_aligned.into()).index(shape.lane_step as usize);
                plan.index(shape.reduced);
                let mut grid = Grid::new(shape.blocks(), THREADS)?;
                grid.blocks[1] = shape.parts as u32;
                let arguments = [src.bytes(), dst.bytes(), parts.bytes(), plan.nest(loops)];
                // SAFETY: these are the kernel's parameters. It reads `x`, and writes `out` or a part for each output.
                unsafe { self.instance(dtypes, joins, shape.batch, wide).launch_on(&stream, grid, uses, &arguments) }
            };

        let kept = Axes::from_iter(loops[reduced..].iter().copied());
        let shape = Shape::new(&mut loops, reduced, count, x.element_size());
        if shape.parts == 1 {
            return launch(&shape, false, &loops, [src, dst, 0], &[(read, Access::Read), (written, Access::Write)]);
        }
        let parts = Block::allocate(stream.clone(), shape.parts * outputs * ACC_BYTES)?;
        launch(&shape, false, &loops, [src, 0, parts.at(0)], &[(read, Access::Read), (&parts, Access::Write)])?;

        // The parts are a matrix, with a row for each and a column for each output.
        let mut loops = Axes::from_iter([CopyAxis { len: shape.parts, src: outputs as isize, dst: 0 }]);
        kept.iter().fold(1, |src, &axis| {
            loops.push(CopyAxis { src, ..axis });
            src * axis.len as isize
        });
        let joining = Shape { parts: 1, ..Shape::plain(outputs, shape.parts, 1, false) };
        launch(&joining, true, &loops, [parts.at(0), dst, 0], &[(&parts, Access::Read), (written, Access::Write)])
    }
}

/// A sum, whose kernels stand in the tests for those that large tensors get.
static SAMPLE: Reduction = Reduction::new(crate::source! { r#"
    struct Reducer {
        using Acc = f32;
        __device__ static Acc empty() { return 0; }
        __device__ static Acc lift(T value, i64) { return value; }
        __device__ static Acc combine(Acc a, Acc b) { return a + b; }
        __device__ static Acc finish(Acc total, i64) { return total; }
    };"# });

crate::list_instances!(
    [(true, 1, false, 8, 1), (false, 8, false, 4, 1), (false, 8, true, 2, 2), (false, 1, false, 4, 4)].map(
        |(joins, run, across, depth, groups)| SAMPLE.instance(
            [DType::F16; 2],
            joins,
            Batch { run, across, depth, groups },
            false
        )
    )
);

/// What a thread loads at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Batch {
    /// The adjacent elements in one load, which are outputs if `across`, and otherwise terms.
    run: usize,
    across: bool,
    /// The loads for each of `groups` outputs.
    depth: usize,
    groups: usize,
}

impl Batch {
    const PLAIN: Self = Self { run: 1, across: false, depth: LOADS, groups: 1 };
}

/// How threads share the work. It counts a run of outputs, or of terms, as one.
#[derive(Clone, Copy, Debug)]
struct Shape {
    outputs: usize,
    terms: usize,
    reduced: usize,
    terms_adjacent: bool,
    batch: Batch,
    /// From one element of a run to the next, in the output or in positions.
    lane_step: isize,
    /// The threads of one block for each output: a power of two.
    lanes: usize,
    /// The blocks for each output.
    parts: usize,
}

impl Shape {
    /// Plans for `count` terms of `size` bytes, and makes the loop that has runs step over them.
    fn new(loops: &mut [CopyAxis], reduced: usize, count: usize, size: usize) -> Self {
        let nearest = |axes: &[CopyAxis]| axes.first().map_or(usize::MAX, nearness);
        let (outputs, terms_adjacent) =
            (nest::steps(&loops[reduced..]), nearest(&loops[..reduced]) <= nearest(&loops[reduced..]));
        let mut shape = Self::plain(outputs, count, reduced, terms_adjacent);
        if outputs * count < SMALL {
            return shape;
        }

        let inner = if terms_adjacent { 0 } else { reduced };
        let others = loops.iter().enumerate().filter(|&(nth, _)| nth != inner);
        let bits = others
            .fold(loops[inner].len | (VECTOR / size).min(LONGEST_RUN), |bits, (_, axis)| bits | axis.src as usize);
        let run = if loops[inner].src == 1 { 1 << bits.trailing_zeros() } else { 1 };
        let axis = &mut loops[inner];
        shape.lane_step = axis.dst;
        *axis = CopyAxis { len: axis.len / run, src: axis.src * run as isize, dst: axis.dst * run as isize };
        *(if terms_adjacent { &mut shape.terms } else { &mut shape.outputs }) /= run;

        let depth = (UNDER_WAY / (run * size)).min(LOADS);
        shape.batch = Batch { run, across: !terms_adjacent && run > 1, depth, groups: 1 };
        if reduced > 1 && run * size < VECTOR && shape.outputs >= THREADS {
            // To find a term takes longer than to load it, so that is done once for several outputs.
            (shape.batch.depth, shape.batch.groups) = (4, 4);
        }
        shape.share();
        // Where rows are short, a thread takes several.
        let needed = shape.terms.div_ceil(shape.lanes).next_power_of_two();
        if needed < shape.batch.depth
            || run * size * depth < UNDER_WAY && needed == depth && shape.blocks() >= 8 * ENOUGH_BLOCKS
        {
            shape.batch.depth = needed;
            shape.batch.groups = (UNDER_WAY / (needed * run * size)).min(if shape.batch.across { 2 } else { 4 });
        }
        shape
    }

    fn plain(outputs: usize, terms: usize, reduced: usize, terms_adjacent: bool) -> Self {
        let mut shape =
            Self { outputs, terms, reduced, terms_adjacent, batch: Batch::PLAIN, lane_step: 0, lanes: 1, parts: 1 };
        shape.share();
        shape
    }

    /// Sets the lanes and the parts. Joining them costs, so there are no more than keep a device busy and its loads
    /// together.
    fn share(&mut self) {
        const WARP: usize = 32;
        let useful = self.terms.div_ceil(self.batch.depth).next_power_of_two();
        let busy = (ENOUGH_BLOCKS * THREADS * self.batch.groups).div_ceil(self.outputs).next_power_of_two();
        self.lanes = useful.min(match self.terms_adjacent {
            true => busy.clamp(WARP, THREADS),
            false => busy.min(THREADS / self.outputs.min(WARP).next_power_of_two()),
        });
        let batches = self.terms / (self.lanes * self.batch.depth);
        self.parts = (ENOUGH_BLOCKS / self.blocks()).min(batches / WORTH_SHARING).max(1);
    }

    fn blocks(&self) -> usize {
        self.outputs.div_ceil(THREADS / self.lanes * self.batch.groups)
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
