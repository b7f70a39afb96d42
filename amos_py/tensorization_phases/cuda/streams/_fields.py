"""Which bits of a tensor an expression reads, whatever shifts and masks it is written with."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ....core import TYPES, Tensor
from ....ir import (
    INTEGER_RANGES,
    LOGIC,
    Apply,
    Cast,
    Const,
    Expr,
    Extents,
    Load,
    Loop,
    Var,
    evaluate,
    is_float8,
    loads,
    value_range,
    variables,
    walk,
)

CHUNK_BYTES = 16  # A format may order its fields as it likes within so many bytes.
FIELD_BITS = (1, 2, 4, 8)
_WORD_BITS = 32
_ZERO = -1  # This stands for a bit that is always zero.

Positions = Mapping[str, np.ndarray]  # the summed loops' values at each position along k


@dataclass(frozen=True)
class Field:
    """A few neighbouring bits for each position along k. Together they fill the rows of their tensor."""

    row: tuple[Expr, ...]  # These indices choose the row.
    bits: int
    kind: str  # "signed", "unsigned", "fp8" or "e5m2"
    order: tuple[int, ...]  # Each position of a chunk has that one of the chunk's fields.
    value: Expr | None = None  # With this, the fields lie in no such rows until they have been packed anew.

    @property
    def is_float(self) -> bool:
        return self.kind in TYPES

    @property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.kind == "signed" else 0


def field_of(expr: Expr, positions: Positions) -> Field | None:
    """The field whose value the expression is, if there is one."""
    read = loads(expr)
    rows = {(load.tensor, load.indices[: _row_axes(load, positions)]) for load in read}
    if len(rows) != 1 or (sources := _Tracer(positions).sources(expr)) is None:
        return None
    ((tensor, row),), first = rows, sources[:, 0]
    bits = int((sources[0] == first[0] + np.arange(_WORD_BITS)).cumprod().sum())
    is_signed = sources[0, -1] != _ZERO
    due = first[:, None] + np.minimum(np.arange(_WORD_BITS), bits - 1)
    due[:, bits:] = due[:, bits:] if is_signed else _ZERO
    if bits not in FIELD_BITS or not np.array_equal(sources, due):
        return None
    per_chunk, row_bytes = 8 * CHUNK_BYTES // bits, tensor.size_bytes // math.prod(tensor.shape[: len(row)])
    if row_bytes % CHUNK_BYTES or len(first) * bits != 8 * row_bytes:
        return None
    chunks = first.reshape(-1, per_chunk) - np.arange(0, 8 * row_bytes, 8 * CHUNK_BYTES)[:, None]
    if (chunks != chunks[0]).any() or sorted(chunks[0]) != list(range(0, 8 * CHUNK_BYTES, bits)):
        return None
    kind = tensor.dtype if is_float8(tensor.dtype) else "signed" if is_signed else "unsigned"
    return Field(row, bits, kind, tuple((chunks[0] // bits).tolist()))


def field_to_pack(expr: Expr, bits: int, spatial: Sequence[Loop], extents: Extents) -> Field | None:
    """A field of so many bits that can hold the expression's value, wherever that is stored."""
    if not all(map(_is_integer_work, walk(expr))):
        return None
    low, high = value_range(expr, extents)
    lowest = -(1 << bits - 1) if low < 0 else 0
    if low < lowest or high >= lowest + (1 << bits) or (isinstance(expr, Apply) and expr.op in LOGIC):
        return None
    row = tuple(Var(loop.name) for loop in spatial if loop.name in variables(expr))
    return Field(row, bits, "signed" if lowest else "unsigned", tuple(range(8 * CHUNK_BYTES // bits)), expr)


def _is_integer_work(node: Expr) -> bool:
    match node:
        case Load(Tensor(dtype=dtype)) | Cast(dtype):
            return dtype in INTEGER_RANGES
        case Const():
            return isinstance(node.value, int)
    return True


def along_k(expr: Expr, positions: Positions) -> np.ndarray | None:
    """Its value at each position, if it depends on nothing else."""
    if loads(expr) or not variables(expr) <= positions.keys():
        return None
    return np.broadcast_to(evaluate(expr, positions, {}), len(next(iter(positions.values()))))


def _row_axes(load: Load, positions: Positions) -> int:
    moving = [at for at, index in enumerate(load.indices) if variables(index) & positions.keys()]
    return moving[0] if moving else len(load.indices)


class _Tracer:
    """It follows each bit of a 32-bit value back to its place in a row: an array [position, bit]."""

    def __init__(self, positions: Positions) -> None:
        self._positions = positions

    def sources(self, expr: Expr) -> np.ndarray | None:
        match expr:
            case Load():
                return self._loaded(expr)
            case _ if any(TYPES[load.tensor.dtype].is_float for load in loads(expr)):
                return None
            case Cast(dtype, inner) if dtype in INTEGER_RANGES:
                return None if (sources := self.sources(inner)) is None else _wrapped(sources, dtype)
            case Apply("select", (condition, *branches)):
                taken, (first, second) = along_k(condition, self._positions), map(self.sources, branches)
                if taken is not None and first is not None and second is not None:
                    return np.where(taken[:, None], first, second)
            case Apply("floordiv" | "floormod" | "mul" as op, (value, Const(int(power)))):
                if 0 < power <= 1 << _WORD_BITS - 1 and power & power - 1 == 0:
                    shift = Const(power.bit_length() - 1)
                    if op == "floormod":
                        return self._moved("bit_and", value, Const(power - 1))
                    return self._moved("shift_left" if op == "mul" else "shift_right", value, shift)
            case Apply("shift_left" | "shift_right" | "bit_and" as op, (value, other)):
                return self._moved(op, value, other)
        return None

    def _loaded(self, load: Load) -> np.ndarray | None:
        tensor, first = load.tensor, _row_axes(load, self._positions)
        indices = [along_k(index, self._positions) for index in load.indices[first:]]
        steps = [
            index * stride
            for index, stride in zip(indices, tensor.strides[first:], strict=True)
            if index is not None
        ]
        if not indices or len(steps) < len(indices):
            return None
        if tensor.dtype not in INTEGER_RANGES and not is_float8(tensor.dtype):
            return None
        starts = (np.sum(steps, axis=0) * tensor.bits).astype(np.int32)
        return _wrapped(starts[:, None] + np.arange(_WORD_BITS, dtype=np.int32), tensor.dtype)

    def _moved(self, op: str, value: Expr, other: Expr) -> np.ndarray | None:
        sources, numbers = self.sources(value), along_k(other, self._positions)
        if sources is None or numbers is None:
            return None
        bit, numbers = np.arange(_WORD_BITS), numbers[:, None]
        if op == "bit_and":
            return np.where(numbers >> bit & 1, sources, _ZERO)
        origin = bit + numbers if op == "shift_right" else bit - numbers
        return np.where(origin < 0, _ZERO, np.take_along_axis(sources, origin.clip(0, _WORD_BITS - 1), 1))


def _wrapped(sources: np.ndarray, dtype: str) -> np.ndarray:
    bits, is_signed = TYPES[dtype].bits, INTEGER_RANGES.get(dtype, (0, 0))[0] < 0
    return np.where(
        np.arange(_WORD_BITS) < bits, sources, sources[:, bits - 1 : bits] if is_signed else _ZERO
    )
