//! Roll.

use axten_tensor_core::{DType, ErrorKind, Layout, MAX_RANK};
use fastrand::Rng;

use crate::array::Array;
use crate::layouts::{plain, random, random_shape, scattered};
use crate::runner::Runner;

fn rolled(x: &Array, shifts: &[i64], axes: &[i64]) -> Array {
    x.rearranged(&x.shape, |index| {
        for (&shift, axis) in shifts.iter().zip(axes) {
            let axis = axis.rem_euclid(index.len() as i64) as usize;
            index[axis] = (index[axis] as i128 - i128::from(shift)).rem_euclid(x.shape[axis] as i128) as usize;
        }
    })
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, shifts: &[i64], axes: &[i64]) {
    let call = runner.op("roll").input(dtype, layout).attr("shifts", shifts).attr("axes", axes);
    call.gives(|x| rolled(&x[0], shifts, axes));
}

fn random_row(runner: &mut Runner<'_>, rng: &mut Rng, dtype: DType, rank: usize, most: usize) {
    let shape = random_shape(rng, rank, most);
    let pairs = (0..rng.usize(1..=4)).map(|_| (rng.i64(-50..50), rng.i64(-(rank as i64)..rank as i64)));
    let (shifts, axes): (Vec<_>, Vec<_>) = pairs.unzip();
    row(runner, dtype, random(rng, &shape, true), &shifts, &axes);
}

pub fn run(runner: &mut Runner<'_>) {
    let usual = runner.like(DType::F32);
    for dtype in runner.dtypes() {
        row(runner, dtype, scattered(&[3, 5]), &[1, -7], &[0, -1]);
    }
    row(runner, usual, plain(&[2, 0]), &[1, 1], &[0, 1]);
    row(runner, usual, plain(&[2, 3]), &[], &[]);
    row(runner, usual, plain(&[11]), &[i64::MIN, i64::MIN, i64::MAX], &[0; 3]);
    let mut highest = [1; MAX_RANK];
    (highest[0], highest[MAX_RANK - 1]) = (2, 3);
    row(runner, usual, plain(&highest), &[1; MAX_RANK], &(0..MAX_RANK as i64).collect::<Vec<_>>());
    for dtype in runner.widths() {
        let mut rng = Rng::with_seed(dtype.size() as u64);
        (0..runner.draws(8)).for_each(|draw| random_row(runner, &mut rng, dtype, 1 + draw % 8, 200));
        if runner.is_large() {
            (1..=4).for_each(|rank| random_row(runner, &mut rng, dtype, rank, 400_000 / dtype.size()));
        }
    }
    let one_shift = runner.op("roll").input(usual, plain(&[3, 4])).attr("shifts", 2).attr("axes", [0, 1]);
    one_shift.gives(|x| rolled(&x[0], &[2, 2], &[0, 1]));
    for layout in [plain(&[]), plain(&[3, 4]), scattered(&[3, 4])] {
        let call = runner.op("roll").input(usual, layout).attr("shifts", [2, 3]);
        call.gives(|x| rolled(&x[0].clone().reshaped(&[x[0].len()]), &[5], &[0]).reshaped(&x[0].shape));
    }
    for (axes, mention) in [(&[0, 1, 0][..], "equally long"), (&[0, 2], "axis 2")] {
        let call = runner.op("roll").input(usual, plain(&[2, 0])).attr("shifts", [1, 1]);
        call.attr("axes", axes).fails(ErrorKind::Shape, mention);
    }
}
