import random

import pytest
from plans import H100, generator_for, plainest_plan

from amos_py import InputError
from amos_py.search import make_strategy
from amos_py.tuning._features import analytic_features

CONV = "conv2d:n=16,c=128,h=28,w=28,k=128,r=3,s=3,pad=1"


def test_every_point_fits_the_device_and_survives_a_round_trip():
    generator, rng = generator_for(CONV), random.Random(0)
    for _ in range(100):
        config = generator.space.sample(rng)
        plan = generator.plan(config)
        assert plan.shared_bytes <= H100.shared_bytes_per_block
        assert plan.threads <= 1024
        assert generator.predict_us(config) > H100.floor_us(plan.operator)
        assert generator.space.config(generator.space.schedule(config)) == config


def test_fixing_every_knob_leaves_one_schedule():
    generator = generator_for(CONV)
    schedule = generator.space.schedule(generator.space.sample(random.Random(1)))
    narrowed = generator_for(CONV, **{name: str(value) for name, value in schedule.items()})
    assert [narrowed.space.schedule(config) for config in narrowed.space.solutions()] == [schedule]


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"stage": 2}, "did you mean stages"),
        ({"stages": 9}, "stages cannot be 9"),
        ({"intrinsic": "wmma_fp16_fp32", "store": "tma"}, "no schedule is left"),
        ({"split_k": 2, "persistent": 1}, "split-K excludes"),
    ],
)
def test_a_narrowing_that_cannot_be_met_says_why(knobs, message):
    with pytest.raises(InputError, match=message):
        generator_for(CONV, **knobs)


@pytest.mark.parametrize(
    ("workload", "bound"),
    [
        ("dense:m=4096,n=4096,k=4096", "arithmetic"),
        ("dense:m=64,n=16384,k=4096", "memory"),
        ("dense:m=64,n=128,k=256", "launch"),
    ],
)
def test_estimate_names_what_bounds_a_kernel(workload, bound):
    plan = plainest_plan(workload, intrinsic="wgmma_fp16_fp32", shape="64x128x16", tile_k=64, stages=4)
    assert plan.estimate().bound == bound


def test_tma_stores_only_rows_that_end_on_16_bytes():
    assert plainest_plan("gemv:m=104,k=64", store="tma").store.box
    with pytest.raises(InputError, match="no schedule is left"):
        plainest_plan("gemv:m=100,k=64", store="tma")


def test_model_prefers_a_pipeline_and_a_full_grid():
    def latency_us(**knobs):
        shape = {"intrinsic": "wgmma_fp16_fp32", "shape": "64x64x16", "tile_k": 64}
        return plainest_plan("dense:m=64,n=512,k=16384", **shape, **knobs).estimate().latency_us

    assert latency_us(stages=1) > latency_us(stages=6) > latency_us(stages=6, split_k=8)


def test_a_move_that_skips_checks_ends_where_one_that_makes_them_all_does():
    workload, rng = "conv2d:n=8,c=64,h=20,w=20,k=96,r=3,s=3,pad=1", random.Random(0)
    space, other = generator_for(workload).space, generator_for(workload).space
    config = space.sample(rng)
    for _ in range(300):
        knob = rng.choice(space.knobs)
        pinned = {knob.name: rng.choice(knob.choices)}
        other._found.clear()
        assert config in space._found
        move = space.repair(config, pinned)
        assert move == other.repair(config, pinned)
        config = move or config


def test_auto_nears_the_annealers_best_from_a_fraction_of_its_points():
    generator = generator_for("dense:m=640,n=1280,k=768")
    best_us, looked_at = {}, {}
    for name in ("auto", "amos"):
        features = analytic_features(generator, "analytic")
        strategy = make_strategy(name, generator.space, seed=0, features=features, prior=generator.predict_us)
        best_us[name] = min(map(generator.predict_us, strategy.ask(16)))
        looked_at[name] = len(strategy._scores.configs)
    assert best_us["auto"] < 1.1 * best_us["amos"] and looked_at["auto"] < looked_at["amos"] / 2
