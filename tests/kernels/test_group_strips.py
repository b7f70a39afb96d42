"""Convolutions in small groups on the ordinary cores."""

import random

import numpy as np
import pytest
from plans import H100, generator_for, plainest_plan, quick_plan
from tvm import te

from amos_py.feature_timing._registry import EXTRACTORS, find_extractor
from amos_py.operators import from_te, parse_workload
from amos_py.runtime._compiler import compile_ptx, compile_source, nvrtc_available
from amos_py.runtime._emulator import emulate, verify
from amos_py.tensorization_phases import CUDAScheduleGenerator, list_mappings
from amos_py.tensorization_phases.cuda.parts._launch import DEPENDENT_LAUNCHES
from amos_py.tensorization_phases.cuda.strips._strip import Walk
from experiments._random_workloads import LARGE_STYLES, SMALL_STYLES, draw_case

GROUPED = "conv2d:n=1,c=16,h=9,w=6,k=16,r=3,s=3,pad=1,groups=4"
RESNEXT = "conv2d:n=16,c=128,h=56,w=56,k=128,r=3,s=3,pad=1,groups={}"
FMA = "fma_fp16_fp32"
SLIDING = {"intrinsic": FMA, "rolled": 2}
TUNED = {**SLIDING, "shape": "1x2x1", "strip_rows": 14, "strip_columns": 7, "hold_filter": 1}
TUNED |= {"rows_ahead": 2, "lane_threads": 32, "strip_warps": 8}


def strips_of(operator):
    return CUDAScheduleGenerator(operator, H100, "fma")


@pytest.mark.parametrize(
    ("workload", "dtype"),
    [
        (GROUPED + ",epilogue=bias+relu+residual", "fp16"),
        ("conv2d:n=2,c=24,h=11,w=5,k=24,r=3,s=2,stride=2x1,pad=1,groups=12,epilogue=scale", "bf16"),
        ("conv2d:n=1,c=9,h=9,w=5,k=15,r=2,s=3,dilation=2x1,pad=1x2,groups=3", "fp16"),
        ("conv2d:n=1,c=24,h=8,w=4,k=8,r=2,s=2,groups=4,epilogue=bias", "int8"),
        ("conv2d:n=1,c=16,h=7,w=4,k=4,r=3,s=1,pad=1x0,groups=4", "tf32"),
        ("conv2d:n=2,c=32,h=5,w=4,k=32,r=1,s=1,groups=2", "fp16"),
        ("conv2d:n=2,c=8,h=7,w=5,k=8,r=3,s=3,pad=1,groups=4,layout=nchw,epilogue=bias", "fp16"),
        ("conv2d_transpose:n=1,c=8,h=6,w=4,k=12,r=3,s=2,pad=1x0,groups=2", "fp16"),
        ("batched_conv2d:n=3,c=2,h=8,w=4,k=4,r=3,s=2", "bf16"),
        ("conv1d:n=2,c=16,w=19,k=16,s=5,pad=2,groups=2", "int8"),
        ("conv3d:n=1,c=4,d=3,h=4,w=4,k=8,t=2,r=2,s=3,pad=1,groups=2", "fp16"),
    ],
)
def test_random_schedules_are_right(workload, dtype):
    generator, rng = strips_of(parse_workload(workload, dtype)), random.Random(0)
    can_slide = not workload.startswith(("conv1d", "conv3d"))
    for walk in list(Walk)[: 2 + can_slide]:
        if walk is Walk.ROLLED and workload.startswith("conv1d"):
            continue  # It has a single step.
        plan = quick_plan(generator, rng, {"rolled": int(walk)}, draws=2)
        assert verify(plan) is None, plan.schedule
    if nvrtc_available():
        assert compile_source(plan.build().source, H100.arch).cubin


