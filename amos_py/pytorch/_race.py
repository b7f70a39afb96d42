"""Whether a layer is better left to Inductor: it has no sum, or the vendor's call beats our kernel."""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ..core import TYPES
from ..importers import RESHAPES, LayerMatch, Unsupported, operator_name, value_of
from ..runtime import DiskCache, Kernel, cache_folder, prepared_arguments
from ._rewrite import hint

Call = Callable[[], object]

_CACHE_LIMIT_BYTES = 4 << 20
_ROUNDS, _CALLS_IN_A_GRAPH = 5, 10
_CLEAR_LOSS = 1.03  # So short a timing cannot tell closer contenders apart.
# Inductor calls a library for these, so it cannot fuse an epilogue into them.
_LIBRARY_CALLS = ("mm", "convolution", "attention")


def require_a_sum(match: LayerMatch) -> None:
    depth = value_of(match.operands[0]).shape[-1]
    if not match.recipe.window and isinstance(depth, int) and depth == 1:
        raise Unsupported("it is an outer product, which Inductor can fuse away")


def require_a_win(match: LayerMatch, kernel: Kernel, device_name: str) -> None:
    """The times are kept, so that a later process decides at once, and finds its graph in Inductor's cache."""
    cache, needs_a_pass = DiskCache(cache_folder() / "races", _CACHE_LIMIT_BYTES), _needs_a_pass(match)
    key = repr((kernel.program, device_name, torch.__version__, needs_a_pass))
    if (stored := cache.get(key)) is None:
        stored = json.dumps(_race(match, kernel, needs_a_pass)).encode()
        cache.put(key, stored)
    ours_us, theirs_us = json.loads(stored)
    if ours_us > _CLEAR_LOSS * theirs_us:
        raise Unsupported(f"the vendor's call took {theirs_us:.1f} us, and our kernel {ours_us:.1f}")


def _needs_a_pass(match: LayerMatch) -> bool:
    """Whether the epilogue would cost Inductor a kernel of its own."""
    in_their_call = len(match.nodes[0].args) == 3  # Only a product takes its addend along.
    return len(match.recipe.steps) > in_their_call and _is_stored(match.nodes[-1])


def _is_stored(node: Node) -> bool:
    def needs_memory(user: Node) -> bool:
        if user.target in RESHAPES or getattr(user.target, "is_view", False):
            return _is_stored(user)
        return user.op == "output" or any(part in operator_name(user) for part in _LIBRARY_CALLS)

    return any(map(needs_memory, node.users))


def _race(match: LayerMatch, kernel: Kernel, needs_a_pass: bool) -> list[float]:
    product, device = match.nodes[0], value_of(match.nodes[0]).device
    random = partial(
        _random, generator=torch.Generator(device)
    )  # The user's random numbers stay as they are.
    arguments: list[Any] = list(map_arg(product.args, lambda node: _like(node, match, random)))
    if match.recipe.window:
        arguments[2] = None  # Inductor adds the bias with the other steps.

    def theirs() -> object:
        result = product.target(*arguments)
        return result.relu_() if needs_a_pass else result

    given = [
        random(each.shape, getattr(torch, TYPES[each.dtype].numpy_name)) for each in kernel.program.inputs
    ]
    inputs = prepared_arguments(kernel, given)
    # A plain call would see that PyTorch is compiling, and take the slow way through an operator.
    calls: list[Call] = [partial(kernel._launch_torch, torch, tuple(inputs)), theirs]
    if device.type == "cpu":
        return _least_us([partial(_host_us, call) for call in calls])
    with torch.cuda.device(device):
        return _least_us([partial(_replay_us, _captured(call)) for call in calls])


def _random(shape: Sequence[int], dtype: torch.dtype, generator: torch.Generator) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device=generator.device, generator=generator)


def _like(node: Node, match: LayerMatch, random: Callable[..., torch.Tensor]) -> torch.Tensor:
    """A convolution's tensors get their channels last, as Inductor would lay them out."""
    traced = value_of(node)
    shape, strides = ([hint(each) or 0 for each in sizes] for sizes in (traced.shape, traced.stride()))
    if match.recipe.window and len(shape) > 2:
        return random([shape[0], *shape[2:], shape[1]], traced.dtype).movedim(-1, 1)
    span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return random([span], traced.dtype).as_strided(shape, strides)


def _least_us(timers: Sequence[Callable[[], float]]) -> list[float]:
    """They take turns. Other work can only slow a run, as a first run's set-up does."""
    rounds_us = [[timer() for timer in timers] for _ in range(_ROUNDS)]
    return [min(times_us) for times_us in zip(*rounds_us, strict=True)]


def _host_us(call: Call) -> float:
    call()  # The other's threads may still be spinning.
    started = time.perf_counter()
    call()
    return 1e6 * (time.perf_counter() - started)


def _captured(call: Call) -> Any:
    """In a CUDA graph the host's time does not count."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        call()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        for _ in range(_CALLS_IN_A_GRAPH):
            call()
    return graph


def _replay_us(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # The card is then busy while the host queues the timed replay.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end) / _CALLS_IN_A_GRAPH
