"""`dense` with scales: narrow weights against 16-bit activations, or 8 bits on both sides."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...core import TYPES, InputError
from ...ir import Types
from ._definition import Choice, Loops, MainSum, Size, Values

if TYPE_CHECKING:
    from ._builder import TeBuilder

_DEFAULT_GROUP = 128
SCALE_BLOCK = 128  # A scale of `a` covers so many along k, and one of `w` so many along both its axes.

QUANTISATION_KEYS = (
    Choice("weights", ("none", "int4", "int8", "fp8")),
    Size("group", _DEFAULT_GROUP),
    Size("zeros", 0, minimum=0, maximum=1),
    Choice("scaling", ("none", "row", "block")),
)


def check_quantisation(keys: Values) -> None:
    if keys["weights"] == "none" and (keys["group"] != _DEFAULT_GROUP or keys["zeros"]):
        raise InputError("group and zeros describe quantised weights; add weights=int4, int8 or fp8")
    if "none" not in (keys["weights"], keys["scaling"]):
        raise InputError("weights= has 16-bit activations, and scaling= has 8-bit ones; keep one of the two")
    if keys["layout"] != "nt" and not keys["weights"] == keys["scaling"] == "none":
        raise InputError("quantised operands are a[m,k] and w[n,k]; leave layout out")


def quantised_types(keys: Values, types: Types, has_default_output: bool) -> Types:
    if keys["weights"] != "none" and types.operand not in ("fp16", "bf16"):
        raise InputError(f"weights={keys['weights']} needs activations in 16 bits; use dtype fp16 or bf16")
    if keys["scaling"] != "none" and TYPES[types.operand].bits != 8:
        raise InputError(f"scaling={keys['scaling']} needs operands in 8 bits; use dtype fp8 or int8")
    if TYPES[types.output].is_float:
        return types
    if not has_default_output:
        raise InputError(f"scales give fractions, but the output is {types.output}; use a float out_dtype")
    return replace(types, output="fp16")


def quantised_dense(keys: Values, build: TeBuilder) -> MainSum:
    a = build.placeholder("a", (keys["m"], keys["k"]))
    w = build.placeholder("w", (keys["n"], keys["k"]), None if keys["weights"] == "none" else keys["weights"])
    write = {"none": _with_narrow_weights, "row": _scaled_by_rows, "block": _scaled_by_blocks}
    return write[keys["scaling"]](keys, build, a, w)


def _loops(keys: Values) -> tuple[dict[str, int], dict[str, int]]:
    return {"m": keys["m"], "n": keys["n"]}, {"k": keys["k"]}


def _with_narrow_weights(keys: Values, build: TeBuilder, a: Any, w: Any) -> MainSum:
    """A weight is (w - zero) x scale, and both results are rounded to the type of the activations."""
    shape = (keys["n"], -(-keys["k"] // keys["group"]))
    scales = build.placeholder("scales", shape)
    zeros = build.placeholder("zeros", shape) if keys["zeros"] else None

    def factors(at: Loops) -> tuple[Any, Any]:
        group, weight = (at["n"], at["k"] // keys["group"]), w(at["n"], at["k"]).astype("float32")
        if zeros is not None:
            weight = (weight - zeros(*group).astype("float32")).astype(a.dtype).astype("float32")
        return a(at["m"], at["k"]), (weight * scales(*group).astype("float32")).astype(a.dtype)

    return MainSum(build.contract(*_loops(keys), factors), "n")


def _scaled_by_rows(keys: Values, build: TeBuilder, a: Any, w: Any) -> MainSum:
    a_scales = build.placeholder("a_scales", (keys["m"],), "fp32")
    w_scales = build.placeholder("w_scales", (keys["n"],), "fp32")

    def scale(total: Any, at: Loops) -> Any:
        return total * a_scales(at["m"]).astype(total.ty) * w_scales(at["n"]).astype(total.ty)

    total = build.contract(*_loops(keys), lambda at: (a(at["m"], at["k"]), w(at["n"], at["k"])))
    return MainSum(total, "n", scale)


def _scaled_by_blocks(keys: Values, build: TeBuilder, a: Any, w: Any) -> MainSum:
    blocks = -(-keys["k"] // SCALE_BLOCK)
    a_scales = build.placeholder("a_scales", (keys["m"], blocks), "fp32")
    w_scales = build.placeholder("w_scales", (-(-keys["n"] // SCALE_BLOCK), blocks), "fp32")

    def term(at: Loops) -> Any:
        m, n, k = (at[name] for name in "mnk")
        first = a(m, k).astype("float32") * a_scales(m, k // SCALE_BLOCK)
        return first * (w(n, k).astype("float32") * w_scales(n // SCALE_BLOCK, k // SCALE_BLOCK))

    return MainSum(build.sum("total", *_loops(keys), term), "n")
