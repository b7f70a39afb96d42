"""Chains of products. They are written as a user would write them, and nothing later knows their names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...core import TYPES, InputError
from .._epilogue import EPILOGUE_STEPS
from ._definition import Choice, Definition, Factor, Key, Loops, MainSum, Size, Values, sizes

if TYPE_CHECKING:
    from ._builder import TeBuilder

_ACTIVATIONS = (
    "silu",
    *(name for name, step in EPILOGUE_STEPS.items() if not step.tensor and name != "silu"),
)


_MASK_LOOPS = {"b": "b", "h": "h", "q": "i", "k": "j"}


def _attention(keys: Values, build: TeBuilder) -> MainSum:
    from tvm import te

    def in_layout(batch: Any, head: Any, position: Any, feature: Any) -> Sequence[Any]:
        return (
            (batch, head, position, feature) if keys["layout"] == "bhsd" else (batch, position, head, feature)
        )

    def wide(value: Any) -> Any:
        return value.astype(TYPES[build.types.accumulate].tvm_name)

    def constant(value: float) -> Any:
        return te.const(value, TYPES[build.types.accumulate].tvm_name)

    b, h, kv_h, kv = (keys[name] for name in ("b", "h", "kv_h", "kv"))
    if keys["layout"] == "packed":
        q = k = v = build.placeholder("qkv", (b, kv, h + 2 * kv_h, keys["d"]))
    else:
        q = build.placeholder("q", in_layout(b, h, keys["q"], keys["d"]))
        k = build.placeholder("k", in_layout(b, kv_h, kv, keys["d"]))
        v = build.placeholder("v", in_layout(b, kv_h, kv, keys["dv"]))
    first_key_head, first_value_head = (h, h + kv_h) if q is k else (0, 0)
    lengths = build.placeholder("lengths", (b,), "int32") if keys["lengths"] else None
    rows = {"b": b, "h": h, "i": keys["q"]}
    mask_loops = [] if keys["mask"] == "none" else [_MASK_LOOPS[axis] for axis in keys["mask"]]
    mask = (
        build.placeholder("mask", ((rows | {"j": kv})[name] for name in mask_loops)) if mask_loops else None
    )

    def row(at: Loops) -> list[Any]:
        return [at[name] for name in rows]

    def shared(tensor: Any, first_head: int, at: Loops, feature: str) -> Any:
        return wide(tensor(*in_layout(at["b"], first_head + at["h"] // (h // kv_h), at["j"], at[feature])))

    def product(at: Loops) -> Any:
        return wide(q(*in_layout(at["b"], at["h"], at["i"], at["c"]))) * shared(k, first_key_head, at, "c")

    products = build.sum("products", rows | {"j": kv}, {"c": keys["d"]}, product)

    def score(at: Loops) -> Any:
        i, j = at["i"], at["j"]
        value, scale = products(*row(at), j), keys["scale"]
        if cap := keys["softcap"]:
            value = te.tanh(value * constant(scale / cap)) * constant(cap)
        else:
            value = value * constant(scale)
        if mask is not None:
            value += wide(mask(*map(at.get, mask_loops)))
        seen = [j <= i] if keys["causal"] else []
        if window := keys["window"]:
            seen += [i - j < window] if keys["causal"] else [i - j < window, j - i < window]
        if lengths is not None:
            seen.append(j < lengths(at["b"]))
        return te.if_then_else(te.all(*seen), value, constant(-math.inf)) if seen else value

    key = te.reduce_axis((0, kv), "j")
    largest = build.compute("largest", rows, lambda at: te.max(score(at | {"j": key.var}), axis=key))

    def exponential(at: Loops) -> Any:
        return te.exp(score(at) - largest(*row(at)))

    totals = build.sum("totals", rows, {"j": kv}, exponential)
    loops = dict(zip(in_layout(*"bhid"), in_layout(b, h, keys["q"], keys["dv"]), strict=True))
    weighted = build.contract(
        loops, {"j": kv}, lambda at: (exponential(at).astype(v.dtype), shared(v, first_value_head, at, "d"))
    )
    return MainSum(weighted, "d", lambda total, at: total / totals(*row(at)).astype(total.ty))


def _check_attention(keys: Values) -> None:
    if keys["layout"] == "packed" and (keys["q"], keys["d"]) != (keys["kv"], keys["dv"]):
        raise InputError(
            "layout=packed has a key and a value beside each query; give q=kv and d=dv, or use bshd"
        )
    if keys["h"] % keys["kv_h"]:
        raise InputError(
            f"kv_h={keys['kv_h']} does not divide h={keys['h']}; give each key head as many queries"
        )


def _gated_dense(keys: Values, build: TeBuilder) -> MainSum:
    from tvm import te

    m, n, k = (keys[name] for name in "mnk")
    a = build.placeholder("a", (m, k))

    def product(name: str) -> Any:
        w = build.placeholder(name, (n, k))
        return build.contract(
            {"m": m, "n": n}, {"k": k}, lambda at: (a(at["m"], at["k"]), w(at["n"], at["k"]))
        )

    def gated(total: Any, at: Loops) -> Any:
        return EPILOGUE_STEPS[keys["activation"]].write(te, total) * up(at["m"], at["n"]).astype(total.ty)

    gate, up = product("gate"), product("up")
    return MainSum(gate, "n", gated)


_ATTENTION_KEYS: tuple[Key, ...] = (
    *sizes("b h"),
    Size("kv_h", like="h"),
    *sizes("q kv d"),
    Size("dv", like="d"),
    Factor("scale", lambda keys: 1 / math.sqrt(keys["d"])),
    Size("causal", 0, minimum=0, maximum=1),
    Size("window", 0, minimum=0),
    Size("softcap", 0, minimum=0),
    Choice("layout", ("bhsd", "bshd", "packed")),
    Size("lengths", 0, minimum=0, maximum=1),
    Choice("mask", ("none", "k", "bk", "hk", "qk", "bhk", "bqk", "hqk", "bhqk")),
)
_GATED_KEYS: tuple[Key, ...] = (*sizes("m n k"), Choice("activation", _ACTIVATIONS))

DEFINITIONS = (
    Definition("attention", _ATTENTION_KEYS, _attention, _check_attention, floats_only=True, is_chain=True),
    Definition("gated_dense", _GATED_KEYS, _gated_dense, floats_only=True, is_chain=True),
)
