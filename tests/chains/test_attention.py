"""The kernel of two products in a row: each of its parts, its edges, and its reference."""

import re

import numpy as np
import pytest
import torch
from chain_samples import AWAITED, H100, IN_ORDER, TWO_SMS, checked_output, some_plan
from test_reference_cuda import CpuProgram, needs_gxx

from amos_py import InputError
from amos_py.hw_abstraction import MODELS
from amos_py.operators import parse_workload
from amos_py.reference import count_wrong, random_inputs, reference
from amos_py.runtime import compile_source, verify
from amos_py.runtime._emulator import emulate
from amos_py.runtime._peers._torch_equivalents import torch_calls

CAUSAL = "attention:b=1,h=2,kv_h=1,q=140,kv=140,d=32,causal=1"
DECODING = "attention:b=3,h=4,kv_h=1,q=1,kv=200,d=32,lengths=1"
PARTS = {
    "turns": (CAUSAL, TWO_SMS, {"turns": 1, "overlap": 2, "persistent": 1, "units": 2, "store": "tma"}),
    "three_units": (CAUSAL, TWO_SMS, {"turns": 1, "units": 3, "query_stages": 1}),
    "held_queries": (CAUSAL, TWO_SMS, {"hold_queries": 1, "query_stages": 2, "intrinsic": AWAITED}),
    "two_fragments": (CAUSAL, TWO_SMS, {"frags_m": 2, "store": "tma", "persistent": 0, "intrinsic": AWAITED}),
    "copied_by_threads": (CAUSAL, TWO_SMS, {"producers": 0, "intrinsic": AWAITED}),
    "tma_into_registers": (CAUSAL, TWO_SMS, {"producers": 1, "intrinsic": IN_ORDER}),
    "cluster": (DECODING, H100, {"meeting": "cluster", "key_splits": 3, "producers": 1}),
    "scratch": (CAUSAL, H100, {"meeting": "scratch", "key_splits": 2}),
    "ampere": (DECODING, MODELS["a100"], {"meeting": "scratch", "key_splits": 2, "stages": 2}),
    "turing": ("attention:b=1,h=1,q=20,kv=50,d=36,dv=7,window=9", MODELS["t4"], {}),
    "odd_heads": ("attention:b=1,h=2,q=20,kv=77,d=40,dv=72,softcap=20,layout=bshd", H100, {"store": "tma"}),
    "padding_past_shared_heads": (
        "attention:b=1,h=4,kv_h=2,q=80,kv=64,d=48,dv=32,layout=bshd",
        H100,
        {"store": "tma", "mapping": "i=h,i j=j k=c", "intrinsic": AWAITED, "frags_m": 1, "units": 1},
    ),
    "widest": ("attention:b=1,h=1,q=20,kv=40,d=256,epilogue=bias+residual", H100, {"intrinsic": AWAITED}),
    "packed": ("attention:b=2,h=2,kv_h=1,q=70,kv=70,d=32,layout=packed,mask=bqk", H100, {"producers": 1}),
    "unscaled": ("attention:b=1,h=1,q=20,kv=50,d=32,scale=1,causal=1", H100, {}),
    "ones": ("attention:b=1,h=1,q=1,kv=1,d=1", H100, {}),
}


@pytest.mark.parametrize("name", PARTS)
def test_each_part_is_right(name):
    workload, device, knobs = PARTS[name]
    assert verify(some_plan(workload, device, **knobs)) is None


@pytest.mark.parametrize(
    ("workload", "knobs"),
    [
        ("attention:b=1,h=1,q=1,kv=48,d=16", {"store": "tma"}),
        ("gated_dense:m=1,n=32,k=32", {"store": "tma", "units": 1}),
        (CAUSAL, {"intrinsic": AWAITED, "hold_queries": 1, "overlap": 0}),
    ],
)
def test_schedules_that_go_wrong_on_a_card_are_left_out(workload, knobs):
    with pytest.raises(InputError, match="no schedule is left"):
        some_plan(workload, H100, **knobs)


def test_bf16_is_fused_too():
    plan = some_plan(CAUSAL, dtype="bf16")
    assert len(plan.lower().kernels) == 1 and verify(plan) is None


@pytest.mark.parametrize(
    "keys",
    [
        "causal=1",
        "window=5,layout=bshd",
        "causal=1,window=3,lengths=1",
        "dv=8,mask=bk",
        "causal=1,mask=hqk",
        "layout=packed",
        "scale=0.7,mask=bk",
    ],
)
def test_the_reference_is_what_pytorch_computes(keys):
    operator = parse_workload(
        f"attention:b=3,h=4,kv_h=2,q={20 if 'packed' in keys else 30},kv=20,d=16,{keys}", "fp64"
    )
    inputs = random_inputs(operator, np.random.default_rng(0))
    theirs = torch_calls(operator)["sdpa_math"](*map(torch.from_numpy, inputs)).numpy().ravel()
    np.testing.assert_allclose(reference(operator, inputs)[0], theirs, rtol=1e-11, atol=1e-12)


