"""The schedules of an operator whose sums one kernel computes together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...hw_abstraction import Device, Intrinsic
from ...ir import ChainOperator, Operator
from ...space import Config, Value
from .._generator import narrowed
from .._target import Target
from ..cuda._demand import DEMAND_NAMES, Demand
from ._estimate import fused_latency_us
from ._fused_plan import FusedPlan
from ._fused_planner import FusedPlanner
from .online._planner import OnlinePlanner

Fixed = Mapping[str, Sequence[Value]]


def planner_for(operator: Operator, device: Device, intrinsics: Sequence[Intrinsic]) -> FusedPlanner:
    assert isinstance(operator, ChainOperator)
    return OnlinePlanner(operator, device, intrinsics)


class FusedGenerator(Target):
    feature_names = ("predicted_us", *DEMAND_NAMES)

    def __init__(
        self, operator: Operator, device: Device, intrinsics: Sequence[Intrinsic], fixed: Fixed
    ) -> None:
        self.__setstate__((operator, device, intrinsics, fixed))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._ingredients

    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        self._ingredients = ingredients
        self.planner = planner_for(*ingredients[:-1])
        self.space = self.planner.space(narrowed(self.planner.knobs, ingredients[-1]))
        self._demand = self.planner.caches(self._demand_of)

    def plan(self, config: Config) -> FusedPlan:
        return self.planner.plan(config)

    def predict_us(self, config: Config) -> float:
        return self._demand(config)[1]

    def features(self, config: Config) -> list[float]:
        demand, predicted_us = self._demand(config)
        return [predicted_us, *demand]

    def forget(self) -> None:
        self.planner.caches.clear()

    def _demand_of(self, config: Config) -> tuple[Demand, float]:
        demand = self.plan(config).demand()
        return demand, fused_latency_us(demand)
