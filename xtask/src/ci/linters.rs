//! Lints for the files that are not Rust. `.ci/run` installs the programs.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::Outcome;
use crate::workspace::Workspace;

/// Checks the style and formatting of the Python.
pub fn ruff(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    sh.set_var("RUFF_NO_CACHE", "true");
    lint(&sh, "ruff", &[&["check", "benches", "xtask"], &["format", "--diff", "benches", "xtask"]])
}

/// Checks the types of the Python.
pub fn mypy(workspace: &Workspace) -> Result<Outcome> {
    let sh = workspace.shell()?;
    sh.change_dir("benches");
    sh.set_var("MYPY_CACHE_DIR", workspace.target.join("mypy"));
    lint(
        &sh,
        "mypy",
        &[&["peers.py", "llama.py", "gpu"], &["--config-file=../xtask/interop/pyproject.toml", "../xtask/interop"]],
    )
}

/// Checks the GitHub workflows.
pub fn actionlint(workspace: &Workspace) -> Result<Outcome> {
    lint(&workspace.shell()?, "actionlint", &[&[".github/workflows/ci.yml", ".github/workflows/systems.yml"]])
}

/// Runs `program` with each list of arguments, if it is installed.
fn lint(sh: &Shell, program: &'static str, runs: &[&[&str]]) -> Result<Outcome> {
    if cmd!(sh, "{program} --version").output().is_err() {
        return Ok(Outcome::Skipped(program));
    }
    for &arguments in runs {
        cmd!(sh, "{program} {arguments...}").run()?;
    }
    Ok(Outcome::Passed)
}
