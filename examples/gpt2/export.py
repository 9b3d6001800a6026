"""Exports one decoding step of GPT-2 as StableHLO, or generates text with it in JAX."""

import argparse
import json
import shutil
import struct
import time
from pathlib import Path

import jax
import jax.numpy as jnp
from huggingface_hub import hf_hub_download
from jax import Array, lax
from safetensors.numpy import load_file
from tokenizers import Tokenizer

MODEL = "openai-community/gpt2"
LAYERS, HEADS, HEAD_SIZE = 12, 12, 64

Weights = dict[str, Array]
# The keys and the values of each layer, as [head, position, feature].
Cache = list[tuple[Array, Array]]


def step(weights: Weights, cache: Cache, token: Array, position: Array) -> tuple[Cache, Array]:
    """Adds `token` to the cache at `position`, and gives the likeliest token to follow it."""

    def norm(name: str, x: Array) -> Array:
        x = (x - x.mean()) * lax.rsqrt(x.var() + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def dense(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][token] + weights["wpe.weight"][position]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        h = f"h.{layer}"
        q, k, v = dense(f"{h}.attn.c_attn", norm(f"{h}.ln_1", x)).reshape(3, HEADS, HEAD_SIZE)
        keys = lax.dynamic_update_index_in_dim(keys, k, position, axis=1)
        values = lax.dynamic_update_index_in_dim(values, v, position, axis=1)
        updated.append((keys, values))
        scores = jnp.einsum("hf,hpf->hp", q, keys) * HEAD_SIZE**-0.5
        scores = jnp.where(jnp.arange(keys.shape[1]) <= position, scores, -jnp.inf)
        attended = jnp.einsum("hp,hpf->hf", jax.nn.softmax(scores), values)
        x += dense(f"{h}.attn.c_proj", attended.ravel())
        x += dense(f"{h}.mlp.c_proj", jax.nn.gelu(dense(f"{h}.mlp.c_fc", norm(f"{h}.ln_2", x))))
    return updated, jnp.argmax(weights["wte.weight"] @ norm("ln_f", x))


jitted_step = jax.jit(step, donate_argnames="cache")


def generate(weights: Weights, cache: Cache, prompt: str, count: int) -> None:
    """Does what generate.c does."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    tokens = list(tokenizer.encode(prompt).ids)
    for position, token in enumerate(tokens[:-1]):
        cache, _ = jitted_step(weights, cache, token, position)
    jax.block_until_ready(cache)
    start = time.perf_counter()
    for _ in range(count):
        cache, following = jitted_step(weights, cache, tokens[-1], len(tokens) - 1)
        tokens.append(int(following))
    seconds = time.perf_counter() - start
    print(tokenizer.decode(tokens))
    print("tokens:", *tokens[-count:])
    print(f"{count / seconds:.1f} tokens/s")


def write_weights(source: str, target: Path) -> None:
    """Pads the file's index to a cache line, so that the tensors can be used where they lie."""
    with open(source, "rb") as original, target.open("wb") as copy:
        index = original.read(*struct.unpack("<Q", original.read(8)))
        index += b" " * (-(8 + len(index)) % 64)
        copy.write(struct.pack("<Q", len(index)) + index)
        shutil.copyfileobj(original, copy)


def write_vocabulary(source: str, target: Path) -> None:
    """Writes what tokenizer.c reads."""
    # vocab.json spells a printable byte as that code point, and the others, in order, from 256 up.
    hidden = [*range(33), *range(127, 161), 173]
    unescape = {256 + rank: byte for rank, byte in enumerate(hidden)}
    tokens = json.loads(Path(source).read_bytes())
    spellings = [
        text.translate(unescape).encode("latin-1") for text in sorted(tokens, key=tokens.get)
    ]
    order = sorted(range(len(spellings)), key=spellings.__getitem__)
    text = b"".join(bytes([len(spelling)]) + spelling for spelling in spellings)
    target.write_bytes(struct.pack(f"<{len(order)}i", *order) + text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--out", type=Path, help="the folder to fill for generate.c")
    action.add_argument("--prompt", help="continue this text in JAX instead")
    parser.add_argument("--tokens", type=int, default=50, help="how many to generate")
    parser.add_argument("--context", type=int, default=256, help="positions in the cache")
    options = parser.parse_args()
    if not 1 <= options.context <= 1024:
        parser.error("GPT-2 has from 1 to 1024 positions")

    weights_file = hf_hub_download(MODEL, "model.safetensors")
    weights = jax.device_put(load_file(weights_file))
    shape = HEADS, options.context, HEAD_SIZE
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(LAYERS)]
    if options.prompt:
        generate(weights, cache, options.prompt, options.tokens)
        return
    options.out.mkdir(parents=True, exist_ok=True)
    # The debug information names the parameters, which is how the C programs find their weights.
    program = jitted_step.lower(weights, cache, 0, 0).as_text(debug_info=True)
    (options.out / "step.mlir").write_text(program)
    write_weights(weights_file, options.out / "model.safetensors")
    write_vocabulary(hf_hub_download(MODEL, "vocab.json"), options.out / "vocabulary.bin")


if __name__ == "__main__":
    main()
