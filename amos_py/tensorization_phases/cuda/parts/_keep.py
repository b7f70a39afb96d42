"""A persistent block may load one operand for its first tile only, and keep it along all of k."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ....ir import Condition, Index, equal
from ....space import ParamGenerator
from .._points import digits
from .._resources import rows_fit_shared
from ._multicast import MULTICASTS
from ._operands import OperandStream
from ._order import TileOrder
from ._part import LaterKnob, Part

if TYPE_CHECKING:
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner, TiledLoops


class Keep(Part):
    later_knobs = {"keep": LaterKnob(version=2, implied="none")}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("keep", ("none", "a", "b") if planner.device.has_tma else ("none",))

    def constrain(self, space: SpaceBuilder) -> None:
        space.table(
            "only a persistent block keeps an operand",
            "persistent",
            "keep",
            lambda is_persistent, keep: is_persistent or keep == "none",
        )
        space.table(
            "a kept operand is not multicast",
            "multicast",
            "keep",
            lambda multicast, keep: keep == "none" or getattr(MULTICASTS[multicast], keep) == 1,
        )
        space.table(
            "a kept operand sets the order of tiles",
            "keep",
            "raster",
            lambda keep, raster: keep == "none" or raster == 1,
        )
        space.table(
            "a kept operand has all its steps",
            "keep",
            "tail_split",
            lambda keep, splits: keep == "none" or splits == 1,
        )
        check_slots(space, "the kept operand does not fit shared memory")

    def plan(self, plan: Plan) -> None:
        if (keep := plan.schedule.keep) != "none":
            setattr(plan, f"stream_{keep}", _KeptStream())
            plan.order = _AroundKept(keep)

    def demand(self, plan: Any, tally: Any) -> None:
        tally.keeps = plan.schedule.keep != "none"

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"kept": plan.schedule.keep}


def check_slots(space: SpaceBuilder, reason: str, *stages_knob: str) -> None:
    """Check that the operands' slots fit shared memory, with one stage or with as many as that knob says."""
    device, bits = space.planner.device, space.planner.bits

    def fit(tiled: TiledLoops, patch: int, keep: str, stages: int = 1) -> bool:
        rows = (1 - patch) * tiled.rows.size * (tiled.depth.tiles if keep == "a" else stages)
        rows += tiled.columns.size * (tiled.depth.tiles if keep == "b" else stages)
        return rows_fit_shared(device, rows, tiled.depth.spans[-1].box, bits)

    space.on_tile(reason, ("patch", "keep", *stages_knob), fit, is_limit=True)


class _KeptStream(OperandStream):
    """Each step has a slot of its own, which the block's first tile fills."""

    is_reloaded = False

    def slots(self, plan: Plan) -> int:
        return plan.steps

    def slot(self, stage: Index, step: Index) -> Index:
        return step

    def is_due(self, work: WorkItem) -> Condition:
        return equal(work.round, 0)


@dataclass(frozen=True)
class _AroundKept(TileOrder):
    """The axis that the kept operand lacks goes outermost, so that a block moves along that one alone."""

    name: str  # the kept operand, "a" or "b"

    def period(self, plan: Plan) -> int:
        return plan.batch.tiles * getattr(plan, self.name).rows.tiles

    def place(self, block: Block, number: Index, down: int, across: int) -> tuple[Index, Index, Index]:
        batches = block.plan.batch.tiles
        if self.name == "a":
            column, batch, row = digits(number, [across, batches, down])
        else:
            row, batch, column = digits(number, [down, batches, across])
        return batch, row, column
