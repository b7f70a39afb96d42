"""Hill climbing that spares the solver: it learns which knobs are worth moving, and joins the moves that gain."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from ..space import Config, ParamGenerator, Space, Value
from ._scores import Scores

_REPAIR_STEPS = 20  # A move that leads nowhere takes all these steps, so it costs the most.
_DRAWS_PER_MOVE = 3  # Most moves from a good point have been made before.
_NEAR_MISS = 0.1  # A move to a point 10% slower earns its knob 1/e of the credit for a gain.
_JOINED_MOVES = 3
_CROWDING = 0.4  # A point is marked down by up to this for being like one already chosen.
_CROWDING_KNOBS = 3  # The markdown falls to 1/e where so many knobs differ.


class Climber:
    def __init__(self, space: Space, scores: Scores, rng: random.Random) -> None:
        self._space = space
        self._scores = scores
        self._rng = rng
        self._movable = [(at, knob) for at, knob in enumerate(space.knobs) if len(knob.choices) > 1]
        self._credits = {knob: 1.0 for _, knob in self._movable}
        self._attempts = {knob: 2 for _, knob in self._movable}
        self._made: set[tuple[Config, ParamGenerator, Value]] = set()

    def climb(self, starts: Sequence[Config], moves: int, steps: int) -> None:
        """In each step, each point goes to the best of so many moves. `scores` keeps all that they meet."""
        points = list(starts)
        for _ in range(steps if self._movable else 0):
            worth = [self._credits[knob] / self._attempts[knob] for _, knob in self._movable]
            tried = [list(self._moves(point, moves, worth)) for point in points]
            # Points are cheaper to score as one batch, and the scores are remembered.
            self._scores([*points, *(move for each in tried for _, move in each)])
            gains = [self._gains(point, each) for point, each in zip(points, tried, strict=True)]
            rivals = [
                [point, *each[:1], *self._joined(point, each)]
                for point, each in zip(points, gains, strict=True)
            ]
            self._scores([rival for each in rivals for rival in each])
            points = [self._scores.best(each, 1)[0] for each in rivals]

    def apart(self, configs: Sequence[Config], scores: np.ndarray, count: int) -> list[Config]:
        """Choose good points that are unlike each other, so that they climb different hills."""
        table = np.array(configs, object)
        differences = np.full(len(configs), np.inf)
        chosen: list[Config] = []
        while len(chosen) < count and differences.any():
            merits = scores + _CROWDING * np.exp(-differences / _CROWDING_KNOBS)
            at = int(np.where(differences > 0, merits, np.inf).argmin())
            chosen.append(configs[at])
            differences = np.minimum(differences, (table != table[at]).sum(axis=1))
        return chosen

    def _moves(
        self, point: Config, count: int, worth: list[float]
    ) -> Iterator[tuple[ParamGenerator, Config]]:
        if resting := self._space.resting_knobs(point):
            worth = [
                each * (knob.name not in resting)
                for each, (_, knob) in zip(worth, self._movable, strict=True)
            ]
            if not any(worth):
                return
        for at, knob in self._rng.choices(self._movable, worth, k=_DRAWS_PER_MOVE * count):
            value = knob.neighbour(point[at], self._rng)
            if count and (point, knob, value) not in self._made:
                count -= 1
                self._made.add((point, knob, value))
                self._attempts[knob] += 1
                if (move := self._space._repair(point, {knob.name: value}, _REPAIR_STEPS)) is not None:
                    yield knob, move

    def _gains(self, point: Config, tried: list[tuple[ParamGenerator, Config]]) -> list[Config]:
        """The moves that beat the point, the best first."""
        own, *scores = self._scores([point, *(move for _, move in tried)]).tolist()
        for (knob, _), score in zip(tried, scores, strict=True):
            self._credits[knob] += math.exp(min(own - score, 0) / _NEAR_MISS)
        return [tried[at][1] for at in sorted(range(len(tried)), key=scores.__getitem__) if scores[at] < own]

    def _joined(self, point: Config, gains: list[Config]) -> Iterator[Config]:
        """Join the best move with the second, and then with the third too."""
        joined = gains[0] if gains else point
        for other in gains[1:_JOINED_MOVES]:
            joined = tuple(
                new if kept == old else kept for old, kept, new in zip(point, joined, other, strict=True)
            )
            if (repaired := self._space._repair(joined, {}, _REPAIR_STEPS)) is not None:
                yield repaired
