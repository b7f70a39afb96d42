"""The knobs that all fused kernels have, and what they must satisfy."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...hw_abstraction import Completion, Device, Intrinsic, UnitProduct
from ...space import CDParamGenerator, Config, FlipFlopParamGenerator, ParamGenerator, Space
from .._caches import Caches
from ..cuda._constraints import Constraints
from ..cuda._schedule import schedule_type
from ._fused_plan import FusedPlan

_MOST_WARPGROUPS = 3
_MOST_IDLE_WARPS = 4  # They have no rows, but share the copies.
_MOST_TILE_ROWS = 256


class ListedMapping(NamedTuple):
    name: str
    intrinsic: str
    outer_extents: Mapping[str, int]
    padding_share: float


def fusing_intrinsics(matched: Sequence[Intrinsic]) -> list[Intrinsic]:
    """Those whose sums a kernel can work on in registers. Of each DAG only the deepest shapes are worth having."""
    suitable = [each for each in matched if UnitProduct.suits(each)]
    deepest = {
        each.dag.name: max(other.shape[2] for other in suitable if other.dag is each.dag) for each in suitable
    }
    return [each for each in suitable if each.shape[2] == deepest[each.dag.name]]


class FusedPlanner(ABC):
    """A unit's product may have any of `widths` columns. An awaited instruction makes them all at once."""

    extents: Mapping[str, tuple[int, int, int]]  # of i, j and k, for each mapping by its name
    # After these knobs the plan is tried with the first choices of the rest, which ask the least of an SM.
    checkpoints: tuple[str, ...]

    def __init__(self, device: Device, intrinsics: Sequence[Intrinsic], widths: Collection[int]) -> None:
        self.device = device
        self.is_awaited = {
            each.dag.name: each.instruction.completion is Completion.AWAITED for each in intrinsics
        }
        self._sides = [
            (each, width // each.shape[1])
            for each in intrinsics
            for width in widths
            if (width == each.shape[1] if self.is_awaited[each.dag.name] else width % each.shape[1] == 0)
        ]
        self.intrinsics = {(each.dag.name, each.shape_name): each for each, _ in self._sides}
        self.caches = Caches()
        self.plan = self.caches(self._plan)
        has_tma = device.has_tma
        self.knobs = [
            ParamGenerator("intrinsic", (name for name, _ in self.intrinsics)),
            CDParamGenerator("shape", (shape for _, shape in self.intrinsics), has_default=False),
            ParamGenerator("mapping", self.extents),
            CDParamGenerator("frags_n", sorted(count for _, count in self._sides), has_default=False),
            CDParamGenerator("frags_m", (1, 2)),
            CDParamGenerator("units", (1, 2, 3, 4, 8), has_default=False),
            ParamGenerator("producers", (1, 0) if has_tma else (0,)),
            self._switch("persistent"),
            ParamGenerator("store", ("direct", "tma") if has_tma else ("direct",), has_default=False),
            *self._own_knobs(),
        ]
        self._schedule = schedule_type(tuple(knob.name for knob in self.knobs))._make

    def space(self, knobs: Sequence[ParamGenerator]) -> Space:
        """`knobs` are the planner's own, with all their choices or with fewer."""

        def has_rows(name: str, shape: str, mapping: str, frags_m: int, units: int) -> bool:
            m, rows = self.intrinsics[name, shape].shape[0], self.extents[mapping][0]
            if units * frags_m * m > _MOST_TILE_ROWS or (frags_m - 1) * m >= rows:
                return False
            if self.is_awaited[name]:
                return units <= _MOST_WARPGROUPS and (units - 1) * frags_m * m < rows
            return units <= _MOST_IDLE_WARPS or units // 2 * frags_m * m < rows

        space = Constraints(knobs)
        sides = ((each.dag.name, each.shape_name, count) for each, count in self._sides)
        space.one_of("the DAG has no such shape", ("intrinsic", "shape"), self.intrinsics)
        space.one_of("a unit's product cannot be so wide", ("intrinsic", "shape", "frags_n"), sides)
        space.rule("a unit has no rows", ("intrinsic", "shape", "mapping", "frags_m", "units"), has_rows)
        self._needs(space, "only a producer warp runs on to the next tile", "persistent", "producers")
        self._constrain(space)
        names, plainest = [knob.name for knob in knobs], tuple(knob.choices[0] for knob in self.knobs)
        for last in ("producers", *self.checkpoints, names[-1]):
            space.rule(
                "the block does not fit an SM, has idle parts, or cannot load its tiles so",
                names[: names.index(last) + 1],
                lambda *values: self.plan(values + plainest[len(values) :]),
                is_limit=True,
            )
        return space.finish()

    def mappings(self) -> list[ListedMapping]:
        """Each on the intrinsic that pads it least."""

        def listed(name: str, intrinsic: Intrinsic) -> ListedMapping:
            counts = [
                -(-extent // side) for extent, side in zip(self.extents[name], intrinsic.shape, strict=True)
            ]
            padding = 1 - math.prod(self.extents[name]) / math.prod((*counts, *intrinsic.shape))
            return ListedMapping(name, intrinsic.name, dict(zip("ijk", counts, strict=True)), padding)

        largest_first = sorted(self.intrinsics.values(), key=lambda each: -math.prod(each.shape))
        return [
            min((listed(name, each) for each in largest_first), key=lambda each: each.padding_share)
            for name in self.extents
        ]

    def _switch(self, name: str) -> ParamGenerator:
        """A knob that only a card with TMA can turn on."""
        return (
            FlipFlopParamGenerator(name, has_default=False)
            if self.device.has_tma
            else ParamGenerator(name, (0,))
        )

    @staticmethod
    def _needs(space: Constraints, reason: str, knob: str, other: str) -> None:
        space.table(reason, other, knob, lambda given, on: given or not on)

    @abstractmethod
    def _own_knobs(self) -> list[ParamGenerator]: ...

    @abstractmethod
    def _constrain(self, space: Constraints) -> None: ...

    @abstractmethod
    def _make_plan(self, schedule: Any, intrinsic: Intrinsic) -> FusedPlan: ...

    def _plan(self, config: Config) -> FusedPlan:
        schedule = self._schedule(config)
        return self._make_plan(schedule, self.intrinsics[schedule.intrinsic, schedule.shape])
