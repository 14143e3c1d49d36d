//! Views, against a model that keeps the offset of every element.

use axten_tensor_core::ErrorKind::*;
use axten_tensor_core::{DType, Layout, Result, Tensor};
use fastrand::Rng;

use crate::mock;
use crate::support::Table;

/// A shape, and each element's position in storage, in row-major order.
#[derive(Clone, Debug, PartialEq)]
struct Model {
    shape: Vec<usize>,
    offsets: Vec<i64>,
}

fn coordinates(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |all, &extent| {
        all.iter().flat_map(|outer| (0..extent).map(move |index| [&outer[..], &[index]].concat())).collect()
    })
}

fn reached(shape: &[usize], strides: &[isize], offset: i64) -> Vec<i64> {
    let reach =
        |at: &Vec<usize>| at.iter().zip(strides).map(|(&index, &stride)| index as i64 * stride as i64).sum::<i64>();
    coordinates(shape).iter().map(|at| offset + reach(at)).collect()
}

impl Model {
    /// `source` turns a coordinate of the result into one of `self`.
    fn mapped(&self, shape: Vec<usize>, source: impl Fn(&mut Vec<usize>)) -> Self {
        let offsets = coordinates(&shape).into_iter().map(|mut at| {
            source(&mut at);
            self.offsets[at.iter().zip(&self.shape).fold(0, |flat, (index, extent)| flat * extent + index)]
        });
        Self { offsets: offsets.collect(), shape }
    }

    fn taken(&self, axis: usize, indices: impl IntoIterator<Item = usize>) -> Self {
        let (indices, mut shape) = (Vec::from_iter(indices), self.shape.clone());
        shape[axis] = indices.len();
        self.mapped(shape, |at| at[axis] = indices[at[axis]])
    }

    fn permuted(&self, axes: &[usize]) -> Self {
        self.mapped(axes.iter().map(|&axis| self.shape[axis]).collect(), |at| {
            axes.iter().zip(at.clone()).for_each(|(&axis, index)| at[axis] = index);
        })
    }

    /// Whether any strides give these offsets.
    fn is_strided(&self) -> bool {
        let Some(&first) = self.offsets.first() else { return true };
        let stride =
            |axis| self.offsets.get(self.shape[axis + 1..].iter().product::<usize>()).map_or(0, |next| next - first);
        let strides: Vec<_> = (0..self.shape.len()).map(|axis| stride(axis) as isize).collect();
        reached(&self.shape, &strides, first) == self.offsets
    }
}

fn repeats(offsets: &[i64]) -> bool {
    std::collections::BTreeSet::from_iter(offsets).len() < offsets.len()
}

