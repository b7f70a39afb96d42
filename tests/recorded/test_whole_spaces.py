"""Whole spaces: their file, their surrogate, and recording one."""

import copy
import json
import lzma
import math
import random
import statistics
from dataclasses import replace

import pytest
from scipy.stats import spearmanr
from tuning_fixtures import gpu, small_space  # noqa: F401

import amos_py
from amos_py import InputError
from amos_py.evaluators._surrogate._accuracy import accuracy
from amos_py.evaluators._surrogate._model import Surrogate, todays_space
from amos_py.recorded._file import load_space
from amos_py.recorded._whole import Observation, WholeSpace, load_whole_space, save_whole_space
from amos_py.space._trial import Failure

NOISE = 0.02


@pytest.fixture(scope="module")
def recorded():
    return load_space("dense-wmma")


@pytest.fixture(scope="module")
def whole(recorded):
    """It holds 400 of a card's real latencies, so the sub-space's other points can test the surrogate."""
    rng = random.Random(0)
    points = {}
    for config in rng.sample(list(recorded.settled_us), 400):
        us = recorded.settled_us[config]
        repeated_us = us * math.exp(rng.gauss(0, NOISE * math.sqrt(2)))
        points[config] = Observation(us, None, "", 0.25, 0.01, round=0, repeated_us=repeated_us)
    points[config] = Observation(None, Failure.TIMEOUT, "planted", 0.5, 9.0, round=0)
    return WholeSpace("mine", recorded.origin, recorded.knobs, points, jobs=4)


@pytest.fixture(scope="module")
def surrogate(whole):
    return Surrogate(todays_space(whole))


@pytest.fixture
def path(whole, tmp_path):
    save_whole_space(whole, tmp_path / "mine.json.xz")
    return tmp_path / "mine.json.xz"


@pytest.fixture(scope="module")
def unseen(recorded, whole):
    return [config for config in recorded.settled_us if config not in whole.points][::4]


def test_the_surrogate_ranks_unseen_points_better_than_the_analytic_model(recorded, surrogate, unseen):
    def correlation(latencies_us):
        return spearmanr(latencies_us, [recorded.settled_us[config] for config in unseen]).statistic

    analytic = correlation([recorded.points[config].predicted_us for config in unseen])
    assert correlation(surrogate.settled_us(unseen)) > max(0.95, analytic)
    assert min(surrogate.settled_us(unseen)) >= surrogate.best_us


def test_trials_have_the_measured_noise_and_failures_and_repeat_themselves(whole, surrogate, unseen):
    trials = surrogate.trials(unseen)
    errors = [
        math.log(each.latency_us / us) for each, us in zip(trials, surrogate.settled_us(unseen), strict=True)
    ]
    assert statistics.stdev(errors) == pytest.approx(NOISE, rel=0.2)
    assert [surrogate.trials([config])[0] for config in unseen[:20]] == trials[:20]
    (failed,) = [each for each in surrogate.trials(list(whole.points)) if each.failure]
    assert (failed.failure, failed.latency_us, failed.run_seconds) == (Failure.TIMEOUT, None, 9.0)


