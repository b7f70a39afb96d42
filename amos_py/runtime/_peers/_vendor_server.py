"""The worker that times our programs beside PyTorch's calls into cuBLAS, cuBLASLt and cuDNN.

It is not the GPU worker: importing torch there would hold the GIL against the timing for seconds,
and again after each crash of a candidate.
"""

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from ...core import TYPES, Tensor, install_hint
from ...ir import Operator
from .._cuda._driver import call, compute_capability, create_stream, device_attribute, primary_context
from .._measure._disturbance import unsteadiness
from .._measure._gpu_server import Compiled, ProgramGraphs
from .._measure._timing import Stopwatch, careful_turns, interleave
from .._measure._workbench import Workbench, load_reference
from .._outcome import Comparison

_MAX_RELATIVE_ERROR = 0.05  # loose enough for fp16 sums; another operator differs by about 1
_COMPARED_ELEMENTS = 1 << 24
_FINALISTS = 6
_FINALIST_MARGIN = 1.5


class VendorServer:
    def __init__(self, gpu_index: int) -> None:
        self._gpu_index = gpu_index
        self._torch: Any = None
        self._absence = ""
        self._stream = 0
        try:
            import torch
        except (ImportError, OSError) as error:
            self._absence = f"PyTorch cannot be imported ({error}); {install_hint('torch')}"
        else:
            if torch.cuda.is_available():
                self._torch = torch
            else:
                self._absence = f"PyTorch {torch.__version__} cannot use this GPU; install a CUDA build of it"

    def compare(self, operator: Operator, programs: Sequence[Compiled], triton: bool = False) -> Comparison:
        if not self._stream:
            self._open_gpu()
        bench = Workbench(operator, device_attribute(self._gpu_index, "L2_CACHE_SIZE"), self._stream)
        bench.fill_inputs(load_reference(operator, f"sm_{compute_capability(self._gpu_index)}"))
        stopwatch = Stopwatch(self._stream)
        ours = ProgramGraphs(bench, stopwatch, programs) if programs else None
        theirs: dict[str, Callable[[], None]] = {}
        turns = ours.turns if ours else 0
        note = self._absence
        peers: list[Callable[[], None]] = []
        peer_note = ""
        if self._torch:
            vendor = _VendorGraphs(self._torch, bench, stopwatch, turns, has_our_output=ours is not None)
            theirs, turns, note = vendor.replays, vendor.turns, vendor.absence
            if triton and theirs:
                peers, peer_note = vendor.capture_triton()

        timings = interleave(stopwatch, [*(ours.replays if ours else ()), *theirs.values(), *peers], turns)
        triton_us = timings.pop().latency_us if peers else None
        reported = timings[: len(programs)]
        ours_us = [timing.latency_us for timing in reported]
        if not theirs:
            return Comparison(ours_us, None, "", note)
        name, best = min(
            zip(theirs, timings[len(programs) :], strict=True), key=lambda pair: pair[1].latency_us
        )
        note = "; ".join(filter(None, (*unsteadiness([*reported, best]), peer_note)))
        peers_us: dict[str, float] = {}
        for call_name, timing in zip(theirs, timings[len(programs) :], strict=True):
            if peer := _peer_of(call_name):
                peers_us[peer] = min(timing.latency_us, peers_us.get(peer, math.inf))
        return Comparison(ours_us, best.latency_us, name, note, triton_us, peers_us)

    def release_memory(self) -> None:
        if self._torch:
            self._torch.cuda.empty_cache()

    def _open_gpu(self) -> None:
        # Not at the start: making a context disturbs the timings of the GPU worker.
        call("cuCtxSetCurrent", primary_context(self._gpu_index))
        if self._torch is None:
            self._stream = create_stream()
            return
        self._torch.cuda.set_device(self._gpu_index)
        self._torch.set_grad_enabled(False)
        self._torch_stream = self._torch.cuda.Stream()
        self._torch.cuda.set_stream(self._torch_stream)
        self._stream = self._torch_stream.cuda_stream


def _peer_of(call_name: str) -> str:
    """Some workloads have peers of several kinds. A call's name then starts with its kind and a colon."""
    return call_name.rpartition(":")[0]


