"""Data for researchers' own programs: data sets, tables of trials, T4 files and figures."""

import csv
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import amos_py
from amos_py.recorded import load_space, load_whole_space
from amos_py.space import Failure
from amos_py.studies import load_result
from amos_py.studies._trial_export import _T4_INVALIDITY

RESULTS = Path(__file__).parents[2] / "experiments" / "results"
SMALL = "dense:m=16,n=16,k=32"
ON_MODEL = ("--device", "model:h100", "--strategy", "random")


@pytest.fixture
def with_failures(gpu, amos, small_space, tmp_path):
    gpu.trial_failure = lambda number: Failure.WRONG_RESULT if number == 3 else None
    amos("record", *small_space.flags, "--out", tmp_path / "small.json.xz")
    return tmp_path / "small.json.xz"


def test_a_data_set_has_each_point_with_its_row_and_its_failure(with_failures):
    data, recorded = amos_py.dataset(with_failures), load_space(with_failures)
    points = [recorded.points[tuple(schedule.values())] for schedule in data.schedules]
    assert len(points) == len(recorded.points) and data.latency_source == "measured"
    assert data.features.tolist() == [list(point.features) for point in points]
    assert data.feature_names == list(recorded.feature_names)
    assert [each for each in data.failures if each] == ["wrong-result"]
    assert np.isnan(data.latencies_us).tolist() == list(map(bool, data.failures))


def test_a_data_sets_fastest_point_is_the_best_of_a_comparison():
    recorded = load_space("dense-square")
    best_us = np.nanmin(amos_py.dataset("dense-square").latencies_us)
    assert best_us == min(point.retimed_us for point in recorded.points.values() if point.retimed_us)


def test_a_whole_space_gives_its_measurements_with_any_extractor():
    data, whole = amos_py.dataset("whole-skinny", features="knobs"), load_whole_space("whole-skinny")
    assert data.latencies_us.tolist() == [point.latency_us for point in whole.points.values()]
    stages = data.features[:, data.feature_names.index("stages")]
    assert stages.tolist() == [schedule["stages"] for schedule in data.schedules]
    assert data.latency_source == "measured"


def test_an_unknown_space_or_extractor_is_named():
    with pytest.raises(amos_py.InputError, match=r"no recorded space 'nowhere'.*dense-wmma.*whole-conv"):
        amos_py.dataset("nowhere")
    with pytest.raises(amos_py.InputError, match="unknown"):
        amos_py.dataset("dense-wmma", features="nothing")


def test_every_stored_trial_is_a_row_with_its_knobs(amos, tmp_path):
    first = amos_py.tune(SMALL, device="model:h100", strategy="random", trials=3, progress=False)
    amos("tune", "gemv:m=16,k=32", *ON_MODEL, "--trials", 2)
    listing = amos("trials", "--csv", tmp_path / "all.csv", "--json")
    assert [(run["run"], run["trials"]) for run in listing["runs"]] == [(1, 3), (2, 2)]
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [row["workload"] for row in rows] == [SMALL] * 3 + ["gemv:m=16,k=32"] * 2
    for row, trial in zip(rows, first.trials, strict=False):
        assert float(row["latency_us"]) == trial.latency_us and row["latency_source"] == "predicted"
        assert all(row[knob] == str(value) for knob, value in trial.schedule.items())
    assert len(amos("trials", "DENSE: k=32, m=16, n=16", "--json")["runs"]) == 1
    assert "several" in amos("trials", "--t4", tmp_path / "t4.json", status=2).err
    assert "gemv" in amos("trials", "--run", 2, "--t4", tmp_path / "t4.json").out
    assert "no run 99" in amos("trials", "--run", 1, "--run", 99, status=2).err
    assert "holds no trial of" in amos("trials", "dense:m=1,n=1,k=1", status=2).err
    assert "would overwrite" in amos("trials", "--csv", tmp_path / "records.db", status=2).err


