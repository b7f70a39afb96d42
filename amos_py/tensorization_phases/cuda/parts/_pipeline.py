"""The depth of the pipeline, and the portable main loop that runs where there are no producers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import Engine, commit, wait
from ....ir import Condition, Index
from ....space import CDParamGenerator, ParamGenerator
from .._constraints import SpaceBuilder, require
from ._epilogue import prefetch_epilogue
from ._keep import check_slots
from ._loaders import AsyncLoader, loaders
from ._part import Part
from ._split import check_steps
from ._store import write_tile
from ._work import work_items

if TYPE_CHECKING:
    from .._block import Block
    from .._plan import Plan
    from .._planner import Planner


class UnrollStepGenerator(CDParamGenerator):
    """How many steps of the main loop are unrolled."""

    def __init__(self, name: str = "unroll") -> None:
        super().__init__(name, (1, 2, 4))


class Pipeline(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield UnrollStepGenerator("unroll")
        yield CDParamGenerator("stages", (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16), has_default=False)

    def constrain(self, space: SpaceBuilder) -> None:
        check_steps(
            space,
            "the main loop is shorter than the unrolling",
            "unroll",
            lambda steps, unroll: unroll == 1 or unroll <= steps,
        )
        check_slots(space, "the stages do not fit shared memory", "stages")

    def plan(self, plan: Plan) -> None:
        schedule = plan.schedule
        require(
            schedule.persistent or schedule.stages <= plan.steps + (not schedule.producers),
            "a stage stays empty",
        )

    def demand(self, plan: Any, tally: Any) -> None:
        tally.stages, tally.unroll = plan.schedule.stages, plan.schedule.unroll


def cooperative(block: Block) -> None:
    """Every warp loads and multiplies, with one barrier a step."""
    builder, schedule = block.builder, block.plan.schedule
    all_loaders = loaders(block, builder.thread)
    copiers = [loader for loader in all_loaders if isinstance(loader, AsyncLoader)]
    holders = [loader for loader in all_loaders if loader not in copiers]
    ahead = schedule.stages - 1

    block.plan.launch.wait(builder)
    with work_items(block) as work:

        def start(step: Index, wanted: Condition) -> None:
            for loader in holders:
                loader.fetch(work, step, wanted)
            with builder.when(wanted):
                for loader in copiers:
                    loader.deliver(work, step, step % schedule.stages)
            # An empty group is committed too, so that the count of pending ones means the same at every step.
            if copiers:
                builder.call(commit(Engine.COPY))

        def land(step: Index, wanted: Condition) -> None:
            with builder.when(wanted):
                for loader in holders:
                    loader.deliver(work, step, step % schedule.stages)

        prefetch_epilogue(block, work)
        sums = block.plan.accumulators(block, work)
        if ahead:
            with builder.loop("early_step", ahead, unroll=1 if holders else None) as step:
                start(step, step < work.steps)
                land(step, step < work.steps)
        with builder.loop("step", work.steps, schedule.unroll) as step:
            sums.anticipate(step)
            if not ahead:
                block.sync_block()
                start(step, True)
                land(step, True)
            if copiers:
                builder.call(wait(Engine.COPY, max(ahead - 1, 0)))
            block.sync_block()
            if ahead:
                start(step + ahead, step + ahead < work.steps)
            sums.multiply(work, step % schedule.stages, step)
            if ahead:
                land(step + ahead, step + ahead < work.steps)
        sums.finish()
        # A loader's line may become the loop's counter. ptxas 13.0 and 13.5 then take the counter's last
        # value for that line, where the epilogue deals out its lines in the same way.
        block.forget_thread()
        write_tile(block, work, sums)
