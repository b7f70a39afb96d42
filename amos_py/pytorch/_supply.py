"""Where a graph's kernels come from: the records, the nearest record, a search, or the analytic model."""

import math
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from ..core import AmosError, progress_bar
from ..evaluators import Evaluator, choose_evaluator
from ..ir import Operator, Program
from ..operators import check_workload
from ..records import Records, RunKey, Stop, TaskKey, Winner
from ..runtime import Kernel, make_kernel
from ..search import FIRST_TURN_IN_HASTE
from ..tasks import Narrowing, SearchOptions, Workload
from ..tuning import (
    ANALYTIC_STRATEGY,
    NEAREST_STRATEGY,
    Adaptation,
    LayerSearch,
    StoredKernel,
    TimeLimit,
    best_of,
    known_fault,
    named_task,
    nearest_winners,
    own_winner,
    records_path,
    stored_kernel,
    tune_layers,
)
from ._options import BackendOptions

_ORIGINS = {NEAREST_STRATEGY: "nearest record", ANALYTIC_STRATEGY: "analytic model"}
_NEAR_SIZE_RATIO = 2.0  # With a budget, a record that is further off only gives a search its start.
_MOST_TIME_FOR_NEAR_RECORDS = 0.5  # It is a share of the limit.
_ADAPTATIONS_AHEAD = 1  # So many compile while another is finished. Its finals wait behind their trials.
# PyTorch can run a layer that has no kernel by then. Starting the workers alone takes some seconds.
_GIVE_UP_FACTOR, _LEAST_GIVE_UP_SECONDS = 1.1, 10.0

# These are never dropped, since a CUDA graph that captured one may outlive the compiled model.
_kernels: dict[Program, Kernel] = {}


class KernelRequest(NamedTuple):
    workload: str
    dtype: str
    device: str  # it is spelled as for --device
    threads: int | None = None  # of a kernel for the CPU
    frozen: bool = False
    keeps_groups_apart: bool = False
    out_dtype: str | None = None

    def operator(self) -> Operator:
        return self.as_workload().operator()

    def as_workload(self, count: int = 1) -> Workload:
        return Workload(self.workload, self.dtype, out_dtype=self.out_dtype, count=count, frozen=self.frozen)

    def task(self) -> TaskKey:
        """It does without the operator, so a process that finds every kernel in the records imports no TVM."""
        return named_task(
            *check_workload(self.workload, self.dtype, None, self.out_dtype), self.frozen, self.evaluator()
        )

    def narrowing(self) -> Narrowing:
        return Narrowing(fixed={"merge": ["1"]} if self.keeps_groups_apart else {})

    def evaluator(self) -> Evaluator:
        return choose_evaluator(self.device, threads=self.threads)


@dataclass(frozen=True)
class SuppliedKernel:
    kernel: Kernel
    stored: StoredKernel
    origin: str  # "records", "search", "nearest record" or "analytic model"
    latency_source: str


def supply(
    requests: Iterable[KernelRequest], options: BackendOptions
) -> dict[KernelRequest, SuppliedKernel | AmosError]:
    """Each request gets a kernel, or the error that says why there is none. A repeated one weighs more."""
    counts, limit = Counter(requests), time_limit(options, time.perf_counter())
    if not counts:
        return {}
    errors: dict[KernelRequest, AmosError] = {}
    with Records(records_path(options.db)) as records:
        _start_workers_early(counts, records)
        unknown = _recall(list(counts), records, options, limit, errors)
        by_device = {(each.device, each.threads): each.evaluator() for each in unknown}
        for position, (device, evaluator) in enumerate(by_device.items()):
            requested = {
                each.as_workload(counts[each]): each
                for each in unknown
                if (each.device, each.threads) == device
            }
            failed = tune_layers(
                {
                    workload: LayerSearch(each.narrowing(), unknown[each])
                    for workload, each in requested.items()
                },
                evaluator,
                records,
                SearchOptions(trials=options.trials, seconds=options.time if options.trials else None),
                _first_part(limit, (position + 1) / len(by_device)),
                progress=options.progress,
            )
            for workload, error in failed.items():
                if not _best(requested[workload], records):  # An untuned one would do.
                    errors[requested[workload]] = error
        return {each: errors.get(each) or _stored(each, records, each in unknown) for each in counts}


def time_limit(options: BackendOptions, started: float, factor: float = 1.0) -> TimeLimit:
    if options.time is None or not options.trials:
        return TimeLimit()
    give_up_seconds = max(_GIVE_UP_FACTOR * options.time, _LEAST_GIVE_UP_SECONDS)
    return TimeLimit(factor * options.time, started, give_up_seconds)


