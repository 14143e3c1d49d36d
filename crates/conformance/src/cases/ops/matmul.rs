//! Matmul. Its factors are small and whole, so that every order of adding gives the same bits.

use axten_tensor_core::DType::{self, BF16, F16, F32, F64};
use axten_tensor_core::{ErrorKind, Layout};
use fastrand::Rng;

use crate::array::{Array, for_each_index, position};
use crate::layouts::{plain, random, scattered, shifted, strided};
use crate::runner::Runner;

const PAIRS: [[DType; 2]; 6] = [[F32, F32], [F64, F64], [F16, F16], [BF16, BF16], [F32, F16], [F32, BF16]];

const SHAPES: &[[&[usize]; 2]] = &[
    [&[5], &[5]],
    [&[5], &[2, 5, 3]],
    [&[2, 3, 5], &[5]],
    [&[2, 3], &[3, 4]],
    [&[4, 1], &[1, 19]],
    [&[3, 2, 9], &[9, 4]],
    [&[2, 1, 3, 4], &[3, 4, 2]],
    [&[0], &[0]],
    [&[3, 0], &[0, 2]],
    [&[0, 3], &[3, 2]],
    [&[0, 2, 3], &[1, 3, 2]],
];

/// Rows, depth and columns, for which both orientations of `b` are tried.
const SIZES: [[usize; 3]; 4] = [[1, 43, 45], [3, 19, 27], [27, 11, 2], [18, 9, 21]];

const LARGE_SIZES: [[usize; 3]; 4] = [[1, 1031, 2203], [3, 20_011, 35], [131, 811, 203], [601, 19, 530]];

/// None is zero, so no sum is -0. Most are positive, so that a narrow total would soon be wrong.
fn factors(dtype: DType, len: usize, seed: u64) -> Array {
    let mut rng = Rng::with_seed(seed);
    Array::of(dtype, (0..len).map(|_| [-2.0, -1.0, 1.0, 2.0, 3.0, 5.0][rng.usize(..6)]))
}

fn product(a: &Array, b: &Array) -> Array {
    let rank = a.shape.len().max(b.shape.len()).max(2);
    let padded = |shape: &[usize]| [&vec![1; rank - shape.len()], shape].concat();
    let (left, right) = (padded(&a.shape), if let [len] = b.shape[..] { padded(&[len, 1]) } else { padded(&b.shape) });
    let mut shape: Vec<_> = (0..rank - 2).map(|axis| if left[axis] == 1 { right[axis] } else { left[axis] }).collect();
    let (depth, columns) = (left[rank - 1], right[rank - 1]);
    shape.extend([left[rank - 2], columns]);

    let [a_values, b_values] = [a, b].map(|x| x.values().map(|value| value.cast()).collect::<Vec<f64>>());
    let mut sums = Vec::new();
    for_each_index(&shape, |index| {
        let first = |shape: &[usize], summed: usize| {
            let at = |axis: usize| if axis == summed { 0 } else { index[axis] % shape[axis] };
            position(&(0..rank).map(at).collect::<Vec<_>>(), shape)
        };
        let (row, column) = (first(&left, rank - 1), first(&right, rank - 2));
        sums.push((0..depth).fold(0.0, |sum, at| sum + a_values[row + at] * b_values[column + at * columns]));
    });
    for (operand, axis) in [(b, rank - 1), (a, rank - 2)] {
        if operand.shape.len() == 1 {
            shape.remove(axis);
        }
    }
    Array::of(a.dtype, sums).reshaped(&shape)
}

fn row(runner: &mut Runner<'_>, [left, right]: [DType; 2], a: Layout, b: Layout) {
    let call = runner.op("matmul").input_from(left, a, |len| factors(left, len, 1));
    call.input_from(right, b, |len| factors(right, len, 2)).gives(|x| product(&x[0], &x[1]));
}

fn both_ways(runner: &mut Runner<'_>, pair: [DType; 2], [rows, depth, columns]: [usize; 3]) {
    row(runner, pair, plain(&[rows, depth]), shifted(&[depth, columns]));
    row(runner, pair, shifted(&[rows, depth]), strided(&[depth, columns], &[1, depth as isize + 3], 1));
}

pub fn run(runner: &mut Runner<'_>) {
    for pair in PAIRS {
        SHAPES.iter().for_each(|[a, b]| row(runner, pair, plain(a), plain(b)));
        SIZES.into_iter().for_each(|sizes| both_ways(runner, pair, sizes));
        row(runner, pair, scattered(&[2, 3, 9]), scattered(&[2, 9, 4]));
        row(runner, pair, strided(&[18, 5], &[1, 18], 0), strided(&[5, 17], &[0, 1], 0));
        let mut rng = Rng::with_seed(1);
        for _ in 0..runner.draws(4) {
            let [batch, rows, depth, columns] = [3, 20, 20, 20].map(|most| rng.usize(1..=most));
            row(
                runner,
                pair,
                random(&mut rng, &[batch, rows, depth], true),
                random(&mut rng, &[batch, depth, columns], true),
            );
        }
        if runner.is_large() {
            LARGE_SIZES.into_iter().for_each(|sizes| both_ways(runner, pair, sizes));
        }
        let (infinity, nan) = (f32::INFINITY, f32::NAN);
        let a = Array::of(pair[0], [1.0, 1.0, 0.0, 1.0]).reshaped(&[2, 2]);
        let b = Array::of(pair[1], [infinity, infinity, nan, 1.0, -infinity, 1.0]).reshaped(&[2, 3]);
        let call = runner.op("matmul").note("NaN and infinities in").input_of(a).input_of(b).any_nan();
        call.gives(|_| Array::of(pair[0], [infinity, nan, nan, nan, nan, nan]).reshaped(&[2, 3]));
    }
    for (dtype, a, b, kind, mention) in [
        (F32, &[2, 3][..], &[4, 2][..], ErrorKind::Shape, "`a` is f32 [2, 3] and `b` is f32 [4, 2]"),
        (F32, &[2, 1, 3], &[4, 3, 1], ErrorKind::Shape, "do not broadcast"),
        (F32, &[], &[1], ErrorKind::Shape, "needs an axis"),
        (F64, &[3], &[3], ErrorKind::DType, "`a` is f32 [3] and `b` is f64 [3]"),
    ] {
        runner.op("matmul").input(F32, plain(a)).input(dtype, plain(b)).fails(kind, mention);
    }
}
