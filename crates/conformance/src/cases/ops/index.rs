//! The ops that read and write by index. Each write is the twin of a read, and they share their rows.

use axten_ops_movement::{IndexCopyInPlaceExt, ScatterInPlaceExt};
use axten_tensor_core::{Attrs, DType, Device, ErrorKind, Input, Layout, MAX_RANK, Op, Result, Tensor, TensorMut};
use fastrand::Rng;

use crate::array::{Array, Match, for_each_index, position};
use crate::layouts::{describe, plain, random, random_shape, scattered};
use crate::operand::{Source, Target};
use crate::runner::{Checked, Runner, Stop, require, require_error};

/// What an index stands for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Slices,
    Elements,
}

impl Kind {
    /// The op that reads, that which writes to a copy, and that which writes in place.
    fn ops(self) -> [&'static str; 3] {
        match self {
            Self::Slices => ["index_select", "index_copy", "index_write"],
            Self::Elements => ["gather", "scatter", "scatter_write"],
        }
    }

    fn picked_shape(self, shape: &[usize], indices: &[usize], axis: usize) -> Vec<usize> {
        match self {
            Self::Slices => [&shape[..axis], indices, &shape[axis + 1..]].concat(),
            Self::Elements => indices.into(),
        }
    }

    /// Turns an index of what is picked into that of the array, which has `shape`.
    fn locate(self, at: &mut Vec<usize>, shape: &[usize], indices: &Array, axis: usize) {
        let own = if self == Self::Slices { axis..axis + indices.shape.len() } else { 0..at.len() };
        let index: i64 = indices.value(position(&at[own.clone()], &indices.shape)).cast();
        let found = index.rem_euclid(shape[axis] as i64) as usize;
        if self == Self::Slices { drop(at.splice(own, [found])) } else { at[axis] = found }
    }

    fn read(self, x: &Array, indices: &Array, axis: usize) -> Array {
        x.rearranged(&self.picked_shape(&x.shape, &indices.shape, axis), |at| self.locate(at, &x.shape, indices, axis))
    }

    fn written(self, x: &Array, indices: &Array, source: &Array, axis: usize) -> Array {
        let (mut written, mut target) = (x.clone(), Vec::new());
        for_each_index(&self.picked_shape(&x.shape, &indices.shape, axis), |at| {
            at.clone_into(&mut target);
            self.locate(&mut target, &x.shape, indices, axis);
            written.set(&target, source.at(at));
        });
        written
    }

    fn write_in_place(self, mut x: TensorMut<'_>, indices: &Tensor, source: &Tensor, axis: usize) -> Result<()> {
        match self {
            Self::Slices => x.index_copy_in_place(indices, source, axis),
            Self::Elements => x.scatter_in_place(indices, source, axis),
        }
    }
}

fn needs_kernel(op: &str, device: &Device, dtype: DType) -> Checked {
    let has = Op::find(op)?.supports(device, dtype);
    if has { Ok(()) } else { Err(Stop::Skipped(format!("no `{op}` kernel for {dtype}"))) }
}

/// The layouts of the indexed tensor, the indices and a write's source.
struct Row {
    kind: Kind,
    x: Layout,
    indices: Layout,
    source: Layout,
    axis: usize,
}

impl Row {
    fn new(kind: Kind, shapes: [&[usize]; 2], axis: usize, mut place: impl FnMut(&[usize]) -> Layout) -> Self {
        let source = place(&kind.picked_shape(shapes[0], shapes[1], axis));
        Self { kind, x: place(shapes[0]), indices: place(shapes[1]), source, axis }
    }

    fn random(rng: &mut Rng, kind: Kind, rank: usize, most: usize) -> Self {
        let (shape, axis) = (random_shape(rng, rank, most), rng.usize(..rank));
        let mut indices: Vec<_> = shape.iter().map(|&extent| extent - usize::from(extent > 1 && rng.bool())).collect();
        indices[axis] = rng.usize(1..=2 * shape[axis]);
        if kind == Kind::Slices {
            let rank = rng.choice([0, 1, 1, 1, 2, 3]).unwrap_or(1);
            indices = random_shape(rng, rank, indices[axis]);
        }
        let mut row = Self::new(kind, [&shape, &indices], axis, |shape| random(rng, shape, true));
        if kind == Kind::Elements && rng.bool() {
            indices[rng.usize(..rank)] += 1;
            row.source = random(rng, &indices, true);
        }
        row
    }

