"""How the work is dealt out to blocks: one item for each, or item after item to blocks that stay."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import sms_for_clusters, sms_within_gpcs
from ....ir import Index, below
from ....space import ParamGenerator
from .._block import Block, WorkItem
from .._columns import each, least
from .._constraints import SpaceBuilder, require
from .._points import locate
from ._part import Part

if TYPE_CHECKING:
    from .._plan import Plan
    from .._planner import Planner

_MAX_BLOCKS = (1 << 31) - 1
_NO_WAVES = "every tile has a block of its own anyway"


class Work(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("persistent", (0, 1) if planner.device.has_tma else (0,))

    def constrain(self, space: SpaceBuilder) -> None:
        sm_count = space.planner.device.sm_count
        space.table(
            "a persistent block needs producers", "producers", "persistent", lambda warps, on: warps or not on
        )
        space.on_tile(_NO_WAVES, ("persistent",), lambda tiled, on: not on or tiled.tiles > sm_count)

    def fit(self, plan: Plan) -> None:
        sms = plan.usable_sms = sms_for_clusters(plan.device, plan.cluster_blocks)
        if plan.schedule.persistent:
            together = math.lcm(plan.cluster_blocks, plan.order.period(plan), plan.tail.splits)
            plan.blocks = sms * plan.blocks_per_sm // together * together
            require(plan.blocks, "the SMs cannot hold the blocks that the order of tiles needs")
            require(plan.blocks < plan.tiles, _NO_WAVES)
        else:
            plan.blocks = plan.tiles * plan.blocks_per_tile
            require(plan.blocks <= _MAX_BLOCKS, "too many blocks")
        plan.resident_blocks = min(plan.blocks_per_sm, -(-plan.blocks // sms))

    def demand(self, plan: Any, tally: Any) -> None:
        items, sms = plan.tiles * plan.blocks_per_tile, plan.usable_sms
        busy_sms = least(items, sms)
        tally.sm_share = busy_sms / tally.device.sm_count
        tally.tiles_per_sm = -(-items // sms)
        within_gpcs = each(partial(sms_within_gpcs, tally.device), plan.cluster_blocks)
        tally.crowded_tiles = -(-items // within_gpcs) - tally.tiles_per_sm
        tally.mean_tiles_per_sm = items / busy_sms
        tally.resident = plan.resident_blocks
        tally.persistent = plan.schedule.persistent
        tally.cluster_blocks = plan.cluster_blocks

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"order": "persistent" if plan.schedule.persistent else "one tile a block"}


@contextmanager
def work_items(block: Block, crews: int = 1, crew: Index = 0) -> Iterator[WorkItem]:
    """Emit the loop over the block's work, or over one crew's share of it."""
    builder, (groups, teams, team) = block.builder, _teams(block)
    rounds: Index = groups // teams if groups % teams == 0 else (groups + teams - 1 - team) // teams
    rounds = builder.let("rounds", block.plan.tail.rounds(block, rounds))
    with builder.loop("round", (rounds + (crews - 1 - crew)) // crews, unroll=1) as turn:
        yield work_item(block, turn * crews + crew, rounds)


def work_item(block: Block, round_: Index, rounds: Index) -> WorkItem:
    plan, builder, (groups, teams, team) = block.plan, block.builder, _teams(block)
    number, first_step, steps = plan.tail.share(
        block, round_, team + round_ * teams, *plan.split.own_steps(block)
    )
    number = builder.let("tile", below(number, groups))
    batch, row, column = plan.order.place(block, number, *plan.sharing.groups(plan.tiled))
    row, column = plan.sharing.own_tile(block, row, column)
    return WorkItem(
        number=number,
        batch=locate(builder, plan.batch, batch),
        row=builder.let("tile_row", row),
        column=builder.let("tile_column", column),
        first_step=builder.let("first_step", first_step),
        steps=builder.let("steps", steps),
        round=round_,
        rounds=rounds,
        depth_tiles=plan.depth.tiles,
    )


def _teams(block: Block) -> tuple[int, int, Index]:
    """The groups of tiles, the teams that share them, and this block's team."""
    plan = block.plan
    blocks = plan.sharing.blocks * plan.blocks_per_tile
    return plan.tiles // plan.sharing.blocks, plan.blocks // blocks, block.builder.block // blocks
