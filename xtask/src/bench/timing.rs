//! axten's time on a case, beside the floor.

use anyhow::Result;
use axten_bench_harness::{Case, Op};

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

/// The runners of axten and of the floor.
pub struct Timer {
    pub axten: Runner,
    pub floor: Runner,
}

impl Timer {
    /// Builds them.
    pub fn build(workspace: &Workspace) -> Result<Self> {
        Ok(Self { floor: Runner::build(workspace, "time-floor")?, axten: Runner::build(workspace, "time-axten")? })
    }

    /// Gives axten `seconds` for `case`, beside the floor of the cache lines that it must touch. That is timed right
    /// before, so that both meet the machine in the same state.
    pub fn time(&mut self, case: &Case, seconds: f64) -> Result<Timing> {
        let floor = self.floor.measure(case, seconds.min(MAX_FLOOR_SECONDS))?;
        Ok(Timing { case: case.clone(), axten: self.axten.measure(case, seconds)?, floor })
    }
}

impl Timing {
    /// Builds a [`Timer`], and times each case.
    pub fn measure(workspace: &Workspace, cases: &[Case], seconds: f64) -> Result<Vec<Self>> {
        let mut timer = Timer::build(workspace)?;
        cases.iter().map(|case| timer.time(case, seconds)).collect()
    }

    /// axten's time as a multiple of the floor.
    pub fn times_floor(&self) -> f64 {
        self.axten / self.floor
    }

    /// Whether the case's floor means something: it has enough traffic, and arithmetic does not dwarf that.
    pub fn is_memory_bound(&self) -> bool {
        self.case.traffic().bytes() >= MIN_TRAFFIC && !matches!(self.case.op, Op::Matmul { .. })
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