    /// Random indices, so that many repeat, with runs of constant steps among them.
    fn run(&self, runner: &mut Runner<'_>, dtype: DType, index_dtype: DType) {
        let Self { kind, axis, .. } = *self;
        let ([read, write, in_place], extent) = (kind.ops(), self.x.shape()[axis].max(1) as i64);
        let indices = |len: usize| {
            let (mut rng, mut index, mut step) = (Rng::with_seed(len as u64), 0, 0);
            let next = |_| {
                (index, step) = if rng.bool() { (index + step, step) } else { (rng.i64(0..extent), rng.i64(-2..3)) };
                index.rem_euclid(extent) - if rng.bool() { extent } else { 0 }
            };
            Array::of(index_dtype, (0..len).map(next))
        };
        let call = runner.op(read).input(dtype, self.x.clone()).input_from(index_dtype, self.indices.clone(), indices);
        call.attr("axis", axis).gives(|x| kind.read(&x[0], &x[1], axis));

        let call = runner.op(write).stands_on(in_place).input(dtype, self.x.clone());
        let call = call.input_from(index_dtype, self.indices.clone(), indices).input(dtype, self.source.clone());
        call.attr("axis", axis as i64 - self.x.rank() as i64).gives(|x| kind.written(&x[0], &x[1], &x[2], axis));

        runner.covered.insert(in_place);
        let layout = if self.x.may_overlap() { scattered(self.x.shape()) } else { self.x.clone() };
        let [x, list, source] = [&layout, &self.indices, &self.source].map(describe);
        let name = format!("{in_place}/{dtype} {x} {index_dtype} {list} {source} axis={axis}, in place");
        runner.case(name, &[dtype, index_dtype], |device| {
            needs_kernel(in_place, device, dtype)?;
            let indices = Source::new(indices(self.indices.span().end), &self.indices);
            let (mut target, source) = (Target::new(dtype, &layout, device)?, Source::noise(dtype, &self.source));
            let expected = kind.written(&target.original(), &indices.values, &source.values, axis);
            kind.write_in_place(target.view_mut()?, &indices.upload(device)?, &source.upload(device)?, axis)?;
            target.require(&expected, Match::Bits)
        });
    }
}

pub fn run(runner: &mut Runner<'_>) {
    use Kind::{Elements, Slices};
    let usual = runner.like(DType::F32);
    for dtype in runner.dtypes() {
        Row::new(Slices, [&[3, 5, 2], &[4]], 1, scattered).run(runner, dtype, DType::I64);
        Row::new(Elements, [&[3, 5], &[2, 7]], 1, scattered).run(runner, dtype, DType::I32);
    }
    let bytes = runner.like(DType::U8);
    for run in [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64, 65, 128, 200] {
        Row::new(Slices, [&[5, run], &[9]], 0, plain).run(runner, bytes, DType::I32);
    }
    let mut highest = [1; MAX_RANK];
    (highest[0], highest[MAX_RANK - 1]) = (2, 3);
    for row in [
        Row::new(Slices, [&[3, 2], &[0]], 0, plain),
        Row::new(Slices, [&[0, 2], &[0]], 0, plain),
        Row::new(Slices, [&[0, 2], &[3]], 1, plain),
        Row::new(Slices, [&[3], &[]], 0, plain),
        Row::new(Slices, [&highest, &[4]], MAX_RANK - 1, plain),
        Row::new(Elements, [&[3, 0], &[3, 0]], 1, plain),
        Row::new(Elements, [&[1], &[5]], 0, plain),
        Row::new(Slices, [&[2, 9, 3], &[70]], 1, scattered),
        Row::new(Elements, [&[2, 9, 3], &[2, 70, 3]], 1, scattered),
        Row::new(Elements, [&highest, &highest], 0, plain),
    ] {
        row.run(runner, usual, DType::I64);
    }
    for kind in [Slices, Elements] {
        for dtype in runner.widths() {
            let mut rng = Rng::with_seed(dtype.size() as u64);
            for draw in 0..runner.draws(8) {
                Row::random(&mut rng, kind, 1 + draw % 8, 100).run(
                    runner,
                    dtype,
                    [DType::I32, DType::I64][draw % 3 % 2],
                );
            }
            if runner.is_large() {
                (1..=3).for_each(|rank| Row::random(&mut rng, kind, rank, 30_000).run(runner, dtype, DType::I64));
            }
        }
        refusals(runner, kind, usual);
    }
    if runner.is_large() {
        for row in [
            Row::new(Slices, [&[500, 77], &[900]], 0, plain),
            Row::new(Slices, [&[3, 20_001], &[5]], 0, plain),
            Row::new(Slices, [&[3, 20_001], &[11]], 0, plain),
            Row::new(Slices, [&[20_001, 3], &[4]], 1, plain),
            Row::new(Slices, [&[60, 1500], &[1100]], 1, plain),
            Row::new(Elements, [&[40, 1500], &[70, 1500]], 0, plain),
            Row::new(Elements, [&[9_001, 3, 2], &[9_001, 2, 2]], 1, plain),
        ] {
            row.run(runner, usual, DType::I32);
        }
    }
}

