"""Run every system on a network with every seed, and sum up what each reached."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ...core import AmosError, InputError, progress_bar
from ...space import Config
from ...tasks import SearchOptions
from ...workers import pool_for
from ._arenas import LiveArena
from ._network_run import LayerArena, network_us, run_network, score_network
from ._presets import BASELINE, RANDOM_SYSTEM
from ._statistics import Run, _rounded, difference

NETWORK_FORMAT, NETWORK_FORMAT_VERSION = "amos-scheduler-comparison", 1


def compare_on_network(
    name: str,
    layers: Sequence[LayerArena],
    systems: Mapping[str, SearchOptions],
    seeds: int,
    jobs: int | None,
) -> dict[str, Any]:
    """`systems` includes the baseline, and they all have one budget."""
    origins = {(layer.arena.facts["device"], layer.arena.facts["latency_source"]) for layer in layers}
    if len(origins) > 1:
        raise InputError(
            f"the spaces of {name} come from several devices, so their latencies cannot be summed"
        )
    entries = [(system, seed) for seed in range(seeds) for system in systems]
    is_live = any(isinstance(layer.arena, LiveArena) for layer in layers)
    bar = progress_bar(name, len(entries), "search", shown=True)
    with bar, closing(pool_for(1 if is_live else jobs)) as pool:
        futures = []
        for system, seed in entries:
            futures.append(pool.submit(run_network, layers, replace(systems[system], seed=seed)))
            futures[-1].add_done_callback(lambda done: done.cancelled() or bar.update())
        logs = [future.result() for future in futures]
    seen_us: list[dict[Config, float | None]] = [{} for _ in layers]
    for trials in logs:
        for trial in trials:
            seen_us[trial.task_index][trial.config] = trial.latency_us
    settled_us = [layer.arena.settled_us(seen) for layer, seen in zip(layers, seen_us, strict=True)]
    counts, bests_us = [layer.count for layer in layers], [min(each.values()) for each in settled_us]
    runs = [
        {"system": system, "seed": seed} | score_network(trials, counts, settled_us)
        for (system, seed), trials in zip(entries, logs, strict=True)
    ]
    if lacking := [run["system"] for run in runs if not run["by_trial"]]:
        raise AmosError(f"{lacking[0]} found no kernel for a layer of {name}; give more --trials")
    ((device, source),) = origins
    return {
        "name": name,
        "device": device,
        "latency_source": source,
        "trials": systems[BASELINE].trials,
        "best_us": network_us(counts, bests_us),
        "layers": [
            {
                "workload": layer.operator.name,
                "dtype": layer.operator.dtype,
                "count": layer.count,
                "best_us": us,
            }
            for layer, us in zip(layers, bests_us, strict=True)
        ],
        "results": [sum_up(system, runs) for system in systems],
        "runs": runs,
    }


def sum_up(system: str, runs: Sequence[Run]) -> dict[str, Any]:
    """A search's goal is the baseline's final latency with the same seed. None stands for never."""
    goals_us = {run["seed"]: run["by_trial"][-1][1] for run in runs if run["system"] == BASELINE}
    own = [run for run in runs if run["system"] == system]
    finals_us = [run["by_trial"][-1][1] for run in own]

    def to_goal(axis: str) -> list[float]:
        return [
            next((when for when, us in run[axis] if us <= goals_us[run["seed"]]), math.inf) for run in own
        ]

    return {
        "system": system,
        "median_final_us": _rounded(statistics.median(finals_us)),
        "least_final_us": min(finals_us),
        "most_final_us": max(finals_us),
        "seeds_at_goal": sum(map(math.isfinite, to_goal("by_trial"))),
        "median_trials_to_goal": _rounded(statistics.median(to_goal("by_trial"))),
        "median_seconds_to_goal": _rounded(statistics.median(to_goal("by_seconds"))),
        "median_seconds": _rounded(statistics.median(run["seconds"] for run in own)),
    }


def network_score(network: Mapping[str, Any], system: str) -> tuple[float, float | None] | None:
    """(system - random) / (best - random) in speed, with the half width of its interval. It needs random's runs."""

    def shares(name: str) -> np.ndarray:
        runs = sorted((run for run in network["runs"] if run["system"] == name), key=lambda run: run["seed"])
        return np.array([network["best_us"] / run["by_trial"][-1][1] for run in runs])

    theirs = shares(RANDOM_SYSTEM)
    if system == RANDOM_SYSTEM or not len(theirs) or (room := 1 - theirs.mean()) <= 0:
        return None
    lead, _, high = difference(shares(system), theirs)
    return lead / room, None if high is None else (high - lead) / room
