"""The casts and the arithmetic of producers and epilogues, on vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...core import TYPES
from ...ir import FUNCTIONS, Vector

if TYPE_CHECKING:
    from ...ir import HostBuilder

_NODES = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "lt": "LT", "le": "LE", "eq": "EQ"}
_NODES |= {"and": "And", "or": "Or", "xor": "BitwiseXor", "min": "Min", "max": "Max"}
_NODES |= {"bit_and": "BitwiseAnd", "bit_or": "BitwiseOr", "shift_left": "LShift", "shift_right": "RShift"}
_LLVM_NAMES = {"abs": "fabs", "sqrt": "sqrt", "round": "rint", "floor": "floor", "ceil": "ceil"}

_LOG_2_HIGH = 0.693359375  # Its product with any exponent is exact.
_EXP_COEFFICIENTS = [1 / math.factorial(power) for power in range(7, -1, -1)]
# Abramowitz and Stegun's formula 7.1.26, which errs by 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_COEFFICIENTS = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0]


def stored_element(dtype: str) -> str:
    """The type of the lanes that hold such elements as they lie in memory."""
    return {"bf16": "uint16", "int16": "int16"}.get(dtype) or TYPES[dtype].tvm_name


def from_stored(stored: Vector, dtype: str) -> Vector:
    """The values of elements, as int32, float32 or float64."""
    if dtype == "bf16":
        return (stored.astype("uint32") << 16).view("float32")
    return stored if dtype == "fp64" else stored.astype("float32" if stored.is_float else "int32")


def to_stored(builder: HostBuilder, value: Vector, dtype: str) -> Vector:
    """Floats round to nearest. Integers truncate, and then wrap."""
    element = stored_element(dtype)
    if dtype != "bf16":
        return (value.astype("int32") if value.is_float and "int" in element else value).astype(element)
    value = builder.let("value", value.astype("float32"))
    bits = value.view("uint32")
    rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
    return value.apply("EQ", value).choose(rounded, 0x7FFF).astype("uint16")


@dataclass(frozen=True)
class VectorArithmetic:
    """The operations of an expression, with floats held in `float_type`."""

    builder: HostBuilder
    float_type: str

    def alike(self, values: Sequence[Vector], *, as_floats: bool = False) -> list[Vector]:
        """The values in the type in which they meet."""
        elements = {value.element for value in values}
        if as_floats or any(value.is_float for value in values):
            element = self.float_type
        else:
            element = next(each for each in ("int64", "int32", "bool") if each in elements)
        return [self.builder.let("term", value.astype(element)) for value in values]

    def apply(self, op: str, *values: Vector) -> Vector:
        """`op` is one of an `Apply`, or "precise_erf"."""
        as_floats = op in ("div", "precise_erf") or (op in FUNCTIONS and op != "abs")
        if op not in ("and", "or", "not", "xor"):  # TVM would compare conditions as floats.
            values = tuple(_as_number(value) for value in values)
        alike = self.alike(values, as_floats=as_floats)
        return self.builder.let("term", self._apply(op, alike[0], alike[-1]))

    def _apply(self, op: str, x: Vector, y: Vector) -> Vector:
        is_single = x.element == "float32"
        match op:
            case "not":
                return ~x
            case "ne":
                return ~x.apply("EQ", y)
            case "add" | "sub" | "mul" | "shift_left" if x.element == "int32":
                return x.wrapping(_NODES[op], y)
            case "min" | "max" if x.is_float:  # A NaN on either side is the result.
                return ((y < x if op == "min" else x < y) | ~y.apply("EQ", y)).choose(y, x)
            case "floordiv" | "floormod":
                quotient = self._floor_divide(x, y)
                return quotient if op == "floordiv" else x - quotient * y
            case "abs" if not x.is_float:
                return x.apply("Max", self.apply("mul", x, Vector.full(-1, x.element, x.lanes)))
            case _ if op in _LLVM_NAMES:
                return self.builder.compute(f"llvm.{_LLVM_NAMES[op]}", x, x)
            case "sigmoid":
                return _reciprocal(self.apply("exp", x * -1.0) + 1.0)
            case "exp" if is_single:
                return self._exp(x)
            case "erf" if is_single:
                return self._erf(x)
            case "exp" | "log" | "tanh" | "erf" | "precise_erf":
                return self.builder.for_each_lane(op.removeprefix("precise_") + "f" * is_single, x)
        return x.apply(_NODES[op], y)

    def _floor_divide(self, x: Vector, y: Vector) -> Vector:
        if x.is_float:
            return self.builder.compute("llvm.floor", x, x.apply("Div", y))
        # A lane that is not wanted may hold a divisor of zero, which would end the process.
        safe = self.builder.let("divisor", (~y.apply("EQ", 0)).choose(y, 1).astype("int64"))
        wide = self.builder.let("dividend", x.astype("int64"))
        quotient = self.builder.let("quotient", wide.apply("Div", safe))
        is_rounded_up = ~(quotient * safe).apply("EQ", wide) & ((wide ^ safe) < 0)
        return is_rounded_up.choose(quotient - 1, quotient).astype(x.element)

    def _polynomial(self, coefficients: Sequence[float], x: Vector) -> Vector:
        total, *others = (Vector.full(each, x.element, x.lanes) for each in coefficients)
        for coefficient in others:
            total = self.builder.compute("llvm.fma", x, total, x, coefficient)
        return total

    def _exp(self, x: Vector) -> Vector:
        """exp(x) = 2^n exp(rest). The power comes in two halves, so that it overflows and vanishes rightly."""
        builder = self.builder
        low, high = (Vector.full(limit, x.element, x.lanes) for limit in (-105.0, 90.0))
        held = builder.let("held", (low < x).choose((x < high).choose(x, high), low))
        power = builder.compute("llvm.rint", x, held * math.log2(math.e))
        rest = builder.let("rest", held - power * _LOG_2_HIGH - power * (math.log(2) - _LOG_2_HIGH))
        whole = builder.let("power", power.astype("int32"))
        result = self._polynomial(_EXP_COEFFICIENTS, rest)
        for half in (whole >> 1, whole - (whole >> 1)):
            result = result * ((half + 127) << 23).view("float32")
        return x.apply("EQ", x).choose(result, x)

    def _erf(self, x: Vector) -> Vector:
        size = self.apply("abs", x)
        tail = self._polynomial(
            _ERF_COEFFICIENTS, self.builder.let("t", _reciprocal(size * _ERF_SCALE + 1.0))
        )
        return self.builder.compute("llvm.copysign", x, tail * self.apply("exp", x * x * -1.0) - 1.0, x)


def _as_number(value: Vector) -> Vector:
    return value.choose(Vector.full(1, "int32", value.lanes), 0) if value.element == "bool" else value


def _reciprocal(x: Vector) -> Vector:
    return Vector.full(1.0, x.element, x.lanes).apply("Div", x)
