"""Products with 8 bits on both sides: their types, their scales, and their int8 output."""

import functools
import itertools
import random
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from plans import H100, TWO_SMS, generator_for, plainest_plan, quick_plan
from tvm import te

import amos_py as amos
from amos_py import InputError
from amos_py.hw_abstraction._devices import MODELS
from amos_py.ir import random_array
from amos_py.ir._types import MIXED_TYPES
from amos_py.operators import from_te, parse_workload
from amos_py.reference import random_inputs, reference
from amos_py.runtime._compiler import compile_source
from amos_py.runtime._emulator import emulate, verify
from amos_py.tasks import operator_warnings
from amos_py.tensorization_phases import CUDAScheduleGenerator
from amos_py.tuning import known_fault

BLOCKS = "dense:m=70,n=200,k=400,scaling=block"
WGMMA = {"shape": "64x32x32", "tile_k": 128, "stages": 2}


def product_in_te(a_type, w_type, weight=lambda value, j, r: value, k=256):
    a, w, r = (
        te.placeholder((64, k), a_type, "a"),
        te.placeholder((16, k), w_type, "w"),
        te.reduce_axis((0, k)),
    )
    return te.compute(
        (64, 16),
        lambda i, j: te.sum(a[i, r].astype("float32") * weight(w[j, r].astype("float32"), j, r), axis=r),
    )


def product(*arguments, **sizes):
    return from_te(product_in_te(*arguments, **sizes))


def warnings_of(operator):
    return operator_warnings(operator, plainest_plan(operator).build())


