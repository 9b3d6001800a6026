"""Every use of JAX's private interfaces.

JAX keeps several features for platforms that it knows by name. The host device is a CPU, so each
function here lets our platform do what the CPU backend does, and changes nothing for the others.
"""

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterator, MutableMapping
from pathlib import Path
from typing import Any, NoReturn

import jax
import jax.dlpack
import numpy as np
from jax._src import array, buffer_callback, callback, compilation_cache, config, dlpack, xla_bridge
from jax._src.export import _export
from jax._src.interpreters import mlir, pxla
from jax._src.lax import lax
from jax._src.lax.control_flow import conditionals
from jax._src.lib import _jax, xla_client
from jax.extend.backend import get_default_device
from jax.interpreters import mlir as public_mlir

from systolic._library import HandlerRegistry

# Their CPU rules work around XLA: a loop to shorten its compilation, padding to avoid its crash.
# The general rules make faster code here. The sparse product's calls a kernel private to jaxlib.
_BETTER_WITHOUT_CPU_RULE = frozenset({"threefry2x32", "select_and_scatter_add", "bcsr_dot_general"})

_TYPED_FFI = 1

# A context keeps every constant that it has seen, so it must not live long. Newer JAX chose this.
_MODULES_PER_CONTEXT = 10


@functools.cache
def install(platform: str, library: Path) -> None:
    _register_backend(platform, library)
    _lower_as_cpu(platform)
    _reuse_contexts(platform)
    _keep_special_functions(platform)
    _take_cpu_branches(platform)
    _call_cpu_exports(platform)
    _allow_callbacks(platform)
    _allow_buffer_callbacks(platform)
    _allow_persistent_cache(platform)
    _allow_lowered_costs(platform)
    _allow_dlpack(platform)
    _share_ffi_handlers(platform, HandlerRegistry(library))
    mlir._platforms_with_donation.append(platform)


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


class _InheritedRules(MutableMapping[Any, Any]):
    """A platform's own lowering rules, backed by the CPU's, even those registered later."""

    def __init__(self, cpu_rules: dict[Any, Any]) -> None:
        self._own: dict[Any, Any] = {}
        self._cpu = cpu_rules

    def __getitem__(self, primitive: Any) -> Any:
        if primitive in self._own or primitive.name in _BETTER_WITHOUT_CPU_RULE:
            return self._own[primitive]
        return self._cpu[primitive]

    def __setitem__(self, primitive: Any, rule: Any) -> None:
        self._own[primitive] = rule

    def __delitem__(self, primitive: Any) -> None:
        del self._own[primitive]

    def __iter__(self) -> Iterator[Any]:
        return (primitive for primitive in self._cpu | self._own if primitive in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _lower_as_cpu(platform: str) -> None:
    rules: Any = mlir._platform_specific_lowerings
    rules[platform] = _InheritedRules(rules["cpu"])


def _reuse_contexts(platform: str) -> None:
    """Making an MLIR context takes longer than we take to compile a small program."""
    if hasattr(mlir, "_thread_local_context"):  # Newer JAX does this itself.
        return
    local = threading.local()

    @_wrap(mlir.ModuleContext, "__init__")
    def initialize(original: Any, module_context: Any, **fields: Any) -> None:
        if tuple(fields["platforms"]) == (platform,) and not fields.get("context"):
            if not getattr(local, "turns", None):
                local.turns = [mlir.make_ir_context()] * _MODULES_PER_CONTEXT
            fields["context"] = local.turns.pop()
        original(module_context, **fields)


def _keep_special_functions(platform: str) -> None:
    """jaxlib would expand these into XLA's formulas; ours are shorter and more accurate."""

    def keep(name: str, primitive: Any) -> None:
        def call(*operands: Any) -> Any:
            types = [operands[-1].type]
            return mlir.hlo.CustomCallOp(types, operands, call_target_name=f"mhlo.{name}").result

        def rule(ctx: Any, *args: Any, **params: Any) -> Any:
            if ctx.module_context.lowering_parameters.for_export:
                return mlir._lowerings[primitive].rule(ctx, *args, **params)
            return lax._nary_lower_hlo(call, ctx, *args, **params)

        mlir.register_lowering(primitive, rule, platform=platform)

    for name in ("erfc", "erf_inv", "lgamma", "digamma", "polygamma", "zeta", "bessel_i1e"):
        keep(name, getattr(jax.lax, f"{name}_p"))
    # Newer JAX has these, and the StableHLO version that the plugin asks for cannot express them.
    for primitive in ("fma_p", "fmuladd_p"):
        if hasattr(lax, primitive):
            keep("fma", getattr(lax, primitive))


def _take_cpu_branches(platform: str) -> None:
    """In `lax.platform_dependent`, unless a branch names us."""

    def with_us(branches: Any) -> Any:
        if any(platform in (names or ()) for names in branches):
            return branches
        return tuple((*names, platform) if "cpu" in (names or ()) else names for names in branches)

    def extend(primitive: Any, parameter: str) -> None:
        entry = mlir._lowerings[primitive]

        def rule(ctx: Any, *args: Any, **params: Any) -> Any:
            if params.get(parameter):
                params[parameter] = with_us(params[parameter])
            return entry.rule(ctx, *args, **params)

        mlir._lowerings[primitive] = dataclasses.replace(entry, rule=rule)

    extend(conditionals.platform_index_p, "platforms")
    extend(conditionals.cond_p, "branches_platforms")


def _call_cpu_exports(platform: str) -> None:
    """Unless they were exported for us too."""

    def call_exported(ctx: Any, *args: Any, exported: Any) -> Any:
        if platform not in exported.platforms and "cpu" in exported.platforms:
            renamed = tuple(platform if name == "cpu" else name for name in exported.platforms)
            exported = dataclasses.replace(exported, platforms=renamed)
        return mlir._lowerings[_export.call_exported_p].rule(ctx, *args, exported=exported)

    mlir.register_lowering(_export.call_exported_p, call_exported, platform=platform)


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
        if tuple(ctx.module_context.platforms) == (platform,):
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


def _allow_buffer_callbacks(platform: str) -> None:
    """As ordinary callbacks, so their buffers are copies of the program's."""

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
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

    mlir.register_lowering(
        buffer_callback.buffer_callback_p, rule, platform=platform, cacheable=False
    )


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
