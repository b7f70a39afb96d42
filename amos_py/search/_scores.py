"""Every point that a search has looked at, scored by the prior and by what trials have taught since."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..core._space import Config
from ._cost_model import XGBoostCostModel
from ._entry_generator import Features, Prior

_FEWEST_TRIALS = 8
_FAILURE_SLOWDOWN = 2.0  # over the slowest success


class Scores:
    """A score is the logarithm of a predicted latency. The model learns the prior's error, not the latency."""

    def __init__(self, features: Features, prior: Prior | None, seed: int) -> None:
        self.configs: list[Config] = []
        self._features = features
        self._prior = prior
        self._model = XGBoostCostModel(seed % (1 << 31))
        self._rows: dict[Config, int] = {}
        self._vectors: list[np.ndarray] = []
        self._priors: list[float] = []
        self._fitted_trials = 0

    @property
    def is_informed(self) -> bool:
        return self._prior is not None or self._fitted_trials > 0

    def vectors(self, configs: Sequence[Config]) -> np.ndarray:
        for config in configs:
            if config not in self._rows:
                self._rows[config] = len(self.configs)
                self.configs.append(config)
                self._vectors.append(np.array(self._features(config), np.float32))
                self._priors.append(math.log(self._prior(config)) if self._prior else 0.0)
        return np.array([self._vectors[self._rows[config]] for config in configs])

    def __call__(self, configs: Sequence[Config]) -> np.ndarray:
        correction = self._model.predict(self.vectors(configs))
        return self._prior_scores(configs) + correction

    def best(self, configs: Sequence[Config], count: int) -> list[Config]:
        """Distinct points, the best first."""
        configs = list(dict.fromkeys(configs))
        return [configs[at] for at in np.argsort(self(configs), kind="stable")[:count]] if configs else []

    def learn(self, latencies_us: Mapping[Config, float | None]) -> None:
        successes = [latency for latency in latencies_us.values() if latency]
        if len(successes) < _FEWEST_TRIALS or len(latencies_us) == self._fitted_trials:
            return
        configs = list(latencies_us)
        measured = np.log([latencies_us[config] or _FAILURE_SLOWDOWN * max(successes) for config in configs])
        vectors = self.vectors(configs)
        # Only the order of the fast points matters.
        weights = np.maximum(np.exp(2 * (measured.min() - measured)), 0.1)
        self._model.fit(vectors, measured - self._prior_scores(configs), weights)
        self._fitted_trials = len(configs)

    def _prior_scores(self, configs: Sequence[Config]) -> np.ndarray:
        return np.array([self._priors[self._rows[config]] for config in configs])
