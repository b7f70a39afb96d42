"""Whole models: their peer, their time on a GPU, and the host's share of a call."""

import copy
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

import amos_py as amos

ROUNDS, REPLAYS = 15, 20
CHAINED_LAYERS = 100


def with_inductor(model: torch.nn.Module, mode: str | None = None) -> Callable[[torch.Tensor], Any]:
    """With freezing. As an option of torch.compile that would do nothing, since Dynamo must see it too."""
    compiled = torch.compile(copy.deepcopy(model), mode=mode)
    return torch._inductor.config.patch(freezing=True)(lambda x: compiled(x))


def capture(model: Callable[..., Any], x: torch.Tensor) -> tuple[Any, Any]:
    """A CUDA graph of one call, and the outputs that it writes."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            model(x)
    with torch.cuda.graph(graph, stream=stream):
        outputs = model(x)
    graph.replay()
    return graph, outputs


def time_in_turn(graphs: Mapping[str, Any]) -> dict[str, float]:
    times_us: dict[str, list[float]] = {name: [] for name in graphs}
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(ROUNDS):
        for name, graph in graphs.items():
            graph.replay()
            start.record()
            for _ in range(REPLAYS):
                graph.replay()
            end.record()
            end.synchronize()
            times_us[name].append(start.elapsed_time(end) * 1000 / REPLAYS)
    return {f"{name}_us": statistics.median(times) for name, times in times_us.items()}


def time_calls(device: str, db: Path) -> dict[str, float]:
    """The host's time for a layer outside a CUDA graph, on layers too small to keep it waiting.

    `launch` is the part of ours that goes into the driver's call.
    """
    layer, x = torch.nn.Linear(64, 64).half().to(device), torch.randn(16, 64).half().to(device)
    model = torch.nn.Sequential(*[layer] * CHAINED_LAYERS).eval()
    torch._dynamo.reset()
    ours = torch.compile(
        model, backend=amos.torch_backend, fullgraph=True, options={"db": db, "inductor": False}
    )
    out = ours(x)
    kernel = amos.load("dense:m=16,n=64,k=64,epilogue=bias", device=device, db=db)
    kernel(x, layer.weight, layer.bias, out=out)
    (loaded,) = kernel._loaded.values()
    (calls,) = loaded._calls.values()
    contenders = {
        "ours": lambda: ours(x),
        "eager": lambda: model(x),
        "launch": lambda: [loaded._launch_kernel(*each.arguments) for each in calls * CHAINED_LAYERS],
    }
    times_us: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS * REPLAYS):
        for name, run in contenders.items():
            torch.cuda.synchronize()
            started = time.perf_counter()
            run()
            times_us[name].append((time.perf_counter() - started) * 1e6 / CHAINED_LAYERS)
    torch.cuda.synchronize()
    return {name: statistics.median(times) for name, times in times_us.items()}
