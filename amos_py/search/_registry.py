"""Strategies by name."""

from collections.abc import Mapping

from ..core._errors import InputError
from ..core._space import Space
from ._entry_generator import EntryGenerator, Features, Prior
from ._option_types import read_options
from ._user_strategy import load_strategy
from .strategies._annealing import SAEntryGenerator
from .strategies._bayesian import BayesianEntryGenerator
from .strategies._genetic import GeneticEntryGenerator
from .strategies._gta import GTAEntryGenerator
from .strategies._heron import HeronEntryGenerator
from .strategies._random import RandomEntryGenerator

STRATEGIES: dict[str, type[EntryGenerator]] = {
    "auto": SAEntryGenerator,
    "amos": SAEntryGenerator,
    "heron": HeronEntryGenerator,
    "bayesian": BayesianEntryGenerator,
    "gta": GTAEntryGenerator,
    "genetic": GeneticEntryGenerator,
    "random": RandomEntryGenerator,
}


def make_strategy(
    name: str,
    space: Space,
    *,
    seed: int,
    features: Features,
    prior: Prior | None,
    options: Mapping[str, str] | None = None,
) -> EntryGenerator:
    strategy = _find(name)
    return strategy(
        space,
        seed=seed,
        features=features,
        prior=prior,
        options=read_options(name, strategy.Options, options or {}),
    )


def _find(name: str) -> type[EntryGenerator]:
    if name in STRATEGIES:
        return STRATEGIES[name]
    if isinstance(name, str) and (":" in name or name.endswith(".py")):
        return load_strategy(name)
    raise InputError(f"unknown strategy {name!r}; use one of {', '.join(STRATEGIES)}, or file.py:Class")
