"""The models behind the published whole-model measurements, as JAX programs of abstract shapes."""

import functools
import json
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

BF16, F32 = jnp.bfloat16, jnp.float32


@dataclass(frozen=True)
class Config:
    layers: int
    width: int
    heads: int
    kv_heads: int
    head_width: int
    mlp: int
    vocabulary: int
    is_llama: bool = True  # RMS norm, rotary positions and a gated MLP; or else as GPT-2.

    def layer_shapes(self):
        queries, keys = self.heads * self.head_width, self.kv_heads * self.head_width
        shapes = {
            "q": (self.width, queries),
            "k": (self.width, keys),
            "v": (self.width, keys),
            "out": (queries, self.width),
            "up": (self.width, self.mlp),
            "down": (self.mlp, self.width),
            "attention_norm": (self.width,),
            "mlp_norm": (self.width,),
        }
        return shapes | {"gate": shapes["up"]} if self.is_llama else shapes

    def training_flops(self, tokens, sequence):
        """As MaxText counts them: forward and backward, without what is recomputed."""
        weights = self.layers * sum(map(math.prod, self.layer_shapes().values()))
        attention = self.layers * 2 * sequence * self.heads * self.head_width
        return 6 * tokens * (weights + self.width * self.vocabulary + attention)


PUBLIC_MODELS = {
    "gpt2": Config(12, 768, 12, 12, 64, 3072, 50257, is_llama=False),
    "qwen2.5-0.5b": Config(24, 896, 14, 2, 64, 4864, 151936),
    "smollm2-135m": Config(30, 576, 9, 3, 64, 1536, 49152),
    "qwen2.5-7b-instruct": Config(28, 3584, 28, 4, 128, 18944, 152064),
    "llama-70b": Config(80, 8192, 64, 8, 128, 28672, 128256),
}


def normalise(config, x, scale):
    x = x.astype(F32)
    if not config.is_llama:
        x = x - x.mean(-1, keepdims=True)
    return (x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)).astype(BF16) * scale


def rotate(x):
    half = x.shape[-1] // 2
    angles = jnp.arange(x.shape[1])[:, None, None] * 1e4 ** (-jnp.arange(2 * half) % half / half)
    turned = jnp.concatenate([-x[..., half:], x[..., :half]], -1)
    return x * jnp.cos(angles).astype(BF16) + turned * jnp.sin(angles).astype(BF16)


def eager_attention(q, k, v):
    k, v = (jnp.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5
    visible = jnp.tri(q.shape[1], k.shape[1], k.shape[1] - q.shape[1], dtype=bool)
    weights = jax.nn.softmax(jnp.where(visible, scores, -1e30).astype(F32)).astype(BF16)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v)


def layer(config, attend, x, weights, place=lambda x: x):
    w = {name: weight.astype(BF16) for name, weight in weights.items()}
    h = normalise(config, x, w["attention_norm"])
    q, k, v = (
        checkpoint_name(place(h @ w[name]), "qkv").reshape(*x.shape[:2], -1, config.head_width)
        for name in "qkv"
    )
    if config.is_llama:
        q, k = rotate(q), rotate(k)
    x = x + place(attend(q, k, v).reshape(*x.shape[:2], -1) @ w["out"])
    h = normalise(config, x, w["mlp_norm"])
    up = place(h @ w["up"])
    hidden = jax.nn.silu(place(h @ w["gate"])) * up if config.is_llama else jax.nn.gelu(up)
    return x + place(hidden @ w["down"])


def forward(config, batch, sequence, cached=0):
    """One pass with eager attention and unrolled layers, after `cached` earlier tokens."""

    @jax.jit
    def cached_layer(x, weights, cache):
        def attend(q, k, v):
            return eager_attention(q, *(jnp.concatenate([cache[i], (k, v)[i]], 1) for i in (0, 1)))

        return layer(config, attend, x, weights)

    def run(tokens, embedding, norm, layers):
        x = embedding[tokens]
        for weights, cache in layers:
            x = cached_layer(x, weights, cache)
        return normalise(config, x, norm) @ embedding.T

    array = functools.partial(jax.ShapeDtypeStruct, dtype=BF16)
    weights = {name: array(shape) for name, shape in config.layer_shapes().items()}
    cache = [array((batch, cached, config.kv_heads, config.head_width))] * 2
    return jax.jit(run).trace(
        array((batch, sequence), dtype=jnp.int32),
        array((config.vocabulary, config.width)),
        array((config.width,)),
        [(weights, cache)] * config.layers,
    )


