"""Split-K: several blocks share the sum of one tile, and meet in a cluster or in global memory.

The splits are always added in the same order, so every run gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import COUNT_IN, load_global, load_shared, store_global, store_shared, sync
from ....ir import Condition, Index, Scratch, equal, minimum
from ....space import CDParamGenerator, ParamGenerator
from .._constraints import SpaceBuilder, require
from ._part import Part

if TYPE_CHECKING:
    from .._block import Block, Chunk
    from .._costs import Costs
    from .._demand import Demand
    from .._plan import Plan
    from .._planner import Planner, TiledLoops
    from .._resources import Resources
    from ._store import Staging

PARTIAL_SUMS = "partial_sums_"
ARRIVALS = "arrivals_"
FLAG_BYTES = COUNTER_BYTES = 4
_MAX_PARTIAL_BYTES = 256 << 20
_MAX_PORTABLE_CLUSTER = 8
_UNROLLED_SPLITS = 8


class SplitKGenerator(CDParamGenerator):
    """How many blocks share the sum of one tile."""

    def __init__(self, name: str = "split_k") -> None:
        super().__init__(name, (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32, 64, 128))


class Split(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield SplitKGenerator("split_k")
        yield ParamGenerator("split_mode", _MODES if planner.device.has_tma else ("none", "scratch"))

    def constrain(self, space: SpaceBuilder) -> None:
        def can_meet(splits: int, mode: str) -> bool:
            return (splits == 1) == (mode == "none") and (
                mode != "cluster" or splits <= _MAX_PORTABLE_CLUSTER
            )

        def only_with(reason: str, knob: str, value: object) -> None:
            space.table(reason, "split_k", knob, lambda splits, chosen: splits == 1 or chosen == value)

        space.on_tile("a split of k has no work", ("split_k",), all_splits_work)
        space.table("the splits cannot meet this way", "split_k", "split_mode", can_meet)
        only_with("split-K excludes multicast and persistent blocks", "multicast", "none")
        only_with("split-K excludes multicast and persistent blocks", "persistent", 0)
        only_with("splits of k meet in shared memory", "store", "staged")

    def plan(self, plan: Plan) -> None:
        splits, mode = plan.schedule.split_k, plan.schedule.split_mode
        plan.split = _MODES[mode]
        plan.blocks_per_tile = splits
        plan.steps = -(-plan.tiled.depth.tiles // splits)
        if mode == "cluster":
            plan.cluster_blocks = splits
        elif mode == "scratch":
            require(_partial_bytes(plan) <= _MAX_PARTIAL_BYTES, "the partial sums take too much memory")

    def claim(self, plan: Plan, resources: Resources) -> None:
        if plan.schedule.split_mode == "scratch":
            resources.control_bytes["flag"] = FLAG_BYTES

    def demand(self, plan: Any, tally: Any) -> None:
        schedule = plan.schedule
        tally.steps = plan.steps
        tally.cluster_splits = (schedule.split_mode == "cluster") * schedule.split_k
        tally.scratch_splits = (schedule.split_mode == "scratch") * schedule.split_k

    def summary(self, plan: Plan) -> dict[str, str]:
        schedule = plan.schedule
        splits = [schedule.split_mode] * (schedule.split_k > 1) + ["warps"] * (schedule.warps_k > 1)
        return {"split": "+".join(splits) or "none"}

    def scratch(self, plan: Plan) -> Iterator[Scratch]:
        if plan.schedule.split_mode == "scratch":
            yield Scratch(PARTIAL_SUMS, _partial_bytes(plan))
            yield Scratch(ARRIVALS, COUNTER_BYTES * plan.tiles, zeroed=True)


def all_splits_work(tiled: TiledLoops, splits: int) -> bool:
    return (splits - 1) * -(-tiled.depth.tiles // splits) < tiled.depth.tiles


def arrives_last(block: Block, counter: Index, splits: int) -> Condition:
    """Publish the consumers' writes. The last block to do so may read those of all the splits."""
    builder = block.builder
    block.sync_consumers()
    earlier = builder.registers("earlier", 1, "int32")
    with builder.when(equal(builder.thread, 0)):
        builder.store(earlier, 0, builder.value(COUNT_IN, builder.pointer(ARRIVALS), counter, splits))
        builder.call(store_shared(1, "int32"), block.region("flag"), earlier.at(0))
    block.sync_consumers()
    builder.call(load_shared(1, "int32"), earlier.at(0), block.region("flag"))
    return equal(earlier[0], splits - 1)


