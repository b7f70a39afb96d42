"""What the library says of an operator: its keys, its checks and its tensor expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...core import LARGEST_SIZE

if TYPE_CHECKING:
    from ._builder import TeBuilder

Values = Mapping[str, Any]  # A key holds a number, a word, or a tuple with an int for each axis.
Loops = dict[str, Any]  # each loop's variable, by name


@dataclass(frozen=True)
class Size:
    name: str
    default: int | None = None
    minimum: int = 1
    maximum: int = LARGEST_SIZE
    axes: int = 0  # With axes, the value is a tuple, which a workload writes as 2x1.
    like: str = ""  # By default it has the value of that earlier key.


@dataclass(frozen=True)
class Factor:
    """A positive real number."""

    name: str
    usual: Callable[[Values], float]  # It gives the default from the earlier keys.


@dataclass(frozen=True)
class Choice:
    name: str
    words: tuple[str, ...]  # The first is the default.
    aliases: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Subscripts:
    """A letter for each axis of a tensor. Each letter becomes a key, which gives its size."""

    name: str


Key = Size | Factor | Choice | Subscripts
COMBINE = Choice("combine", ("and", "xor"))


def sizes(names: str) -> tuple[Size, ...]:
    return tuple(Size(name) for name in names.split())


@dataclass(frozen=True)
class MainSum:
    """The sum that runs on Tensor Cores."""

    total: Any  # the te.Tensor of the sum
    channels: Sequence[str]  # the loops along which a bias or a scale varies
    scale: Callable[[Any, Loops], Any] | None = None  # It is applied to the sum before the epilogue.


@dataclass(frozen=True)
class Definition:
    name: str
    keys: tuple[Key, ...]  # The canonical spelling has this order.
    build: Callable[[Values, TeBuilder], MainSum]
    check: Callable[[Values], None] | None = None  # It raises InputError for sizes that do not go together.
    floats_only: bool = False
    is_chain: bool = False  # It has several products, which keep the widest sums of their type.
