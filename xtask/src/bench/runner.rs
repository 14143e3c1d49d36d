//! Starting a runner, and reading its answer.

use std::process::{Command, Stdio};
use std::slice;

use anyhow::{Context, Result, bail, ensure};
use axten_bench_harness::{Case, Job};
use xshell::cmd;

use crate::workspace::Workspace;

/// A program that answers a [`Job`].
pub struct Runner(pub Command);

/// What a runner answered.
pub struct Answer {
    /// The version of its library.
    pub version: String,
    /// A figure for each case of the job, where the library has the op.
    pub figures: Vec<Option<f64>>,
}

impl Runner {
    /// Builds one of the programs of `axten-benches`, with the default release settings.
    pub fn build(workspace: &Workspace, name: &str) -> Result<Self> {
        let sh = workspace.shell()?;
        // Set but empty, this also overrides any flags in the user's cargo configuration.
        sh.set_var("RUSTFLAGS", "");
        cmd!(sh, "cargo build --quiet --release --package axten-benches --bin {name}").run()?;
        Ok(Self(Command::new(workspace.target.join("release").join(name))))
    }

    /// Starts a process that spends `seconds` on each of `cases`, and waits for it.
    pub fn run(&mut self, cases: &[Case], seconds: f64) -> Result<Answer> {
        let Self(command) = self;
        let job = Job { cases: cases.to_vec(), seconds };
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("starting {command:?}"))?;
        let sent = serde_json::to_writer(child.stdin.take().context("no pipe to the runner")?, &job);
        let output = child.wait_with_output()?;

        let stdout = String::from_utf8(output.stdout)?;
        let mut lines = stdout.lines();
        let version = lines.next().unwrap_or_default().to_owned();
        let figures = lines.map(serde_json::from_str).collect::<Result<Vec<_>, _>>()?;
        if let Some(case) = cases.get(figures.len()) {
            bail!("{command:?} stopped at `{case}` ({})", output.status);
        }
        sent?;
        ensure!(output.status.success(), "{command:?} failed ({})", output.status);
        Ok(Answer { version, figures })
    }

    /// Measures one case in a process of its own, for a runner that has every op.
    pub fn measure(&mut self, case: &Case, seconds: f64) -> Result<f64> {
        self.try_measure(case, seconds)?.with_context(|| format!("{:?} left out `{case}`", self.0))
    }

    /// The same for a runner that may lack the op.
    pub fn try_measure(&mut self, case: &Case, seconds: f64) -> Result<Option<f64>> {
        Ok(self.run(slice::from_ref(case), seconds)?.figures[0])
    }
}
