"""Every use of JAX's private interfaces.

JAX keeps several features for platforms that it knows by name. The host device is a CPU, so each
function here lets our platform do what the CPU backend does, and changes nothing for the others.
"""

import dataclasses
import functools
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import jax
import jax.dlpack
import numpy as np
from jax._src import (
    array,
    buffer_callback,
    callback,
    compilation_cache,
    config,
    custom_partitioning,
    dlpack,
    xla_bridge,
)
from jax._src.interpreters import mlir, pxla
from jax._src.lax import lax
from jax._src.lib import _jax, xla_client
from jax.extend.backend import get_default_device
from jax.extend.core import jaxpr_as_fun
from jax.interpreters import mlir as public_mlir

from systolic._library import HandlerRegistry

# Their CPU rules work around XLA: a loop to shorten its compilation, padding to avoid its crash.
# The general rules make faster code here. The sparse product's calls a kernel private to jaxlib,
# and that of erfc is a formula tuned for XLA.
_BETTER_WITHOUT_CPU_RULE = {"threefry2x32", "select_and_scatter_add", "bcsr_dot_general", "erfc"}

# jaxlib would expand these into XLA's formulas; ours are shorter and more accurate.
_SPECIAL_FUNCTIONS = ("erfc", "erf_inv", "lgamma", "digamma", "polygamma", "zeta", "bessel_i1e")

_TYPED_FFI = 1

# A context keeps every constant that it has seen, so it must not live long. Newer JAX chose this.
_MODULES_PER_CONTEXT = 10


@functools.cache
def install(platform: str, library: Path) -> None:
    _register_backend(platform, library)
    _lower_as_cpu(platform)
    _reuse_contexts(platform)
    _add_rules(platform)
    inline_custom_partitioning()
    _allow_callbacks(platform)
    _allow_persistent_cache(platform)
    _allow_lowered_costs(platform)
    _allow_dlpack(platform)
    _share_ffi_handlers(platform, HandlerRegistry(library))


def _wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces `owner.name` with the decorated function, which is given the original first."""
    original = getattr(owner, name)

    def replace(replacement: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, name, wrapper)

    return replace


def _register_backend(platform: str, library: Path) -> None:
    def make_client() -> Any:
        client = xla_bridge.make_pjrt_c_api_client(platform)
        # Callbacks receive their arguments on the CPU backend, whether it was selected or not.
        if "cpu" not in (config.jax_platforms.value or "cpu").split(","):
            xla_bridge._backends["cpu"] = xla_bridge._init_backend("cpu")
        return client

    xla_bridge._nonexperimental_plugins.add(platform)
    xla_bridge.register_plugin(
        platform, priority=-1, library_path=str(library), factory=make_client
    )
    del xla_bridge._topology_factories[platform]  # Compiling needs a client, as for the CPU.


def _lower_as_cpu(platform: str) -> None:
    """As "gpu" is lowered as "cuda". So rules, branches and exports for "cpu" apply."""
    original = xla_bridge.canonicalize_platform

    def canonicalize(name: str) -> str:
        return "cpu" if name == platform else original(name)

    # Only other modules see a property. This one looks up backends by their canonical names.
    class Bridge(types.ModuleType):
        canonicalize_platform = property(lambda _: canonicalize)

    xla_bridge.__class__ = Bridge


def _runs_here(platform: str, module: Any) -> bool:
    """Whether a module is being lowered for our backend, and not to be exported."""
    return (
        getattr(module.backend, "platform", None) == platform
        and tuple(module.platforms) == ("cpu",)
        and not module.lowering_parameters.for_export
    )


def _giving_way(platform: str, entry: Any, rule: Callable[..., Any]) -> Any:
    """A lowering rule's entry, but with `rule` in its place for what runs here."""

    def choose(ctx: Any, *args: Any, **params: Any) -> Any:
        chosen = rule if _runs_here(platform, ctx.module_context) else entry.rule
        return chosen(ctx, *args, **params)

    return dataclasses.replace(entry, rule=choose)


