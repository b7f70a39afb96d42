"""Many objects read as one, so that a formula written for one plan serves a whole batch."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np


class Columns:
    """An attribute is an array of the objects' numbers or words, or else the `Columns` of what they hold."""

    def __init__(self, objects: Sequence[Any]) -> None:
        self._objects = objects

    def __getattr__(self, name: str) -> Any:
        column = self.__dict__[name] = _column(list(map(attrgetter(name), self._objects)))
        return column


def _column(values: list[Any]) -> Any:
    if isinstance(values[0], int | float):
        return np.fromiter(values, np.float64, len(values))
    return np.array(values, object) if isinstance(values[0], str) else Columns(values)


def each(function: Callable[..., Any], *arguments: Any) -> Any:
    """For what is no arithmetic: `function` of the objects, or of each row of their `Columns`."""
    if isinstance(arguments[0], Columns | np.ndarray):
        rows = (one._objects if isinstance(one, Columns) else one.tolist() for one in arguments)
        return _column(list(map(function, *rows)))
    return function(*arguments)


def least(first: Any, second: Any) -> Any:
    return np.minimum(first, second) if np.ndarray in (type(first), type(second)) else min(first, second)


def most(first: Any, second: Any) -> Any:
    return np.maximum(first, second) if np.ndarray in (type(first), type(second)) else max(first, second)


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    if type(condition) is np.ndarray:
        return np.where(condition, then, otherwise)
    return then if condition else otherwise
