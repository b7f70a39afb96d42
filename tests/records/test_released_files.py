"""Files that earlier releases wrote. The files in released/ are never written again."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

import amos_py
from amos_py.evaluators._device_choice import choose_evaluator
from amos_py.ir._arrays import random_array
from amos_py.records._records import Records
from amos_py.reference._reference import count_wrong
from amos_py.studies._comparison._file import load_result, save_csv
from amos_py.tuning._stored import task_key

RELEASED = Path(__file__).parent / "released"
DENSE = "dense:m=40,n=56,k=96,epilogue=bias"
CONV = "conv2d:n=1,c=16,h=6,w=6,k=16,r=3,s=3,pad=1,epilogue=bias+relu"
TRANSPOSED = "conv2d_transpose:n=1,c=16,h=4,w=4,k=16,r=4,s=4,stride=2,pad=1"


@pytest.mark.parametrize(
    ("name", "generator_version", "workload", "dtype"),
    [
        ("records-1.db", 1, DENSE, "fp16"),
        ("records-1.db", 1, TRANSPOSED, "fp16"),
        ("records-1-generator-2.db", 2, DENSE, "fp16"),
        ("records-1-generator-2.db", 2, CONV, "fp16"),
        ("records-1-generator-2.db", 2, "dense:m=32,n=32,k=64", "int8"),
    ],
)
def test_records_open_whole_and_their_winners_still_run(name, generator_version, workload, dtype, tmp_path):
    db = shutil.copy(RELEASED / name, tmp_path)
    kernel = amos_py.load(workload, dtype=dtype, device="model:h100", db=db)
    operator = kernel.operator
    inputs = [random_array(tensor, np.random.default_rng(0)) for tensor in operator.inputs]
    output = kernel.emulate(*inputs).ravel()
    assert count_wrong(operator, inputs, output, np.arange(output.size)) == 0
    with Records(Path(db)) as records:
        (run,) = records.runs(task_key(operator, choose_evaluator("model:h100")))
        assert (run.key.generator_version, len(run.trials())) == (generator_version, 4)
        assert run.winner().program == kernel.program


@pytest.mark.parametrize(
    ("workload", "options"),
    [
        (DENSE, {"strategy": "random", "seed": 3, "intrinsic": "wgmma", "fix": {"split_k": 2}}),
        (CONV, {"strategy": "heron", "set": {"keys": "random"}}),
    ],
)
def test_a_stored_run_goes_on(workload, options, tmp_path):
    db = shutil.copy(RELEASED / "records-1-generator-2.db", tmp_path)
    result = amos_py.tune(workload, device="model:h100", trials=6, db=db, progress=False, **options)
    assert (len(result.trials), result.new_trials) == (6, 2)


def test_a_fresh_run_searches_todays_knobs_and_is_the_one_that_goes_on(tmp_path):
    db = shutil.copy(RELEASED / "records-1-generator-2.db", tmp_path)
    request = {"device": "model:h100", "db": db, "strategy": "heron", "set": {"keys": "random"}}
    earlier = amos_py.tune(CONV, trials=4, progress=False, **request)
    assert earlier.new_trials == 0 and "crews" not in earlier.schedule
    assert "crews" in amos_py.tune(CONV, trials=2, fresh=True, progress=False, **request).schedule
    assert amos_py.tune(CONV, trials=3, progress=False, **request).new_trials == 1


@pytest.mark.parametrize(("name", "flag"), [("unfinished-sample", "--sample"), ("small-whole", "--whole")])
def test_a_stored_recording_goes_on(name, flag, amos, tmp_path):
    path = shutil.copy(RELEASED / f"{name}-1-generator-2.json.xz", tmp_path)
    reply = amos("record", DENSE, "--device", "model:h100", flag, 12, "--out", path, "--json")
    (space,) = reply["spaces"]
    assert (space["points"], space["new_points"], space["complete"]) == (12, 4, True)


def test_a_comparison_gives_the_table_that_its_release_gave_and_a_page(amos, tmp_path):
    def rows(path):
        return list(csv.DictReader(path.read_text().splitlines()))

    save_csv(load_result(RELEASED / "comparison-1.json", None)[1], tmp_path / "table.csv")
    for then, now in zip(rows(RELEASED / "comparison-1.csv"), rows(tmp_path / "table.csv"), strict=True):
        assert list(now)[: len(then)] == list(then)
        del then["format_version"]
        assert then.items() <= now.items()
    misnamed = shutil.copy(RELEASED / "comparison-1.json", tmp_path / "plain.json.xz")
    amos("report", misnamed, "--out", tmp_path / "page.html")
    assert "heron" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("workload", "dtype", "fault"),
    [("dense:m=64,n=32,k=96", "tf32", "truncates to tf32"), ("variance:m=8,k=64", "fp16", "can overflow")],
)
def test_a_winner_with_a_known_fault_is_built_again(workload, dtype, fault, tmp_path, capsys):
    db = shutil.copy(Path(__file__).parent / "released" / "records-1-faulty.db", tmp_path)
    request = {"dtype": dtype, "device": "model:h100", "db": db}
    rebuilt = amos_py.load(workload, **request)
    assert fault in capsys.readouterr().err
    assert ("round_to_tf32" if dtype == "tf32" else "row_norms") in rebuilt.program.source

    assert amos_py.tune(workload, trials=4, progress=False, **request).new_trials == 0
    assert amos_py.load(workload, **request).program == rebuilt.program
    assert fault not in capsys.readouterr().err
