"""The schedules of an operator whose sums one kernel computes together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...hw_abstraction import Device, Intrinsic
from ...ir import ChainOperator, Operator
from ...space import CDParamGenerator, Config, Either, ParamGenerator, Space, Value, joined_knobs
from .._generator import has_a_point, narrowed, require_a_point
from .._target import Target
from ..cuda._demand import DEMAND_NAMES, Demand
from ..mapping._match import match
from ._estimate import fused_latency_us
from ._fused_plan import FusedPlan
from ._fused_planner import FusedPlanner, fusing_intrinsics
from ._target import ChainTarget
from .online._planner import OnlinePlanner
from .siblings._planner import SiblingPlanner
from .siblings._sums import sibling_sums

Fixed = Mapping[str, Sequence[Value]]
_SELECTOR = "statistics"
_IN_A_PASS, _FUSED = "pass", "fused"


def fused_generator(operator: Operator, device: Device, intrinsic: str | None) -> FusedGenerator | None:
    """None if no one kernel can compute the operator on this card, with these instructions."""
    is_chain = isinstance(operator, ChainOperator) and not operator.obstacle
    if not (is_chain or sibling_sums(operator)):
        return None
    intrinsics = fusing_intrinsics(match(operator, device, intrinsic))
    generator = FusedGenerator(operator, device, intrinsics, {}) if intrinsics else None
    return generator if generator and generator.planner.intrinsics and has_a_point(generator.space) else None


class FusedGenerator(ChainTarget):
    feature_names = ("predicted_us", *DEMAND_NAMES)

    def __init__(
        self, operator: Operator, device: Device, intrinsics: Sequence[Intrinsic], fixed: Fixed
    ) -> None:
        self.__setstate__((operator, device, intrinsics, fixed))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._ingredients

    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        self._ingredients = ingredients
        self.operator, device, intrinsics, fixed = ingredients
        sums = sibling_sums(self.operator)
        self.planner: FusedPlanner = (
            SiblingPlanner(sums, device, intrinsics)
            if sums
            else OnlinePlanner(self.operator, device, intrinsics)
        )
        self.space = self.planner.space(narrowed(self.planner.knobs, fixed))
        self._demand = self.planner.caches(self._demand_of)

    def with_fixed(self, fixed: Fixed) -> FusedGenerator:
        operator, device, intrinsics, _ = self._ingredients
        generator = FusedGenerator(operator, device, intrinsics, fixed) if fixed else self
        require_a_point(self.operator, generator.space)
        return generator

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


class PassOrFusedGenerator(ChainTarget):
    """Row statistics before one product. A pass takes them once, and a fused kernel once for each tile of columns."""

    feature_names = FusedGenerator.feature_names

    def __init__(self, in_a_pass: Target, fused: FusedGenerator, fixed: Fixed) -> None:
        self.__setstate__((in_a_pass, fused, fixed))
        require_a_point(fused.operator, self.space)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._ingredients

    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        self._ingredients = ingredients
        self._in_a_pass, fused, fixed = ingredients
        self._owners = {
            _marked(each.space, way): each for each, way in ((self._in_a_pass, _IN_A_PASS), (fused, _FUSED))
        }
        spaces = list(self._owners)
        self.space: Either = Either(_SELECTOR, spaces, narrowed(joined_knobs(spaces), fixed))

    def plan(self, config: Config) -> Any:
        owner, own = self._owner(config)
        return owner.plan(own)

    def predict_us(self, config: Config) -> float:
        owner, own = self._owner(config)
        return owner.predict_us(own)

    def features(self, config: Config) -> list[float]:
        owner, own = self._owner(config)
        return owner.features(own)

    def forget(self) -> None:
        for owner in self._owners.values():
            owner.forget()

    def _owner(self, config: Config) -> tuple[Target, Config]:
        space, own = self.space.split(config)
        return self._owners[space], own[1:]


def _marked(space: Space, way: str) -> Space:
    """The same space behind a knob that names it. Its knobs become plain ones, which can be joined."""
    knobs = [
        (CDParamGenerator if isinstance(knob, CDParamGenerator) else ParamGenerator)(
            knob.name, knob.choices, knob.has_default
        )
        for knob in space.knobs
    ]
    return Space(
        [ParamGenerator(_SELECTOR, (way,), has_default=False), *knobs], space.definitions, space.checks
    )
