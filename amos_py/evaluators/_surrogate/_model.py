"""The surrogate of a whole space: a latency for any of its points, from a fit to those that were measured."""

from __future__ import annotations

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core import InputError
from ...ir import Operator
from ...recorded import Observation, WholeSpace
from ...runtime import Outcome
from ...space import Config
from ...tasks import Narrowing, build_generator
from ...tensorization_phases import Target
from .._recorded_generator import card_of, operator_of
from ._perceptrons import Perceptrons

_EXTRA_ATTENTION = 4  # The fastest point gets so much more than a slow one.
_ATTENTION_POWER = 6  # A point that is 12% slower gets half of that.


@dataclass(frozen=True)
class TodaysSpace:
    """A whole space in the terms of today's generator."""

    whole: WholeSpace
    operator: Operator
    narrowing: Narrowing  # The generator was built with this.
    generator: Target
    points: Mapping[Config, Observation]


def todays_space(whole: WholeSpace) -> TodaysSpace:
    """Nothing is known of a knob or a choice that came after the measurements, so it is pinned or left out.

    A measured point that today's constraints refuse is dropped.
    """
    operator, card = operator_of(whole), card_of(whole)
    outdated = InputError(
        f"the generator no longer makes the schedules of the whole space {whole.name}; "
        "record it again, unless it only lacks the --load of its instructions"
    )
    try:
        narrowing = Narrowing(**whole.origin.narrowing)
        generator = build_generator(operator, card, narrowing).as_of(whole.origin.generator_version)
    except (InputError, TypeError, ValueError, AttributeError) as error:
        raise outdated from error
    names, version = [knob.name for knob in whole.knobs], whole.origin.generator_version
    points = {
        todays: point
        for config, point in whole.points.items()
        if (todays := generator.stored_config(dict(zip(names, config, strict=True)), version))
    }
    if not any(point.latency_us for point in points.values()):
        raise outdated
    known = {knob.name: knob.choices for knob in whole.knobs}
    pins = {}
    for knob, taken in zip(generator.space.knobs, zip(*points, strict=True), strict=True):
        kept = [str(choice) for choice in knob.choices if choice in known.get(knob.name, taken)]
        if len(kept) < len(knob.choices):
            pins[knob.name] = kept
    if pins:
        narrowing = replace(narrowing, fixed={**narrowing.fixed, **pins})
        generator = build_generator(operator, card, narrowing).as_of(version)
    return TodaysSpace(whole, operator, narrowing, generator, points)


class LatencyModel:
    """It learns the analytic model's error from a point's features and knobs."""

    def __init__(self, generator: Target, latencies_us: Mapping[Config, float]) -> None:
        self._generator = generator
        configs = list(latencies_us)
        features = np.abs(generator.feature_table(configs))
        # A feature's logarithm is taken above the least of its usual values, whatever its unit.
        self._units = np.array(
            [np.quantile(each[each > 0], 0.05) if each.any() else 1.0 for each in features.T]
        )
        measured_us = np.array([*latencies_us.values()])
        # Searches are told apart among the fast points, so the fit attends most to those.
        attention = 1 + _EXTRA_ATTENTION * (measured_us.min() / measured_us) ** _ATTENTION_POWER
        errors = np.log(measured_us / features[:, 0])
        self._perceptrons = Perceptrons(self._inputs(configs, features), errors, attention / attention.sum())

    def __call__(self, configs: Sequence[Config]) -> np.ndarray:
        if not configs:
            return np.empty(0)
        features = np.abs(self._generator.feature_table(configs))
        return features[:, 0] * np.exp(self._perceptrons.predict(self._inputs(configs, features)))

    def _inputs(self, configs: Sequence[Config], features: np.ndarray) -> np.ndarray:
        columns = [np.log1p(features / self._units)]
        for at, knob in enumerate(self._generator.space.knobs):
            if len(knob.choices) > 1:
                columns.append(
                    0.25 * np.eye(len(knob.choices))[[knob.rank[config[at]] for config in configs]]
                )
        return np.hstack(columns)


class Surrogate:
    """It answers for the card. No point is faster than the best of those that the card has measured."""

    def __init__(self, space: TodaysSpace) -> None:
        self.space = space
        passed = {config: point.latency_us for config, point in space.points.items() if point.latency_us}
        self.model = LatencyModel(space.generator, passed)
        fitted_us = self.model(list(passed))
        self.best, self.best_us = list(passed)[fitted_us.argmin()], _rounded(fitted_us.min())
        self._noise = space.whole.noise
        self._usual_trial = Outcome(
            compile_seconds=statistics.median(point.compile_seconds for point in space.points.values()),
            run_seconds=statistics.median(point.run_seconds for point in space.points.values()),
        )

    def settled_us(self, configs: Sequence[Config]) -> list[float]:
        """A search is scored by these latencies, which have no noise."""
        return [max(_rounded(us), self.best_us) for us in self.model(configs)]

    def trials(self, configs: Sequence[Config]) -> list[Outcome]:
        """Each point has its own draw of the measured noise, so it answers every search alike."""
        outcomes = []
        for config, settled_us in zip(configs, self.settled_us(configs), strict=True):
            noisy_us = _rounded(settled_us * math.exp(random.Random(repr(config)).gauss(0, self._noise)))
            outcome = replace(self._usual_trial, latency_us=noisy_us)
            if point := self.space.points.get(config):
                outcome = replace(
                    outcome, compile_seconds=point.compile_seconds, run_seconds=point.run_seconds
                )
                if point.failure:
                    outcome = replace(outcome, latency_us=None, failure=point.failure, reason=point.reason)
            outcomes.append(outcome)
        return outcomes


def _rounded(latency_us: float) -> float:
    """The last bits of a prediction depend on the size of its batch."""
    return float(f"{latency_us:.4g}")
