//! Drawing the sweep's cases.

use std::iter::repeat_with;
use std::ops::RangeInclusive;

use axten_bench_harness::{Case, DType, Indexed, Op, PadMode, View};
use fastrand::Rng;

use super::timing::MIN_TRAFFIC;

/// The traffic of a case on the CPU, in bytes: from within the second cache to beyond the last.
pub const TRAFFIC: RangeInclusive<usize> = MIN_TRAFFIC..=64 << 20;

const MAX_RANK: usize = 8;

/// The ops that cases can be drawn for.
#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Family {
    Tile,
    TileGrad,
    Copy,
    Cast,
    Cat,
    Stack,
    Pad,
    Roll,
    RepeatInterleave,
    IndexSelect,
    Gather,
    IndexCopy,
    Scatter,
}

/// Draws a case whose traffic is about log-uniform over `traffic`.
pub fn case(family: Family, traffic: RangeInclusive<usize>, rng: &mut Rng) -> Case {
    loop {
        // Steps and sparse indices leave much of an input unread, but it must still be made.
        let fits = |case: &Case| traffic.contains(&case.traffic().bytes()) && case.input_size() <= 2 * traffic.end();
        if let Some(case) = draw(family, log_uniform(*traffic.start(), *traffic.end(), rng), rng).filter(fits) {
            return case;
        }
    }
}

fn draw(family: Family, bytes: f64, rng: &mut Rng) -> Option<Case> {
    let dtypes: &[DType] = if matches!(family, Family::Cast) { &DType::REAL } else { &DType::WIDTHS };
    let dtype = pick(dtypes, rng);
    let rank = rng.usize(1..=MAX_RANK);
    let elements = bytes / dtype.size() as f64;
    if let Family::Tile | Family::TileGrad = family {
        // The output's size is a product of an extent and a count for each axis.
        let mut shape = factors(elements, 2 * rank, rank - 1, rng);
        let case = Case::new(Op::Tile { repeats: shape.split_off(rank) }, dtype, shape);
        return if matches!(family, Family::Tile) { Some(case) } else { case.gradient() };
    }

    // By how much the op multiplies its input.
    let times = match family {
        Family::Cat | Family::Stack if rng.u8(..4) == 0 => log_uniform(5, 64, rng) as usize,
        Family::Cat | Family::Stack | Family::RepeatInterleave => rng.usize(2..=4),
        _ => 1,
    };
    let shape = factors(elements / times as f64, rank, rank - 1, rng);
    // The last axis is the hardest, and the one that calls most often name.
    let axis = if rng.u8(..3) == 0 { rank - 1 } else { rng.usize(..rank) };
    let extent = shape[axis];
    let indexed = |most: usize, rng: &mut Rng| {
        (extent > 1).then(|| Indexed { axis, indices: log_uniform(extent.div_ceil(16), most, rng).round() as usize })
    };
    let op = match family {
        Family::Tile | Family::TileGrad | Family::Copy => Op::Contiguous,
        Family::Cast => Op::Cast { to: Some(pick(dtypes, rng)).filter(|&to| to != dtype)? },
        Family::Cat => Op::Cat { axis, inputs: times, last: rng.bool().then(|| rng.usize(1..=extent)) },
        Family::Stack => Op::Stack { axis: axis + rng.usize(..2), inputs: times },
        Family::Pad => {
            let padded = some_axes(axis, rank, rng);
            let most = pick(&[1, 3, 16], rng);
            let mut widths = || (0..rank).map(|a| if padded.contains(&a) { rng.usize(..=most) } else { 0 }).collect();
            let (before, after) = (widths(), widths());
            let mode = pick(&[PadMode::Constant, PadMode::Edge, PadMode::Reflect, PadMode::Wrap], rng);
            Op::Pad { before, after, mode }
        }
        Family::Roll => {
            let axes = some_axes(axis, rank, rng);
            Op::Roll { shifts: axes.iter().map(|&a| log_uniform(1, shape[a], rng) as usize).collect(), axes }
        }
        Family::RepeatInterleave if rng.u8(..3) == 0 => {
            let others = repeat_with(|| rng.usize(..=2 * times)).take(6);
            Op::RepeatInterleave { repeats: [times].into_iter().chain(others).collect(), axis }
        }
        Family::RepeatInterleave => Op::RepeatInterleave { repeats: vec![times], axis },
        Family::IndexSelect => Op::IndexSelect(indexed(4 * extent, rng)?),
        Family::Gather => Op::Gather(indexed(4 * extent, rng)?),
        Family::IndexCopy => Op::IndexCopy(indexed(extent, rng)?),
        Family::Scatter => Op::Scatter(indexed(extent, rng)?),
    };
    let strided = op == Op::Contiguous || rng.u8(..4) == 0;
    Some(Case { view: if strided { view(rank, rng) } else { View::default() }, ..Case::new(op, dtype, shape) })
}

