"""mma.sync, fed by ldmatrix. Its fragments are built of cores: 8 rows, of which 4 neighbouring lanes hold each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ...core import TYPES
from ...ir import DeviceFunction
from .._abstraction import AccumulatorStore, MatrixMultiply, OperandLoad, TileView
from .._bits import decode, encode, lane_bytes, set_lane_bytes
from .._dag import HardwareAbstractionDAG
from .._instruction import RegisterLayout, held_indices
from .._machine import RegisterPointer, Warp
from ._matrices import load_matrices
from ._memory import STORE_SHARED_HALF, load_shared, store_shared

if TYPE_CHECKING:
    from ...ir import Index, KernelBuilder, Registers

CORE_ROWS = 8
MAX_WARP_ROWS = 16  # a warp holds at most so many rows of an accumulator fragment, in wgmma too
_FP64_SHUFFLED_BYTES = 128
FLOAT8_TYPES = ("fp8", "e5m2", "e4m3e5m2", "e5m2e4m3")
INTEGER8_TYPES = ("int8", "uint8", "u8s8", "s8u8")
ACCUMULATOR_LAYOUT = RegisterLayout(run=2, core_rows=CORE_ROWS)


def accumulate(registers: np.ndarray, product: np.ndarray, dtype: str) -> None:
    """Add a warp's [rows, columns] product to its [register, lane] accumulators of that type."""
    held = product.take(held_indices(ACCUMULATOR_LAYOUT, *product.shape))
    if TYPES[dtype].bits == 16:  # two sums share a register
        set_lane_bytes(registers, encode(decode(lane_bytes(registers), dtype) + held.T, dtype))
    else:
        total = registers + held
        registers[:] = total if TYPES[dtype].is_float else total.astype(np.int64)


def _fp64_k(view: TileView, core_k: Index) -> Index:
    """Which k a lane takes for the core that starts at `core_k`.

    A swizzle spreads neighbouring rows over the same half of a line, so four neighbouring k would meet in the banks.
    Both operands may take a line's k in any one order, and this one puts half a warp on all the banks.
    """
    lane = view.lane % 4
    if not view.tile.swizzle_bytes or view.tile.line_bytes % _FP64_SHUFFLED_BYTES:
        return core_k + lane
    return core_k // 16 * 16 + core_k % 16 // 2 + (lane // 2 * 8 + lane % 2)


