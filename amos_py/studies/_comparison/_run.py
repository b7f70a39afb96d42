"""One cold search by one strategy, and its score."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core import load_file, loaded_files
from ...search import InOrderScheduler
from ...space import Config
from .._simulation import Simulation
from ._arenas import Arena
from ._contenders import Contender

_LIBRARIES = ("xgboost", "scipy.optimize", "sklearn.ensemble", "sklearn.gaussian_process")
_FEWEST_TEST_POINTS = 8


@dataclass(frozen=True)
class Entry:
    contender: Contender
    prior: str
    seed: int
    user_files: Sequence[str] = ()  # They define operators and instructions that an arena may name.


@dataclass
class RunLog:
    latencies_us: dict[Config, float | None]  # in the order proposed
    finish_seconds: list[float]
    strategy_seconds: float
    test_scores: dict[Config, float] = field(default_factory=dict)


def import_libraries() -> None:
    """Strategies import these late, and the seconds would be charged to whichever runs first."""
    for library in _LIBRARIES:
        importlib.import_module(library)


def run_search(arena: Arena, entry: Entry, trials: int, batch: int) -> RunLog:
    import_libraries()
    for file in entry.user_files:
        if file not in loaded_files():
            load_file(file)
    entry.contender.start(arena.new_generator(), entry.prior, entry.seed)  # it may import more
    generator, simulation = arena.new_generator(), Simulation()
    proposer = entry.contender.start(generator, entry.prior, entry.seed, arena.strategy_workers)
    task = simulation.add(proposer, arena.try_all, arena.jobs)
    tried = simulation.run(InOrderScheduler([task], batch, trials))
    latencies_us = {each.config: each.latency_us for each in tried}
    log = RunLog(latencies_us, [each.finish_seconds for each in tried], simulation.host_seconds)
    untried = [config for config in arena.test_points if config not in latencies_us]
    if untried and (scores := proposer.model_scores(untried)) is not None:
        log.test_scores = dict(zip(untried, scores.tolist(), strict=True))
    return log


def score(log: RunLog, settled_us: Mapping[Config, float], best_us: float) -> dict[str, Any]:
    """One of the `runs` in a comparison's JSON."""
    shares = [best_us / settled_us[config] if config in settled_us else 0.0 for config in log.latencies_us]
    return {
        "trials": len(shares),
        "failed": sum(us is None for us in log.latencies_us.values()),
        "seconds": round(max(log.finish_seconds, default=0.0), 4),
        "strategy_seconds": round(log.strategy_seconds, 4),
        "rank_correlation": _rank_correlation(log.test_scores, settled_us),
        "by_trial": _improvements(list(enumerate(shares, 1))),
        "by_seconds": _improvements(sorted(zip(log.finish_seconds, shares, strict=True))),
    }


def _improvements(shares: Sequence[tuple[float, float]]) -> list[list[float]]:
    steps: list[list[float]] = []
    for when, share in shares:
        if round(share, 4) > (steps[-1][1] if steps else 0):
            steps.append([round(when, 4), round(share, 4)])
    return steps


def _rank_correlation(scores: Mapping[Config, float], settled_us: Mapping[Config, float]) -> float | None:
    from scipy.stats import spearmanr

    pairs = [(value, settled_us[config]) for config, value in scores.items() if config in settled_us]
    columns = list(zip(*pairs, strict=True))
    if len(pairs) < _FEWEST_TEST_POINTS or any(len(set(column)) == 1 for column in columns):
        return None
    return round(float(spearmanr(*columns).statistic), 3)
