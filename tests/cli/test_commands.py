import json
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

import amos_py
from amos_py import commands
from amos_py.tensorization_phases import CUDAScheduleGenerator

ROOT = Path(__file__).parents[2]
DENSE = "dense:m=16,n=24,k=32"
CONV = "conv2d:n=1,c=128,h=28,w=28,k=128,r=3,s=3,pad=1"
MODEL = ("--device", "model:h100")
QUICK = (*MODEL, "--trials", "4", "--strategy", "random")


def test_tune_says_that_its_latency_is_predicted_and_resumes(amos):
    printed = amos("tune", DENSE, *QUICK)
    assert "us predicted" in printed.out and "nothing ran on a GPU" in printed.out
    assert "TFLOP/s" in printed.out and "best" in printed.err
    summary = amos("tune", DENSE, *QUICK, "--json")
    (task,) = summary["tasks"]
    assert (summary["latency_source"], summary["seconds"] > 0) == ("predicted", True)
    assert (task["workload"], task["trials"], task["new_trials"], task["failed"]) == (DENSE, 4, 0, 0)
    assert task["best"].keys() >= {"latency_us", "intrinsic", "mapping", "schedule", "verified"}


def test_tune_goes_on_past_a_row_that_the_device_cannot_do(amos, tmp_path):
    suite = tmp_path / "suite.csv"
    suite.write_text(f'workload,dtype\n"{DENSE}",fp8\n"{DENSE}",int8\n')
    summary = amos("tune", suite, *QUICK, "--device", "model:a100", "--json", status=1)
    assert [case["dtype"] for case in summary["skipped"] + summary["tasks"]] == ["fp8", "int8"]


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ((), 49),
        (("--rule", "amos"), 35),
        (("--rule", "amos", "--strict", "--intrinsic", "wmma_fp16_fp32:8x32x16"), 20),
    ],
)
def test_mappings_are_counted(amos, flags, count):
    listing = amos("mappings", CONV, *MODEL, *flags, "--json")
    assert listing["count"] == len(listing["mappings"]) == count
    assert f"{count} mappings" in amos("mappings", CONV, *MODEL, *flags).out


def test_a_mapping_is_fixed_by_its_index_or_its_name(amos):
    conv = "conv1d:n=2,c=4,w=8,k=8,s=3"
    name = amos("mappings", conv, *MODEL, "--json")["mappings"][1]["name"]
    assert "," in name
    for value in (1, name):
        summary = amos("tune", conv, *QUICK, "--fix", f"mapping={value}", "--json")
        assert summary["tasks"][0]["best"]["mapping"] == name


def test_show_explains_the_analytic_pick_until_there_is_a_record(amos, tmp_path, monkeypatch):
    assert "analytic model's pick" in amos("show", DENSE, *MODEL).out
    assert not (tmp_path / "records.db").exists()
    best = amos("tune", DENSE, *QUICK, "--json")["tasks"][0]["best"]
    for stage, expected in {
        "mapping": "k",
        "plan": best["intrinsic"],
        "tir": "def ",
        "resources": "waves",
    }.items():
        assert expected in amos("show", DENSE, *MODEL, "--stage", stage).out
    shown = amos("show", DENSE, *MODEL, "--stage", "resources", "--json")
    assert (shown["origin"], shown["schedule"]) == ("records", best["schedule"])
    assert shown["resources"]["bound"] in ("launch", "memory", "arithmetic")

    source = amos_py.load(DENSE, device="model:h100").source
    monkeypatch.setattr(CUDAScheduleGenerator, "stored_config", lambda *arguments: None)
    assert amos("show", DENSE, *MODEL, "--stage", "cuda").out == source + "\n"
    assert "another version" in amos("show", DENSE, *MODEL, status=1).err


def test_check_counts_and_fails_when_a_schedule_is_wrong(amos, monkeypatch):
    flags = ("check", DENSE, *MODEL, "--samples", 1, "--jobs", 1)
    summary = amos(*flags, "--json")
    assert (summary["checked"], summary["wrong"]) == (1, 0)
    monkeypatch.setattr("amos_py.runtime.verify", lambda plan, sample: "[red]planted[/red]")
    printed = amos(*flags, status=1).out
    assert "[red]planted[/red]" in printed and "--fix shape=" in printed and "1 wrong" in printed


def test_intrinsics_says_what_the_device_has(amos):
    listing = amos("intrinsics", "--device", "model:a100", "--json")
    supported = {dag["name"]: dag["supported"] for dag in listing["intrinsics"]}
    assert supported["wmma_fp16_fp32"] and not supported["wgmma_fp16_fp32"]
    assert "16x16x16" in amos("intrinsics", *MODEL).out