/// A view that is permuted, reversed or stepped, or several of these.
fn view(rank: usize, rng: &mut Rng) -> View {
    let kinds = rng.u8(1..8);
    let [permuted, reversed, stepped] = [1, 2, 4].map(|bit| kinds & bit != 0);
    let mut order: Vec<_> = (0..rank).collect();
    let mut steps = vec![1; rank];
    if permuted {
        rng.shuffle(&mut order);
    }
    if stepped {
        some_axes(rng.usize(..rank), rank, rng).iter().for_each(|&a| steps[a] = pick(&[2, 2, 3, 4, 7, 16], rng));
    }
    if reversed {
        some_axes(rng.usize(..rank), rank, rng).iter().for_each(|&a| steps[a] *= -1);
    }
    View {
        order: if permuted { order } else { Vec::new() },
        steps: if stepped || reversed { steps } else { Vec::new() },
    }
}

/// `axis`, and about a quarter of the others.
fn some_axes(axis: usize, rank: usize, rng: &mut Rng) -> Vec<usize> {
    (0..rank).filter(|&other| other == axis || rng.u8(..4) == 0).collect()
}

/// `count` extents whose product is near `left`, of which the one at `inner` is innermost in memory.
fn factors(mut left: f64, count: usize, inner: usize, rng: &mut Rng) -> Vec<usize> {
    let mut factors = vec![1; count];
    let mut open: Vec<usize> = (0..count).collect();
    // Short inner runs are the hardest to copy, and would be rare if left to chance.
    if rng.bool() && count > 1 {
        factors[open.remove(inner)] = rng.usize(1..=8);
        left /= factors[inner] as f64;
    }
    // About a third stay at 1, since real calls leave many axes alone.
    rng.shuffle(&mut open);
    let kept = 1 + open[1..].iter().filter(|_| rng.u8(..3) > 0).count();
    for (done, &factor) in open[..kept].iter().enumerate() {
        let remaining = (kept - done) as f64;
        let share = if remaining > 1.0 { 2.0 * rng.f64() / remaining } else { 1.0 };
        factors[factor] = extent_near(left.powf(share).max(1.0), rng);
        left /= factors[factor] as f64;
    }
    factors
}

fn pick<T: Copy>(choices: &[T], rng: &mut Rng) -> T {
    choices[rng.usize(..choices.len())]
}

fn log_uniform(least: usize, most: usize, rng: &mut Rng) -> f64 {
    least as f64 * (most as f64 / least as f64).powf(rng.f64())
}

/// Powers of two collide in the cache, and odd sizes leave a tail after every vector loop.
fn extent_near(size: f64, rng: &mut Rng) -> usize {
    match rng.u8(..3) {
        0 => 1 << size.log2().round() as u32,
        1 => size as usize | 1,
        _ => size.round() as usize,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::ValueEnum;

    use super::*;

    fn sweep(family: Family, seed: u64) -> Vec<Case> {
        let mut rng = Rng::with_seed(seed);
        (0..200).map(|_| case(family, TRAFFIC, &mut rng)).collect()
    }

    #[test]
    fn the_seed_decides_the_cases() {
        assert_eq!(sweep(Family::Tile, 1), sweep(Family::Tile, 1));
        assert_ne!(sweep(Family::Tile, 1), sweep(Family::Tile, 2));
    }

    #[test]
    fn a_sweep_covers_every_rank_width_and_octave_of_size() {
        for &family in Family::value_variants().iter().filter(|f| !matches!(f, Family::TileGrad | Family::Cast)) {
            let cases = sweep(family, 0);
            let seen = |key: fn(&Case) -> usize| cases.iter().map(key).collect::<BTreeSet<_>>();
            assert_eq!(seen(|case| case.shape.len()), (1..=MAX_RANK).collect());
            assert_eq!(seen(|case| case.dtype.size()), [1, 2, 4, 8, 16].into());
            assert!(seen(|case| case.traffic().bytes().ilog2() as usize).is_superset(&(16..26).collect()));
        }
    }

    #[test]
    fn every_drawn_case_can_be_given_on_the_command_line() {
        for case in Family::value_variants().iter().flat_map(|&family| sweep(family, 0)) {
            assert_eq!(case.to_string().parse::<Case>().unwrap(), case);
        }
    }
}