def scaled_by(block):
    scales = te.placeholder((16, 256 // block), "float32", "scales")
    return lambda value, j, r: value * scales[j, r // block]


@pytest.mark.parametrize("device", [H100, MODELS["rtx4090"]], ids=lambda device: device.name)
@pytest.mark.parametrize("swap", [0, 1])
@pytest.mark.parametrize("dtype", MIXED_TYPES)
def test_operands_of_two_types_keep_them_when_they_change_places(dtype, swap, device):
    assert verify(plainest_plan("dense:m=20,n=24,k=96,layout=nn", dtype, device, swap=swap)) is None


def test_hopper_takes_its_imitation_of_the_small_fp8_instruction_only_on_request():
    operator = parse_workload("dense:m=16,n=8,k=64", "fp8")
    offered = [
        CUDAScheduleGenerator(operator, H100, wanted).space.knobs[0].choices for wanted in (None, "mma")
    ]
    assert list(map(list, offered)) == [["wgmma_fp8_fp32"], ["mma_fp8_fp32"]]


@pytest.mark.parametrize(
    ("dtype", "knobs"),
    [
        ("fp8", {**WGMMA, "frags_m": 2}),
        ("fp8", {**WGMMA, "swap": 1, "tile_k": 256, "warps_k": 2}),
        ("fp8", {**WGMMA, "shape": "64x96x32", "tile_k": 64, "split_k": 3}),
        ("e5m2e4m3", {**WGMMA, "swap": 1, "device": TWO_SMS, "crews": 2}),
        ("int8", {**WGMMA, "store": "tma"}),
        ("u8s8", {"device": MODELS["a100"], "shape": "16x8x32", "frags_m": 2, "frags_n": 3, "warps_n": 2}),
    ],
)
def test_blocks_are_scaled_on_the_8_bit_instruction(dtype, knobs):
    plan = plainest_plan(BLOCKS, dtype, **knobs)
    assert plan.intrinsic.dag.dtype == dtype and plan.parts()["scales"] == "by blocks"
    assert verify(plan) is None


@pytest.mark.parametrize("knobs", [{"swap": 0, "split_k": 1}, {"swap": 1, "split_k": 2}], ids=str)
def test_lanes_take_turns_at_loading_the_scales_of_a_long_sum(knobs):
    assert verify(plainest_plan("dense:m=40,n=40,k=1400,scaling=block", "fp8", **WGMMA, **knobs)) is None


@pytest.mark.parametrize("unroll", [1, 4])
def test_the_largest_scaled_tile_does_not_spill(unroll):
    knobs = {"shape": "64x128x32", "swap": 0, "warps_m": 2, "frags_m": 2, "tile_k": 128, "registers": "moved"}
    plan = plainest_plan("dense:m=512,n=512,k=2048,scaling=block", "fp8", **knobs, unroll=unroll, store="tma")
    program = plan.build()
    assert not compile_source(program.source, program.arch).resources["amos_main"].spill_bytes


@pytest.mark.parametrize(("m", "n"), [(5, 130), (5, 1), (1, 130), (1, 1)])
@pytest.mark.parametrize("scaling", ["row", "block"])
def test_scales_mean_what_the_manual_says(scaling, m, n):
    plan = plainest_plan(f"dense:m={m},n={n},k=160,scaling={scaling}", "int8", out_dtype="fp32", **WGMMA)
    rng = np.random.default_rng(0)
    a, w, of_a, of_w = inputs = [random_array(tensor, rng) for tensor in plan.operator.inputs]
    if scaling == "row":
        of_a, of_w = of_a[:, None], of_w[:, None]
    else:
        of_a, of_w = of_a.repeat(128, 1)[:, :160], np.kron(of_w, np.ones((128, 128)))[:n, :160]
    assert np.allclose(emulate(plan, inputs), (a * of_a.astype(float)) @ (w * of_w).T, rtol=1e-5, atol=0.1)
    assert [each.name for each in replace(plan.operator, is_frozen=True).frozen_inputs] == ["w", "w_scales"]


def test_a_stored_kernel_that_scales_no_blocks_is_known_to_be_faulty():
    scaled, plain = (plainest_plan(f"dense:m=8,n=1,k=256{keys}", "fp8") for keys in (",scaling=block", ""))
    assert known_fault(scaled.operator, scaled.build()) is None
    assert "rounds its scaled operands" in known_fault(scaled.operator, plain.build())


def test_a_users_block_scales_leave_the_operands_in_8_bits():
    operator = product("float8_e4m3fn", "float8_e4m3fn", scaled_by(64))
    assert operator.dtype == "fp8" and not warnings_of(operator)
    assert verify(quick_plan(generator_for(operator), random.Random(0))) is None


def scaled_in_te(rows, columns, block, order):
    """Each operand has scales. With no rows or no columns, it and its scales are vectors."""
    shapes = {"a": rows, "w": columns}
    values = {name: te.placeholder((*shape, 256), "float8_e4m3fn", name) for name, shape in shapes.items()}
    scales = {
        name: te.placeholder((*shape, 256 // block), "float32", f"of_{name}")
        for name, shape in shapes.items()
    }
    r = te.reduce_axis((0, 256))

    def element(*indices):
        at = {"a": indices[: len(rows)], "w": indices[len(rows) :]}
        factors = {name: values[name](*at[name], r).astype("float32") for name in at}
        factors |= {f"of_{name}": scales[name](*at[name], r // block) for name in at}
        return te.sum(functools.reduce(lambda left, right: left * right, map(factors.get, order)), axis=r)

    return te.compute((*rows, *columns), element)


NARROW_SHAPES = [((1,), (8,)), ((8,), (1,)), ((1,), (1,)), ((), (8,)), ((8,), ())]
ORDERS = list(itertools.permutations(("a", "w", "of_a", "of_w")))


@pytest.mark.parametrize("dtype", [None, "fp8"])
@pytest.mark.parametrize(("rows", "columns"), NARROW_SHAPES)
def test_one_row_or_column_stays_in_8_bits_in_any_order_of_its_factors(rows, columns, dtype):
    for order in ORDERS:
        operator = from_te(scaled_in_te(rows, columns, 128, order), dtype=dtype)
        assert operator.dtype == "fp8" and operator.scales, order
        inputs = random_inputs(operator, np.random.default_rng(0))
        named = {tensor.name: array for tensor, array in zip(operator.inputs, inputs, strict=True)}
        a, w = (named[name].astype(float) * named[f"of_{name}"].repeat(128, -1) for name in "aw")
        assert np.allclose(reference(operator, inputs)[0], np.ravel(a @ w.T)), order
    assert verify(plainest_plan(operator)) is None


@pytest.mark.parametrize(("rows", "columns"), NARROW_SHAPES)
def test_one_row_or_column_with_finer_scales_says_that_it_is_widened(rows, columns):
    (warning,) = warnings_of(from_te(scaled_in_te(rows, columns, 16, ORDERS[0])))
    assert "a is fp8 and w is fp8, but their product runs on the slower tf32" in warning


def test_weights_in_two_narrow_tensors_are_not_taken_for_both_operands():
    signs = te.placeholder((16, 256), "int8", "signs")
    a, w, r = te.placeholder((1, 256), "float16"), te.placeholder((16, 256), "int8"), te.reduce_axis((0, 256))

    def element(i, j):
        weight = te.if_then_else(signs[j, r] < 0, -w[j, r], w[j, r]).astype("float16")
        return te.sum(a[i, r].astype("float32") * weight.astype("float32"), axis=r)

    assert not warnings_of(from_te(te.compute((1, 16), element)))


def test_one_row_that_was_stored_in_tf32_still_loads(tmp_path):
    output, place = (
        scaled_in_te((1,), (8,), 128, ORDERS[0]),
        {"device": "model:h100", "db": tmp_path / "r.db"},
    )
    stored = amos.tune(output, dtype="tf32", trials=0, **place).kernel
    assert amos.load(output, **place).program.source == stored.program.source


def test_a_card_without_fp8_takes_a_users_block_scales_in_tf32():
    output = product_in_te("float8_e4m3fn", "float8_e4m3fn", scaled_by(64))
    assert all("tf32" in each["intrinsic"] for each in amos.mappings(output, device="model:a100"))


def test_a_scale_that_is_infinite_at_zero_is_not_read_past_the_end_of_k():
    scales = te.placeholder((16, 5), "float32", "scales")
    operator = product("int8", "int8", lambda value, j, r: value * (1 / scales[j, r // 32]), k=160)
    assert operator.scales and verify(plainest_plan(operator, **WGMMA)) is None


def test_a_scale_for_each_output_stays_inside_the_sum():
    a, w, r = te.placeholder((4, 64), "int8"), te.placeholder((8, 64), "int8"), te.reduce_axis((0, 64))
    scales = te.placeholder((4, 8, 2), "float32")

    def element(i, j):
        return te.sum(a[i, r].astype("float32") * (w[j, r].astype("float32") * scales[i, j, r // 32]), axis=r)

    assert verify(quick_plan(generator_for(from_te(te.compute((4, 8), element))), random.Random(0))) is None


@pytest.mark.parametrize(
    ("a_type", "w_type", "weight", "dtype"),
    [
        ("int8", "uint8", lambda w: w & 15, "int8"),
        ("int8", "uint8", lambda w: w, "s8u8"),
        ("uint8", "uint8", lambda w: w, "uint8"),
        ("uint8", "int32", lambda w: (~w & 15) - 8, "u8s8"),
    ],
)
def test_integers_get_the_instruction_that_holds_their_range(a_type, w_type, weight, dtype):
    a, w, r = te.placeholder((4, 32), a_type), te.placeholder((8, 32), w_type), te.reduce_axis((0, 32))
    operator = from_te(
        te.compute(
            (4, 8), lambda i, j: te.sum(a(i, r).astype("int32") * weight(w(j, r)).astype("int32"), axis=r)
        )
    )
    assert operator.dtype == dtype and verify(plainest_plan(operator)) is None


def test_a_product_that_falls_back_to_a_wider_instruction_says_so():
    (warning,) = warnings_of(product("float8_e4m3fn", "float8_e4m3fn", scaled_by(16)))
    assert "a is fp8 and w is fp8, but their product runs on the slower tf32" in warning
    assert not warnings_of(product("float16", "int8"))


def test_requantising_rounds_to_even_and_saturates():
    plan = plainest_plan("dense:m=1,n=6,k=1,epilogue=requantise", "int8", out_dtype="int8")
    w, scales = (
        np.array([[5], [7], [-5], [100], [-100], [29]], np.int8),
        np.float32([0.5, 0.5, 0.5, 2, 2, 0.1]),
    )
    assert emulate(plan, [np.ones((1, 1), np.int8), w, scales]).tolist() == [[2, 4, -2, 127, -128, 3]]


def test_e5m2_keeps_its_range():
    a = np.full((1, 32), 4096, ml_dtypes.float8_e5m2)
    assert (
        emulate(plainest_plan("dense:m=1,n=1,k=32", "e5m2", out_dtype="fp32"), [a, a]).item() == 32 * 4096**2
    )


@pytest.mark.parametrize(
    ("keys", "types", "message"),
    [
        ("zeros=1", ("fp16",), "add weights="),
        ("weights=int4,scaling=row", ("fp16",), "keep one"),
        ("weights=int4,layout=nn", ("fp16",), "leave layout out"),
        ("weights=int4", ("int8",), "use dtype fp16 or bf16"),
        ("scaling=block", ("fp16",), "use dtype fp8 or int8"),
        ("scaling=row", ("int8", None, "int32"), "use a float out_dtype"),
        ("epilogue=requantise", ("int8",), "out_dtype int8"),
        ("epilogue=requantise+relu", ("int8", None, "int8"), "put it last"),
    ],
)
def test_keys_that_do_not_go_together_are_explained(keys, types, message):
    with pytest.raises(InputError, match=message):
        parse_workload(f"dense:m=8,n=8,k=128,{keys}", *types)
