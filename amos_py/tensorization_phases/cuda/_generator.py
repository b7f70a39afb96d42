"""The schedules of an operator on a GPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from ...core import stage
from ...hw_abstraction import Device, Intrinsic
from ...ir import Operator
from ...space import Config, Either, Value, joined_knobs
from .._caches import analyses
from .._generator import ScheduleGenerator, narrowed
from ..mapping._applier import VirtualMapping
from ..mapping._contraction import contraction_of
from ..mapping._match import is_lane_wise
from ..mapping._stencil import stencil_of
from ._costs import COSTS, COSTS_OF_VERSION_2
from ._demand import DEMAND_NAMES, DEMAND_NAMES_OF_VERSION_2, Demand, demand_of
from ._estimate import feature_table, latency_us
from ._plan import Plan
from ._planner import Planner
from ._schedule import GENERATOR_VERSION, RESUMED_VERSIONS, knobs_after, todays_schedule
from .strips._estimate import strip_demand, strip_latency_us
from .strips._planner import StripPlanner

_FEWEST_FOR_A_TABLE = 16  # its NumPy calls cost about as much as so many plans one by one


class CUDAScheduleGenerator(ScheduleGenerator):
    """Every instruction, mapping and schedule of one operator on one GPU."""

    feature_names = ("predicted_us", *DEMAND_NAMES)

    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        super().__setstate__(ingredients)
        operator, device, intrinsics, mappings, allowed, fixed, *dated = ingredients
        version = dated[0] if dated else GENERATOR_VERSION
        self._costs, self._lacking = COSTS, knobs_after(version)
        if version == 2:
            self._costs, self.feature_names = COSTS_OF_VERSION_2, ("predicted_us", *DEMAND_NAMES_OF_VERSION_2)
            # It had no strips of groups.
            mappings = [mapping for mapping in mappings if len(mapping.lanes) < 2]
        self.mappings = [mapping.name for mapping in mappings]
        self._planners = planners = _planners(operator, device, intrinsics, mappings, allowed, version)
        if len(planners) == 1:
            self.space = planners[0].space(narrowed(planners[0].knobs, fixed))
        else:
            self._owners = {planner.space(planner.knobs): planner for planner in planners}
            spaces = list(self._owners)
            self.space = Either("intrinsic", spaces, narrowed(joined_knobs(spaces), fixed))
        self._demand = planners[0].caches(self._demand_of)

    def as_of(self, version: int) -> CUDAScheduleGenerator:
        if version >= GENERATOR_VERSION:
            return self
        *others, fixed = self._ingredients[:6]
        version = max(version, RESUMED_VERSIONS.start)  # The first of these stands in for those before it.
        fixed = {name: values for name, values in fixed.items() if name not in knobs_after(version)}
        dated = type(self).__new__(type(self))
        dated.__setstate__((*others, fixed, version))
        return dated

    def plan(self, config: Config) -> Any:
        planner, own = self._owner(config)
        return planner.plan(own)

    def predict_us(self, config: Config) -> float:
        return self._demand(config)[1]

    def features(self, config: Config) -> list[float]:
        demand, predicted_us = self._demand(config)
        return [predicted_us, *demand][: len(self.feature_names)]

    def feature_table(self, configs: Sequence[Config]) -> np.ndarray:
        """The `features` of a batch, at a fraction of their cost."""
        if len(configs) < _FEWEST_FOR_A_TABLE:
            return super().feature_table(configs)
        with stage("plan"):
            plans = list(map(self.plan, configs))
        if isinstance(self._planners[-1], Planner):
            return feature_table(plans, self._costs)[:, : len(self.feature_names)]
        table = np.empty((len(plans), len(self.feature_names)))
        is_tiled = np.array([isinstance(plan, Plan) for plan in plans])
        if is_tiled.any():
            table[is_tiled] = feature_table(list(compress(plans, is_tiled)), self._costs)[:, : table.shape[1]]
        if not is_tiled.all():
            table[~is_tiled] = super().feature_table(list(compress(configs, ~is_tiled)))
        return table

    def stored_config(self, schedule: Mapping[str, Value], version: int) -> Config | None:
        todays = todays_schedule(schedule, version)
        if todays is None or any(todays.pop(name, value) != value for name, value in self._lacking.items()):
            return None
        return self.space.config(todays)

    def map_loops(self, config: Config) -> None:
        planner, own = self._owner(config)
        if isinstance(planner, Planner):
            planner.tiled_by(planner.schedule(own))

    def forget(self) -> None:
        analyses.clear()
        for planner in self._planners:
            planner.forget()

    def _owner(self, config: Config) -> tuple[Planner | StripPlanner, Config]:
        if not isinstance(self.space, Either):
            return self._planners[0], config
        space, own = self.space.split(config)
        return self._owners[space], own

    def _demand_of(self, config: Config) -> tuple[Demand, float]:
        plan = self.plan(config)
        if isinstance(plan, Plan):
            return (demand := demand_of(plan)), latency_us(demand, self._costs)
        return (demand := strip_demand(plan)), strip_latency_us(demand)


def _planners(
    operator: Operator,
    device: Device,
    intrinsics: Sequence[Intrinsic],
    mappings: Sequence[VirtualMapping],
    pairs: Sequence[tuple[str, ...]],
    version: int,
) -> list[Planner | StripPlanner]:
    """A matrix instruction makes kernels of tiles, and a lane-wise one kernels of strips."""
    planners: list[Planner | StripPlanner] = []
    if on_tiles := [mapping for mapping in mappings if not mapping.lanes]:
        matrices = [found for found in intrinsics if not is_lane_wise(found)]
        planners.append(Planner(operator, device, matrices, on_tiles, pairs, version))
    for mapping in mappings:
        if mapping.lanes and (stencil := stencil_of(contraction_of(operator))):
            wise = [
                found for found in intrinsics if (found.dag.name, found.shape_name, mapping.name) in pairs
            ]
            planners.append(StripPlanner(stencil, device, wise, mapping))
    return planners