def _finalists(stopwatch: Stopwatch, replays: dict[str, Callable[[], None]]) -> list[str]:
    """The calls that may be the fastest of their kind. Each is probed in both orders, as a card slows when hot."""
    probes_us = dict.fromkeys(replays, math.inf)
    for name in (*replays, *reversed(replays)):
        probes_us[name] = min(probes_us[name], *stopwatch.time_us(replays[name], 2, warm_ups=1))
    finalists = []
    for peer in dict.fromkeys(map(_peer_of, replays)):
        own = [name for name in replays if _peer_of(name) == peer]
        ranked = sorted(own, key=probes_us.__getitem__)[:_FINALISTS]
        finalists += [name for name in ranked if probes_us[name] <= _FINALIST_MARGIN * probes_us[ranked[0]]]
    return finalists


class _VendorGraphs:
    """Graphs of the vendor's fastest calls, among those that work and agree with our output."""

    def __init__(
        self, torch: Any, bench: Workbench, stopwatch: Stopwatch, turns: int, has_our_output: bool
    ) -> None:
        from ._torch_equivalents import torch_calls

        self._torch = torch
        self._bench = bench
        self._stopwatch = stopwatch
        self.turns = turns
        operator = bench.operator
        self._input_sets = [
            [self._view(tensor, address) for tensor, address in zip(operator.inputs, addresses, strict=True)]
            for addresses in bench.input_sets
        ]
        self._our_output = self._view(operator.output, bench.outputs[0]) if has_our_output else None
        # All stay alive to the end: destroying one may free a cuBLAS workspace that the others use.
        self._graphs: list[Any] = []

        self.replays: dict[str, Callable[[], None]] = {}
        refusals: dict[str, str] = {}
        for name, function in torch_calls(operator).items():
            try:
                self.replays[name] = self._capture(function)
            except Exception as error:
                refusals.setdefault(str(error).strip().partition("\n")[0][:160], name)
        self.absence = "; ".join(f"{name}: {why}" for why, name in refusals.items())
        self.absence = self.absence or "PyTorch has no call for this operator"

        self.replays = {name: self.replays[name] for name in _finalists(stopwatch, self.replays)}

    def capture_triton(self) -> tuple[list[Callable[[], None]], str]:
        """Its replay, if it does this operator; or else why that failed."""
        from ._triton_peer import triton_call

        try:
            function = triton_call(self._bench.operator)
            return [self._capture(function)] if function else [], ""
        except Exception as error:
            return [], f"Triton failed: {' '.join(str(error).split())[:300]}"

    def _view(self, tensor: Tensor, address: int) -> Any:
        interface = {"shape": (tensor.size_bytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        memory = SimpleNamespace(__cuda_array_interface__=interface)
        raw = self._torch.as_tensor(memory, device=f"cuda:{self._torch.cuda.current_device()}")
        return raw.view(getattr(self._torch, TYPES[tensor.dtype].numpy_name)).view(tensor.storage_shape)

    def _capture(self, function: Callable[..., Any]) -> Callable[[], None]:
        torch = self._torch
        run_once = functools.partial(function, *self._input_sets[0])
        # The first calls choose an algorithm and allocate workspaces, which a capture cannot do.
        self._require_agreement(run_once())
        if (workload := self._bench.operator.workload) and workload.is_quantised:
            # Such a call prepares each set of weights when it first sees it.
            for tensors in self._input_sets:
                function(*tensors)
        single_run_us = min(self._stopwatch.time_us(run_once, repeats=3))
        self.turns = self.turns or careful_turns(single_run_us, len(self._input_sets))

        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        # A result is freed just before its slot's turn, so the allocator rotates outputs as we do.
        results: list[Any] = [None] * len(self._bench.outputs)
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            for turn in range(self.turns):
                position = turn % len(self._input_sets)
                results[position % len(results)] = None
                results[position % len(results)] = function(*self._input_sets[position])
        return graph.replay

    def _require_agreement(self, result: Any) -> None:
        if tuple(result.shape) != self._bench.operator.output.storage_shape:
            raise ValueError(f"its result has the shape {tuple(result.shape)}")
        if self._our_output is None:
            return
        ours, theirs = (
            tensor.reshape(-1)[:_COMPARED_ELEMENTS].double() for tensor in (self._our_output, result)
        )
        error, norm = float((theirs - ours).norm()), float(ours.norm())
        if not error <= _MAX_RELATIVE_ERROR * norm:
            raise ValueError(f"its result differs from ours by a norm of {error:.3g} in {norm:.3g}")