@dataclass(frozen=True)
class MMALoadMatrix(OperandLoad):
    """A lane has one register for each core, and fills it with a run of elements."""

    @cached_property
    def layout(self) -> RegisterLayout:
        return RegisterLayout(run=max(32 // self.signature.bits, 1), core_rows=CORE_ROWS)

    @cached_property
    def row_cores(self) -> int:
        return self.signature.rows(self.side) // CORE_ROWS

    @cached_property
    def registers(self) -> int:
        return self.row_cores * self.signature.shape[2] // self.layout.core_columns

    @cached_property
    def _holders(self) -> np.ndarray:
        """Entry [row, k] is that element's index among those of all the lanes."""
        shape = self.signature.rows(self.side), self.signature.shape[2]
        return held_indices(self.layout, *shape).T.argsort(axis=None).reshape(shape)

    def matrix(self, pointer: RegisterPointer) -> np.ndarray:
        held = lane_bytes(pointer.view(self.registers))
        return decode(held, self.signature.side_type(self.side)).take(self._holders)

    def emit(
        self, builder: KernelBuilder, into: Registers, view: TileView, row: Index, k: Index, count: int
    ) -> None:
        def corner(core: Index) -> tuple[Index, Index]:
            fragment, within = core // self.registers, core % self.registers
            down = (fragment * self.row_cores + within % self.row_cores) * CORE_ROWS
            return down, within // self.row_cores * self.layout.core_columns

        cores = count * self.registers
        if self.register_type == "float64":  # ldmatrix has no 64-bit form
            with builder.loop("core", cores) as core:
                down, along = corner(core)
                address = view.at(row + down, _fp64_k(view, k + along), view.lane // 4)
                builder.call(load_shared(1, "float64"), into.at(core), address)
            return
        width = next(width for width in (4, 2, 1) if cores % width == 0)
        lane_down, lane_along = corner(view.lane // 8 % width)
        with builder.loop("cores", cores // width) as group:
            down, along = corner(group * width)
            address = view.at(row + lane_down + down, k + lane_along + along, view.lane % 8)
            builder.call(load_matrices(width, view.tile.transposed), into.at(group * width), address)


@dataclass(frozen=True)
class MMASync(MatrixMultiply):
    layout = ACCUMULATOR_LAYOUT

    @property
    def held_layout(self) -> RegisterLayout | None:
        return MMALoadMatrix(self.signature, "a").layout if 8 <= self.signature.bits <= 32 else None

    def function(self, transposed: tuple[bool, bool]) -> DeviceFunction:
        signature = self.signature
        loads = [MMALoadMatrix(signature, side) for side in "ab"]
        count = signature.accumulator_registers()

        def twin(warp: Warp, accumulator: RegisterPointer, a: RegisterPointer, b: RegisterPointer) -> None:
            warp.require_converged("mma.sync")
            product = self.product(loads[0].matrix(a), loads[1].matrix(b))
            accumulate(accumulator.view(count), product, signature.accumulate)

        result = TYPES[signature.accumulate].ptx_name
        opcode = f"mma.sync.aligned.{signature.shape_name}.row.col.{result}.{signature.ptx_sides}.{result}"
        return self._on_registers("mma_sync", opcode, loads, twin)


@dataclass(frozen=True)
class MMAStore(AccumulatorStore):
    """Ordinary stores, for every instruction whose accumulators lie as mma.sync's do."""

    def emit(
        self,
        builder: KernelBuilder,
        accumulators: Registers,
        first: Index,
        view: TileView,
        row: Index,
        column: Index,
    ) -> None:
        rows = min(self.signature.shape[0], MAX_WARP_ROWS)
        together = 1 if view.tile.transposed else 2
        per_register = self.signature.sums_per_register
        with builder.loop("pair", rows * self.signature.shape[1] // 64) as pair:
            down, across = ACCUMULATOR_LAYOUT.place(rows, view.lane, pair)
            for step in range(0, 2, together):
                address = view.at(row + down, column + across + step)
                register = first + 2 // per_register * pair + step // per_register
                if together < per_register:  # the halves of a register go to different lines
                    builder.call(STORE_SHARED_HALF, address, accumulators[register] >> 16 * step)
                else:
                    store = store_shared(together // per_register, accumulators.dtype)
                    builder.call(store, address, accumulators.at(register))


class MMABaseHwAbsDAG(HardwareAbstractionDAG):
    family = "mma"
    load = MMALoadMatrix
    multiply = MMASync
    store = MMAStore
    _opcode = "mma.sync"
    _buildable_shapes = {
        ("fp16", "fp32"): ((16, 8, 16), (16, 8, 8)),
        ("fp16", "fp16"): ((16, 8, 16), (16, 8, 8)),
        ("bf16", "fp32"): ((16, 8, 16), (16, 8, 8)),
        ("tf32", "fp32"): ((16, 8, 8), (16, 8, 4)),
        ("fp64", "fp64"): ((16, 8, 16), (16, 8, 8), (16, 8, 4), (8, 8, 4)),
        **{(dtype, "fp32"): ((16, 8, 32), (16, 8, 16)) for dtype in FLOAT8_TYPES},
        **{(dtype, "int32"): ((16, 8, 32), (16, 8, 16), (8, 8, 16)) for dtype in INTEGER8_TYPES},
        ("int4", "int32"): ((16, 8, 64), (16, 8, 32), (8, 8, 32)),
    }
    _transposable_bits = (16,)
