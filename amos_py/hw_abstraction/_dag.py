"""A DAG ties abstractions together: two loads and a fill feed a multiplication, which feeds a store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, ClassVar, NamedTuple

from ..ir import Operator, joined_type, side_types
from ._abstraction import AccumulatorFill, AccumulatorStore, MatrixMultiply, OperandLoad, Shape, Signature
from ._definition import check_definition
from ._devices import Device
from ._instruction import Completion, Instruction, Operand, Place, SharedLayout

NEWEST_CAPABILITY = 999
_REGISTRY: dict[str, HardwareAbstractionDAG] = {}
# Equal operands are one object, so that they share the plans that are cached for them.
_shared_operand = cache(Operand)


class HardwareAbstractionDAG:
    """The form in which instructions are declared. Schedules read the `Instruction` that follows from it.

    Subclass it for a family, and the family for each pair of types. A class with a `name` is checked and registered.
    """

    # A variant sets these.
    name: ClassVar[str]
    dtype: ClassVar[str]
    accumulate: ClassVar[str]
    combine: ClassVar[str] = "mul"
    shapes: ClassVar[tuple[Shape, ...]]
    capabilities: ClassVar[range]
    later_shapes: ClassVar[Mapping[Shape, int]] = {}  # the capability that introduced each
    transposes: ClassVar[bool] = False  # whether an operand may lie with its rows contiguous, not its k

    # A family sets these. Its `load` and its `multiply` state the places and the register layouts.
    family: ClassVar[str]
    unit_warps: ClassVar[int] = 1  # how many warps issue one instruction together
    reads_padded: ClassVar[bool] = True
    reads_swizzled: ClassVar[bool] = True
    is_asynchronous: ClassVar[bool] = False  # it runs in the background
    is_opaque: ClassVar[bool] = False  # the hardware does not specify which thread holds which accumulator
    load: ClassVar[type[OperandLoad]]
    fill: ClassVar[type[AccumulatorFill]] = AccumulatorFill
    multiply: ClassVar[type[MatrixMultiply]]
    store: ClassVar[type[AccumulatorStore]]
    _abstractions: ClassVar[tuple[str, ...]] = ("load", "multiply", "store")  # the family needs these
    _opcode: ClassVar[str] = ""  # how its multiplication begins in PTX
    _buildable_shapes: ClassVar[Mapping[tuple[str, str], Sequence[Shape]]] = {}  # keys: dtype, accumulate
    _transposable_bits: ClassVar[Container[int]] = ()
    _imitated_on: ClassVar[Container[int]] = ()  # Cards of these capabilities run it as wider instructions.

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            check_definition(dag := cls())
            _REGISTRY[cls.name] = dag

    @property
    def layouts(self) -> tuple[str, ...]:
        """How a[m, k] and b[k, n] may lie in shared memory: n is row-major, t transposed."""
        return ("nt", "nn", "tt", "tn") if self.transposes else ("nt",)

    def supports(self, device: Device) -> bool:
        return device.capability in self.capabilities

    def intrinsics(self, device: Device) -> Iterator[Intrinsic]:
        if self.supports(device):
            for shape in self.shapes:
                if device.capability >= self.later_shapes.get(shape, 0):
                    yield Intrinsic(self, shape)

    @cached_property
    def _instruction(self) -> Instruction:
        is_read = {
            SharedLayout.PADDED: self.reads_padded,
            SharedLayout.SWIZZLED: self.reads_swizzled,
            SharedLayout.TRANSPOSED: self.transposes,
        }
        shared_layouts = frozenset(layout for layout in SharedLayout if is_read[layout])
        a, b = (
            _shared_operand(self.dtype, load.place, load.layout, shared_layouts)
            for load in Intrinsic(self, self.shapes[0]).loads
        )
        accumulator = Operand(
            self.accumulate, Place.REGISTERS, None if self.is_opaque else self.multiply.layout
        )
        completion = Completion.AWAITED if self.is_asynchronous else Completion.IN_ORDER
        return Instruction((a, b), accumulator, completion, self.unit_warps)


class Rate(NamedTuple):
    """How fast a card runs an intrinsic."""

    tflops: float  # the card's best instruction for these types reaches this
    is_outrun: bool  # the card needs an awaited instruction to reach that
    is_dense: bool  # the shape is large enough to keep a Tensor Core busy


@dataclass(frozen=True)
class BaseIntrinsic(ABC):
    """One shape of a DAG, as matching and mapping see it on any target."""

    dag: Any
    shape: Shape

    @cached_property
    def shape_name(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def name(self) -> str:
        return f"{self.dag.name}:{self.shape_name}"

    @property
    def names(self) -> set[str]:
        """All that a user may call it, in lower case."""
        return {name.lower() for name in (self.dag.family, self.dag.name, self.name)}

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.dag.dtype, self.dag.accumulate, self.dag.combine, self.shape)

    def is_imitated(self, device: Any) -> bool:
        """Whether the machine runs it as wider instructions. A search takes it only when it is asked to."""
        return False

    @property
    @abstractmethod
    def meaning(self) -> Operator:
        """What it adds to its accumulator."""


@dataclass(frozen=True)
class Intrinsic(BaseIntrinsic):
    """One shape of a GPU's DAG, with its abstractions."""

    dag: HardwareAbstractionDAG

    @cached_property
    def instruction(self) -> Instruction:
        return self.dag._instruction

    @property
    def meaning(self) -> Operator:
        return self.multiply.meaning()

    @cached_property
    def loads(self) -> tuple[OperandLoad, OperandLoad]:
        return self.dag.load(self.signature, "a"), self.dag.load(self.signature, "b")

    @property
    def fill(self) -> AccumulatorFill:
        return self.dag.fill(self.signature)

    @property
    def multiply(self) -> MatrixMultiply:
        return self.dag.multiply(self.signature)

    def multiply_of(self, is_swapped: bool) -> MatrixMultiply:
        """Operands of two types take these with them when they change places."""
        dtype = joined_type(*side_types(self.dag.dtype)[::-1]) if is_swapped else None
        return self.dag.multiply(replace(self.signature, dtype=dtype or self.dag.dtype))

    def is_imitated(self, device: Any) -> bool:
        return device.capability in self.dag._imitated_on

    @property
    def store(self) -> AccumulatorStore:
        return self.dag.store(self.signature)

    @cached_property
    def accumulator_registers(self) -> int:
        """How many registers each thread has for one fragment's sums. One of fp64 counts once."""
        return self.signature.accumulator_registers(self.dag.unit_warps)

    def rate(self, device: Device) -> Rate:
        dag, (m, _, k) = self.dag, self.shape
        return Rate(
            tflops=device.tflops(dag.dtype, dag.accumulate),
            is_outrun=device.has_tma and dag.dtype != "fp64",
            is_dense=k * self.signature.bits >= 256 and (m > 8 or not device.has_tma),
        )


def registered_dags() -> list[HardwareAbstractionDAG]:
    return list(_REGISTRY.values())
