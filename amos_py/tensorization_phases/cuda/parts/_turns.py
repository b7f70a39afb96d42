"""Two crews of consumers may take a block's tiles in turn, so that one multiplies while the other stores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import MAX_BLOCK_THREADS, WARP_THREADS, sync
from ....ir import Index, equal
from ....space import ParamGenerator
from ._part import LaterKnob, Part

if TYPE_CHECKING:
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner
    from .._resources import Resources

_MOST_CREW_WARPS = MAX_BLOCK_THREADS // WARP_THREADS // 4  # Two crews then leave room for the producers.


class Turns(Part):
    later_knobs = {"crews": LaterKnob(version=3, implied=1)}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("crews", (1, 2) if planner.device.has_tma else (1,))

    def constrain(self, space: SpaceBuilder) -> None:
        space.table(
            "only a persistent block has tiles to take turns with",
            "persistent",
            "crews",
            lambda is_persistent, crews: is_persistent or crews == 1,
        )
        space.rule(
            "too many warps",
            ("consumers", "crews"),
            lambda warps, crews: crews == 1 or warps <= _MOST_CREW_WARPS,
        )

    def plan(self, plan: Plan) -> None:
        if (crews := plan.schedule.crews) > 1:
            plan.crews, plan.turns = crews, _InTurn()
            plan.threads += (crews - 1) * plan.consumer_threads

    def claim(self, plan: Plan, resources: Resources) -> None:
        if plan.crews > 1:
            resources.control_bytes["turns"] = plan.crews * sync.MBARRIER_BYTES

    def demand(self, plan: Any, tally: Any) -> None:
        tally.waiting_crews = plan.schedule.crews - 1

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"consumers": "in turn" if plan.crews > 1 else "together"}


class OneCrew:
    """Who may run its main loop. Here there is nobody to wait for."""

    def set_up(self, block: Block) -> None:
        """One thread calls this, before the block first meets."""

    def take(self, block: Block, work: WorkItem) -> None:
        pass

    def hand_on(self, block: Block, work: WorkItem) -> None:
        pass


class _InTurn(OneCrew):
    """The order matters beyond speed: a crew that ran ahead would mistake an old phase of a stage for its own."""

    def set_up(self, block: Block) -> None:
        for crew in range(block.plan.crews):
            block.builder.call(sync.MBARRIER_INIT, self._barrier(block, crew), block.plan.consumer_warps)

    def take(self, block: Block, work: WorkItem) -> None:
        """The first crew's first wait is for the phase before the first, which counts as complete."""
        crews = block.plan.crews
        parity = (work.round + 2 * crews - 1) // crews % 2
        block.builder.call(sync.MBARRIER_WAIT, self._barrier(block, block.crew), parity)

    def hand_on(self, block: Block, work: WorkItem) -> None:
        with block.builder.when(equal(block.lane, 0)):
            block.builder.call(
                sync.MBARRIER_ARRIVE, self._barrier(block, (block.crew + 1) % block.plan.crews)
            )

    @staticmethod
    def _barrier(block: Block, crew: Index) -> Index:
        return block.region("turns") + crew * sync.MBARRIER_BYTES
