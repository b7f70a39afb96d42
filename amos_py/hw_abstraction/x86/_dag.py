"""An x86 instruction as data. Each adds products to 32-bit sums, and reads its operands as 32-bit words.

A word holds the neighbouring terms of one sum: four bytes, two halves or one float. One operand gives the
rows of a tile of sums. The other gives its columns, with one word in each lane.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from ...ir import ACCUMULATORS, Index, Operator, Vector, holds, side_types
from .._abstraction import Shape
from .._dag import BaseIntrinsic
from .._definition import DefinitionError, is_shape

if TYPE_CHECKING:
    from ...ir import HostBuilder

WORD_BYTES = 4
_TERMS_IN_A_WORD = {"uint8": 4, "int8": 4, "int16": 2, "bf16": 2, "fp32": 1}
_OPERAND_TYPES = ("u8s8", "int8", "bf16", "fp32")
_REQUIRED = ("dtype", "accumulate", "shapes", "flags", "reads", "llvm_name", "per_cycle")
_REGISTRY: dict[str, X86HwAbsDAG] = {}


class X86HwAbsDAG(ABC):
    """Subclass a family for each instruction and type. A class with a `name` is checked and registered."""

    # A variant sets these.
    name: ClassVar[str]
    family: ClassVar[str]
    dtype: ClassVar[str]
    accumulate: ClassVar[str]
    shapes: ClassVar[tuple[Shape, ...]]
    flags: ClassVar[tuple[str, ...]]  # what it needs of the processor, as /proc/cpuinfo spells it
    reads: ClassVar[tuple[str, str]]  # the types of its two inputs
    llvm_name: ClassVar[str]
    per_cycle: ClassVar[float]  # a core issues about so many
    combine: ClassVar[str] = "mul"

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            if mistake := (dag := cls())._mistake():
                raise DefinitionError(f"{cls.name}: {mistake}")
            _REGISTRY[cls.name] = dag

    def _per_cycle_on(self, processor_name: str) -> float:
        return self.per_cycle

    @property
    def _instructions(self) -> int:
        """How many of the processor's it takes to add one fragment's products to its sums."""
        return 1

    @abstractmethod
    def _fits(self, row_fragments: int, column_fragments: int) -> bool:
        """Whether the registers hold a tile of so many fragments, and the operands on their way."""

    @abstractmethod
    def _sums(self, builder: HostBuilder, form: TileForm) -> Sums:
        """A tile of sums, all zero."""

    def _in_use(self, builder: HostBuilder, emulated: bool) -> AbstractContextManager[None]:
        """A thread runs the instruction only within this."""
        return nullcontext()

    @abstractmethod
    def _buildable_shapes(self, terms: int) -> Sequence[Shape]:
        """`terms` is how many a word holds."""

    def _mistake(self) -> str | None:
        dag: Any = self
        if not isinstance(dag.name, str) or not dag.name or ":" in dag.name:
            return "a DAG's name is text with no colon in it"
        if missing := [name for name in _REQUIRED if not hasattr(dag, name)]:
            return f"it needs {' and '.join(missing)}"
        if dag.dtype not in _OPERAND_TYPES or dag.accumulate not in ACCUMULATORS[dag.dtype]:
            known = ", ".join(f"{dtype} with {ACCUMULATORS[dtype][0]} sums" for dtype in _OPERAND_TYPES)
            return f"x86 kernels cannot have {dag.dtype!r} with {dag.accumulate!r} sums; use {known}"
        if not isinstance(dag.flags, tuple) or not all(isinstance(flag, str) for flag in dag.flags):
            return f"flags cannot be {dag.flags!r}; give a tuple, such as ('avx_vnni',)"
        if (
            not isinstance(dag.reads, tuple)
            or len(dag.reads) != 2
            or not _place(dag.reads, *side_types(dag.dtype))
        ):
            return f"reads cannot be {dag.reads!r}; give two types that hold {dag.dtype}, such as ('uint8', 'int8')"
        shapes = self._buildable_shapes(_TERMS_IN_A_WORD[dag.reads[0]])
        if (
            not isinstance(dag.shapes, tuple)
            or not dag.shapes
            or not all(map(is_shape, dag.shapes))
            or not set(dag.shapes) <= set(shapes)
        ):
            return f"shapes cannot be {dag.shapes!r}; give a tuple of these: {', '.join(map(str, shapes))}"
        return None


@dataclass(frozen=True)
class Placement:
    """Which input of an instruction takes the rows, and in which types the two operands reach it."""

    is_mirrored: bool  # The rows go to the second input.
    row_type: str
    column_type: str
    row_offset: int = 0  # It is added to signed rows for an unsigned input. The sums must make up for it.


def _place(reads: tuple[str, str], rows: str, columns: str) -> Placement | None:
    def takes(read: str, dtype: str) -> bool:
        is_widened = (read, dtype) == ("fp32", "bf16") or (read == "int16" and holds("int32", dtype))
        return read in _TERMS_IN_A_WORD and (read == dtype or is_widened)

    if _TERMS_IN_A_WORD.get(reads[0]) != _TERMS_IN_A_WORD.get(reads[1]):
        return None
    for is_mirrored in (False, True):
        row_type, column_type = reversed(reads) if is_mirrored else reads
        if takes(row_type, rows) and takes(column_type, columns):
            return Placement(is_mirrored, row_type, column_type)
    return (
        Placement(False, *reads, 128)
        if (rows, columns, *reads) == ("int8", "int8", "uint8", "int8")
        else None
    )


@dataclass(frozen=True)
class X86Intrinsic(BaseIntrinsic):
    dag: X86HwAbsDAG

    @property
    def meaning(self) -> Operator:
        return self.signature.matrix_product()

    @property
    def lanes(self) -> int:
        return self.shape[1]

    @cached_property
    def terms(self) -> int:
        """How many elements a word holds."""
        return _TERMS_IN_A_WORD[self.dag.reads[0]]

    @property
    def words(self) -> int:
        """How many words of each sum one instruction takes."""
        return self.shape[2] // self.terms

    @property
    def is_vector(self) -> bool:
        """Its sums are plain vectors, and its rows may differ from lane to lane."""
        return self.shape[0] == 1

    @property
    def instructions(self) -> int:
        return self.dag._instructions

    def fits(self, row_fragments: int, column_fragments: int) -> bool:
        return self.dag._fits(row_fragments, column_fragments)

    def sums(self, builder: HostBuilder, form: TileForm) -> Sums:
        return self.dag._sums(builder, form)

    def in_use(self, builder: HostBuilder, emulated: bool) -> AbstractContextManager[None]:
        return self.dag._in_use(builder, emulated)

    def placement(self, row_type: str, column_type: str) -> Placement:
        placement = _place(self.dag.reads, row_type, column_type)
        assert placement
        return placement


@dataclass(frozen=True)
class TileForm:
    """A tile of sums has so many fragments, each of which one instruction updates."""

    intrinsic: X86Intrinsic
    placement: Placement
    row_fragments: int
    column_fragments: int
    emulated: bool  # A twin, made of arithmetic that every processor has, stands in for the instruction.

    @property
    def sum_element(self) -> str:
        return "float32" if self.intrinsic.dag.accumulate == "fp32" else "int32"


class Sums(ABC):
    """A tile of sums in registers. In memory its rows lie `pitch_bytes` apart, which may be 0."""

    def __init__(self, builder: HostBuilder, form: TileForm) -> None:
        self._builder = builder
        self._form = form
        self._vector_bytes = form.intrinsic.lanes * WORD_BYTES

    @abstractmethod
    def load(self, address: Index, pitch_bytes: int) -> None: ...

    @abstractmethod
    def save(self, address: Index, pitch_bytes: int) -> None: ...

    @abstractmethod
    def add(self, rows: Sequence[Index], row_pitch_bytes: int, columns: Index, word_pitch_bytes: int) -> None:
        """Add the products of one instruction's words.

        `rows` has an address for each fragment, whose own rows lie `row_pitch_bytes` apart. At `columns` lies
        the first word of each column, and the next words follow at `word_pitch_bytes`.
        """

    # Only a vector instruction can do these two.

    def add_by_lane(self, words_of: Callable[[int, int], Vector], columns: Index) -> None:
        """Add products whose first factor, `words_of(row, fragment)`, differs from lane to lane."""
        raise NotImplementedError

    def value(self, row: int, fragment: int) -> Vector:
        raise NotImplementedError


def x86_dags() -> list[X86HwAbsDAG]:
    return list(_REGISTRY.values())
