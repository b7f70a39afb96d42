"""Checks random schedules of random workloads against the reference, with guard bands around every buffer."""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from _random_quantised import draw_gpu_case, draw_quantised_case
from _random_workloads import CHAINS, GPU_DTYPES, LARGE_STYLES, OPERATORS, SMALL_STYLES, Case, draw_case

import amos_py as amos
from amos_py.core._files import write_whole
from amos_py.hw_abstraction import x86_dags
from amos_py.runtime import find_processor
from amos_py.tasks._options import Fixes
from amos_py.workers._machine import usable_cores
from amos_py.workers._pool import pool_for

Summary = dict[str, Any]  # as `amos.check` gives it


def check_case(case: Case, flags: argparse.Namespace) -> Summary:
    def check(fix: Fixes) -> Summary:
        return amos.check(
            case.workload,
            dtype=case.dtype,
            accumulate=case.accumulate,
            out_dtype=case.out_dtype,
            frozen=case.frozen,
            fix=fix,
            device=flags.device,
            samples=flags.samples,
            seed=flags.seed,
            jobs=flags.jobs,
            progress=False,
        )

    try:
        return case.narrowed(check)
    except amos.AmosError as error:
        return {"error": str(error)}


class Tally:
    def __init__(self, flags: argparse.Namespace) -> None:
        self._flags = flags
        self._started = time.perf_counter()
        self._place: Summary = {}
        self._coverage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.workloads = 0
        self.checked = 0
        self.failures: list[dict[str, str]] = []
        self.unchecked: list[dict[str, str]] = []  # workloads that were refused, or could not be set up

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def add(self, case: Case, future: Future[Summary]) -> None:
        device = self._flags.device
        summary: Summary = {"error": str(future.exception())} if future.exception() else future.result()
        if "error" in summary:
            self.unchecked.append({"reason": summary["error"], "command": case.command(device, {})})
            return
        self._place = {key: summary[key] for key in ("device", "ran_on")}
        self.workloads += 1
        self.checked += summary["checked"]
        for each in summary["failures"]:
            command = case.command(device, each["schedule"])
            self.failures.append({"failure": each["failure"], "reason": each["reason"], "command": command})
        for part, choices in case.traits().items():
            self._coverage[part].update(dict.fromkeys(choices, summary["checked"]))
        for part, counts in summary["coverage"].items():
            if part != "mapping":  # each operator names its own
                self._coverage[part].update(counts)

    def save(self) -> None:
        results = {
            **self._place,
            "seed": self._flags.seed,
            "complete": self.checked >= self._flags.cases,
            "seconds": round(self.seconds, 1),
            "workloads": self.workloads,
            "checked": self.checked,
            "wrong": len(self.failures),
            "failures": self.failures,
            "unchecked": self.unchecked,
            "coverage": {part: dict(sorted(counts.items())) for part, counts in self._coverage.items()},
        }
        write_whole(self._flags.out / "stress.json", json.dumps(results, indent=1).encode() + b"\n")

    def __str__(self) -> str:
        return (
            f"{self.checked} cases of {self.workloads} workloads in {self.seconds:.0f} s: "
            f"{len(self.failures)} wrong, {len(self.unchecked)} workloads unchecked"
        )


def _types_of_processor() -> list[str]:
    return sorted({dag.dtype for dag in x86_dags() if not find_processor().lacks(dag.flags)})


def _draw(number: int, flags: argparse.Namespace) -> Case:
    styles = SMALL_STYLES if flags.small else (*SMALL_STYLES, *LARGE_STYLES)
    if flags.device == "cpu":
        return draw_case(
            number, styles, flags.seed, _types_of_processor(), CHAINS if flags.chains else OPERATORS
        )
    if flags.chains:
        return draw_case(number, styles, flags.seed, GPU_DTYPES, CHAINS)
    return (draw_quantised_case if flags.quantised else draw_gpu_case)(number, styles, flags.seed)


def stress(flags: argparse.Namespace) -> Tally:
    """Each shard checks one workload at a time, with a GPU worker and compile workers of its own."""
    tally, shards = Tally(flags), pool_for(flags.shards)
    running: dict[Future[Summary], Case] = {}
    number = flags.first

    def wants_more() -> bool:
        is_hopeless = len(tally.unchecked) > tally.workloads + 2 * flags.shards
        promised = tally.checked + flags.samples * len(running)
        return promised < flags.cases and tally.seconds < flags.time and not is_hopeless

    try:
        while running or wants_more():
            while len(running) < flags.shards and wants_more():
                case = _draw(number, flags)
                running[shards.submit(check_case, case, flags)] = case
                number += 1
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                tally.add(running.pop(future), future)
                tally.save()
                if tally.workloads % 25 == 0:
                    print(tally, file=sys.stderr, flush=True)
    finally:
        shards.close()
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=5000, help="schedules in all (default %(default)s)")
    add("--samples", type=int, default=10, help="schedules of each workload (default %(default)s)")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first workload, to go on from an earlier run")
    add("--small", action="store_true", help="only workloads that the emulator runs whole")
    add("--chains", action="store_true", help="only attention and gated layers, which need a GPU or a model")
    add("--time", type=float, default=float("inf"), help="start no workload after so many seconds")
    add("--quantised", action="store_true", help="only quantised workloads, which need a GPU or a model")
    add("--device", default="auto", help="auto, cuda:N, cpu, or a model such as model:h100")
    add("--shards", type=int, default=max(usable_cores() // 2, 1), help="workloads checked at once")
    add("--jobs", type=int, default=3, help="compile workers of each shard (default %(default)s)")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="the folder for the JSON")
    flags = parser.parse_args()
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
        tally = stress(flags)
    except (amos.AmosError, OSError) as error:
        sys.exit(f"stress: {error}")
    for fault in (*tally.failures, *tally.unchecked):
        print(f"{fault['reason']}\n  {fault['command']}")
    print(tally)
    if tally.failures or tally.unchecked or tally.checked < flags.cases:
        sys.exit(1)


if __name__ == "__main__":
    main()
