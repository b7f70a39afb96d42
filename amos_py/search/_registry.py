"""Strategies by name, and their options from text."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..core._errors import InputError
from ..core._space import Space
from ._entry_generator import EntryGenerator, Features, Prior
from .strategies._annealing import SAEntryGenerator
from .strategies._random import RandomEntryGenerator

STRATEGIES: dict[str, type[EntryGenerator]] = {
    "auto": SAEntryGenerator,
    "amos": SAEntryGenerator,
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
    if name not in STRATEGIES:
        raise InputError(f"unknown strategy {name!r}; use one of {', '.join(STRATEGIES)}")
    strategy = STRATEGIES[name]
    return strategy(
        space,
        seed=seed,
        features=features,
        prior=prior,
        options=_options(name, strategy.Options, options or {}),
    )


def _options(name: str, kind: type, texts: Mapping[str, str]) -> Any:
    defaults = {field.name: field.default for field in fields(kind)}
    values = {}
    for key, text in texts.items():
        if key not in defaults:
            raise InputError(
                f"the strategy {name} has no option {key!r}; it has {', '.join(defaults) or 'none'}"
            )
        number = int if isinstance(defaults[key], int) else float
        try:
            values[key] = number(text)
        except ValueError:
            values[key] = math.nan
        if not 0 < values[key] < math.inf:
            raise InputError(
                f"{key}={text} is not a positive {'whole ' * (number is int)}number; its default is {defaults[key]}"
            )
    return kind(**values)
