"""A schedule has one value for each knob of each part. docs/schedules.md explains them."""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any

from ...space import Value
from .parts import PARTS

_LATER_KNOBS = {name: later for part in PARTS for name, later in part.later_knobs.items()}
# Raise this above GENERATOR_VERSION when a schedule stops meaning the same kernel.
_OLDEST_VERSION = 1
GENERATOR_VERSION = max(_OLDEST_VERSION, *(later.version for later in _LATER_KNOBS.values()))
# `as_of` can rebuild the spaces of these versions, so their runs and recordings go on.
RESUMED_VERSIONS = range(2, GENERATOR_VERSION + 1)


@cache
def schedule_type(knob_names: tuple[str, ...]) -> Any:
    """A named tuple with a field for each knob."""

    class Schedule(namedtuple("Schedule", knob_names)):  # type: ignore[misc]
        __slots__ = ()

        def __reduce__(self) -> tuple[Any, ...]:
            return _schedule, (knob_names, tuple(self))

    return Schedule


def _schedule(knob_names: tuple[str, ...], values: tuple[Value, ...]) -> Any:
    return schedule_type(knob_names)._make(values)


def knobs_after(version: int) -> dict[str, Value]:
    """The knobs that this version of the generator lacked, with the values that its schedules implied."""
    return {name: later.implied for name, later in _LATER_KNOBS.items() if later.version > version}


def todays_schedule(stored: Mapping[str, Value], version: int) -> dict[str, Value] | None:
    """What a schedule of that version of the generator means today, if it still means the same kernel."""
    if version not in range(_OLDEST_VERSION, GENERATOR_VERSION + 1):
        return None
    return knobs_after(version) | {**stored}
