"""Who loads. On Hopper, producer warps fill a ring of stages, consumer warps empty it, and mbarriers pace them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import (
    MAX_BLOCK_THREADS,
    PEER_ADDRESS,
    WARP_THREADS,
    Completion,
    Engine,
    Place,
    SharedLayout,
    sync,
)
from ....ir import Condition, Index, all_of, below, equal, select
from ....space import CDParamGenerator, ParamGenerator, Sum
from .._columns import where
from .._operand_plan import SWIZZLED, OperandPlan
from ._epilogue import prefetch_epilogue
from ._loaders import AsyncLoader, RegisterLoader, TmaLoader, loaders
from ._operands import LOADING_VARIABLES, operands_for
from ._part import Part
from ._store import leave, prefetch_store, write_tile
from ._work import work_item, work_items

if TYPE_CHECKING:
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner, TiledLoops
    from .._resources import Resources

_MAX_GATHERED_PER_THREAD = 64  # elements; more take seconds to compile, and spill
_MAX_VECTORS_PER_THREAD = 32


class Producers(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield CDParamGenerator("producers", (1, 4, 8, 0) if planner.device.has_tma else (0,))

    def constrain(self, space: SpaceBuilder) -> None:
        planner = space.planner

        def runs(name: str, producers: int) -> bool:
            instruction = planner.instructions[name]
            if producers:
                return instruction.reads(SharedLayout.SWIZZLED)
            return instruction.completion is Completion.IN_ORDER

        def is_loadable(tiled: TiledLoops, consumers: int, *loading: Any) -> bool:
            threads = (loading[-1] or consumers) * WARP_THREADS
            a, b = operands_for(planner, tiled, loading)
            return _are_enough(threads, a) and _are_enough(threads, b)

        space.define(Sum("block_warps", ("consumers", "producers")))
        space.at_most("too many threads", "block_warps", MAX_BLOCK_THREADS // WARP_THREADS)
        space.table("the instruction does not run in this pipeline", "intrinsic", "producers", runs)
        space.table("TMA swizzles", "row_pad", "producers", lambda pad, warps: pad == SWIZZLED or warps != 1)
        space.on_tile(
            "no loader fits this tile, vector length and pipeline",
            ("consumers", *LOADING_VARIABLES),
            is_loadable,
        )

    def plan(self, plan: Plan) -> None:
        producers = plan.schedule.producers
        plan.threads = (plan.consumer_warps + producers) * WARP_THREADS
        plan.loader_threads = (producers or plan.consumer_warps) * WARP_THREADS
        if producers:
            plan.main_loop = _specialised

    def claim(self, plan: Plan, resources: Resources) -> None:
        if plan.schedule.producers:
            resources.has_own_loaders = True
            resources.control_bytes["barriers"] = 2 * plan.schedule.stages * sync.MBARRIER_BYTES

    def demand(self, plan: Any, tally: Any) -> None:
        producers = plan.schedule.producers
        tally.loader_warps = where(producers, producers, plan.consumer_warps)
        tally.specialised = producers > 0

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"pipeline": "specialised" if plan.schedule.producers else "cooperative"}


def _are_enough(threads: int, operand: OperandPlan) -> bool:
    most_gathered = _MAX_GATHERED_PER_THREAD * max(8 // operand.tile.bits // 2, 1)
    return (
        operand.gathered_elements <= most_gathered * threads
        and operand.vectors <= _MAX_VECTORS_PER_THREAD * threads
    )


class _Ring:
    """A stage's "full" barrier completes when its tiles have landed, its "empty" one when all have read them."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._stages = block.plan.schedule.stages
        # Racecheck does not follow a __syncwarp that one lane's arrival passes on. So where it sees both the
        # threads' stores and ldmatrix's loads, every lane arrives.
        is_seen = block.plan.schedule.producers > 1 and block.plan.reads_through_registers
        self.arriving_lanes = WARP_THREADS if is_seen else 1

    def arrive(self, barrier: Index) -> None:
        """Arrive for the whole warp, whose lanes have met."""
        with self._block.builder.when(self.arriving_lanes > 1 or equal(self._block.lane, 0)):
            self._block.builder.call(sync.MBARRIER_ARRIVE, barrier)

    def place(self, work: WorkItem, step: Index) -> tuple[Index, Index]:
        """The stage of a step, and the parity of its phase."""
        count = self._block.builder.let("count", work.round * self._block.plan.steps + step)
        return self._block.builder.let("stage", count % self._stages), count // self._stages % 2

    def full(self, stage: Index) -> Index:
        return self._block.region("barriers") + stage * sync.MBARRIER_BYTES

    def empty(self, stage: Index) -> Index:
        return self.full(stage + self._stages)

    @property
    def wraps(self) -> bool:
        plan = self._block.plan
        return bool(plan.schedule.persistent) or plan.steps > self._stages

    def is_refilled(self, work: WorkItem, step: Index) -> Condition:
        """Whether a later step takes this one's stage."""
        steps = self._block.plan.steps
        return work.round * steps + step + self._stages < work.rounds * steps

    def release(self, work: WorkItem, step: Index) -> None:
        """Tell every block that writes to this one's stages."""
        block = self._block
        builder, peers = block.builder, block.plan.sharing.blocks
        if not self.wraps:
            return
        empty = self.empty(self.place(work, step)[0])
        if peers == 1:
            self.arrive(empty)
            return
        # An arrival that nobody waits for could reach a block that has ended.
        with builder.when(all_of(block.lane < peers, self.is_refilled(work, step))):
            builder.call(sync.MBARRIER_ARRIVE_AT_PEER, builder.value(PEER_ADDRESS, empty, block.lane))


