"""A learned cost model."""

from typing import Any

import numpy as np

_PARAMETERS = {
    "objective": "reg:squarederror",
    "max_depth": 4,
    "eta": 0.2,
    "colsample_bynode": 0.5,
    "min_child_weight": 0.1,
    "lambda": 0.3,
    "max_bin": 32,
    "nthread": 1,  # the other cores are compiling
    "verbosity": 0,
}
_TREES = 40


class XGBoostCostModel:
    """Predicts zero until it is fitted."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._booster: Any = None

    def fit(self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        import xgboost

        data = xgboost.DMatrix(features, label=targets, weight=weights, nthread=1)
        self._booster = xgboost.train({**_PARAMETERS, "seed": self._seed}, data, _TREES)

    def importances(self, feature_count: int) -> np.ndarray:
        """How much of the error the splits on each feature have removed."""
        gains = {} if self._booster is None else self._booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{at}", 0.0) for at in range(feature_count)])

    def predict(self, features: np.ndarray) -> np.ndarray:
        return np.zeros(len(features)) if self._booster is None else self._booster.inplace_predict(features)