@pytest.mark.parametrize("lanes", [1, 2, 4, 8])
def test_lanes_lie_within_a_group_or_hold_several(lanes):
    knobs = {"shape": f"1x{lanes}x1", "strip_columns": 2, "lane_threads": 2}
    plan = plainest_plan(
        "conv2d:n=1,c=12,h=3,w=4,k=24,r=2,s=2,groups=6,epilogue=bias", intrinsic=FMA, **knobs
    )
    assert plan.strip.groups == max(lanes // 4, 1) and plan.strip.store_lanes == lanes
    assert verify(plan) is None


@pytest.mark.parametrize(
    ("window", "rows", "ahead"),
    [
        ("r=3,pad=1", 7, 1),
        ("r=3,pad=1", 7, 2),  # One step is left over after the loop.
        ("r=3,pad=1,stride=2", 5, 1),
        ("r=3,pad=1,stride=2", 7, 3),
        ("r=2,stride=3", 4, 2),  # Some rows are never read.
        ("r=3,pad=2,dilation=2", 8, 2),
        ("r=3,pad=2,dilation=2,stride=2", 5, 1),
        ("r=5,pad=2,stride=3", 4, 1),
    ],
)
def test_a_strip_slides_over_any_window(window, rows, ahead):
    workload = f"conv2d:n=1,c=4,h=17,w=3,k=4,s=2,groups=2,{window},epilogue=residual"
    knobs = {"shape": "1x2x1", "strip_rows": rows, "rows_ahead": ahead, "hold_filter": rows % 2}
    plan = plainest_plan(workload, **SLIDING, **knobs)
    assert plan.strip.slide.turns > 1 and plan.strip.down.position.extent % rows
    assert verify(plan) is None


@pytest.mark.parametrize("launch", DEPENDENT_LAUNCHES)
def test_a_sliding_strip_follows_another_kernel(launch):
    assert verify(plainest_plan(GROUPED, **SLIDING, strip_rows=5).launched(launch)) is None


def test_a_strip_slides_past_32_bits_of_offset():
    knobs = {"shape": "1x8x1", "strip_rows": 4, "lane_threads": 8}
    plan = plainest_plan("conv2d:n=1,c=256,h=1100,w=1000,k=2048,r=2,s=1,groups=128", **SLIDING, **knobs)
    assert plan.operator.output.size > 1 << 31 and verify(plan) is None


@pytest.mark.parametrize("rolled", [0, 1, 2])
@pytest.mark.parametrize("shape", ["1x2x1", "1x8x1"])
def test_an_infinity_stays_in_its_group(shape, rolled):
    knobs = {"shape": shape, "strip_rows": 4, "strip_columns": 2, "rolled": rolled, "lane_threads": 2}
    plan = plainest_plan(GROUPED, intrinsic=FMA, **knobs)
    x, w = (np.ones(tensor.shape, np.float16) for tensor in plan.operator.inputs)
    x[0, 3, 4, 5] = w[10, 1, 1, 2] = np.inf
    expected = np.zeros(x.shape, bool)
    expected[0, 2:5, 3:6, 4:8] = expected[..., 10] = True
    out = emulate(plan, [x, w])
    np.testing.assert_array_equal(np.isposinf(out), expected)
    assert not np.isnan(out).any()


def test_an_operator_of_that_form_with_shuffled_outputs_and_a_spare_channel():
    x, w = te.placeholder((12, 10), "float16", "x"), te.placeholder((3, 3, 2, 3), "float16", "w")
    tap, channel = te.reduce_axis((0, 3), "tap"), te.reduce_axis((0, 3), "channel")

    def convolve(at, member, group):
        pixel = x[at + tap, 3 * group + channel].astype("float32")
        return te.sum(w[channel, tap, member, group].astype("float32") * pixel, axis=[tap, channel])

    operator = from_te(te.compute((10, 2, 3), convolve), inputs=[x, w])
    plan = plainest_plan(operator, intrinsic=FMA, shape="1x2x1", strip_columns=2, lane_threads=4)
    assert plan.mapping.name == "lanes=group,member" and verify(plan) is None


def test_no_vector_takes_parts_of_two_groups():
    last = list_mappings(parse_workload("conv2d:n=1,c=8,h=5,w=5,k=24,r=3,s=3,groups=4"), H100)[-1]
    assert (last.name, last.intrinsic) == ("lanes=g,k", f"{FMA}:1x2x1")


def test_a_schedule_of_tiles_from_before_means_the_same_kernel():
    both, tiles = generator_for(GROUPED), CUDAScheduleGenerator(parse_workload(GROUPED), H100, "mma")
    config = tiles.space.sample(random.Random(0))
    assert (
        both.plan(both.stored_config(tiles.space.schedule(config), 2)).build() == tiles.plan(config).build()
    )


@pytest.mark.nvrtc
def test_a_large_strip_has_short_code_and_spills_nothing():
    plan = plainest_plan(RESNEXT.format(32), **TUNED)
    source = plan.build().source
    assert compile_ptx(source, H100.arch).count("fma.rn.f32") == 4 * 7 * 2 * 36  # four of its fourteen rows
    resources = compile_source(source, H100.arch).resources["amos_main"]
    assert resources.spill_bytes == 0 and resources.registers > 2 * 36


def test_the_model_ranks_strips_against_each_other_and_against_tiles():
    def predicted_us(groups, **knobs):
        return plainest_plan(RESNEXT.format(groups), **knobs).estimate().latency_us

    def best_tile_us(groups, merge):
        generator, rng = (
            generator_for(RESNEXT.format(groups), intrinsic="mma_fp16_fp32", merge=merge),
            random.Random(0),
        )
        return min(generator.predict_us(generator.space.sample(rng)) for _ in range(400))

    tuned_us = predicted_us(32, **TUNED)
    multiply_adds = 16 * 56 * 56 * 128 * 36
    assert tuned_us > multiply_adds / (H100.sm_count * 128 * H100.clock_ghz * 1e3)
    assert plainest_plan(RESNEXT.format(32), **TUNED).estimate().bound == "arithmetic"
    for worse in ({"strip_columns": 1}, {"shape": "1x1x1"}, {"hold_filter": 0}, {"lane_threads": 1}):
        assert predicted_us(32, **TUNED | worse) > tuned_us, worse
    assert tuned_us < best_tile_us(32, merge=1)
    wide = {
        "intrinsic": FMA,
        "shape": "1x8x1",
        "strip_columns": 4,
        "rolled": 1,
        "lane_threads": 8,
        "strip_warps": 8,
    }
    assert predicted_us(8, **wide) > best_tile_us(8, merge=1)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_every_extractor_tells_the_walks_apart(name):
    generator = generator_for(GROUPED, intrinsic=FMA, shape="1x2x1", strip_rows=5)
    first = generator.space.schedule(next(generator.space.solutions()))
    kinds = [{"rolled": rolled, "hold_filter": hold} for rolled, hold in [(0, 0), (1, 0), (2, 0), (2, 1)]]
    table = np.array(
        find_extractor(name)(generator).extract([generator.space.config(first | kind) for kind in kinds])
    )
    assert np.isfinite(table).all() and len(np.unique(table, axis=0)) == len(kinds)


@pytest.mark.parametrize("styles", [SMALL_STYLES, LARGE_STYLES], ids=["small", "large"])
def test_the_random_workloads_reach_it(styles):
    cases = (draw_case(number, styles) for number in range(2000))
    grouped = (parse_workload(*case.arguments) for case in cases if "groups=" in case.workload)
    assert any(list_mappings(operator, H100)[-1].name == "lanes=g,k" for operator in grouped)