@needs_gxx
@pytest.mark.parametrize("dtype", ["fp16", "tf32"])
def test_the_reference_on_the_card_is_the_one_on_the_host(dtype, tmp_path):
    text = (
        "attention:b=2,h=2,kv_h=1,q=9,kv=30,d=8,dv=72,window=4,softcap=9,layout=bshd,lengths=1,epilogue=bias"
    )
    operator = parse_workload(text, dtype)
    program = CpuProgram(operator, tmp_path)
    inputs = [program.filled(position, tensor) for position, tensor in enumerate(operator.inputs)]
    assert 27 <= inputs[3].min() <= inputs[3].max() <= 30
    inputs[3][0] = 3
    first = operator.output.size // 3
    found = program.reference(inputs, first, operator.output.size - first)
    for ours, hosts in zip(found, reference(operator, inputs), strict=True):
        np.testing.assert_allclose(ours, hosts[first:], rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("knobs", [{"overlap": 2}, {"meeting": "cluster"}, {"intrinsic": IN_ORDER}], ids=str)
@pytest.mark.parametrize("gain", [1, 200])
def test_scores_may_be_large_and_the_largest_may_come_last(gain, knobs):
    plan = some_plan("attention:b=1,h=1,q=16,kv=300,d=32", H100, **knobs)
    q, k, v = random_inputs(plan.operator, np.random.default_rng(0))
    q = (np.abs(q) * gain).astype(np.float16)
    k = (k / 50 + np.linspace(-40, 40, 300)[:, None]).astype(np.float16)
    output = checked_output(plan, [q, k, v])
    assert gain == 1 or np.abs(output - v[0, 0, -1]).max() < 1e-3


@pytest.mark.parametrize(
    "knobs", [{"meeting": "none", "producers": 1}, {"meeting": "scratch", "producers": 0}], ids=str
)
def test_a_cache_is_not_read_beyond_its_length_and_an_empty_one_gives_zeros(knobs):
    plan = some_plan("attention:b=5,h=2,kv_h=1,q=1,kv=100,d=32,lengths=1", H100, **knobs)
    q, k, v, lengths = random_inputs(plan.operator, np.random.default_rng(0))
    lengths[:] = [0, -3, 1, 37, 1000]
    clean = checked_output(plan, [q, k, v, lengths])
    assert not clean[:2].any()
    is_stale = np.arange(100)[:, None] >= lengths[:, None, None, None]
    k, v = (np.where(is_stale, np.float16("nan"), each) for each in (k, v))
    np.testing.assert_array_equal(emulate(plan, [q, k, v, lengths]), clean)


def test_the_tolerance_notices_one_key_too_few_and_weights_in_a_coarser_type():
    operator = parse_workload("attention:b=1,h=1,q=64,kv=2048,d=64")
    inputs = random_inputs(operator, np.random.default_rng(0))
    q, k, v = (torch.from_numpy(each).float() for each in inputs)
    terms = (q @ k.mT / 8 - (q @ k.mT / 8).amax(-1, True)).exp()

    def wrong(weights, keys=2048):
        result = weights.float()[..., :keys] @ v[..., :keys, :] / terms[..., :keys].sum(-1, True)
        return count_wrong(operator, inputs, result.half().numpy()) / operator.output.size

    assert wrong(terms.half()) == 0
    assert wrong(terms.half(), keys=2047) > 0.3
    assert wrong(terms.bfloat16()) > 0.02


def test_masked_scores_are_no_operations():
    whole, causal = (parse_workload(f"attention:b=2,h=4,q=100,kv=100,d=64,causal={flag}") for flag in (0, 1))
    assert (whole.operations, causal.operations) == (8 * 100 * 100 * 256, 8 * 5050 * 256)


def test_the_sizes_that_follow_others_are_left_out_of_the_name():
    assert (
        parse_workload("attention:d=8,dv=8,kv=3,q=2,kv_h=4,h=4,b=1").name == "attention:b=1,h=4,q=2,kv=3,d=8"
    )


@pytest.mark.parametrize(
    ("given", "spelled"),
    [
        (32**-0.5, ""),
        ("0.1767767", ""),
        ("0.1768", ",scale=0.1768"),
        ("1.0", ",scale=1"),
        ("1E-5", ",scale=1e-05"),
    ],
)
def test_only_an_unusual_scale_is_in_the_name(given, spelled):
    sizes = "attention:b=1,h=1,q=2,kv=3,d=32"
    assert parse_workload(f"{sizes},scale={given}") is parse_workload(sizes + spelled)
    assert parse_workload(sizes + spelled).name == sizes + spelled


@pytest.mark.parametrize(
    ("keys", "types", "message"),
    [
        ("kv_h=3", (), "kv_h=3 does not divide h=4"),
        *((f"scale={text}", (), "use a positive number") for text in ("0", "-1", "1e999", "1e-50")),
        *((f"scale={text}", (), "which is no number") for text in ("nan", "inf", "1/8", "1_0")),
        ("causal=2", (), "at most 1"),
        ("causal=1", ("int8",), "use a float dtype"),
        ("causal=1", ("fp16", "fp16"), "sums in fp32"),
    ],
)
def test_bad_keys_are_refused(keys, types, message):
    with pytest.raises(InputError, match=message):
        parse_workload(f"attention:b=1,h=4,q=2,kv=3,d=8,{keys}", *types)


@pytest.mark.nvrtc
@pytest.mark.parametrize(("depth", "keys", "units"), [(128, 176, 2), (64, 96, 3), (256, 80, 2)])
def test_the_largest_tiles_neither_spill_nor_serialise(depth, keys, units):
    knobs = {
        "overlap": 2,
        "turns": 1,
        "stages": 2,
        "hold_queries": 0,
        "frags_m": 1,
        "key_splits": 1,
        "persistent": 0,
    }
    plan = some_plan(
        f"attention:b=8,h=8,q=4096,kv=4096,d={depth},causal=1",
        H100,
        shape=f"64x{keys}x16",
        units=units,
        **knobs,
    )
    binary = compile_source(plan.build().source, H100.arch)
    usage = binary.resources["amos_main"]
    assert not re.search(r"C75\d\d", binary.log) and usage.spill_bytes == 0
    # A consumer would wait for ever for registers that the block never had.
    producer, consumer = plan.traded_registers
    assert usage.registers * (units + 1) == producer + units * consumer
