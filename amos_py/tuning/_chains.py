"""Which way of launching runs a tuned kernel fastest in a chain of kernels, as a model's layers are."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import TIMEOUT_MAX
from typing import Any

from ..core import AmosError
from ..evaluators import ChainTimer, Evaluator
from ..hw_abstraction import Machine
from ..ir import Program
from ..records import RunKey, Winner, description_to_json, program_from_json
from ..runtime import DiskCache, Outcome, cache_folder
from ..tasks import Workload
from ..tensorization_phases import Plan
from ._session import TimeLimit
from ._stored import stored_plan

_CACHE_LIMIT_BYTES = 128 << 20
_CLEAR_GAIN = 0.99  # So short a timing cannot tell closer contenders apart.


@dataclass(frozen=True, eq=False)
class StoredKernel:
    """A compile worker builds this as it would a plan, so that no time goes on planning here."""

    workload: Workload
    device: Machine
    key: RunKey
    winner: Winner
    launch: Any = None  # one of `Plan.dependent_launches`

    def build(self) -> Program:
        plan = stored_plan(self.workload.operator(), self.device, self.key, self.winner)
        if plan is None or self.launch is None:
            raise AmosError("its schedule cannot be built again")
        return plan.launched(self.launch).build()


def fastest_in_a_chain(
    kernels: Sequence[StoredKernel], evaluator: Evaluator, limit: TimeLimit
) -> Iterator[Program]:
    """Each kernel's own program, or a verified one of the same schedule with a dependent launch.

    The choices are kept in the cache folder. The kernels that the time does not reach keep their programs.
    """
    cache = DiskCache(cache_folder() / "chains", _CACHE_LIMIT_BYTES)
    keys = [
        repr((each.winner.program, evaluator.name_in_records, Plan.dependent_launches)) for each in kernels
    ]
    known = [cache.get(key) for key in keys]
    timer = evaluator.chain_timer if None in known and limit.seconds_left > 0 else None
    trials = [
        _submit(each, timer) if timer and not entry else []
        for each, entry in zip(kernels, known, strict=True)
    ]
    try:
        for kernel, key, entry, futures in zip(kernels, keys, known, trials, strict=True):
            if entry:
                yield program_from_json(*json.loads(entry))
            elif program := _fastest(futures, limit):
                cache.put(key, json.dumps([description_to_json(program), program.source]).encode())
                yield program
            else:
                yield kernel.winner.program
    finally:
        for futures in trials:
            for future in futures:
                future.cancel()


def _submit(kernel: StoredKernel, timer: ChainTimer) -> list[Future[Outcome]]:
    """A trial times a graph of many launches in a row, which is a chain."""
    contenders = [kernel.winner.program, *(replace(kernel, launch=each) for each in Plan.dependent_launches)]
    operator = kernel.workload.operator()
    return [timer.submit(operator, each, anew=True) for each in contenders]


def _fastest(futures: Sequence[Future[Outcome]], limit: TimeLimit) -> Program | None:
    """The first is the ordinary launch. None if they cannot all be timed."""
    if not futures:
        return None
    try:
        ordinary, *dependent = (each.result(min(limit.seconds_left, TIMEOUT_MAX)) for each in futures)
    except (TimeoutError, AmosError):
        return None
    if ordinary.latency_us is None:
        return None
    faster = [
        each for each in dependent if each.latency_us and each.latency_us < _CLEAR_GAIN * ordinary.latency_us
    ]
    return min(faster, key=lambda each: each.latency_us or 0, default=ordinary).program
