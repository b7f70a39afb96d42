"""Nested stages of work, timed by the wall clock and by the thread's CPU clock."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter_ns, thread_time_ns
from typing import Any, Literal, NamedTuple

Kind = Literal["cold", "cache hit", "warm-up"]
KINDS: tuple[Kind, ...] = ("cold", "cache hit", "warm-up")


class TimedStage(NamedTuple):
    """One finished instance. It is plain data, so a worker can send it to its parent."""

    path: tuple[str, ...]  # the recording's name, then the stages from the outermost in
    kind: Kind
    start_ns: int  # on the monotonic clock, which the processes of one machine share
    wall_ns: int
    cpu_ns: int
    self_wall_ns: int
    self_cpu_ns: int
    timer_ns: int  # spent on timing the stages just inside it; no part of its self time
    process: int
    thread: int


class _ThreadState(threading.local):
    innermost: _OpenStage | None = None


_state = _ThreadState()
_OFF = nullcontext()


def stage(name: str, kind: Kind | None = None) -> AbstractContextManager[None]:
    """Time a `with` block, if this thread is recording. Without a `kind` it has that of the stage around it."""
    outer = _state.innermost
    if outer is None:
        return _OFF
    return _OpenStage(outer.timer, (*outer.path, name), kind or outer.kind, outer.owner)


def current_timer() -> StageTimer | None:
    """The one that this thread is recording for, to be handed to the threads that it starts."""
    return _state.innermost.timer if _state.innermost else None


def recording(timer: StageTimer | None, name: str) -> AbstractContextManager[None]:
    return timer.recording(name) if timer else _OFF


class StageTimer:
    """Collects the stages of any number of recordings, threads and processes."""

    def __init__(self) -> None:
        self.stages: list[TimedStage] = []
        self.nvtx = _find_nvtx()

    def recording(self, name: str, kind: Kind = "cold") -> AbstractContextManager[None]:
        """Turn `stage` on in this thread. What no stage within the block claims is the recording's self time."""
        return _OpenStage(self, (name,), kind, (os.getpid(), threading.get_native_id()))

    def merge(self, stages: Iterable[TimedStage]) -> None:
        """Add what another process has recorded."""
        self.stages.extend(stages)

    def take(self) -> tuple[TimedStage, ...]:
        """Hand over what has been recorded, to be merged in another process."""
        stages, self.stages = self.stages, []
        return tuple(stages)


class _OpenStage:
    __slots__ = (
        "entered_ns", "inner_cpu_ns", "inner_wall_ns", "kind", "outer", "owner", "path", "start_cpu_ns", "start_ns",
        "timer", "timer_ns",
    )  # fmt: skip

    def __init__(self, timer: StageTimer, path: tuple[str, ...], kind: Kind, owner: tuple[int, int]) -> None:
        self.timer = timer
        self.path = path
        self.kind = kind
        self.owner = owner
        self.inner_wall_ns = self.inner_cpu_ns = self.timer_ns = 0

    def __enter__(self) -> None:
        self.entered_ns = perf_counter_ns()
        self.outer = _state.innermost
        _state.innermost = self
        if self.timer.nvtx:
            self.timer.nvtx.push_range(self.path[-1], domain="amos")
        self.start_ns = perf_counter_ns()
        self.start_cpu_ns = thread_time_ns()

    def __exit__(self, *_: object) -> None:
        cpu_ns = thread_time_ns() - self.start_cpu_ns
        wall_ns = perf_counter_ns() - self.start_ns
        if self.timer.nvtx:
            self.timer.nvtx.pop_range(domain="amos")
        outer = _state.innermost = self.outer
        self_wall_ns = wall_ns - self.inner_wall_ns - self.timer_ns
        # Timing never waits, so its wall time stands for its CPU time and spares two dear calls.
        self_cpu_ns = max(cpu_ns - self.inner_cpu_ns - self.timer_ns, 0)
        fields = (
            self.path,
            self.kind,
            self.start_ns,
            wall_ns,
            cpu_ns,
            self_wall_ns,
            self_cpu_ns,
            self.timer_ns,
        )
        self.timer.stages.append(tuple.__new__(TimedStage, fields + self.owner))  # twice as fast as a call
        if outer is not None and len(self.path) > 1:
            outer.inner_wall_ns += wall_ns
            outer.inner_cpu_ns += cpu_ns
            outer.timer_ns += perf_counter_ns() - self.entered_ns - wall_ns


def _find_nvtx() -> Any:
    try:
        import nvtx
    except ImportError:
        return None
    # NVIDIA's wheels of the C library can leave an empty namespace of this name.
    return nvtx if hasattr(nvtx, "push_range") else None
