"""`analytic`: the predicted latency, then what the plan asks of the hardware."""

from collections.abc import Sequence

import numpy as np

from ..core._space import Config
from ..core._stage_timer import stage
from ..tensorization_phases._demand import Demand, demand_of
from ..tensorization_phases._estimate import latency_us
from ._extractor import FeatureExtractor
from ._planning import staged_plans


class AnalyticExtractor(FeatureExtractor):
    def extract(self, configs: Sequence[Config]) -> np.ndarray:
        plans = staged_plans(self.generator, configs)
        with stage("demand"):
            demands = [demand_of(plan) for plan in plans]
        with stage("packing"):
            table = np.array(demands, np.float64)
            del demands
        with stage("latency"):
            return np.column_stack([latency_us(Demand(*table.T)), table])
