//! The program, on a tiny model that each test writes. `cargo xtask llama` checks it on a real one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Output};
use std::{fs, thread};

use anyhow::Result;
use axten::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The last three are the bytes of `語`.
const VOCABULARY: [&str; 8] = ["a", "b", "c", "d", "<end>", "<0xE8>", "<0xAA>", "<0x9E>"];

fn config() -> Value {
    json!({
        "model_type": "llama", "vocab_size": 8, "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2,
        "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4, "max_position_embeddings": 300,
        "rms_norm_eps": 1e-5, "eos_token_id": [4],
    })
}

/// Layers add noise of this size. With none, each token is followed by the next of [`VOCABULARY`].
fn model(noise: f32) -> Result<TempDir> {
    let (folder, mut rng) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let identity = Tensor::from_vec((0..64).map(|at| f32::from(at % 9 == 0)).collect(), [8, 8])?;
    let mut weights = vec![
        ("lm_head.weight".to_owned(), identity.roll([1], [0])?),
        ("model.embed_tokens.weight".to_owned(), identity),
        ("model.norm.weight".to_owned(), Tensor::ones([8], DType::F32)?),
    ];
    for layer in 0..2 {
        let parts: [(_, &[usize]); 9] = [
            ("input_layernorm", &[8]),
            ("post_attention_layernorm", &[8]),
            ("self_attn.q_proj", &[16, 8]),
            ("self_attn.k_proj", &[8, 8]),
            ("self_attn.v_proj", &[8, 8]),
            ("self_attn.o_proj", &[8, 16]),
            ("mlp.gate_proj", &[12, 8]),
            ("mlp.up_proj", &[12, 8]),
            ("mlp.down_proj", &[8, 12]),
        ];
        for (part, shape) in parts {
            let values = (0..shape.iter().product()).map(|_: usize| (rng.f32() - 0.5) * noise).collect();
            weights.push((format!("model.layers.{layer}.{part}.weight"), Tensor::from_vec(values, shape)?));
        }
    }
    let weights = weights.into_iter().map(|(name, weight)| Ok((name, weight.to_dtype(DType::BF16)?)));
    axten::safetensors::save(folder.path().join("model.safetensors"), weights.collect::<Result<Vec<_>>>()?)?;

    let vocab: serde_json::Map<_, _> = VOCABULARY.iter().zip(0..).map(|(&text, id)| (text.into(), json!(id))).collect();
    let tokenizer = json!({
        "model": { "type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": true },
        "decoder": { "type": "ByteFallback" },
    });
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string())?;
    fs::write(folder.path().join("config.json"), config().to_string())?;
    Ok(folder)
}

fn llama(model: impl AsRef<Path>, prompt: &str, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    command.arg("--model").arg(model.as_ref()).args(["--prompt", prompt]).args(flags.split_whitespace());
    command
}

fn text(command: &mut Command) -> Result<String> {
    let Output { status, stdout, stderr } = command.output()?;
    let log = String::from_utf8(stderr)?;
    assert!(status.success(), "{log}");
    let speeds = log.lines().last().and_then(|line| line.strip_prefix("prefill_tok_s=")?.split_once(" decode_tok_s="));
    let (prefill, decode) = speeds.expect(&log);
    assert!(prefill.parse::<f64>()?.is_finite() && decode.parse::<f64>()?.is_finite(), "{log}");
    Ok(String::from_utf8(stdout)?)
}

fn assert_fails(command: &mut Command, mention: &str) -> Result<()> {
    let Output { status, stdout, stderr } = command.output()?;
    let log = String::from_utf8(stderr)?;
    assert!(status.code() == Some(1) && stdout.is_empty() && log.contains(mention), "expected {mention:?}: {log}");
    Ok(())
}

