"""Hardware abstractions: what one instruction means, emits, and does in the emulator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..core import TYPES, Tensor
from ..ir import C_TYPES, DeviceFunction, Load, Loop, Operator, Var, asm, operands, placeholders, side_types
from ._instruction import Place, RegisterLayout
from ._occupancy import WARP_THREADS
from ._shared_tile import SharedTile

if TYPE_CHECKING:
    from ..ir import Handle, Index, KernelBuilder, Registers

Shape = tuple[int, int, int]  # m, n, k

# The register that holds one accumulator, or two in the case of fp16.
ACCUMULATOR_REGISTERS = {"fp32": "float32", "fp64": "float64", "int32": "int32", "fp16": "uint32"}


@dataclass(frozen=True)
class Signature:
    """The types and the shape of one variant of an instruction."""

    dtype: str
    accumulate: str
    combine: str
    shape: Shape

    @property
    def bits(self) -> int:
        return TYPES[self.dtype].bits

    def side_type(self, side: str) -> str:
        """That of operand "a" or "b"."""
        return side_types(self.dtype)["ab".index(side)]

    @property
    def ptx_sides(self) -> str:
        return ".".join(TYPES[dtype].ptx_name for dtype in side_types(self.dtype))

    @property
    def shape_name(self) -> str:
        return "m{}n{}k{}".format(*self.shape)

    @property
    def accumulator_type(self) -> str:
        return ACCUMULATOR_REGISTERS[self.accumulate]

    @property
    def sums_per_register(self) -> int:
        return max(32 // TYPES[self.accumulate].bits, 1)

    def accumulator_registers(self, warps: int = 1) -> int:
        """How many each thread has for one fragment, which so many warps share."""
        return self.shape[0] * self.shape[1] // (WARP_THREADS * warps * self.sums_per_register)

    def rows(self, side: str) -> int:
        """The rows of operand "a" or "b". Each is seen as [rows, k]."""
        return self.shape["ab".index(side)]

    def matrix_product(self) -> Operator:
        i, j, k = (Loop(name, extent) for name, extent in zip("ijk", self.shape, strict=True))
        sides = zip("ab", side_types(self.dtype), strict=True)
        a, b = (Tensor(side, (self.rows(side), k.extent), dtype) for side, dtype in sides)
        return Operator(
            name=self.shape_name,
            inputs=(a, b),
            output=Tensor("c", (i.extent, j.extent), self.accumulate),
            spatial=(i, j),
            reduce=(k,),
            a=Load(a, (Var("i"), Var("k"))),
            b=Load(b, (Var("j"), Var("k"))),
            dtype=self.dtype,
            accumulate=self.accumulate,
            combine=self.combine,
        )


@dataclass(frozen=True)
class TileView:
    """A tile at its address in shared memory, as one warp sees it."""

    tile: SharedTile
    address: Index
    lane: Index

    def at(self, row: Index, column: Index, atom_line: Index = 0) -> Index:
        return self.address + self.tile.offset(*self.tile.place(row, column), atom_line)


class HardwareAbstraction:
    """One variant of one instruction."""


@dataclass(frozen=True)
class MemoryAbstraction(HardwareAbstraction):
    """An instruction that moves a matrix between shared memory and registers."""

    signature: Signature


@dataclass(frozen=True)
class OperandLoad(MemoryAbstraction, ABC):
    """A load makes a fragment, which is the piece of an operand that one instruction takes."""

    side: str  # "a" or "b"
    place: ClassVar[Place] = Place.REGISTERS  # the fragment's elements lie here once it is made

    @property
    def layout(self) -> RegisterLayout | None:
        return None

    @property
    @abstractmethod
    def registers(self) -> int:
        """How many each thread has for one fragment."""

    @property
    def register_type(self) -> str:
        return "float64" if self.signature.dtype == "fp64" else "uint32"

    @abstractmethod
    def emit(
        self, builder: KernelBuilder, into: Registers, view: TileView, row: Index, k: Index, count: int
    ) -> None:
        """Load `count` fragments, which lie one below the other from (row, k) on."""


@dataclass(frozen=True)
class AccumulatorStore(MemoryAbstraction, ABC):
    @abstractmethod
    def emit(
        self,
        builder: KernelBuilder,
        accumulators: Registers,
        first: Index,
        view: TileView,
        row: Index,
        column: Index,
    ) -> None:
        """Store the warp's part of one fragment, which starts at register `first`."""


