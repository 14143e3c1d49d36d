//! The model: weights as they lie in their file, `f32` activations, and a key-value cache.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use axten::prelude::*;
use axten::safetensors::Checkpoint;

use crate::config::Config;
use crate::ops::{rms_norm, rope, rope_into};

/// The most tokens in one pass.
const CHUNK: usize = 256;

/// The most tokens that attend together. They skip the later positions, which the mask would only hide.
const QUERIES: usize = 64;

pub struct Llama {
    embedding: Tensor,
    layers: Vec<Layer>,
    norm: Tensor,
    head: Tensor,
    /// The angle by which each pair in a head turns from one position to the next.
    frequencies: Tensor,
    eps: f32,
    /// `[layers, keys and values, key-value heads, positions, width]`.
    cache: Tensor,
    /// How many positions the cache holds.
    pub seen: usize,
}

/// Its matrices are transposed views, `[inputs, outputs]`.
struct Layer {
    attention_norm: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    mlp_norm: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
}

/// What all layers need to know of the positions in one pass.
struct Span {
    start: usize,
    len: usize,
    cos: Tensor,
    sin: Tensor,
    /// -inf where a position would see a later one, and otherwise 0.
    mask: Tensor,
}

impl Llama {
    /// Maps the weights in `folder`, and makes a cache with room for `positions`.
    pub fn load(folder: &Path, config: &Config, positions: usize, device: &Device) -> Result<Self> {
        // SAFETY: a download is renamed into place and never written again, and the manual asks the same of a folder.
        let checkpoint = unsafe { Checkpoint::map(folder)? };
        let weight = |name: &str, shape: &[usize]| {
            let weight = checkpoint.tensor(&format!("{name}.weight"))?;
            ensure!(weight.shape() == shape, "`{name}.weight` is {}, but the config needs {shape:?}", weight.meta());
            Ok(weight.to_device(device)?)
        };
        let (hidden, inner, width) = (config.hidden_size, config.intermediate_size, config.head_width());
        let [queries, keys] = [config.num_attention_heads, config.kv_heads()].map(|heads| heads.saturating_mul(width));
        let norm = |name: &str| anyhow::Ok(weight(name, &[hidden])?.to_dtype(DType::F32)?);
        let linear = |name: &str, inputs, outputs| anyhow::Ok(weight(name, &[outputs, inputs])?.transpose(0, 1)?);
        let layer = |index| {
            let name = |part| format!("model.layers.{index}.{part}");
            anyhow::Ok(Layer {
                attention_norm: norm(&name("input_layernorm"))?,
                query: linear(&name("self_attn.q_proj"), hidden, queries)?,
                key: linear(&name("self_attn.k_proj"), hidden, keys)?,
                value: linear(&name("self_attn.v_proj"), hidden, keys)?,
                output: linear(&name("self_attn.o_proj"), queries, hidden)?,
                mlp_norm: norm(&name("post_attention_layernorm"))?,
                gate: linear(&name("mlp.gate_proj"), hidden, inner)?,
                up: linear(&name("mlp.up_proj"), hidden, inner)?,
                down: linear(&name("mlp.down_proj"), inner, hidden)?,
            })
        };
        let embedding = weight("model.embed_tokens", &[config.vocab_size, hidden])?;
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let frequencies = (0..width).step_by(2).map(|i| config.rope_theta().powf(i as f32 / width as f32).recip());
        Ok(Self {
            head: match config.tie_word_embeddings {
                true => embedding.transpose(0, 1)?,
                false => linear("lm_head", hidden, config.vocab_size)?,
            },
            embedding,
            layers,
            norm: norm("model.norm")?,
            frequencies: Tensor::from_vec(frequencies.collect(), [width / 2])?.to_device(device)?,
            eps: config.rms_norm_eps,
            cache: Tensor::zeros_on(
                [config.num_hidden_layers, 2, config.kv_heads(), positions, width],
                DType::F32,
                device,
            )?,
            seen: 0,
        })
    }

    /// Adds `tokens` to the cache, and gives the most likely next one.
    pub fn next(&mut self, tokens: &[u32]) -> Result<u32> {
        let last = tokens.chunks(CHUNK).try_fold(None, |_, chunk| self.pass(chunk).map(Some))?.context("no tokens")?;
        let logits = rms_norm(last, &self.norm, self.eps)?.matmul(&self.head)?;
        Ok(logits.argmax(-1)?.item::<i64>()? as u32)
    }

