//! Repeating each element in place.

use axten_tensor_core::{DType, ErrorKind, Layout, MAX_RANK};
use fastrand::Rng;

use crate::array::Array;
use crate::layouts::{plain, random, random_shape, scattered};
use crate::runner::Runner;

fn repeated(x: &Array, repeats: &[i64], axis: i64) -> Array {
    let (mut shape, axis) = (x.shape.clone(), axis.rem_euclid(x.shape.len() as i64) as usize);
    let counts = (0..shape[axis]).zip(repeats.iter().cycle());
    let sources: Vec<_> = counts.flat_map(|(at, &count)| std::iter::repeat_n(at, count as usize)).collect();
    shape[axis] = sources.len();
    x.rearranged(&shape, |index| index[axis] = sources[index[axis]])
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, repeats: &[i64], axis: i64) {
    let call = runner.op("repeat_interleave").input(dtype, layout).attr("axis", axis);
    let shown = format!("{:?}{}", &repeats[..repeats.len().min(8)], if repeats.len() > 8 { "..." } else { "" });
    call.attr_on("repeats", &shown, |_| Ok(repeats.into())).gives(|x| repeated(&x[0], repeats, axis));
}

fn random_rows(runner: &mut Runner<'_>, rng: &mut Rng, dtype: DType, rank: usize, most: usize) {
    let (shape, axis) = (random_shape(rng, rank, most), rng.usize(..rank));
    for len in [1, shape[axis]] {
        let repeats: Vec<_> = (0..len).map(|_| rng.i64(i64::from(len == 1)..7)).collect();
        row(runner, dtype, random(rng, &shape, true), &repeats, axis as i64);
    }
}

pub fn run(runner: &mut Runner<'_>) {
    const OP: &str = "repeat_interleave";
    let usual = runner.like(DType::F32);
    for dtype in runner.dtypes() {
        row(runner, dtype, scattered(&[3, 5]), &[2, 2, 0, 1, 9], -1);
    }
    row(runner, usual, plain(&[2, 3]), &[0], 1);
    row(runner, usual, plain(&[0, 3]), &[], 0);
    row(runner, usual, plain(&[1; MAX_RANK]), &[3], 40);
    let huge_but_empty = runner.op(OP).input(usual, plain(&[2, 0])).attr("repeats", [1 << 28, 1]).attr("axis", 0);
    huge_but_empty.gives(|_| Array::full(usual, &[(1 << 28) + 1, 0], 0));
    for dtype in runner.widths() {
        let mut rng = Rng::with_seed(dtype.size() as u64);
        (0..runner.draws(6)).for_each(|draw| random_rows(runner, &mut rng, dtype, 1 + draw % 8, 60));
        if runner.is_large() {
            (1..=3).for_each(|rank| random_rows(runner, &mut rng, dtype, rank, 100_000 / dtype.size()));
            row(runner, dtype, plain(&[30_001 / dtype.size(), 4]), &[3, 3, 0, 5], 1);
        }
    }
    for dtype in [DType::I32, DType::I64] {
        let call = runner.op(OP).input(usual, plain(&[3, 2])).needs(dtype).attr("axis", 0);
        let counts = |device: &_| Ok(Array::of(dtype, [2, 0, 3]).upload(device)?.into());
        call.attr_on("repeats", &format!("a tensor of {dtype}"), counts).gives(|x| repeated(&x[0], &[2, 0, 3], 0));
    }
    for (repeats, kind, mention) in [
        (&[-1, -1, 2][..], ErrorKind::Argument, "entry 0"),
        (&[1, 2], ErrorKind::Shape, "2 counts"),
        (&[i64::MAX, i64::MAX, 2], ErrorKind::Overflow, "overflows"),
    ] {
        runner.op(OP).input(usual, plain(&[3])).attr("repeats", repeats).attr("axis", 0).fails(kind, mention);
    }
}
