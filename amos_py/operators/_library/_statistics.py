"""Sums along the rows of one matrix, written as products with constants."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._definition import Definition, Loops, MainSum, Values, sizes

if TYPE_CHECKING:
    from ._builder import TeBuilder

Element = Callable[[Any, Any], Any]  # of a matrix, by row and column

# The largest power of two that each type of a small range holds.
_LARGEST_POWERS = {"fp16": 2.0**15, "fp8": 2.0**8, "e5m2": 2.0**15}
# A row of zeros still needs a norm that can be divided by.
_LEAST_NORMS = {"float32": 1e-31, "float64": 1e-300}


def _row_sums(name: str, keys: Values, build: TeBuilder, element: Element) -> Any:
    """An earlier sum, which runs on the ordinary cores."""
    return build.sum(name, {"row": keys["m"]}, {"column": keys["k"]}, lambda at: element(*at.values()))


def _row_norms(keys: Values, build: TeBuilder, element: Element, power: int) -> Callable[[Any], Any]:
    """Each row's 1-norm or 4-norm, which none of its elements exceeds."""
    from tvm import te

    def powered(row: Any, column: Any) -> Any:
        value = element(row, column)
        return te.abs(value) if power == 1 else (value * value) * (value * value)

    sums = _row_sums("row_norms", keys, build, powered)

    def norm(row: Any) -> Any:
        total = te.max(sums(row), build.wide_constant(_LEAST_NORMS[build.arithmetic_type]))
        return total if power == 1 else te.sqrt(te.sqrt(total))

    return norm


def _sum_of_rows(keys: Values, build: TeBuilder, term: Element) -> Any:
    ones = build.compute("ones", {"k": keys["k"]}, lambda at: build.constant(1))
    return build.contract(
        {"m": keys["m"]},
        {"k": keys["k"]},
        lambda at: (term(at["m"], at["k"]).astype(ones.dtype), ones(at["k"])),
    )


def _mean(keys: Values, build: TeBuilder) -> MainSum:
    k, x = keys["k"], build.placeholder("x", (keys["m"], keys["k"]))
    if build.types.accumulate != "fp16":
        return MainSum(_sum_of_rows(keys, build, x), "m", lambda total, at: total / build.wide_constant(k))

    def wide(row: Any, column: Any) -> Any:
        return x(row, column).astype(build.arithmetic_type)

    # A row's sum can overflow fp16 where its mean does not, so each row is scaled to fill that type's range.
    norm, gain = _row_norms(keys, build, wide, power=1), _LARGEST_POWERS["fp16"]
    total = _sum_of_rows(
        keys, build, lambda row, column: wide(row, column) * (build.wide_constant(gain) / norm(row))
    )
    return MainSum(total, "m", lambda total, at: total / build.wide_constant(gain * k) * norm(at["m"]))


def _variance(keys: Values, build: TeBuilder) -> MainSum:
    """The instruction takes the squares in the operands' type, so each row is scaled to fit its range."""
    k, x = keys["k"], build.placeholder("x", (keys["m"], keys["k"]))

    def shifted(row: Any, column: Any) -> Any:
        """Without the row's first element, a large mean can neither overflow nor swamp the deviations."""
        return x(row, column).astype(build.arithmetic_type) - x(row, 0).astype(build.arithmetic_type)

    row_sums = _row_sums("row_sums", keys, build, shifted)

    def deviation(row: Any, column: Any) -> Any:
        return shifted(row, column) - row_sums(row) / k

    # Over its 4-norm, a row's squares are at most 1 each, and sum to between 1 and sqrt(k). The types with
    # fp32's range need no such close fit, and their fourth powers could overflow.
    is_narrow = build.types.operand in _LARGEST_POWERS
    norm = _row_norms(keys, build, deviation, power=4 if is_narrow else 1)
    largest = _LARGEST_POWERS.get(build.types.operand, 1.0)
    if build.types.accumulate == "fp16":
        largest /= math.sqrt(k)
    gain = 2.0 ** math.floor(math.log2(largest) / 2)

    def square(row: Any, column: Any) -> Any:
        scaled = deviation(row, column) * (build.wide_constant(gain) / norm(row))
        return scaled * scaled

    def unscale(total: Any, at: Loops) -> Any:
        return total * norm(at["m"]) / build.wide_constant(gain * gain * k) * norm(at["m"])

    return MainSum(_sum_of_rows(keys, build, square), "m", unscale)


def _scan(keys: Values, build: TeBuilder) -> MainSum:
    m, k = keys["m"], keys["k"]
    x = build.placeholder("x", (m, k))

    def factors(at: Loops) -> tuple[Any, Any]:
        return x(at["m"], at["k"]), build.zero_outside([at["k"] <= at["j"]], build.constant(1))

    return MainSum(build.contract({"m": m, "j": k}, {"k": k}, factors), channels="j")


DEFINITIONS = (
    Definition("mean", sizes("m k"), _mean, floats_only=True),
    Definition("variance", sizes("m k"), _variance, floats_only=True),
    Definition("scan", sizes("m k"), _scan),
)
