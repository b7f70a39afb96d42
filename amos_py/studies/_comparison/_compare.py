"""Run every strategy on every space with every seed, and gather the scores."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ...core import AmosError, InputError, loaded_files, progress_bar
from ...tasks import SearchOptions, require_integer
from ...tuning import StrategyProposer
from ...workers import ProcessPool, pool_for
from ._arenas import Arena
from ._contenders import Contender, choose_contenders
from ._file import FORMAT, FORMAT_VERSION
from ._run import Entry, RunLog, run_search, score
from ._statistics import MOST_TRIALS, with_statistics

USUAL_BASELINE = "random"
_SEARCHES_AT_ONCE = 16

_Logs = list[tuple[Arena, Entry, RunLog]]


@dataclass(frozen=True)
class CompareOptions:
    strategies: Sequence[str]
    baseline: str | None
    priors: Sequence[str]
    trials: int
    batch: int
    seeds: int
    seconds: float | None
    jobs: int | None
    features: Sequence[str] = ()  # Each strategy that learns a model runs with each of these,
    cost_models: Sequence[str] = ()  # and with each of these.

    def __post_init__(self) -> None:
        for flag in ("trials", "batch", "seeds", *(["jobs"] if self.jobs is not None else [])):
            require_integer(flag, getattr(self, flag), least=1)
        if self.trials > MOST_TRIALS:
            raise InputError(f"--trials is {self.trials}; give {MOST_TRIALS} or fewer")
        for prior in self.priors:
            SearchOptions(seconds=self.seconds, prior=prior)


def compare(arenas: Sequence[Arena], options: CompareOptions) -> dict[str, Any]:
    """The content of a comparison's file. Cut short, it keeps the seeds that every strategy has finished."""
    started = time.perf_counter()
    contenders, notes = choose_contenders(options.strategies)
    if len({arena.name for arena in arenas}) < len(arenas):
        raise InputError("two of the spaces have one name; drop or rename one")
    if any("hidden_constraints" in arena.facts for arena in arenas):
        if "analytic" in options.priors:
            raise InputError("the prior would betray what --hide hides; use --prior none")
        if set(options.features) - {"knobs"}:
            raise InputError("under --hide the only features are the knobs; leave --features out")
    contenders = _equipped(contenders, arenas[0], options)
    baseline = _baseline(options.baseline, [each.label for each in contenders])
    notes += [
        f"The strategies that learn a model were given --{flag} {','.join(names)}."
        for flag, names in (("features", options.features), ("cost-model", options.cost_models))
        if names
    ]
    logs: _Logs = []
    seeds, stopped_by = 0, "seeds"
    try:
        with closing(
            _run_seeds(arenas, contenders, options, started + (options.seconds or math.inf))
        ) as each_seed:
            for finished in each_seed:
                logs += finished
                seeds += 1
    except (KeyboardInterrupt, AmosError) as error:
        if not seeds:
            raise
        stopped_by = "interrupt"
        if isinstance(error, AmosError):
            stopped_by = "error"
            notes.append(f"Seed {seeds} failed: {error}")
    if seeds < options.seeds:
        stopped_by = "time" if stopped_by == "seeds" else stopped_by
        notes.append(f"Only {seeds} of {options.seeds} seeds were finished.")
    scored = [
        _score_arena(arena, [(entry, log) for at, entry, log in logs if at is arena]) for arena in arenas
    ]
    comparison = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "trials": options.trials,
        "batch": options.batch,
        "seeds": seeds,
        "stopped_by": stopped_by,
        "seconds": round(time.perf_counter() - started, 1),
        "notes": notes,
        "spaces": [space for space, _ in scored],
        "runs": [run for _, runs in scored for run in runs],
    }
    return with_statistics(comparison, baseline)


