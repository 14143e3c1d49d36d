//! The libraries that axten is compared with: installing them, timing them, and keeping their times.

use std::collections::BTreeMap;
use std::iter::zip;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use axten_bench_harness::Case;
use serde::{Deserialize, Serialize};
use xshell::cmd;

use super::machine;
use super::runner::Runner;
use crate::workspace::Workspace;

/// How much a peer's time can differ from one process to the next, with where `malloc` happens to
/// put its output. A peer within this factor of the best is timed again in a new process.
const LUCK: f64 = 2.0;

/// The part of the full time that finds out which peers are within that factor.
const GLANCE: f64 = 0.25;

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

    /// Installs the peers, times each at its best on `cases`, and keeps the result.
    pub fn measure(&mut self, workspace: &Workspace, cases: &[Case], seconds: f64) -> Result<()> {
        install(workspace)?;
        for record in self.0.values_mut() {
            for case in cases {
                record.micros.remove(&case.to_string());
            }
        }
        let mut glances = Vec::new();
        for peer in PEERS {
            let all = Some(machine::threads()).filter(|&all| peer.threaded && all > 1);
            for threads in [1].into_iter().chain(all) {
                glances.push((peer, threads, self.improve(workspace, peer, threads, cases, seconds * GLANCE)?));
            }
        }
        for (peer, threads, times) in glances {
            let contested = zip(cases, times).filter(|&(case, micros)| self.is_near_best(case, micros));
            let contested: Vec<_> = contested.map(|(case, _)| case.clone()).collect();
            if !contested.is_empty() {
                self.improve(workspace, peer, threads, &contested, seconds)?;
            }
        }
        let json = serde_json::to_string_pretty(self)?;
        Ok(workspace.shell()?.write_file(Self::path(workspace), json)?)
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

    /// Times `peer`, keeps the least time seen for each case, and returns the times of this run.
    fn improve(
        &mut self,
        workspace: &Workspace,
        peer: &Peer,
        threads: usize,
        cases: &[Case],
        seconds: f64,
    ) -> Result<Vec<Option<f64>>> {
        eprintln!("timing {} (threads: {threads}, cases: {})", peer.name, cases.len());
        let answer = peer.runner(workspace, threads).run(cases, seconds)?;
        let record = self.0.entry(peer.name.into()).or_default();
        record.version = answer.version;
        for (case, &micros) in zip(cases, &answer.figures) {
            let Some(micros) = micros else { continue };
            let best = record.micros.entry(case.to_string()).or_insert(micros);
            *best = best.min(micros);
        }
        Ok(answer.figures)
    }

    fn is_near_best(&self, case: &Case, micros: Option<f64>) -> bool {
        micros.zip(self.best(case)).is_some_and(|(own, (_, best))| own <= LUCK * best)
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
