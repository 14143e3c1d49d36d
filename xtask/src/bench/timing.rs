//! axten's time on a case, beside the floor.

use anyhow::Result;
use axten_bench_harness::Case;

use super::markdown::{figure, table};
use super::runner::Runner;
use crate::workspace::Workspace;

/// With less traffic than this the cost of a call outweighs that of memory, and the floor says
/// nothing about how fast the call could be.
pub const MIN_TRAFFIC: usize = 64 << 10;

/// The floor is a bare loop, whose median settles long before that of a library's call.
const MAX_FLOOR_SECONDS: f64 = 0.15;

/// What was measured on one case. Times are in microseconds.
pub struct Timing {
    /// The case.
    pub case: Case,
    /// axten's allocating call.
    pub axten: f64,
    /// The case's bare memory traffic.
    pub floor: f64,
}

impl Timing {
    /// Gives axten `seconds` for each case. The floor is timed right before it, so that both meet
    /// the machine in the same state.
    pub fn measure(workspace: &Workspace, cases: &[Case], seconds: f64) -> Result<Vec<Self>> {
        let mut floor = Runner::build(workspace, "time-floor")?;
        let mut axten = Runner::build(workspace, "time-axten")?;
        let measure = |case: &Case| {
            let floor = floor.measure(case, seconds.min(MAX_FLOOR_SECONDS))?;
            Ok(Self { case: case.clone(), axten: axten.measure(case, seconds)?, floor })
        };
        cases.iter().map(measure).collect()
    }

    /// axten's time as a multiple of the floor.
    pub fn times_floor(&self) -> f64 {
        self.axten / self.floor
    }

    /// Whether the case has enough traffic for its floor to mean something.
    pub fn is_memory_bound(&self) -> bool {
        self.case.traffic().bytes() >= MIN_TRAFFIC
    }

    /// A table in which each case is spelt as `cargo xtask case` takes it.
    pub fn markdown(timings: &[Self]) -> String {
        let rows = timings.iter().map(|timing| {
            let kibibytes = timing.case.traffic().bytes() as f64 / 1024.0;
            let figures = [kibibytes, timing.axten, timing.floor, timing.times_floor()];
            [timing.case.to_string()].into_iter().chain(figures.map(figure)).collect()
        });
        table(&["case"], &["KiB", "axten µs", "floor µs", "× floor"], rows)
    }
}
