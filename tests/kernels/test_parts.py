"""Each part of the lowering, chosen on purpose and run in the emulator."""

import numpy as np
import pytest
from plans import H100, TWO_SMS, plainest_plan
from tvm import te

from amos_py import InputError
from amos_py.hw_abstraction._devices import MODELS
from amos_py.hw_abstraction._occupancy import register_limit
from amos_py.operators import from_te
from amos_py.runtime._compiler import compile_source, nvrtc_available
from amos_py.runtime._emulator import emulate, verify

WGMMA = {"intrinsic": "wgmma_fp16_fp32", "shape": "64x32x16", "tile_k": 32, "stages": 2}
MMA = {
    "intrinsic": "mma_fp16_fp32",
    "shape": "16x8x16",
    "frags_n": 2,
    "warps_m": 2,
    "tile_k": 32,
    "stages": 2,
}
MMA_IN_FP16 = {**MMA, "intrinsic": "mma_fp16_fp16", "accumulate": "fp16", "frags_m": 2}
WMMA = {"intrinsic": "wmma_fp16_fp32", "shape": "16x16x16", "warps_n": 2, "tile_k": 32, "stages": 3}
DENSE = "dense:m=100,n=56,k=200"
GRID = "dense:m=500,n=120,k=104"
CONV = "conv2d:n=2,c=32,h=7,w=8,k=32,r=3,s=3,pad=1"
TRANSPOSED = "conv2d_transpose:n=2,c=32,h=4,w=8,k=32,stride=2"
FIRST_LAYER = "conv2d:n=2,c=3,h=22,w=24,k=32,r=5,s=5,stride=2,pad=2"
PATCH = {**WGMMA, "patch": 1}
ONLY_C = "i=n,p,q j=k k=c"

