"""The knobs of two products in a row, and what they must satisfy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....hw_abstraction import Device, Intrinsic
from ....ir import ChainOperator
from ....space import CDParamGenerator, FlipFlopParamGenerator, ParamGenerator
from ...cuda._constraints import Constraints
from ...mapping._axis import volume
from .._fused_planner import FusedPlanner
from .._rings import rounded_up
from ._loops import ChainLoops
from ._plan import ChainTiling, OnlinePlan

_KEY_STEP = 16  # Weights come in fragments of so many keys.
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)
_MOST_CLUSTER_BLOCKS = 8
_MOST_SPLIT_WAVES = 4
_TILE_KNOBS = ("intrinsic", "shape", "mapping", "frags_n", "frags_m", "units")


class OnlinePlanner(FusedPlanner):
    def __init__(self, operator: ChainOperator, device: Device, intrinsics: Sequence[Intrinsic]) -> None:
        self._mappings = {each.virtual.name: each for each in ChainLoops(operator).mappings()}
        self.row_counts = {name: volume(each.rows) for name, each in self._mappings.items()}
        widths = range(_KEY_STEP, min(rounded_up(operator.key.extent, _KEY_STEP), 256) + 1, _KEY_STEP)
        super().__init__(device, intrinsics, widths)
        self._tiling = self.caches(self._make_tiling)

    def _own_knobs(self) -> list[ParamGenerator]:
        has_tma = self.device.has_tma
        return [
            CDParamGenerator("overlap", (0, 1, 2), has_default=False)
            if has_tma
            else ParamGenerator("overlap", (0,)),
            FlipFlopParamGenerator("turns", has_default=False) if has_tma else ParamGenerator("turns", (0,)),
            FlipFlopParamGenerator("hold_queries"),
            CDParamGenerator("query_stages", (1, 2) if has_tma else (1,)),
            CDParamGenerator("key_splits", _SPLITS),
            ParamGenerator("meeting", ("none", "cluster", "scratch") if has_tma else ("none", "scratch")),
            CDParamGenerator("stages", (1, 2, 3, 4, 6), has_default=False),
        ]

    def _constrain(self, space: Constraints) -> None:
        def can_meet(splits: int, meeting: str) -> bool:
            return (splits == 1) == (meeting == "none") and (
                meeting != "cluster" or splits <= _MOST_CLUSTER_BLOCKS
            )

        def has_work(*values: int) -> bool:
            tiling, splits = self._tiling_of(*values[:-1]), values[-1]
            blocks = tiling.batch.tiles * tiling.rows.tiles * splits
            return splits == 1 or (
                splits <= tiling.most_steps and blocks <= _MOST_SPLIT_WAVES * self.device.sm_count
            )

        def suits_tma(*values: int) -> bool:
            tiling = self._tiling_of(*values[:-1])
            return not values[-1] or all(
                each.suits_tma for each in (tiling.query_copy, tiling.key_copy, tiling.value_copy)
            )

        space.rule("an operand's tile is no box", (*_TILE_KNOBS, "producers"), suits_tma)
        space.table(
            "only an awaited instruction overlaps",
            "intrinsic",
            "overlap",
            lambda name, on: not on or self.is_awaited[name],
        )
        space.table(
            "only a producer warp lets steps overlap",
            "producers",
            "overlap",
            lambda warps, on: warps or not on,
        )
        space.table(
            "units take turns only where steps overlap",
            "overlap",
            "turns",
            lambda overlap, on: overlap or not on,
        )
        space.table("one unit takes no turns", "units", "turns", lambda units, on: units > 1 or not on)
        space.table(
            "only a persistent block has a second tile of queries",
            "persistent",
            "query_stages",
            lambda on, stages: on or stages == 1,
        )
        space.rule(
            "a split of the keys has no work, or the card is full without",
            (*_TILE_KNOBS, "key_splits"),
            has_work,
        )
        space.table("the splits cannot meet this way", "key_splits", "meeting", can_meet)
        space.table(
            "a split excludes persistent blocks",
            "persistent",
            "key_splits",
            lambda on, splits: splits == 1 or not on,
        )
        space.table(
            "merged rows are stored directly",
            "store",
            "key_splits",
            lambda store, splits: splits == 1 or store == "direct",
        )

    def _make_tiling(self, mapping: str, tile_rows: int, tile_keys: int) -> ChainTiling:
        return ChainTiling(self._mappings[mapping], tile_rows, tile_keys)

    def _tiling_of(self, *values: Any) -> ChainTiling:
        name, shape, mapping, frags_n, frags_m, units = values
        m, n, _ = self.intrinsics[name, shape].shape
        return self._tiling(mapping, units * frags_m * m, frags_n * n)

    def _make_plan(self, schedule: Any, intrinsic: Intrinsic) -> OnlinePlan:
        tiling = self._tiling_of(*(getattr(schedule, name) for name in _TILE_KNOBS))
        return OnlinePlan(self.device, schedule, intrinsic, tiling)