#[test]
fn it_stops_at_the_end_of_the_text_and_joins_split_characters() -> Result<()> {
    let model = model(0.0)?;
    for (prompt, flags, expected) in [
        ("a", "--tokens 9", "bcd\n"),
        ("a", "--tokens 0", "\n"),
        ("a", "--tokens 2 --ids", "1\n2\n"),
        ("c", "--tokens 6 --ignore-eos", "d<end>語a\n"),
        ("c", "--tokens 3 --ignore-eos", "d<end>\u{fffd}\n"),
        ("語", "--tokens 2", "ab\n"),
    ] {
        assert_eq!(text(&mut llama(&model, prompt, flags))?, expected, "{prompt} {flags}");
    }
    Ok(())
}

#[test]
fn cuda_gives_the_tokens_of_the_cpu() -> Result<()> {
    if let Err(error) = "cuda:0".parse::<Device>() {
        assert!(std::env::var_os("AXTEN_REQUIRE_CUDA").is_none(), "{error}");
        return Ok(writeln!(std::io::stderr(), "skipped: {error}")?);
    }
    let (model, prompt, flags) = (model(3.0)?, "abcadbbcdaab", "--tokens 12 --ignore-eos --ids");
    let expected = text(&mut llama(&model, prompt, flags))?;
    assert!(expected.lines().collect::<std::collections::BTreeSet<_>>().len() > 2, "too dull a test: {expected}");
    assert_eq!(text(llama(&model, prompt, flags).args(["--device", "cuda:0"]))?, expected);
    Ok(())
}

#[test]
fn bad_input_is_a_clear_error() -> Result<()> {
    let model = model(0.0)?;
    assert_fails(&mut llama(&model, "", ""), "the prompt is empty")?;
    assert_fails(&mut llama(&model, "ab", "--tokens 299"), "only 300 positions")?;
    assert_fails(&mut llama(&model, "a", "--device abacus"), "abacus")?;
    assert_fails(&mut llama(model.path().join("absent"), "a", ""), "neither a folder nor a name")?;
    for (name, value, mention) in [
        ("model_type", json!("gpt2"), "`model_type` is \"gpt2\""),
        ("rope_scaling", json!({ "factor": 8 }), "`rope_scaling`"),
        ("num_key_value_heads", json!(3), "4 heads cannot share 3"),
        ("intermediate_size", json!(13), "is bf16 [12, 8], but the config needs [13, 8]"),
        ("num_hidden_layers", json!(3), "model.layers.2"),
    ] {
        let mut config = config();
        config[name] = value;
        fs::write(model.path().join("config.json"), config.to_string())?;
        assert_fails(&mut llama(&model, "a", ""), mention)?;
    }
    fs::write(model.path().join("config.json"), config().to_string())?;
    for file in ["model.safetensors", "tokenizer.json", "config.json"] {
        fs::write(model.path().join(file), "{")?;
        assert_fails(&mut llama(&model, "a", ""), file)?;
    }
    Ok(())
}

#[test]
fn a_model_is_fetched_once_and_never_kept_in_part() -> Result<()> {
    let (model, cache, listener) = (model(0.0)?, tempfile::tempdir()?, TcpListener::bind("127.0.0.1:0")?);
    let mut command = llama("owner/tiny", "a", "");
    command.env("HF_ENDPOINT", format!("http://{}", listener.local_addr()?)).env("XDG_CACHE_HOME", cache.path());
    command.env("NO_PROXY", "127.0.0.1");
    let hub = thread::spawn(move || {
        for (file, missing) in
            [("config.json", 0), ("tokenizer.json", 0), ("model.safetensors", 9), ("model.safetensors", 0)]
        {
            let (mut stream, bytes) = (listener.accept()?.0, fs::read(model.path().join(file))?);
            let request: Vec<_> =
                BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty())).collect();
            assert_eq!(request[0], format!("GET /owner/tiny/resolve/main/{file} HTTP/1.1"));
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", bytes.len())?;
            stream.write_all(&bytes[..bytes.len() - missing])?;
        }
        anyhow::Ok(())
    });
    assert_fails(&mut command, "model.safetensors failed")?;
    assert_eq!(fs::read_dir(cache.path().join("axten/models/owner/tiny"))?.count(), 2);
    assert_eq!(text(&mut command)?, "bcd\n");
    hub.join().expect("the hub got the requests that it expected")?;
    assert_eq!(text(&mut command)?, "bcd\n");
    Ok(())
}
