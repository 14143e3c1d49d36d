//! `cargo xtask ci`: every check that a change must pass.

mod cuda;
mod linters;
mod outside;
mod rust;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::workspace::Workspace;

/// How a step that did not fail ended.
enum Outcome {
    Passed,
    /// The step needs a program, named here, that does not come with Rust and is not installed.
    Skipped(&'static str),
}

type Step = fn(&Workspace) -> Result<Outcome>;

/// The quickest come first.
const STEPS: &[(&str, Step)] = &[
    ("fmt", rust::format),
    ("ruff", linters::ruff),
    ("actionlint", linters::actionlint),
    ("mypy", linters::mypy),
    ("clippy", rust::clippy),
    ("docs", rust::docs),
    ("alone", rust::each_alone),
    ("cudarc", cuda::features),
    ("test", rust::test),
    ("nvrtc", cuda::nvrtc),
    ("stand-in", cuda::stand_in),
    ("git", outside::from_git),
    ("packages", outside::from_packages),
    ("no-facade", outside::without_facade),
    ("lto", outside::under_fat_lto),
];

/// The arguments of `cargo xtask ci`.
#[derive(clap::Args)]
pub struct Args {
    /// Runs only these steps.
    #[arg(value_parser = PossibleValuesParser::new(STEPS.iter().map(|(name, _)| name)))]
    steps: Vec<String>,
}

/// Runs the steps, carrying on after a failure so that one run shows all that is wrong.
pub fn run(workspace: &Workspace, Args { steps }: Args) -> Result<()> {
    let mut summary = Vec::new();
    let mut failed = Vec::new();
    for &(name, step) in STEPS {
        if !steps.is_empty() && !steps.iter().any(|chosen| chosen == name) {
            continue;
        }
        eprintln!("\n== {name}");
        let start = Instant::now();
        let verdict = match step(workspace) {
            Ok(Outcome::Passed) => "ok".into(),
            Ok(Outcome::Skipped(program)) => format!("skipped: {program} is not installed"),
            Err(error) => {
                failed.push(name);
                format!("FAILED: {error:#}")
            }
        };
        summary.push(format!("{name:<12}{:>4} s  {verdict}", start.elapsed().as_secs()));
    }
    eprintln!("\n{}", summary.join("\n"));
    ensure!(failed.is_empty(), "to repeat what failed: cargo xtask ci {}", failed.join(" "));
    Ok(())
}
