//! Tile, with its three sources of counts.

use axten_ops_tile::{Repeats, TileExt};
use axten_tensor_core::{Attr, DType, Device, ErrorKind, Layout, MAX_RANK, Result, Tensor};
use fastrand::Rng;

use crate::array::{Array, Match};
use crate::layouts::{plain, random, random_shape, scattered};
use crate::operand::Source;
use crate::runner::Runner;

/// A shape and its repeats.
pub type Row = (&'static [usize], &'static [i64]);

/// Paddle's shapes, then those that other libraries got wrong.
pub const ROWS: &[Row] = &[
    (&[], &[2]),
    (&[100], &[2]),
    (&[120], &[2, 2]),
    (&[12, 14], &[2, 3]),
    (&[2, 10, 5], &[1, 1, 1]),
    (&[2, 10, 5], &[2, 2]),
    (&[2, 4, 15], &[2, 1, 4]),
    (&[2, 4, 5, 7], &[3, 2, 1, 2]),
    (&[2, 2], &[0, 2]),
    (&[0, 5], &[1, 0]),
    (&[10], &[0]),
];

pub const LARGE_ROWS: &[Row] = &[
    (&[4, 2, 2, 2, 6], &[2, 3, 4, 5, 7]),
    (&[2, 2, 2, 2, 2, 6], &[2, 2, 3, 4, 5, 7]),
    (&[70_001, 3], &[1, 5]),
    (&[257, 255], &[4, 4]),
];

/// PyTorch tiles each of these shapes by each of these repeats.
const SHAPES: [&[usize]; 6] = [&[], &[0], &[2], &[3, 0], &[3, 2], &[3, 0, 1]];
const REPEATS: [&[i64]; 9] = [&[], &[0], &[1], &[0, 2], &[1, 1], &[2, 3], &[2, 3, 2], &[0, 2, 3], &[2, 1, 1, 1]];

/// The shape of `shape` tiled by `repeats`.
pub fn tiled_shape(shape: &[usize], repeats: &[i64]) -> Vec<usize> {
    let mut tiled = vec![1; repeats.len().saturating_sub(shape.len())];
    tiled.extend(shape);
    tiled.iter_mut().rev().zip(repeats.iter().rev()).for_each(|(extent, &count)| *extent *= count as usize);
    tiled
}

/// Turns an index of the tiled array into that of the original, which has `shape`.
pub fn untile(index: &mut Vec<usize>, shape: &[usize]) {
    index.drain(..index.len() - shape.len());
    index.iter_mut().zip(shape).for_each(|(at, extent)| *at %= extent);
}

fn tiled(x: &Array, repeats: &[i64]) -> Array {
    x.rearranged(&tiled_shape(&x.shape, repeats), |index| untile(index, &x.shape))
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, repeats: &[i64]) {
    runner.op("tile").input(dtype, layout).attr("repeats", repeats).gives(|x| tiled(&x[0], repeats));
}

pub fn run(runner: &mut Runner<'_>) {
    let usual = runner.like(DType::F32);
    for &(shape, repeats) in ROWS.iter().chain(if runner.is_large() { LARGE_ROWS } else { &[] }) {
        row(runner, usual, plain(shape), repeats);
    }
    for shape in SHAPES {
        REPEATS.iter().for_each(|repeats| row(runner, usual, plain(shape), repeats));
    }
    for dtype in runner.dtypes() {
        row(runner, dtype, scattered(&[3, 5]), &[2, 1, 3]);
    }
    for dtype in runner.widths() {
        [1, 2, 3, 5, 16].into_iter().for_each(|run| row(runner, dtype, plain(&[3, run]), &[1, 23]));
        let mut rng = Rng::with_seed(dtype.size() as u64);
        for draw in 0..runner.draws(16) {
            let shape = random_shape(&mut rng, 1 + draw % 8, 40);
            let rank = rng.usize(1..=8);
            let repeats: Vec<_> = random_shape(&mut rng, rank, 16).iter().map(|&count| count as i64).collect();
            let call = runner.op("tile").note(format_args!("random {draw}:"));
            call.input(dtype, random(&mut rng, &shape, true))
                .attr("repeats", &repeats[..])
                .gives(|x| tiled(&x[0], &repeats));
        }
    }
    let mut highest = [1; MAX_RANK];
    (highest[0], highest[MAX_RANK - 1]) = (2, 3);
    row(runner, usual, plain(&[2, 2]), &highest);

    runner.op("tile").input(usual, plain(&[2])).attr("repeats", [0, -1]).fails(ErrorKind::Argument, "entry 1");
    runner
        .op("tile")
        .input(usual, plain(&[1; 3]))
        .attr("repeats", [100_000_000; 3])
        .fails(ErrorKind::Overflow, "overflows");
    runner.case("tile/by ones, then written".into(), &[usual], |device| {
        let source = Source::noise(usual, &plain(&[2, 3]));
        let input = source.upload(device)?;
        input.tile([1, 1])?.fill(1)?;
        source.values.require_in("the input afterwards", &input, Match::Bits)
    });
    counts_in_tensors(runner, usual);
}

