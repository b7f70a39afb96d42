"""Every point that a search has looked at, scored by the prior and by what trials have taught since."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core._space import Config
from ..core._stage_timer import stage
from ._cost_model import ChosenFeatures, CostModel
from ._entry_generator import Features, Prior

_FEWEST_TRIALS = 8
_FAILURE_SLOWDOWN = 2.0  # over the slowest success


class Lesson(NamedTuple):
    """The trials of one task, as a cost model is fitted to them."""

    vectors: np.ndarray
    log_priors: np.ndarray
    log_latencies: np.ndarray


class Scores:
    """A score is the logarithm of a predicted latency. It is the prior's until the model has been fitted."""

    def __init__(self, features: Features, prior: Prior | None, model: CostModel) -> None:
        self.configs: list[Config] = []
        self.lessons: Sequence[Lesson] = ()  # of related tasks, from which it learns too
        self._features = features
        self._prior = prior
        self._model = model
        self._rows: dict[Config, int] = {}
        self._vectors: list[np.ndarray] = []
        self._priors: list[float] = []
        self._fitted_trials = 0

    @property
    def is_informed(self) -> bool:
        return self._prior is not None or self._fitted_trials > 0

    def vectors(self, configs: Sequence[Config]) -> np.ndarray:
        if new := [config for config in dict.fromkeys(configs) if config not in self._rows]:
            self._add(new)
        return np.array([self._vectors[self._rows[config]] for config in configs])

    def __call__(self, configs: Sequence[Config]) -> np.ndarray:
        vectors, priors = self.vectors(configs), self._prior_scores(configs)
        if not self._fitted_trials or not len(configs):
            return priors
        with stage("predict"):
            return np.asarray(self._model.predict(vectors, priors))

    def best(self, configs: Sequence[Config], count: int) -> list[Config]:
        """Distinct points, the best first."""
        configs = list(dict.fromkeys(configs))
        return [configs[at] for at in np.argsort(self(configs), kind="stable")[:count]] if configs else []

    def learn(self, latencies_us: Mapping[Config, float | None]) -> None:
        successes = [latency for latency in latencies_us.values() if latency]
        lent = sum(len(each.vectors) for each in self.lessons)
        if len(successes) + lent < _FEWEST_TRIALS or len(latencies_us) + lent == self._fitted_trials:
            return
        lessons = [self.lesson(latencies_us)] if successes else []
        # A relative's times are scaled so that its best equals ours. The prior's error stays as it was.
        for vectors, priors, measured in self.lessons:
            shift = math.log(min(successes, default=1.0)) - measured.min()
            lessons.append(Lesson(vectors, priors + shift if self._prior else priors, measured + shift))
        with stage("train"):
            self._model.fit(*map(np.concatenate, zip(*lessons, strict=True)))
        self._fitted_trials = len(latencies_us) + lent

    def lesson(self, latencies_us: Mapping[Config, float | None]) -> Lesson:
        """At least one of them must have passed."""
        configs, slowest_us = list(latencies_us), max(filter(None, latencies_us.values()))
        measured = np.log([latencies_us[config] or _FAILURE_SLOWDOWN * slowest_us for config in configs])
        return Lesson(self.vectors(configs), self._prior_scores(configs), measured)

    def _add(self, configs: list[Config]) -> None:
        features, prior = self._features, self._prior
        with stage("extract"):
            rows = (
                features.extract(configs)
                if isinstance(features, ChosenFeatures)
                else [*map(features, configs)]
            )
            self._vectors.extend(np.array(rows, np.float32))
        with stage("prior"):
            self._priors += [math.log(prior(config)) if prior else 0.0 for config in configs]
        self._rows.update(zip(configs, range(len(self.configs), len(self._vectors)), strict=True))
        self.configs += configs

    def _prior_scores(self, configs: Sequence[Config]) -> np.ndarray:
        return np.array([self._priors[self._rows[config]] for config in configs])
