"""`amos profile-kernel`, with a script in the place of ncu."""

import json
import shutil
from pathlib import Path

import pytest

import amos_py as amos
from amos_py.cli import main

WORKLOAD = "dense:m=32,n=64,k=64"
HEADER = (
    '"ID","Process ID","Process Name","Host Name","Kernel Name","Context","Stream","Block Size","Grid Size",'
    '"Device","CC","Section Name","Metric Name","Metric Unit","Metric Value"'
)
ELAPSED = "avg.pct_of_peak_sustained_elapsed"
METRICS = [
    ("dram__bytes.sum.per_second", "byte/s", "1,234,500,000,000.25"),
    (f"gpu__dram_throughput.{ELAPSED}", "%", "36.84"),
    ("gpu__time_duration.sum", "ns", "12,480"),
    ("l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum", "", "2,048"),
    ("l1tex__data_pipe_lsu_wavefronts_mem_shared.sum", "", "65,536"),
    (f"lts__throughput.{ELAPSED}", "", "n/a"),
    ("sm__maximum_warps_per_active_cycle_pct", "%", "25"),
    (f"sm__pipe_tensor_cycles_active.{ELAPSED}", "%", "61.27"),
    ("sm__warps_active.avg.pct_of_peak_sustained_active", "%", "14.02"),
]


def report(metrics=METRICS):
    rows = [
        f'"{number}","77","python3.12","127.0.0.1","{kernel}","1","13","(128, 1, 1)","(96, 1, 1)","0","9.0",'
        f'"Command line profiler metrics","{name}","{unit}","{value}"'
        for number, kernel in enumerate(("pack_a", "product"))
        for name, unit, value in metrics
    ]
    lines = ["==PROF== Connected to process 77 (python3.12)", "==PROF== Disconnected from process 77", HEADER]
    return "\n".join(lines + rows) + "\n"


@pytest.fixture
def profile(gpu, tmp_path, monkeypatch):
    """The script keeps its arguments and the request that it was to launch."""
    monkeypatch.chdir(tmp_path)
    amos.tune(WORKLOAD, trials=2, strategy="random", progress=False)

    def run(output, *flags, status=0, workload=WORKLOAD):
        Path("output").write_text(output)
        script = (
            f'echo "$@" > arguments\nfor last; do :; done\ncp "$last" request\ncat output\nexit {status}\n'
        )
        Path("ncu").write_text("#!/bin/sh\n" + script)
        Path("ncu").chmod(0o755)
        return main(["profile-kernel", workload, "--ncu", "./ncu", *flags])

    return run


def test_the_stored_winner_is_launched_and_each_of_its_kernels_summed_up(profile, capsys):
    assert profile(report(), "--json") == 0
    first, second = json.loads(capsys.readouterr().out)["kernels"]
    assert first["name"] == "pack_a"
    assert second == {
        "name": "product",
        "duration_us": pytest.approx(12.48),
        "tensor_core_percent": 61.27,
        "dram_gb_per_second": pytest.approx(1234.5),
        "dram_percent": 36.84,
        "l2_percent": None,
        "occupancy_percent": 14.02,
        "occupancy_limit_percent": 25,
        "bank_conflicts": 2048,
        "shared_wavefronts": 65536,
    }
    assert json.loads(Path("request").read_text())["source"] == amos.load(WORKLOAD).source
    arguments = Path("arguments").read_text()
    assert "--clock-control none" in arguments and all(name in arguments for name, *_ in METRICS)
    assert profile(report().replace("\n", "\r\n").replace('"ns"', '"nsecond"')) == 0
    printed = capsys.readouterr().out
    assert "active in 61.3% of the cycles" in printed and "12.5 us" in printed


@pytest.mark.parametrize(
    ("output", "status", "message"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", 1, "no right to this GPU's"),
        ("==ERROR== The application returned an error code (1).\nno memory", 1, "(1). no memory"),
        ("==WARNING== No kernels were profiled.", 0, "No kernels were profiled"),
        (report([("gpu__time_duration.sum", "us", "12.48")]), 0, "cannot read"),
        (report([("gpu__time_duration.sum", "ns", "12.480,5")]), 0, "cannot read"),
    ],
    ids=["refused", "crashed", "silent", "scaled", "decimal comma"],
)
def test_what_goes_wrong_in_ncu_is_told(profile, capsys, output, status, message):
    assert profile(output, status=status) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_frozen_kernel_is_found_and_launched_as_one(profile, capsys):
    assert profile(report(), "--frozen") != 0
    tuned = amos.tune(WORKLOAD, trials=2, strategy="random", frozen=True, progress=False)
    assert profile(report(), "--frozen") == 0
    request = json.loads(Path("request").read_text())
    assert request["frozen"] and request["source"] == tuned.kernel.source


def test_it_needs_ncu_a_gpu_and_a_tuned_kernel(profile, capsys):
    assert profile("", "--ncu", "./absent") == 1
    assert profile("", "--device", "model:h100") == 2
    assert profile("", workload="dense:m=8,n=8,k=8") == 2
    lines = capsys.readouterr().err.splitlines()
    for line, text in zip(
        lines, ("install Nsight Compute", "needs a real GPU", "tune it first"), strict=True
    ):
        assert text in line


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("ncu"), reason="needs ncu")
def test_real_counters(capsys):
    workload = "dense:m=1024,n=1024,k=1024"
    tuned_us = amos.tune(workload, trials=0, progress=False).latency_us
    status, reply = main(["profile-kernel", workload, "--json"]), json.loads(capsys.readouterr().out)
    if status and "ERR_NVGPUCTRPERM" in reply["error"]:
        pytest.skip(reply["error"])
    kernel = reply["kernels"][-1]
    assert None not in kernel.values()
    assert kernel["tensor_core_percent"] > 5 and tuned_us / 2 < kernel["duration_us"] < 4 * tuned_us
