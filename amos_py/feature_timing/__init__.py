"""Feature extractors, split into timed stages. docs/feature-timing.md shows how to write one."""

from ..core._stage_timer import stage
from ._extractor import FeatureExtractor

__all__ = ["FeatureExtractor", "stage"]
