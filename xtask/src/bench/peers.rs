//! The libraries that axten is compared with: installing them, timing them, and keeping their times.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use axten_bench_harness::Case;
use serde::{Deserialize, Serialize};
use xshell::cmd;

use super::machine;
use super::runner::{Process, Runner};
use crate::workspace::Workspace;

/// How much a peer's time can differ from one glance to the next, with the state of the machine and with where
/// `malloc` happens to put its output. A peer within this factor of the best is a [`Rival`].
const LUCK: f64 = 2.0;

/// The time for each case that finds out which peers are within that factor.
const GLANCE_SECONDS: f64 = 0.05;

/// The programs in `benches/peers`. The first times each Rust peer that has none of its own.
const RUST_RUNNERS: [&str; 2] = ["libraries", "strided-perm"];

/// The language that a peer is called from.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    /// It is timed by `benches/peers.py`.
    Python,
    /// It is timed by the crate in `benches/peers`.
    Rust,
}

/// A library that axten is compared with.
pub struct Peer {
    /// Its name in reports.
    pub name: &'static str,
    /// The language that it is called from.
    pub language: Language,
    /// The name by which its runner knows it.
    package: &'static str,
    /// Whether it has threads, and so is timed both on one and on all.
    threaded: bool,
}

/// Every peer.
pub const PEERS: &[Peer] = &[
    Peer { name: "NumPy", language: Language::Python, package: "numpy", threaded: false },
    Peer { name: "PyTorch", language: Language::Python, package: "torch", threaded: true },
    Peer { name: "Paddle", language: Language::Python, package: "paddlepaddle", threaded: true },
    Peer { name: "ONNX Runtime", language: Language::Python, package: "onnxruntime", threaded: true },
    Peer { name: "candle", language: Language::Rust, package: "candle-core", threaded: true },
    Peer { name: "ndarray", language: Language::Rust, package: "ndarray", threaded: false },
    Peer { name: "rten", language: Language::Rust, package: "rten", threaded: true },
    Peer { name: "strided-perm", language: Language::Rust, package: "strided-perm", threaded: true },
];

impl Peer {
    fn runner(&self, workspace: &Workspace, threads: usize) -> Runner {
        let mut command;
        match self.language {
            Language::Python => {
                command = Command::new(directory(workspace).join("venv/bin/python"));
                command.arg(workspace.root.join("benches/peers.py")).args([self.package, &threads.to_string()]);
            }
            Language::Rust => {
                let own = RUST_RUNNERS.into_iter().find(|&runner| runner == self.package);
                command = Command::new(rust_runner(workspace, own.unwrap_or(RUST_RUNNERS[0])));
                command.arg(self.package);
            }
        }
        give_its_best(&mut command, threads);
        Runner(command)
    }
}

/// Sets the environment in which a peer is fastest on that many threads.
pub fn give_its_best(command: &mut Command, threads: usize) {
    command
        .envs(["OMP_NUM_THREADS", "RAYON_NUM_THREADS"].map(|name| (name, threads.to_string())))
        // Unbound, two of PyTorch's threads can share a core, and a call takes far longer.
        .env("OMP_PROC_BIND", "true")
        // PyTorch's own switch for huge pages, without which page faults dominate its large outputs.
        .env("THP_MEM_ALLOC_ENABLE", "1")
        // glibc keeps what is freed, which gives every peer a pool. Without this, whether each
        // output is faulted in afresh is luck, and worth up to fifteen times PyTorch's time.
        .env("MALLOC_MMAP_MAX_", "0")
        .env("MALLOC_TRIM_THRESHOLD_", u32::MAX.to_string())
        .env("PYTHONWARNINGS", "ignore:No ccache found")
        .env_remove("OPENBLAS_CORETYPE")
        .env_remove("OPENBLAS_L2_SIZE");
}

/// A peer on some number of threads, and the cases on which it may be the best.
pub struct Rival {
    peer: &'static Peer,
    cases: Vec<Case>,
    runner: Runner,
    process: Option<Process>,
}

/// What was last measured of one peer.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: String,
    /// By the case's whole description, so that an edited case never meets its old time.
    micros: BTreeMap<String, f64>,
}

/// The peers' times, which are kept between runs so that axten can be timed alone.
#[derive(Default, Serialize, Deserialize)]
pub struct PeerTimes(BTreeMap<String, Record>);

impl PeerTimes {
    /// Reads what earlier runs have kept, if anything.
    pub fn load(workspace: &Workspace) -> Result<Self> {
        let path = Self::path(workspace);
        if !path.exists() {
            return Ok(Self::default());
        }
        Ok(serde_json::from_str(&workspace.shell()?.read_file(path)?)?)
    }

