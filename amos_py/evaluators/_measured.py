"""Latencies measured on a GPU."""

import atexit
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial

from ..hw_abstraction import Device
from ..ir import Operator, Program
from ..runtime import Measurer, Outcome, find_capacity, require_room
from ..space import Config, LatencySource
from ..tasks import Narrowing
from ..tensorization_phases import Target
from ..workers import in_background
from ._cards._card_group import Card, CardGroup
from ._evaluator import ChainTimer, Checker, Evaluator, Finalist, Runner, VendorTimer, build_failure, finished

_LEAST_SECONDS_PER_FINALIST = 0.2
_RETIMING_FACTOR = 3  # a long kernel runs so many times as often in the finals as in its trial

# Workers take seconds to start, so calls in one process share them. The keys are GPU indices.
_measurers: dict[int, Measurer] = {}
_opening = threading.Lock()


@atexit.register
def close_measurers(gpu_indices: Iterable[int] | None = None) -> None:
    for index in list(_measurers if gpu_indices is None else gpu_indices):
        if measurer := _measurers.pop(index, None):
            measurer.close()


def on_one_card(device: Device, gpu_index: int, jobs: int | None) -> "MeasuredEvaluator":
    card = Card(device, find_capacity(gpu_index))
    return MeasuredEvaluator(card, partial(_shared_measurer, gpu_index, jobs), gpu_index=gpu_index)


def _shared_measurer(gpu_index: int, jobs: int | None) -> Measurer:
    if gpu_index in _measurers and jobs not in (None, _measurers[gpu_index].jobs):
        close_measurers([gpu_index])
    if gpu_index not in _measurers:
        _measurers[gpu_index] = Measurer(gpu_index, jobs)
    return _measurers[gpu_index]


class MeasuredEvaluator(Evaluator):
    """It measures through one card's Measurer, or through a group of cards that answers as one does."""

    source = LatencySource.MEASURED
    verifier = "gpu"
    finalist_count = 5
    device: Device

    def __init__(
        self,
        card: Card,
        open_measurer: Callable[[], Measurer | CardGroup],
        notes: Sequence[str] = (),
        gpu_index: int | None = None,
    ) -> None:
        """`open_measurer` starts the workers at its first call, and returns the same ones afterwards."""
        self.device = card.device
        self.gpu_index = gpu_index  # A group of cards has none.
        self._capacity = card.capacity
        self._open_measurer = open_measurer
        self._notes = notes

    @property
    def measurer(self) -> Measurer | CardGroup:
        with _opening:
            return self._open_measurer()

    def start(self) -> None:
        with _opening:
            self._open_measurer()

    @property
    def jobs(self) -> int:
        return self.measurer.jobs

    def generator(self, operator: Operator, narrowing: Narrowing) -> Target:
        if self._capacity:
            require_room(operator, self._capacity.memory_bytes)
        return super().generator(operator, narrowing)

    def submit(self, generator: Target, config: Config) -> Future[Outcome]:
        return self._submit(generator, config, timed=True)

    def repeat(self, generator: Target, config: Config) -> Future[Outcome]:
        return self._submit(generator, config, timed=True, anew=True)

    def verify(self, generator: Target, config: Config) -> Future[Outcome]:
        return self._submit(generator, config, timed=False)

    def confirm(
        self, generator: Target, finalists: Sequence[Finalist], deadline: float | None = None
    ) -> Future[list[Outcome]]:
        builds = [
            finished(Outcome(program=each.program)) if each.program else self.verify(generator, each.config)
            for each in finalists
        ]

        def retime() -> list[Outcome]:
            built = [build.result() for build in builds]
            programs = [outcome.program for outcome in built if outcome.program and not outcome.failure]
            if not programs:
                return built
            operator = generator.plan(finalists[0].config).operator
            retimed = iter(self.measurer.retime(operator, programs).result())
            return [outcome if outcome.failure else next(retimed) for outcome in built]

        return in_background(retime)

    def seconds_per_finalist(self, trial_seconds: float) -> float:
        return max(_LEAST_SECONDS_PER_FINALIST, _RETIMING_FACTOR * trial_seconds)

    def verified_program(self, generator: Target, config: Config) -> Program:
        return generator.plan(config).build()

    def build_ahead(self, generator: Target, configs: Sequence[Config]) -> None:
        for config in configs:
            self.measurer.build_ahead(generator.plan(config))

    def cancel_pending(self) -> None:
        self.measurer.cancel_pending()

    def notes(self) -> list[str]:
        return list(self._notes)

    @property
    def checker(self) -> Checker:
        return self

    @property
    def runner(self) -> Runner:
        return self.measurer

    @property
    def vendor_timer(self) -> VendorTimer:
        return self.measurer

    @property
    def chain_timer(self) -> ChainTimer | None:
        return self.measurer if self.device.has_tma else None  # Both came with Hopper.

    def _submit(
        self, generator: Target, config: Config, *, timed: bool, anew: bool = False
    ) -> Future[Outcome]:
        try:
            plan = generator.plan(config)
        except Exception as error:
            return finished(build_failure(error))
        return self.measurer.submit(plan.operator, plan, timed=timed, anew=anew)
