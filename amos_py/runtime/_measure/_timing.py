"""Timing launches: CUDA graphs between events."""

import contextlib
import itertools
import math
import statistics
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._cuda._driver import DriverError, bindings, call, release

SLOW_FACTOR = 3.0  # a candidate this much slower than the best is not worth timing well
_BARE_LAUNCH_US = 5.0  # what events around a launch add, outside a graph
_BARE_LAUNCH_NOISE_US = 30.0
_QUICK_REPLAY_US = 600.0  # the gap between two replays, a few microseconds, must vanish in it
_CAREFUL_REPLAY_US = 2000.0
_LONG_REPLAY_US = 5000.0
_WINDOW_US = 25_000.0
_ROUNDS = 6


class Stopwatch:
    def __init__(self, stream: int) -> None:
        self._stream = stream
        self._events: list[Any] = []

    def time_us(self, enqueue: Callable[[], None], repeats: int, warm_ups: int = 0) -> list[float]:
        """The repeats run back to back; a warm-up keeps the GPU busy while the first is enqueued."""
        while len(self._events) <= repeats:
            event = call("cuEventCreate", 0)
            weakref.finalize(self, release, call("cuCtxGetCurrent"), "cuEventDestroy", event).atexit = False
            self._events.append(event)
        events = self._events[: repeats + 1]
        for _ in range(warm_ups):
            enqueue()
        call("cuEventRecord", events[0], self._stream)
        for event in events[1:]:
            enqueue()
            call("cuEventRecord", event, self._stream)
        call("cuStreamSynchronize", self._stream)
        return [1e3 * call("cuEventElapsedTime", start, end) for start, end in itertools.pairwise(events)]


class Graph:
    """The work that `launch(turn)` puts on the stream, for each turn."""

    def __init__(self, launch: Callable[[int], None], turns: int, stream: int) -> None:
        self._stream = stream
        self._launch = launch  # it holds the code and the memory that the graph uses
        call("cuStreamBeginCapture", stream, bindings().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            for turn in range(turns):
                launch(turn)
        except BaseException:
            with contextlib.suppress(DriverError):
                call("cuGraphDestroy", call("cuStreamEndCapture", stream))
            raise
        graph = call("cuStreamEndCapture", stream)
        try:
            self._handle = call("cuGraphInstantiate", graph, 0)
        finally:
            call("cuGraphDestroy", graph)
        context = call("cuCtxGetCurrent")
        weakref.finalize(self, release, context, "cuGraphExecDestroy", self._handle).atexit = False

    def replay(self) -> None:
        call("cuGraphLaunch", self._handle, self._stream)


@dataclass(frozen=True)
class Timing:
    latency_us: float
    spread: float  # the range of its rounds without the two extremes, over their median


def quick_latency_us(
    stopwatch: Stopwatch,
    capture: Callable[[int], Graph],
    set_count: int,
    single_run_us: float,
    best_us: float,
) -> float:
    """A few milliseconds of timing, or less for a candidate far slower than `best_us`."""
    if single_run_us > SLOW_FACTOR * best_us + _BARE_LAUNCH_NOISE_US:
        single_run_us = _without_the_host_us(stopwatch, capture, single_run_us)
        if single_run_us > SLOW_FACTOR * best_us:
            return single_run_us
    turns = _turns(_QUICK_REPLAY_US, single_run_us, set_count)
    graph = capture(turns)
    replays_us = stopwatch.time_us(graph.replay, repeats=1, warm_ups=1)
    if replays_us[0] / turns <= SLOW_FACTOR * best_us:
        is_long = replays_us[0] > _LONG_REPLAY_US
        replays_us += stopwatch.time_us(
            graph.replay, repeats=2 if is_long else 4, warm_ups=0 if is_long else 1
        )
    return statistics.median(replays_us) / turns


def _without_the_host_us(
    stopwatch: Stopwatch, capture: Callable[[int], Graph], single_run_us: float
) -> float:
    """A busy host can hold up a bare launch for many times its length, but not the launches within a graph."""
    if single_run_us > _LONG_REPLAY_US:
        return single_run_us
    turns = math.ceil(_QUICK_REPLAY_US / single_run_us)
    (replay_us,) = stopwatch.time_us(capture(turns).replay, repeats=1, warm_ups=1)
    return min(single_run_us, replay_us / turns)


def careful_turns(single_run_us: float, set_count: int) -> int:
    return _turns(_CAREFUL_REPLAY_US, single_run_us, set_count)


def interleave(stopwatch: Stopwatch, replays: Sequence[Callable[[], None]], turns: int) -> list[Timing]:
    """Time graphs of `turns` launches in equal windows, so that heat and power limits hit all alike."""
    probes_us = [max(stopwatch.time_us(replay, repeats=1, warm_ups=1)[0], 1.0) for replay in replays]
    rounds_us: list[list[float]] = [[] for _ in replays]
    for round_number in range(_ROUNDS):
        for position in order_of_round(len(replays), round_number):
            repeats = math.ceil(_WINDOW_US / probes_us[position])
            window_us = stopwatch.time_us(replays[position], repeats, warm_ups=1)
            rounds_us[position].append(statistics.median(window_us) / turns)
    return [summarize(sorted(latencies_us)) for latencies_us in rounds_us]


def order_of_round(count: int, round_number: int) -> list[int]:
    """Rotated, and every other round reversed: by rotation alone each would always follow the same one."""
    order = [(position + round_number // 2) % count for position in range(count)]
    return order[::-1] if round_number % 2 else order


def summarize(sorted_us: list[float]) -> Timing:
    median_us = statistics.median(sorted_us)
    return Timing(median_us, (sorted_us[-2] - sorted_us[1]) / median_us)


def _turns(replay_us: float, single_run_us: float, set_count: int) -> int:
    """Whole passes over the input sets, so that each is as cold at the next replay."""
    launch_us = max(single_run_us - _BARE_LAUNCH_US, 3.0)
    return set_count * math.ceil(replay_us / (launch_us * set_count))
