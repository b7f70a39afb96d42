"""Quantised weights, which reach the instruction as streams of their stored bytes."""

import random
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from _own_formats import FORMATS
from plans import H100, TWO_SMS, generator_for, plainest_plan, quick_plan
from tvm import te

import amos_py as amos
from amos_py.hw_abstraction._devices import MODELS
from amos_py.ir import random_array
from amos_py.operators import from_te, parse_workload
from amos_py.runtime._call_form import CallForm
from amos_py.runtime._compiler import compile_source
from amos_py.runtime._emulator import emulate, verify
from amos_py.tensorization_phases.cuda.parts._launch import DEPENDENT_LAUNCHES

STREAM = {"swap": 1, "patch": 1}
WGMMA = {**STREAM, "shape": "64x16x16", "tile_k": 128, "stages": 2}
MMA = {**STREAM, "shape": "16x8x16", "frags_n": 2}
BOTH_ORDERS = pytest.mark.parametrize("frozen", [False, True], ids=["as stored", "reordered"])


def dense(keys, dtype="fp16", frozen=False, sizes="m=13,n=70,k=416"):
    return replace(parse_workload(f"dense:{sizes},{keys}", dtype), is_frozen=frozen)


@BOTH_ORDERS
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("weights", ["int4", "int8", "fp8"])
def test_each_stored_value_becomes_just_its_weight(weights, dtype, frozen):
    """The activations are the identity, so the output is the weights, to the last bit."""
    plan = plainest_plan(dense(f"weights={weights},group=32,zeros=1", dtype, frozen, "m=64,n=8,k=64"), **MMA)
    wide, rng = np.float16 if dtype == "fp16" else ml_dtypes.bfloat16, np.random.default_rng(0)
    stored = rng.permutation(np.arange(512).astype(np.uint8))
    if weights == "int4":
        stored = stored[:256].reshape(8, 32)
        values = amos.unpack(stored, "int4", 64)
    else:
        stored[(stored & 127 == 127) & (weights == "fp8")] = 0  # A NaN would spread along its row.
        values = stored = stored.reshape(8, 64).view(
            np.int8 if weights == "int8" else ml_dtypes.float8_e4m3fn
        )
    scales, zeros = (rng.standard_normal((8, 2)).astype(wide) for _ in range(2))
    shifted = (values.astype(np.float64) - zeros.astype(np.float64).repeat(32, 1)).astype(wide)
    due = (shifted.astype(np.float64) * scales.astype(np.float64).repeat(32, 1)).astype(wide)
    assert plan.parts()["stream"].endswith("in pairs")
    assert np.array_equal(emulate(plan, [np.eye(64, dtype=wide), stored, scales, zeros]), due.T)


@pytest.mark.parametrize(
    ("name", "frozen"),
    [(name, frozen) for name, own in FORMATS.items() for frozen in {own.needs_freezing, True} if own.stream],
)
def test_a_users_format_becomes_a_stream(name, frozen):
    _, build, field, arithmetic, _ = FORMATS[name]
    plan = plainest_plan(
        replace(from_te(build(9, 40, 256)), is_frozen=frozen), **{**WGMMA, "tile_k": 256, "stages": 1}
    )
    assert plan.parts()["stream"] == f"{field}, {'reordered' if frozen else 'as stored'}, in {arithmetic}"
    assert verify(plan) is None


@pytest.mark.parametrize(
    ("keys", "knobs", "parts"),
    [
        ("weights=int4", {**WGMMA, "warps_k": 2, "frags_m": 2}, {"loader_a": "tma"}),
        ("weights=int4,group=96", {**WGMMA, "split_k": 3, "tile_k": 64}, {"split": "cluster"}),
        ("weights=int8,group=416", {**WGMMA, "multicast": "b2"}, {"multicast": "b2"}),
        ("weights=int8", {**WGMMA, "device": replace(TWO_SMS, sm_count=1), "keep": "b"}, {"kept": "b"}),
        (
            "weights=int4,group=16",
            {**MMA, "device": MODELS["a100"], "row_pad": 8},
            {"loader_a": "cp.async-16"},
        ),
        ("weights=fp8,epilogue=bias+relu", {**MMA, "warps_k": 4, "producers": 1}, {"loader_a": "tma"}),
    ],
)
def test_a_stream_goes_with_the_other_parts(keys, knobs, parts):
    plan = plainest_plan(dense(keys), **knobs)
    assert plan.a.stream and parts.items() <= plan.parts().items()
    assert verify(plan) is None


