//! `cargo xtask llama`: the language model's tokens against transformers', and its speed beside PyTorch and candle.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xshell::cmd;

use super::markdown::{figure, table};
use super::{machine, peers};
use crate::workspace::Workspace;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// The bytes that the model's cache has for each position: layers, keys and values, heads, width and `f32`.
const CACHE_BYTES: usize = 30 * 2 * 3 * 64 * 4;

const PROMPTS: [&str; 5] = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "<|im_start|>user\nWhy is the sky blue?<|im_end|>\n<|im_start|>assistant\n",
    "日本の首都は",
    "Once upon a time, in a village at the foot of a tall mountain, there lived an old clockmaker who",
];

/// The tokens that each run adds.
const TOKENS: usize = 32;

/// The lengths of the timed prompts. With the new tokens, the last fills 4,096 positions.
const LENGTHS: [usize; 3] = [8, 256, 4096 - TOKENS];

/// How often each is timed, for a median. The shorter take a second or less, in which one run is mostly luck.
const REPEATS: [usize; 3] = [3, 3, 1];

/// The arguments of `cargo xtask llama`.
#[derive(clap::Args)]
pub struct Args {
    /// Only checks the tokens.
    #[arg(long)]
    check: bool,
    /// The float types that the peers are timed in.
    #[arg(long, value_delimiter = ',', default_value = "f32,bf16,f16")]
    dtypes: Vec<String>,
}

/// What a program printed, and the most memory that it had while it did.
struct Run {
    tokens: Vec<u32>,
    /// Prefill and decoding for each prompt, in tokens a second.
    speeds: Vec<[f64; 2]>,
    peak_bytes: Option<f64>,
}

impl Run {
    fn of(command: &mut Command) -> Result<Self> {
        let program = command.get_program().to_owned();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (mut tokens, mut peak_bytes) = (Vec::new(), None);
        for line in BufReader::new(child.stdout.take().context("no pipe")?).lines() {
            tokens.push(line?.parse()?);
            peak_bytes = peak_memory(child.id()).or(peak_bytes);
        }
        let output = child.wait_with_output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{program:?} failed ({}):\n{log}", output.status);
        let speeds = log.lines().filter_map(|line| line.strip_prefix("prefill_tok_s=")?.split_once(" decode_tok_s="));
        let speeds = speeds.map(|(prefill, decode)| Ok([prefill.parse()?, decode.parse()?])).collect::<Result<_>>()?;
        Ok(Self { tokens, speeds, peak_bytes })
    }
}

/// Only Linux says.
fn peak_memory(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0)
}

/// A prompt of `len` tokens: each of these words is one.
fn prompt_of(len: usize) -> String {
    [" the", " cat", " sat", " on", " a", " mat", " and", " then"].into_iter().cycle().take(len).collect()
}