def test_t4_has_milliseconds_and_the_schemas_words(amos, with_failures, tmp_path):
    amos("trials", "--space", with_failures, "--t4", tmp_path / "t4.json")
    results, recorded = json.loads((tmp_path / "t4.json").read_text())["results"], load_space(with_failures)
    for result, (config, point) in zip(results, recorded.points.items(), strict=True):
        assert tuple(result["configuration"].values()) == config
        if point.failure:
            assert (result["invalidity"], result["correctness"], result["measurements"]) == (
                "correctness",
                0,
                [],
            )
        else:
            assert (result["invalidity"], result["correctness"]) == ("correct", 1)
            assert result["measurements"] == [{"name": "time", "value": point.latency_us / 1e3, "unit": "ms"}]
    assert _T4_INVALIDITY.keys() == {None, *Failure}


@pytest.mark.parametrize(
    "study", ["compare_schedulers.json.xz", "profile_features.json.xz", "mapping_study.json"]
)
def test_a_published_study_is_drawn_again_with_figures_for_a_paper(amos, tmp_path, study):
    flags = ("--out", tmp_path / "a.html", "--figures", tmp_path / "figures")
    figures = list(map(Path, amos("report", RESULTS / study, *flags, "--json")["figures"]))
    assert len(figures) == 2 * (tmp_path / "a.html").read_text().count("<figure>") > 0
    assert all(
        each.read_bytes().startswith({".pdf": b"%PDF", ".svg": b"<?xml"}[each.suffix]) for each in figures
    )
    assert "--baseline is for" in amos("report", RESULTS / study, "--baseline", "random", status=2).err


def test_a_mapping_study_shows_unequal_budgets_and_failed_mappings(amos, tmp_path):
    study = json.loads((RESULTS / "mapping_study.json").read_text())
    # The first studies stated no format, and gave im2col a budget of its own.
    del study["format"], study["version"]
    study |= {"trials": 6, "im2col_trials": 32}
    for layer in study["layers"]:
        for row in layer["mappings"]:
            del row["trials"]
    rows = study["layers"][0]["mappings"]
    rows[0] = {"name": study["layers"][0]["im2col"], "latency_us": None, "error": "no <kernel>"}
    source, page = tmp_path / "study.json", tmp_path / "a.html"
    source.write_text(json.dumps(study))
    amos("report", source, "--out", page)
    assert all(
        each in page.read_text()
        for each in ("from 6 to 32 trials", f"{len(rows) - 1} of {len(rows)}", "no &lt;kernel&gt;")
    )
    rows.clear()
    source.write_text(json.dumps(study))
    assert "is damaged" in amos("report", source, "--out", page, status=2).err


@pytest.mark.parametrize(("study", "first_column"), [("with_prior", 1), ("without_prior", 4)])
def test_the_manuals_table_of_strategies_follows_from_the_shipped_curves(study, first_column):
    page = (RESULTS.parents[1] / "docs" / "results" / "strategies.md").read_text()
    table = {line.split("`")[1]: line.split("|")[1:] for line in page.splitlines() if line.startswith("| `")}
    for row in load_result(RESULTS / f"{study}.curves.json.xz", None)[1]["overall"]:
        early, final = map(float, table[row["strategy"]][first_column : first_column + 2])
        assert early == pytest.approx(100 * row["median_share_at_32"], abs=0.051)
        assert final == pytest.approx(100 * row["median_share_of_best"], abs=0.051)


@pytest.fixture
def live_ranking(monkeypatch):
    monkeypatch.syspath_prepend(RESULTS.parent)

    def run(*flags):
        monkeypatch.setattr(sys, "argv", ["live_ranking", *map(str, flags)])
        runpy.run_path(str(RESULTS.parent / "live_ranking.py"), run_name="__main__")

    return run


def test_the_surrogates_reverse_no_clear_lead_of_the_shipped_live_run(live_ranking, capsys):
    live_ranking("--redraw")
    printed = capsys.readouterr().out
    assert "reverses 0 of 15" in printed and "reverses 2 of 15" in printed and "clearly" not in printed


def test_a_live_ranking_refuses_a_missing_comparison_before_it_searches(live_ranking, tmp_path):
    with pytest.raises(SystemExit, match="absent"):
        live_ranking("--device=model:h100", "--out", tmp_path, "--against", tmp_path / "absent.json")
    assert not (tmp_path / "live_ranking.curves.json.xz").exists()
