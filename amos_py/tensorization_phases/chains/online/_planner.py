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

_KEY_STEP, _MOST_TILE_KEYS = 16, 256  # Weights come in fragments of 16 keys.
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128)
_MOST_CLUSTER_BLOCKS = 8
_MOST_SPLIT_WAVES = 4
_TILE_KNOBS = ("intrinsic", "shape", "mapping", "frags_n", "frags_m", "units")


class OnlinePlanner(FusedPlanner):
    checkpoints = ("store", "query_stages")

    def __init__(self, operator: ChainOperator, device: Device, intrinsics: Sequence[Intrinsic]) -> None:
        loops = ChainLoops(operator)
        self._mappings = {each.virtual.name: each for each in loops.mappings()}
        self.extents = {
            name: (volume(each.rows), loops.key.extent, volume(loops.depth))
            for name, each in self._mappings.items()
        }
        widest = min(rounded_up(loops.key.extent, _KEY_STEP), _MOST_TILE_KEYS)
        super().__init__(device, intrinsics, range(_KEY_STEP, widest + 1, _KEY_STEP))
        self._tiling = self.caches(self._make_tiling)

    def _own_knobs(self) -> list[ParamGenerator]:
        has_tma = self.device.has_tma
        return [
            CDParamGenerator("overlap", (0, 1, 2) if has_tma else (0,), has_default=False),
            self._switch("turns"),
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

        def has_work(*values: Any) -> bool:
            tiling, splits = self._tiling_of(*values[:-1]), values[-1]
            blocks = tiling.batch.tiles * tiling.rows.tiles * splits
            return splits == 1 or (
                splits <= tiling.most_steps and blocks <= _MOST_SPLIT_WAVES * self.device.sm_count
            )

        def unsplit(reason: str, knob: str, plain: object) -> None:
            space.table(reason, knob, "key_splits", lambda value, splits: splits == 1 or value == plain)

        space.table(
            "only an awaited instruction overlaps",
            "intrinsic",
            "overlap",
            lambda name, on: self.is_awaited[name] or not on,
        )
        self._needs(space, "only a producer warp lets steps overlap", "overlap", "producers")
        # Where the two products never run together, ptxas 13.0 can give the weights the queries' registers.
        space.rule(
            "an awaited instruction holds its queries only where steps overlap",
            ("intrinsic", "overlap", "hold_queries"),
            lambda name, overlap, holds: bool(overlap) or not (holds and self.is_awaited[name]),
        )
        self._needs(space, "units take turns only where steps overlap", "turns", "overlap")
        space.table("one unit takes no turns", "units", "turns", lambda units, on: units > 1 or not on)
        space.table(
            "only a persistent block has a second tile of queries",
            "persistent",
            "query_stages",
            lambda on, stages: on or stages == 1,
        )
        space.rule(
            "a split of the keys has no work, or the card is full without it",
            (*_TILE_KNOBS, "key_splits"),
            has_work,
        )
        space.table("the splits cannot meet this way", "key_splits", "meeting", can_meet)
        unsplit("a split excludes persistent blocks", "persistent", 0)
        unsplit("merged rows are stored directly", "store", "direct")

    def _make_tiling(self, mapping: str, tile_rows: int, tile_keys: int) -> ChainTiling:
        return ChainTiling(self._mappings[mapping], tile_rows, tile_keys)

    def _tiling_of(self, *values: Any) -> ChainTiling:
        name, shape, mapping, frags_n, frags_m, units = values
        m, n, _ = self.intrinsics[name, shape].shape
        return self._tiling(mapping, units * frags_m * m, frags_n * n)

    def _make_plan(self, schedule: Any, intrinsic: Intrinsic) -> OnlinePlan:
        tiling = self._tiling_of(*(getattr(schedule, name) for name in _TILE_KNOBS))
        return OnlinePlan(self.device, schedule, intrinsic, tiling)