@pytest.mark.parametrize("sizes", ["m=3,n=20,k=72,group=128", "m=3,n=20,k=64,group=8", "m=1,n=1,k=1"])
def test_weights_that_make_no_stream_still_compute(sizes):
    plan = quick_plan(generator_for(dense("weights=int4", frozen=True, sizes=sizes)), random.Random(0))
    assert "stream" not in plan.parts() and verify(plan) is None


def test_a_scale_that_is_infinite_at_zero_is_not_read_past_the_end_of_k():
    a, w = te.placeholder((8, 160), "float16", "a"), te.placeholder((16, 160), "int4", "w")
    divisors, r = te.placeholder((16, 5), "float32", "divisors"), te.reduce_axis((0, 160), "r")

    def element(i, j):
        weight = w[j, r].astype("float16") * (0.01 / divisors[j, r // 32]).astype("float16")
        return te.sum(a[i, r].astype("float32") * weight.astype("float32"), axis=r)

    plan = plainest_plan(from_te(te.compute((8, 16), element)), **WGMMA)
    assert plan.parts()["stream"].endswith("in pairs") and verify(plan) is None


def test_packed_words_are_verified_on_all_their_fields():
    _, packed, _ = from_te(FORMATS["nibbles_in_words"].build(9, 40, 256)).inputs
    assert len(np.unique(random_array(packed, np.random.default_rng(0)) >> 20 & 15)) == 16


@pytest.mark.parametrize("launch", DEPENDENT_LAUNCHES)
def test_scales_are_read_only_after_a_dependent_launch_has_waited(launch):
    for operator, knobs in (
        (dense("weights=int4"), WGMMA),
        (dense("scaling=block", "fp8"), {"shape": "64x16x32"}),
    ):
        assert verify(plainest_plan(operator, **knobs).launched(launch)) is None


def test_the_filters_of_a_convolution_can_be_a_stream():
    x, w = te.placeholder((1, 12, 32), "float16", "x"), te.placeholder((24, 3, 32), "int4", "w")
    s, c = te.reduce_axis((0, 3), "s"), te.reduce_axis((0, 32), "c")
    out = te.compute(
        (1, 10, 24),
        lambda n, q, k: te.sum(x[n, q + s, c].astype("float32") * w[k, s, c].astype("float32"), axis=[s, c]),
    )
    plan = plainest_plan(from_te(out), **MMA)
    assert plan.a.stream and verify(plan) is None


def test_weights_that_are_packed_anew_serve_every_number_of_rows():
    def ready(rows):
        operator = replace(from_te(FORMATS["by_columns"].build(rows, 64, 256)), is_frozen=True)
        return CallForm(quick_plan(generator_for(operator), random.Random(rows), draws=1).build()).ready

    assert ready(1) == ready(300)


def test_every_number_of_rows_takes_the_same_prepared_weights():
    def ready(keys, rows, seed):
        generator = generator_for(dense(keys, frozen=True, sizes=f"m={rows},n=64,k=256"))
        form = CallForm(quick_plan(generator, random.Random(seed), draws=1).build())
        assert [each.name for each in form.constant_inputs] == ["w", "scales"]
        return form.ready.size_bytes, tuple(form.ready_offsets.items())

    ((size_bytes, _),) = {ready("weights=int4", rows, rows) for rows in (1, 16, 200, 4096)}
    assert size_bytes < 64 * 256  # It holds no wider copy.
    assert ready("weights=int8", 16, 0)[0] != ready("weights=fp8", 16, 0)[0]


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("keys", "dtype", "knobs"),
    [
        ("weights=int4", "fp16", {**WGMMA, "tile_k": 256, "warps_m": 2}),
        ("weights=int4", "bf16", {**WGMMA, "shape": "64x256x16", "tile_k": 64, "warps_m": 2}),
        ("weights=fp8", "bf16", {**MMA, "device": MODELS["a100"]}),
    ],
)
def test_a_stream_neither_spills_nor_serialises(keys, dtype, knobs):
    program = plainest_plan(dense(keys, dtype, True, "m=256,n=256,k=1024"), **knobs).build()
    binary = compile_source(program.source, program.arch)
    assert binary.resources["amos_main"].spill_bytes == 0 and "serialized" not in binary.log


def test_the_model_predicts_that_fewer_bytes_take_less_time():
    def predicted_us(keys, **knobs):
        operator = dense(keys, frozen=True, sizes="m=16,n=14336,k=4096")
        return (
            plainest_plan(operator, device=H100, **{**WGMMA, "stages": 6, "warps_k": 2, **knobs})
            .estimate()
            .latency_us
        )

    assert (
        1.4 * predicted_us("weights=int4")
        < predicted_us("weights=int8")
        < predicted_us("layout=nt", patch=0) / 1.4
    )
