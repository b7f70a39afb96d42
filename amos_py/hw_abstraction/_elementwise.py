"""Elementwise abstractions: the casts and the arithmetic of producers and epilogues."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core import TYPES
from ..ir import (
    Condition,
    Index,
    Number,
    Scalar,
    all_of,
    as_expr,
    binary,
    bounds_of,
    equal,
    logical_not,
    maximum,
    minimum,
    type_of,
)
from ._abstraction import HardwareAbstraction
from .cuda import _math
from .cuda._conversion import ROUNDS_IN_PAIRS, float_word, from_bits, round_pair
from .cuda._memory import load_element

if TYPE_CHECKING:
    from ..ir import KernelBuilder


@dataclass(frozen=True)
class ElementwiseMemoryAbstraction(HardwareAbstraction):
    """This reads single elements of one type, and casts values to it."""

    dtype: str

    @property
    def bits(self) -> int:
        return TYPES[self.dtype].bits

    def load_bits(self, builder: KernelBuilder, buffer: str, index: Index, valid: Condition) -> Scalar:
        """The bits are zero unless `valid`."""
        pointer = builder.pointer(buffer)
        if self.bits >= 8:
            return builder.value(load_element(self.bits // 8), pointer, index, valid)
        per_byte = 8 // self.bits
        index = builder.let("index", index)
        byte = builder.value(load_element(1), pointer, index >> per_byte.bit_length() - 1, valid)
        return byte >> (index & per_byte - 1) * self.bits & (1 << self.bits) - 1

    def value(self, builder: KernelBuilder, bits: Number) -> Scalar:
        return builder.value(from_bits(self.dtype), bits)

    def words(self, builder: KernelBuilder, values: Sequence[Number]) -> list[Index]:
        """Round the values, and pack them into 32-bit words, the first one lowest."""
        if self.dtype in ROUNDS_IN_PAIRS:
            pairs = zip(values[::2], [*values[1::2], 0.0], strict=False)
            return pack_bits([builder.value(round_pair(self.dtype), *pair) for pair in pairs], 2 * self.bits)
        if TYPES[self.dtype].is_float:
            dtype = "fp64" if self.bits == 64 else "fp32"
            values = [builder.let("value", value) for value in values]
            return [
                builder.value(float_word(dtype, word), value)
                for value in values
                for word in range(self.bits // 32)
            ]
        whole = [Scalar(as_expr(value, "int32"), "int32").astype("uint32") for value in values]
        return pack_bits(
            [bits if self.bits == 32 else bits & (1 << self.bits) - 1 for bits in whole], self.bits
        )

    def cast(self, builder: KernelBuilder, value: Number) -> Scalar:
        if self.dtype in ("fp32", "fp64"):
            register = TYPES[self.dtype].tvm_name
            return Scalar(as_expr(value, register), register)
        return self.value(builder, self.words(builder, [value])[0])


def pack_bits(fields: Sequence[Scalar], bits: int) -> list[Index]:
    """Fields of that many bits as 32-bit words, the first one lowest."""
    if bits == 64:
        return [(field >> shift).astype("uint32") for field in fields for shift in (0, 32)]
    per_word = 32 // bits
    words: list[Index] = [0] * -(-len(fields) // per_word)
    for position, field in enumerate(fields):
        words[position // per_word] |= field << position % per_word * bits
    return words


@dataclass(frozen=True)
class ElementwiseComputeAbstraction(HardwareAbstraction):
    """One operation of an expression, with floats held in `float_type`."""

    op: str
    float_type: str = "float32"

    def emit(self, builder: KernelBuilder, *values: Any) -> Any:
        is_float = type_of(*values).startswith("float") or self.op == "div"
        if is_float or (self.op in _math.FUNCTIONS and self.op != "abs"):
            values = tuple(self.as_float(builder, value) for value in values)
        x, y = values[0], values[-1]
        match self.op:
            case "add" | "sub" | "mul" if type_of(x, y) == "int32" and None in map(bounds_of, (x, y)):
                # Data wraps, and signed overflow is undefined in C.
                left, right = (Scalar(as_expr(value, "int32"), "int32").astype("uint32") for value in (x, y))
                return binary(self.op.title(), left, right).astype("int32")
            case "abs" if not is_float:
                return maximum(x, 0 - x)
            case name if name in _math.FUNCTIONS:
                return builder.value(_math.function(name, self.float_type), x)
            case "min" | "max" if is_float:
                return builder.value(_math.extremum(self.op, self.float_type), x, y)
            case "floordiv" | "floormod":
                return self._divide(builder, x, y)
            case "shift_left":  # C leaves a shift into the sign undefined.
                return binary("LShift", Scalar(as_expr(x, "uint32"), "uint32"), y).astype("int32")
        return {
            "add": lambda: x + y,
            "sub": lambda: x - y,
            "mul": lambda: x * y,
            "div": lambda: binary("Div", x, y),
            "xor": lambda: x ^ y,
            "bit_and": lambda: binary("BitwiseAnd", x, y),
            "bit_or": lambda: x | y,
            "shift_right": lambda: binary("RShift", x, y),
            "min": lambda: minimum(x, y),
            "max": lambda: maximum(x, y),
            "lt": lambda: x < y,
            "le": lambda: x <= y,
            "eq": lambda: equal(x, y),
            "ne": lambda: logical_not(equal(x, y)),
            "not": lambda: logical_not(x),
            "and": lambda: all_of(x, y),
            "or": lambda: logical_not(all_of(logical_not(x), logical_not(y))),
        }[self.op]()

    def as_float(self, builder: KernelBuilder, value: Number) -> Scalar:
        if not isinstance(value, Scalar) and (self.float_type == "float64" or not math.isfinite(value)):
            return builder.value(_math.constant(float(value), self.float_type))
        return Scalar(as_expr(value, self.float_type), self.float_type)

    def _divide(self, builder: KernelBuilder, x: Index, y: Index) -> Index:
        bounds = bounds_of(x)
        if bounds is None or not isinstance(y, int) or y < 0:
            quotient = builder.value(_math.FLOOR_DIVIDE, x, y)
            return quotient if self.op == "floordiv" else x - quotient * y
        # Lifting the index above zero leaves the cheap unsigned division.
        lift = max(-(bounds[0] // y), 0)
        return (x + lift * y) // y - lift if self.op == "floordiv" else (x + lift * y) % y
