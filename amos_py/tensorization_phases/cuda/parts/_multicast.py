"""The blocks of a cluster may share an operand's tile: each loads a piece of it, and TMA gives it to all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import ATOM_LINES
from ....ir import Index
from ....space import ParamGenerator
from ._operands import LOADING_VARIABLES, operands_for, plan_loading
from ._part import Part

if TYPE_CHECKING:
    from .._block import Block
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner, TiledLoops

_SPLITS_ATOMS_SINCE_VERSION = 3


class Sharing(NamedTuple):
    """How many blocks share each tile of `a`, and of `b`. Their tiles of the output form a group."""

    a: int
    b: int

    @property
    def blocks(self) -> int:
        return self.a * self.b

    def groups(self, tiled: TiledLoops) -> tuple[int, int]:
        """How many groups lie down and across one batch of the output."""
        return tiled.rows.tiles // self.b, tiled.columns.tiles // self.a

    def own_tile(self, block: Block, row: Index, column: Index) -> tuple[Index, Index]:
        """The block's row and column among the tiles, from those of its group."""
        rank = self._rank(block)
        return row * self.b + rank // self.a, column * self.a + rank % self.a

    def peers(self, block: Block, name: str) -> tuple[int, Index, Index]:
        """How many blocks share that operand's tile, which of them this is, and their ranks as a bit mask."""
        across, down, rank = self.a, self.b, self._rank(block)
        if name == "a":
            return across, rank % across, (1 << across) - 1 << rank // across * across
        return down, rank // across, sum(1 << row * across for row in range(down)) << rank % across

    def _rank(self, block: Block) -> Index:
        return block.rank if self.blocks > 1 else 0


MULTICASTS = {
    "none": Sharing(1, 1),
    "a2": Sharing(2, 1),
    "b2": Sharing(1, 2),
    "a4": Sharing(4, 1),
    "b4": Sharing(1, 4),
    "ab2": Sharing(2, 2),
}


class Multicast(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("multicast", MULTICASTS if planner.device.has_tma else ("none",))

    def constrain(self, space: SpaceBuilder) -> None:
        planner = space.planner

        def divides(tiled: TiledLoops, multicast: str) -> bool:
            sharing = MULTICASTS[multicast]
            return tiled.columns.tiles % sharing.a == 0 and tiled.rows.tiles % sharing.b == 0

        def is_loadable(tiled: TiledLoops, *values: Any) -> object:
            sharing = MULTICASTS[values[-1]]
            operands = operands_for(planner, tiled, values[:-1], sharing)
            return planner.version >= _SPLITS_ATOMS_SINCE_VERSION or not any(
                operand.box_lines % ATOM_LINES
                for operand, sharers in zip(operands, sharing, strict=True)
                if sharers > 1
            )

        space.table(
            "only TMA can multicast",
            "producers",
            "multicast",
            lambda warps, mode: warps == 1 or mode == "none",
        )
        space.on_tile("the clusters do not divide the grid", ("multicast",), divides)
        space.on_tile("TMA cannot multicast this tile", (*LOADING_VARIABLES, "multicast"), is_loadable)

    def plan(self, plan: Plan) -> None:
        sharing = plan.sharing = MULTICASTS[plan.schedule.multicast]
        if sharing.blocks > 1:
            plan.cluster_blocks = sharing.blocks
            plan_loading(plan, sharing)

    def demand(self, plan: Any, tally: Any) -> None:
        sharing = plan.sharing
        tally.l2_bytes = tally.a.l2_bytes / sharing.a + tally.b.l2_bytes / sharing.b
        tally.multicast = sharing.a * sharing.b > 1

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"multicast": plan.schedule.multicast}
