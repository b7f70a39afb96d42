import csv
import io
import json
import multiprocessing
import os
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from amos_py.core._stage_cost import stage_cost_us
from amos_py.core._stage_export import as_chrome_trace, as_csv
from amos_py.core._stage_table import stage_rows
from amos_py.core._stage_timer import StageTimer, TimedStage, stage


def record():
    timer = StageTimer()
    with timer.recording("run"):
        for _ in range(3):
            with stage("outer"), stage("sleep"):
                time.sleep(0.01)
        with stage("lookup", "cache hit"), stage("inner"):
            pass
        time.sleep(0.005)
    return timer.stages


def test_stages_nest_and_self_times_add_up_to_the_recording():
    stages = record()
    rows = {(row.kind, row.name): row for row in stage_rows(stages)}
    assert [name for kind, name in rows if kind == "cold"] == [
        "outer",
        "outer/sleep",
        "(timer)",
        "(unclaimed)",
    ]
    assert ("cache hit", "lookup/inner") in rows
    sleep = rows["cold", "outer/sleep"]
    assert sleep.instances == 3 and sleep.min_us >= 10_000 and sleep.cpu_us < sleep.total_us / 2
    assert rows["cold", "outer"].self_us <= rows["cold", "outer"].total_us - sleep.total_us
    assert rows["cold", "(unclaimed)"].total_us >= 5000
    assert sum(row.self_us for row in rows.values()) == pytest.approx(stages[-1].wall_ns / 1e3)


def test_the_columns_of_known_times():
    stages = [TimedStage(("run", "a"), "cold", 1, ns, 500, ns, 500, 0, 1, 1) for ns in (1000, 2000, 6000)]
    stages.append(TimedStage(("run",), "cold", 0, 10_000, 2000, 1000, 500, 0, 1, 1))
    row, unclaimed = stage_rows(stages)
    assert row[3:] == pytest.approx((90, 9, 3, 3, 2, 1, 6, 7**0.5, 9, 1.5, 1.5))
    assert (unclaimed.name, unclaimed.time_percent) == ("(unclaimed)", 10)


def test_only_a_recording_thread_is_timed_and_an_error_closes_its_stages():
    def work():
        with stage("elsewhere"):
            pass

    timer = StageTimer()
    with pytest.raises(KeyError), timer.recording("run"), stage("failing"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        raise KeyError
    work()
    assert [timed.path for timed in timer.stages] == [("run", "failing"), ("run",)]


def test_stages_of_another_process_merge_into_both_exports():
    timer = StageTimer()
    timer.merge(record())
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        timer.merge(pool.apply(record))
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(as_csv(timer.stages)))}
    assert (rows["outer"]["instances"], rows["outer"]["format_version"]) == ("6", "1")
    trace = json.loads(as_chrome_trace(timer.stages))
    ours, theirs = (event for event in trace["traceEvents"] if event["name"] == "run")
    assert ours["pid"] == os.getpid() != theirs["pid"] and ours["ts"] + ours["dur"] <= theirs["ts"]
    assert trace["otherData"] == {"format_version": 1}


def test_each_stage_is_an_nvtx_range_where_nvtx_is_installed(monkeypatch):
    calls = []
    nvtx = SimpleNamespace(
        push_range=lambda name, domain: calls.append(name), pop_range=lambda domain: calls.append("end")
    )
    monkeypatch.setitem(sys.modules, "nvtx", nvtx)
    with StageTimer().recording("run"), stage("a"):
        pass
    assert calls == ["run", "a", "end", "end"]


def test_a_stage_costs_far_less_when_off():
    cost_us = stage_cost_us()
    assert 0 < cost_us["off"] < cost_us["on"] / 2
