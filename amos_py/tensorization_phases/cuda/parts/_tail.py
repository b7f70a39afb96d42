"""Stream-K on the last wave: where it would leave most blocks idle, several share the sum of each of its tiles.

They meet in global memory, register for register, and the parts are always added in the same order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import MAX_ACCESS_BYTES, load_global, store_global
from ....ir import Condition, Index, Scratch, below, equal, minimum, select
from ....space import CDParamGenerator, ParamGenerator
from .._constraints import SpaceBuilder, require
from ._part import LaterKnob, Part
from ._split import ARRIVALS, COUNTER_BYTES, FLAG_BYTES, PARTIAL_SUMS, all_splits_work, arrives_last

if TYPE_CHECKING:
    from .._block import Block, WorkItem
    from .._plan import Plan
    from .._planner import Planner
    from .._resources import Resources
    from ._accumulators import Accumulators


class Tail(Part):
    later_knobs = {"tail_split": LaterKnob(version=3, implied=1)}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield CDParamGenerator("tail_split", (1, 2, 3, 4) if planner.device.has_tma else (1,))

    def constrain(self, space: SpaceBuilder) -> None:
        instructions = space.planner.instructions

        def only_with(reason: str, knob: str, allows: Any) -> None:
            space.table(reason, knob, "tail_split", lambda value, splits: splits == 1 or allows(value))

        only_with("only persistent blocks share their last tiles", "persistent", bool)
        only_with("blocks that share their loads share no sums", "multicast", lambda mode: mode == "none")
        only_with("crews that take turns share no sums", "crews", lambda crews: crews == 1)
        only_with(
            "halves of a register do not add",
            "intrinsic",
            lambda name: instructions[name].accumulator.bits > 16,
        )
        space.on_tile("a split of k has no work", ("tail_split",), all_splits_work)

    def plan(self, plan: Plan) -> None:
        if (splits := plan.schedule.tail_split) > 1:
            plan.tail = _SharedTail(splits)

    def claim(self, plan: Plan, resources: Resources) -> None:
        if plan.tail.splits > 1:
            resources.control_bytes["flag"] = FLAG_BYTES

    def fit(self, plan: Plan) -> None:
        if (splits := plan.tail.splits) > 1:
            require(
                0 < plan.tiles % plan.blocks * splits <= plan.blocks, "the last wave is too full to share"
            )

    def demand(self, plan: Any, tally: Any) -> None:
        tally.tail_helpers = plan.schedule.tail_split - 1

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"last_wave": "shared" if plan.tail.splits > 1 else "whole"}

    def scratch(self, plan: Plan) -> Iterator[Scratch]:
        if plan.tail.splits > 1:
            tiles = plan.tiles % plan.blocks
            sums = tiles * plan.tail.splits * plan.consumer_threads * plan.accumulator_registers
            yield Scratch(PARTIAL_SUMS, sums * plan.instruction.accumulator.bits // 8)
            yield Scratch(ARRIVALS, COUNTER_BYTES * tiles, zeroed=True)


class WholeTail:
    """How the last wave's tiles are dealt out. Here they are like all the others."""

    splits = 1

    def rounds(self, block: Block, whole: Index) -> Index:
        """`whole` is how many tiles the block would take if it shared none."""
        return whole

    def share(
        self, block: Block, round_: Index, tile: Index, first_step: Index, steps: Index
    ) -> tuple[Index, Index, Index]:
        """The tile, the first step and the steps that the block really takes in that round."""
        return tile, first_step, steps

    def meet(self, block: Block, work: WorkItem, sums: Accumulators) -> Condition:
        """Whether the block now holds the tile's whole sums, and must write them."""
        return True


class _SharedTail(WholeTail):
    def __init__(self, splits: int) -> None:
        self.splits = splits

    def rounds(self, block: Block, whole: Index) -> Index:
        waves, left = divmod(block.plan.tiles, block.plan.blocks)
        return select(block.builder.block < left * self.splits, waves + 1, waves)

    def share(
        self, block: Block, round_: Index, tile: Index, first_step: Index, steps: Index
    ) -> tuple[Index, Index, Index]:
        plan, builder = block.plan, block.builder
        waves, most_steps = plan.tiles // plan.blocks, -(-plan.steps // self.splits)
        is_last, first = (
            builder.let("is_last", equal(round_, waves)),
            builder.block % self.splits * most_steps,
        )
        return (
            select(is_last, waves * plan.blocks + builder.block // self.splits, tile),
            select(is_last, first, first_step),
            select(is_last, minimum(plan.steps - first, most_steps), steps),
        )

    def meet(self, block: Block, work: WorkItem, sums: Accumulators) -> Condition:
        plan, builder, held = block.plan, block.builder, sums.registers
        sum_bytes, partials = plan.instruction.accumulator.bits // 8, builder.pointer(PARTIAL_SUMS)
        vector = math.gcd(plan.accumulator_registers, MAX_ACCESS_BYTES // sum_bytes)
        vectors = plan.accumulator_registers // vector

        def offset(owner: Index, number: Index) -> Index:
            return (
                ((owner * vectors + number) * plan.consumer_threads + block.consumer_thread)
                * vector
                * sum_bytes
            )

        writes = builder.registers("writes", 1, "int32")
        builder.store(writes, 0, 1)
        with builder.when(equal(work.round, plan.tiles // plan.blocks)):
            own = below(builder.block, plan.tiles % plan.blocks * self.splits)
            with builder.loop("vector", vectors) as number:
                place = offset(own, number)
                builder.call(store_global(vector, held.dtype), partials, place, held.at(number * vector))
            builder.store(writes, 0, select(arrives_last(block, own // self.splits, self.splits), 1, 0))
            with builder.when(equal(writes[0], 1)):
                load, first = load_global(vector, held.dtype, coherent=True), own - own % self.splits
                with builder.loop("vector", vectors) as number:
                    builder.call(load, held.at(number * vector), partials, offset(first, number), True)
                with (
                    builder.loop("split", self.splits - 1, unroll=1) as split,
                    builder.loop("vector", vectors) as number,
                ):
                    part = builder.registers("part", vector, held.dtype)
                    builder.call(load, part.at(0), partials, offset(first + split + 1, number), True)
                    for at in range(vector):
                        builder.store(held, number * vector + at, held[number * vector + at] + part[at])
        return equal(writes[0], 1)
