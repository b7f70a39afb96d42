import itertools
import random

import pytest

import amos_py as amos
from amos_py.commands._sampling import spread_samples
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import parse_workload
from amos_py.space import Failure, ParamGenerator, Rule, Space
from amos_py.tensorization_phases import CUDAScheduleGenerator

DENSE = "dense:m=16,n=24,k=32"
CONV = "conv2d:n=2,c=16,h=6,w=6,k=64,r=3,s=3,pad=1"


def test_enough_samples_cover_every_dag_and_mapping(gpu):
    summary = amos.check(CONV, samples=80, progress=False)
    assert (summary["checked"], summary["wrong"], summary["ran_on"]) == (80, 0, "gpu")
    assert set(summary["coverage"]["mapping"]) == {mapping["name"] for mapping in amos.mappings(CONV)}
    assert {dag.partition("_")[0] for dag in summary["coverage"]["dag"]} == {"wmma", "mma", "wgmma"}
    assert len(summary["coverage"]) > 3  # the plan's parts too


def test_samples_are_distinct_and_reach_every_shape():
    space = CUDAScheduleGenerator(parse_workload("dense:m=256,n=256,k=64"), MODELS["h100"]).space
    shapes = space.knob("shape").choices
    configs = list(itertools.islice(spread_samples(space, random.Random(0)), 2 * len(shapes) + 6))
    assert len(set(configs)) == 2 * len(shapes) + 6
    possible = {shape for shape in shapes if space.sample(random.Random(0), {"shape": shape})}
    assert {space.schedule(config)["shape"] for config in configs} == possible


def test_a_failure_is_listed_with_a_schedule_that_repeats_it(gpu):
    gpu.trial_failure = lambda number: Failure.COMPILE_ERROR if number == 3 else None
    summary = amos.check(DENSE, samples=5, progress=False)
    (failure,) = summary["failures"]
    assert (summary["checked"], summary["wrong"], failure["reason"]) == (5, 1, "planted compile-error")
    assert amos.check(DENSE, fix=failure["schedule"], progress=False)["checked"] == 1
    assert gpu.submitted[-1] == gpu.submitted[2]


def test_a_suite_skips_what_the_instruction_cannot_do(gpu, tmp_path):
    suite = tmp_path / "suite.csv"
    suite.write_text(f'group,workload,dtype\na,"{DENSE}",fp64\na,"{DENSE}",int8\nb,"{CONV}",fp16\n')
    summary = amos.check(suite, samples=3, intrinsic="wgmma", progress=False)
    assert (summary["checked"], [case["dtype"] for case in summary["skipped"]]) == (6, ["fp64"])
    with pytest.raises(amos.InputError):
        amos.check(suite, intrinsic="no-such-thing", progress=False)


@pytest.mark.parametrize(
    ("dtype", "output_error", "wrong"), [("fp16", 0, 0), ("fp16", 0.5, 2), ("int8", 1, 2)]
)
def test_the_emulator_is_compared_with_the_gpu(gpu, dtype, output_error, wrong):
    gpu.jobs, gpu.output_error = 1, output_error
    summary = amos.check(DENSE, dtype=dtype, samples=3, emulate=2, jobs=1, progress=False)
    assert (summary["checked"], summary["emulated"], summary["wrong"]) == (3, 2, wrong), summary["failures"]
    assert all("elements differ" in failure["reason"] for failure in summary["failures"])


def test_on_a_model_device_the_emulator_checks_in_workers():
    summary = amos.check(DENSE, device="model:a100", samples=3, jobs=2, progress=False)
    assert (summary["checked"], summary["failures"], summary["ran_on"]) == (3, [], "emulator")


def test_sampling_gives_up_covering_mappings_that_are_dear_to_rule_out(monkeypatch):
    monkeypatch.setattr("amos_py.commands._sampling._REJECTIONS_BEFORE_ANY_WILL_DO", 1000)
    sizes = {"intrinsic": 1, "shape": 1, "mapping": 400, "tile": 100}
    knobs = [ParamGenerator(name, list(range(size))) for name, size in sizes.items()]
    rule = Rule("one mapping fits", ("mapping", "tile"), lambda mapping, tile: mapping == 7)
    space, required = Space(knobs, [], [rule]), set()
    sample = space.sample
    space.sample = lambda rng, pinned: required.add(pinned.get("mapping")) or sample(rng, pinned)
    assert len(set(itertools.islice(spread_samples(space, random.Random(0)), 20))) == 20
    assert len(required) < 20  # Each costs a hundred rejections.
