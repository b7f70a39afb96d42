"""Depthwise convolutions on the ordinary cores, and the space that they share with the Tensor Cores."""

import csv
import pickle
import random

import numpy as np
import pytest
from manual_pages import ROOT
from plans import H100, generator_for, plainest_plan
from tvm import te

from amos_py import InputError
from amos_py.feature_timing._registry import EXTRACTORS, find_extractor
from amos_py.hw_abstraction import registered_dags
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import from_te, parse_workload
from amos_py.runtime._compiler import compile_ptx, compile_source, nvrtc_available
from amos_py.runtime._emulator import emulate, verify
from amos_py.tensorization_phases import CUDAScheduleGenerator, StripPlan, list_mappings
from amos_py.tensorization_phases.cuda.parts._launch import DEPENDENT_LAUNCHES
from amos_py.tuning import find_analytic_picks

DEPTHWISE = "depthwise_conv2d:n=2,c=16,h=7,w=9,r=3,s=3,pad=1"
FMA = "fma_fp16_fp32"
CHECKS = list(csv.DictReader((ROOT / "experiments/depthwise_checks.csv").read_text().splitlines()))


def strips_of(operator, device=H100):
    return CUDAScheduleGenerator(operator, device, "fma")


@pytest.mark.parametrize("case", CHECKS, ids=lambda case: case["workload"])
def test_random_schedules_are_right(case):
    generator, rng = strips_of(parse_workload(case["workload"], case["dtype"])), random.Random(0)
    configs = [generator.space.sample(rng, {"rolled": rolled}) for rolled in (0, 1, 0, 1)]
    for plan in map(generator.plan, filter(None, configs)):
        assert verify(plan) is None, plan.schedule
    assert configs[0]
    if nvrtc_available():
        assert compile_source(plan.build().source, H100.arch).cubin


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("dag", "shape"),
    [
        pytest.param(dag, shape, id=f"{dag.name}-{shape[1]}")
        for dag in registered_dags()
        if dag.family == "fma"
        for shape in dag.shapes
    ],
)
def test_each_shape_is_emitted_and_computes(dag, shape):
    knobs = {"intrinsic": dag.name, "shape": "x".join(map(str, shape)), "strip_columns": 2, "lane_threads": 2}
    plan = plainest_plan(DEPTHWISE + ",epilogue=bias", dag.dtype, MODELS["a100"], **knobs)
    opcode = "mad.lo.s32" if dag.dtype == "int8" else "fma.rn.f32"
    assert compile_ptx(plan.build().source, "sm_80").count(opcode) >= 2 * 9 * shape[1]
    assert verify(plan) is None


@pytest.mark.parametrize("out_dtype", ["fp32", "fp64", "fp8"])
@pytest.mark.parametrize("shape", ["1x1x1", "1x8x1"])
def test_outputs_of_other_widths(shape, out_dtype):
    assert verify(plainest_plan(DEPTHWISE, out_dtype=out_dtype, intrinsic=FMA, shape=shape)) is None


def test_a_filter_with_more_taps_than_threads():
    plan = plainest_plan("depthwise_conv2d:n=1,c=4,h=7,w=7,r=7,s=7,pad=1", intrinsic=FMA, lane_threads=4)
    assert plan.threads < plan.strip.taps and verify(plan) is None


@pytest.mark.parametrize("rolled", [0, 1])
@pytest.mark.parametrize("launch", DEPENDENT_LAUNCHES)
def test_a_dependent_launch_waits_and_signals_once(launch, rolled):
    plan = plainest_plan(DEPTHWISE + ",epilogue=bias", intrinsic=FMA, rolled=rolled).launched(launch)
    program = plan.build()
    assert program.launches[0].is_dependent and program.source.count("let_next_kernel_start();") == 1
    assert verify(plan) is None


def test_offsets_past_32_bits():
    knobs = {"shape": "1x8x1", "strip_rows": 2, "rolled": 1, "lane_threads": 8}
    plan = plainest_plan(
        "depthwise_conv2d:n=1,c=64,h=900,w=900,r=2,s=2,multiplier=48", intrinsic=FMA, **knobs
    )
    assert plan.operator.output.size > 1 << 31 and verify(plan) is None


def test_a_computed_filter_as_the_first_factor():
    x, w, gain = (
        te.placeholder(shape, "float16", name)
        for name, shape in {"x": (20, 8), "w": (3, 8), "g": (8,)}.items()
    )
    tap = te.reduce_axis((0, 3), "tap")

    def convolve(at, channel):
        weight = w[tap, channel] * gain[channel]
        return te.sum(weight.astype("float32") * x[at + tap, channel].astype("float32"), axis=tap)

    generator = strips_of(from_te(te.compute((18, 8), convolve), inputs=[x, w, gain]))
    assert verify(generator.plan(generator.space.sample(random.Random(0)))) is None


