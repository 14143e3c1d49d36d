//! `cargo xtask sweep`: random cases, which show the slow paths that the declared ones miss.

use std::iter::repeat_with;
use std::num::NonZero;

use anyhow::Result;
use fastrand::Rng;

use super::markdown::figure;
use super::random::{self, Family};
use super::timing::Timing;
use crate::workspace::Workspace;

/// The time for a first look at each case.
const GLANCE_SECONDS: f64 = 0.02;

/// The time for a second look at the worst, since a glance can coincide with a busy moment.
const SECOND_LOOK_SECONDS: f64 = 0.1;

/// No case should take more than this many times its floor.
const LIMIT: f64 = 4.0;

/// The arguments of `cargo xtask sweep`.
#[derive(clap::Args)]
pub struct Args {
    /// The same seed draws the same cases.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many cases to draw.
    #[arg(long, default_value = "200")]
    cases: NonZero<usize>,
    /// The op to call. `copy` makes random views contiguous.
    #[arg(long, value_enum, default_value_t = Family::Tile)]
    op: Family,
    /// How many of the cases furthest from the floor to time again and list.
    #[arg(long, default_value_t = 15)]
    worst: usize,
}

/// Checks and times the cases, and prints the worst and the spread.
pub fn run(workspace: &Workspace, args: Args) -> Result<()> {
    let mut rng = Rng::with_seed(args.seed);
    let cases: Vec<_> =
        repeat_with(|| random::case(args.op, random::TRAFFIC, &mut rng)).take(args.cases.get()).collect();
    let worst_first = |a: &Timing, b: &Timing| b.times_floor().total_cmp(&a.times_floor());

    let mut timings = Timing::measure(workspace, &cases, GLANCE_SECONDS)?;
    let (count, listed) = (timings.len(), args.worst.min(timings.len()));
    timings.sort_by(worst_first);
    let suspects: Vec<_> = timings.drain(..listed).map(|timing| timing.case).collect();
    timings.extend(Timing::measure(workspace, &suspects, SECOND_LOOK_SECONDS)?);
    timings.sort_by(worst_first);

    let [worst, ninetieth, median] = [0, count / 10, count / 2].map(|i| figure(timings[i].times_floor()));
    println!("{}", Timing::markdown(&timings[..listed]));
    println!(
        "Times the floor, over {count} cases from seed {}: median {median}, 90th percentile \
         {ninetieth}, worst {worst}; {} above {LIMIT}.",
        args.seed,
        timings.iter().filter(|timing| timing.times_floor() > LIMIT).count()
    );
    Ok(())
}