def lasting(kernel: Kernel) -> Kernel:
    return _kernels.setdefault(kernel.program, kernel)


def _start_workers_early(requests: Iterable[KernelRequest], records: Records) -> None:
    """They take seconds to start, and so does TVM, which reading the first workload imports."""
    known = {task.workload for task in records.tasks()}
    if new := next((each for each in requests if each.workload not in known), None):
        with suppress(AmosError):  # The request meets the same error in its turn.
            new.evaluator().start()


def _first_part(limit: TimeLimit, share: float) -> TimeLimit:
    return TimeLimit(share * limit.seconds, limit.started, share * limit.give_up_seconds)


def _recall(
    requests: Sequence[KernelRequest],
    records: Records,
    options: BackendOptions,
    limit: TimeLimit,
    errors: dict[KernelRequest, AmosError],
) -> dict[KernelRequest, list[Winner]]:
    """Store what near records lead to. Give the requests that need tuning, each with the records to start from."""
    unknown: dict[KernelRequest, list[Winner]] = {}
    adaptations: deque[tuple[KernelRequest, Adaptation]] = deque()
    adapting = _first_part(limit, _MOST_TIME_FOR_NEAR_RECORDS)

    def begin(request: KernelRequest) -> None:
        task, narrowing = request.task(), request.narrowing()
        if (near := _near_winners(task, narrowing, records, has_budget=options.trials > 0)) is not None:
            unknown[request] = nearest_winners(records, task, any_epilogue=True)
            if near and adapting.seconds_left > 0:
                adaptation = Adaptation(request.operator(), narrowing, near, request.evaluator())
                adaptations.append((request, adaptation))

    def finish_oldest() -> None:
        request, adaptation = adaptations.popleft()
        with _noting_error(request, errors):
            if adaptation.finish(records):
                del unknown[request]

    with progress_bar("amos reads records", len(requests), "workload", shown=options.progress) as bar:
        for request in requests:
            with _noting_error(request, errors):
                begin(request)
            while len(adaptations) > (0 if request is requests[-1] else _ADAPTATIONS_AHEAD):
                finish_oldest()
            bar.update()
    return {request: relatives for request, relatives in unknown.items() if request not in errors}


@contextmanager
def _noting_error(request: KernelRequest, errors: dict[KernelRequest, AmosError]) -> Iterator[None]:
    try:
        yield
    except AmosError as error:
        errors[request] = error


def _near_winners(
    task: TaskKey, narrowing: Narrowing, records: Records, *, has_budget: bool
) -> list[Winner] | None:
    """Those that can stand in for a search. None if the records already have the kernel."""
    runs = [
        run for run in records.runs(task) if (winner := run.winner()) and narrowing.admits(winner.schedule)
    ]
    own = own_winner(runs)
    if own and own.trial_count:
        was_cut_off = own.stopped_by in (Stop.TIME, Stop.INTERRUPT) and own.trial_count < FIRST_TURN_IN_HASTE
        return [] if was_cut_off and has_budget else None
    most_size_ratio = _NEAR_SIZE_RATIO if has_budget else math.inf
    near = nearest_winners(records, task, any_epilogue=not has_budget, most_size_ratio=most_size_ratio)
    if has_budget or own:  # a search, or its own pick, beats an analytic pick for another size
        near = [each for each in near if each.trial_count]
    if not near:
        return None if own and not has_budget else []
    return None if any(run.key.strategy == NEAREST_STRATEGY for run in runs) else near


def _best(request: KernelRequest, records: Records) -> tuple[RunKey, Winner] | None:
    return best_of(records.runs(request.task()), request.narrowing(), None)


def _stored(request: KernelRequest, records: Records, was_searched: bool) -> SuppliedKernel:
    evaluator = request.evaluator()
    found = _best(request, records)
    assert found is not None
    key, winner = found
    is_emulated = evaluator.verifier == "emulator"
    if is_emulated or known_fault(None, winner.program):
        kernel = stored_kernel(request.operator(), evaluator.device, key, winner)
    else:  # a launch needs no plan, and making one takes a while
        kernel = make_kernel(request.operator, winner.program)
    stored = StoredKernel(request.as_workload(), evaluator.device, key, winner)
    origin = _ORIGINS.get(key.strategy, "search" if was_searched else "records")
    return SuppliedKernel(kernel if is_emulated else lasting(kernel), stored, origin, str(evaluator.source))
