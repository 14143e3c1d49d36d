//! Pad.

use axten_tensor_core::{DType, ErrorKind, Layout, MAX_RANK};
use fastrand::Rng;

use crate::array::Array;
use crate::layouts::{plain, random, random_shape, scattered};
use crate::runner::Runner;

const MODES: [&str; 4] = ["constant", "edge", "reflect", "wrap"];
const VALUE: i64 = 7;

/// The index that stands at `at`, counted from the first of `len`, or `None` for the constant.
fn source(mut at: i64, len: i64, mode: &str) -> Option<usize> {
    while !(0..len).contains(&at) {
        at = match mode {
            "constant" => return None,
            "wrap" => at - len * at.signum(),
            "reflect" if len > 1 => (if at < 0 { 0 } else { 2 * (len - 1) }) - at,
            _ => at.clamp(0, len - 1),
        };
    }
    Some(at as usize)
}

fn padded(x: &Array, before: &[i64], after: &[i64], mode: &str) -> Array {
    let shape: Vec<_> = (0..x.shape.len()).map(|axis| x.shape[axis] + (before[axis] + after[axis]) as usize).collect();
    let value = Array::full(x.dtype, &[], VALUE);
    Array::assembled(x.dtype, &shape, |index| {
        let own = (0..shape.len()).map(|axis| source(index[axis] as i64 - before[axis], x.shape[axis] as i64, mode));
        own.collect::<Option<Vec<_>>>().map_or(value.at(&[]), |own| x.at(&own))
    })
}

fn row(runner: &mut Runner<'_>, dtype: DType, layout: Layout, before: &[i64], after: &[i64], mode: &str) {
    let call = runner.op("pad").input(dtype, layout).attr("before", before).attr("after", after);
    call.attr("mode", mode).attr("value", VALUE).gives(|x| padded(&x[0], before, after, mode));
}

/// Up to three axes are padded, each side by up to `widest`.
fn random_row(runner: &mut Runner<'_>, rng: &mut Rng, dtype: DType, shape: &[usize], widest: i64, mode: &str) {
    let (mut before, mut after) = (vec![0; shape.len()], vec![0; shape.len()]);
    for _ in 0..3 {
        let axis = rng.usize(..shape.len());
        (before[axis], after[axis]) = (rng.i64(0..=widest), rng.i64(0..=widest));
    }
    row(runner, dtype, random(rng, shape, true), &before, &after, mode);
}

pub fn run(runner: &mut Runner<'_>) {
    let usual = runner.like(DType::F32);
    for dtype in runner.dtypes() {
        row(runner, dtype, scattered(&[3, 5]), &[1, 0], &[2, 3], "constant");
    }
    let mut highest = [0; MAX_RANK];
    (highest[0], highest[MAX_RANK - 1]) = (1, 2);
    for mode in MODES {
        (1..=4).for_each(|len| row(runner, usual, plain(&[len]), &[13], &[16], mode));
        row(runner, usual, plain(&[]), &[], &[], mode);
        row(runner, usual, plain(&[0, 2]), &[0, 1], &[0, 1], mode);
        row(runner, usual, plain(&[1; MAX_RANK]), &highest, &highest, mode);
        for dtype in runner.widths() {
            let mut rng = Rng::with_seed((dtype.size() * 16 + mode.len()) as u64);
            for draw in 0..runner.draws(3) {
                let rank = rng.usize(1..=3 + draw % 2 * 5);
                let shape = random_shape(&mut rng, rank, 24);
                random_row(runner, &mut rng, dtype, &shape, if rank > 3 { 2 } else { 6 }, mode);
            }
        }
        if runner.is_large() {
            let (wide, mut rng) = (runner.like(DType::Complex128), Rng::with_seed(mode.len() as u64));
            row(runner, usual, plain(&[5, 7, 45, 47]), &[0, 0, 1, 2], &[0, 0, 2, 1], mode);
            row(runner, usual, plain(&[301, 5, 4]), &[0, 1, 2], &[0, 2, 1], mode);
            row(runner, runner.like(DType::U8), plain(&[5003, 3]), &[0, 5], &[0, 2], mode);
            row(runner, wide, plain(&[701]), &[12_345], &[15_432], mode);
            row(runner, wide, plain(&[5, 3]), &[101, 67], &[95, 70], mode);
            for rank in 1..=4 {
                let shape = random_shape(&mut rng, rank, 20_000);
                random_row(runner, &mut rng, wide, &shape, 4, mode);
            }
        }
    }
    row(runner, usual, plain(&[2, 0]), &[1, 2], &[0, 1], "constant");
    let one_for_all = runner.op("pad").input(usual, plain(&[2, 3])).attr("before", 1).attr("after", [0, 2]);
    one_for_all.attr("mode", "edge").gives(|x| padded(&x[0], &[1, 1], &[0, 2], "edge"));
    let by_default = runner.op("pad").input_of(Array::of(usual, [1, 2])).attr("before", 1).attr("after", 2);
    by_default.gives(|_| Array::of(usual, [0, 1, 2, 0, 0]));

    for (before, mode, kind, mention) in [
        (&[0, -1][..], "constant", ErrorKind::Argument, "entry 1"),
        (&[0, 0, 0], "constant", ErrorKind::Shape, "`before`"),
        (&[0, 1], "wrap", ErrorKind::Shape, "axis 1"),
        (&[0, 0], "mirror", ErrorKind::Argument, "reflect"),
        (&[i64::MAX, 0], "edge", ErrorKind::Overflow, "overflows"),
    ] {
        let call = runner.op("pad").input(usual, plain(&[2, 0])).attr("before", before).attr("after", 0);
        call.attr("mode", mode).fails(kind, mention);
    }
    let call = runner.op("pad").input(DType::U8, plain(&[2])).attr("before", 1).attr("after", 1);
    call.attr("value", 256).fails(ErrorKind::Overflow, "256");
}
