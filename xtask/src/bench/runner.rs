//! Starting a runner, and reading its answers.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail};
use axten_bench_harness::{Case, Job};
use xshell::{Shell, cmd};

use crate::workspace::Workspace;

/// A program that answers a [`Job`].
pub struct Runner(pub Command);

/// A runner that has started. It ends when this is dropped.
pub struct Process {
    /// The version of its library.
    pub version: String,
    command: String,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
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

    /// Starts a process, and waits until it is ready for a case.
    pub fn start(&mut self) -> Result<Process> {
        let Self(command) = self;
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.with_context(|| format!("starting {command:?}"))?;
        let answers = BufReader::new(child.stdout.take().context("no pipe from the runner")?).lines();
        let mut process = Process { version: String::new(), command: format!("{command:?}"), child, answers };
        process.version = process.answer()?;
        Ok(process)
    }

    /// Measures one case in a process of its own, for a runner that has every op.
    pub fn measure(&mut self, case: &Case, seconds: f64) -> Result<f64> {
        self.start()?.measure(case, seconds)?.with_context(|| format!("{:?} left out `{case}`", self.0))
    }
}

impl Process {
    /// Spends `seconds` on `case`, and gives its figure if the library has the op.
    pub fn measure(&mut self, case: &Case, seconds: f64) -> Result<Option<f64>> {
        let job = serde_json::to_string(&Job { cases: vec![case.clone()], seconds })?;
        let mut pipe = self.child.stdin.as_ref().context("no pipe to the runner")?;
        writeln!(pipe, "{job}").with_context(|| format!("sending `{case}` to {}", self.command))?;
        Ok(serde_json::from_str(&self.answer().with_context(|| format!("measuring `{case}`"))?)?)
    }

    /// The same, and then suspends the process until its next turn, since idle threads of some libraries spin.
    pub fn take_turn(&mut self, case: &Case, seconds: f64) -> Result<Option<f64>> {
        let (sh, id) = (Shell::new()?, self.child.id().to_string());
        cmd!(sh, "kill -CONT {id}").quiet().run()?;
        let figure = self.measure(case, seconds)?;
        cmd!(sh, "kill -STOP {id}").quiet().run()?;
        Ok(figure)
    }

    fn answer(&mut self) -> Result<String> {
        match self.answers.next() {
            Some(line) => Ok(line?),
            None => bail!("{} stopped ({})", self.command, self.child.wait()?),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It has given all its answers, or has failed and been reported.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
