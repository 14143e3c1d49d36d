//! `cargo xtask case`: one case, given on the command line.

use anyhow::Result;

use super::timing::Timing;
use crate::workspace::Workspace;

/// The arguments of `cargo xtask case`.
#[derive(clap::Args)]
pub struct Args {
    /// The case as the sweep prints it, such as `tile u8 1080,1920,1 1,1,3` or `flip f32 9,9 axes=1`.
    #[arg(required = true)]
    case: Vec<String>,
    /// How long to keep calling axten. A profile shows these calls under `time-axten`.
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,
}

/// Times the case beside its floor.
pub fn run(workspace: &Workspace, Args { case, seconds }: Args) -> Result<()> {
    let timings = Timing::measure(workspace, &[case.join(" ").parse()?], seconds)?;
    print!("{}", Timing::markdown(&timings));
    Ok(())
}