def _equipped(contenders: Sequence[Contender], arena: Arena, options: CompareOptions) -> list[Contender]:
    """Each is started once here, since a bad name or option should not cost a run."""

    def start(contender: Contender) -> StrategyProposer:
        return contender.start(arena.new_generator(), options.priors[0], 0)

    learners = {each.label for each in contenders if start(each).learns_a_model}
    if not (options.features or options.cost_models):
        return list(contenders)
    if not learners:
        raise InputError("none of these strategies learns a model; drop --features and --cost-model")
    equipped = []
    for contender in contenders:
        if contender.label not in learners:
            equipped.append(contender)
            continue
        for variant in contender.with_each(options.features, options.cost_models):
            start(variant)
            equipped.append(variant)
    return equipped


def _baseline(asked: str | None, labels: list[str]) -> str:
    if asked is not None and asked not in labels:
        raise InputError(f"the baseline {asked!r} is not among the strategies: {', '.join(labels)}")
    return asked or (USUAL_BASELINE if USUAL_BASELINE in labels else labels[0])


class _Threads(ThreadPoolExecutor):
    def close(self) -> None:
        self.shutdown(cancel_futures=True)


def _pool(arenas: Sequence[Arena], jobs: int | None) -> ProcessPool | _Threads:
    if all(arena.strategy_workers for arena in arenas):
        return _Threads(_SEARCHES_AT_ONCE)
    return pool_for(1 if any(arena.needs_gpu for arena in arenas) else jobs)


def _run_seeds(
    arenas: Sequence[Arena], contenders: Sequence[Contender], options: CompareOptions, deadline: float
) -> Generator[_Logs, None, None]:
    """Workers run one seed ahead, so that none waits for the slowest search of a seed."""
    heats = [(arena, prior, each) for arena in arenas for prior in options.priors for each in contenders]
    bar = progress_bar("compare", len(heats) * options.seeds, "search", shown=True)
    with bar, closing(_pool(arenas, options.jobs)) as pool:

        def submit(seed: int) -> list[tuple[Arena, Entry, Future[RunLog]]]:
            submitted = []
            for arena, prior, contender in heats:
                entry = Entry(contender, prior, seed, loaded_files())
                future = pool.submit(run_search, arena, entry, options.trials, options.batch)
                future.add_done_callback(lambda done: done.cancelled() or bar.update())
                submitted.append((arena, entry, future))
            return submitted

        ahead = None
        for seed in range(options.seeds):
            started = time.perf_counter()
            current = ahead or submit(seed)
            is_last = seed + 1 == options.seeds
            ahead = None if is_last or all(future.done() for *_, future in current) else submit(seed + 1)
            yield [(arena, entry, future.result()) for arena, entry, future in current]
            if 2 * time.perf_counter() - started > deadline:  # the next seed would end too late
                return


def _score_arena(
    arena: Arena, logs: list[tuple[Entry, RunLog]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    tested = zip(arena.test_points, arena.try_all(arena.test_points), strict=True)
    seen_us = {config: None if outcome.failure else outcome.latency_us for config, outcome in tested}
    for _, log in logs:
        seen_us |= log.latencies_us
    settled_us = arena.settled_us(seen_us)
    best_us = min(settled_us.values())
    tried = list(dict.fromkeys(config for _, log in logs for config in log.latencies_us))
    places = {config: at for at, config in enumerate(tried)}
    runs = [
        {"space": arena.name, "prior": entry.prior, "strategy": entry.contender.label, "seed": entry.seed}
        | score(log, settled_us, best_us)
        | {"tried": [places[config] for config in log.latencies_us]}
        for entry, log in logs
    ]
    schedules = {
        "knobs": [knob.name for knob in arena.new_generator().space.knobs],
        "values": [list(config) for config in tried],
        "latencies_us": [settled_us.get(config) for config in tried],
    }
    space = {"name": arena.name, **arena.facts, "best_us": best_us, "jobs": arena.jobs}
    return {**space, "schedules": schedules}, runs
