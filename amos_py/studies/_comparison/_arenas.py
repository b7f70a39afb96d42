"""Where strategies compete: a recorded space, a surrogate, or a workload's own space on a device."""

from __future__ import annotations

import copy
import functools
import random
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from ...commands import RETIMED_POINTS
from ...core import AmosError
from ...evaluators import (
    Evaluator,
    Finalist,
    RecordedGenerator,
    Surrogate,
    card_of,
    replayed_outcome,
    todays_space,
)
from ...hw_abstraction import Processor
from ...recorded import load_space, load_whole_space, settle
from ...reference import require_defined
from ...runtime import Outcome
from ...search import fastest_first, samples
from ...space import Config, LatencySource
from ...tasks import Narrowing, Workload, build_generator
from ...tensorization_phases import Target
from ...workers import ProcessPool

_TEST_POINTS, _TEST_POINTS_ON_A_GPU = 256, 64


class Arena(ABC):
    name: str
    facts: dict[str, Any]  # for the report
    test_points: list[Config]  # on which every cost model is scored
    needs_gpu = False
    strategy_workers: ProcessPool | None = None  # Where these are given, searches run at once, from threads.

    @property
    @abstractmethod
    def jobs(self) -> int:
        """The compile workers that the clock assumes."""

    @abstractmethod
    def new_generator(self) -> Target:
        """With nothing cached, so that no strategy gains from the one before it."""

    @abstractmethod
    def try_all(self, configs: Sequence[Config]) -> list[Outcome]:
        """A point has one latency and one cost, whoever asks for it."""

    @abstractmethod
    def settled_us(self, seen_us: Mapping[Config, float | None]) -> Mapping[Config, float]:
        """The latencies by which runs are scored, once all have ended. The least is the best."""


