"""One cold search of a whole network by one system, and its score."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...core import InputError
from ...evaluators import RecordedGenerator, ReplayEvaluator
from ...hw_abstraction import Machine
from ...operators import Operator
from ...search import find_scheduler
from ...space import Config
from ...tasks import Narrowing, SearchOptions, build_generator
from ...tensorization_phases import Target, list_mappings
from ...tuning import StrategyProposer, task_of
from .._simulation import Simulation, TimedTrial
from ._arenas import Arena, SurrogateArena
from ._run import import_libraries


@dataclass(frozen=True)
class LayerArena:
    """A network's equal layers, and where their schedules are tried."""

    arena: Arena
    operator: Operator
    device: Machine
    count: int

    def new_generator(self, rule: str) -> Target:
        generator = self.arena.new_generator()
        if rule == "all":
            return generator
        if isinstance(self.arena, SurrogateArena):
            return self.arena.generator_under(rule)
        if not isinstance(generator, RecordedGenerator):
            generator = build_generator(self.operator, self.device, Narrowing(rule=rule))
            generator.forget()
            return generator
        allowed = {mapping.name for mapping in list_mappings(self.operator, self.device, None, rule, False)}
        held = {str(generator.space.schedule(config)["mapping"]) for config in generator.recorded.points}
        if not held & allowed:
            raise InputError(f"the space {self.arena.name} holds no mapping that --rule {rule} allows")
        narrowing = Narrowing(fixed={"mapping": sorted(held & allowed)} if held - allowed else {})
        return ReplayEvaluator(generator.recorded).generator(self.operator, narrowing)


def run_network(layers: Sequence[LayerArena], options: SearchOptions) -> list[TimedTrial]:
    import_libraries()
    generators = [layer.new_generator(options.narrowing.rule) for layer in layers]
    simulation, tasks = Simulation(), []
    for layer, generator in zip(layers, generators, strict=True):
        proposer, task = StrategyProposer(generator, options), task_of(layer.operator, layer.count)
        tasks.append(simulation.add(proposer, layer.arena.try_all, layer.arena.jobs, task))
    return simulation.run(find_scheduler(options.scheduler)(tasks, options.trials))


def score_network(
    trials: Sequence[TimedTrial], counts: Sequence[int], settled_us: Sequence[Mapping[Config, float]]
) -> dict[str, Any]:
    """A curve lists each fall of the network's latency, from the trial with which every layer has a kernel."""

    def curve(timed: Sequence[tuple[float, TimedTrial]]) -> list[list[float]]:
        bests_us = [math.inf] * len(counts)
        falls = []
        for when, trial in timed:
            if (us := settled_us[trial.task_index].get(trial.config, math.inf)) < bests_us[trial.task_index]:
                bests_us[trial.task_index] = us
                if math.isfinite(total_us := network_us(counts, bests_us)):
                    falls.append([round(when, 3), total_us])
        return falls

    in_time = sorted(trials, key=lambda trial: trial.finish_seconds)
    return {
        "trials": len(trials),
        "trials_by_layer": [sum(trial.task_index == at for trial in trials) for at in range(len(counts))],
        "seconds": round(in_time[-1].finish_seconds, 3),
        "by_trial": curve(list(enumerate(trials, 1))),
        "by_seconds": curve([(trial.finish_seconds, trial) for trial in in_time]),
    }


def network_us(counts: Sequence[int], latencies_us: Sequence[float]) -> float:
    return round(sum(count * us for count, us in zip(counts, latencies_us, strict=True)), 4)
