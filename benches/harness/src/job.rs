//! The protocol between the driver and a runner.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::Case;

/// What a runner reads from its standard input, as a line of JSON. More may follow.
///
/// A runner first gives its library's version on one line. It then answers each job with a line for each case:
/// the figure that it measured, or `null` if the library has no such op.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// The cases to measure, in order.
    pub cases: Vec<Case>,
    /// The time to spend on timing each one.
    pub seconds: f64,
}

/// The whole of a runner: reads each [`Job`], and answers it with `measure`.
pub fn serve(version: &str, mut measure: impl FnMut(&Case, Duration) -> Result<Option<f64>>) -> Result<()> {
    println!("{version}");
    for line in io::stdin().lines() {
        let job: Job = serde_json::from_str(&line?).context("reading the job")?;
        let budget = Duration::try_from_secs_f64(job.seconds)?;
        for case in &job.cases {
            println!("{}", serde_json::to_string(&measure(case, budget)?)?);
        }
    }
    Ok(())
}
