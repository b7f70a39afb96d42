"""Sums along the rows of one matrix, written as products with constants."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._definition import Contraction, Definition, Loops, Values, sizes

if TYPE_CHECKING:
    from ._builder import Builder


def _mean(keys: Values, build: Builder) -> Contraction:
    m, k = keys["m"], keys["k"]
    x = build.placeholder("x", (m, k))
    ones = build.compute("ones", {"k": k}, lambda at: build.constant(1))
    total = build.contract({"m": m}, {"k": k}, lambda at: (x(at["m"], at["k"]), ones(at["k"])))
    return Contraction(total, channels="m", divisor=k)


def _variance(keys: Values, build: Builder) -> Contraction:
    m, k, wide = keys["m"], keys["k"], build.arithmetic_type
    x = build.placeholder("x", (m, k))
    ones = build.compute("ones", {"k": k}, lambda at: build.constant(1))
    row_sums = build.sum("row_sums", {"row": m}, {"column": k}, lambda at: x(*at.values()).astype(wide))

    def factors(at: Loops) -> tuple[Any, Any]:
        deviation = x(at["m"], at["k"]).astype(wide) - row_sums(at["m"]) / k
        return (deviation * deviation).astype(x.dtype), ones(at["k"])

    return Contraction(build.contract({"m": m}, {"k": k}, factors), channels="m", divisor=k)


def _scan(keys: Values, build: Builder) -> Contraction:
    m, k = keys["m"], keys["k"]
    x = build.placeholder("x", (m, k))

    def factors(at: Loops) -> tuple[Any, Any]:
        return x(at["m"], at["k"]), build.zero_outside([at["k"] <= at["j"]], build.constant(1))

    return Contraction(build.contract({"m": m, "j": k}, {"k": k}, factors), channels="j")


DEFINITIONS = (
    Definition("mean", sizes("m k"), _mean, floats_only=True),
    Definition("variance", sizes("m k"), _variance, floats_only=True),
    Definition("scan", sizes("m k"), _scan),
)