/// Counts of `shape`, with awkward strides.
fn counts(dtype: DType, values: &[i64], shape: &[usize], device: &Device) -> Result<Attr> {
    let tensor: Tensor =
        Source::holding(&Array::of(dtype, values.iter().copied()), &scattered(shape)).upload(device)?;
    Ok(tensor.into())
}

type Make = fn(DType, &Device) -> Result<Attr>;

/// Each stands for `[2, 3]`.
const SOURCES: &[(&str, Make)] = &[
    ("one tensor", |dtype, device| counts(dtype, &[2, 3], &[2], device)),
    ("one tensor on the CPU", |dtype, _| counts(dtype, &[2, 3], &[2], &Device::cpu()?)),
    ("a list of tensors", |dtype, device| {
        Ok(vec![counts(dtype, &[2], &[], device)?, counts(dtype, &[3], &[1], device)?].into())
    }),
    ("a number and a tensor", |dtype, device| Ok(vec![2.into(), counts(dtype, &[3], &[], device)?].into())),
    ("tensors on two devices", |dtype, device| {
        Ok(vec![counts(dtype, &[2], &[], device)?, counts(dtype, &[3], &[], &Device::cpu()?)?].into())
    }),
    ("a tensor before both lists", |dtype, device| {
        let (tensor, list) = (Some(counts(dtype, &[2, 3], &[2], device)?), vec![counts(dtype, &[4], &[], device)?]);
        Ok(Repeats { tensor, list, plain: vec![5, 5, 5] }.into())
    }),
    ("a list before plain numbers", |dtype, device| {
        Ok(Repeats { tensor: None, list: vec![counts(dtype, &[2], &[], device)?, 3.into()], plain: vec![5] }.into())
    }),
    ("plain numbers last", |_, _| Ok(Repeats { tensor: None, list: vec![], plain: vec![2, 3] }.into())),
];

/// Each with the kind of its error, and what that names.
const REFUSED: &[(&str, Make, ErrorKind, &str)] = &[
    ("a negative count", |dtype, device| counts(dtype, &[0, -1], &[2], device), ErrorKind::Argument, "entry 1"),
    ("a matrix", |dtype, device| counts(dtype, &[2, 3], &[1, 2], device), ErrorKind::Shape, "repeats"),
    ("floats", |_, device| counts(DType::F32, &[2, 3], &[2], device), ErrorKind::DType, "repeats"),
    ("an empty entry", |dtype, device| second(counts(dtype, &[], &[0], device)), ErrorKind::Shape, "entry 1"),
    ("an entry of two", |dtype, device| second(counts(dtype, &[2, 3], &[2], device)), ErrorKind::Shape, "entry 1"),
];

fn second(entry: Result<Attr>) -> Result<Attr> {
    Ok(vec![2.into(), entry?].into())
}

fn counts_in_tensors(runner: &mut Runner<'_>, usual: DType) {
    for dtype in [DType::I32, DType::I64] {
        for (name, make) in SOURCES {
            let call = runner.op("tile").input(usual, plain(&[2, 2])).needs(dtype);
            let call = call.attr_on("repeats", &format!("{name} ({dtype})"), |device| make(dtype, device));
            call.gives(|x| tiled(&x[0], &[2, 3]));
        }
    }
    for (name, make, kind, mention) in REFUSED {
        let call = runner.op("tile").input(DType::F32, plain(&[2, 2])).needs(DType::I32);
        call.attr_on("repeats", name, |device| make(DType::I32, device)).fails(*kind, mention);
    }
}
