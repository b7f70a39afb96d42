"""The `heron` strategy: a genetic algorithm that breeds constraints, and lets the solver find the children."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from ...core import stage
from ...space import Config, Space, Value
from .._cost_model import ChosenFeatures
from .._entry_generator import EntryGenerator
from .._option_types import Count, Share
from .._populations import fastest_first, roulette, samples
from .._scores import Scores
from .._xgboost_model import importances

_BEST_MEASURED = 32
_ELITE_SHARE = 0.1
_GREEDY_SHARE = 0.6  # The best predicted fill this share of a batch, and a roulette draws the rest.
_FEWEST_KEYS = 3  # The mutation drops one key, and a crossover needs two.


@dataclass(frozen=True)
class HeronOptions:
    population: Count = 200
    generations: Count = 5
    # Heron takes a fifth of its variables as keys. Ours has far fewer for each knob, so a fifth would tie too few.
    key_share: Share = 0.4
    keys: Literal["importance", "random"] = "importance"


class HeronEntryGenerator(EntryGenerator):
    """Unless features are chosen for it, its model sees the variables' values and nothing else."""

    Options = HeronOptions
    _usual_features = None

    def __init__(self, space: Space, *, seed: int, **others: Any) -> None:
        super().__init__(space, seed=seed, **others)
        features = self.features if isinstance(self.features, ChosenFeatures) else self._vector
        self._scores = Scores(features, self.prior, self.new_cost_model(seed))
        self._population: list[Config] = []
        self._parent_variables = lru_cache(self.options.population)(space.variables)
        self._names = [each.name for each in space.knobs] + [each.name for each in space.definitions]
        self._codes: dict[str, dict[Value, int]] = {name: {} for name in self._names}
        self._codes.update({knob.name: dict(knob.rank) for knob in space.knobs})

    @property
    def scores(self) -> Scores:
        return self._scores

    def propose(self, count: int) -> list[Config]:
        self._scores.learn(self.latencies_us)
        if not self._scores.is_informed:
            return self.first_points(count)
        size = self.options.population
        pool = self._population + fastest_first(self.latencies_us)[:_BEST_MEASURED]
        pool += self.newcomers(size)
        keys = self.key_variables(pool)
        population = self._scores.best(pool, size)
        for _ in range(self.options.generations):
            parents = roulette(self.rng, population, self._scores(population), 2 * size)
            children = [self.child(*pair, keys) for pair in zip(parents[:size], parents[size:], strict=True)]
            elite = population[: math.ceil(_ELITE_SHARE * size)]
            population = self._scores.best([*elite, *filter(None, children)], size)
            pool += population
        self._population = population
        return self._pick(pool, count)

    def first_points(self, count: int) -> list[Config]:
        """These are tried while there is no score to go by. Random points fill the batch."""
        return []

    def newcomers(self, count: int) -> list[Config]:
        """These join the population in each round."""
        return samples(self.space, self.rng, count)

    def _vector(self, config: Config) -> list[float]:
        """A number stands for itself, and a word for its place among its variable's words."""
        return [
            value if isinstance(value, int) else self._codes[name].setdefault(value, len(self._codes[name]))
            for name, value in self.space.variables(config).items()
        ]

    def key_variables(self, pool: list[Config]) -> list[str]:
        """Name the variables that a child inherits from its parents in this round."""
        configs = [*self.latencies_us, *pool]
        is_own = not isinstance(self.features, ChosenFeatures)
        vectors = self._scores.vectors(configs) if is_own else np.array([*map(self._vector, configs)])
        varying = np.flatnonzero(np.ptp(vectors, axis=0)).tolist()
        self.rng.shuffle(varying)
        if self.options.keys == "importance":
            # A second model is fitted to the scores, since the first knows only where the prior errs.
            scores = self._scores(configs)
            with stage("train"):
                gains = importances(vectors, scores, self.rng.getrandbits(31))
            varying.sort(key=gains.__getitem__, reverse=True)
        count = max(round(self.options.key_share * len(self._names)), _FEWEST_KEYS)
        return [self._names[at] for at in varying[:count]]

    def child(self, mother: Config, father: Config, keys: list[str]) -> Config | None:
        """Crossover: each key variable takes a parent's value. Mutation: one of those constraints is dropped."""
        parents = self._parent_variables(mother), self._parent_variables(father)
        kept = self.rng.sample(keys, max(len(keys) - 1, 0))
        return self.space.sample_within(self.rng, {key: {each[key] for each in parents} for key in kept})

    def _pick(self, pool: list[Config], count: int) -> list[Config]:
        ranked = self._scores.best([each for each in pool if each not in self.taken], self.options.population)
        greedy = math.ceil(_GREEDY_SHARE * count)
        batch, rest = ranked[:greedy], ranked[greedy:]
        while rest and len(batch) < count:
            batch += roulette(self.rng, rest, self._scores(rest), 1)
            rest.remove(batch[-1])
        return batch
