"""Blocks that split the keys of a tile merge their rows, in a cluster or through global memory.

The splits are always merged in the same order, so every run gives the same bits.
"""

from __future__ import annotations

from ....hw_abstraction import (
    COUNT_IN,
    PEER_ADDRESS,
    load_global,
    load_shared,
    store_global,
    store_shared,
    sync,
)
from ....ir import LOWEST_SCORE, SUM, Index, Number, Registers, below, equal
from ...cuda._block import spread
from ...cuda._points import LoopPoint
from .._fused_block import FusedBlock, RowSums, point_at
from .._output import store_pair
from ._plan import ARRIVALS, PARTIAL_ROWS, SUM_BYTES, OnlinePlan
from ._rows import OnlineRows, larger, power_of_two, statistics

_VECTOR = 4  # A thread merges so many columns at a time.
_UNROLLED_SPLITS = 16


class Merge:
    def __init__(self, block: FusedBlock, plan: OnlinePlan) -> None:
        self._block, self._plan = block, plan
        self._is_in_cluster = plan.schedule.meeting == "cluster"
        self._statistics_byte = plan.columns.size * SUM_BYTES

    def finish(
        self, tile: Index, batch: LoopPoint, first_row: Index, rows: OnlineRows, sums: RowSums
    ) -> None:
        block, plan, builder = self._block, self._plan, self._block.builder
        self._lay_down(tile, rows, sums)
        if self._is_in_cluster:
            builder.call(sync.CLUSTER_ARRIVE)
            builder.call(sync.CLUSTER_WAIT)
            self._merge(tile, batch, first_row, block.rank, plan.splits)
            self._meet()  # No block may end while another reads from it.
            return
        block.sync_consumers()
        earlier = builder.registers("earlier", 1, "int32")
        with builder.when(equal(builder.thread, 0)):
            builder.store(earlier, 0, builder.value(COUNT_IN, builder.pointer(ARRIVALS), tile, plan.splits))
            builder.call(store_shared(1, "int32"), block.region("flag"), earlier.at(0))
        block.sync_consumers()
        builder.call(load_shared(1, "int32"), earlier.at(0), block.region("flag"))
        with builder.when(equal(earlier[0], plan.splits - 1)):
            self._merge(tile, batch, first_row, 0, 1)

    def stand_by(self) -> None:
        """The consumers' two meetings count every thread of the cluster."""
        for _ in range(2 * self._is_in_cluster):
            self._meet()

    def _meet(self) -> None:
        self._block.builder.call(sync.CLUSTER_ARRIVE_RELAXED)
        self._block.builder.call(sync.CLUSTER_WAIT)

    def _lay_down(self, tile: Index, rows: OnlineRows, sums: RowSums) -> None:
        block, plan, builder = self._block, self._plan, self._block.builder

        def store(byte: Index, values: list[Number]) -> None:
            pair = builder.registers("partial", 2, "float32")
            for at, value in enumerate(values):
                builder.store(pair, at, value)
            if self._is_in_cluster:
                builder.call(store_shared(2, "float32"), block.region("partials") + byte, pair.at(0))
            else:
                offset = (tile * plan.splits + builder.block % plan.splits) * plan.partial_bytes + byte
                builder.call(store_global(2, "float32"), builder.pointer(PARTIAL_ROWS), offset, pair.at(0))

        for row in range(block.row_count):
            total, line = rows.total(row), block.tile_row(row)
            with builder.when(line < plan.partial_rows):
                start = builder.let("start", line * plan.partial_pitch_bytes)
                with builder.loop("group", sums.groups) as group:
                    store(start + block.column(group) * SUM_BYTES, [*sums.pair(row, group)])
                with builder.when(equal(block.lane % 4, 0)):
                    store(start + self._statistics_byte, [rows.shifts[row], total])

    def _load(self, tile: Index, split: Index, byte: Index, count: int) -> Registers:
        block, plan, builder = self._block, self._plan, self._block.builder
        held = builder.registers("partial", count, "float32")
        if self._is_in_cluster:
            address = builder.value(PEER_ADDRESS, block.region("partials") + byte, split)
            builder.call(load_shared(count, "float32", from_peer=True), held.at(0), address)
        else:
            place = (
                builder.pointer(PARTIAL_ROWS),
                (tile * plan.splits + split) * plan.partial_bytes + byte,
                True,
            )
            builder.call(load_global(count, "float32", coherent=True), held.at(0), *place)
        return held

    def _merge(self, tile: Index, batch: LoopPoint, first_row: Index, share: Index, shares: int) -> None:
        """Finish the block's share of the tile."""
        block, plan, builder = self._block, self._plan, self._block.builder
        thread, threads = (
            share * plan.consumer_threads + block.consumer_thread,
            shares * plan.consumer_threads,
        )
        pieces = plan.columns.size // _VECTOR
        with (
            spread(builder, thread, threads, plan.partial_rows, pieces, unroll=1) as chunk,
            builder.when(chunk.exists),
        ):
            line, column = below(chunk.line, plan.partial_rows), chunk.piece * _VECTOR
            merged = self._merged(tile, line * plan.partial_pitch_bytes, column)
            point = batch | point_at(builder, plan.rows.loops, first_row + line)
            finished = point | statistics(plan, merged[_VECTOR], merged[_VECTOR + 1])
            finished = plan.tiling.epilogue.for_row(block, finished)
            for at in range(0, _VECTOR, 2):
                values = plan.tiling.epilogue.pair(
                    block, finished, column + at, {SUM: [merged[at], merged[at + 1]]}
                )
                store_pair(block, point, column + at, values)

    def _merged(self, tile: Index, start: Index, column: Index) -> Registers:
        """Some sums of a row, and then its shift and its total. Without a softmax all shifts are equal."""
        block, plan, builder = self._block, self._plan, self._block.builder
        merged = builder.registers("merged", _VECTOR + 2, "float32")
        for at in range(_VECTOR + 2):
            builder.store(merged, at, LOWEST_SCORE if at == _VECTOR else 0.0)
        with builder.loop("split", plan.splits, _UNROLLED_SPLITS) as split:
            own = self._load(tile, split, start + self._statistics_byte, 2)
            sums = self._load(tile, split, start + column * SUM_BYTES, _VECTOR)
            shift = builder.let("shift", larger(block, merged[_VECTOR], own[0]))
            old, new = (
                power_of_two(block, (each - shift) * plan.tiling.rate) for each in (merged[_VECTOR], own[0])
            )
            for at in range(_VECTOR):
                builder.store(merged, at, merged[at] * old + sums[at] * new)
            builder.store(merged, _VECTOR, shift)
            builder.store(merged, _VECTOR + 1, merged[_VECTOR + 1] * old + own[1] * new)
        return merged