    /// Installs the peers and glances at each on `cases`. Returns those that are near the best somewhere, whose times
    /// there are left to [`Self::take_turns`].
    pub fn find_rivals(&mut self, workspace: &Workspace, cases: &[Case]) -> Result<Vec<Rival>> {
        install(workspace)?;
        let mut glances = Vec::new();
        for peer in PEERS {
            let record = self.0.entry(peer.name.into()).or_default();
            cases.iter().for_each(|case| _ = record.micros.remove(&case.to_string()));
            let all = Some(machine::threads()).filter(|&all| peer.threaded && all > 1);
            for threads in [1].into_iter().chain(all) {
                eprintln!("glancing at {} (threads: {threads})", peer.name);
                let mut runner = peer.runner(workspace, threads);
                let mut process = runner.start()?;
                let times: Vec<_> =
                    cases.iter().map(|case| process.measure(case, GLANCE_SECONDS)).collect::<Result<_>>()?;
                record.version.clone_from(&process.version);
                glances.push((Rival { peer, cases: Vec::new(), runner, process: None }, times));
            }
        }
        for (nth, case) in cases.iter().enumerate() {
            let best = glances.iter().filter_map(|(_, times)| times[nth]).fold(f64::INFINITY, f64::min);
            for (rival, times) in &mut glances {
                match times[nth] {
                    Some(micros) if micros <= LUCK * best => rival.cases.push(case.clone()),
                    micros => self.improve(rival.peer, case, micros),
                }
            }
        }
        Ok(glances.into_iter().map(|(rival, _)| rival).collect())
    }

    /// Gives `seconds` to each of `rivals` that may be the best on `case`.
    pub fn take_turns(&mut self, rivals: &mut [Rival], case: &Case, seconds: f64) -> Result<()> {
        for Rival { peer, runner, process, .. } in rivals.iter_mut().filter(|rival| rival.cases.contains(case)) {
            let process = match process {
                Some(process) => process,
                None => process.insert(runner.start()?),
            };
            self.improve(peer, case, process.take_turn(case, seconds)?);
        }
        Ok(())
    }

    /// Keeps the times for later runs.
    pub fn save(&self, workspace: &Workspace) -> Result<()> {
        Ok(workspace.shell()?.write_file(Self::path(workspace), serde_json::to_string_pretty(self)?)?)
    }

    /// The time of `peer` on `case` in microseconds, if it has been measured.
    pub fn get(&self, peer: &Peer, case: &Case) -> Option<f64> {
        self.0.get(peer.name)?.micros.get(&case.to_string()).copied()
    }

    /// The fastest peer on `case`, and its time.
    pub fn best(&self, case: &Case) -> Option<(&'static Peer, f64)> {
        let times = PEERS.iter().filter_map(|peer| Some((peer, self.get(peer, case)?)));
        times.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The name and version of each peer that has been measured.
    pub fn versions(&self) -> Vec<String> {
        let version = |peer: &Peer| Some(format!("{} {}", peer.name, self.0.get(peer.name)?.version));
        PEERS.iter().filter_map(version).collect()
    }

    /// Keeps the least time that `peer` has taken on `case`.
    fn improve(&mut self, peer: &Peer, case: &Case, micros: Option<f64>) {
        let Some(micros) = micros else { return };
        let best = self.0.entry(peer.name.into()).or_default().micros.entry(case.to_string()).or_insert(micros);
        *best = best.min(micros);
    }

    fn path(workspace: &Workspace) -> PathBuf {
        directory(workspace).join("times.json")
    }
}

fn directory(workspace: &Workspace) -> PathBuf {
    workspace.target.join("peers")
}

fn install(workspace: &Workspace) -> Result<()> {
    install_python(workspace)?;
    RUST_RUNNERS.into_iter().try_for_each(|runner| build_rust_runner(workspace, runner))
}

/// Installs the Python peers, and gives their interpreter.
pub fn install_python(workspace: &Workspace) -> Result<PathBuf> {
    let sh = workspace.shell()?;
    let venv = directory(workspace).join("venv");
    if !venv.join("bin/pip").exists() {
        cmd!(sh, "python3 -m venv {venv}").run()?;
    }
    cmd!(sh, "{venv}/bin/pip install --quiet --requirement benches/requirements.txt").run()?;
    Ok(venv.join("bin/python"))
}

/// Builds one of the programs in `benches/peers`, for this very processor.
pub fn build_rust_runner(workspace: &Workspace, runner: &str) -> Result<()> {
    let sh = workspace.shell()?;
    sh.set_var("CARGO_TARGET_DIR", directory(workspace).join("rust"));
    sh.set_var("RUSTFLAGS", "-C target-cpu=native");
    Ok(cmd!(sh, "cargo build --release --manifest-path benches/peers/Cargo.toml --features {runner} --bin {runner}")
        .run()?)
}

/// Where that program then is.
pub fn rust_runner(workspace: &Workspace, runner: &str) -> PathBuf {
    directory(workspace).join("rust/release").join(runner)
}