class _Roles:
    """The main loop, in which a warp is either a producer or a consumer."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._ring = _Ring(block)
        plan = block.plan
        self._first_thread = plan.first_producer_warp * WARP_THREADS
        made = loaders(block, below(block.builder.thread - self._first_thread, plan.loader_threads))
        self._boxes = [loader for loader in made if isinstance(loader, TmaLoader)]
        self._copiers = [loader for loader in made if isinstance(loader, AsyncLoader)]
        self._holders = [loader for loader in made if isinstance(loader, RegisterLoader)]

    def emit(self) -> None:
        block = self._block
        plan, builder = block.plan, block.builder
        self._set_up()
        self._prefetch_weights()
        plan.launch.wait(builder)
        with builder.when(block.warp >= plan.first_producer_warp):
            plan.register_shares.give(block)
            with (
                builder.when(block.warp < plan.first_producer_warp + plan.schedule.producers),
                builder.when(builder.value(sync.ELECT_ONE) if plan.schedule.producers == 1 else True),
            ):
                self._produce()
            plan.split.stand_by(block)
        with builder.otherwise():
            plan.register_shares.take(block)
            self._consume()
        if plan.sharing.blocks > 1:  # a block must outlive the copies that it sends its peers
            block.meet_cluster()

    def _set_up(self) -> None:
        block, ring = self._block, self._ring
        plan, builder = block.plan, block.builder
        arrivals = (
            bool(self._boxes)
            + bool(self._copiers) * plan.loader_threads
            + bool(self._holders) * plan.schedule.producers * ring.arriving_lanes
        )
        with (
            builder.when(equal(block.warp, plan.first_producer_warp)),
            builder.when(builder.value(sync.ELECT_ONE)),
        ):
            for loader in self._boxes:
                loader.prefetch()
            with builder.loop("stage", plan.schedule.stages) as stage:
                builder.call(sync.MBARRIER_INIT, ring.full(stage), arrivals)
                if ring.wraps:
                    readers = plan.consumer_warps * ring.arriving_lanes * plan.sharing.blocks
                    builder.call(sync.MBARRIER_INIT, ring.empty(stage), readers)
            plan.turns.set_up(block)
            builder.call(sync.MBARRIER_PUBLISH)
        if plan.sharing.blocks > 1:
            block.meet_cluster()
        else:
            block.sync_block()

    def _prefetch_weights(self) -> None:
        """They come from DRAM, while the other operand has just been written and lies in L2."""
        block = self._block
        plan, builder = block.plan, block.builder
        boxes = [each for each in self._boxes if each.operand.side == "b" and not each.operand.box.offsets]
        steps = min(plan.schedule.stages, plan.steps)
        if not (boxes and plan.launch.prefetches_weights):
            return
        is_first_wave = builder.block < plan.usable_sms * plan.resident_blocks
        with (
            builder.when(all_of(equal(block.warp, plan.first_producer_warp), is_first_wave)),
            builder.when(builder.value(sync.ELECT_ONE)),
        ):
            work = work_item(block, 0, 1)
            with builder.loop("step", steps, unroll=1) as step, builder.when(step < work.steps):
                boxes[0].prefetch_tile(work, step)

    def _produce(self) -> None:
        block, ring = self._block, self._ring
        plan, builder = block.plan, block.builder
        with work_items(block) as work, builder.loop("step", work.steps, unroll=1) as step:
            stage, parity = ring.place(work, step)
            full = builder.let("full", ring.full(stage))
            for holder in self._holders:
                holder.fetch(work, step, holder.is_due(work))
            if ring.wraps:
                builder.call(sync.MBARRIER_WAIT, ring.empty(stage), parity ^ 1)
            if self._boxes:
                with builder.when(plan.schedule.producers == 1 or equal(builder.thread, self._first_thread)):
                    sizes_bytes = [
                        select(box.is_due(work), box.operand.tile.size_bytes, 0) for box in self._boxes
                    ]
                    builder.call(sync.MBARRIER_EXPECT, full, sum(sizes_bytes))
                    for box in self._boxes:
                        with builder.when(box.is_due(work)):
                            box.deliver(work, step, stage, full)
            for loader in (*self._copiers, *self._holders):
                with builder.when(loader.is_due(work)):
                    loader.deliver(work, step, stage)
            if self._copiers:
                builder.call(sync.MBARRIER_ARRIVE_AFTER_COPIES, full)
            if self._holders:
                if plan.instruction.has_input_in(Place.SHARED):
                    builder.call(sync.FENCE_PROXY)
                builder.call(sync.SYNC_WARP)
                ring.arrive(full)
        if self._copiers:  # a thread must not end before its copies have
            builder.call(sync.commit(Engine.COPY))
            builder.call(sync.wait(Engine.COPY, 0))

    def _consume(self) -> None:
        block, ring = self._block, self._ring
        plan, builder = block.plan, block.builder
        instruction = plan.instruction
        # Leaving one batch running keeps the Tensor Cores fed; its stage is released a step later.
        # A batch that reads a patch's fragments would hold their registers meanwhile.
        can_lag = plan.accumulators.can_leave_batch and not plan.a.patches
        lag = int(instruction.completion is Completion.AWAITED and plan.schedule.stages > 1 and can_lag)
        is_copied_in_place = any(not each.operand.is_raw for each in self._copiers)
        prefetch_store(block)
        with work_items(block, plan.crews, block.crew) as work:
            prefetch_epilogue(block, work)
            sums = plan.accumulators(block, work)
            plan.turns.take(block, work)
            with builder.loop("step", work.steps, plan.schedule.unroll) as step:
                sums.anticipate(step)
                stage, parity = ring.place(work, step)
                builder.call(sync.MBARRIER_WAIT, ring.full(stage), parity)
                # The threads that copied could not wait to fence.
                if is_copied_in_place and instruction.has_input_in(Place.SHARED):
                    builder.call(sync.FENCE_PROXY)
                sums.multiply(work, stage, step, lag)
                # TMA could otherwise refill the stage before ldmatrix has read it.
                if self._boxes and instruction.has_input_in(Place.REGISTERS):
                    builder.call(sync.FENCE_PROXY)
                elif any(box.operand.is_raw for box in self._boxes):
                    builder.call(sync.LOADS_HAVE_BEEN_USED)
                if plan.reads_through_registers:
                    builder.call(sync.SYNC_WARP)
                with builder.when(step >= lag):
                    ring.release(work, below(step - lag, plan.steps))
            plan.turns.hand_on(block, work)
            sums.finish()
            if lag and plan.schedule.persistent:
                ring.release(work, work.steps - 1)
            with builder.when(plan.tail.meet(block, work, sums)):
                write_tile(block, work, sums)
        leave(block)


def _specialised(block: Block) -> None:
    _Roles(block).emit()
