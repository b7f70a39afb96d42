import json
import tomllib
from pathlib import Path

import pytest

from amos_py.cli import main
from amos_py.recorded import load_space, load_whole_space, shipped_names

STATED, STATED_WHOLE = (
    tomllib.loads((Path(__file__).parents[2] / "experiments" / name).read_text())
    for name in ("spaces.toml", "whole_spaces.toml")
)


@pytest.mark.parametrize("name", [name for name in STATED_WHOLE if name != "version"])
def test_each_stated_whole_space_is_shipped_with_its_measured_noise(name):
    whole = load_whole_space(name)
    assert (whole.origin.latency_source, len(whole.points)) == ("measured", STATED_WHOLE[name]["whole"])
    assert 0 < whole.noise < 0.03


@pytest.mark.parametrize("name", [name for name in STATED if name != "version"])
def test_each_stated_space_is_shipped_whole_and_measured(name):
    assert name in shipped_names()
    recorded = load_space(name)
    assert recorded.origin.latency_source == "measured"
    assert len(recorded.points) == recorded.wanted_points >= STATED[name].get("sample", 2000)
    assert any(point.retimed_us for point in recorded.points.values())


def test_auto_comes_within_5_percent_in_32_trials_where_its_first_pick_is_poor(capsys):
    flags = [
        "--spaces",
        "dense-skinny",
        "--strategies",
        "auto",
        "--trials",
        "32",
        "--seeds",
        "3",
        "--jobs",
        "1",
    ]
    assert main(["compare", *flags, "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["median_share_of_best"] >= 0.95


@pytest.mark.parametrize("spaces", [(), ("--spaces", "dense-wmma")], ids=["default", "named"])
def test_a_comparison_on_them_says_that_they_cannot_rank_searches(amos, spaces):
    flags = ("--strategies", "random", "--trials", 2, "--seeds", 1, "--jobs", 1)
    assert "cannot rank searches" in " ".join(amos("compare", *spaces, *flags).out.split())
