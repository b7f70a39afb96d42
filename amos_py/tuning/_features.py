"""From the text of --features to what a strategy is handed."""

from collections.abc import Sequence

import numpy as np

from ..core._space import Config
from ..feature_timing._registry import find_extractor
from ..feature_timing._row_check import RowCheck
from ..search._cost_model import ChosenFeatures
from ..search._entry_generator import Features
from ..tensorization_phases import CUDAScheduleGenerator
from ._recorded_generator import RecordedGenerator

RECORDED_FEATURES = ("analytic", "knobs")  # any other needs today's generator of a recorded space's points


def analytic_features(generator: CUDAScheduleGenerator, prior: str) -> Features:
    """Their first is the predicted latency, which a strategy that is denied the prior must not see."""
    if prior == "analytic":
        return generator.features
    return lambda config: [0.0, *generator.features(config)[1:]]


def choose_features(generator: CUDAScheduleGenerator, name: str, prior: str = "analytic") -> ChosenFeatures:
    if name == "analytic":
        features = analytic_features(generator, prior)
        return ChosenFeatures(lambda configs: np.array([*map(features, configs)], np.float32))
    kind, check = find_extractor(name), RowCheck(name)
    if isinstance(generator, RecordedGenerator) and name not in RECORDED_FEATURES:
        generator = generator.planning
    extractor = kind(generator)

    def extract(configs: Sequence[Config]) -> np.ndarray:
        rows = check(extractor.extract(configs), len(configs))
        check.require_sequences(kind.sequence_shape)
        return rows

    return ChosenFeatures(extract, kind.sequence_shape)
