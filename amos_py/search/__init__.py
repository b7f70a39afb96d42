"""Knobs, and the strategies that search them."""

from ..core._knobs import CDParamGenerator, FlipFlopParamGenerator, ParamGenerator
from ._entry_generator import EntryGenerator
from ._registry import STRATEGIES as STRATEGIES
from ._registry import make_strategy as make_strategy
from .strategies._annealing import SAEntryGenerator

__all__ = [
    "CDParamGenerator",
    "EntryGenerator",
    "FlipFlopParamGenerator",
    "ParamGenerator",
    "SAEntryGenerator",
]
