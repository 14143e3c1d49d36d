"""Runs a Llama model on transformers: `llama.py FOLDER DTYPE TOKENS [CACHED PROMPT]...`.

For each prompt it prints the new tokens' numbers, and then its speeds as axten's `llama` does.
The cache starts with CACHED positions of noise, since a long prompt takes minutes in half floats.
"""

import sys
import time

import torch
import transformers

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def new_cache(model: transformers.PreTrainedModel, positions: int) -> transformers.DynamicCache:
    """Make a cache that holds this many positions of noise."""
    cache, config = transformers.DynamicCache(), model.config
    for layer in range(config.num_hidden_layers if positions else 0):
        shape = (2, 1, config.num_key_value_heads, positions, config.head_dim)
        keys, values = torch.rand(shape, dtype=model.dtype)
        cache.update(keys, values, layer)
    return cache


def step(
    model: transformers.PreTrainedModel, tokens: list[int], cache: transformers.DynamicCache
) -> int:
    """Add `tokens` to the cache, and give the most likely next one."""
    output = model(torch.tensor([tokens]), cache=cache, logits_to_keep=1)
    return int(output.logits.argmax())


def generate(
    model: transformers.PreTrainedModel, prompt: list[int], count: int, cached: int
) -> None:
    """Continue `prompt` by `count` tokens, past any end of text."""
    step(model, prompt, new_cache(model, 0))
    cache = new_cache(model, cached)
    start = time.perf_counter()
    tokens = [step(model, prompt, cache)]
    middle = time.perf_counter()
    while len(tokens) < count:
        tokens.append(step(model, tokens[-1:], cache))
    end = time.perf_counter()

    print(*tokens, sep="\n")
    prefill, decode = len(prompt) / (middle - start), (count - 1) / (end - middle)
    print(f"prefill_tok_s={prefill:.1f} decode_tok_s={decode:.1f}", file=sys.stderr)


def main(folder: str, dtype: str, count: str, *jobs: str) -> None:
    """Run each job."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=DTYPES[dtype])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.inference_mode():
        for cached, text in zip(jobs[::2], jobs[1::2], strict=True):
            generate(model, tokenizer.encode(text), int(count), int(cached))


if __name__ == "__main__":
    main(*sys.argv[1:])