/// The indices of Python's `range(extent)[start:end:step]`.
fn python_slice(extent: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Vec<usize> {
    let [start, end] = [start, end].map(|bound| bound.map(|bound| if bound < 0 { bound + extent } else { bound }));
    let within = |index: &i64| {
        let side = |bound: i64| (index - bound) * step.signum();
        start.is_none_or(|start| side(start) >= 0) && end.is_none_or(|end| side(end) < 0)
    };
    let ordered = (0..extent).map(|index| if step < 0 { extent - 1 - index } else { index });
    ordered.filter(within).step_by(step.unsigned_abs() as usize).map(|index| index as usize).collect()
}

/// One random view of both.
fn step(rng: &mut Rng, x: &Tensor, model: &Model) -> Result<(Tensor, Model)> {
    let (rank, mut shape) = (x.rank(), model.shape.clone());
    let axis = rng.usize(..rank.max(1));
    let named = axis as i64 - if rng.bool() { rank as i64 } else { 0 };
    let extent = shape.get(axis).copied().unwrap_or(0);
    let (cut, mut axes) = (rng.usize(..=extent), Vec::from_iter(0..rank));
    Ok(match if rank == 0 { 10 } else { rng.u8(..11) } {
        0 => {
            rng.shuffle(&mut axes);
            (x.permute(&axes)?, model.permuted(&axes))
        }
        1 => {
            axes.swap(axis, rank - 1);
            (x.transpose(named, -1)?, model.permuted(&axes))
        }
        2 => (x.narrow(named, cut / 2, cut.div_ceil(2))?, model.taken(axis, cut / 2..cut)),
        3 => {
            let [start, end] = [(); 2].map(|()| (rng.u8(..3) == 0).then(|| rng.i64(-8..8)));
            let step = [-3, -2, -1, 1, 2, 3][rng.usize(..6)];
            (x.slice(named, (start, end), step)?, model.taken(axis, python_slice(extent as i64, start, end, step)))
        }
        4 if cut < extent => {
            shape.remove(axis);
            let view = if extent == 1 { x.squeeze(named)? } else { x.select(named, cut as i64 - extent as i64)? };
            (view, model.mapped(shape, |at| at.insert(axis, cut)))
        }
        5 => (x.flip([named])?, model.taken(axis, (0..extent).rev())),
        6 if extent == 1 => {
            shape[axis] = 3;
            (x.broadcast_to(shape)?, model.taken(axis, [0; 3]))
        }
        7 => {
            let (before, after) = x.split_at(named, cut)?;
            assert_eq!(x.split(named, [cut, extent - cut])?, [&before, &after]);
            (after, model.taken(axis, cut..extent))
        }
        6 | 8 | 9 if !x.is_empty() => {
            let mut shape = vec![x.numel()];
            for _ in 0..rng.u8(..4) {
                let divisor =
                    rng.choice((1..=shape[0]).filter(|&n| shape[0].is_multiple_of(n)).collect::<Vec<_>>()).unwrap();
                shape[0] /= divisor;
                shape.push(divisor);
            }
            let reshaped = Model { shape, offsets: model.offsets.clone() };
            let (any, view) = (x.reshape(&reshaped.shape)?, x.reshape_view(&reshaped.shape));
            assert_eq!(any.to_vec::<i64>()?, model.offsets);
            assert_eq!([view.is_ok(), any.shares_storage(x)], [reshaped.is_strided(); 2], "{x:?} as {:?}", any.shape());
            view.map_or((x.clone(), model.clone()), |view| (view, reshaped))
        }
        _ => {
            shape.insert(axis, 1);
            (x.unsqueeze(axis)?, Model { shape, offsets: model.offsets.clone() })
        }
    })
}

#[test]
fn chains_of_views_follow_the_model() -> Result<()> {
    let device = mock::device();
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let shape: Vec<_> = (0..rng.u8(..5)).map(|_| rng.usize(1..=5)).collect();
        let mut x = Tensor::arange(shape.iter().product(), DType::I64)?.reshape(&shape)?;
        if seed % 8 == 0 {
            x = x.to_device(&device)?;
        }
        let mut model = Model { offsets: (0..x.numel() as i64).collect(), shape };
        for _ in 0..8 {
            (x, model) = step(rng, &x, &model)?;
            assert_eq!(Model { shape: x.shape().to_vec(), offsets: x.to_vec()? }, model, "seed {seed}");
            assert_eq!(x.is_contiguous(), model.offsets.is_sorted_by(|a, b| a + 1 == *b), "seed {seed}: {x:?}");
            assert_eq!(x.layout().may_overlap(), repeats(&model.offsets), "seed {seed}: {x:?}");
            let start = rng.usize(..=x.numel());
            let mut run = vec![0i64; rng.usize(..=x.numel() - start)];
            x.read_at(start, &mut run)?;
            assert_eq!(run, model.offsets[start..][..run.len()], "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn raw_strides_are_accepted_exactly_when_in_bounds() -> Result<()> {
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (shape, strides): (Vec<_>, Vec<_>) = (0..rng.u8(..4)).map(|_| (rng.usize(..5), rng.isize(-6..7))).unzip();
        let offset = rng.usize(..=24);
        let offsets = reached(&shape, &strides, offset as i64);
        let inside = offsets.iter().all(|offset| (0..24).contains(offset));
        let mut x = Tensor::arange(24, DType::I64)?;
        let seen = x.as_strided(&shape, &strides, offset).and_then(|view| view.to_vec::<i64>());
        assert_eq!(seen.ok().as_ref(), inside.then_some(&offsets), "seed {seed}");
        if let Ok(mut view) = x.view_mut()?.as_strided(&shape, &strides, offset) {
            assert!(inside && !repeats(&offsets), "seed {seed}");
            view.fill(-1)?;
            let expected = Vec::from_iter((0..24).map(|at| if offsets.contains(&at) { -1 } else { at }));
            assert_eq!(x.to_vec::<i64>()?, expected, "seed {seed}");
        }
    }
    Ok(())
}

#[test]
fn faults_of_other_libraries() -> Result<()> {
    let mut table = Table::default();
    let x = Tensor::from_vec(vec![1, 2, 3, 4], [2, 2])?;
    table.equal(x.transpose(0, 1)?.flatten()?.to_vec::<i32>()?, [1, 3, 2, 4]);
    table.equal(Tensor::zeros([1, 8, 2048], DType::U8)?.select(1, 7)?.is_contiguous(), true);
    table.equal(x.narrow(0, 1, 1)?.narrow(1, 1, 1)?.item::<i32>()?, 4);
    table.equal(x.as_strided([1, 0], [0, 0], 0)?.to_vec::<i32>()?, []);
    table.fails(x.as_strided([1], [1], i64::MAX as usize), Overflow, &["offset"]);
    table.equal(x.slice(0, i64::MIN..i64::MAX, i64::MAX)?.to_vec::<i32>()?, [1, 2]);
    table.equal(x.slice(0, .., i64::MIN)?.to_vec::<i32>()?, [3, 4]);
    table.equal(x.as_strided([1], [isize::MIN], 2)?.flip([0])?.unsqueeze(0)?.to_vec::<i32>()?, [3]);
    Ok(())
}

#[test]
fn bad_views_name_what_was_given() -> Result<()> {
    let mut table = Table::default();
    let mut x = Tensor::zeros([2, 3], DType::F32)?;
    table.fails(x.permute([0, -2]), Shape, &["permute", "twice"]);
    table.fails(x.permute([0]), Shape, &["2 axes"]);
    table.fails(x.transpose(0, i64::MIN), Shape, &["rank 2"]);
    table.fails(x.narrow(1, 1, usize::MAX), Index, &["extent 3"]);
    table.fails(x.select(0, -3), Index, &["-3", "extent 2"]);
    table.fails(x.slice(0, .., 0), Argument, &["step"]);
    table.fails(x.squeeze(0), Shape, &["extent 2"]);
    table.fails(x.split(1, [1, 1]), Shape, &["[1, 1]", "extent 3"]);
    table.fails(x.broadcast_to([2, 4]), Shape, &["[2, 3]", "[2, 4]"]);
    table.fails(x.broadcast_to([1 << 62, 2, 3]), Overflow, &["overflows"]);
    table.fails(x.reshape([-1, -1]), Shape, &["only one"]);
    table.fails(x.reshape([4, -1]), Shape, &["6 elements"]);
    table.fails(x.transpose(0, 1)?.reshape_view([6]), Shape, &["`reshape` makes a copy"]);
    table.fails(x.as_strided([3, 3], [isize::MAX, isize::MAX], 0), Overflow, &["address space"]);
    table.fails(x.as_strided([3], [isize::MIN], 5), Index, &["before"]);
    table.fails(x.as_strided([3], [1, 1], 0), Shape, &["strides"]);
    table.fails(Layout::contiguous(&[1; 64])?.unsqueeze(0), Shape, &["64"]);
    table.fails(x.view_mut()?.broadcast_to([2, 2, 3]), NotWritable, &["overlap"]);
    table.fails(x.view_mut()?.select(0, 1)?.as_strided([3], [1], 0), Index, &["3..6"]);
    table.fails(x.view_mut()?.select(1, 0)?.as_strided([2], [1], 0), Shape, &["gaps"]);
    Ok(())
}