@pytest.mark.parametrize("rolled", [0, 1])
def test_an_infinity_reaches_only_the_outputs_that_read_it(rolled):
    knobs = {"shape": "1x8x1", "strip_rows": 4, "strip_columns": 4, "rolled": rolled}
    plan = plainest_plan(DEPTHWISE, intrinsic=FMA, **knobs)
    x, w = (np.ones(tensor.shape, np.float16) for tensor in plan.operator.inputs)
    x[1, 3, 4, 5] = np.inf
    expected = np.zeros(x.shape, bool)
    expected[1, 2:5, 3:6, 5] = True
    np.testing.assert_array_equal(~np.isfinite(emulate(plan, [x, w])), expected)


@pytest.mark.parametrize(
    "workload",
    [
        "conv2d:n=2,c=34,h=7,w=7,k=16,r=3,s=3,groups=2",
        "conv2d:n=2,c=4,h=7,w=7,k=34,r=3,s=3,groups=2",
        "conv2d:n=2,c=4,h=7,w=7,k=4,r=3,s=3",
        "conv2d:n=2,c=1,h=7,w=7,k=16,r=3,s=3",
        "conv2d_transpose:n=1,c=8,h=5,w=6,k=8,r=3,s=3,stride=2,groups=8",
        "batch_matmul:b=8,m=16,n=1,k=1",
    ],
)
def test_other_operators_are_not_offered_it(workload):
    operator = parse_workload(workload)
    assert FMA not in generator_for(operator).space.knob("intrinsic").choices
    with pytest.raises(InputError, match="only convolutions in groups of at most 16 channels"):
        strips_of(operator)


def test_its_mapping_is_listed_last_and_not_under_the_rule_of_amos():
    operator = parse_workload("depthwise_conv2d:n=2,c=12,h=7,w=9,r=3,s=3")
    last = list_mappings(operator, H100)[-1]
    assert (last.name, last.intrinsic) == ("lanes=k", f"{FMA}:1x4x1")
    assert "lanes=k" not in [each.name for each in list_mappings(operator, H100, rule="amos")]


def test_a_schedule_from_before_the_strips_means_the_same_kernel():
    operator = parse_workload(DEPTHWISE)
    both, tiles = generator_for(operator), CUDAScheduleGenerator(operator, H100, "mma")
    config = tiles.space.sample(random.Random(0))
    stored = tiles.space.schedule(config)
    assert "strip_rows" not in stored
    todays = both.stored_config(stored, 2)
    assert both.plan(todays).build() == tiles.plan(config).build()
    assert both.features(todays) == tiles.features(config)


def test_a_fixed_knob_chooses_its_kind_of_kernel():
    def kinds(**knobs):
        generator, rng = generator_for(DEPTHWISE, **knobs), random.Random(0)
        return {isinstance(generator.plan(generator.space.sample(rng)), StripPlan) for _ in range(24)}

    assert (kinds(merge=1), kinds(merge=8), kinds(strip_rows=2)) == ({False, True}, {False}, {True})


def test_moves_leave_the_resting_knobs_alone():
    space, rng = generator_for(DEPTHWISE).space, random.Random(0)
    config = space.sample(rng, {"intrinsic": FMA})
    moves = [space.neighbour(config, rng) for _ in range(100)]
    assert sum(move is not None and space.schedule(move)["intrinsic"] == FMA for move in moves) > 50


@pytest.mark.parametrize("name", EXTRACTORS)
def test_every_extractor_tells_strips_apart_beside_tiles(name):
    generator, rng = pickle.loads(pickle.dumps(generator_for(DEPTHWISE))), random.Random(0)
    strips = [generator.space.sample(rng, {"intrinsic": FMA, "strip_rows": rows}) for rows in (1, 2, 3)]
    tile = generator.space.sample(rng, {"intrinsic": "mma_fp16_fp32"})
    table = np.array(find_extractor(name)(generator).extract([*strips, tile]))
    assert np.isfinite(table).all() and len(np.unique(table, axis=0)) == 4


def test_a_mixed_batch_has_the_features_of_its_points():
    generator, rng = generator_for(DEPTHWISE), random.Random(0)
    configs = [generator.space.sample(rng, {"intrinsic": name}) for name in [FMA, "mma_fp16_fp32"] * 10]
    np.testing.assert_allclose(generator.feature_table(configs), [*map(generator.features, configs)])


def test_the_analytic_pick_for_a_large_filter_is_a_strip_that_reuses_its_loads():
    generator = generator_for("depthwise_conv2d:n=8,c=128,h=40,w=40,r=7,s=7,pad=3")
    strip = generator.plan(find_analytic_picks(generator)[0]).strip
    assert strip.products > 4 * strip.steps * len(strip.read_columns)
