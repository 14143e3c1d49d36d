//! Continues a prompt with a Llama language model, on axten. The manual is `docs/llama.md`.

mod config;
mod hub;
mod model;
mod ops;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use axten::Device;
use clap::Parser;
use tokenizers::Tokenizer;

use crate::config::Config;
use crate::model::Llama;

/// Continues a prompt greedily. The last line on standard error gives the speed.
#[derive(Parser)]
struct Args {
    /// The text to continue, as it is: no chat template is added.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add.
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: usize,
    /// A name on the Hugging Face hub, or a folder with config.json, tokenizer.json and safetensors weights.
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// Where to run, such as cuda:0.
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Go on past the token that ends a text.
    #[arg(long)]
    ignore_eos: bool,
    /// Print each token's number on a line, in place of its text.
    #[arg(long)]
    ids: bool,
}

fn run(args: &Args) -> Result<()> {
    ensure!(!args.prompt.is_empty(), "the prompt is empty; give some text to continue");
    let device: Device = args.device.parse()?;
    let folder = hub::folder(&args.model)?;
    let config = Config::load(&folder.join("config.json"))?;
    let path = folder.join("tokenizer.json");
    let mut tokenizer =
        Tokenizer::from_file(&path).map_err(Error::msg).with_context(|| format!("cannot use {}", path.display()))?;
    // A tokenizer's file may ask for either, and would then change the prompt without a word.
    tokenizer.with_padding(None).with_truncation(None).map_err(Error::msg)?;
    let prompt = tokenizer.encode_fast(args.prompt.as_str(), true).map_err(Error::msg)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the tokenizer finds no token in the prompt");
    let (positions, most) = (prompt.len().saturating_add(args.tokens), config.max_position_embeddings);
    ensure!(
        positions <= most,
        "the prompt has {} tokens and {} are to follow, but the model has only {most} positions",
        prompt.len(),
        args.tokens
    );

    // One pass brings the mapped weights into memory and compiles any CUDA kernels, which is part of loading.
    let mut model = Llama::load(&folder, &config, positions, &device)?;
    model.next(&prompt[..1])?;
    model.seen = 0;

    let start = Instant::now();
    let mut token = model.next(&prompt)?;
    let prefill = prompt.len() as f64 / start.elapsed().as_secs_f64();

    let mut text = Text { tokenizer: &tokenizer, tokens: prompt.clone(), given: prompt.len() };
    let (start, mut out) = (Instant::now(), io::stdout());
    for left in (0..args.tokens).rev() {
        if config.ends_text(token) && !args.ignore_eos {
            break;
        }
        out.write_all(if args.ids { format!("{token}\n") } else { text.push(token)? }.as_bytes())?;
        out.flush()?;
        if left > 0 {
            token = model.next(&[token])?;
        }
    }
    let decode = (model.seen - prompt.len()) as f64 / start.elapsed().as_secs_f64().max(f64::MIN_POSITIVE);
    if !args.ids {
        writeln!(out, "{}", text.pending()?)?;
    }
    eprintln!("prefill_tok_s={prefill:.1} decode_tok_s={decode:.1}");
    Ok(())
}

/// Turns tokens into text as they come, holding back a character until its last byte is there.
struct Text<'a> {
    tokenizer: &'a Tokenizer,
    /// Those of the last piece that was given out, on which the next one's spacing may depend, and the newer ones.
    tokens: Vec<u32>,
    given: usize,
}

impl Text<'_> {
    fn push(&mut self, token: u32) -> Result<String> {
        self.tokens.push(token);
        let pending = self.pending()?;
        if pending.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.tokens.drain(..self.given);
        self.given = self.tokens.len();
        Ok(pending)
    }

    fn pending(&self) -> Result<String> {
        let decode = |tokens| self.tokenizer.decode(tokens, false).map_err(Error::msg);
        Ok(decode(&self.tokens)?.chars().skip(decode(&self.tokens[..self.given])?.chars().count()).collect())
    }
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the text has had enough, as `head` does.
        Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