fn refusals(runner: &mut Runner<'_>, kind: Kind, dtype: DType) {
    let [read, write, in_place] = kind.ops();
    let indices = |index_dtype, bad| Array::of(index_dtype, [0, 1, -3, 2, bad, 9]).reshaped(&[2, 3]);
    let picked = kind.picked_shape(&[2, 3], &[2, 3], 1);
    let extremes =
        [(DType::I32, i32::MIN.into()), (DType::I64, 1 << 32), (DType::I64, i64::MAX), (DType::I64, i64::MIN)];
    for (index_dtype, bad) in [(DType::I32, 3), (DType::I64, -4)].into_iter().chain(extremes) {
        let mention = format!("index {bad} at position [1, 1]");
        let call = runner.op(read).input(dtype, plain(&[2, 3])).input_of(indices(index_dtype, bad));
        call.attr("axis", 1).note(bad).fails(ErrorKind::Index, &mention);
        for op in [read, write, in_place] {
            let name = format!("{op}/index {bad} ({index_dtype}) leaves the destination as it was");
            runner.case(name, &[dtype, index_dtype], |device| {
                needs_kernel(if op == read { read } else { in_place }, device, dtype)?;
                let x = Source::noise(dtype, &plain(&[2, 3])).upload(device)?;
                let source = Source::noise(dtype, &plain(&picked)).upload(device)?;
                let indices = Source::holding(&indices(index_dtype, bad), &scattered(&[2, 3])).upload(device)?;
                let mut target = Target::new(dtype, &plain(if op == read { &picked } else { &[2, 3] }), device)?;
                let outcome = if op == in_place {
                    kind.write_in_place(target.view_mut()?, &indices, &source, 1)
                } else {
                    let inputs: &[&dyn Input] = if op == read { &[&x, &indices] } else { &[&x, &indices, &source] };
                    Op::find(op)?.call_into(inputs, &Attrs::new().with("axis", 1), &mut [target.view_mut()?.into()])
                };
                let error = require_error(outcome, ErrorKind::Index)?;
                require!(error.to_string().contains(&mention), "expected an error that says {mention:?}, got: {error}");
                let original = target.original();
                target.require(&original, Match::Bits)
            });
        }
    }
    let zeros = |shape: &[usize]| Array::full(DType::I32, shape, 0);
    let empty_axis = runner.op(read).input(dtype, plain(&[0])).input_of(zeros(&[1]));
    empty_axis.attr("axis", 0).fails(ErrorKind::Index, "extent 0");
    let floats = runner.op(read).input(dtype, plain(&[2])).input(DType::F32, plain(&[2]));
    floats.attr("axis", 0).fails(ErrorKind::DType, "i32 or i64");
    let short_source = runner.op(write).input(dtype, plain(&[3])).input_of(zeros(&[2])).input(dtype, plain(&[1]));
    short_source.attr("axis", 0).fails(ErrorKind::Shape, "`source`");
    let other_dtype = runner.op(write).input(dtype, plain(&[3])).input_of(zeros(&[2])).input(DType::U8, plain(&[2]));
    other_dtype.attr("axis", 0).fails(ErrorKind::DType, "`source`");
    if kind == Kind::Elements {
        let too_long = runner.op(read).input(dtype, plain(&[2, 3])).input_of(zeros(&[3, 3]));
        too_long.attr("axis", 1).fails(ErrorKind::Shape, "axis 0");
    }
    let from_zeros = runner.op(in_place).needs(dtype).input_of(Array::of(DType::I32, [-1, 0]));
    let from_zeros = from_zeros.input_of(Array::of(dtype, [5, 6])).attr("axis", 0).attr("shape", [2]);
    from_zeros.gives(|_| Array::of(dtype, [6, 5]));
}