class ReplayArena(Arena):
    def __init__(self, source: str) -> None:
        self._source = source
        self._recorded = recorded = load_space(source)
        self.name = recorded.name
        self.is_exhaustive = recorded.is_exhaustive
        self.facts = {
            "workload": recorded.origin.workload,
            "dtype": recorded.origin.dtype,
            "device": recorded.origin.card["name"],
            "latency_source": str(recorded.replay_source),
            "points": len(recorded.points),
        }
        self.test_points = random.Random(0).sample(
            list(recorded.points), min(_TEST_POINTS, len(recorded.points))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_once, (self._source,)

    @property
    def jobs(self) -> int:
        return self._recorded.jobs

    def new_generator(self) -> Target:
        return RecordedGenerator(self._recorded)

    def try_all(self, configs: Sequence[Config]) -> list[Outcome]:
        return [replayed_outcome(self._recorded, config) for config in configs]

    def settled_us(self, seen_us: Mapping[Config, float | None]) -> Mapping[Config, float]:
        return self._recorded.settled_us


@functools.cache
def _read_once(source: str) -> ReplayArena:
    """In a worker, which ends with its comparison."""
    return ReplayArena(source)


class SurrogateArena(Arena):
    """The surrogate is fitted once, and travels to the workers."""

    def __init__(self, source: str) -> None:
        whole = load_whole_space(source)
        self._surrogate = Surrogate(space := todays_space(whole))
        self.name = whole.name
        self.facts = {
            "workload": whole.origin.workload,
            "dtype": whole.origin.dtype,
            "device": whole.origin.card["name"],
            "latency_source": str(whole.answer_source),
            "points": len(space.points),
        }
        self.test_points = _random_test_points(space.generator, _TEST_POINTS)

    @property
    def jobs(self) -> int:
        return self._surrogate.space.whole.jobs

    def new_generator(self) -> Target:
        generator = copy.copy(self._surrogate.space.generator)
        generator.forget()
        return generator

    def generator_under(self, rule: str) -> Target:
        """It keeps to the knobs and choices that the surrogate knows."""
        space = self._surrogate.space
        generator = build_generator(space.operator, card_of(space.whole), replace(space.narrowing, rule=rule))
        generator = generator.as_of(space.whole.origin.generator_version)
        generator.forget()
        return generator

    def try_all(self, configs: Sequence[Config]) -> list[Outcome]:
        return self._surrogate.trials(configs)

    def settled_us(self, seen_us: Mapping[Config, float | None]) -> Mapping[Config, float]:
        passed = [self._surrogate.best, *(config for config, us in seen_us.items() if us)]
        return dict(zip(passed, self._surrogate.settled_us(passed), strict=True))


def _random_test_points(generator: Target, count: int) -> list[Config]:
    """The seed is not 0, with which `random` would try these very points."""
    return list(dict.fromkeys(samples(generator.space, random.Random("test points"), count)))


class LiveArena(Arena):
    def __init__(self, workload: Workload, narrowing: Narrowing, evaluator: Evaluator) -> None:
        self._operator = operator = evaluator.operator(workload)
        require_defined(operator)
        self._narrowing = narrowing
        self._evaluator = evaluator
        self._generator = evaluator.generator(operator, narrowing)
        self._outcomes: dict[Config, Outcome] = {}
        self.name = operator.name
        self.needs_gpu = evaluator.source == LatencySource.MEASURED
        self.facts = {
            "workload": operator.name,
            "dtype": operator.dtype,
            "device": evaluator.device.name,
            "latency_source": str(evaluator.source),
            "points": None,
            "narrowing": narrowing.without_defaults(),
        }
        if isinstance(evaluator.device, Processor):
            self.facts |= {"threads": evaluator.device.threads, "frozen": operator.is_frozen}
        count = _TEST_POINTS_ON_A_GPU if self.needs_gpu else _TEST_POINTS
        self.test_points = _random_test_points(self._generator, count)

    @property
    def jobs(self) -> int:
        return max(self._evaluator.jobs, 1)

    def new_generator(self) -> Target:
        generator = self._evaluator.generator(self._operator, self._narrowing)
        generator.forget()
        return generator

    def try_all(self, configs: Sequence[Config]) -> list[Outcome]:
        new = [config for config in configs if config not in self._outcomes]
        try:
            futures = [self._evaluator.submit(self._generator, config) for config in new]
            for config, future in zip(new, futures, strict=True):
                self._outcomes[config] = replace(future.result(), program=None, binary=None)
        finally:
            self._evaluator.cancel_pending()
        return [self._outcomes[config] for config in configs]

    def settled_us(self, seen_us: Mapping[Config, float | None]) -> Mapping[Config, float]:
        first_us = {config: us for config, us in seen_us.items() if us}
        leaders = fastest_first(first_us)[:RETIMED_POINTS] if self.needs_gpu else []
        finalists = [Finalist(config, None) for config in leaders]
        retimed_us = {}
        for config, outcome in zip(
            leaders, self._evaluator.confirm(self._generator, finalists).result(), strict=True
        ):
            if outcome.failure or not outcome.latency_us:
                del first_us[config]
            else:
                retimed_us[config] = outcome.latency_us
        if not first_us:
            raise AmosError(f"every trial of {self.name} failed; run `amos doctor`")
        return settle(first_us, retimed_us)


class SharedLiveArena(LiveArena):
    """Many searches use the device at once, so it never waits for a strategy. Their seconds then mean little."""

    def __init__(self, workload: Workload, evaluator: Evaluator, strategy_workers: ProcessPool) -> None:
        super().__init__(workload, Narrowing(), evaluator)
        self.strategy_workers = strategy_workers
        self.test_points = []  # A cost model cannot be scored while it lives in a worker.
        self._trials: dict[Config, Future[Outcome]] = {}
        self._lock = threading.Lock()

    def new_generator(self) -> Target:
        """The caches stay, since other searches are using them."""
        return self._evaluator.generator(self._operator, self._narrowing)

    def try_all(self, configs: Sequence[Config]) -> list[Outcome]:
        with self._lock:
            for config in configs:
                if config not in self._trials:
                    self._trials[config] = self._evaluator.submit(self._generator, config)
        return [self._trials[config].result() for config in configs]
