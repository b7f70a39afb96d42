"""What the tuner sees of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core import stage
from ..space import Config, Space, Value


class Target(ABC):
    """The schedules of one operator on one machine. A plan's `build()` gives the program of its schedule."""

    space: Space
    feature_names: Sequence[str] = ()

    @abstractmethod
    def plan(self, config: Config) -> Any:
        """All that follows from one point of the space."""

    @abstractmethod
    def predict_us(self, config: Config) -> float:
        """The analytic model's latency."""

    @abstractmethod
    def features(self, config: Config) -> list[float]:
        """What a learned cost model sees of a point. The predicted latency comes first."""

    def feature_table(self, configs: Sequence[Config]) -> np.ndarray:
        """The `features` of each point, in rows."""
        with stage("plan and predict each point"):
            return np.array([*map(self.features, configs)])

    def stored_config(self, schedule: Mapping[str, Value], version: int) -> Config | None:
        """The point that a schedule stored by that version of the generator means today, if any."""
        return self.space.config(schedule)

    def as_of(self, version: int) -> "Target":
        """The same, with the knobs, the features and the predictions of that version of the generator."""
        return self

    # These two serve the timing of feature extractors.

    def map_loops(self, config: Config) -> None:  # noqa: B027
        """Do the first stage of `plan` ahead of it, so that the two can be timed apart."""

    def forget(self) -> None:  # noqa: B027
        """Empty the caches of all that follows from a schedule."""