def test_accuracy_is_judged_on_points_that_the_fit_has_not_seen(whole):
    assert accuracy(todays_space(whole))["rank_correlation"] > 0.9
    # Noise can be learned by heart, but not predicted.
    rng = random.Random(1)
    noise = {
        config: Observation(rng.uniform(5, 50), None, "", 0, 0, round=at // 200, expected_us=at + 1.0)
        for at, config in enumerate(whole.points)
    }
    figures = accuracy(todays_space(replace(whole, points=noise)))
    assert abs(figures["rank_correlation"]) < 0.3
    last_finds = list(noise.values())[200:210]
    largest = max(point.expected_us / point.latency_us - 1 for point in last_finds)
    assert figures["best_finds_largest_error"] == pytest.approx(largest, abs=1e-3)


def test_a_later_knob_is_pinned_and_a_later_choice_is_left_out():
    sample = load_space("sample-dense-odd")
    later = {"phases": 0, "keep": "none"}
    kept = [at for at, knob in enumerate(sample.knobs) if knob.name not in later]
    knobs = [sample.knobs[at] for at in kept]
    knobs = [type(knob)("unroll", (1, 2)) if knob.name == "unroll" else knob for knob in knobs]
    points = {
        tuple(config[at] for at in kept): Observation(us, None, "", 0, 0, round=0)
        for config, us in sample.settled_us.items()
        if (schedule := sample.space.schedule(config)).items() >= later.items() and schedule["unroll"] < 4
    }
    space = todays_space(WholeSpace("old", replace(sample.origin, generator_version=1), knobs, points, 1))
    choices = {knob.name: knob.choices for knob in space.generator.space.knobs}
    assert (choices["keep"], choices["unroll"], len(space.points)) == (("none",), (1, 2), len(points))
    with pytest.raises(InputError, match="no longer makes the schedules"):
        todays_space(replace(space.whole, origin=replace(sample.origin, generator_version=0)))


@pytest.mark.parametrize(
    ("name", "total_us"), [("whole-conv-few-channels", 7382.6), ("whole-conv-grouped", 6430.6)]
)
def test_a_shipped_space_keeps_the_draws_and_the_prior_of_its_day(name, total_us):
    generator, rng = copy.copy(todays_space(load_whole_space(name)).generator), random.Random(0)
    drawn = [generator.space.sample(rng) for _ in range(20)]
    assert sum(map(generator.predict_us, drawn)) == pytest.approx(total_us, abs=0.1)
    assert generator.feature_table(drawn).shape == (20, 60)


def test_tuning_on_a_surrogate_is_labelled_and_builds_no_kernel(amos, whole, path):
    flags = (whole.origin.workload, "--device", f"surrogate:{path}", "--strategy", "random", "--trials", 8)
    (task,) = amos("tune", *flags, "--json")["tasks"]
    assert (task["latency_source"], task["best"]["verified"]) == ("surrogate", False)
    assert " us surrogate" in amos("tune", *flags).out
    assert "builds no kernel" in amos("export", *flags[:3], status=2).err
    assert "was measured without" in amos("tune", *flags, "--fix", "split_k=128,1", status=2).err
    assert "has no knob 'crews'" in amos("tune", *flags, "--fix", "crews=2", status=2).err
    with pytest.raises(InputError, match="holds only"):
        amos_py.tune("dense:m=16,n=16,k=16", device=f"surrogate:{path}")


def test_a_comparison_on_a_surrogate_is_the_same_in_workers(amos, path):
    flags = ("--spaces", path, "--strategies", "random,genetic", "--trials", 32, "--seeds", 2, "--json")
    here, in_workers = (amos("compare", *flags, "--jobs", jobs) for jobs in (1, 2))
    assert [run["by_trial"] for run in here["runs"]] == [run["by_trial"] for run in in_workers["runs"]]
    assert {row["latency_source"] for row in here["results"]} == {"surrogate"}
    assert all(0.5 < row["median_share_of_best"] <= 1 for row in here["results"])
    assert not here["notes"]


def test_each_kind_of_space_is_refused_where_the_other_is_due(amos, whole, path):
    assert (
        "surrogate:SPACE" in amos("tune", whole.origin.workload, "--device", f"replay:{path}", status=2).err
    )
    assert "replay:SPACE" in amos("tune", whole.origin.workload, "--device", "surrogate:conv", status=2).err


@pytest.mark.parametrize(
    ("column", "value"),
    [("latency_us", -1), ("latency_us", "fast"), ("round", 0.5), ("expected_us", 0), ("run_seconds", None)],
)
def test_a_damaged_file_is_refused(path, column, value):
    stored = json.loads(lzma.decompress(path.read_bytes()))
    stored["trials"][column][0] = value
    path.write_bytes(lzma.compress(json.dumps(stored).encode()))
    with pytest.raises(InputError, match="is damaged"):
        load_whole_space(path)


def test_recording_goes_in_rounds_resumes_and_ends_with_the_space(amos, gpu, small_space, tmp_path):  # noqa: F811
    path = tmp_path / "small.json.xz"

    def record(count, **keywords):
        return amos("record", *small_space.flags, "--whole", count, "--out", path, "--json", **keywords)

    (summary,) = record(40)["spaces"]
    first = load_whole_space(path)
    assert (summary["points"], summary["complete"]) == (40, True)
    assert summary["surrogate"]["best_finds_largest_error"] > 0
    assert sorted(point.round for point in first.points.values()) == [0] * 16 + [1] * 16 + [2] * 8
    assert all((point.expected_us is None) == (point.round == 0) for point in first.points.values())
    assert first.noise == pytest.approx(0.0104, rel=0.1)  # The stand-in repeats a trial 1% slower.

    submitted = len(gpu.submitted)
    assert record(40)["spaces"][0]["new_points"] == len(gpu.submitted) - submitted == 0

    everything = set(small_space.generator().space.solutions())
    (summary,) = record(1000)["spaces"]
    assert (summary["new_points"], summary["complete"]) == (len(everything) - 40, True)
    assert load_whole_space(path).points.keys() == everything

    assert (
        "differs in its seed"
        in amos("record", *small_space.flags, "--whole", 9, "--seed", 1, "--out", path, status=2).err
    )
    assert "is a whole space" in amos("record", *small_space.flags, "--out", path, status=2).err
    assert (
        "drop one" in amos("record", *small_space.flags, "--whole", 9, "--sample", 9, "--count", status=2).err
    )
