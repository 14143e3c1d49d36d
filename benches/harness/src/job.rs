//! The protocol between the driver and a runner.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Case;

/// What a runner reads from its standard input, as JSON.
///
/// It answers with its library's version on one line, and then a line for each case: the figure
/// that it measured, or `null` if the library has no such op.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// The cases to measure, in order.
    pub cases: Vec<Case>,
    /// The time to spend on timing each one.
    pub seconds: f64,
}

/// The whole of a runner: reads a [`Job`], and answers it with `measure`.
pub fn serve(version: &str, mut measure: impl FnMut(&Case, Duration) -> Result<Option<f64>>) -> Result<()> {
    let job: Job = serde_json::from_reader(io::stdin().lock()).context("reading the job")?;
    let budget = Duration::try_from_secs_f64(job.seconds)?;
    println!("{version}");
    for case in &job.cases {
        println!("{}", serde_json::to_string(&measure(case, budget)?)?);
    }
    Ok(())
}
