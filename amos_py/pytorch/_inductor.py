"""Our layers as one PyTorch operator, so that Inductor can compile the rest of a graph around them."""

import copy
import hashlib
import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner

from ..importers import Recipe
from ._kernel_call import KernelCall

_CACHEABLE = "unsafe_marked_cacheable_functions"  # The oldest releases of PyTorch that we allow lack it.

# Inductor's cache holds only a layer's key. We register the layer before we ask Inductor for anything.
_layers: dict[str, KernelCall] = {}

# Each tensor is an argument of its own, since some releases of Inductor change the strides of those in a list.
_FURTHER_TENSORS = ", ".join(f"Tensor? {name}=None" for name in "bcdefg")
torch.library.define(
    "amos::layer",
    f"(str key, SymInt[]? size, Tensor a, {_FURTHER_TENSORS}) -> Tensor",
    tags=[torch.Tag.needs_fixed_stride_order],
)


@torch.library.impl("amos::layer", "default")
def _run(key: str, size: list[int] | None, *tensors: torch.Tensor) -> torch.Tensor:
    return _layers[key](None if size is None else tuple(size), *tensors)


@torch.library.register_fake("amos::layer")
def _trace(key: str, size: list[Any] | None, *tensors: torch.Tensor) -> torch.Tensor:
    return _layers[key].empty_result(size, tensors[0], tensors[1 % len(tensors)])


def _as_operator(key: str, size: Sequence[Any] | None, *tensors: torch.Tensor) -> torch.Tensor:
    """Any copy is made in the graph, where Inductor can fuse it into what comes before."""
    return torch.ops.amos.layer(key, size, *_layers[key].laid_out(tensors))


def compile_rest(
    module: Any, example_inputs: Sequence[Any], mode: str, static_inputs: Sequence[int]
) -> Callable[..., Any]:
    """The inputs at the positions `static_inputs` keep their addresses, so a CUDA graph need not copy them."""
    graph = copy.deepcopy(module.graph)
    for node in graph.nodes:
        if isinstance(call := node.target, KernelCall):
            _layers[call.key] = call
            node.target, node.args = _as_operator, (call.key, *node.args)
    rest = torch.fx.GraphModule(module, graph)
    # A tensor that the model makes from numbers is a buffer here, and those come before the inputs.
    buffer_count = len(list(rest.named_buffers(remove_duplicate=False)))
    static_inputs = [*range(buffer_count), *(buffer_count + position for position in static_inputs)]
    return compile_fx(
        rest,
        list(example_inputs),
        inner_compile=partial(_with_static_inputs, static_inputs),
        config_patches=list_mode_options(mode) | _with_a_cached_trace(graph, static_inputs),
    )


def _with_a_cached_trace(graph: Any, static_inputs: Sequence[int]) -> dict[str, Any]:
    """The setting that spares a later process Inductor's trace of a graph that calls our functions."""
    ours = {node.target for node in graph.nodes if inspect.isfunction(node.target)}
    # These values enter the cache's key, which would otherwise know nothing of the static inputs.
    keys = {
        f"{each.__module__}.{each.__name__}": repr((_digest_of_traced_code(), static_inputs))
        for each in sorted(ours, key=lambda each: each.__name__)
        if each.__module__.startswith(f"{__package__}.")
    }
    return {_CACHEABLE: getattr(config, _CACHEABLE) | keys} if hasattr(config, _CACHEABLE) else {}


@cache
def _digest_of_traced_code() -> str:
    """Another release may lay a layer's tensors out otherwise, and must not find this one's traces."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(inspect.getfile(Recipe))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _with_static_inputs(positions: Sequence[int], *arguments: Any, **options: Any) -> Any:
    """Inductor learns of them only from a graph of Dynamo's, which ours no longer is."""
    return compile_fx_inner(*arguments, **options | {"static_input_idxs": list(positions)})