    /// Runs the layers, and gives the last token's state.
    fn pass(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let (len, device) = (tokens.len(), self.embedding.device());
        if len > 1 {
            // The scores of a long prompt are larger in each pass, so the last one's buffers would only lie idle.
            axten::cpu::pool::trim();
        }
        let tokens = TensorRef::from_slice(tokens, [len])?.to_dtype(DType::I64)?.to_device(device)?;
        let mut x = self.embedding.index_select(&tokens, 0)?.to_dtype(DType::F32)?;
        let mut span = Span::new(self.seen, len, &self.frequencies)?;
        self.seen += len;
        for (index, layer) in self.layers.iter().enumerate() {
            let mut cache = self.cache.view_mut()?.select(0, index)?.narrow(2, 0, self.seen)?;
            let mut normed = rms_norm(&x, &layer.attention_norm, self.eps)?;
            layer.remember(&normed, &span, cache.reborrow().narrow(2, span.start, span.len)?)?;
            if index + 1 == self.layers.len() {
                // Nothing more is needed of the other tokens.
                (x, normed) = (x.narrow(0, -1, 1)?.copy()?, normed.narrow(0, -1, 1)?);
                span = Span::new(self.seen - 1, 1, &self.frequencies)?;
            }
            x.add_in_place(layer.attend(&normed, &span, cache.into_ref())?)?;
            x.add_in_place(layer.feed_forward(&rms_norm(&x, &layer.mlp_norm, self.eps)?)?)?;
        }
        Ok(x)
    }
}

impl Span {
    fn new(start: usize, len: usize, frequencies: &Tensor) -> Result<Self> {
        let positions = Tensor::arange_step(start as u64, (start + len) as u64, 1, DType::F32)?;
        let positions = positions.to_device(frequencies.device())?;
        let column = positions.unsqueeze(1)?;
        let angles = (&column * frequencies)?;
        let mask = positions.greater(&column)?.where_cond(f32::NEG_INFINITY, (&positions * 0.0)?)?;
        Ok(Self { start, len, cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

/// `x` times `weight`, as `[heads, positions, width]`.
fn heads(x: &Tensor, weight: &Tensor, width: usize) -> axten::Result<Tensor> {
    x.matmul(weight)?.reshape([x.size(0)? as i64, -1, width as i64])?.transpose(0, 1)
}

/// Mixes the values for `queries`, which are those of the last positions in `cache`, as `[positions, heads, width]`.
fn attention(queries: &Tensor, cache: TensorRef<'_>, mask: &Tensor) -> Result<Tensor> {
    let (keys, values, len) = (cache.select(0, 0)?, cache.select(0, 1)?, queries.size(1)?);
    let (groups, end, width) = (keys.size(0)? as i64, keys.size(1)?, keys.size(2)? as i64);
    // The query heads that share a key-value head are rows of one product, so the cache is read once.
    let queries = (queries * (width as f32).sqrt().recip())?.reshape([groups, -1, width])?;
    let mut scores = queries.matmul(keys.transpose(1, 2)?)?;
    if len > 1 {
        let by_head = scores.view_mut()?.reshape_view([-1, len as i64, end as i64])?;
        by_head.narrow(2, end - len, len)?.add_in_place(mask.narrow(0, 0, len)?.narrow(1, 0, len)?)?;
    }
    scores.softmax_in_place(-1)?;
    Ok(scores.matmul(values)?.reshape([-1, len as i64, width])?.transpose(0, 1)?)
}

impl Layer {
    /// Writes the keys and values of `x` to their place in the cache.
    fn remember(&self, x: &Tensor, span: &Span, mut place: TensorMut<'_>) -> Result<()> {
        let width = place.size(-1)?;
        rope_into(heads(x, &self.key, width)?, &span.cos, &span.sin, place.reborrow().select(0, 0)?)?;
        Ok(place.select(0, 1)?.copy_from(heads(x, &self.value, width)?)?)
    }

    fn attend(&self, x: &Tensor, span: &Span, cache: TensorRef<'_>) -> Result<Tensor> {
        let queries = rope(heads(x, &self.query, cache.size(-1)?)?, &span.cos, &span.sin)?;
        let blocks = (0..span.len).step_by(QUERIES).map(|first| {
            let len = QUERIES.min(span.len - first);
            attention(&queries.narrow(1, first, len)?, cache.narrow(2, 0, span.start + first + len)?, &span.mask)
        });
        let mixed = axten::ops::cat(blocks.collect::<Result<Vec<_>>>()?, 0)?;
        Ok(mixed.reshape([span.len as i64, -1])?.matmul(&self.output)?)
    }

    fn feed_forward(&self, x: &Tensor) -> Result<Tensor> {
        let (mut gate, mut up) = (x.matmul(&self.gate)?, x.matmul(&self.up)?);
        up.mul_in_place(&gate)?;
        gate.sigmoid_in_place()?;
        up.mul_in_place(&gate)?;
        Ok(up.matmul(&self.down)?)
    }
}
