//! Times a Llama model on candle: it takes and prints what `benches/llama.py` does.
//!
//! Unlike the model in `candle-transformers`, it neither grows its cache by copying nor repeats it for
//! grouped queries.

use std::collections::HashMap;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Error, Result, bail};
use candle_core::{D, DType, Device, Tensor};
use candle_nn::kv_cache::KvCache;
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;

/// The most tokens in one pass.
const CHUNK: usize = 256;

struct Llama {
    weights: HashMap<String, Tensor>,
    caches: Vec<KvCache>,
    heads: usize,
    kv_heads: usize,
    eps: f32,
    cos: Tensor,
    sin: Tensor,
}

impl Llama {
    fn load(folder: &Path, dtype: DType, positions: usize) -> Result<Self> {
        let config: serde_json::Value = serde_json::from_slice(&std::fs::read(folder.join("config.json"))?)?;
        let number = |name: &str| config[name].as_f64().with_context(|| format!("the config has no `{name}`"));
        let mut weights = candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
        for weight in weights.values_mut() {
            *weight = weight.to_dtype(dtype)?;
        }
        let (heads, theta) = (number("num_attention_heads")? as usize, number("rope_theta")? as f32);
        let half = number("hidden_size")? as usize / heads / 2;
        let angles = (0..positions * half).map(|at| (at / half) as f32 / theta.powf((at % half) as f32 / half as f32));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((positions, half))?;
        Ok(Self {
            weights,
            caches: (0..number("num_hidden_layers")? as usize).map(|_| KvCache::new(1, positions)).collect(),
            heads,
            kv_heads: number("num_key_value_heads")? as usize,
            eps: number("rms_norm_eps")? as f32,
            cos: angles.cos()?.to_dtype(dtype)?,
            sin: angles.sin()?.to_dtype(dtype)?,
        })
    }

    fn next(&mut self, tokens: &[u32]) -> Result<u32> {
        let (len, start, embedding) =
            (tokens.len(), self.caches[0].current_seq_len(), &self.weights["model.embed_tokens.weight"]);
        let mut x = embedding.index_select(&Tensor::new(tokens, &Device::Cpu)?, 0)?;
        let (cos, sin, end) = (self.cos.narrow(0, start, len)?, self.sin.narrow(0, start, len)?, start + len);
        let mask = (0..len * end).map(|at| if at % end > start + at / end { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter(mask, &Device::Cpu)?.reshape((len, end))?.to_dtype(x.dtype())?;
        for (layer, cache) in self.caches.iter_mut().enumerate() {
            let weight = |name: &str| &self.weights[&format!("model.layers.{layer}.{name}.weight")];
            let linear = |x: &Tensor, name: &str| x.matmul(&weight(name).t()?);
            let h = rms_norm(&x, weight("input_layernorm"), self.eps)?;
            let heads = |name, count| linear(&h, name)?.reshape((1, len, count, ()))?.transpose(1, 2)?.contiguous();
            let q = rope(&heads("self_attn.q_proj", self.heads)?, &cos, &sin)?;
            let k = rope(&heads("self_attn.k_proj", self.kv_heads)?, &cos, &sin)?;
            let (k, v) = cache.append(&k.squeeze(0)?, &heads("self_attn.v_proj", self.kv_heads)?.squeeze(0)?)?;
            let width = q.dim(D::Minus1)?;
            let mut scores = (q.reshape((self.kv_heads, (), width))? / (width as f64).sqrt())?.matmul(&k.t()?)?;
            if len > 1 {
                scores = scores.reshape((self.heads, len, end))?.broadcast_add(&mask)?.reshape(scores.shape())?;
            }
            let mixed = softmax_last_dim(&scores)?.matmul(&v)?.reshape((self.heads, len, width))?;
            x = (linear(&mixed.transpose(0, 1)?.reshape((len, ()))?, "self_attn.o_proj")? + x)?;
            let h = rms_norm(&x, weight("post_attention_layernorm"), self.eps)?;
            x = (linear(&(linear(&h, "mlp.gate_proj")?.silu()? * linear(&h, "mlp.up_proj")?)?, "mlp.down_proj")? + x)?;
        }
        let last = rms_norm(&x.narrow(0, len - 1, 1)?, &self.weights["model.norm.weight"], self.eps)?;
        let head = self.weights.get("lm_head.weight").unwrap_or(embedding);
        Ok(last.matmul(&head.t()?)?.squeeze(0)?.argmax(0)?.to_scalar()?)
    }
}

fn generate(model: &mut Llama, prompt: &[u32], count: usize, cached: usize) -> Result<()> {
    model.next(&prompt[..1])?;
    let shape = (model.kv_heads, cached, 2 * model.cos.dim(1)?);
    let noise = Tensor::rand(0f32, 1.0, shape, &Device::Cpu)?.to_dtype(model.cos.dtype())?;
    for cache in &mut model.caches {
        cache.reset();
        if cached > 0 {
            cache.append(&noise, &noise)?;
        }
    }

    let start = Instant::now();
    let mut token = prompt.chunks(CHUNK).try_fold(0, |_, chunk| model.next(chunk))?;
    let prefill = prompt.len() as f64 / start.elapsed().as_secs_f64();
    println!("{token}");
    let start = Instant::now();
    for _ in 1..count {
        token = model.next(&[token])?;
        println!("{token}");
    }
    eprintln!("prefill_tok_s={prefill:.1} decode_tok_s={:.1}", (count - 1) as f64 / start.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> Result<()> {
    let [_, folder, dtype, count, jobs @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("expected FOLDER DTYPE TOKENS [CACHED PROMPT]...")
    };
    let (folder, count): (_, usize) = (Path::new(folder), count.parse()?);
    let tokenizer = tokenizers::Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::msg)?;
    for [cached, prompt] in jobs.as_chunks().0 {
        let (cached, prompt): (usize, _) =
            (cached.parse()?, tokenizer.encode(prompt.as_str(), true).map_err(Error::msg)?);
        let mut model = Llama::load(folder, dtype.parse()?, cached + prompt.len() + count)?;
        generate(&mut model, prompt.get_ids(), count, cached)?;
    }
    Ok(())
}