CASES = {
    "tma": (DENSE, WGMMA, {"loader_a": "tma", "loader_b": "tma"}),
    "tma into mma": (DENSE, MMA, {"loader_a": "tma", "pipeline": "specialised"}),
    "im2col": (CONV, WGMMA, {"loader_a": "im2col"}),
    "strided im2col": (
        CONV + ",stride=2,dilation=2x1",
        {**WGMMA, "swap": 1, "shape": "64x16x16"},
        {"loader_b": "im2col"},
    ),
    "im2col past the end of k": (CONV, {**WGMMA, "tile_k": 64}, {"loader_a": "im2col"}),
    "ragged channels": (CONV.replace("c=32", "c=40"), {**WGMMA, "mapping": ONLY_C}, {"loader_a": "im2col"}),
    "box": (CONV, {**WGMMA, "box": 1}, {"loader_a": "tma", "tile": "box"}),
    "halo": (CONV, {**WGMMA, "halo": 1}, {"loader_a": "halo"}),
    "dilated halo": (CONV + ",dilation=2", {**MMA, "halo": 1}, {"loader_a": "halo"}),
    "one misaligned operand": (
        "dense:m=64,n=33,k=64,layout=nn",
        WGMMA,
        {"loader_a": "tma", "loader_b": "gather"},
    ),
    "cp.async into wgmma": ("dense:m=64,n=32,k=100", WGMMA, {"loader_a": "cp.async-8"}),
    "cp.async of 16": (DENSE, WMMA, {"loader_a": "cp.async-16", "pipeline": "cooperative"}),
    "cp.async of 4": ("dense:m=40,n=40,k=102", WMMA, {"loader_a": "cp.async-4"}),
    "gather": ("dense:m=40,n=40,k=101", WMMA, {"loader_a": "gather", "loader_b": "gather"}),
    "one stage": (DENSE, {**WMMA, "stages": 1}, {"pipeline": "cooperative"}),
    "packed for TMA": (
        "dense:m=65,n=33,k=67",
        {**WGMMA, "inline_a": 0, "inline_b": 0},
        {"loader_a": "tma", "pack": "ab"},
    ),
    "channels first, packed": (
        CONV + ",layout=nchw",
        {**WGMMA, "mapping": ONLY_C, "inline_a": 0},
        {"loader_a": "im2col"},
    ),
    "channels first, direct": (CONV + ",layout=nchw", WGMMA, {"loader_a": "gather", "pack": "none"}),
    "fused taps": (
        "conv2d:n=1,c=3,h=14,w=18,k=32,r=5,s=5,stride=2,pad=2",
        {**WGMMA, "mapping": "i=n,p,q j=k k=s,c", "tile_k": 16, "inline_a": 0},
        {"loader_a": "im2col"},
    ),
    "merged groups": (CONV + ",groups=8", {**WGMMA, "merge": 8}, {"loader_a": "im2col", "groups": "merged"}),
    "merged depthwise": (
        "depthwise_conv2d:n=2,c=64,h=4,w=8,r=3,s=3,pad=1",
        {**WGMMA, "merge": 32, "halo": 1},
        {"loader_a": "halo"},
    ),
    "split across warps": (DENSE, {**MMA, "warps_k": 2}, {"split": "warps"}),
    "split across a cluster": (
        DENSE + ",epilogue=bias+gelu",
        {**WGMMA, "split_k": 3, "split_mode": "cluster"},
        {"split": "cluster"},
    ),
    "split through scratch": (
        DENSE + ",epilogue=residual",
        {**WMMA, "split_k": 2, "split_mode": "scratch"},
        {"split": "scratch"},
    ),
    "direct store": (DENSE + ",epilogue=scale+silu", {**MMA, "store": "direct"}, {"store": "direct"}),
    "fp16 sums in words": (DENSE + ",epilogue=bias+residual", MMA_IN_FP16, {"store": "staged"}),
    "fp16 sums in halves": (DENSE, {**MMA_IN_FP16, "swap": 1}, {"store": "staged-transposed"}),
    "fp16 sums stored directly": (
        DENSE + ",epilogue=scale+silu",
        {**MMA_IN_FP16, "store": "direct"},
        {"store": "direct"},
    ),
    "fp16 sums widened one by one": (
        DENSE,
        {**MMA_IN_FP16, "store": "direct", "swap": 1, "out_dtype": "fp32"},
        {"store": "direct-transposed"},
    ),
    "fp16 sums split twice": (
        "dense:m=37,n=21,k=200",
        {**MMA_IN_FP16, "warps_k": 2, "split_k": 2, "split_mode": "cluster"},
        {"split": "cluster+warps"},
    ),
    "TMA store": (DENSE + ",epilogue=bias+relu", {**WGMMA, "store": "tma"}, {"store": "tma"}),
    "transposed TMA store": (DENSE, {**WGMMA, "store": "tma", "swap": 1}, {"store": "tma-transposed"}),
    "persistent": (
        GRID,
        {**WGMMA, "persistent": 1, "raster": 4, "store": "tma", "shape": "64x48x16"},
        {"order": "persistent"},
    ),
    "persistent and staged": (
        GRID,
        {**WGMMA, "persistent": 1, "stages": 3},
        {"order": "persistent", "store": "staged"},
    ),
    "persistent multicast": (GRID, {**WGMMA, "persistent": 1, "multicast": "b2"}, {"multicast": "b2"}),
    "ragged band": (
        "dense:m=420,n=90,k=40",
        {**WGMMA, "persistent": 1, "raster": 4},
        {"order": "persistent"},
    ),
    "kept weights": (
        GRID.replace("n=120", "n=60"),
        {**WGMMA, "persistent": 1, "keep": "b", "store": "direct"},
        {"kept": "b", "loader_b": "tma"},
    ),
    "kept beside a multicast": (
        GRID.replace("n=120", "n=128"),
        {**WGMMA, "persistent": 1, "keep": "a", "swap": 1, "multicast": "b2"},
        {"kept": "a", "multicast": "b2"},
    ),
    "kept and gathered": (
        "depthwise_conv2d:n=6,c=64,h=4,w=8,r=3,s=3,pad=1",
        {**WGMMA, "merge": 32, "halo": 1, "persistent": 1, "keep": "b"},
        {"kept": "b", "loader_a": "halo", "loader_b": "gather"},
    ),
    "phases": (
        TRANSPOSED + ",r=4,s=4,pad=1,epilogue=bias+residual",
        {**WGMMA, "box": 1},
        {"phases": "split", "loader_a": "tma"},
    ),
    "phases with uneven taps": (
        TRANSPOSED + ",r=3,s=5,pad=1x2,output_pad=1x0",
        {**WGMMA, "halo": 1},
        {"phases": "split", "loader_a": "halo", "loader_b": "tma"},
    ),
    "phases that tile the output": (
        TRANSPOSED + ",r=2,s=2",
        {**WGMMA, "store": "tma", "stages": 1},
        {"phases": "split", "store": "tma"},
    ),
    "phases of a volume": (
        "conv3d_transpose:n=1,c=32,d=2,h=4,w=8,k=32,t=3,r=2,s=4,stride=2,pad=1x0x1,output_pad=1x0x0",
        {**WGMMA, "box": 1},
        {"phases": "split", "loader_a": "tma"},
    ),
    "zeros between taps": (TRANSPOSED + ",r=4,s=4,pad=1", {**WGMMA, "phases": 0}, {"phases": "whole"}),
    "residual in vectors": (
        DENSE + ",epilogue=bias+residual",
        {**WGMMA, "swap": 1},
        {"store": "staged-transposed"},
    ),
    "residual in pairs": (DENSE + ",epilogue=scale+residual", {**WGMMA, "store": "tma"}, {"store": "tma"}),
    "multicast shares that start inside a swizzle's atom": (
        "dense:m=250,n=140,k=104",
        {**WGMMA, "shape": "64x72x16", "multicast": "ab2"},
        {"multicast": "ab2"},
    ),
    "multicast shares of two lines": (
        "dense:m=250,n=8,k=136",
        {**WGMMA, "shape": "64x8x16", "tile_k": 64, "multicast": "b4"},
        {"multicast": "b4"},
    ),
    "multicast both ways": (GRID, {**WGMMA, "multicast": "ab2"}, {"multicast": "ab2"}),
    "a patch of three channels": (
        FIRST_LAYER,
        {**PATCH, "box": 1, "tile_k": 80, "stages": 1},
        {"loader_a": "patch"},
    ),
    "a flat patch, step by step": (FIRST_LAYER, PATCH, {"loader_a": "patch", "tile": "flat"}),
    "a patch beside kept weights": (
        FIRST_LAYER,
        {**PATCH, "box": 1, "tile_k": 80, "persistent": 1, "keep": "b", "store": "tma", "frags_m": 2},
        {"loader_a": "patch", "kept": "b"},
    ),
    "a patch of channels first": (
        CONV + ",layout=nchw",
        {**PATCH, "tile_k": 144, "mapping": "i=p,q j=k k=c,r,s"},
        {"loader_a": "patch", "loader_b": "tma", "pack": "none"},
    ),
    "a patch across images": (
        CONV + ",layout=nchw,dilation=2",
        {**PATCH, "warps_k": 2},
        {"loader_a": "patch"},
    ),
    "a patch into mma": (
        FIRST_LAYER,
        {**MMA, "patch": 1, "producers": 0, "frags_m": 2},
        {"loader_a": "patch", "pipeline": "cooperative"},
    ),
    "a patch of a reversed window": (
        "conv2d_transpose:n=2,c=2,h=6,w=8,k=32,r=3,s=3,pad=1",
        {**PATCH, "box": 1, "stages": 1},
        {"loader_a": "patch"},
    ),
    "crews in turn": (
        GRID + ",epilogue=bias",
        {**WGMMA, "persistent": 1, "crews": 2, "store": "tma", "shape": "64x48x16", "stages": 3},
        {"consumers": "in turn", "store": "tma"},
    ),
    "crews that stage, beside a multicast": (
        GRID,
        {**WGMMA, "persistent": 1, "crews": 2, "multicast": "b2"},
        {"consumers": "in turn", "store": "staged"},
    ),
    "crews around a kept operand": (
        GRID.replace("n=120", "n=60"),
        {**MMA, "persistent": 1, "crews": 2, "keep": "b", "store": "direct", "frags_m": 4, "frags_n": 4},
        {"consumers": "in turn", "kept": "b"},
    ),
    "moved registers": (
        "dense:m=200,n=176,k=64",
        {**WGMMA, "shape": "64x176x16", "warps_m": 2, "frags_m": 2, "store": "tma"},
        {"registers": "moved"},
    ),
    "a shared last wave": (
        "dense:m=300,n=32,k=168,epilogue=bias+relu",
        {**WGMMA, "persistent": 1, "tail_split": 2, "store": "tma", "tile_k": 64},
        {"last_wave": "shared"},
    ),
    "multicast im2col": (CONV, {**WGMMA, "multicast": "a2", "shape": "64x16x16"}, {"loader_a": "im2col"}),
}


