"""Comparisons in which every strategy knows the same: one extractor, one model, or hidden constraints."""

import json
import lzma
import random

import pytest

from amos_py.evaluators import choose_evaluator
from amos_py.recorded import load_space
from amos_py.report._caveats import strategy_caveats
from amos_py.studies import HiddenArena, LiveArena
from amos_py.tasks import Narrowing, Workload

QUICK = ("--trials", 24, "--batch", 12, "--seeds", 1, "--jobs", 1, "--json")
LIVE = ("--workload", "dense:m=512,n=512,k=512", "--device", "model:h100")
COUNTING = """
from pathlib import Path
from amos_py.feature_timing import FeatureExtractor
from amos_py.search import CostModel

class Width(FeatureExtractor):
    def extract(self, configs):
        return [[1.0, 2.0, 3.0] for _ in configs]

class Noting(CostModel):
    def fit(self, features, log_priors, log_latencies):
        with Path(__file__).with_suffix(".log").open("a") as log:
            print(features.shape[1], file=log)

    def predict(self, features, log_priors):
        return log_priors
"""


def test_every_strategy_that_learns_gets_the_features_and_the_model(amos, tmp_path):
    (tmp_path / "mine.py").write_text(COUNTING)
    given = ("--features", f"{tmp_path}/mine.py:Width", "--cost-model", f"{tmp_path}/mine.py:Noting")
    for learner in ("auto", "heron+population=8", "bayesian"):
        comparison = amos(
            "compare",
            "--spaces",
            "dense-wmma",
            "--strategies",
            f"{learner},random",
            *given,
            *QUICK,
            "--trials",
            36,
        )
        assert [row["strategy"] for row in comparison["results"]] == [learner, "random"]
        assert set((tmp_path / "mine.log").read_text().split()) == {"3"}
        (tmp_path / "mine.log").unlink()


def test_several_extractors_take_turns_and_are_named(amos):
    flags = ("--spaces", "dense-wmma", "--prior", "none", "--features", "analytic,knobs")
    runs = amos("compare", *flags, "--strategies", "auto,random", *QUICK)["runs"]
    assert [run["strategy"] for run in runs] == ["auto (analytic)", "auto (knobs)", "random"]
    assert runs[0]["rank_correlation"] != runs[1]["rank_correlation"]
    assert "learns a model" in amos("compare", *flags, "--strategies", "random", status=2).err


def test_the_file_holds_each_schedule_tried_and_may_be_compressed(amos, tmp_path):
    path, recorded = tmp_path / "a.json.xz", load_space("dense-wmma")
    printed = amos(
        "compare", "--spaces", "dense-wmma", "--strategies", "genetic,random", "--out", path, *QUICK
    )
    stored = json.loads(lzma.decompress(path.read_bytes()))
    schedules = stored["spaces"][0]["schedules"]
    assert schedules["knobs"] == [knob.name for knob in recorded.knobs]
    assert schedules["latencies_us"] == [recorded.settled_us[tuple(each)] for each in schedules["values"]]
    for run in stored["runs"]:
        trial, share = run["by_trial"][-1]
        best_us = schedules["latencies_us"][run["tried"][trial - 1]]
        assert len(set(run["tried"])) == 24
        assert share == pytest.approx(stored["spaces"][0]["best_us"] / best_us, abs=1e-4)
    assert "tried" not in printed["runs"][0]
    amos("report", path, "--out", tmp_path / "a.html")
    path.write_bytes(path.read_bytes()[:-20])
    assert "cut short" in amos("report", path, "--out", tmp_path / "a.html", status=2).err


def test_a_point_that_breaks_a_hidden_limit_costs_a_trial_and_nothing_betrays_it():
    open_arena = LiveArena(Workload(LIVE[1]), Narrowing(), choose_evaluator("model:h100"))
    arena, true_space = HiddenArena(open_arena, "limits"), open_arena.new_generator().space
    generator, rng = arena.new_generator(), random.Random(0)
    configs = [generator.space.sample(rng) for _ in range(60)]
    are_valid = [true_space.config(true_space.schedule(config)) is not None for config in configs]
    assert 0 < sum(are_valid) < len(configs)
    assert [outcome.failure is None for outcome in arena.try_all(configs)] == are_valid
    assert generator.feature_table(configs).shape == (60, 1 + len(true_space.knobs))


@pytest.mark.parametrize(("hidden", "least_invalid"), [("limits", 0.5), ("all", 1)])
def test_strategies_run_under_hidden_constraints(amos, hidden, least_invalid):
    strategies = "random,auto,heron+population=8,bayesian,bayesian+classifier=false,gta,genetic"
    comparison = amos("compare", *LIVE, "--hide", hidden, "--strategies", strategies, *QUICK)
    assert {row["prior"] for row in comparison["results"]} == {"none"}
    assert comparison["results"][0]["invalid_share"] >= least_invalid


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((*LIVE, "--hide", "some"), "choose limits or all"),
        ((*LIVE, "--hide", "all", "--prior", "analytic"), "would betray"),
        ((*LIVE, "--hide", "limits", "--features", "analytic"), "only features are the knobs"),
        (("--spaces", "dense-wmma", "--hide", "all"), "holds only some"),
    ],
)
def test_what_hiding_cannot_serve_is_refused(amos, flags, cause):
    assert cause in amos("compare", *flags, "--strategies", "auto", "--jobs", 1, status=2).err


def test_the_hand_picked_defaults_can_be_denied(amos, tmp_path):
    strategies = ("--strategies", "auto,auto+defaults=false", "--prior", "none", "--out", tmp_path / "a.json")
    amos("compare", *LIVE, *strategies, *QUICK, "--trials", 48, "--batch", 48)
    stored = json.loads((tmp_path / "a.json").read_text())
    schedules = stored["spaces"][0]["schedules"]
    at = schedules["knobs"].index("split_k")
    leaning, even = (
        sum(schedules["values"][each][at] == 1 for each in run["tried"]) for run in stored["runs"]
    )
    assert leaning > 36 and even < 28


def test_a_report_names_the_priors_that_remain_and_says_whose_amos_it_is():
    def caveats(prior, *labels):
        return " ".join(strategy_caveats({"prior": prior, "strategy": label} for label in labels))

    assert not caveats("analytic", "auto", "pomo", "amos+release=true")
    assert not caveats("none", "heron", "pomo+policy=untrained", "auto+defaults=false", "amos+release=true")
    assert "not the published AMOS" in caveats("analytic", "amos (knobs)")
    remaining = caveats("none", "pomo-heron+steps=2", "auto", "heron")
    assert "trained beforehand (pomo-heron+steps=2)" in remaining and "default values (auto)" in remaining
