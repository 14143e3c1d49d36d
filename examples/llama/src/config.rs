//! A model's `config.json`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

/// The sizes of a Llama model, under the names that transformers gives them.
#[derive(Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    #[serde(flatten)]
    rest: Value,
}

/// Settings that are implemented for one value only, which is also what they mean when absent.
const FIXED: [(&str, &str); 6] = [
    ("/model_type", "\"llama\""),
    ("/hidden_act", "\"silu\""),
    ("/attention_bias", "false"),
    ("/mlp_bias", "false"),
    ("/rope_scaling", "null"),
    ("/rope_parameters/rope_type", "\"default\""),
];

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?)
            .with_context(|| format!("cannot use {}", path.display()))
    }

    fn parse(json: &[u8]) -> Result<Self> {
        let json: Value = serde_json::from_slice(json)?;
        for (name, only) in FIXED {
            let given = json.pointer(name).map_or(only.into(), Value::to_string);
            ensure!(given == only, "`{}` is {given}, but only {only} is supported", &name[1..]);
        }
        let config: Self = serde_json::from_value(json)?;
        let (heads, kv_heads) = (config.num_attention_heads, config.kv_heads());
        ensure!(heads > 0 && heads.is_multiple_of(kv_heads), "{heads} heads cannot share {kv_heads} key-value heads");
        ensure!(config.num_hidden_layers > 0, "the model has no layers");
        let width = config.head_width();
        ensure!(width > 0 && width.is_multiple_of(2), "a head's width must be even and not 0, but it is {width}");
        Ok(config)
    }

    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub fn rope_theta(&self) -> f32 {
        self.rest["rope_theta"].as_f64().or(self.rest["rope_parameters"]["rope_theta"].as_f64()).unwrap_or(1e4) as f32
    }

    pub fn ends_text(&self, token: u32) -> bool {
        let ends = &self.rest["eos_token_id"];
        *ends == token || ends.as_array().is_some_and(|ends| ends.contains(&token.into()))
    }
}
