"""Whether the surrogates rank strategies as the card does: search their workloads live, and compare the two.

All the searches share the card at once, so this takes little longer than its trials.
"""

import argparse
import sys
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from _common import RESULTS_FOLDER, markdown_table

from amos_py import AmosError, InputError
from amos_py.evaluators import open_evaluator
from amos_py.recorded import load_whole_space
from amos_py.studies import (
    CompareOptions,
    blaming,
    compare,
    empty_compile_cache,
    load_result,
    shares_at,
)
from amos_py.studies._comparison._arenas import SharedLiveArena
from amos_py.studies._comparison._file import save_curves
from amos_py.studies._comparison._statistics import difference
from amos_py.tasks import Workload
from amos_py.workers import ProcessPool, usable_cores

NOTE = "The searches shared the device at once, so their seconds mean little."

Shares = dict[str, np.ndarray]  # Each strategy has its share of the best speed with each seed.


def search_live(flags: argparse.Namespace) -> dict[str, Any]:
    options = CompareOptions(
        strategies=flags.strategies.split(","),
        baseline=None,
        priors=[flags.prior],
        trials=flags.trials,
        batch=16,
        seeds=flags.seeds,
        seconds=flags.time,
        jobs=flags.jobs,
    )
    origins = [load_whole_space(name).origin for name in flags.spaces.split(",")]
    with (
        empty_compile_cache(),
        open_evaluator(flags.device, flags.jobs, None) as evaluator,
        ProcessPool(max((flags.jobs or usable_cores()) // 2, 1)) as workers,
    ):
        arenas = [
            SharedLiveArena(Workload(each.workload, each.dtype), evaluator, workers) for each in origins
        ]
        comparison = compare(arenas, options)
    comparison["notes"].append(NOTE)
    return comparison


def final_shares(comparison: dict[str, Any], workload: str, prior: str, trials: int) -> Shares:
    names = {space["name"] for space in comparison["spaces"] if space["workload"] == workload}
    runs: dict[str, list[dict[str, Any]]] = {}
    for run in sorted(comparison["runs"], key=lambda run: run["seed"]):
        if run["space"] in names and run["prior"] == prior and comparison["trials"] >= trials:
            runs.setdefault(run["strategy"], []).append(run)
    return {name: shares_at(each, "by_trial", np.array([trials]))[:, 0] for name, each in runs.items()}


def ranked(shares: Shares) -> list[str]:
    return sorted(shares, key=lambda name: -shares[name].mean())


def reversed_pairs(live: Shares, surrogate: Shares) -> dict[tuple[str, str], bool]:
    """Each pair has the live leader first, and says whether its lead's interval excludes a tie."""
    found = {}
    for ahead, behind in combinations(ranked(live), 2):
        if surrogate[ahead].mean() < surrogate[behind].mean():
            found[ahead, behind] = (difference(live[ahead], live[behind])[1] or 0) > 0
    return found


def print_agreement(live: dict[str, Any], against: Path | None) -> None:
    prior, trials = live["runs"][0]["prior"], live["trials"]
    against = against or RESULTS_FOLDER / f"{'without' if prior == 'none' else 'with'}_prior.curves.json.xz"
    published = load_result(against, None)[1]
    for space in live["spaces"]:
        with blaming(against):
            ours, theirs = (
                final_shares(each, space["workload"], prior, trials) for each in (live, published)
            )
        if lacking := [name for name in ours if name not in theirs]:
            raise InputError(f"{against} has no such search by {lacking[0]} of {space['workload']}")
        print(f"{space['workload']}, {space['device']}: mean % of the best after {trials} trials\n")
        rows = [(name, 100 * ours[name].mean(), 100 * theirs[name].mean()) for name in ranked(ours)]
        print(markdown_table(["strategy", f"live, {space['latency_source']}", "surrogate"], rows))
        pairs = reversed_pairs(ours, theirs)
        print(f"\nThe surrogate reverses {len(pairs)} of {len(ours) * (len(ours) - 1) // 2} pairs.")
        for (ahead, behind), is_clear in pairs.items():
            print(f"Live, {ahead} leads {behind}, {'clearly' if is_clear else 'within the 95% interval'}.")
        print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--spaces", default="whole-medium,whole-conv", help="default: %(default)s")
    add("--strategies", default="auto,pomo-heron,bayesian,gta,heron,random", help="default: %(default)s")
    add("--prior", default="none", help="default: %(default)s")
    add("--trials", type=int, default=64, help="default: %(default)s")
    add("--seeds", type=int, default=5, help="default: %(default)s")
    add("--time", type=float, metavar="SECONDS", help="begin no seed that would end later")
    add("--device", default="auto", help="auto, cuda:N, or a model such as model:h100")
    add("--jobs", type=int, help="worker processes; by default as the cores allow")
    add("--against", type=Path, help="a comparison on the surrogates; by default the published one")
    add("--out", type=Path, default=RESULTS_FOLDER, help="the folder for the curves")
    add("--redraw", action="store_true", help="only compare again, from the curves in that folder")
    flags = parser.parse_args()
    path = flags.out / "live_ranking.curves.json.xz"
    try:
        if not flags.redraw:
            if flags.against:  # A bad name should not cost the card's minutes.
                load_result(flags.against, None)
            flags.out.mkdir(parents=True, exist_ok=True)
            save_curves(search_live(flags), path)
        print_agreement(load_result(path, None)[1], flags.against)
    except (AmosError, OSError) as error:
        sys.exit(f"live_ranking: {error}")
