"""The `auto` strategy: the model and the picks of `amos`, with a short climb in place of its annealing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...space import Config, Space
from .._climbing import Climber
from .._process_model import ProcessCostModel
from ..schedulers._layers import FIRST_TURN_IN_HASTE
from ._annealing import AnnealingOptions, SAEntryGenerator


class _Climb(NamedTuple):
    points: int
    moves: int  # Each point tries so many in each step.
    steps: int


class _Effort(NamedTuple):
    fresh_points: int
    first_climbs: tuple[_Climb, ...]
    from_measured: _Climb
    from_predicted: _Climb


_OPTIONS_OF_THE_CLIMB = ("mapping_temperature", "exploration", "defaults")
# The prior is worth climbing to its top. A model of a few trials is not, and it is climbed in every round.
_THOROUGH = _Effort(
    192, (_Climb(32, 6, 4), _Climb(16, 8, 5), _Climb(8, 16, 4)), _Climb(16, 8, 2), _Climb(8, 8, 3)
)
_QUICK = _Effort(64, (_Climb(16, 4, 3), _Climb(8, 8, 4), _Climb(4, 16, 3)), _Climb(12, 6, 1), _Climb(4, 8, 2))
_CONTENDERS = 300  # The starts are chosen among so many of the best points.


class AutoEntryGenerator(SAEntryGenerator):
    """It anneals as `amos` does once an option of the annealing is set."""

    def __init__(self, space: Space, *, seed: int, **others: Any) -> None:
        super().__init__(space, seed=seed, **others)
        shared = {name: getattr(self.options, name) for name in _OPTIONS_OF_THE_CLIMB}
        self._climbs = self.options == AnnealingOptions(**shared)
        self._climber = Climber(space, self._scores, self.rng)
        self._effort = self._first_effort = _THOROUGH if self.prior else _QUICK
        if self._climbs:
            self._plain_choice_chance, self._shortlist_length = 0.85, 200

    @classmethod
    def _cost_model_without_prior(cls, settings: Collection[str]) -> str | None:
        return "gp" if set(settings) <= set(_OPTIONS_OF_THE_CLIMB) else None

    def propose(self, count: int) -> list[Config]:
        # So small a first batch comes from a network that is short of time, and whose other layers wait.
        self._first_effort = self._effort if count > FIRST_TURN_IN_HASTE else _QUICK
        # Trees need the random long shots of the usual round, which the process can do without.
        if self.prior or not self._climbs or self._chosen_cost_model is not ProcessCostModel:
            return super().propose(count)
        self._scores.learn(self.latencies_us)
        if not self._scores.is_informed:
            return self._fresh(count)
        # With no prior each fit may move the best hill, so every round also climbs from new points.
        self._first_round()
        self._later_round()
        return self._pick(count)

    def _first_round(self) -> None:
        if not self._climbs:
            return super()._first_round()
        self._scores(self._fresh(self._first_effort.fresh_points))
        for climb in self._first_effort.first_climbs:
            self._climb_from_predicted(self._scores.configs, climb)

    def _later_round(self) -> None:
        if not self._climbs:
            return super()._later_round()
        passed = {config: latency_us for config, latency_us in self.latencies_us.items() if latency_us}
        self._climb(list(passed), np.log(list(passed.values())), self._effort.from_measured)
        untaken = [config for config in self._scores.configs if config not in self.taken]
        self._climb_from_predicted(untaken, self._effort.from_predicted)

    def _climb_from_predicted(self, configs: Sequence[Config], climb: _Climb) -> None:
        self._climb(configs, self._scores(configs), climb)

    def _climb(self, configs: Sequence[Config], scores: np.ndarray, climb: _Climb) -> None:
        best = np.argsort(scores, kind="stable")[:_CONTENDERS]
        starts = self._climber.apart([configs[at] for at in best], scores[best], climb.points)
        self._climber.climb(starts, climb.moves, climb.steps)
