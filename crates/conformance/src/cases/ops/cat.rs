//! Cat and stack.

use axten_tensor_core::{DType, ErrorKind, Layout, MAX_RANK};
use fastrand::Rng;

use crate::array::Array;
use crate::layouts::{plain, random, random_shape, scattered, strided};
use crate::runner::Runner;

fn joined(inputs: &[Array], axis: usize) -> Array {
    let mut shape = inputs[0].shape.clone();
    shape[axis] = inputs.iter().map(|input| input.shape[axis]).sum();
    let places: Vec<_> = inputs.iter().flat_map(|input| (0..input.shape[axis]).map(move |at| (input, at))).collect();
    let mut own = Vec::new();
    Array::assembled(inputs[0].dtype, &shape, |index| {
        index.clone_into(&mut own);
        own[axis] = places[index[axis]].1;
        places[index[axis]].0.at(&own)
    })
}

fn stacked(inputs: &[Array], axis: usize) -> Array {
    let mut shape = inputs[0].shape.clone();
    shape.insert(axis, 1);
    joined(&inputs.iter().map(|input| input.clone().reshaped(&shape)).collect::<Vec<_>>(), axis)
}

fn row(runner: &mut Runner<'_>, op: &'static str, dtype: DType, layouts: Vec<Layout>, axis: i64) {
    let (reference, rank): (fn(&[Array], usize) -> Array, _) =
        if op == "cat" { (joined, layouts[0].rank()) } else { (stacked, layouts[0].rank() + 1) };
    let call = layouts.into_iter().fold(runner.op(op), |call, layout| call.input(dtype, layout));
    call.attr("axis", axis).gives(|inputs| reference(inputs, axis.rem_euclid(rank as i64) as usize));
}

fn random_rows(runner: &mut Runner<'_>, rng: &mut Rng, dtype: DType, rank: usize, most: usize) {
    let (mut shape, count) = (random_shape(rng, rank, most), rng.usize(1..=4));
    let layouts = (0..count).map(|_| random(rng, &shape, true)).collect();
    row(runner, "stack", dtype, layouts, rng.i64(-1 - rank as i64..=rank as i64));
    let axis = rng.usize(..rank);
    let longest = shape[axis];
    let layouts = (0..count).map(|_| {
        shape[axis] = rng.usize(..=longest);
        random(rng, &shape, true)
    });
    row(runner, "cat", dtype, layouts.collect(), axis as i64);
}

pub fn run(runner: &mut Runner<'_>) {
    let usual = runner.like(DType::F32);
    for dtype in runner.dtypes() {
        row(runner, "cat", dtype, vec![plain(&[3, 2]), scattered(&[3, 0]), scattered(&[3, 5])], -1);
        row(runner, "stack", dtype, vec![plain(&[3, 2]), scattered(&[3, 2])], 1);
    }
    row(runner, "cat", usual, vec![plain(&[0]); 2], 0);
    row(runner, "stack", usual, vec![plain(&[]); 3], 0);
    row(runner, "stack", usual, vec![plain(&[1; MAX_RANK - 1]); 2], 40);
    // Many rows of pieces that are narrower than a vector.
    let bytes = runner.like(DType::U8);
    row(runner, "stack", bytes, vec![plain(&[1001]); 9], 1);
    row(runner, "cat", bytes, vec![strided(&[3, 703, 3], &[2200, -3, 1], 1), plain(&[3, 703, 1])], 2);
    for dtype in runner.widths() {
        let mut rng = Rng::with_seed(dtype.size() as u64);
        (0..runner.draws(8)).for_each(|draw| random_rows(runner, &mut rng, dtype, 1 + draw % 8, 100));
        if runner.is_large() {
            let rows = 90_001 / dtype.size();
            (1..=4).for_each(|rank| random_rows(runner, &mut rng, dtype, rank, 2 * rows));
            row(runner, "stack", dtype, vec![plain(&[rows]); 3], 1);
            for _ in 0..12 {
                let (planes, count, widest) = (rng.usize(1..=3), rng.usize(2..=5), 2 + 24 / dtype.size());
                let rows = rng.usize(800..1600) / planes;
                let layouts = (0..count).map(|_| {
                    let shape = [planes, rows, rng.usize(..=widest)];
                    if rng.bool() { plain(&shape) } else { random(&mut rng, &shape, true) }
                });
                row(runner, "cat", dtype, layouts.collect(), 2);
            }
            row(runner, "cat", dtype, vec![plain(&[rows, 3]), plain(&[rows, 1])], 1);
            row(runner, "cat", dtype, (0..300).map(|input| plain(&[rows / 100, input % 3])).collect(), 1);
        }
    }
    if runner.is_large() {
        row(runner, "cat", runner.like(DType::Complex128), vec![plain(&[3, 30_001]); 2], 1);
    }

    for (op, second, axis, mention) in [
        ("cat", &[0][..], 999, "axis 999"),
        ("stack", &[0], 2, "axis 2"),
        ("cat", &[0, 1], 0, "entry 1"),
        ("stack", &[1], 0, "entry 1"),
    ] {
        let call = runner.op(op).input(usual, plain(&[0])).input(usual, plain(second));
        call.attr("axis", axis).fails(ErrorKind::Shape, mention);
    }
    runner.op("cat").input(usual, plain(&[1])).input(DType::U8, plain(&[1])).fails(ErrorKind::DType, "entry 1");
    for op in ["cat", "stack"] {
        runner.op(op).needs(usual).note("of none").fails(ErrorKind::Argument, "at least one");
    }
}