def attention_kernel(products, results, q, *others):
    """A call with the shapes and the stated cost of a flash attention kernel."""
    scores = math.prod(q.shape[:3]) * q.shape[1]
    cost = {"flops": 2 * products * scores * q.shape[3], "transcendentals": scores}
    call = jax.ffi.ffi_call(
        "tpu_custom_call",
        results,
        custom_call_api_version=2,
        legacy_backend_config=json.dumps({"custom_call_config": {"cost_estimate": cost}}),
    )
    return call(q, *others)


@jax.custom_vjp
def flash_attention(q, k, v):
    return attention_kernel(2, q, q, k, v)


flash_attention.defvjp(
    lambda *qkv: (flash_attention(*qkv), qkv),
    lambda qkv, gradient: tuple(attention_kernel(5, qkv, *qkv, gradient)),
)

POLICIES = {
    "full": None,
    "minimal": jax.checkpoint_policies.dots_with_no_batch_dims_saveable,
    "qkv_proj_offloaded": jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["qkv"],
        offload_src="device",
        offload_dst="pinned_host",
    ),
}


def adam(weight, gradient, mean, variance):
    mean, variance = 0.9 * mean + 0.1 * gradient, 0.95 * variance + 0.05 * gradient**2
    return weight - 1e-4 * (mean / (jnp.sqrt(variance) + 1e-8) + 0.1 * weight), mean, variance


def weight_layouts(config):
    """The shape and the sharding of each weight; those of the layers are stacked."""
    layouts = {}
    for name, shape in config.layer_shapes().items():
        axes = ("tensor", "fsdp") if name in ("out", "down") else ("fsdp", "tensor")
        layouts[name] = ((config.layers, *shape), P(None, *axes) if len(shape) == 2 else P())
    return layouts | {
        "embedding": ((config.vocabulary, config.width), P("tensor", "fsdp")),
        "logits": ((config.width, config.vocabulary), P("fsdp", "tensor")),
    }


def train_step(config, batch, sequence, remat, mesh_shape=None, *, is_eager=False, is_scanned=True):
    """A step in MaxText's manner, on a (data, fsdp, tensor) mesh.

    Without a mesh it has no shardings. Then, or if `is_eager`, attention is not a kernel.
    """
    rows = ("data", "fsdp")
    mesh = mesh_shape and AbstractMesh(mesh_shape, (*rows, "tensor"), (AxisType.Auto,) * 3)
    by_head = P(rows, None, "tensor")
    attend = jax.checkpoint(eager_attention)  # Like the kernel, it keeps no scores.
    if mesh and not is_eager:
        attend = jax.shard_map(
            flash_attention, mesh=mesh, in_specs=by_head, out_specs=by_head, check_vma=False
        )

    def place(x):
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, by_head)) if mesh else x

    @functools.partial(jax.checkpoint, policy=POLICIES[remat], prevent_cse=not is_scanned)
    def scanned(x, weights):
        return layer(config, attend, place(x), weights, place), None

    def loss(weights, tokens):
        x = place(weights["embedding"].astype(BF16)[tokens])
        stacked = {name: weights[name] for name in config.layer_shapes()}
        x, _ = jax.lax.scan(scanned, x, stacked, unroll=not is_scanned)
        logits = place(normalise(config, x, 1) @ weights["logits"].astype(BF16)).astype(F32)
        targets = jax.nn.one_hot(tokens, config.vocabulary)
        return -(jax.nn.log_softmax(logits) * targets).sum(-1).mean()

    def step(state, tokens):
        gradients = jax.grad(loss)({name: held[0] for name, held in state.items()}, tokens)
        return {name: adam(w, gradients[name], *moments) for name, (w, *moments) in state.items()}

    def array(shape, spec, dtype=F32):
        return jax.ShapeDtypeStruct(shape, dtype, sharding=mesh and NamedSharding(mesh, spec))

    state = {name: (array(*layout),) * 3 for name, layout in weight_layouts(config).items()}
    shardings = {"out_shardings": jax.tree.map(lambda x: x.sharding, state)} if mesh else {}
    tokens = array((batch, sequence), P(rows), jnp.int32)
    return jax.jit(step, donate_argnums=0, **shardings).trace(state, tokens)
