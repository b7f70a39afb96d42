"""What all the code of a fused kernel knows: its plan, its thread, and where that thread's sums belong."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...hw_abstraction import SHARED_BASE, SYNC_THREADS, WARP_THREADS, WARP_UNIFORM, exchange
from ...ir import Index, KernelBuilder, Loop, Number, Registers, Scalar, all_of, below, equal, select
from ..cuda._points import ExpressionEmitter, LoopPoint, fused_point
from ._fused_plan import WARP_ROWS, FusedPlan

GROUP_COLUMNS = 8  # Four neighbouring lanes hold so many columns of a row, a pair each.
_CORE_ROWS = 8
_BLOCK_BARRIER, _CONSUMER_BARRIER, _FIRST_UNIT_BARRIER, FIRST_TURN_BARRIER = 0, 1, 2, 8


def point_at(builder: KernelBuilder, loops: Sequence[Loop], position: Index) -> LoopPoint:
    """As `fused_point`, but the position of a single loop may also lie before its start."""
    point = fused_point(builder, loops, position)
    return LoopPoint(point.values, ((frozenset(point.values), all_of(position >= 0, point.valid)),))


def within(value: Index, low: int, high: int) -> Index:
    """The same value, which is known to lie between these two."""
    return Scalar(value.expr, value.dtype, (low, high)) if isinstance(value, Scalar) else value


@dataclass(frozen=True)
class RowSums:
    """A thread's sums of a product: in each of its rows, a pair for each group of columns."""

    registers: Registers
    groups: int

    def pair_number(self, row: int, group: Index) -> Index:
        return (group + row // 2 * self.groups) * 2 + row % 2

    def pair(self, row: int, group: Index) -> list[Scalar]:
        return [self.registers[self.pair_number(row, group) * 2 + at] for at in range(2)]

    def set_pair(self, builder: KernelBuilder, row: int, group: Index, values: Sequence[Number]) -> None:
        for at, value in enumerate([builder.let("value", value) for value in values]):
            builder.store(self.registers, self.pair_number(row, group) * 2 + at, value)


class FusedBlock:
    def __init__(self, plan: FusedPlan) -> None:
        self.plan = plan
        self.builder = builder = KernelBuilder(
            "amos_main", plan.blocks, plan.threads, plan.launch.is_dependent
        )
        self.emitter = ExpressionEmitter(builder, plan.operator)
        self.lane = builder.let("lane", builder.thread % WARP_THREADS)
        warps, unit_warps = plan.threads // WARP_THREADS, plan.intrinsic.instruction.warps
        self.warp: Index = 0
        if warps > 1:
            uniform = builder.value(WARP_UNIFORM, builder.thread // WARP_THREADS, bounds=(0, warps - 1))
            self.warp = builder.let("warp", uniform)
        self._shared = builder.let("shared", builder.value(SHARED_BASE))
        self.rank = builder.let("rank", builder.block % plan.cluster_blocks)
        self.consumer_thread = below(builder.thread, plan.consumer_threads)
        consumer = below(self.warp, plan.consumer_warps)
        self.unit = consumer // unit_warps
        self.unit_row = self.unit * plan.unit_rows
        self.warp_row = self.unit_row + consumer % unit_warps * WARP_ROWS
        self.row_count: int = 2 * plan.schedule.frags_m  # a thread has so many

    def region(self, name: str) -> Index:
        return self._shared + self.plan.regions[name].start

    def tile_row(self, row: int) -> Index:
        """Where one of the thread's rows lies in the tile."""
        return (
            self.warp_row + self.lane // 4 + (row // 2 * self.plan.intrinsic.shape[0] + row % 2 * _CORE_ROWS)
        )

    def row_points(self, batch: LoopPoint, first_row: Index) -> list[LoopPoint]:
        loops = self.plan.rows.loops
        return [
            batch | point_at(self.builder, loops, first_row + self.tile_row(row))
            for row in range(self.row_count)
        ]

    def column(self, group: Index) -> Index:
        """Where the thread's pair of a group lies in the tile."""
        return self.lane % 4 * 2 + group * GROUP_COLUMNS

    def across_row(self, value: Scalar, combine: Callable[[Any, Any], Any]) -> Scalar:
        """Combine the values of the four lanes that share a row. They all get the same bits."""
        for bits in (1, 2):
            value = self.builder.let("part", value)
            value = combine(value, self.builder.value(exchange("float32"), value, bits))
        return self.builder.let("whole", value)

    def sync_block(self) -> None:
        self.builder.call(SYNC_THREADS, _BLOCK_BARRIER, self.plan.threads)

    def sync_consumers(self) -> None:
        self.builder.call(SYNC_THREADS, _CONSUMER_BARRIER, self.plan.consumer_threads)

    def sync_unit(self) -> None:
        if (warps := self.plan.intrinsic.instruction.warps) > 1:
            self.builder.call(SYNC_THREADS, self.unit + _FIRST_UNIT_BARRIER, warps * WARP_THREADS)

    @contextmanager
    def work_items(self, count: int) -> Iterator[Index]:
        """The numbers of the work items that this block's cluster takes, out of so many.

        Persistent clusters go back and forth through them, so the one that had the longest gets the shortest next.
        """
        plan, builder = self.plan, self.builder
        clusters, own = plan.blocks // plan.cluster_blocks, builder.block // plan.cluster_blocks
        with builder.loop("round", plan.rounds, unroll=1) as turn:
            number = builder.let(
                "item", select(equal(turn % 2, 0), own, clusters - 1 - own) + turn * clusters
            )
            with builder.when(number < count):
                yield below(number, count)
