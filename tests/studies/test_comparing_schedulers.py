import json
import lzma
import math
import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from amos_py.cli import main
from amos_py.commands._space_list import read_space_list
from amos_py.recorded import load_whole_space, save_whole_space
from amos_py.studies import SurrogateArena
from amos_py.studies._comparison._network_run import score_network
from amos_py.studies._comparison._networks import network_score, sum_up
from amos_py.studies._simulation import TimedTrial

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
WORKLOADS = ["dense:m=64,n=64,k=256", "dense:m=128,n=64,k=256", "dense:m=64,n=128,k=256"]
COUNTS = [1, 20, 2]


@pytest.fixture
def network(tmp_path):
    path = tmp_path / "net.csv"
    rows = (f'"{workload}",{count}\n' for workload, count in zip(WORKLOADS, COUNTS, strict=True))
    path.write_text("workload,count\n" + "".join(rows))
    return path


def test_a_network_is_scored_by_its_weighted_best_so_far():
    settled_us = [{"a": 10.0, "b": 4.0}, {"c": 1.0, "d": 2.0}]

    def run(system, *tried):
        steps = [TimedTrial(layer, config, None, 2.0 * at) for at, (layer, config) in enumerate(tried, 1)]
        return {"system": system, "seed": 0} | score_network(steps, [1, 3], settled_us)

    runs = [
        run("round-robin", (0, "a"), (1, "failed"), (1, "d"), (0, "b")),
        run("quick", (0, "b"), (1, "c"), (1, "d"), (0, "a")),
        run("slow", (0, "a"), (1, "d"), (1, "c"), (0, "failed")),
    ]
    assert runs[0]["by_trial"] == [[3, 16], [4, 10]]
    keys = ("median_final_us", "median_trials_to_goal", "median_seconds_to_goal")
    assert [[sum_up(name, runs)[key] for key in keys] for name in ("quick", "slow")] == [
        [7, 2, 4],
        [13, None, None],
    ]


def test_a_score_is_the_lead_over_random_as_a_share_of_what_random_left():
    finals_us = {"Random": [20, 20], "best": [10, 10], "half": [12.5, 100 / 7]}
    runs = [
        {"system": system, "seed": seed, "by_trial": [[1, us]]}
        for system, each in finals_us.items()
        for seed, us in enumerate(each)
    ]
    network = {"best_us": 10, "runs": runs}
    assert network_score(network, "best") == (1, 0)
    # The leads are 0.3 and 0.2, and Student's factor for two seeds is 12.706.
    assert network_score(network, "half") == pytest.approx((0.5, 12.706 * 0.05 / 0.5), rel=1e-3)
    assert network_score(network, "Random") is network_score(network | {"runs": runs[2:]}, "best") is None


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    return runpy.run_path(str(EXPERIMENTS / "compare_schedulers.py"))


@pytest.fixture
def compare(script, tmp_path, monkeypatch):
    def run(*flags):
        usual = ["--seeds=1", "--jobs=1", "--out", tmp_path]
        monkeypatch.setattr(sys, "argv", ["compare_schedulers", *map(str, [*usual, *flags])])
        script["main"]()
        return json.loads(lzma.decompress((tmp_path / "compare_schedulers.json.xz").read_bytes()))

    return run


def test_the_experiment_replays_a_network_and_names_one_that_it_lacks(
    compare, network, small_space, tmp_path
):
    (tmp_path / "spaces").mkdir()
    for at, workload in enumerate(WORKLOADS):
        out = f"--out={tmp_path}/spaces/{at}.json.xz"
        assert main(["record", workload, *small_space.flags[1:], "--device=model:h100", out]) == 0
    systems = ["--systems", "AMOS", "GTA", "Bayesian", "FamilySeer"]
    study = compare(
        "--networks", network, "bert-base", "--spaces", tmp_path / "spaces", "--trials=11", *systems
    )
    (result,) = study["networks"]
    assert [layer["count"] for layer in result["layers"]] == COUNTS
    assert len(result["runs"]) == 5 and all(run["trials"] == 33 for run in result["runs"])
    assert all(result["best_us"] <= row["median_final_us"] < math.inf for row in result["results"])
    page = (tmp_path / "compare_schedulers.html").read_text()
    assert "bert-base was NOT run" in page and "predicted by the analytic model" in page and "<img" in page


def test_the_experiment_searches_the_surrogates_of_whole_spaces(compare, tmp_path):
    (tmp_path / "spaces").mkdir()
    whole = load_whole_space("whole-conv")
    fewer = replace(whole, points=dict(list(whole.points.items())[::20]))
    save_whole_space(fewer, tmp_path / "spaces" / "conv.json.xz")
    (network := tmp_path / "net.csv").write_text(f'workload,count\n"{whole.origin.workload}",3\n')
    flags = ("--spaces", tmp_path / "spaces", "--trials=8", "--systems", "AMOS", "Random")
    (result,) = compare("--networks", network, *flags)["networks"]
    assert result["latency_source"] == "surrogate"
    assert all(result["best_us"] <= row["median_final_us"] for row in result["results"])
    layer = SurrogateArena(str(tmp_path / "spaces" / "conv.json.xz"))
    under_amos, under_all = (layer.generator_under(rule).space.knob("mapping") for rule in ("amos", "all"))
    assert set(under_amos.choices) < set(under_all.choices)


def test_with_no_network_space_the_experiment_says_what_it_runs_on(script, compare, tmp_path, capsys):
    script["main"].__globals__["shipped_names"] = lambda: ["sample-dense-odd", "sample-conv1d"]
    (result,) = compare("--spaces", tmp_path, "--trials=2", "--systems", "AMOS")["networks"]
    assert (result["name"], result["latency_source"]) == ("the shipped spaces", "replayed")
    assert "They make up no real network" in capsys.readouterr().out


def test_the_experiment_runs_live(gpu, compare, network):
    flags = ["--device=cuda:0", f"--jobs={gpu.jobs}", "--trials=2", "--systems", "AMOS"]
    (result,) = compare("--networks", network, *flags)["networks"]
    assert result["latency_source"] == "measured" and len(gpu.submitted) >= 6 and gpu.retimed


def test_the_shipped_spaces_are_those_of_the_networks(script):
    stated = read_space_list(EXPERIMENTS / "network_spaces.toml")
    wanted = [each.source for name in script["NETWORKS"] for each in script["workloads_of"](name)]
    assert [request.workload.source for request in stated.values()] == wanted
    for name, request in stated.items():
        whole = load_whole_space(script["SPACES_FOLDER"] / f"{name}.json.xz")
        assert (whole.origin.workload, len(whole.points)) == (request.workload.source, request.whole)
