"""The quantised workloads of the stress run."""

import json
import random
import shlex

import pytest
from _own_formats import FORMATS
from _random_quantised import draw_quantised_case
from _random_workloads import OTHER_8_BIT_DTYPES, SMALL_STYLES
from plans import generator_for, quick_plan

from amos_py.runtime._compiler import compile_source, nvrtc_available
from amos_py.runtime._emulator import verify
from amos_py.space._trial import Failure
from amos_py.tasks import Workload


def test_the_cases_reach_each_kind_and_type():
    cases = [draw_quantised_case(number, SMALL_STYLES) for number in range(5 * len(FORMATS) + 5)]
    of_the_library = {
        "weights=int4",
        "weights=int8",
        "weights=fp8",
        "scaling=row",
        "scaling=block",
        "requantise",
    }
    assert {case.kind for case in cases} == {*of_the_library, *FORMATS, "plain"}
    assert {case.dtype for case in cases if case.kind == "plain"} == set(OTHER_8_BIT_DTYPES)
    assert {case.frozen for case in cases if case.kind == "weights=int4"} == {False, True}


@pytest.mark.parametrize("number", range(20))
def test_a_random_kernel_is_right(number):
    case = draw_quantised_case(number, SMALL_STYLES)
    operator = Workload(*case.arguments, frozen=case.frozen).operator()
    plan = quick_plan(
        case.narrowed(lambda fix: generator_for(operator, **as_lists(fix))), random.Random(number)
    )
    assert verify(plan, number) is None, case.command("model:h100", {})
    if nvrtc_available():
        assert compile_source(plan.build().source, plan.device.arch).cubin


def as_lists(fix):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in fix.items()}


def test_a_failure_of_a_users_format_comes_with_the_command_that_repeats_it(gpu, run_script, amos, tmp_path):
    gpu.trial_failure = lambda number: Failure.WRONG_RESULT if number == 1 else None
    flags = ["--cases", 1, "--samples", 1, "--first", 1, "--shards", 1, "--jobs", gpu.jobs]
    with pytest.raises(SystemExit, match="1"):
        run_script("stress", "--quantised", "--small", *flags)
    (failure,) = json.loads((tmp_path / "stress.json").read_text())["failures"]
    assert "--load" in failure["command"]
    amos(*shlex.split(failure["command"])[1:])
    assert gpu.submitted[1:] == gpu.submitted[:1]
