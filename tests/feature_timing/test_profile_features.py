import csv
import json
import re
from pathlib import Path

import pytest

from amos_py.cli import main

COMMAND = ["profile-features", "dense:m=64,n=128,k=256", "--device", "model:h100", "--candidates", "6"]
MANUAL = Path(__file__).parents[2] / "docs" / "feature-timing.md"
FAULTY = """
from amos_py.feature_timing import FeatureExtractor
class Abstract(FeatureExtractor): pass
class Ragged(FeatureExtractor):
    def extract(self, configs): return [[1] * n for n in range(len(configs))]
class Shifting(FeatureExtractor):
    def extract(self, configs): return [[1] * len(configs)] * len(configs)
class Raising(FeatureExtractor):
    def extract(self, configs): return 1 / 0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AMOS_TRACEBACK", raising=False)
    Path("faulty.py").write_text(FAULTY)
    Path("broken.py").write_text("def")


def test_json_csv_and_trace_agree(capsys):
    assert main([*COMMAND, "--json", "--csv", "stages.csv", "--trace", "trace.json"]) == 0
    profile = json.loads(capsys.readouterr().out)
    entries = {entry["name"]: entry for entry in profile["extractors"]}
    assert list(entries) == ["analytic", "knobs", "primitives", "loop-tree", "per-store"]
    rows = list(csv.DictReader(Path("stages.csv").read_text().splitlines()))
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    for name, entry in entries.items():
        total_us = pytest.approx(6 * entry["per_candidate_us"], abs=0.1)
        assert (
            sum(float(r["self_us"]) for r in rows if (r["recording"], r["kind"]) == (name, "cold"))
            == total_us
        )
        assert sum(e["dur"] for e in events if (e["name"], e["cat"]) == (name, "cold")) == total_us
        assert entry["unaccounted_share"] == pytest.approx(entry["stages"][-1]["time_percent"] / 100)
    stages = {row["name"]: row["instances"] for row in entries["per-store"]["stages"]}
    assert (stages["plan"], stages["build IR"], stages["buffer access and reuse"]) == (1, 6, 6)
    assert "build IR" not in [row["name"] for row in entries["loop-tree"]["stages"]]


def test_the_extractor_of_the_manual_runs(capsys):
    Path("mine.py").write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    assert main([*COMMAND, "--extractors", "mine.py:Tiles,knobs"]) == 0
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("mine.py:Tiles, cold: 6", "StdDev", "read the schedule", "(unclaimed)")
    )


@pytest.mark.parametrize(
    ("flags", "text", "status"),
    [
        (["--extractors", "nobs"], "unknown extractor", 2),
        (["--extractors", "absent.py:A"], "absent.py does not exist", 2),
        (["--extractors", "broken.py:A"], "SyntaxError", 2),
        (["--extractors", "faulty.py:Absent"], "FeatureExtractor named Absent; it has Abstract", 2),
        (["--extractors", "faulty.py:Abstract"], "must define extract", 2),
        (["--extractors", "faulty.py:Ragged"], "one row", 2),
        (["--extractors", "faulty.py:Shifting"], "one length", 2),
        (["--extractors", "faulty.py:Raising"], "faulty.py, line 9 raised ZeroDivisionError", 1),
        (["--extractors", "metaschedule", "--dtype", "bf16"], "fp16 or int8", 2),
        (["--candidates", "0"], "1 or more", 2),
        (["--csv", "absent/stages.csv"], "cannot write", 2),
        (["--csv", "same", "--trace", "same"], "same file", 2),
    ],
)
def test_a_mistake_gets_one_line(capsys, flags, text, status):
    assert main([*COMMAND, *flags]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line