@pytest.mark.parametrize(("workload", "knobs", "parts"), CASES.values(), ids=CASES)
def test_part_is_chosen_and_right(workload, knobs, parts):
    plan = plainest_plan(workload, device=TWO_SMS if knobs.get("persistent") else H100, **knobs)
    assert parts.items() <= plan.parts().items()
    assert verify(plan) is None
    if nvrtc_available():
        assert "serialized" not in compile_source(plan.build().source, plan.device.arch).log


def test_the_compiler_is_told_how_many_blocks_must_fit_an_sm():
    plan = plainest_plan("dense:m=4096,n=4096,k=256", **WGMMA)
    assert plan.resident_blocks > 1
    assert f"__launch_bounds__(160, {plan.resident_blocks})" in plan.build().source


def test_cards_without_cp_async_load_vectors_through_registers():
    plan = plainest_plan(DENSE, device=MODELS["t4"], **WMMA)
    assert plan.parts()["loader_a"] == "vector"
    assert verify(plan) is None


@pytest.mark.parametrize("out_dtype", ["fp32", "bf16", "fp8", "fp64"])
@pytest.mark.parametrize("store", ["staged", "direct"])
def test_output_casts(out_dtype, store):
    assert verify(plainest_plan(DENSE + ",epilogue=bias", out_dtype=out_dtype, store=store, **MMA)) is None


