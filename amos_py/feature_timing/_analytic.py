"""`analytic`: the predicted latency, then what the plan asks of the hardware."""

from collections.abc import Sequence

import numpy as np

from ..core._space import Config
from ..tensorization_phases._estimate import feature_table
from ._extractor import FeatureExtractor
from ._planning import staged_plans


class AnalyticExtractor(FeatureExtractor):
    def extract(self, configs: Sequence[Config]) -> np.ndarray:
        return feature_table(staged_plans(self.generator, configs))