def test_doctor_finds_a_file_that_holds_no_records(amos, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    checks = amos("doctor", "--db", tmp_path / "notes.txt", "--json", status=1)["checks"]
    statuses = {check["name"]: check["status"] for check in checks}
    assert (statuses["TVM"], statuses["cache"], statuses["records"]) == ("ok", "ok", "broken")
    assert "not a file of amos records" in amos("doctor", "--db", tmp_path / "notes.txt", status=1).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("tune", "dens:m=1,n=1,k=1"), "dense"),
        (("tune", "[/bold]:m=1"), "[/bold]"),
        (("tune", "dense:m=0,n=1,k=1"), "m=0"),
        (("tune", "conv2d:n=1,c=1,h=2,w=2,k=1,r=5,s=5"), "filter"),
        (("tune", "missing.csv"), "cannot read missing.csv"),
        (("tune", DENSE, "--dtype", "fp8", "--device", "model:t4"), "fp8"),
        (("tune", DENSE, "--device", "tpu"), "model:h100"),
        (("tune", DENSE, "--trials", "-1"), "--trials"),
        (("tune", DENSE, "--trials", "many"), "--trials"),
        (("tune", DENSE, "--time", "nan"), "--time"),
        (("tune", DENSE, "--jobs", "0"), "--jobs"),
        (("tune", DENSE, "--trails", "3"), "--trials"),
        (("tune", DENSE, "--strategy", "guess"), "guess"),
        (("tune", DENSE, "--set", "colour=red"), "colour"),
        (("tune", DENSE, "--rule", "some"), "some"),
        (("tune", DENSE, "--intrinsic", "avx"), "avx"),
        (("tune", DENSE, "--fix", "colour=red"), "colour"),
        (("tune", DENSE, "--fix", "mapping"), "name=value"),
        (("tune", DENSE, "--fix", "mapping=9"), "no mapping 9"),
        (("tune", DENSE, "--trials", "0", "--prior", "none"), "--prior"),
        (("tune",), "WORKLOAD"),
        (("show", DENSE, "--stage", "sass"), "resources"),
        (("check", DENSE, "--emulate", "1"), "GPU"),
        (("bench", ROOT / "experiments" / "headline.csv"), "needs a real GPU"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(amos, arguments, cause):
    command = (arguments[0], *MODEL, *arguments[1:])
    printed = amos(*command, status=2)
    assert printed.out == ""
    assert cause in printed.err and printed.err.count("\n") == 1
    assert cause in amos(*command, "--json", status=2)["error"]


def test_a_fault_of_ours_is_one_line_too_and_leaves_the_json_clean(amos, monkeypatch):
    def chatter_and_fail(*arguments, **flags):
        print("chatter")
        raise ZeroDivisionError("first\nsecond")

    monkeypatch.setattr(commands, "mappings", chatter_and_fail)
    assert "ZeroDivisionError: first second" in amos("mappings", DENSE, "--json", status=1)["error"]


def test_help_imports_nothing_heavy():
    script = "import sys; from amos_py.cli import main; main(['tune', '--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT)
    assert "--trials" in printed
    assert not {"numpy", "tvm", "xgboost", "torch", "matplotlib"} & set(printed.splitlines()[-1].split())


def test_every_export_resolves_and_the_version_is_the_packages():
    assert all(getattr(amos_py, name).__name__ == name for name in amos_py.__all__)
    assert amos_py.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_ctrl_c_ends_the_command_with_the_best_so_far(tmp_path):
    flags = [*QUICK, "--trials", "1000000", "--db", str(tmp_path / "records.db"), "--json"]
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from amos_py.core import _progress; _progress.LOG_INTERVAL_SECONDS = 0;"
        "from amos_py.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "tune", CONV, *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=ROOT
    ) as child:
        assert any("best" in line for line in child.stderr)
        child.send_signal(signal.SIGINT)
        pressed = time.perf_counter()
        out, err = child.communicate(timeout=60)
    assert time.perf_counter() - pressed < 5  # two seconds, and room for a busy machine
    assert (child.returncode, "Traceback" in err) == (130, False)
    assert json.loads(out)["tasks"][0]["stopped_by"] == "interrupt"


@pytest.mark.parametrize(
    "command",
    [
        ("report", "--out", "x.pdf"),
        ("report", "--out", "x.SVG"),
        ("report", "--out", "x.md"),
        ("report", "--out", "x.json"),
        ("compare", "--out", "x.html"),
        ("compare", "--html", "x.pdf"),
        ("tune", "dense:m=8,n=8,k=8", "--trace", "x.csv"),
        ("record", "dense:m=8,n=8,k=8", "--device", "model:a100", "--out", "x.csv"),
        ("compare", "--csv", "x.xlsx"),
        ("profile-features", "--html", "x.png"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(amos, tmp_path, command):
    *words, name = command
    assert f"as {name[2:].upper()};" in amos(*words, tmp_path / name, status=2).err
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize(("dtype", "has_share"), [("int8", True), ("int4", False)])
def test_a_guessed_rate_gives_no_share_of_the_floor(amos, dtype, has_share):
    tune = ("tune", "dense:m=16,n=16,k=64", "--device", "model:h100", "--strategy", "random", "--trials", 1)
    assert ("% of the speed at the floor" in amos(*tune, "--dtype", dtype).out) == has_share


def test_a_surrogates_summary_says_that_nothing_was_verified(amos, rough_surrogates):
    flags = ("--device", "surrogate:whole-skinny", "--trials", 4, "--strategy", "random")
    lines = [line.split() for line in amos("tune", "dense:m=16,n=4096,k=4096", *flags).out.splitlines()]
    assert ["verified", "no"] in lines