def meeting_costs(demand: Demand, costs: Costs) -> tuple[Any, Any, Any]:
    """The share of a tile that one block writes, the extra cycles of a staged byte, and the cycles of meeting."""
    in_cluster, in_scratch = demand.cluster_splits > 0, demand.scratch_splits > 0
    partial_sum_cycles = demand.scratch_splits * demand.outputs * 4 * costs.scratch_byte
    return (
        1 / (1 + in_cluster * (demand.cluster_splits - 1)),
        in_cluster * costs.peer_byte,
        in_cluster * costs.cluster_reduction + in_scratch * costs.scratch_reduction + partial_sum_cycles,
    )


def check_steps(space: SpaceBuilder, reason: str, knob: str, allows: Callable[[int, Any], bool]) -> None:
    """Check a knob against the main loop. `allows` takes a work item's mean number of steps, rounded down."""
    space.on_tile(
        reason, ("split_k", knob), lambda tiled, splits, value: allows(tiled.depth.tiles // splits, value)
    )


def _partial_bytes(plan: Plan) -> int:
    sum_bytes = max(plan.instruction.accumulator.bits // 8, 4)
    return plan.tiles * plan.blocks_per_tile * plan.rows.size * plan.columns.size * sum_bytes


def _own_split(block: Block) -> Index:
    return block.builder.block % block.plan.blocks_per_tile


class WholeSum:
    """How a tile's sum is divided among blocks and put together again. Here one block has all of it."""

    def own_steps(self, block: Block) -> tuple[Index, Index]:
        """The first step that the block takes along k, and how many it takes."""
        plan = block.plan
        first = _own_split(block) * plan.steps
        is_even = plan.depth.tiles % plan.blocks_per_tile == 0
        return first, plan.steps if is_even else minimum(plan.depth.tiles - first, plan.steps)

    def finish(self, staging: Staging) -> None:
        """Write the output, once the consumers have laid their sums down in shared memory."""
        staging.block.sync_consumers()
        with staging.chunks() as chunk:
            staging.write(chunk, staging.block_sum(chunk))

    def stand_by(self, block: Block) -> None:
        """Emit what the warps that hold no sums must do meanwhile."""


class _ClusterSplit(WholeSum):
    """Each block finishes its share of the tile, and reads the other blocks' shared memory for it."""

    def finish(self, staging: Staging) -> None:
        block = staging.block
        blocks = block.plan.cluster_blocks
        block.builder.call(sync.CLUSTER_ARRIVE)
        block.builder.call(sync.CLUSTER_WAIT)
        with staging.chunks(blocks, block.rank) as chunk:
            staging.write(chunk, staging.block_sum(chunk, blocks))
        block.meet_cluster()  # no block may end while another reads from it

    def stand_by(self, block: Block) -> None:
        for _ in range(2):  # the consumers' two meetings count every thread of the cluster
            block.meet_cluster()


class _ScratchSplit(WholeSum):
    """Every block leaves its sums in global memory, and the last to arrive finishes the tile."""

    def finish(self, staging: Staging) -> None:
        block, tile, shared = staging.block, staging.work.number, staging.shared
        builder, splits = block.builder, block.plan.blocks_per_tile
        partials = builder.pointer(PARTIAL_SUMS)

        def offset(split: Index, chunk: Chunk, element: int) -> Index:
            line = (tile * splits + split) * shared.lines + chunk.line
            return (line * shared.line_elements + chunk.piece * staging.vector + element) * staging.sum_bytes

        block.sync_consumers()
        with staging.chunks() as chunk:
            total = staging.block_sum(chunk)
            for first, count in staging.accesses():
                place = offset(_own_split(block), chunk, first)
                builder.call(store_global(count, staging.sum_type), partials, place, total.at(first))
        with builder.when(arrives_last(block, tile, splits)), staging.chunks() as chunk:
            total = staging.zeros()
            with builder.loop("split", splits, _UNROLLED_SPLITS) as split:
                staging.add(
                    total,
                    lambda count: load_global(count, staging.sum_type, coherent=True),
                    lambda first: (partials, offset(split, chunk, first), True),
                )
            staging.write(chunk, total)


_MODES = {"none": WholeSum(), "cluster": _ClusterSplit(), "scratch": _ScratchSplit()}
