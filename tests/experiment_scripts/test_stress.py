"""The scripts that stress a GPU, on stand-ins for the card and for compute-sanitizer."""

import json
import shlex
import sys
from collections import Counter
from functools import partial

import pytest
from _sanitizer import Sample
from plans import plainest_plan

from amos_py.hw_abstraction._devices import MODELS
from amos_py.ir._types import ACCUMULATORS, OUTPUT_TYPES
from amos_py.operators._epilogue import EPILOGUE_STEPS
from amos_py.operators._library import DEFINITIONS
from amos_py.operators._workload import read_workload
from amos_py.runtime._cuda import _discovery
from amos_py.space._trial import Failure
from experiments._random_workloads import (
    CHAINS,
    LARGE_STYLES,
    OPERATORS,
    OTHER_8_BIT_DTYPES,
    SMALL_STYLES,
    draw_case,
)


def test_the_drawn_workloads_reach_every_operator_layout_epilogue_and_type():
    draw = partial(draw_case, styles=SMALL_STYLES + LARGE_STYLES, operators=OPERATORS + CHAINS)
    cases = list(map(draw, range(500)))
    workloads = [read_workload(case.workload) for case in cases]
    layouts = {
        (name, layout)
        for name, definition in DEFINITIONS.items()
        for layout in next((key.words for key in definition.keys if key.name == "layout"), [None])
    }
    assert {(each.kind, each.keys.get("layout")) for each in workloads} == layouts
    assert {step for each in workloads for step in each.epilogue} == set(EPILOGUE_STEPS) - {"requantise"}
    types = {(dtype, accumulator) for dtype, allowed in ACCUMULATORS.items() for accumulator in allowed}
    elsewhere = {(dtype, ACCUMULATORS[dtype][0]) for dtype in ("fp32", *OTHER_8_BIT_DTYPES)}
    assert {(case.dtype, case.accumulate) for case in cases} == types - elsewhere
    assert {case.out_dtype for case in cases} == set(OUTPUT_TYPES)
    assert cases[77] == draw(77)


def test_stress_counts_its_cases_and_gives_the_command_that_repeats_a_failure(
    gpu, run_script, amos, tmp_path
):
    gpu.trial_failure = lambda number: Failure.WRONG_RESULT if number == 1 else None
    with pytest.raises(SystemExit, match="1"):
        run_script("stress", "--cases", 6, "--samples", 2, "--shards", 1, "--jobs", gpu.jobs, "--small")
    results = json.loads((tmp_path / "stress.json").read_text())
    assert (results["checked"], results["wrong"], results["complete"]) == (6, 1, True)
    assert results["coverage"]["operator"] == {"dense": 2, "batch_matmul": 2, "gemv": 2}
    amos(*shlex.split(results["failures"][0]["command"])[1:])
    assert gpu.submitted[6:] == gpu.submitted[:1]


def test_a_kernel_of_strips_belongs_to_a_pass_of_the_sanitizer():
    plan = plainest_plan("depthwise_conv2d:n=1,c=32,h=8,w=8,r=3,s=3", intrinsic="fma_fp16_fp32")
    assert Sample((plan.build(), b""), plan.parts(), {}).pipeline == "cooperative"


def test_stress_fails_when_it_could_check_nothing(run_script, tmp_path):
    with pytest.raises(SystemExit, match="1"):
        run_script("stress", "--device", "model:no-such-card", "--shards", 1)
    results = json.loads((tmp_path / "stress.json").read_text())
    assert (results["checked"], results["complete"]) == (0, False)
    assert "unknown device" in results["unchecked"][0]["reason"]


STAND_IN = """
import sys
from pathlib import Path
from _launch_programs import read_batch

*names, control = (program.launches[-1].kernel for program, _ in read_batch(Path(sys.argv[-3])))
lines = ["COMPUTE-SANITIZER"]
for name in [*names, control]:
    print(name, "finished")
    if name == control and MOOD != "blind" or name.startswith("case1_") and MOOD == "finds":
        lines += ["Invalid __global__ read of size 4 bytes", f"    at {name}+0x70", ""]
lines += ["Error: Device not supported"] * (MOOD == "complains")
lines += ["ERROR SUMMARY: 1 error"] * (MOOD != "dies")
Path(sys.argv[sys.argv.index("--log-file") + 1]).write_text("".join(f"========= {line}\\n" for line in lines))
"""


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("mood", "clean", "flagged", "doubt"),
    [
        ("content", 2, [], ""),
        ("finds", 1, [1], ""),
        ("blind", 0, [], "did not flag the control"),
        ("dies", 0, [], "did not reach its summary"),
        ("complains", 0, [], "Device not supported"),
    ],
)
def test_a_kernel_is_clean_only_if_the_sanitizer_ran(
    run_script, tmp_path, monkeypatch, mood, clean, flagged, doubt
):
    monkeypatch.setattr(_discovery, "find_gpu", lambda index: MODELS["h100"])
    sanitizer = tmp_path / "sanitizer"
    sanitizer.write_text(f"#!{sys.executable}\nMOOD = {mood!r}{STAND_IN}")
    sanitizer.chmod(0o755)
    flags = ["--kernels", 2, "--jobs", 1, "--shards", 1, "--passes", "memcheck", "--sanitizer", sanitizer]
    if mood == "content":
        run_script("sanitize", *flags)
    else:
        with pytest.raises(SystemExit, match="1"):
            run_script("sanitize", *flags)
    found = json.loads((tmp_path / "sanitize.json").read_text())["passes"]["memcheck"]
    assert (found["clean"], [each["number"] for each in found["flagged"]]) == (clean, flagged)
    assert Counter(found["coverage"].get("dag")).total() == clean
    assert doubt in "".join(found["doubts"]) and len(found["doubts"]) == bool(doubt)
