"""The `gta` strategy: Ansor's evolution within each of the most promising (mapping, instruction) pairs."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...space import Config, Space, Value
from .._entry_generator import EntryGenerator
from .._option_types import Count, Share
from .._populations import roulette, samples
from .._scores import Scores

_Pair = tuple[Value, ...]

_PAIR_KNOBS = ("mapping", "intrinsic")
_OUTSIDER_CHANCE = 0.1  # With this chance, a round lets in one pair from below the cut.
_RANDOM_PICK_CHANCE = 0.05
_SAMPLES = 48  # Each round draws so many new points, from any pair.


@dataclass(frozen=True)
class GTAOptions:
    population: Count = 512  # The pairs of a round share this population.
    generations: Count = 6
    mutation_chance: Share = 0.85
    pair_share: Share = 0.2  # This share of the pairs get trials.


class GTAEntryGenerator(EntryGenerator):
    """One cost model serves all the pairs, so a pair can be judged before it has had a trial."""

    Options = GTAOptions

    def __init__(self, space: Space, *, seed: int, **others: Any) -> None:
        super().__init__(space, seed=seed, **others)
        self._scores = Scores(self.features, self.prior, self.new_cost_model(seed))
        self._places = {knob.name: at for at, knob in enumerate(space.knobs) if knob.name in _PAIR_KNOBS}
        self._first_points: list[Config] = []  # Each pair that has any point has one here.

    def propose(self, count: int) -> list[Config]:
        if not self._first_points:
            pairs = list(itertools.product(*(self.space.knob(name).choices for name in self._places)))
            self.rng.shuffle(pairs)
            self._first_points = [config for pair in pairs for config in self._samples(pair, 1)]
        self._scores.learn(self.latencies_us)
        if not self._scores.is_informed:
            return self._warm_up(count)
        self._scores.vectors(
            [*self._first_points, *self.latencies_us, *samples(self.space, self.rng, _SAMPLES)]
        )
        members, promises = self._standings()
        batch: list[Config] = []
        for pair, trials in self._allot(promises, count).items():
            size = math.ceil(self.options.population * trials / count)
            for config in self._evolve(pair, members[pair], size)[:trials]:
                batch += self._samples(pair, 1) if self.rng.random() < _RANDOM_PICK_CHANCE else [config]
        return batch

    def _pair(self, config: Config) -> _Pair:
        return tuple(config[at] for at in self._places.values())

    def _samples(self, pair: _Pair, count: int) -> list[Config]:
        return samples(self.space, self.rng, count, dict(zip(self._places, pair, strict=True)))

    def _warm_up(self, count: int) -> list[Config]:
        """Random points of each pair in turn, the least tried first."""
        tried = Counter(map(self._pair, self.taken))
        pairs = sorted(map(self._pair, self._first_points), key=tried.__getitem__)
        return [
            each
            for pair in itertools.islice(itertools.cycle(pairs), count)
            for each in self._samples(pair, 1)
        ]

    def _standings(self) -> tuple[dict[_Pair, list[Config]], dict[_Pair, float]]:
        """Each pair's points, best first, and the score of its best. A trial overrules a prediction."""
        scores = dict(zip(self._scores.configs, self._scores(self._scores.configs).tolist(), strict=True))
        failed = max(scores.values())
        scores.update({config: math.log(us) if us else failed for config, us in self.latencies_us.items()})
        members: dict[_Pair, list[Config]] = {}
        for config in sorted(scores, key=scores.__getitem__):
            members.setdefault(self._pair(config), []).append(config)
        return members, {pair: scores[configs[0]] for pair, configs in members.items()}

    def _allot(self, promises: dict[_Pair, float], count: int) -> Counter[_Pair]:
        """The pairs above the cut share the trials in proportion to their speeds."""
        ranked = sorted(promises, key=promises.__getitem__)
        cut = max(math.ceil(self.options.pair_share * len(ranked)), 1)
        pairs = ranked[:cut]
        if ranked[cut:] and self.rng.random() < _OUTSIDER_CHANCE:
            pairs.append(self.rng.choice(ranked[cut:]))
        return Counter(roulette(self.rng, pairs, np.array([promises[pair] for pair in pairs]), count))

    def _evolve(self, pair: _Pair, members: list[Config], size: int) -> list[Config]:
        """The pair's untaken points, best first, after some generations of mutation."""
        population = members[:size] + self._samples(pair, size - len(members))
        seen = members + population
        for _ in range(self.options.generations):
            parents = roulette(self.rng, population, self._scores(population), size)
            children = [self._mutant(parent) for parent in parents]
            population = self._scores.best(population + children, size)
            seen += children
        return self._scores.best([config for config in seen if config not in self.taken], len(seen))

    def _mutant(self, parent: Config) -> Config:
        if self.rng.random() >= self.options.mutation_chance:
            return parent
        child = self.space.neighbour(parent, self.rng)
        return child if child is not None and self._pair(child) == self._pair(parent) else parent
