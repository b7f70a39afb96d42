"""The plans of several kernels, as one program."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ....ir import STEP_MARK, Operator, Program, Scratch, TensorMap
from ...cuda.parts._launch import OrdinaryLaunch

if TYPE_CHECKING:
    from ....hw_abstraction import Device
    from ....ir import BuiltKernel, Lowered
    from ...cuda._estimate import Estimate

_FIRST_FUNCTION = "__device__ __forceinline__"


@dataclass(frozen=True)
class _Part:
    """One plan's kernels, under names that no other's have. The printer takes it for a plan."""

    operator: Operator
    device: Device
    launch: OrdinaryLaunch
    lowered: Lowered

    def lower(self) -> Lowered:
        return self.lowered


class ApartPlan:
    """The search chooses the plan at `tuned`. The emulator runs all but the last kernel whole."""

    def __init__(
        self,
        operator: Operator,
        plans: Sequence[Any],
        tuned: int,
        results: Sequence[Scratch],
        other_us: float,
    ) -> None:
        self.operator, self._plans, self._tuned, self._results, self._other_us = (
            operator,
            plans,
            tuned,
            results,
            other_us,
        )
        self.tuned, last = plans[tuned], plans[-1]
        self.device, self.intrinsic, self.mapping = (
            self.tuned.device,
            self.tuned.intrinsic,
            self.tuned.mapping,
        )
        self.schedule, self.launch = self.tuned.schedule, last.launch
        self.blocks, self.threads, self.tiles, self.steps = last.blocks, last.threads, last.tiles, last.steps
        self.team_blocks, self.team_tiles = last.team_blocks, last.team_tiles

    def launched(self, launch: OrdinaryLaunch) -> ApartPlan:
        plans = [plan.launched(launch) for plan in self._plans]
        return ApartPlan(self.operator, plans, self._tuned, self._results, self._other_us)

    def lower(self) -> Lowered:
        return self._joined(self._parts())

    def build(self) -> Program:
        from ...cuda._program import generate

        parts, sources = self._parts(), []
        for number, part in enumerate(parts):
            plan: Any = part
            preamble, _, code = generate(plan).source.partition(_FIRST_FUNCTION)
            # Two parts may have different device functions of one name.
            names = "|".join({name for kernel in part.lowered.kernels for name in kernel.calls})
            sources.append(re.sub(rf"\b({names})\(", rf"\1_{number}(", _FIRST_FUNCTION + code))
        lowered, operator = self._joined(parts), self.operator
        launches = tuple(kernel.launch for kernel in lowered.kernels)
        frozen = tuple(tensor.name for tensor in operator.frozen_inputs)
        tensors = (operator.inputs, operator.output, lowered.scratch)
        return Program(preamble + "\n".join(sources), self.device.arch, *tensors, launches, frozen)

    def estimate(self, registers: int | None = None) -> Estimate:
        own = self.tuned.estimate(registers if self.tuned is self._plans[-1] else None)
        return replace(own, latency_us=own.latency_us + self._other_us)

    def parts(self) -> dict[str, str]:
        return self.tuned.parts() | {"chain": "several kernels"}

    def describe_mapping(self) -> str:
        return self.tuned.describe_mapping()

    def describe(self) -> str:
        return f"step {self._tuned + 1} of {len(self._plans)} is searched:\n{self.tuned.describe()}"

    def _joined(self, parts: Sequence[_Part]) -> Lowered:
        kernels = tuple(kernel for part in parts for kernel in part.lowered.kernels)
        scratch = (*self._results, *(each for part in parts for each in part.lowered.scratch))
        return replace(parts[-1].lowered, kernels=kernels, scratch=scratch)

    def _parts(self) -> list[_Part]:
        parts = []
        for number, plan in enumerate(self._plans):
            lowered = plan.lower()
            names = {each.name: f"{each.name}_{number}_" for each in lowered.scratch}
            kernels = tuple(_renamed(kernel, f"{STEP_MARK}{number}", names) for kernel in lowered.kernels)
            scratch = tuple(replace(each, name=names[each.name]) for each in lowered.scratch)
            parts.append(
                _Part(
                    plan.operator,
                    self.device,
                    self.launch,
                    replace(lowered, kernels=kernels, scratch=scratch),
                )
            )
        return parts


def _renamed(kernel: BuiltKernel, suffix: str, buffers: dict[str, str]) -> BuiltKernel:
    def argument(old: str | TensorMap) -> str | TensorMap:
        return (
            buffers.get(old, old)
            if isinstance(old, str)
            else replace(old, buffer=buffers.get(old.buffer, old.buffer))
        )

    launch = kernel.launch
    launch = replace(launch, kernel=launch.kernel + suffix, arguments=tuple(map(argument, launch.arguments)))
    return replace(kernel, function=kernel.function.with_attr("global_symbol", launch.kernel), launch=launch)