def test_a_matmul_written_afresh_gets_wgmma_and_tma():
    left = te.placeholder((96, 128), "float16", "int")  # names that C++ would refuse
    right = te.placeholder((64, 128), "float16", "shared")
    depth = te.reduce_axis((0, 128), "for")

    def element(across, lane):
        return te.sum(
            right[across, depth].astype("float32") * left[lane, depth].astype("float32"), axis=depth
        )

    plan = plainest_plan(from_te(te.compute((64, 96), element)), store="tma", **WGMMA)
    source = plan.build().source
    assert (plan.parts()["loader_a"], plan.parts()["loader_b"]) == ("tma", "tma")
    assert "wgmma.mma_async" in source
    assert "cp.async.bulk.tensor" in source
    assert verify(plan) is None
    if nvrtc_available():
        assert compile_source(source, "sm_90a").cubin


def test_a_float_constant_is_not_mistaken_for_an_equal_index():
    x, w = te.placeholder((24, 32), "float16", "x"), te.placeholder((16, 32), "float16", "w")
    bias = te.placeholder((32,), "float32", "bias")
    k = te.reduce_axis((0, 32), "k")
    total = te.compute(
        (24, 16), lambda i, j: te.sum(x[i, k].astype("float32") * w[j, k].astype("float32"), axis=k)
    )
    output = te.compute((24, 16), lambda i, j: total[i, j] * 2.0 + bias[j * 2])
    assert verify(plainest_plan(from_te(output), **MMA)) is None


def test_int32_data_wraps():
    x, w = te.placeholder((24, 64), "int8", "x"), te.placeholder((16, 64), "int8", "w")
    k = te.reduce_axis((0, 64), "k")
    total = te.compute(
        (24, 16), lambda i, j: te.sum(x[i, k].astype("int32") * w[j, k].astype("int32"), axis=k)
    )
    output = te.compute((24, 16), lambda i, j: (total[i, j] * total[i, j]).astype("float32"))
    assert verify(plainest_plan(from_te(output), intrinsic="mma_int8_int32")) is None


