"""Seeded random operators, shapes, mappings and schedules."""

import random

import pytest
from plans import H100, TWO_SMS, generator_for, plainest_plan, quick_plan

from amos_py.hw_abstraction._devices import MODELS
from amos_py.runtime._compiler import compile_source, nvrtc_available
from amos_py.runtime._emulator import verify
from amos_py.tensorization_phases._lowering import generate


def random_workload(rng, kind):
    def size(most):
        return rng.choice([rng.randint(1, most), 8 * rng.randint(1, max(most // 8, 1))])

    def window(image, taps):
        keys = [f"{name}={rng.randint(5, 7)}" for name in image] + [
            f"{name}={rng.randint(1, 3)}" for name in taps
        ]
        return (
            ",".join(keys)
            + f",n={rng.randint(1, 2)},stride={rng.randint(1, 2)},pad={rng.randint(0, 2)},dilation={rng.randint(1, 2)}"
        )

    groups = rng.choice([1, 1, 2, 4])
    channels = f"c={groups * size(16 // groups)},k={groups * size(16 // groups)}"
    image_layout, layout = rng.choice(["nhwc", "nchw"]), rng.choice(["nt", "nn", "tn", "tt"])
    keys = {
        "dense": f"m={size(140)},n={size(140)},k={size(300)},layout={layout}",
        "batch_matmul": f"b={rng.randint(1, 4)},m={size(70)},n={size(40)},k={size(90)},layout={layout}",
        "gemv": f"m={size(140)},k={size(300)}",
        "grouped_dense": f"g={rng.randint(1, 4)},m={size(40)},n={size(20)},k={size(40)}",
        "einsum": f"lhs=aibk,rhs=kbj,out=jai,a=3,b=2,i={size(20)},j={size(30)},k={size(40)}",
        "conv1d": f"{window('w', 's')},{channels},groups={groups}",
        "conv2d": f"{window('hw', 'rs')},{channels},groups={groups},layout={image_layout}",
        "conv3d": f"n=1,d=3,h=3,w=4,t=2,r=2,s=2,pad={rng.randint(0, 1)},{channels}",
        "depthwise_conv2d": f"{window('hw', 'rs')},c={size(8)},multiplier={rng.randint(1, 2)},layout={image_layout}",
        "conv2d_transpose": f"n=1,h=4,w=3,r=3,s=4,stride={rng.randint(1, 2)},pad=1,{channels},"
        f"groups={groups},layout={image_layout}",
        "capsule_conv2d": f"{window('hw', 'rs')},c={size(16)},k={size(8)},capsules={rng.randint(1, 4)}",
        "batched_conv2d": f"{window('hw', 'rs')},{channels}",
        "mean": f"m={size(70)},k={size(300)}",
        "variance": f"m={size(70)},k={size(300)}",
        "scan": f"m={size(40)},k={size(90)}",
    }
    return f"{kind}:{keys[kind]}"


KINDS = [
    "dense",
    "batch_matmul",
    "gemv",
    "grouped_dense",
    "einsum",
    "conv1d",
    "conv2d",
    "conv3d",
    "depthwise_conv2d",
    "conv2d_transpose",
    "capsule_conv2d",
    "batched_conv2d",
    "mean",
    "variance",
    "scan",
]
FLOATS = ["fp16", "fp16", "fp16", "bf16", "tf32", "fp64", "fp8"]


def random_plan(seed):
    rng = random.Random(seed)
    kind = KINDS[seed % len(KINDS)]
    dtype = rng.choice(FLOATS if kind in ("mean", "variance") else [*FLOATS, "int8", "int4", "bin1"])
    epilogues = ["bias+relu", "scale+residual", *(["bias+gelu", "silu"] if dtype in FLOATS else [])]
    workload = random_workload(rng, kind) + rng.choice(["", f",epilogue={rng.choice(epilogues)}"])
    device = rng.choice([H100, TWO_SMS] + [MODELS["a100"]] * (dtype != "fp8"))
    return quick_plan(generator_for(workload, dtype, device), rng)


@pytest.mark.parametrize("seed", range(150))
def test_random_kernel_is_right(seed):
    plan = random_plan(seed)
    assert verify(plan, seed) is None, f"{plan.operator.name} {plan.operator.dtype} {plan.schedule}"
    if nvrtc_available():
        assert compile_source(generate(plan).source, plan.device.arch).cubin


EDGES = [
    ("dense:m=1,n=1,k=1", "fp16"),  # below one tile
    ("dense:m=3,n=2,k=5", "int8"),
    ("conv2d:n=1,c=1,h=1,w=1,k=1,r=1,s=1", "fp16"),
    ("dense:m=5,n=1031,k=257,epilogue=bias", "bf16"),  # ragged and misaligned
    ("batch_matmul:b=66000,m=4,n=8,k=8", "fp16"),  # more blocks than a grid's y and z allow
    ("dense:m=49152,n=49200,k=16", "fp16"),  # offsets past 2^31 elements
]


@pytest.mark.parametrize(("workload", "dtype"), EDGES)
@pytest.mark.parametrize("family", ["wgmma", "wmma"])
def test_edges_of_the_range(workload, dtype, family):
    intrinsic = f"{family}_{dtype}_{'int32' if dtype == 'int8' else 'fp32'}"
    generator = generator_for(workload, dtype, intrinsic=intrinsic, persistent=0)
    assert verify(quick_plan(generator, random.Random(0))) is None


def test_a_persistent_block_with_thousands_of_tiles_is_verified_from_its_first_few():
    plan = plainest_plan("dense:m=40000,n=40000,k=16", shape="64x64x16", persistent=1, stages=16)
    assert plan.tiles > 1000 * plan.blocks // 2
    assert verify(plan) is None


def test_offsets_are_widened_only_when_they_pass_32_bits():
    def is_widened(rows):
        plan = plainest_plan(f"dense:m={rows},n=49200,k=16", shape="64x64x16", store="direct")
        source = generate(plan).source
        return "(int64_t)" in source[source.index('extern "C"') :]

    assert is_widened(49152)
    assert not is_widened(512)