class _CpuRules(dict[Any, Any]):
    """The CPU's lowering rules. Some give way to the general ones, whenever they are registered."""

    def __init__(self, platform: str) -> None:
        super().__init__()
        self._platform = platform

    def __setitem__(self, primitive: Any, entry: Any) -> None:
        def general(*args: Any, **params: Any) -> Any:
            return mlir._lowerings[primitive].rule(*args, **params)

        if primitive.name in _BETTER_WITHOUT_CPU_RULE:
            entry = _giving_way(self._platform, entry, general)
        super().__setitem__(primitive, entry)


def _add_rules(platform: str) -> None:
    ours = {getattr(jax.lax, f"{name}_p"): _keeping(name) for name in _SPECIAL_FUNCTIONS}
    ours[buffer_callback.buffer_callback_p] = _lower_buffer_callback
    mlir._uncacheable_primitives.add(buffer_callback.buffer_callback_p)
    for primitive, rule in ours.items():
        mlir._lowerings[primitive] = _giving_way(platform, mlir._lowerings[primitive], rule)
    rules = _CpuRules(platform)
    for primitive, entry in mlir._platform_specific_lowerings["cpu"].items():
        rules[primitive] = entry
    mlir._platform_specific_lowerings["cpu"] = rules


@functools.cache
def lower_with_constants(traced: Any, platform: str) -> Any:
    """Newer versions of JAX would turn the large arrays that a function closes over into inputs."""
    parameters = mlir.LoweringParameters(hoist_constants_as_args=False)
    return traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)


def inline_custom_partitioning() -> None:
    """Our partitioner shards the function's body, on virtual TPUs too.

    PJRT has a way to ask `partition`, but jaxlib's answer is not a portable artifact.
    """
    primitive = custom_partitioning.custom_partitioning_p
    entry = mlir._lowerings[primitive]

    def rule(ctx: Any, *args: Any, **params: Any) -> Any:
        if "Systolic" not in getattr(ctx.module_context.backend, "platform_version", ""):
            return entry.rule(ctx, *args, **params)
        return mlir.lower_fun(jaxpr_as_fun(params["call"]), multiple_results=True)(ctx, *args)

    mlir._lowerings[primitive] = dataclasses.replace(entry, rule=rule)


def _keeping(name: str) -> Callable[..., Any]:
    """A rule that leaves a function whole."""

    def call(*operands: Any, **accuracy: Any) -> Any:
        results = [operands[-1].type]
        return mlir.hlo.CustomCallOp(results, operands, call_target_name=f"mhlo.{name}").result

    return functools.partial(lax._nary_lower_hlo, call)


def _reuse_contexts(platform: str) -> None:
    """Making an MLIR context takes longer than we take to compile a small program."""
    if hasattr(mlir, "_thread_local_context"):  # Newer JAX does this itself.
        return
    local = threading.local()

    @_wrap(mlir.ModuleContext, "__init__")
    def initialize(original: Any, module_context: Any, **fields: Any) -> None:
        is_ours = getattr(fields.get("backend"), "platform", None) == platform
        # A module lowered in the middle of another would land at its insertion point.
        if is_ours and not fields.get("context") and mlir.ir.Context.current is None:
            if not getattr(local, "turns", None):
                local.turns = [mlir.make_ir_context()] * _MODULES_PER_CONTEXT
            fields["context"] = local.turns.pop()
        original(module_context, **fields)


