import json
import runpy

import numpy as np
import pytest
from tuning_fixtures import EXPERIMENTS

import amos_py as amos
from amos_py.cli import main
from amos_py.studies import load_result


@pytest.mark.parametrize(("name", "case"), [("tune_conv2d", "C11"), ("tune_operators", "scan")])
def test_on_a_gpu_an_experiment_times_the_vendor_and_can_be_redrawn(gpu, run_script, tmp_path, name, case):
    table = run_script(name, "--only", case, "--trials", 2)
    assert "PyTorch us" in table and "measured on H100" in table
    picture = tmp_path / f"{name}.png"
    assert picture.stat().st_size < 60_000
    picture.unlink()
    gpu.close()
    assert run_script(name, "--redraw") == table
    assert picture.exists()


def test_on_a_model_device_an_experiment_says_predicted(run_script):
    table = run_script("tune_dense", "--only", "16x512x128", "--trials", 2, "--device", "model:a100")
    assert "predicted us" in table and "PyTorch" not in table


@pytest.fixture
def two_mappings(monkeypatch):
    every_mapping = amos.mappings

    def shortest_and_longest(*arguments, **flags):
        ordered = sorted(every_mapping(*arguments, **flags), key=lambda mapping: len(mapping["name"]))
        return [ordered[0], ordered[-1]]

    monkeypatch.setattr(amos, "mappings", shortest_and_longest, raising=False)


def test_the_mapping_study_gives_each_mapping_the_same_budget(gpu, two_mappings, run_script, tmp_path):
    table = run_script("mapping_study", "--only", "C11", "--trials", 2)
    assert "2 of 2" in table and "not equal" not in table
    (layer,) = json.loads((tmp_path / "mapping_study.json").read_text())["layers"]
    assert layer["im2col"] == "i=n,p,q j=k k=r,s,c"
    assert len(gpu.submitted) == 2 + 2


def test_the_mapping_study_of_an_awkward_layer_runs_on_a_model_and_is_reported(
    two_mappings, run_script, tmp_path
):
    flags = ("--only", "depthwise", "--batch", 2, "--trials", 2, "--device", "model:h100", "--jobs", 1)
    assert "2 of 2" in run_script("mapping_study", *flags)
    assert main(["report", str(tmp_path / "mapping_study.json"), f"--out={tmp_path / 'a.html'}"]) == 0
    page = (tmp_path / "a.html").read_text()
    assert "depthwise_conv2d:n=2," in page and "rank no mapping" in page


def test_a_perfect_model_ranks_points_as_they_are_scored(run_script, tmp_path, rough_surrogates):
    flags = ("--spaces", "whole-skinny", "--strategies", "heron,gta", "--trials", 32, "--seeds", 1)
    assert "The cost model is perfect" in run_script("perfect_model", *flags)
    _, comparison = load_result(tmp_path / "perfect_model.curves.json.xz", None)
    assert [run["rank_correlation"] for run in comparison["runs"]] == [1, 1]
    assert not any(".py" in note for note in comparison["notes"])


def test_searches_that_share_the_card_find_what_they_find_alone(gpu, run_script, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "close", lambda: None)  # The one stand-in serves both comparisons.
    flags = ("--strategies", "genetic,random", "--trials", 32, "--seeds", 2, "--prior", "none")
    table = run_script("live_ranking", "--spaces", "whole-skinny", *flags)
    assert "live, measured" in table and "of 1 pairs" in table
    _, shared = load_result(tmp_path / "live_ranking.curves.json.xz", None)
    # The two strategies draw the same first batch, which is measured once.
    assert len(gpu.submitted) < 2 * 2 * 32
    alone = tmp_path / "alone.json"
    workload = shared["spaces"][0]["workload"]
    assert main(["compare", "--workload", workload, *map(str, flags), f"--out={alone}"]) == 0
    for ours, theirs in zip(shared["runs"], load_result(alone, None)[1]["runs"], strict=True):
        assert [trial for trial, _ in ours["by_trial"]] == [trial for trial, _ in theirs["by_trial"]]


def test_a_reversed_pair_is_clear_only_outside_its_interval(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    reversed_pairs = runpy.run_path(str(EXPERIMENTS / "live_ranking.py"))["reversed_pairs"]
    live = {"a": np.array([0.9, 0.91, 0.92]), "b": np.array([0.5, 0.52, 0.5]), "c": np.array([0.2, 0.7, 0.5])}
    surrogate = {"a": np.array([0.6]), "b": np.array([0.7]), "c": np.array([0.1])}
    assert reversed_pairs(live, surrogate) == {("a", "b"): True}
    surrogate = {"a": np.array([0.9]), "b": np.array([0.1]), "c": np.array([0.2])}
    assert reversed_pairs(live, surrogate) == {("b", "c"): False}


def test_the_headline_table_and_chart_come_from_a_bench_file(gpu, run_script, tmp_path):
    suite, out = tmp_path / "suite.csv", tmp_path / "headline.json"
    suite.write_text('group,workload,dtype\nskinny,"dense:m=32,n=64,k=64",fp16\n')
    amos.bench(suite, trials=2, strategy="random", out=out, progress=False)
    assert "| skinny | 1     | 2.00 " in run_script("plot_headline", out)
    assert (tmp_path / "headline.png").exists()


@pytest.mark.parametrize(("name", "vendor"), [("headline", "cuBLAS and cuDNN"), ("cpu_avx2", "oneDNN")])
def test_a_chart_names_the_vendor_of_its_device(monkeypatch, name, vendor):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    chart = runpy.run_path(str(EXPERIMENTS / "plot_headline.py"))["chart"]
    bench = json.loads((EXPERIMENTS / "results" / f"{name}.json").read_text())
    assert chart(bench).get_suptitle().startswith(f"Against {vendor}, ")


@pytest.mark.parametrize("text", ['{"trials":', "{}", "[]"])
@pytest.mark.parametrize("name", ["tune_dense", "mapping_study", "plot_headline"])
def test_drawing_a_file_that_holds_no_result_names_it(run_script, tmp_path, name, text):
    (path := tmp_path / f"{name}.json").write_text(text)
    with pytest.raises(SystemExit, match=f"{name}: .*{path.name}"):
        run_script(name, path if name == "plot_headline" else "--redraw")


def test_a_chart_that_cannot_be_written_is_an_error(run_script, tmp_path):
    (tmp_path / "headline.png").mkdir()
    with pytest.raises(SystemExit, match=r"plot_headline: .*headline\.png"):
        run_script("plot_headline")


def test_each_kind_of_chain_agrees_with_its_compiled_peer(run_script):
    cases = ("window", "softcap", "alibi", "gated-16")
    printed = run_script(
        "against_compilers", "--tiny", "--device", "model:h100", "--trials", 1, "--only", *cases
    )
    assert printed.count("agrees with FlexAttention; predicted") == 3 and "agrees with Inductor" in printed
