"""wgmma: four warps multiply asynchronously, on Hopper only. The second operand stays in shared memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ...core import TYPES
from ...ir import ASM_CONSTRAINTS, C_TYPES, DeviceFunction, asm, operands, placeholders
from .._abstraction import AccumulatorFill, MatrixMultiply, OperandLoad, Shape, TileView
from .._bits import decode
from .._dag import HardwareAbstractionDAG
from .._instruction import Place, RegisterLayout
from .._machine import Engine, Lanes, RegisterPointer, Warp
from .._shared_tile import ATOM_LINES
from ._mma import ACCUMULATOR_LAYOUT, MAX_WARP_ROWS, MMALoadMatrix, MMAStore, accumulate
from ._synchronization import commit, wait
from ._tma import swizzled

if TYPE_CHECKING:
    from ...ir import Handle, Index, KernelBuilder, Registers

_K_BYTES = 32
_SWIZZLE_CODES = {128: 1, 64: 2, 32: 3}
_SWIZZLE_WIDTHS = {code: width for width, code in _SWIZZLE_CODES.items()}
_FIELD_MASK = 0x3FFF  # addresses and offsets are 14 bits, in units of 16 bytes

_FENCE = DeviceFunction(
    "wgmma_fence", "", asm("wgmma.fence.sync.aligned;"), lambda warp: warp.require_converged("wgmma.fence")
)


@cache
def _pin(dtype: str) -> DeviceFunction:
    """This emits no instruction. It keeps the compiler from moving a use of the register past a fence or a wait."""
    body = asm("", [f'"+{ASM_CONSTRAINTS[dtype]}"(*value)'])
    return DeviceFunction(f"pin_{dtype}", f"{C_TYPES[dtype]}* value", body, lambda warp, value: None)


def _pin_all(builder: KernelBuilder, accumulators: Registers, count: int) -> None:
    with builder.loop("register", count) as register:
        builder.call(_pin(accumulators.dtype), accumulators.at(register))


def _describe(warp: Warp, into: RegisterPointer, tile: Lanes, offset: Lanes, low: int, high: int) -> None:
    start = (warp.uniform(tile) >> 4 & _FIELD_MASK) + (warp.uniform(offset) >> 4)
    into.view(1)[:] = (high & 0xFFFFFFFF) << 32 | low + start


# With the offset apart, all the descriptors of a stage are one number plus constants.
_DESCRIBE = DeviceFunction(
    "wgmma_describe",
    "uint64_t* into, uint tile, uint offset, int low_fields, int high_fields",
    f"uint low = (low_fields | tile >> 4 & {_FIELD_MASK:#x}) + (offset >> 4);\n"
    + asm("mov.b64 %0, {%1, %2};", ['"=l"(*into)'], ['"r"(low)', '"r"(high_fields)'], pure=True),
    _describe,
)


@dataclass(frozen=True)
class WGMMADescriptor(OperandLoad):
    """Nothing is loaded: a fragment is a descriptor of where the matrix lies."""

    place = Place.SHARED

    @property
    def registers(self) -> int:
        return 1

    @property
    def register_type(self) -> str:
        return "uint64"

    def emit(
        self, builder: KernelBuilder, into: Registers, view: TileView, row: Index, k: Index, count: int
    ) -> None:
        tile = view.tile
        leading = tile.panel_pitch_bytes // 16 if tile.transposed else 1
        high_fields = _SWIZZLE_CODES[tile.swizzle_bytes] << 30 | ATOM_LINES * tile.swizzle_bytes // 16
        signed = high_fields - (high_fields >> 31 << 32)
        with builder.loop("fragment", count) as fragment:
            offset = tile.offset(*tile.place(row + fragment * self.signature.rows(self.side), k))
            builder.call(_DESCRIBE, into.at(fragment), view.address, offset, leading << 16, signed)


@dataclass(frozen=True)
class WGMMAFill(AccumulatorFill):
    def emit(self, builder: KernelBuilder, accumulators: Registers, count: int) -> None:
        super().emit(builder, accumulators, count)
        _pin_all(builder, accumulators, count)  # zeroing that sank below the fence would serialise wgmma


@lru_cache(1024)
def _described_chunks(descriptor: int, rows: range, transposed_k: int) -> np.ndarray:
    """The addresses of [line, chunk of 16 bytes], as the PTX manual lays them out. A line is a row, or else a k."""
    start, leading, stride = (16 * (descriptor >> shift & _FIELD_MASK) for shift in (0, 16, 32))
    width = _SWIZZLE_WIDTHS[descriptor >> 62]
    if transposed_k:
        line = np.arange(transposed_k)[:, None]
        byte = np.arange(2 * rows.start, 2 * rows.stop, 16)
        byte = byte // width * leading + byte % width
    else:
        line, byte = np.arange(rows.start, rows.stop)[:, None], np.arange(0, _K_BYTES, 16)
    return swizzled(start + line // ATOM_LINES * stride + line % ATOM_LINES * width + byte, width)


@dataclass(frozen=True)
class WGMMAAsync(MatrixMultiply):
    layout = ACCUMULATOR_LAYOUT

    def _matrix(self, warp: Warp, pointer: RegisterPointer, rows: range, transposed: bool) -> np.ndarray:
        """Read [rows, k] through a descriptor."""
        chunks = _described_chunks(int(pointer.view(1)[0, 0]), rows, transposed * self.signature.shape[2])
        data = warp.read_shared(chunks.ravel(), 16, Engine.WGMMA)
        values = decode(data.reshape(len(chunks), -1), self.signature.dtype)
        return values.T if transposed else values

    @cached_property
    def _held(self) -> MMALoadMatrix:
        """In registers, a warp's rows of the first operand lie as they do for mma.sync."""
        return MMALoadMatrix(replace(self.signature, shape=(MAX_WARP_ROWS, *self.signature.shape[1:])), "a")

    @property
    def held_layout(self) -> RegisterLayout:
        return self._held.layout

    def function(self, transposed: tuple[bool, bool]) -> DeviceFunction:
        return self._function(Place.SHARED, transposed)

    def emit_from_registers(
        self, builder: KernelBuilder, sums: Handle, a: Handle, b: Handle, transposed_b: bool
    ) -> None:
        builder.call(self._function(Place.REGISTERS, (False, transposed_b)), sums, a, b)

    def settle(self, builder: KernelBuilder, registers: Registers, count: int) -> None:
        _pin_all(builder, registers, count)

    def variant(self, place_a: Place, transposed: tuple[bool, bool], overwrites: bool) -> DeviceFunction:
        """Its name says all that sets it apart, so a kernel can have several. One that overwrites adds to zero."""
        function = self._function(place_a, transposed, overwrites)
        traits = [
            self.signature.shape_name,
            "".join("nt"[flag] for flag in transposed),
            *["first"] * overwrites,
        ]
        return replace(function, name="_".join([function.name, *traits]))

    def _function(
        self, place_a: Place, transposed: tuple[bool, bool], overwrites: bool = False
    ) -> DeviceFunction:
        signature, is_held = self.signature, place_a is Place.REGISTERS
        columns = signature.shape[1]
        count = columns // 2

        def twin(warp: Warp, accumulator: RegisterPointer, a: RegisterPointer, b: RegisterPointer) -> None:
            warp.require_converged("wgmma")
            if is_held:
                left = self._held.matrix(a)
                warp.hold(a.file, Engine.WGMMA)
            else:
                first = warp.index % WGMMABaseHwAbsDAG.unit_warps * MAX_WARP_ROWS
                left = self._matrix(warp, a, range(first, first + MAX_WARP_ROWS), transposed[0])
            right = self._matrix(warp, b, range(columns), transposed[1])
            if overwrites:
                accumulator.view(count)[:] = 0
            accumulate(accumulator.view(count), self.product(left, right), signature.accumulate)
            warp.hold(accumulator.file, Engine.WGMMA)

        source = TYPES[signature.dtype]
        types = f"{TYPES[signature.accumulate].ptx_name}.{source.ptx_name}.{source.ptx_name}"
        immediates = ", 1, 1" * source.is_float  # neither operand is negated
        if source.bits == 16:  # only an operand in shared memory has a flag for transposing
            immediates += "".join(f", {flag:d}" for flag in transposed[is_held:])
        a = operands("a", self._held.registers, "uint32") if is_held else ['"l"(*a)']
        first = placeholders(count, len(a)) if is_held else f"%{count}"
        arguments = f"{placeholders(0, count)}, {first}, %{count + len(a)}, p{immediates}"
        opcode = f"wgmma.mma_async.sync.aligned.{signature.shape_name}.{types}"
        text = f"{{ .reg .pred p; setp.eq.b32 p, 0, {overwrites:d}; {opcode} {arguments}; }}"
        body = asm(
            text,
            operands("c", count, signature.accumulator_type, "=" if overwrites else "+"),
            [*a, '"l"(*b)'],
        )
        a_type = "uint" if is_held else "uint64_t"
        parameters = f"{C_TYPES[signature.accumulator_type]}* c, const {a_type}* a, const uint64_t* b"
        name = "wgmma_from_registers" if is_held else "wgmma"
        return DeviceFunction(name, parameters, body, twin, warps=WGMMABaseHwAbsDAG.unit_warps)

    def begin(self, builder: KernelBuilder) -> None:
        builder.call(_FENCE)

    def end(self, builder: KernelBuilder, pending_batches: int) -> None:
        builder.call(commit(Engine.WGMMA))
        builder.call(wait(Engine.WGMMA, pending_batches))

    def finish(self, builder: KernelBuilder, accumulators: Registers, count: int) -> None:
        builder.call(wait(Engine.WGMMA, 0))
        _pin_all(builder, accumulators, count)


def wgmma_shapes(dtype: str) -> tuple[Shape, ...]:
    element = TYPES[dtype]
    widths = range(8, 257, 8) if element.is_float else (8, 16, 24, *range(32, 257, 16))
    return tuple((64, n, _K_BYTES * 8 // element.bits) for n in widths)


class WGMMABaseHwAbsDAG(HardwareAbstractionDAG):
    family = "wgmma"
    unit_warps = 4
    reads_padded = False
    is_asynchronous = True
    load = WGMMADescriptor
    fill = WGMMAFill
    multiply = WGMMAAsync
    store = MMAStore
    capabilities = range(90, 91)
    _opcode = "wgmma.mma_async"
    _buildable_shapes = {
        (dtype, "fp32" if TYPES[dtype].is_float else "int32"): wgmma_shapes(dtype)
        for dtype in ("fp16", "bf16", "tf32", "fp8", "int8")
    }
    _transposable_bits = (16,)