def test_no_halo_where_a_tap_moves_along_two_axes():
    x, w = te.placeholder((17, 9, 32), "float16", "x"), te.placeholder((16, 2, 32), "float16", "w")
    r, c = te.reduce_axis((0, 2), "r"), te.reduce_axis((0, 32), "c")

    def element(p, q, j):
        return te.sum(x[p + r, q + r, c].astype("float32") * w[j, r, c].astype("float32"), axis=[r, c])

    operator = from_te(te.compute((16, 8, 16), element))
    assert verify(plainest_plan(operator, **MMA)) is None
    with pytest.raises(InputError, match="no schedule is left"):
        plainest_plan(operator, halo=1, inline_a=1, **MMA)


@pytest.mark.parametrize(("shift", "phases"), [(1, "whole"), (2, "split")])
def test_no_phases_where_an_added_tap_would_leave_the_tensor(shift, phases):
    x, w = te.placeholder((12, 32), "float16", "x"), te.placeholder((16, 3, 32), "float16", "w")
    r, c = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 32), "c")

    def element(p, j):
        spread = p - r + shift
        pixel = te.if_then_else(spread % 2 == 0, x[spread // 2, c].astype("float32"), 0.0)
        return te.sum(pixel * w[j, r, c].astype("float32"), axis=[r, c])

    plan = plainest_plan(from_te(te.compute((22, 16), element)), intrinsic="mma_fp16_fp32")
    assert verify(plan) is None
    assert plan.parts()["phases"] == phases


def narrowed_first():
    a, w = te.placeholder((64, 64), "float16", "a"), te.placeholder((32, 64), "float16", "w")
    k = te.reduce_axis((0, 64), "k")
    sums = te.compute(
        (64, 32), lambda i, j: te.sum(a[i, k].astype("float32") * w[j, k].astype("float32"), axis=k)
    )
    return from_te(te.compute((64, 32), lambda i, j: sums[i, j].astype("float16") + a[i, j]))


@pytest.mark.parametrize(
    ("operator", "knobs", "is_single"),
    [
        (lambda: "dense:m=1,n=64,k=64", {"swap": 1, "shape": "64x8x16", "store": "direct"}, True),
        (narrowed_first, {"store": "tma"}, True),
        (lambda: DENSE, {"swap": 0, "store": "direct"}, False),
    ],
)
def test_no_sum_is_narrowed_singly_where_ptxas_could_put_that_before_the_wait(operator, knobs, is_single):
    source = plainest_plan(operator(), **WGMMA | knobs).build().source
    assert ("keep_order();" in source.rpartition("wgmma_wait_0();")[2]) == is_single


def test_producers_and_consumers_of_a_users_operator_are_fused():
    x = te.placeholder((40, 70), "int8", "x")
    scale = te.placeholder((70,), "float32", "scale")
    w = te.placeholder((70, 24), "float32", "w")
    scaled = te.compute((40, 70), lambda i, k: (x[i, k].astype("float32") * scale[k] / 64).astype("float16"))
    narrowed = te.compute((70, 24), lambda k, j: w[k, j].astype("float16"))
    k = te.reduce_axis((0, 70), "k")
    total = te.compute(
        (40, 24),
        lambda i, j: te.sum(scaled[i, k].astype("float32") * narrowed[k, j].astype("float32"), axis=k),
    )
    plan = plainest_plan(from_te(te.compute((24, 40), lambda j, i: te.tanh(total[i, j] / 8))), **MMA)
    assert len(plan.build().launches) == 1
    assert verify(plan) is None


@pytest.mark.parametrize("knobs", [PATCH, {**MMA, "patch": 1, "producers": 0}], ids=["wgmma", "mma"])
@pytest.mark.parametrize("stored", ["int8", "float32"])
def test_a_computed_operand_is_loaded_raw_and_made_in_registers(knobs, stored):
    x, w = te.placeholder((40, 192), "float16", "x"), te.placeholder((70, 192), stored, "w")
    scales, k = te.placeholder((70, 6), "float16", "scales"), te.reduce_axis((0, 192), "k")

    def element(i, j):
        weight = (w[j, k].astype("float32") * scales[j, k // 32].astype("float32")).astype("float16")
        return te.sum(x[i, k].astype("float32") * weight.astype("float32"), axis=k)

    plan = plainest_plan(from_te(te.compute((40, 70), element)), **knobs)
    patched = [patch.load.tensor.name for patch in plan.a.patches]
    assert "stream" in plan.parts() if stored == "int8" else patched == ["w", "scales"]
    assert verify(plan) is None


def test_an_infinity_in_a_patch_reaches_only_the_outputs_whose_window_holds_it():
    plan = plainest_plan(FIRST_LAYER, **PATCH)
    x, w = (np.ones(tensor.shape, np.float16) for tensor in plan.operator.inputs)
    x[0, 10, 10, 0] = np.inf  # The windows above reach it with the k past their end.
    assert np.argwhere(~np.isfinite(emulate(plan, [x, w])[..., 0])).tolist() == [
        [0, p, q] for p in (4, 5, 6) for q in (4, 5, 6)
    ]


@pytest.mark.nvrtc
def test_moved_registers_hold_sums_that_the_launch_could_not():
    knobs = {**WGMMA, "shape": "64x176x16", "warps_m": 2, "frags_m": 2, "store": "tma"}
    plan = plainest_plan("dense:m=256,n=176,k=64", **knobs)
    used = compile_source(plan.build().source, plan.device.arch).resources["amos_main"]
    # With fewer at the launch, the consumers would wait for ever for their share.
    assert used.registers == register_limit(H100, plan.threads) < plan.accumulator_registers
    assert used.spill_bytes == 0


def test_registers_do_not_move_to_an_instruction_that_ptxas_refuses():
    with pytest.raises(InputError, match="no schedule is left"):
        plainest_plan("dense:m=256,n=144,k=64", **{**WGMMA, "shape": "64x144x16", "warps_m": 4})


@pytest.mark.parametrize(
    ("layout", "knobs", "blocks", "accumulators"),
    [("nt", {"tile_k": 32, "row_pad": 8}, 125, 1), ("nn", {"tile_k": 64, "frags_n": 5}, 25, 5)],
)
def test_the_space_holds_amos_published_schedules(layout, knobs, blocks, accumulators):
    workload = f"dense:m=32,n=1000,k=2048,layout={layout}"
    plan = plainest_plan(workload, accumulate="fp16", intrinsic="wmma_fp16_fp16", shape="32x8x16", **knobs)
    assert (plan.blocks, plan.threads, plan.depth.size) == (blocks, 32, knobs["tile_k"])
    assert plan.accumulator_registers == accumulators * plan.intrinsic.accumulator_registers
    assert layout == "nn" or plan.a.tile.pitch_bytes == plan.b.tile.pitch_bytes == 2 * 40
    assert verify(plan) is None
    if nvrtc_available():
        assert compile_source(plan.build().source, "sm_90a").cubin


@pytest.mark.nvrtc
def test_fp64_products_get_the_registers_that_ptxas_demands():
    knobs = {"intrinsic": "mma_fp64_fp64", "shape": "16x8x4", "producers": 4, "persistent": 1, "stages": 2}
    plan = plainest_plan("dense:m=2048,n=2048,k=16", "fp64", **knobs)
    assert register_limit(plan.device, plan.threads * plan.resident_blocks) < 64
    assert compile_source(plan.build().source, plan.device.arch).cubin


@pytest.mark.nvrtc
def test_gathered_bits_do_not_spill():
    workload = "conv2d_transpose:n=8,c=80,h=19,w=16,k=112,r=3,s=3,stride=1x3,dilation=2,groups=4,combine=xor"
    tile = {
        "mapping": "i=n,p j=k k=s,c",
        "frags_m": 3,
        "warps_n": 2,
        "frags_n": 2,
        "tile_k": 256,
        "warps_k": 2,
    }
    plan = plainest_plan(workload, "bin1", **tile, swap=1, phases=0, inline_b=0, vector_bytes=4, unroll=2)
    assert plan.resident_blocks > 5
    assert compile_source(plan.build().source, plan.device.arch).resources["amos_main"].spill_bytes == 0
