"""The schedules of a chain's largest product. The analytic model picks those of the others."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....core import cached_property
from ....hw_abstraction import Device
from ....ir import SUM, ChainOperator, Expr, Load, Operator, Scratch, loads, replaced, substitute, variables
from ....space import Config, Value
from ..._target import Target
from ...cuda._generator import CUDAScheduleGenerator
from .._target import ChainTarget
from ._passes import RowPass
from ._plan import ApartPlan

_SAMPLES, _STARTS, _MOVES = 48, 3, 150


def needs_several_kernels(operator: Operator) -> bool:
    """The kernels of one product can take plain sums ahead of it, and no more."""
    return any(each.is_matrix_product or each.reducer != "sum" for each in operator.earlier)


def steps_of(operator: Operator, device: Device) -> list[Operator | RowPass]:
    """Each matrix product is an operator of its own, and reads the results of the steps before it as inputs."""
    whole = operator.in_steps() if isinstance(operator, ChainOperator) else operator
    steps: list[Operator | RowPass] = []
    last: Operator | RowPass = replace(
        whole, earlier=(), is_frozen=False, inputs=_read(whole.a, whole.b, whole.epilogue)
    )
    for each in whole.earlier:
        if not (each.product and (each.is_matrix_product or isinstance(operator, ChainOperator))):
            steps.append(
                RowPass(whole, device, each.result, (each.spatial, each.reduce), each.term, each.reducer)
            )
            continue
        steps.append(replace(each.product, name=operator.name))
        if each.main_place:  # The output's own sum is there already.
            stored = Load(each.result, each.main_place)
            values = {loop.name: index for loop, index in zip(each.spatial, stored.indices, strict=True)}
            epilogue = replaced(whole.epilogue, substitute(each.product.epilogue, values), stored)
            if SUM.name not in variables(epilogue):
                last = RowPass(whole, device, whole.output, (whole.spatial, ()), epilogue)
    return [*steps, last]


def largest_product(steps: Sequence[Operator | RowPass]) -> Operator:
    return max(
        (each for each in reversed(steps) if isinstance(each, Operator)), key=lambda each: each.operations
    )


def _read(*exprs: Expr) -> Any:
    return tuple(dict.fromkeys(load.tensor for expr in exprs for load in loads(expr)))


def _predicted_best(generator: Target) -> Config:
    """A short descent from the best of some random points."""
    rng, space = random.Random(0), generator.space
    points = sorted(filter(None, (space.sample(rng) for _ in range(_SAMPLES))), key=generator.predict_us)[
        :_STARTS
    ]
    for at in range(len(points) * _MOVES):
        move = space.neighbour(points[at % len(points)], rng)
        if move and generator.predict_us(move) < generator.predict_us(points[at % len(points)]):
            points[at % len(points)] = move
    return min(points, key=generator.predict_us)


class ApartGenerator(ChainTarget):
    feature_names = CUDAScheduleGenerator.feature_names

    def __init__(self, operator: Operator, device: Device, *narrowing: Any) -> None:
        """`narrowing` is the rest of `CUDAScheduleGenerator`'s arguments, and holds for the largest product."""
        self._operator, self._device = operator, device
        self._steps = steps_of(operator, device)
        largest = largest_product(self._steps)
        self._tuned = next(at for at, step in enumerate(self._steps) if step is largest)
        self._generator = CUDAScheduleGenerator(largest, device, *narrowing)
        whole = operator.in_steps() if isinstance(operator, ChainOperator) else operator
        self._results = [Scratch(each.result.name, each.result.size_bytes) for each in whole.earlier]

    @property
    def space(self) -> Any:  # type: ignore[override]
        return self._generator.space

    def plan(self, config: Config) -> ApartPlan:
        plans, other_us = self._others
        plans = [*plans[: self._tuned], self._generator.plan(config), *plans[self._tuned :]]
        return ApartPlan(self._operator, plans, self._tuned, self._results, other_us)

    def predict_us(self, config: Config) -> float:
        return self._generator.predict_us(config) + self._others[1]

    def features(self, config: Config) -> list[float]:
        return [self.predict_us(config), *self._generator.features(config)[1:]]

    def stored_config(self, schedule: Mapping[str, Value], version: int) -> Config | None:
        return self._generator.stored_config(schedule, version)

    def forget(self) -> None:
        self._generator.forget()

    @cached_property
    def _others(self) -> tuple[list[Any], float]:
        """The plans of the steps that are not searched, and how long they take together."""
        plans, total_us = [], 0.0
        for step in (*self._steps[: self._tuned], *self._steps[self._tuned + 1 :]):
            if isinstance(step, RowPass):
                plan, latency_us = step, step.latency_us
            else:
                generator = CUDAScheduleGenerator(step, self._device)
                config = _predicted_best(generator)
                plan, latency_us = generator.plan(config), generator.predict_us(config)
            plans.append(plan)
            total_us += latency_us
        return plans, total_us