@dataclass(frozen=True)
class ComputeAbstraction(HardwareAbstraction):
    """An instruction that computes on the registers of a matrix."""

    signature: Signature


@dataclass(frozen=True)
class AccumulatorFill(ComputeAbstraction):
    def emit(self, builder: KernelBuilder, accumulators: Registers, count: int) -> None:
        with builder.loop("register", count) as register:
            builder.store(accumulators, register, 0)


@dataclass(frozen=True)
class MatrixMultiply(ComputeAbstraction, ABC):
    layout: ClassVar[RegisterLayout | None] = None  # the accumulators have this layout

    def meaning(self) -> Operator:
        """What it adds to its accumulator: c[i, j] = the sum over k of combine(a[i, k], b[j, k]).

        Matching and mapping read nothing else of an instruction. One with other loops overrides this.
        """
        return self.signature.matrix_product()

    def product(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The twins compute the meaning with this, on [rows, k] arrays."""
        if self.signature.combine == "xor":
            return a @ (1 - b).T + (1 - a) @ b.T
        return a @ b.T

    @abstractmethod
    def function(self, transposed: tuple[bool, bool]) -> DeviceFunction:
        """The function takes an accumulator fragment and one of each operand, and adds their product to the first."""

    def starting_function(self, transposed: tuple[bool, bool]) -> DeviceFunction | None:
        """As `function`, but it overwrites the accumulator. Without one, that is filled with zeros first."""
        return None

    @property
    def held_layout(self) -> RegisterLayout | None:
        """How a warp must lay out its rows of the first operand, to make that fragment by itself."""
        return None

    def emit_from_registers(
        self, builder: KernelBuilder, sums: Handle, a: Handle, b: Handle, transposed_b: bool
    ) -> None:
        """Multiply a first operand that lies in 32-bit registers, in the `held_layout`."""
        builder.call(self.function((False, transposed_b)), sums, a, b)

    def settle(self, builder: KernelBuilder, registers: Registers, count: int) -> None:
        """Emit what goes between the making of registers and the batch that reads them."""

    def _on_registers(
        self, name: str, opcode: str, loads: Sequence[OperandLoad], twin: Callable[..., None]
    ) -> DeviceFunction:
        """The function of an instruction that takes all three fragments from the registers of one warp."""
        count, sum_type = self.signature.accumulator_registers(), self.signature.accumulator_type
        held, a = placeholders(0, count), placeholders(count, loads[0].registers)
        b = placeholders(count + loads[0].registers, loads[1].registers)
        inputs = [
            operand for load in loads for operand in operands(load.side, load.registers, load.register_type)
        ]
        body = asm(f"{opcode} {held}, {a}, {b}, {held};", operands("c", count, sum_type, "+"), inputs)
        fragment = C_TYPES[loads[0].register_type]
        return DeviceFunction(
            name, f"{C_TYPES[sum_type]}* c, const {fragment}* a, const {fragment}* b", body, twin
        )

    def begin(self, builder: KernelBuilder) -> None:
        """Emit what goes before a batch of multiplications."""

    def end(self, builder: KernelBuilder, pending_batches: int) -> None:
        """Emit what follows a batch. An awaited instruction may leave so many batches running."""

    def finish(self, builder: KernelBuilder, accumulators: Registers, count: int) -> None:
        """Make the accumulators readable, after the last batch."""
