"""Each spelling of a chain is found, means what was written, and runs as one kernel."""

import dataclasses
import math

import numpy as np
import pytest
from chain_samples import (
    AWAITED,
    HEADS,
    KEYS,
    MASKED,
    ROWS,
    along_keys,
    checked_output,
    divided_last,
    masked,
    some_plan,
    weighted,
    wide,
    written,
)
from tvm import te

from amos_py.ir import ChainOperator, Operator, evaluate
from amos_py.reference import random_inputs, reference


def shifted(score):
    top = along_keys(te.max, score, "top")
    return top, lambda h, i, j: te.exp(score(h, i, j) - top[h, i])


def divided_first(score, value):
    terms = shifted(score)[1]
    total = along_keys(te.sum, terms, "total")
    return weighted(lambda h, i, j: wide((terms(h, i, j) / total[h, i]).astype("float16")), value)


def by_log_sum_exp(score, value):
    top, terms = shifted(score)
    total = along_keys(te.sum, terms, "total")
    return weighted(lambda h, i, j: te.exp(score(h, i, j) - (top[h, i] + te.log(total[h, i]))), value)


def scaled_in_the_exponent(score, value):
    top = along_keys(te.max, score, "top")
    terms = te.compute((HEADS, ROWS, KEYS), lambda h, i, j: te.exp((score(h, i, j) - top[h, i]) / 2), "terms")
    total = along_keys(te.sum, terms, "total")
    return weighted(lambda h, i, j: terms[h, i, j] * (1 / total[h, i]), value)


def with_sinks(score, value):
    sinks, top = te.placeholder((HEADS,), "float32", "sinks"), along_keys(te.max, score, "top")
    terms = te.compute(
        (HEADS, ROWS, KEYS), lambda h, i, j: te.exp(score(h, i, j) - te.max(top[h, i], sinks[h] + 2))
    )
    total, sums = along_keys(te.sum, terms, "total"), weighted(terms, value)
    return lambda h, i, d: (
        sums[h, i, d] / (total[h, i] + te.exp(sinks[h] + 2 - te.max(top[h, i], sinks[h] + 2)))
    )


def masked_outside(score, value):
    top = along_keys(te.max, lambda h, i, j: te.if_then_else(j <= i, score(h, i, j), MASKED), "top")
    terms = te.compute(
        (HEADS, ROWS, KEYS), lambda h, i, j: te.if_then_else(j <= i, te.exp(score(h, i, j) - top[h, i]), 0.0)
    )
    total, sums = along_keys(te.sum, terms, "total"), weighted(terms, value)
    return lambda h, i, d: sums[h, i, d] / total[h, i]


def with_dropout(score, value):
    kept, terms = te.placeholder((HEADS, ROWS, KEYS), "float16", "kept"), shifted(score)[1]
    total, sums = (
        along_keys(te.sum, terms, "total"),
        weighted(lambda h, i, j: terms(h, i, j) * wide(kept[h, i, j]), value),
    )
    return lambda h, i, d: sums[h, i, d] / total[h, i]


def with_no_softmax(score, value):
    return weighted(
        lambda h, i, j: wide(te.if_then_else(j <= i, te.sigmoid(score(h, i, j)), 0.0).astype("float16")),
        value,
    )


def with_no_maximum(score, value):
    terms = te.compute(
        (HEADS, ROWS, KEYS), lambda h, i, j: te.if_then_else(j <= i, te.exp(score(h, i, j)), 0.0)
    )
    total = along_keys(te.sum, terms, "total")
    return weighted(lambda h, i, j: wide((terms[h, i, j] / total[h, i]).astype("float16")), value)


def guarded_against_an_empty_row(score, value):
    terms = shifted(score)[1]
    total = along_keys(te.sum, terms, "total")
    return weighted(
        lambda h, i, j: wide(
            te.if_then_else(total[h, i] == 0, 0.0, terms(h, i, j) / total[h, i]).astype("float16")
        ),
        value,
    )


