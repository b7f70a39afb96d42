"""Fit the analytic model's costs to the measured trials in some records, and print them.

    python tools/fit_costs.py --device h200 RECORDS.db ...

Paste the result into `Costs`, in amos_py/tensorization_phases/cuda/_costs.py, and into `StripCosts`, in
strips/_estimate.py beside it.
"""

import argparse
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import spearmanr

from amos_py.hw_abstraction._devices import MODELS, Device
from amos_py.operators import parse_workload
from amos_py.tensorization_phases import CUDAScheduleGenerator, Plan, StripPlan
from amos_py.tensorization_phases.cuda._costs import Costs
from amos_py.tensorization_phases.cuda._demand import Demand
from amos_py.tensorization_phases.cuda._estimate import latency_us
from amos_py.tensorization_phases.cuda.strips._estimate import StripCosts, strip_latency_us

Task = tuple[str, str, str, str]  # workload, dtype, accumulate, out_dtype
Measurement = tuple[Task, dict[str, Any], int, float]  # with the schedule's generator version

_QUERY = """SELECT workload, dtype, accumulate, out_dtype, schedule, generator_version, latency_us FROM trials
JOIN runs ON runs.id = run_id JOIN tasks ON tasks.id = task_id
WHERE latency_source = 'measured' AND latency_us AND workload NOT LIKE 'custom:%'"""
_SLOWEST_KEPT = 3.0  # beyond this many times a task's best, timing was cut short
_OFFSET_FORGIVEN = 0.6  # a task's mean error changes no ranking
_PULL_TO_PRESENT_COSTS = 0.5  # Most trials lie near an optimum, and say little of some costs.
# Each kind of plan has its own costs, and its own formula.
_MODELS: dict[type, tuple[Any, Any]] = {
    Plan: (Costs(), latency_us),
    StripPlan: (StripCosts(), strip_latency_us),
}


def read(path: Path) -> Iterator[Measurement]:
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        for workload, dtype, accumulate, out_dtype, schedule, version, measured_us in connection.execute(
            _QUERY
        ):
            yield (workload, dtype, accumulate, out_dtype), json.loads(schedule), version, measured_us


def rows_by_kind(measurements: Iterable[Measurement], device: Device) -> dict[type, list[tuple[float, ...]]]:
    by_task = defaultdict(list)
    for task, schedule, version, measured_us in measurements:
        by_task[task].append((schedule, version, measured_us))
    rows = defaultdict(list)
    for number, (task, trials) in enumerate(by_task.items()):
        generator = CUDAScheduleGenerator(parse_workload(*task), device)
        best_us = min(measured_us for *_, measured_us in trials)
        for schedule, version, measured_us in trials:
            config = generator.stored_config(schedule, version)
            if config and measured_us < _SLOWEST_KEPT * best_us:
                demand = generator.features(config)[1:]
                rows[type(generator.plan(config))].append((number, measured_us, best_us, *demand))
    return rows


class Trials:
    def __init__(self, rows: list[tuple[float, ...]], formula: Callable[[Demand, Any], Any]) -> None:
        self._formula = formula
        tasks, self.measured_us, best, *columns = np.array(rows, float).T
        self.tasks = np.unique(tasks, return_inverse=True)[1]
        self.demand = Demand(*columns)
        self.weights = best / self.measured_us / np.sqrt(np.bincount(self.tasks)[self.tasks] / 50)

    def errors(self, costs: Any) -> np.ndarray:
        errors = np.log(self._formula(self.demand, costs) / self.measured_us)
        offsets = np.bincount(self.tasks, errors) / np.bincount(self.tasks)
        return (errors - _OFFSET_FORGIVEN * offsets[self.tasks]) * self.weights

    def describe(self, costs: Any) -> str:
        predicted_us = self._formula(self.demand, costs)
        pairs = [
            (predicted_us[self.tasks == task], self.measured_us[self.tasks == task])
            for task in set(self.tasks)
        ]
        share = np.exp(
            np.mean([np.log(measured.min() / measured[guess.argmin()]) for guess, measured in pairs])
        )
        correlation = np.nanmean([spearmanr(*pair).statistic for pair in pairs])
        error = np.median(np.abs(predicted_us / self.measured_us - 1))
        return (
            f"median error {error:.1%}, rank correlation {correlation:.2f}, its pick {share:.1%} of the best"
        )


def fit(trials: Trials, costs: Any) -> Any:
    present = asdict(costs)

    def scaled(logs: np.ndarray) -> Any:
        return type(costs)(*(np.array(list(present.values())) * np.exp(logs)).tolist())

    def residuals(logs: np.ndarray) -> np.ndarray:
        return np.concatenate([trials.errors(scaled(logs)), _PULL_TO_PRESENT_COSTS * logs])

    start = np.zeros(len(present))
    return scaled(
        least_squares(residuals, start, bounds=(-3, 3), loss="soft_l1", f_scale=0.08, max_nfev=60).x
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path, nargs="+")
    parser.add_argument("--device", choices=MODELS, required=True, help="the card that measured them")
    flags = parser.parse_args()
    measurements = (measurement for path in flags.records for measurement in read(path))
    for kind, rows in rows_by_kind(measurements, MODELS[flags.device]).items():
        costs, formula = _MODELS[kind]
        found = Trials(rows, formula)
        fitted = fit(found, costs)
        print(f"{type(costs).__name__}\nbefore: {found.describe(costs)}\nafter: {found.describe(fitted)}")
        for name, value in asdict(fitted).items():
            print(f"    {name}: float = {value:.3g}")
