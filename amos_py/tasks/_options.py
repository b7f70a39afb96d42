"""What a user may ask of a search. The command line imports this at once, so it stays light."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..core import InputError
from ..space import Value

DEFAULT_TRIALS = 256
DEFAULT_SAMPLES = 16
PRIORS = ("analytic", "none")
STAGES = ("mapping", "plan", "tir", "cuda", "resources", "llvm")

FilePath = str | os.PathLike[str]
Fixes = Mapping[str, Value | Sequence[Value]]


@dataclass(frozen=True)
class Narrowing:
    """What restricts a space. The field names are part of the records' format."""

    intrinsic: str | None = None
    rule: str = "all"
    strict: bool = False
    fixed: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def admits(self, schedule: Mapping[str, Value]) -> bool:
        """By its fixed knobs alone."""
        return all(str(value) in self.fixed[knob] for knob, value in schedule.items() if knob in self.fixed)

    def without_defaults(self) -> dict[str, Any]:
        plain = Narrowing()
        names = [each.name for each in fields(self)]
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(plain, name)}


def narrow(intrinsic: str | None, rule: str, strict: bool, fix: Fixes | None) -> Narrowing:
    """Each request gets one spelling, so that the command line and Python resume each other's runs."""
    fixed = {}
    for knob, values in (fix or {}).items():
        several = [values] if isinstance(values, int | str) else values
        fixed[knob] = sorted({str(int(value) if isinstance(value, bool) else value) for value in several})
    return Narrowing(intrinsic.strip().lower() if intrinsic else None, rule, bool(strict), fixed)


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    trials: int = DEFAULT_TRIALS
    seconds: float | None = None
    strategy: str = "auto"
    settings: Mapping[str, str] = field(default_factory=dict)  # the strategy's own options
    prior: str = "analytic"
    seed: int = 0
    fresh: bool = False
    narrowing: Narrowing = field(default_factory=Narrowing)
    features: str | None = None  # None leaves it to the strategy, as for the next
    cost_model: str | None = None
    scheduler: str | None = None  # with one, `trials` and `seconds` are for all the workloads together

    def __post_init__(self) -> None:
        require_integer("trials", self.trials, least=0)
        require_integer("seed", self.seed, least=0)
        if self.seconds is not None and not (
            isinstance(self.seconds, int | float) and 0 < self.seconds < math.inf
        ):
            raise InputError(f"--time is {self.seconds!r}; give a number of seconds above zero")
        for flag in ("strategy", "features", "cost_model"):
            if not isinstance(name := getattr(self, flag), str | None):
                raise InputError(f"--{flag.replace('_', '-')} is {name!r}; give a name, or file.py:Class")
        if self.prior not in PRIORS:
            raise InputError(f"unknown prior {self.prior!r}; choose {' or '.join(PRIORS)}")
        if self.trials == 0 and self.prior == "none":
            raise InputError("--trials 0 lets the analytic model pick, and --prior none denies it; drop one")


def search_options(
    *,
    time: float | None,
    set: Mapping[str, object] | None,
    intrinsic: str | None,
    rule: str = "all",
    strict: bool = False,
    fix: Fixes | None = None,
    **named_alike: Any,
) -> SearchOptions:
    """The options that the flags of a command, or the keywords of its function, stand for."""
    settings = {key: str(value) for key, value in (set or {}).items()}
    narrowing = narrow(intrinsic, rule, strict, fix)
    return SearchOptions(seconds=time, settings=settings, narrowing=narrowing, **named_alike)


def require_integer(flag: str, value: object, *, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"--{flag} is {value!r}; give a whole number of {least} or more")
