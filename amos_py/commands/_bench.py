"""Tune each case of a suite, then time its winner beside the vendor's library."""

import json
import statistics
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core import AmosError, InputError, is_terminal, one_line, require_format, say, write_whole
from ..evaluators import Evaluator
from ..importers import Case
from ..records import Records
from ..tasks import SearchOptions, Workload
from ..tuning import TuneResult, TuningQueue, search_settings, tune_one
from ..workers import PeakMemory

_FIGURES = ("ours_us", "vendor_us", "floor_us", "speedup")
_TASK_FIGURES = (
    "floor_us",
    "floor_is_guess",
    "trials",
    "new_trials",
    "new_verified_trials",
    "failed",
    "failures",
    "stage_seconds",
)


@dataclass(frozen=True)
class BenchOptions:
    search: SearchOptions
    untuned: bool  # also time the analytic model's pick
    triton: bool
    out: Path | None
    progress: bool
    frozen: bool = False


def bench_cases(
    cases: Sequence[Case], evaluator: Evaluator, records: Records, options: BenchOptions
) -> dict[str, Any]:
    started = time.perf_counter()
    rows: list[dict[str, Any]] = []
    workloads = [
        Workload(case.workload, case.dtype, case.accumulate, case.out_dtype, frozen=options.frozen)
        for case in cases
    ]
    queue = TuningQueue(workloads, evaluator, records, options.search)
    with PeakMemory() as memory, search_settings, closing(queue):

        def report() -> dict[str, Any]:
            summary = {
                "device": evaluator.device.name,
                "latency_source": str(evaluator.source),
                "trial_limit": options.search.trials,
                "intrinsic": options.search.narrowing.intrinsic,
                "frozen": options.frozen,
                "threads": getattr(evaluator.device, "threads", None),
                "complete": len(rows) == len(cases),
                **_totals(rows),
                "peak_host_memory_bytes": memory.peak_bytes,
                "jobs": evaluator.jobs,
                "notes": evaluator.notes(),
                "seconds": time.perf_counter() - started,
                "cases": rows,
            }
            if options.out:
                _write_json(options.out, summary)
            return summary

        assert evaluator.vendor_timer
        evaluator.vendor_timer.warm_vendor()
        summary = report()  # an --out that cannot be written should not cost a case
        refusals = 0
        for case, workload in zip(cases, workloads, strict=True):
            case_started = time.perf_counter()
            row: dict[str, Any] = {"group": case.group, "workload": case.workload, "dtype": case.dtype}
            row |= {"accumulate": case.accumulate, "out_dtype": case.out_dtype, "count": case.count}
            rows.append(row)
            row |= dict.fromkeys((*_FIGURES, "error"))
            try:
                tuned = queue.tune_next(progress=options.progress and is_terminal())
                _fill_row(row, workload, tuned, evaluator, records, options)
            except Exception as error:
                row["error"] = one_line(error)
                refusals += isinstance(error, InputError)
                if refusals == len(cases):
                    raise  # then it is the request that is wrong
            row["seconds"] = time.perf_counter() - case_started
            summary = report()
            if options.progress:
                say(f"[{len(rows)}/{len(cases)}] {_describe(row)}")
    return summary


def _fill_row(
    row: dict[str, Any],
    workload: Workload,
    tuned: TuneResult,
    evaluator: Evaluator,
    records: Records,
    options: BenchOptions,
) -> None:
    """What is filled in before an error stays."""
    task = tuned.to_dict()
    row |= {key: task["best"][key] for key in ("intrinsic", "mapping", "schedule")}
    row |= {key: task[key] for key in _TASK_FIGURES}
    row["tuning_seconds"] = tuned.seconds
    programs = [tuned._program]
    if options.untuned:
        no_trials = replace(options.search, trials=0, seconds=None, prior="analytic")
        untuned = tune_one(workload, evaluator, records, no_trials, progress=False)
        row["untuned_schedule"] = untuned.schedule
        programs.append(untuned._program)

    assert evaluator.vendor_timer
    comparison = evaluator.vendor_timer.beside_vendor(
        evaluator.operator(workload), programs, triton=options.triton
    )
    ours_us, vendor_us = comparison.ours_us[0], comparison.vendor_us
    row |= {"ours_us": ours_us, "vendor_us": vendor_us, "speedup": _ratio(vendor_us, ours_us)}
    row |= {"vendor_call": comparison.vendor_call, "note": comparison.note}
    if comparison.peers_us:
        row["peers_us"] = dict(comparison.peers_us)
    if options.triton:
        row |= {"triton_us": comparison.triton_us, "triton_speedup": _ratio(comparison.triton_us, ours_us)}
    if options.untuned:
        row |= {"untuned_us": comparison.ours_us[1], "untuned_share": _ratio(ours_us, comparison.ours_us[1])}


def _totals(rows: list[dict[str, Any]]) -> dict[str, Any]:
    searched = [row for row in rows if row.get("new_trials")]
    compared = [row for row in rows if row["speedup"]]
    ours_us, vendor_us = (
        sum(row["count"] * row[key] for row in compared) for key in ("ours_us", "vendor_us")
    )
    return {
        "weighted": {
            "layers": sum(row["count"] for row in compared),
            "ours_us": ours_us,
            "vendor_us": vendor_us,
            "speedup": _ratio(vendor_us, ours_us),
        }
        if compared
        else None,
        "geomean": _geomean(rows, "speedup"),
        "groups": {
            group: _geomean([row for row in rows if row["group"] == group], "speedup")
            for group in dict.fromkeys(row["group"] for row in rows)
        },
        "untuned_share": _geomean(rows, "untuned_share"),
        "triton_speedup": _geomean(rows, "triton_speedup"),
        "failed_cases": sum(row["error"] is not None for row in rows),
        "verified_trials_per_second": _ratio(
            sum(row["new_verified_trials"] for row in searched),
            sum(row["seconds"] for row in searched),  # all of them, since cases overlap
        ),
    }


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top is not None and bottom else None


def _geomean(rows: list[dict[str, Any]], key: str) -> float | None:
    ratios = [row[key] for row in rows if row.get(key)]
    return statistics.geometric_mean(ratios) if ratios else None


def _describe(row: dict[str, Any]) -> str:
    name = f"{row['workload']} {row['dtype']}"
    if row["error"]:
        return f"{name}: failed: {row['error']}"
    vendor = f"vendor {row['vendor_us']:.2f} us, {row['speedup']:.2f}x" if row["speedup"] else row["note"]
    for peer, peer_us in row.get("peers_us", {}).items():
        vendor += f", {peer} {peer_us:.2f} us, {peer_us / row['ours_us']:.2f}x"
    effort = f"{row['trials']} trials, {row['failed']} failed, {row['seconds']:.1f} s"
    return f"{name}: {row['ours_us']:.2f} us, {vendor} ({row['intrinsic']}; {effort})"


def _write_json(path: Path, summary: dict[str, Any]) -> None:
    require_format(path, "json")
    with suppress(OSError):  # writing will tell of it
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
    try:
        write_whole(path, json.dumps(summary, indent=1).encode() + b"\n")
    except AmosError as error:
        raise InputError(f"{error}; name another file with --out") from error
