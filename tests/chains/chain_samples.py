"""Chains as users write them, and small plans of them."""

import math
import random
from dataclasses import replace

import numpy as np
from tvm import te

from amos_py.hw_abstraction import MODELS
from amos_py.operators import from_te, parse_workload
from amos_py.reference import count_wrong
from amos_py.runtime._emulator import emulate
from amos_py.tensorization_phases import make_target

H100 = MODELS["h100"]
TWO_SMS = replace(H100, sm_count=2, blocks_per_sm=1)  # A few tiles are then several waves.
AWAITED, IN_ORDER = "wgmma_fp16_fp32", "mma_fp16_fp32"
HEADS, ROWS, KEYS, DEPTH = 2, 70, 90, 32
MASKED = te.const(-math.inf, "float32")


def wide(value):
    return value.astype("float32")


def along_keys(reducer, term, name):
    key = te.reduce_axis((0, KEYS), "j")
    return te.compute((HEADS, ROWS), lambda h, i: reducer(term(h, i, key), axis=key), name)


def weighted(weight, value):
    key = te.reduce_axis((0, KEYS), "j")
    return te.compute(
        (HEADS, ROWS, DEPTH),
        lambda h, i, d: te.sum(weight(h, i, key) * wide(value(h, key, d)), axis=key),
        "sums",
    )


def divided_last(score, value):
    top = along_keys(te.max, score, "top")
    terms = te.compute((HEADS, ROWS, KEYS), lambda h, i, j: te.exp(score(h, i, j) - top[h, i]), "terms")
    total, sums = along_keys(te.sum, terms, "total"), weighted(terms, value)
    return lambda h, i, d: sums[h, i, d] / total[h, i]


def written(score=lambda s, h, i, j: s * 0.25, softmax=divided_last, turned=""):
    """Attention with any function of the score. The tensors named in `turned` have their keys last."""

    def tensor(name, length):
        shape = (HEADS, DEPTH, length) if name in turned else (HEADS, length, DEPTH)
        held = te.placeholder(shape, "float16", name)
        return (lambda h, i, c: held[h, c, i]) if name in turned else held

    q, k, v, c = tensor("q", ROWS), tensor("k", KEYS), tensor("v", KEYS), te.reduce_axis((0, DEPTH), "c")
    products = te.compute(
        (HEADS, ROWS, KEYS), lambda h, i, j: te.sum(wide(q(h, i, c)) * wide(k(h, j, c)), axis=c), "products"
    )
    result = softmax(lambda h, i, j: score(products[h, i, j], h, i, j), v)
    return from_te(te.compute((HEADS, ROWS, DEPTH), lambda h, i, d: result(h, i, d).astype("float16"), "out"))


def masked(condition, mask=MASKED):
    return written(lambda s, h, i, j: te.if_then_else(condition(h, i, j), s * 0.25, mask))


def normed(m, n, k, where, is_centred=False, is_gated=False):
    """RMSNorm or LayerNorm `before` or `after` a product. With `scale`, the first one's factor follows the product."""
    x = te.placeholder((m, k), "float16", "x")

    def row_mean(term, size):
        at = te.reduce_axis((0, size), "c")
        total = te.compute((m,), lambda i: te.sum(term(i, at), axis=at), "total")
        return lambda i: total[i] / size

    def norm(value, size):
        gain, mean = te.placeholder((size,), "float16", "gain"), row_mean(value, size)
        centred = (lambda i, j: value(i, j) - mean(i)) if is_centred else value
        variance = row_mean(lambda i, j: centred(i, j) * centred(i, j), size)
        return lambda i, j: centred(i, j) * te.rsqrt(variance(i) + 1e-5) * wide(gain[j])

    def product(name):
        w, at = te.placeholder((n, k), "float16", name), te.reduce_axis((0, k), "k")
        return te.compute(
            (m, n), lambda i, j: te.sum(wide(operand(i, at).astype("float16")) * wide(w[j, at]), axis=at), "y"
        )

    operand = norm(lambda i, j: wide(x[i, j]), k) if where == "before" else x
    y, up = product("w"), product("up")
    result = (lambda i, j: y[i, j] * te.sigmoid(y[i, j]) * up[i, j]) if is_gated else y
    squares = row_mean(lambda i, j: wide(x[i, j]) * wide(x[i, j]), k)
    last = {"after": norm(result, n), "scale": lambda i, j: result(i, j) * te.rsqrt(squares(i))}.get(
        where, result
    )
    return from_te(te.compute((m, n), lambda i, j: last(i, j).astype("float16"), "out"))


def generator_for(workload, device=TWO_SMS, dtype="fp16", **knobs):
    operator = parse_workload(workload, dtype) if isinstance(workload, str) else workload
    return make_target(operator, device, fixed={name: [value] for name, value in knobs.items()})


def some_plan(workload, device=TWO_SMS, dtype="fp16", seed=0, **knobs):
    """Of a few random plans, the one with the least to emulate."""
    generator, rng = generator_for(workload, device, dtype, **knobs), random.Random(seed)
    plans = [generator.plan(generator.space.sample(rng)) for _ in range(6)]
    return min(plans, key=lambda plan: plan.tiles * plan.team_blocks * (plan.steps + 4) * plan.threads)


def checked_output(plan, inputs):
    output = emulate(plan, inputs)
    assert count_wrong(plan.operator, inputs, output) == 0
    return output.astype(np.float64)
