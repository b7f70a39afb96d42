"""One whole space on its way into a file: random points first, and then rounds of what searches find."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from ..evaluators import Evaluator, TodaysSpace, finished
from ..recorded import Observation, WholeSpace, load_whole_space, save_whole_space
from ..records import Stop
from ..runtime import Outcome
from ..space import Config, LatencySource
from ..tuning import Proposer, Results, Search
from ..workers import ProcessPool, in_background
from ._recording import REASON_CHARACTERS, BaseRecording, SpaceRequest
from ._whole_rounds import Round, random_round, searched_round

_RANDOM_SHARE = 0.3
_SEARCHED_ROUNDS = 6
_LEAST_ROUND, _MOST_ROUND = 16, 250  # Only the next round's fit can remove a phantom, so rounds stay short.
_REPEATS_PER_ROUND = 8


class _RoundProposer(Proposer):
    """It hands out one round's points. Asked for more, it begins the next round."""

    def __init__(self, begin_round: Callable[[], Future[Round]]) -> None:
        self.round: Round = {}
        self.waiting: deque[Config] = deque()
        self._begin_round = begin_round

    def ask(self, count: int, lessons: object = None) -> Future[list[Config]]:
        if self.waiting:
            return finished(self._take(count))
        return in_background(self._refill, self._begin_round(), count)

    def _refill(self, chosen: Future[Round], count: int) -> list[Config]:
        self.round = chosen.result()
        self.waiting = deque(self.round)
        return self._take(count)

    def _take(self, count: int) -> list[Config]:
        return [self.waiting.popleft() for _ in range(min(count, len(self.waiting)))]


class WholeRecording(BaseRecording):
    """Its file is all its state, so a later sitting goes on with a new round."""

    points: dict[Config, Observation]

    def __init__(self, request: SpaceRequest, path: Path, evaluator: Evaluator, workers: ProcessPool) -> None:
        super().__init__(request, path, evaluator)
        self._workers = workers
        self.points = {}
        if path.exists():
            earlier = load_whole_space(path.absolute())
            self._go_on_from(earlier.origin, earlier.knobs)
            self.points = dict(earlier.points)
        self._saved_points = dict(self.points)
        self.wanted_count = max(request.whole or 0, len(self.points))
        self.round_number = max((point.round for point in self.points.values()), default=0)
        self._searched_earlier = sum(point.round > 0 for point in self.points.values())
        self._repeats: dict[Config, Future[Outcome]] = {}
        self._proposer = _RoundProposer(self._begin_round)
        self.search = Search(
            self._proposer, partial(map, partial(evaluator.submit, self.generator)), self._add
        )

    @property
    def is_between_rounds(self) -> bool:
        return not self._proposer.waiting

    def take_retimed(self) -> None:
        for config in [config for config, future in self._repeats.items() if future.done()]:
            future = self._repeats.pop(config)
            if future.cancelled() or future.exception():
                continue
            outcome, point = future.result(), self.points[config]
            if outcome.failure:
                reason = outcome.reason[:REASON_CHARACTERS]
                self.points[config] = point._replace(latency_us=None, failure=outcome.failure, reason=reason)
            else:
                self.points[config] = point._replace(repeated_us=outcome.latency_us)

    def _begin_round(self) -> Future[Round]:
        """Have a worker choose the next points, now that no trial of this space is in flight."""
        self.save()
        lacking = self.wanted_count - len(self.points)
        if self.missing_count is None:
            self.missing_count = lacking
        if not lacking:
            return finished({})
        random_count = max(round(_RANDOM_SHARE * self.wanted_count), _LEAST_ROUND)
        if (count := random_count - sum(not point.round for point in self.points.values())) > 0:
            self.round_number = 0
            return self._workers.submit(
                random_round, self.generator, self._request.seed, min(count, lacking), set(self.points)
            )
        self.round_number = 1 + max(point.round for point in self.points.values())
        # A few more points get all the rounds too, since it takes a fit to remove a phantom.
        searched_count = self.wanted_count - random_count - self._searched_earlier
        count = max(math.ceil(searched_count / _SEARCHED_ROUNDS), _LEAST_ROUND)
        self._repeat_some()
        return self._workers.submit(
            searched_round, self.todays_space(), self.round_number, min(count, lacking, _MOST_ROUND)
        )

    def _repeat_some(self) -> None:
        """The noise that matters is among the fastest tenth. The very fastest may be lucky, so these are spread."""
        if self._origin.latency_source == LatencySource.MEASURED:
            once = {
                config: point.latency_us
                for config, point in self.points.items()
                if point.latency_us and not point.repeated_us
            }
            fastest = sorted(once, key=once.__getitem__)[: max(len(once) // 10, _REPEATS_PER_ROUND)]
            for config in fastest[:: max(len(fastest) // _REPEATS_PER_ROUND, 1)]:
                self._repeats[config] = self._evaluator.repeat(self.generator, config)

    def _add(self, results: Results) -> None:
        for config, outcome in results:
            self.new_points += 1
            self.points[config] = Observation(
                latency_us=None if outcome.failure else outcome.latency_us,
                failure=outcome.failure,
                reason=outcome.reason[:REASON_CHARACTERS],
                compile_seconds=outcome.compile_seconds,
                run_seconds=outcome.run_seconds,
                round=self.round_number,
                expected_us=self._proposer.round[config],
            )
        self._require_hope()

    def todays_space(self) -> TodaysSpace:
        knobs, points = self.generator.space.knobs, dict(self.points)
        whole = WholeSpace(self.name, self._origin, knobs, points, max(self._evaluator.jobs, 1))
        return TodaysSpace(whole, self.operator, self._request.narrowing, self.generator, points)

    def _write(self) -> None:
        save_whole_space(self.todays_space().whole, self.path)

    def _is_complete(self) -> bool:
        return self._has_every_point() or self.search.stopped_by is Stop.SPACE

    def _best_us(self) -> float | None:
        return min(filter(None, (point.latency_us for point in self.points.values())), default=None)
