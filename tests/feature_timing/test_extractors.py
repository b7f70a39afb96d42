import random

import numpy as np
import pytest
from manual_pages import ROOT, prose

from amos_py.feature_timing._loop_paths import BLOCK, SERIAL, SPATIAL, pack_paths
from amos_py.feature_timing._loop_tree import loop_paths
from amos_py.feature_timing._per_store import _groups as groups
from amos_py.feature_timing._per_store._extractor import stores_of
from amos_py.feature_timing._per_store._stores import GLOBAL, OPERATIONS, READ, UPDATE, WRITE
from amos_py.feature_timing._planning import staged_plans
from amos_py.feature_timing._registry import EXTRACTORS, find_extractor
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import parse_workload
from amos_py.tensorization_phases import CUDAScheduleGenerator
from amos_py.tensorization_phases.cuda._operand_plan import plan_operand

DENSE = "dense:m=512,n=1024,k=256"
CONV = "conv2d:n=2,c=64,h=14,w=14,k=64,r=3,s=3,pad=1,epilogue=bias+gelu"
# Tiles that divide DENSE, so that every count is exact.
EVEN = {"warps_m": [1, 2], "warps_n": [1, 2], "frags_m": [1, 2], "frags_n": [1, 2], "tile_k": [64]}
EVEN |= {"split_k": [1], "persistent": [0], "inline_a": [1], "inline_b": [1], "multicast": ["none"]}
INSTRUCTIONS = ["wmma_fp16_fp32:16x16x16", "mma_fp16_fp32:16x8x16", "wgmma_fp16_fp32:64x64x16"]


def sampled(workload, count, dtype="fp16", card="h100", **narrowing):
    generator = CUDAScheduleGenerator(parse_workload(workload, dtype), MODELS[card], **narrowing)
    rng = random.Random(0)
    return generator, list(dict.fromkeys(generator.space.sample(rng) for _ in range(count)))


@pytest.mark.parametrize("name", EXTRACTORS)
def test_vectors_have_one_length_tell_configs_apart_and_ignore_batch_and_caches(name):
    lengths = set()
    for case in [(CONV, 6), (DENSE, 4, "int8", "t4"), ("dense:m=33,n=50,k=70", 4, "fp64", "a100")]:
        generator, configs = sampled(*case)
        extractor = find_extractor(name)(generator)
        table = extractor.extract(configs)
        assert np.isfinite(table).all() and len(np.unique(table, axis=0)) == len(configs)
        generator.forget()
        np.testing.assert_allclose(extractor.extract(configs[-1:]), table[-1:])
        lengths.add(table.shape[1])
    assert len(lengths) == 1
    assert f"| `{name}` | {lengths.pop()} |" in prose(ROOT / "docs/feature-timing.md")


@pytest.mark.parametrize(
    "case",
    [
        (CONV, 48),
        ("dense:m=9000,n=200,k=136,layout=tn,epilogue=bias+residual+gelu", 48),
        ("dense:m=33,n=50,k=70", 24, "fp64", "a100"),
        ("variance:m=40,k=300", 24, "fp16", "t4"),
    ],
)
def test_a_batch_has_the_features_of_its_points_one_by_one(case):
    generator, configs = sampled(*case)
    table = find_extractor("analytic")(generator).extract(configs)
    assert generator._demand.cache_info().misses == 0
    np.testing.assert_allclose(table, [generator.features(config) for config in configs])


def test_forgetting_makes_plans_cold_and_the_mapping_stage_does_all_the_tiling():
    generator, configs = sampled(CONV, 8)
    before, (planner,) = generator.plan(configs[0]), generator._planners
    generator.forget()
    assert plan_operand.cache_info().currsize == planner.tiled.cache_info().currsize == 0
    assert generator.plan(configs[0]).a is not before.a
    generator.forget()
    generator.plan, plan = lambda config: None, generator.plan
    staged_plans(generator, configs)
    misses = planner.tiled.cache_info().misses
    assert all(plan(config) for config in configs) and planner.tiled.cache_info().misses == misses


@pytest.mark.parametrize("intrinsic", INSTRUCTIONS)
def test_the_loop_tree_and_the_lowered_stores_both_count_the_work_of_the_operator(intrinsic):
    generator, configs = sampled(DENSE, 8, intrinsic=intrinsic, fixed=EVEN)
    for plan in map(generator.plan, configs):
        operator = plan.operator
        assert 2 * np.prod([loop[2] for loop in loop_paths(plan)[2]]) == operator.operations
        stores = stores_of(plan)
        assert sum(store.operations[OPERATIONS.index("matrix")] for store in stores) == operator.operations
        written_bytes = sum(
            groups.outer_loops(store)[0] * store.accesses[0].size_bytes
            for store in stores
            if (store.accesses[0].scope, store.accesses[0].mode) == (GLOBAL, WRITE)
        )
        assert written_bytes == operator.output.size_bytes


def test_per_store_finds_the_reuse_of_a_fragment():
    fixed = EVEN | {"frags_m": [2], "frags_n": [4]}
    generator, (config,) = sampled(DENSE, 1, intrinsic=INSTRUCTIONS[1], fixed=fixed)
    store = next(store for store in stores_of(generator.plan(config)) if store.accesses[0].mode == UPDATE)
    assert [(access.mode, access.size_bytes) for access in store.accesses] == [
        (UPDATE, 16),
        (READ, 16),
        (READ, 8),
    ]
    _, a, b = np.reshape(groups.buffer_access(store, groups.footprints(store)), (3, -1))
    reuse_count = 12
    assert (a[reuse_count], b[reuse_count]) == (4, 2)


def test_a_path_skips_loops_of_one_turn_and_keeps_its_innermost_twelve():
    path = [
        (BLOCK, SPATIAL, 3, 0, 0, 0, 0),
        *[(SERIAL, SPATIAL, extent, 0, 0, 0, 0) for extent in (7, 1) * 12],
    ]
    loops = pack_paths([[path]], 2).reshape(2, 12, -1)
    assert (loops[0, :, SERIAL] == 1).all() and (loops[0, :, -5] == 3).all() and not loops[1].any()
