"""The GPU worker: verifies and times candidates, for one operator at a time."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...core import AmosError, StageTimer, TimedStage, stage
from ...ir import Operator, Program, numpy_dtype
from ...space import Failure
from .._cuda._driver import (
    DriverError,
    bindings,
    call,
    compute_capability,
    create_stream,
    device_attribute,
    primary_context,
)
from .._cuda._launcher import LoadedProgram
from .._cuda._memory import download, upload
from .._outcome import CandidateError
from ._timing import Graph, Stopwatch, Timing, careful_turns, interleave, quick_latency_us
from ._verifier import Verifier, memory_needed_bytes
from ._workbench import NAN_BYTE, Workbench, load_reference

Compiled = tuple[Program, bytes]  # with its cubin

_FAILURES = {
    "CUDA_ERROR_ILLEGAL_ADDRESS": Failure.ILLEGAL_ACCESS,
    "CUDA_ERROR_MISALIGNED_ADDRESS": Failure.ILLEGAL_ACCESS,
    "CUDA_ERROR_INVALID_ADDRESS_SPACE": Failure.ILLEGAL_ACCESS,
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": Failure.ILLEGAL_ACCESS,  # how a bad TMA copy shows
    "CUDA_ERROR_LAUNCH_TIMEOUT": Failure.TIMEOUT,
}


class GpuServer:
    _bench: Workbench
    _verifier: Verifier

    def __init__(self, gpu_index: int) -> None:
        call("cuCtxSetCurrent", primary_context(gpu_index))
        self._l2_bytes = device_attribute(gpu_index, "L2_CACHE_SIZE")
        self._arch = f"sm_{compute_capability(gpu_index)}"
        self._stream = create_stream()
        self._stopwatch = Stopwatch(self._stream)

    def prepare(self, operator: Operator, timed: bool) -> float:
        """Set up inputs and reference. Gives the seconds that the reference adds to each check."""
        with stage("set up the reference"), _enough_memory(operator):
            self._release()
            reference = load_reference(operator, self._arch)
            self._bench = Workbench(operator, self._l2_bytes if timed else 0, self._stream)
            self._bench.fill_inputs(reference)
            self._verifier = Verifier(self._bench, reference, self._arch)
        return self._verifier.recompute_seconds

    def measure(self, compiled: Compiled, timed: bool, best_us: float) -> float | None:
        bench = self._bench
        with _blame_candidate():
            with stage("load"):
                loaded = LoadedProgram(*compiled)
                scratch = bench.scratch_for(loaded)
            with stage("verify"):
                single_run_us = self._verifier.verify(loaded, scratch)
            if not timed:
                return None

            def capture(turns: int) -> Graph:
                return Graph(lambda turn: bench.launch(loaded, turn, scratch), turns, self._stream)

            with stage("measure"):
                return quick_latency_us(
                    self._stopwatch, capture, len(bench.input_sets), single_run_us, best_us
                )

    def time_carefully(self, finalists: Sequence[Compiled]) -> list[Timing]:
        with stage("measure the finalists"), _blame_candidate():
            graphs = ProgramGraphs(self._bench, self._stopwatch, finalists)
            return interleave(self._stopwatch, graphs.replays, graphs.turns)

    def run(self, operator: Operator, compiled: Compiled, inputs: Sequence[np.ndarray]) -> np.ndarray:
        with _enough_memory(operator):
            bench = Workbench(operator, 0, self._stream)
        with _blame_candidate():
            for address, array in zip(bench.input_sets[0], inputs, strict=True):
                upload(address, array, self._stream)
            loaded = LoadedProgram(*compiled)
            scratch = bench.scratch_for(loaded)
            bench.poison(loaded, scratch, NAN_BYTE)
            bench.launch(loaded, 0, scratch)
            output = operator.output
            return download(bench.outputs[0], output.storage_shape, numpy_dtype(output.dtype), self._stream)

    def _release(self) -> None:
        if hasattr(self, "_verifier"):
            del self._verifier
        if hasattr(self, "_bench"):
            del self._bench


class StagedServer:
    """Answers for a server, and adds the stages timed since its last answer, those of a failed call too."""

    def __init__(self, make_server: Callable[[int], Any], gpu_index: int) -> None:
        self._server = make_server(gpu_index)
        self._timer = StageTimer()

    def call(self, method: str, *arguments: Any) -> tuple[Any, tuple[TimedStage, ...]]:
        with self._timer.recording("GPU worker"):
            answer = getattr(self._server, method)(*arguments)
        return answer, self._timer.take()


class ProgramGraphs:
    """A graph for each of some verified programs, all of one length, to be timed side by side."""

    def __init__(self, bench: Workbench, stopwatch: Stopwatch, programs: Sequence[Compiled]) -> None:
        self._loaded = [LoadedProgram(*compiled) for compiled in programs]
        launches = [functools.partial(bench.launch, loaded) for loaded in self._loaded]
        # These runs also allocate the scratch, and leave the first input set's result in the first output.
        fastest_us = min(
            min(stopwatch.time_us(functools.partial(launch, 0), repeats=3)) for launch in launches
        )
        self.turns = careful_turns(fastest_us, len(bench.input_sets))
        self.replays = [Graph(launch, self.turns, bench.stream).replay for launch in launches]


@contextlib.contextmanager
def _blame_candidate() -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        # A fault in a kernel spoils the context for good; a refused launch does not.
        (is_spoiled,) = bindings().cuCtxSynchronize()
        failure = _FAILURES.get(error.status, Failure.CRASH if is_spoiled else Failure.LAUNCH_ERROR)
        raise CandidateError(failure, str(error)) from None


@contextlib.contextmanager
def _enough_memory(operator: Operator) -> Iterator[None]:
    try:
        yield
    except DriverError as error:
        if error.status != "CUDA_ERROR_OUT_OF_MEMORY":
            raise
        raise AmosError(
            f"{operator.name} needs {memory_needed_bytes(operator) / 2**30:.1f} GiB of GPU memory or more, "
            "which is not free; end other work on the GPU, or use a smaller problem"
        ) from None
