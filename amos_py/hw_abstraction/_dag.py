"""A DAG ties abstractions together: two loads and a fill feed a multiplication, which feeds a store."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ..core._dtypes import TYPES
from ._abstraction import AccumulatorFill, AccumulatorStore, MatrixMultiply, OperandLoad, Shape, Signature
from ._devices import Device

NEWEST_CAPABILITY = 999
_REGISTRY: dict[str, HardwareAbstractionDAG] = {}


class HardwareAbstractionDAG:
    """Subclass it for a family, and the family for each pair of types. A class with a `name` is registered."""

    # The variant.
    name: ClassVar[str]
    dtype: ClassVar[str]
    accumulate: ClassVar[str]
    combine: ClassVar[str] = "mul"
    shapes: ClassVar[tuple[Shape, ...]]
    capabilities: ClassVar[range]
    later_shapes: ClassVar[Mapping[Shape, int]] = {}  # the capability that introduced each
    transposes: ClassVar[bool] = False  # whether an operand may lie with its rows contiguous, not its k

    # The family.
    family: ClassVar[str]
    unit_warps: ClassVar[int] = 1  # how many warps issue one instruction together
    reads_padded: ClassVar[bool] = True
    reads_swizzled: ClassVar[bool] = True
    is_asynchronous: ClassVar[bool] = False  # it reads shared memory by itself, in the background
    is_opaque: ClassVar[bool] = False  # which thread holds which accumulator is not specified
    load: ClassVar[type[OperandLoad]]
    fill: ClassVar[type[AccumulatorFill]] = AccumulatorFill
    multiply: ClassVar[type[MatrixMultiply]]
    store: ClassVar[type[AccumulatorStore]]

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        for dtype in (cls.dtype, cls.accumulate):
            if dtype not in TYPES:
                raise TypeError(f"{cls.name}: {dtype!r} is none of the types {', '.join(TYPES)}")
        _REGISTRY[cls.name] = cls()

    @property
    def layouts(self) -> tuple[str, ...]:
        """Of a[m, k] and b[k, n] in shared memory: n is row-major, t transposed."""
        return ("nt", "nn", "tt", "tn") if self.transposes else ("nt",)

    def supports(self, device: Device) -> bool:
        return device.capability in self.capabilities

    def intrinsics(self, device: Device) -> Iterator[Intrinsic]:
        if self.supports(device):
            for shape in self.shapes:
                if device.capability >= self.later_shapes.get(shape, 0):
                    yield Intrinsic(self, shape)


@dataclass(frozen=True)
class Intrinsic:
    """One shape of a DAG, with its abstractions."""

    dag: HardwareAbstractionDAG
    shape: Shape

    @cached_property
    def shape_name(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def name(self) -> str:
        return f"{self.dag.name}:{self.shape_name}"

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.dag.dtype, self.dag.accumulate, self.dag.combine, self.shape)

    @cached_property
    def loads(self) -> tuple[OperandLoad, OperandLoad]:
        return self.dag.load(self.signature, "a"), self.dag.load(self.signature, "b")

    @property
    def fill(self) -> AccumulatorFill:
        return self.dag.fill(self.signature)

    @property
    def multiply(self) -> MatrixMultiply:
        return self.dag.multiply(self.signature)

    @property
    def store(self) -> AccumulatorStore:
        return self.dag.store(self.signature)

    @cached_property
    def accumulator_registers(self) -> int:
        """Of one fragment, in each thread."""
        return self.signature.accumulator_registers(self.dag.unit_warps)


def registered_dags() -> list[HardwareAbstractionDAG]:
    return list(_REGISTRY.values())
