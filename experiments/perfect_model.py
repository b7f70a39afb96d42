"""How far strategies get on the whole spaces when their cost model is perfect, so that only the search can fail.

The prior is the surrogate's own latency, without noise, and the cost model answers with the prior.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from _common import RESULTS_FOLDER

from amos_py import AmosError
from amos_py.recorded import WHOLE_FORMAT, shipped_names
from amos_py.report import print_comparison
from amos_py.search import CostModel, HeronEntryGenerator
from amos_py.space import Config, ParamGenerator, Value
from amos_py.studies import CompareOptions, SurrogateArena, compare, without_schedules
from amos_py.studies._comparison._file import save_curves
from amos_py.tensorization_phases import Target

NOTE = (
    "The cost model is perfect: in place of the analytic prior, the strategies were given the surrogate's own "
    "latency of every point, and they learned nothing. Their seconds therefore mean little."
)


class PriorAsItIs(CostModel):
    """A model that learned the prior's error would learn only the trials' noise."""

    def fit(self, features: np.ndarray, log_priors: np.ndarray, log_latencies: np.ndarray) -> None:
        pass

    def predict(self, features: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
        return log_priors


class Inheriting(HeronEntryGenerator):
    """A control that is no longer Heron: every knob but one takes a parent's value where it can."""

    def child(self, mother: Config, father: Config, keys: list[str]) -> Config | None:
        parents = self.space.schedule(mother), self.space.schedule(father)
        mutated = self.rng.choice([knob for knob in self.space.knobs if len(knob.choices) > 1])

        def prefer(knob: ParamGenerator) -> list[Value]:
            if knob is mutated:
                return self.rng.sample(knob.choices, len(knob.choices))
            return knob.by_distance(self.rng.choice(parents)[knob.name])

        return self.space.complete(prefer)


class PerfectArena(SurrogateArena):
    def new_generator(self) -> Target:
        return _Foreseen(super().new_generator(), self)

    def true_us(self, configs: Sequence[Config]) -> list[float]:
        """A search is scored by these very latencies."""
        settled_us = self.settled_us(dict.fromkeys(configs, 1.0))
        return [settled_us[config] for config in configs]


class _Foreseen(Target):
    """A point's true latency is its prediction, and its only feature."""

    def __init__(self, generator: Target, arena: PerfectArena) -> None:
        self.space = generator.space
        self._generator, self._arena = generator, arena
        self._known_us: dict[Config, float] = {}

    def plan(self, config: Config) -> Any:
        return self._generator.plan(config)

    def predict_us(self, config: Config) -> float:
        return self.features(config)[0]

    def features(self, config: Config) -> list[float]:
        return self.feature_table([config])[0].tolist()

    def feature_table(self, configs: Sequence[Config]) -> np.ndarray:
        if new := [config for config in configs if config not in self._known_us]:
            self._known_us.update(zip(new, self._arena.true_us(new), strict=True))
        return np.array([[self._known_us[config]] for config in configs])


def study(flags: argparse.Namespace) -> dict[str, Any]:
    options = CompareOptions(
        strategies=flags.strategies.split(","),
        baseline=None,
        priors=["analytic"],
        trials=flags.trials,
        batch=16,
        seeds=flags.seeds,
        seconds=flags.time,
        jobs=1,
        # Heron would otherwise ask the surrogate for one point at a time, which is slower.
        features=["analytic"],
        cost_models=[f"{__file__}:PriorAsItIs"],
    )
    comparison = compare([PerfectArena(name) for name in flags.spaces.split(",")], options)
    # The notes on those two choices would only mislead, and one holds this file's path.
    comparison["notes"] = [NOTE, *(note for note in comparison["notes"] if "were given --" not in note)]
    return without_schedules(comparison)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategies", default="heron,gta,auto,random", help="default: %(default)s")
    parser.add_argument("--spaces", default=",".join(shipped_names(WHOLE_FORMAT)), help="by default all")
    parser.add_argument("--trials", type=int, default=96, help="default: %(default)s")
    parser.add_argument("--seeds", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--time", type=float, metavar="SECONDS", help="begin no seed that would end later")
    parser.add_argument("--out", type=Path, default=RESULTS_FOLDER, help="the folder for the curves")
    flags = parser.parse_args()
    path = flags.out / "perfect_model.curves.json.xz"
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
        comparison = study(flags)
        save_curves(comparison, path)
    except (AmosError, OSError) as error:
        sys.exit(f"perfect_model: {error}")
    print_comparison({**comparison, "file": str(path)})
