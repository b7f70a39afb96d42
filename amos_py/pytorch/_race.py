"""Whether a layer is better left to Inductor: it has no sum, or the vendor's call beats our kernel."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from ..core import TYPES
from ..importers import RESHAPES, LayerMatch, QuantisedRecipe, Unsupported, operator_name, value_of
from ..runtime import DiskCache, Kernel, cache_folder, prepared_arguments, time_us
from ._quantised_call import QuantisedCall
from ._rewrite import hint

Call = Callable[[], Any]
Random = Callable[[Sequence[int], torch.dtype], torch.Tensor]

_CACHE_LIMIT_BYTES = 4 << 20
_ROUNDS, _LEAST_CALLS_IN_A_GRAPH, _MOST_SETS = 5, 10, 32
CLEAR_GAP = 1.03  # So short a timing cannot tell closer contenders apart.
# Inductor fuses no epilogue into these: it calls a library, or a window reads each element many times.
_READ_FROM_MEMORY = ("mm", "convolution", "attention", "pool")


def require_a_sum(match: LayerMatch) -> None:
    depth = value_of(match.operands[0]).shape[-1]
    if not match.recipe.window and isinstance(depth, int) and depth == 1:
        raise Unsupported("it is an outer product, which Inductor can fuse away")


def require_a_win(match: LayerMatch, kernel: Kernel, device_name: str) -> None:
    needs_a_pass = _needs_a_pass(match)
    key = (kernel.program, device_name, torch.__version__, needs_a_pass)
    ours_us, theirs_us = kept_times_us(key, partial(_race, match, kernel, needs_a_pass))
    if ours_us > CLEAR_GAP * theirs_us:
        raise Unsupported(f"the vendor's call took {theirs_us:.1f} us, and our kernel {ours_us:.1f}")


def kept_times_us(key: tuple[Any, ...], race: Callable[[], list[float]]) -> list[float]:
    """A later process then decides at once, and finds its graph in Inductor's cache."""
    cache = DiskCache(cache_folder() / "races", _CACHE_LIMIT_BYTES)
    if (stored := cache.get(repr(key))) is None:
        try:
            stored = json.dumps(race()).encode()
        except torch.OutOfMemoryError:
            raise Unsupported("there was no memory to time it against the vendor's call") from None
        cache.put(repr(key), stored)
    return json.loads(stored)


def _needs_a_pass(match: LayerMatch) -> bool:
    """Whether the epilogue would cost Inductor a kernel of its own."""
    in_their_call = len(match.nodes[0].args) == 3  # Only a product takes its addend along.
    return len(match.recipe.steps) > in_their_call and _is_stored(match.nodes[-1])


def _is_stored(node: Node) -> bool:
    def needs_memory(user: Node) -> bool:
        if user.target in RESHAPES or getattr(user.target, "is_view", False):
            return _is_stored(user)
        return user.op == "output" or any(part in operator_name(user) for part in _READ_FROM_MEMORY)

    return any(map(needs_memory, node.users))


def _race(match: LayerMatch, kernel: Kernel, needs_a_pass: bool) -> list[float]:
    def contenders(random: Random) -> tuple[Call, Call]:
        if isinstance(match.recipe, QuantisedRecipe):
            return _quantised_calls(match, kernel, random)
        return our_call(kernel, random), their_call(match, needs_a_pass, random)

    return times_us(contenders, kernel, value_of(match.nodes[0]).device)


def times_us(
    make_calls: Callable[[Random], Sequence[Call]], kernel: Kernel, device: torch.device
) -> list[float]:
    """`make_calls` gives each contender's call, on new inputs."""
    # The user's random numbers stay as they are.
    contenders = partial(make_calls, partial(_random, generator=torch.Generator(device)))
    if device.type == "cpu":
        return _least_us([partial(_host_us, call) for call in contenders()])
    # A model's weights come from DRAM. So the calls go through more inputs than the cache holds.
    input_bytes = sum(each.size_bytes for each in kernel.program.inputs)
    set_count = min(2 * torch.cuda.get_device_properties(device).L2_cache_size // input_bytes + 1, _MOST_SETS)
    with torch.cuda.device(device):
        sides = list(zip(*(contenders() for _ in range(set_count)), strict=True))
        repeats = -(-_LEAST_CALLS_IN_A_GRAPH // set_count)
        graphs = [_captured(calls * repeats) for calls in sides]
        return _least_us([partial(_replay_us, graph, set_count * repeats) for graph in graphs])


def _quantised_calls(match: LayerMatch, kernel: Kernel, random: Random) -> tuple[Call, Call]:
    """Our kernel is charged the copies of scales that lie otherwise than it takes them."""
    product = match.nodes[0]
    # With tensors of their own, neither finds what the other has left in the cache.
    arguments, options = map_arg((product.args, product.kwargs), lambda node: like(node, match, random))
    operands = [like(node, match, random) for node in match.operands]
    ours = QuantisedCall(match.name, match, lambda _: kernel, None)
    return partial(ours, None, *operands), partial(product.target, *arguments, **options)


def our_call(kernel: Kernel, random: Random) -> Call:
    given = [
        random(each.shape, getattr(torch, TYPES[each.dtype].numpy_name)) for each in kernel.program.inputs
    ]
    # A plain call would see that PyTorch is compiling, and take the slow way through an operator.
    return partial(kernel._launch_torch, torch, tuple(prepared_arguments(kernel, given)))


def their_call(match: LayerMatch, needs_a_pass: bool, random: Random) -> Call:
    product = match.nodes[0]
    arguments: list[Any] = list(map_arg(product.args, lambda node: like(node, match, random)))
    if match.recipe.window:
        arguments[2] = None  # Inductor adds the bias with the other steps.
    if not needs_a_pass:
        return partial(product.target, *arguments)
    if "residual" not in match.recipe.steps:
        return lambda: product.target(*arguments).relu_()
    residual = like(product, match, random)
    return lambda: product.target(*arguments).add_(residual)


def _random(shape: Sequence[int], dtype: torch.dtype, generator: torch.Generator) -> torch.Tensor:
    if dtype == torch.bool:
        return _random(shape, torch.half, generator) > 0
    if dtype.itemsize == 1:  # PyTorch draws none of these. The values use all their bits, as a model's do.
        return (32 * _random(shape, torch.float16, generator)).clamp(-127, 127).to(dtype)
    return torch.randn(shape, dtype=dtype, device=generator.device, generator=generator)


def like(node: Node, match: LayerMatch, random: Random) -> torch.Tensor:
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
    return [min(each) for each in zip(*rounds_us, strict=True)]


def _host_us(call: Call) -> float:
    call()  # The other's threads may still be spinning.
    return time_us(call)


def _captured(calls: Sequence[Call]) -> Any:
    """In a CUDA graph the host's time does not count."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        calls[0]()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        for call in calls:
            call()
    return graph


def _replay_us(graph: Any, call_count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # The card is then busy while the host queues the timed replay.
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * start.elapsed_time(end) / call_count
