//! axten's time on a case, beside the floor.

use std::collections::BTreeSet;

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

impl Timing {
    /// Gives axten `seconds` for each case, beside the floor of the cache lines that it must touch.
    pub fn measure(workspace: &Workspace, cases: &[Case], seconds: f64) -> Result<Vec<Self>> {
        Self::measure_beside(workspace, cases, seconds, Case::clone)
    }

    /// The same beside the floor of each case's `yardstick`. That is timed right before axten, so
    /// that both meet the machine in the same state. A case whose op axten lacks is left out.
    pub fn measure_beside(
        workspace: &Workspace,
        cases: &[Case],
        seconds: f64,
        yardstick: fn(&Case) -> Case,
    ) -> Result<Vec<Self>> {
        let mut floor = Runner::build(workspace, "time-floor")?;
        let mut axten = Runner::build(workspace, "time-axten")?;
        let (mut timings, mut missing) = (Vec::new(), BTreeSet::new());
        for case in cases {
            let op = case.op.name();
            if missing.contains(op) {
                continue;
            }
            let floor = floor.measure(&yardstick(case), seconds.min(MAX_FLOOR_SECONDS))?;
            if let Some(axten) = axten.try_measure(case, seconds)? {
                timings.push(Self { case: case.clone(), axten, floor });
            } else {
                eprintln!("skipped the cases of `{op}`: axten has no such op");
                missing.insert(op);
            }
        }
        Ok(timings)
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
