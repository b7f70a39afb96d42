"""The knobs of sums that share an operand, and what they must satisfy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....hw_abstraction import Device, Intrinsic
from ....space import CDParamGenerator, ParamGenerator
from ...cuda._constraints import Constraints
from ...mapping._axis import volume
from .._fused_planner import FusedPlanner
from .._rings import rounded_up
from ._plan import SiblingPlan, SiblingTiling
from ._sums import FEWEST_COLUMNS, MOST_COLUMNS, SiblingSums

_DEPTHS = (32, 64, 128, 256)


class SiblingPlanner(FusedPlanner):
    checkpoints = ("store", "pair")

    def __init__(self, sums: SiblingSums, device: Device, intrinsics: Sequence[Intrinsic]) -> None:
        self._sums, count = sums, len(sums.products)
        self.extents = {sums.mapping.name: (volume(sums.rows), volume(sums.columns), volume(sums.depth))}
        whole = rounded_up(volume(sums.columns), FEWEST_COLUMNS)
        sides = (
            [whole]
            if sums.after
            else range(FEWEST_COLUMNS, min(whole, MOST_COLUMNS // count) + 1, FEWEST_COLUMNS)
        )
        super().__init__(device, intrinsics, [count * side for side in sides])
        self._tiling = self.caches(self._make_tiling)

    def _own_knobs(self) -> list[ParamGenerator]:
        depths = [depth for depth in _DEPTHS if depth == _DEPTHS[0] or depth < 2 * volume(self._sums.depth)]
        return [
            CDParamGenerator("tile_k", depths, has_default=False),
            self._switch("pair"),
            CDParamGenerator("stages", (1, 2, 3, 4, 5, 6, 8, 12), has_default=False),
        ]

    def _constrain(self, space: Constraints) -> None:
        self._needs(space, "only TMA shares a tile between blocks", "pair", "producers")

    def _make_tiling(self, sides: tuple[int, int, int], peers: int) -> SiblingTiling:
        return SiblingTiling(self._sums, sides, peers)

    def _make_plan(self, schedule: Any, intrinsic: Intrinsic) -> SiblingPlan:
        m, n, _ = intrinsic.shape
        sides = (
            schedule.units * schedule.frags_m * m,
            schedule.frags_n * n // len(self._sums.products),
            schedule.tile_k,
        )
        return SiblingPlan(self.device, schedule, intrinsic, self._tiling(sides, 1 + schedule.pair))
