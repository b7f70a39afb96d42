import random

import pytest
from plans import H100, generator_for, quick_plan

from amos_py import InputError
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import parse_workload
from amos_py.runtime._emulator import verify
from amos_py.tensorization_phases import VMappingGenerator, list_mappings

CONV = "conv2d:n=1,c=128,h=28,w=28,k=128,r=3,s=3,pad=1"
IMAGE = "n=2,c=8,h=9,w=9"

AMOS_TABLE = [
    ("gemv:m=64,k=32", 1, 1),
    ("dense:m=64,n=16,k=32", 1, 1),
    ("grouped_dense:g=4,m=8,n=8,k=8", 1, 1),
    ("mean:m=64,k=32", 1, 1),
    ("variance:m=64,k=32", 1, 1),
    ("scan:m=64,k=32", 1, 1),
    ("conv1d:n=2,c=8,w=9,k=8,s=3", 3, 6),
    (CONV, 7, 35),
    (CONV + ",layout=nchw,stride=2", 7, 35),
    (CONV + ",groups=4", 7, 35),
    (CONV + ",dilation=2", 7, 35),
    ("conv3d:n=2,c=8,d=5,h=9,w=9,k=8,t=3,r=3,s=3", 13, 180),
    (f"conv2d_transpose:{IMAGE},k=8,r=3,s=3", 3, 7),
    (f"conv2d_transpose:{IMAGE},k=8,r=4,s=4,stride=2,pad=1", 3, 7),
    (f"depthwise_conv2d:{IMAGE},r=3,s=3", 4, 11),
    (f"depthwise_conv2d:{IMAGE},r=3,s=3,multiplier=2", 4, 11),
    (f"capsule_conv2d:{IMAGE},k=8,r=3,s=3,capsules=4", 14, 105),
    (f"batched_conv2d:{IMAGE},k=8,r=3,s=3", 4, 11),
]


def names(workload, rule):
    return {mapping.name for mapping in VMappingGenerator(parse_workload(workload), rule).mappings()}


@pytest.mark.parametrize(("workload", "seeds", "count"), AMOS_TABLE)
def test_amos_rule_derives_the_published_counts(workload, seeds, count):
    generator = VMappingGenerator(parse_workload(workload), "amos")
    assert (len(generator.seeds()), len(generator.mappings())) == (seeds, count)


def test_default_rule_adds_the_mappings_that_need_a_gather():
    extra = "p|r p|r,c p|r,s p|r,s,c n,p|r q|s q|s,c q|r,s q|r,s,c n,q|s p,q|r p,q|s n,p,q|r n,p,q|s"
    expected = {"i={} j=k k={}".format(*pair.split("|")) for pair in extra.split()}
    assert len(names(CONV, "all")) == 49
    assert names(CONV, "all") - names(CONV, "amos") == expected
    assert len(names("conv3d:n=2,c=8,d=5,h=9,w=9,k=8,t=3,r=3,s=3", "all")) == 225


def test_strict_keeps_the_mappings_that_fill_a_tile():
    assert len(list_mappings(parse_workload(CONV), H100, "wmma_fp16_fp32:8x32x16", "amos", strict=True)) == 20


def test_worked_dense_example():
    operator = parse_workload("dense:m=32,n=1000,k=2048", accumulate="fp16")
    (mapping,) = list_mappings(operator, H100, "wmma_fp16_fp16:32x8x16")
    assert mapping.outer_extents == {"i": 1, "j": 125, "k": 128}
    assert mapping.padding_share == 0


def test_padding_counts_all_three_axes():
    (mapping,) = list_mappings(parse_workload("dense:m=8,n=24,k=12"), H100, "wmma_fp16_fp32:16x16x16")
    assert mapping.padding_share == pytest.approx(1 - 0.5 * 0.75 * 0.75)


@pytest.mark.parametrize("number", range(49))
def test_every_conv2d_mapping_computes_the_right_answer(number):
    layout = ("nhwc", "nchw")[number % 2]
    generator = generator_for(f"conv2d:n=2,c=8,h=4,w=5,k=12,r=2,s=3,pad=1,stride=2x1,layout={layout}")
    plan = quick_plan(generator, random.Random(number), {"mapping": generator.mappings[number]})
    assert plan.mapping.name == generator.mappings[number]
    assert verify(plan) is None


@pytest.mark.parametrize(
    ("dtype", "device", "intrinsic", "message"),
    [
        ("bf16", "t4", None, "T4 has no instruction for bf16"),
        ("fp8", "a100", None, "A100 has no instruction for fp8"),
        ("fp16", "a100", "wgmma", "wgmma cannot compute fp16 with fp32 sums on A100"),
        ("fp16", "h100", "wmma_fp16_fp23", "did you mean wmma_fp16_fp32"),
    ],
)
def test_what_cannot_match_names_the_cause(dtype, device, intrinsic, message):
    with pytest.raises(InputError, match=message):
        list_mappings(parse_workload("dense:m=64,n=64,k=64", dtype), MODELS[device], intrinsic)
