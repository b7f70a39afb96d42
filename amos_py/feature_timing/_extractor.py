"""What every extractor is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from numpy.typing import ArrayLike

from ..core._space import Config
from ..tensorization_phases import CUDAScheduleGenerator


class FeatureExtractor(ABC):
    """Turns the points of one schedule space into vectors of one length."""

    def __init__(self, generator: CUDAScheduleGenerator) -> None:
        self.generator = generator

    @abstractmethod
    def extract(self, configs: Sequence[Config]) -> ArrayLike:
        """One row for each config. Wrap each step in `with stage(name):` to have it timed."""
