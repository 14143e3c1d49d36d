//! `cargo xtask gpu-bundle`: one folder that tests and times axten on a machine with a GPU.

use std::fs;
use std::iter::repeat_with;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use axten_bench_harness::{Case, Catalog, Op, Traffic};
use clap::ValueEnum;
use fastrand::Rng;
use serde::Deserialize;
use serde_json::{Value, json};
use xshell::cmd;

use crate::bench::random::{self, Family};
use crate::workspace::Workspace;

const MAX_BYTES: u64 = 40 << 20;

/// Several times the largest cache of any GPU.
const LARGE_BYTES: usize = 256 << 20;

/// The random cases for each family of ops.
const DRAWS: usize = 10;

/// A case with less output than this measures the cost of a call, and stays as it is.
const TINY_BYTES: usize = 1 << 10;

/// Each program's package, its cargo target, and its place in the bundle.
const PROGRAMS: &[(&str, &str, &str, &str)] = &[
    ("axten", "--test", "cuda", "tests/axten"),
    ("axten-backend-cuda", "--test", "cuda", "tests/backend"),
    ("axten", "--example", "op", "examples/op"),
    ("axten", "--example", "custom_op", "examples/custom_op"),
    ("axten-gpu-benches", "--bin", "time-device", "time-device"),
];

const SCRIPTS: &[(&str, &str)] = &[
    ("benches/gpu/run.py", "run"),
    ("benches/gpu/device_peers.py", "device_peers.py"),
    ("benches/gpu/scoreboard.py", "scoreboard.py"),
    ("benches/peers.py", "peers.py"),
];

/// The arguments of `cargo xtask gpu-bundle`.
#[derive(clap::Args)]
pub struct Args {
    /// The cargo profile. `dev` is quicker to build, and does for `run --rehearse`.
    #[arg(long, default_value = "release")]
    profile: String,
    /// The same seed draws the same random cases.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// A line of cargo's JSON output that tells of a program.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    executable: PathBuf,
}

impl Artifact {
    /// An id ends in `#NAME@VERSION`, or in `/NAME#VERSION` if the folder has the package's name.
    fn is(&self, package: &str, target: &str) -> bool {
        let spellings = [format!("#{package}@"), format!("/{package}#")];
        self.target.name == target && spellings.iter().any(|spelling| self.package_id.contains(spelling))
    }
}

#[derive(Deserialize)]
struct Target {
    name: String,
}

/// Writes the bundle.
pub fn run(workspace: &Workspace, Args { profile, seed }: Args) -> Result<()> {
    let sh = workspace.shell()?;
    let targets = PROGRAMS.iter().flat_map(|&(package, kind, name, _)| ["--package", package, kind, name]);
    let messages = cmd!(sh, "cargo build --profile {profile} --message-format json-render-diagnostics")
        .arg("--features=axten/cuda")
        .args(targets)
        .read()?;
    let built: Vec<Artifact> = messages.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();

    let bundle = workspace.target.join("gpu-bundle");
    sh.remove_path(&bundle)?;
    let mut bytes = 0;
    for &(package, _, name, place) in PROGRAMS {
        let artifact = built.iter().find(|artifact| artifact.is(package, name));
        let (from, to) =
            (&artifact.with_context(|| format!("cargo built no `{name}`"))?.executable, bundle.join(place));
        sh.create_dir(to.parent().unwrap_or(&bundle))?;
        cmd!(sh, "strip -o {to} {from}").quiet().run()?;
        bytes += fs::metadata(to)?.len();
    }
    for (from, place) in SCRIPTS {
        bytes += fs::copy(workspace.root.join(from), bundle.join(place))?;
    }
    let declared = Catalog::load()?.timed().map(entry).collect::<Result<_>>()?;
    for (name, entries) in [("cases.json", declared), ("sweep.json", drawn(seed))] {
        let text = serde_json::to_string(&entries)?;
        bytes += text.len() as u64;
        sh.write_file(bundle.join(name), text)?;
    }

    let mib = bytes as f64 / f64::from(1 << 20);
    ensure!(bytes < MAX_BYTES, "the bundle has {mib:.1} MiB, and may have {}", MAX_BYTES >> 20);
    println!("{} has {mib:.1} MiB. Copy it to a machine with a GPU, and start its `run`.", bundle.display());
    Ok(())
}

/// What `run` needs to know of a case.
fn entry(declared: &Case) -> Result<Value> {
    // A product would be another kind of case with more rows, and memory is not its only limit.
    let stays = declared.traffic().bytes() < TINY_BYTES || matches!(declared.op, Op::Matmul { .. });
    let case = if stays { declared.clone() } else { enlarged(declared)? };
    let floor = match case.traffic() {
        _ if stays => Value::Null,
        Traffic::Write(bytes) => json!({ "op": "fill", "bytes": bytes }),
        // A copy moves each of its bytes twice.
        Traffic::Read(bytes) => json!({ "op": "copy", "bytes": bytes / 2 }),
        Traffic::Copy { read, written } => json!({ "op": "copy", "bytes": read.midpoint(written) }),
    };
    Ok(json!({ "case": case, "miniature": miniature(declared), "floor": floor }))
}

/// Random cases of each family, with the bytes that they must read and write.
fn drawn(seed: u64) -> Vec<Value> {
    let (mut rng, mut entries) = (Rng::with_seed(seed), Vec::new());
    for &family in Family::value_variants() {
        for case in repeat_with(|| random::case(family, LARGE_BYTES / 2..=LARGE_BYTES, &mut rng)).take(DRAWS) {
            let (read, written) = case.traffic().read_and_written();
            entries.push(json!({ "text": case.to_string(), "case": case, "bytes": read + written }));
        }
    }
    entries
}

/// The bytes of the output, or of the input if the op only reads.
fn size(case: &Case) -> usize {
    if let Traffic::Read(bytes) = case.traffic() { bytes } else { case.output_size() }
}

/// Grows the outermost axis of the output, which leaves the inner runs as they were declared.
fn enlarged(declared: &Case) -> Result<Case> {
    let mut case = declared.clone();
    while size(&case) < LARGE_BYTES {
        let before = size(&case);
        let count = match &mut case.op {
            Op::Tile { repeats } | Op::TileGrad { repeats } if repeats[0] > 1 => &mut repeats[0],
            Op::IndexSelect(by) | Op::Gather(by) if by.axis == 0 => &mut by.indices,
            _ => &mut case.shape[0],
        };
        *count *= LARGE_BYTES.div_ceil(before);
        ensure!(size(&case) > before, "`{declared}` does not grow with its first axis");
    }
    Ok(case)
}

/// The same call on a few elements.
fn miniature(declared: &Case) -> Case {
    let mut case = declared.clone();
    case.shape.iter_mut().for_each(|extent| *extent = (*extent).min(3));
    match &mut case.op {
        Op::Tile { repeats } | Op::TileGrad { repeats } => {
            repeats.iter_mut().for_each(|count| *count = (*count).min(2))
        }
        Op::IndexSelect(by) | Op::Gather(by) | Op::IndexCopy(by) | Op::Scatter(by) => by.indices = case.shape[by.axis],
        _ => {}
    }
    case
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_declared_case_grows_to_between_once_and_twice_the_size() {
        for declared in Catalog::load().unwrap().timed().filter(|case| size(case) < LARGE_BYTES) {
            let case = enlarged(declared).unwrap();
            assert!((LARGE_BYTES..2 * LARGE_BYTES).contains(&size(&case)), "{case}");
            assert_eq!(case.output_shape().len(), declared.output_shape().len());
        }
    }
}
