//! Drawing the sweep's cases.

use std::ops::RangeInclusive;

use axten_bench_harness::{Case, DType, Op};
use fastrand::Rng;

use super::timing::MIN_TRAFFIC;

/// The traffic of a case, in bytes: from within the second cache to beyond the last.
const TRAFFIC: RangeInclusive<usize> = MIN_TRAFFIC..=64 << 20;

const MAX_RANK: usize = 8;

/// The ops that cases can be drawn for.
#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Family {
    Tile,
    TileGrad,
}

/// Draws a case whose traffic is log-uniform over [`TRAFFIC`].
pub fn case(family: Family, rng: &mut Rng) -> Case {
    loop {
        let case = match family {
            Family::Tile => Some(tile(rng)),
            Family::TileGrad => tile(rng).gradient(),
        };
        if let Some(case) = case.filter(|case| TRAFFIC.contains(&case.traffic().bytes())) {
            return case;
        }
    }
}

fn tile(rng: &mut Rng) -> Case {
    let dtype = DType::ALL[rng.usize(..DType::ALL.len())];
    let rank = rng.usize(1..=MAX_RANK);
    let (least, most) = (*TRAFFIC.start() as f64, *TRAFFIC.end() as f64);
    let mut left = least * (most / least).powf(rng.f64()) / dtype.size() as f64;

    // The output's size is a product of these: an extent and a count for each axis.
    let mut factors = vec![1; 2 * rank];
    let mut open: Vec<usize> = (0..factors.len()).collect();
    // Short inner runs are the hardest to copy, and would be rare if left to chance.
    if rng.bool() {
        let inner = open.remove(rank - 1);
        factors[inner] = rng.usize(1..=8);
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

    let repeats = factors.split_off(rank);
    Case { name: String::new(), op: Op::Tile { repeats }, dtype, shape: factors }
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

    use super::*;

    fn draw(seed: u64) -> Vec<Case> {
        let mut rng = Rng::with_seed(seed);
        (0..200).map(|_| case(Family::Tile, &mut rng)).collect()
    }

    #[test]
    fn the_seed_decides_the_cases() {
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
    }

    #[test]
    fn a_sweep_covers_every_rank_width_and_octave_of_size() {
        let cases = draw(0);
        let seen = |key: fn(&Case) -> usize| cases.iter().map(key).collect::<BTreeSet<_>>();
        assert_eq!(seen(|case| case.shape.len()), (1..=MAX_RANK).collect());
        assert_eq!(seen(|case| case.dtype.size()), [1, 2, 4, 8, 16].into());
        assert!(seen(|case| case.output_size().ilog2() as usize).is_superset(&(16..26).collect()));
    }
}
