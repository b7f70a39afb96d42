"""The CUDA, the launches and the predicted figures of kernels that together use every part.

After a change that is meant to alter them, run this file with `--refresh-golden`, and read the diff.
"""

from dataclasses import asdict
from pathlib import Path

import pytest
from plans import H100, TWO_SMS, plainest_plan
from test_parts import CASES, DENSE, MMA, WMMA

from amos_py.hw_abstraction._devices import MODELS
from amos_py.tensorization_phases.cuda._demand import DEMAND_NAMES, demand_of

FOLDER = Path(__file__).parent / "golden"
OF_THE_PARTS = [
    "tma",
    "tma into mma",
    "strided im2col",
    "halo",
    "cp.async into wgmma",
    "gather",
    "one stage",
    "packed for TMA",
    "split across warps",
    "split across a cluster",
    "split through scratch",
    "direct store",
    "transposed TMA store",
    "persistent",
    "ragged band",
    "kept beside a multicast",
    "kept and gathered",
    "phases with uneven taps",
    "multicast both ways",
    "a patch of a reversed window",
    "crews in turn",
    "a shared last wave",
]
KERNELS = {name: (CASES[name][0], CASES[name][1]) for name in OF_THE_PARTS} | {
    "through registers on a T4": (DENSE, {**MMA, "shape": "16x8x8", "device": MODELS["t4"]}),
    "fp16 sums": (DENSE, {**WMMA, "intrinsic": "wmma_fp16_fp16", "accumulate": "fp16"}),
    "fp64": (DENSE, {"dtype": "fp64", "intrinsic": "mma_fp64_fp64", "store": "direct"}),
    "tf32": (DENSE, {"dtype": "tf32", "intrinsic": "wgmma_tf32_fp32", "store": "tma"}),
    "int8 into mma by threads": (DENSE, {"dtype": "int8", "intrinsic": "mma_int8_int32", "producers": 4}),
    "an earlier sum": ("variance:m=64,k=96", {"intrinsic": "mma_fp16_fp32"}),
}


def plan_of(name):
    workload, knobs = KERNELS[name]
    return plainest_plan(workload, **{"device": TWO_SMS if knobs.get("persistent") else H100, **knobs})


def comment(title, fields):
    """Fields at zero are left out, and floats keep the digits that every machine agrees on."""
    shown = (
        f"{key}={value:.6g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in fields.items()
        if value
    )
    return f"// {title}: {' '.join(shown)}\n"


def golden_text(plan):
    program = plan.build()
    lines = [f"// {plan.operator.name} on {plan.device.name}\n", comment("schedule", plan.schedule._asdict())]
    lines += [comment("scratch", asdict(scratch)) for scratch in program.scratch]
    for launch in program.launches:
        names = [each if isinstance(each, str) else f"{each.buffer}_map" for each in launch.arguments]
        lines.append(comment("launch", asdict(launch) | {"arguments": ",".join(names)}))
        lines += [comment("map", asdict(each)) for each in launch.arguments if not isinstance(each, str)]
    lines.append(comment("demand", dict(zip(DEMAND_NAMES, map(float, demand_of(plan)), strict=True))))
    lines.append(comment("estimate", asdict(plan.estimate())))
    return "".join(lines) + "\n" + program.source


def path_of(name):
    return FOLDER / f"{name.lower().replace(' ', '_').replace('.', '_')}.cu"


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_is_unchanged(name, request):
    text = golden_text(plan_of(name))
    if request.config.getoption("--refresh-golden"):
        path_of(name).write_text(text)
    assert text == path_of(name).read_text()


def test_the_kernels_use_every_part_and_no_file_is_left_over():
    used = {choice for name in KERNELS for choice in plan_of(name).parts().values()}
    loaders = {"tma", "im2col", "halo", "cp.async-16", "vector", "gather"}
    others = {
        "cooperative",
        "specialised",
        "persistent",
        "warps",
        "cluster",
        "scratch",
        "merged",
        "split",
        "box",
    }
    assert loaders | others | {"staged", "direct", "tma-transposed", "a", "b", "ab", "ab2"} <= used
    assert set(FOLDER.iterdir()) == set(map(path_of, KERNELS))
