//! Copies between two views, at every width: one row for each loop that an engine may choose.

use axten_tensor_core::{DType, Layout};
use fastrand::Rng;

use crate::array::Match;
use crate::layouts::{describe, plain, random, random_shape, scattered, shifted, strided};
use crate::operand::{Source, Target};
use crate::runner::Runner;

/// A name, a shape, and the source's strides and skipped elements. The destination is contiguous.
type Gather = (&'static str, &'static [usize], &'static [isize], usize);

const GATHERS: &[Gather] = &[
    ("whole", &[257], &[1], 0),
    ("source offset", &[257], &[1], 5),
    ("one element", &[], &[], 9),
    ("empty", &[1, 0], &[0, 0], 0),
    ("any stride on an extent of 1", &[1, 33, 1], &[-1000, 1, 77], 0),
    ("negative stride", &[131], &[-1], 0),
    ("negative outer stride", &[5, 19], &[-19, 1], 0),
    ("negative steps", &[7, 9], &[-31, -3], 2),
    ("stepped", &[131], &[2], 0),
    ("zero stride", &[131], &[0], 4),
    ("zero outer stride", &[23, 5], &[0, 1], 0),
    ("zero inner stride", &[23, 5], &[1, 0], 0),
    ("overlapping windows", &[21, 4], &[1, 1], 0),
    ("transpose", &[37, 35], &[1, 37], 0),
    ("aligned transpose", &[32, 64], &[1, 32], 0),
    ("batched transpose", &[3, 9, 17], &[153, 1, 9], 1),
    ("transpose of runs", &[7, 9, 4], &[4, 28, 1], 0),
    ("channels to planes", &[3, 131], &[1, 3], 0),
    ("planes to channels", &[131, 3], &[1, 131], 0),
    ("reversed channels", &[131, 3], &[3, -1], 0),
    ("rank 8", &[2, 3, 2, 2, 2, 2, 3, 2], &[1, 2, 6, -12, 24, 48, 96, 288], 0),
];

const LARGE_GATHERS: &[Gather] = &[
    ("whole", &[1_000_003], &[1], 1),
    ("negative stride", &[1_000_003], &[-1], 0),
    ("zero outer stride", &[333_337, 3], &[0, 1], 0),
    ("transpose", &[1031, 1021], &[1, 1031], 0),
    ("channels to planes", &[3, 333_337], &[1, 3], 0),
    ("many batches", &[70_001, 3, 5], &[15, 1, 3], 0),
];

/// Lengths of an inner run, on both sides of each width of vector.
const RUNS: [usize; 12] = [2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 65];

pub fn run(runner: &mut Runner<'_>) {
    for dtype in runner.widths() {
        let large = if runner.is_large() { LARGE_GATHERS } else { &[] };
        for &(name, shape, strides, skipped) in GATHERS.iter().chain(large) {
            copy(runner, name, dtype, &strided(shape, strides, skipped), &plain(shape));
        }
        copy(runner, "destination offset", dtype, &plain(&[257]), &shifted(&[257]));
        copy(runner, "stepped destination", dtype, &plain(&[131]), &strided(&[131], &[3], 1));
        copy(runner, "reversed destination", dtype, &plain(&[131]), &strided(&[131], &[-1], 2));
        copy(runner, "transposed destination", dtype, &plain(&[19, 35]), &strided(&[19, 35], &[1, 21], 1));
        copy(runner, "both strided", dtype, &strided(&[4, 5, 6], &[-40, 0, 3], 1), &scattered(&[4, 5, 6]));
        for len in RUNS {
            let (shape, gap) = ([11, len], len as isize + 1);
            copy(runner, "short runs gathered", dtype, &strided(&shape, &[gap, 1], 0), &plain(&shape));
            copy(runner, "short runs scattered", dtype, &plain(&shape), &strided(&shape, &[gap, 1], 1));
        }
        let mut rng = Rng::with_seed(dtype.size() as u64);
        for draw in 0..runner.draws(64) {
            let shape = random_shape(&mut rng, 1 + draw % 8, 600);
            let (from, to) = (random(&mut rng, &shape, true), random(&mut rng, &shape, false));
            copy(runner, &format!("random {draw}"), dtype, &from, &to);
        }
    }
}

fn copy(runner: &mut Runner<'_>, name: &str, dtype: DType, from: &Layout, to: &Layout) {
    runner.case(format!("copy/{name}: {dtype} {} to {}", describe(from), describe(to)), &[dtype], |device| {
        let (source, mut target) = (Source::noise(dtype, from), Target::new(dtype, to, device)?);
        target.view_mut()?.copy_from(source.upload(device)?)?;
        target.require(&source.values, Match::Bits)
    });
}