def t5_bucket(i, j):
    """Its logarithm is a whole number at distances of 16, 32 and 64, but only in fp32."""
    distance = te.abs(j - i)
    far = 8 + (te.log(wide(distance) / 8) / math.log(16) * 8).astype("int32")
    return te.max(te.if_then_else(distance < 8, distance, te.min(far, 15)), 0)


SLOPES = te.placeholder((HEADS,), "float32", "slopes")
BIAS = te.placeholder((HEADS, ROWS, KEYS), "float16", "bias")
BY_DISTANCE = te.placeholder((ROWS,), "float32", "by_distance")
SEEN = te.placeholder((ROWS, KEYS), "int8", "seen")
VARIANTS = {
    **{
        softmax.__name__: lambda softmax=softmax: written(softmax=softmax)
        for softmax in (
            divided_last,
            divided_first,
            by_log_sum_exp,
            scaled_in_the_exponent,
            with_sinks,
            masked_outside,
            with_dropout,
            with_no_softmax,
            guarded_against_an_empty_row,
        )
    },
    "alibi": lambda: written(
        lambda s, h, i, j: s / 4 + SLOPES[h] * wide(j - i) * te.power(2.0, -wide(h + 4))
    ),
    "bias": lambda: written(lambda s, h, i, j: s * 0.25 + wide(BIAS[h, i, j])),
    "guarded_read": lambda: written(
        lambda s, h, i, j: te.if_then_else(j <= i, s / 4 + BY_DISTANCE[i - j], MASKED)
    ),
    "t5": lambda: written(lambda s, h, i, j: s / 4 + BY_DISTANCE[t5_bucket(i, j)]),
    "mask_of_floats": lambda: masked(lambda h, i, j: wide(j) <= wide(i) * 0.7),
    "added_mask": lambda: written(lambda s, h, i, j: s / 4 + te.if_then_else(j > i, MASKED, 0.0)),
    "mask_tensor": lambda: masked(lambda h, i, j: SEEN[i, j] > 0),
    "finite_mask": lambda: masked(lambda h, i, j: j <= i - 5, te.min_value("float32")),
    "finite_mask_tensor": lambda: masked(lambda h, i, j: te.all(j <= i, SEEN[i, j] > 0), -1e9),
    "finite_mask_made_small": lambda: written(lambda s, h, i, j: te.if_then_else(j <= i, s, -1e9) * 1e-9),
    "capped_mask": lambda: written(lambda s, h, i, j: 5 * te.tanh(te.if_then_else(j <= i, s, MASKED) / 5)),
    "no_maximum": lambda: written(lambda s, h, i, j: s * 4, with_no_maximum),
    "dilated": lambda: masked(lambda h, i, j: te.all(j <= i, (i - j) % 3 == 0)),
    "turned": lambda: written(turned="qkv"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_becomes_one_kernel_that_computes_the_formula(name):
    operator = VARIANTS[name]()
    assert isinstance(operator, ChainOperator) and operator.dtype == "fp16"
    inputs = random_inputs(operator, np.random.default_rng(0))
    plan = some_plan(operator, seed=len(name))
    assert len(plan.lower().kernels) == 1
    output = checked_output(plan, inputs).ravel()

    # A plain operator is evaluated sum by sum, just as it was written.
    as_written = Operator(
        **{field.name: getattr(operator, field.name) for field in dataclasses.fields(Operator)}
    )
    expected = reference(as_written, inputs)[0]
    np.testing.assert_allclose(output, expected, rtol=3e-3, atol=3e-3)


RANGES = {
    "causal": (lambda h, i, j: j <= i, True),
    "band": (lambda h, i, j: te.abs(i - j) < 9, True),
    "blocks": (lambda h, i, j: i // 16 == j // 16, True),
    "prefix": (lambda h, i, j: te.any(j <= i, j < 20), True),
    "stretched": (lambda h, i, j: te.all(2 * j >= i - 7, 3 * j < 2 * i + 20 * h), True),
    "idle_rows": (lambda h, i, j: te.all(i % 2 == 0, j != 90), True),
    "sink_and_window": (lambda h, i, j: te.all(j <= i, te.any(j < 4, i - j < 9)), False),
}


@pytest.mark.parametrize("name", RANGES)
def test_the_range_of_a_row_holds_its_keys_and_where_it_is_exact_no_others(name):
    condition, is_exact = RANGES[name]
    operator = masked(condition)
    loops = dict(
        zip(
            (*(loop.name for loop in operator.spatial[:2]), operator.key.name),
            np.ogrid[:HEADS, :ROWS, :KEYS],
            strict=True,
        )
    )
    keys, found = loops[operator.key.name], operator.key_range
    is_inside = (evaluate(found.first, loops, {}) <= keys) & (keys < evaluate(found.end, loops, {}))
    known = loops | {"PRODUCT": np.float64(1)}
    scores = evaluate(operator.chain.score, known, {})
    assert (np.where(is_inside, evaluate(found.inside, known, {}), -np.inf) == scores).all()
    assert (is_inside == np.isfinite(scores)).all() == is_exact
    checked_output(some_plan(operator, intrinsic=AWAITED), random_inputs(operator, np.random.default_rng(0)))


def test_a_tile_takes_only_the_steps_that_its_rows_need():
    knobs = {"shape": "64x64x16", "units": 1, "frags_m": 1}
    tilings = [
        some_plan(f"attention:b=1,h=1,q=1024,kv=1024,d=64,{keys}", **knobs).tiling
        for keys in ("causal=0", "causal=1", "causal=1,window=65")
    ]
    assert [(each.fewest_steps, each.most_steps) for each in tilings] == [(16, 16), (1, 16), (1, 2)]


def test_a_finite_mask_skips_keys_only_if_every_row_keeps_one():
    assert masked(lambda h, i, j: j <= i, -1e30).key_range.ends
    assert not masked(lambda h, i, j: j < i, -1e30).key_range.ends


@pytest.mark.parametrize(
    "padding", [lambda i, j: wide(BIAS[0, i, j]), lambda i, j: -1e9 * te.max(wide(10 - j), 0.0)]
)
def test_a_finite_mask_skips_none_where_another_term_may_mask_the_kept_keys(padding):
    def causal(mask):
        return written(lambda s, h, i, j: te.if_then_else(j <= i, s + padding(i, j), mask))

    operator = causal(-1e9)
    assert causal(MASKED).key_range.ends and not operator.key_range.ends
    checked_output(some_plan(operator), random_inputs(operator, np.random.default_rng(0)))


LIMITS = te.placeholder((HEADS,), "int32", "limits")
LIMITED = {
    "window": lambda limit, i, j: te.abs(i - j) < limit,
    "last_key": lambda limit, i, j: j <= limit,
    "first_key": lambda limit, i, j: j >= limit,
    "length": lambda limit, i, j: j < limit,
    "blocks": lambda limit, i, j: j // 16 < limit,
}


@pytest.mark.parametrize("name", LIMITED)
def test_a_limit_from_a_tensor_may_be_any_integer(name):
    operator = masked(lambda h, i, j: LIMITED[name](LIMITS[h], i, j))
    assert operator.key_range.firsts or operator.key_range.ends
    inputs = [
        np.int32([2**31 - 1, -(2**31)]) if tensor.name == "limits" else array
        for tensor, array in zip(
            operator.inputs, random_inputs(operator, np.random.default_rng(0)), strict=True
        )
    ]
    checked_output(some_plan(operator), inputs)


def test_a_maximum_of_something_else_is_no_softmax_and_still_runs():
    def softmax(score, value):
        top = along_keys(te.max, lambda h, i, j: te.abs(score(h, i, j)), "top")
        return weighted(lambda h, i, j: wide(te.exp(score(h, i, j) - top[h, i]).astype("float16")), value)

    operator = written(softmax=softmax)
    assert not isinstance(operator, ChainOperator)
    checked_output(some_plan(operator), random_inputs(operator, np.random.default_rng(0)))