/// Compares the tokens, and prints the speeds.
pub fn run(workspace: &Workspace, Args { check, dtypes }: Args) -> Result<()> {
    let (sh, python) = (workspace.shell()?, peers::install_python(workspace)?);
    sh.set_var("RUSTFLAGS", "");
    cmd!(sh, "cargo build --quiet --release --package llama").run()?;
    let fetch = format!(
        "from huggingface_hub import snapshot_download as get; print(get('{MODEL}', allow_patterns=['config.json', 'tokenizer*.json', 'model.safetensors']))"
    );
    let folder = PathBuf::from(cmd!(sh, "{python} -c {fetch}").read()?);

    let axten = |prompt: &str| {
        let mut command = Command::new(workspace.target.join("release/llama"));
        command.arg("--model").arg(&folder).args(["--ids", "--ignore-eos", "--tokens", &TOKENS.to_string()]);
        Run::of(command.args(["--prompt", prompt]))
    };
    let peer = |name: &str, dtype: &str, jobs: &[(usize, String)]| {
        let mut command =
            Command::new(if name == "candle" { peers::rust_runner(workspace, "llama") } else { python.clone() });
        command.args((name != "candle").then(|| workspace.root.join("benches/llama.py")));
        peers::give_its_best(&mut command, machine::threads());
        command.env("HF_HUB_DISABLE_PROGRESS_BARS", "1").arg(&folder).args([dtype, &TOKENS.to_string()]);
        Run::of(command.args(jobs.iter().flat_map(|(cached, prompt)| [cached.to_string(), prompt.clone()])))
    };

    // The last prompt takes more than one pass.
    let mut prompts = PROMPTS.map(|prompt| (0, prompt.to_owned())).to_vec();
    prompts.push((0, PROMPTS.join("\n").repeat(6)));
    let expected = peer("PyTorch", "f32", &prompts)?.tokens;
    ensure!(expected.len() == prompts.len() * TOKENS, "transformers gave {} tokens", expected.len());
    for ((_, prompt), expected) in prompts.iter().zip(expected.chunks(TOKENS)) {
        let tokens = axten(prompt)?.tokens;
        ensure!(tokens == expected, "after {prompt:?} axten gives\n{tokens:?}, but transformers gives\n{expected:?}");
    }
    println!("The first {TOKENS} tokens equal those of transformers in f32, on {} prompts.", prompts.len());
    if check {
        return Ok(());
    }

    peers::build_rust_runner(workspace, "llama")?;
    ensure!(peer("candle", "f32", &prompts[..1])?.tokens == expected[..TOKENS], "candle's tokens differ");
    let [short, medium, long] = LENGTHS;
    // The runs take turns, so that those of one prompt are further apart in time.
    let order: Vec<_> =
        (0..REPEATS[0]).flat_map(|turn| (0..LENGTHS.len()).filter(move |&job| turn < REPEATS[job])).collect();
    let row = |name: String, speeds: &[[f64; 2]]| {
        let median = |(job, phase): (usize, usize)| {
            let mut own: Vec<_> =
                order.iter().zip(speeds).filter(|(of, _)| **of == job).map(|(_, run)| run[phase]).collect();
            own.sort_by(f64::total_cmp);
            figure(own[own.len() / 2])
        };
        [name].into_iter().chain([(0, 1), (1, 1), (2, 1), (1, 0)].map(median)).collect()
    };
    let runs = order.iter().map(|&job| axten(&prompt_of(LENGTHS[job]))).collect::<Result<Vec<_>>>()?;
    let mut rows = vec![row("axten".into(), &runs.iter().flat_map(|run| run.speeds.clone()).collect::<Vec<_>>())];
    let jobs = [(0, prompt_of(short)), (0, prompt_of(medium)), (long - 1, prompt_of(1))];
    let jobs: Vec<_> = order.iter().map(|&job| jobs[job].clone()).collect();
    for name in ["PyTorch", "candle"] {
        for dtype in &dtypes {
            rows.push(row(format!("{name}, {dtype}"), &peer(name, dtype, &jobs)?.speeds));
        }
    }
    let [after_short, after_medium, after_long] = LENGTHS.map(|len| format!("decoding after {len}"));
    let figures: [&str; 4] = [&after_short, &after_medium, &after_long, &format!("prompt of {medium}")];
    println!("\n{}", table(&["tokens a second"], &figures, rows.into_iter()));

    let weights = fs::metadata(folder.join("model.safetensors"))?.len() as f64;
    let memory = LENGTHS.iter().zip(&runs).filter_map(|(len, run)| {
        let (needed, peak) = (weights + ((len + TOKENS) * CACHE_BYTES) as f64, run.peak_bytes?);
        Some(
            [(len + TOKENS).to_string()]
                .into_iter()
                .chain([needed / 1e6, peak / 1e6, peak / needed].map(figure))
                .collect(),
        )
    });
    println!("{}", table(&["positions"], &["weights + cache, MB", "peak resident, MB", "ratio"], memory));
    println!("Measured on {}.", machine::describe()?);
    Ok(())
}