class _Disguised:
    """Stands for an object, but for the attributes given."""

    def __init__(self, original: object, **attributes: object) -> None:
        self.__dict__.update(attributes, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


def _allow_callbacks(platform: str) -> None:
    """jaxlib hands Python functions to a plugin only as it does to a TPU: by send and recv."""

    @_wrap(callback, "emit_python_callback")
    def emit(original: Any, ctx: Any, *args: Any, **options: Any) -> Any:
        if _runs_here(platform, ctx.module_context):
            module_context = _Disguised(ctx.module_context, platforms=("tpu",))
            ctx = ctx.replace(module_context=module_context)
            options["partitioned"] = False
        return original(ctx, *args, **options)

    public_mlir.emit_python_callback = callback.emit_python_callback


class _CallbackBuffer(np.ndarray[Any, Any]):
    @property
    def writeable(self) -> bool:
        return self.flags.writeable


class _CallbackContext:
    stage = buffer_callback.ExecutionStage.EXECUTE

    @property
    def stream(self) -> NoReturn:
        raise jax.errors.JaxRuntimeError("XLA FFI GPU context is not available")


def _lower_buffer_callback(ctx: Any, *operands: Any, **params: Any) -> Any:
    """As an ordinary callback, so its buffers are copies of the program's."""

    def call(*arrays: Any) -> list[Any]:
        inputs = [np.broadcast_to(x, x.shape).view(_CallbackBuffer) for x in arrays]
        outputs = [_CallbackBuffer(aval.shape, aval.dtype) for aval in ctx.avals_out]
        for source, target in params["input_output_aliases"]:
            inputs[source] = outputs[target] = inputs[source].copy()
        args, kwargs = params["in_tree"].unflatten(inputs)
        out = params["out_tree"].unflatten(outputs)
        if params["callback"](_CallbackContext(), out, *args, **kwargs) is not None:
            raise ValueError("a buffer callback must write its results, not return them")
        return outputs

    signature = ctx.avals_in, ctx.avals_out
    return callback.emit_python_callback(
        ctx, call, None, operands, *signature, has_side_effect=params["has_side_effect"]
    )[0]


def _allow_persistent_cache(platform: str) -> None:
    @_wrap(compilation_cache, "is_cache_used")
    def is_cache_used(original: Any, backend: Any) -> Any:
        is_ours = backend.platform == platform
        return original(_Disguised(backend, platform="cpu") if is_ours else backend)


def _allow_lowered_costs(platform: str) -> None:
    """A plugin can be asked for costs only once it has compiled, which is quick here."""

    @_wrap(pxla.MeshComputation, "cost_analysis")
    def cost_analysis(original: Any, lowered: Any) -> Any:
        is_ours = lowered.compile_args["backend"].platform == platform
        return lowered.compile().cost_analysis() if is_ours else original(lowered)


def _allow_dlpack(platform: str) -> None:
    """jaxlib speaks DLPack only for its own devices, so arrays pass through a CPU array's view."""

    def is_ours(x: Any) -> bool:
        return len(x.devices()) == 1 and x.device.platform == platform

    def view(x: Any, device: Any) -> Any:
        return jax.device_put(np.asarray(x), device, may_alias=True)

    def as_seen_by_dlpack(original: Any, x: Any, **options: Any) -> Any:
        return original(view(x, jax.devices("cpu")[0]) if is_ours(x) else x, **options)

    _wrap(array.ArrayImpl, "__dlpack__")(as_seen_by_dlpack)

    @_wrap(array.ArrayImpl, "__dlpack_device__")
    def dlpack_device(original: Any, x: Any) -> Any:
        return (dlpack.DLDeviceType.kDLCPU, 0) if is_ours(x) else original(x)

    @_wrap(dlpack, "from_dlpack")
    def from_dlpack(original: Any, source: Any, device: Any = None, copy: Any = None) -> Any:
        target = device or (
            source.device if isinstance(source, jax.Array) else get_default_device()
        )
        if getattr(target, "platform", None) != platform:
            return original(source, device, copy)
        imported = original(source, None, copy)
        return view(imported, target) if imported.device.platform == "cpu" else imported

    jax.dlpack.from_dlpack = dlpack.from_dlpack


def _share_ffi_handlers(platform: str, registry: HandlerRegistry) -> None:
    """Handlers registered for the CPU, or for us, before now or after."""

    def add_handler(
        name: str, handler: object, _: str, api_version: int = 0, traits: Any = 0
    ) -> None:
        if api_version == _TYPED_FFI:
            registry.add_handler(name, handler)

    def add_cpu_handler(*args: Any, **options: Any) -> None:
        _jax.register_custom_call_target(*args, **options)
        add_handler(*args, **options)

    def add_type(name: str, description: Any) -> None:
        _jax.register_custom_type(name, description)
        registry.add_type(description)

    # Registrations wait for the first of these to claim their platform; the CPU's own comes later.
    xla_client.register_custom_type_handler("cpu", add_type)
    xla_client.register_custom_type_handler(platform, add_type)
    xla_client.register_custom_call_handler("cpu", add_cpu_handler)
    xla_client.register_custom_call_handler(platform, add_handler)
