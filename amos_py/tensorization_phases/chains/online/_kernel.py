"""The main loop of two products in a row. Importing this imports TVM."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from ....hw_abstraction import SYNC_THREADS, WARP_UNIFORM, TileView, sync
from ....ir import (
    SUM,
    Expr,
    Index,
    Lowered,
    Number,
    Registers,
    equal,
    loads,
    maximum,
    minimum,
    select,
)
from ...cuda._points import LoopPoint, digits, fused_point
from ...mapping._axis import volume
from .._feeds import Origin, feed_for
from .._fused_block import FIRST_TURN_BARRIER, GROUP_COLUMNS, FusedBlock, RowSums, within
from .._output import await_stores, write_tile
from .._rings import Ring
from ._loops import HIGHEST_ROW, KEY_ALIGNMENT, LOWEST_ROW
from ._merge import Merge
from ._plan import OnlinePlan
from ._rows import OnlineRows, statistics


def lower(plan: OnlinePlan) -> Lowered:
    block = FusedBlock(plan)
    _OnlineKernel(block, plan).emit()
    return Lowered(
        (block.builder.finish(plan.regions, plan.cluster_blocks, plan.resident_blocks),), plan.scratch()
    )


@dataclass(frozen=True)
class _Work:
    """A tile of rows, and the steps along its keys that this block takes. There is at least one."""

    tile: Index
    batch: LoopPoint
    first_row: Index
    first_key: Index
    steps: Index


class _OnlineKernel:
    def __init__(self, block: FusedBlock, plan: OnlinePlan) -> None:
        self._block, self._plan, self._builder = block, plan, block.builder
        self._feed, self._merge = feed_for(block), Merge(block, plan)

    def emit(self) -> None:
        self._feed.run(self._produce, self._consume, self._merge.stand_by)

    # The work.

    @contextmanager
    def _work_items(self, is_whole_warp: bool) -> Iterator[_Work]:
        plan, builder = self._plan, self._builder
        splits_apart = plan.splits // plan.cluster_blocks
        with self._block.work_items(plan.tiles * splits_apart) as item:
            tile = builder.let("tile", item // splits_apart)
            section, row_tile, member = digits(
                tile, [plan.batch.tiles // plan.section, plan.rows.tiles, plan.section]
            )
            batch = fused_point(builder, plan.batch.loops, section * plan.section + member)
            if plan.tiling.later_rows_take_longer:
                row_tile = plan.rows.tiles - 1 - row_tile
            first_row = builder.let("first_row", row_tile * plan.rows.size)
            yield _Work(tile, batch, first_row, *self._own_keys(batch, first_row, is_whole_warp))

    def _own_keys(self, batch: LoopPoint, first_row: Index, is_whole_warp: bool) -> tuple[Index, Index]:
        """The block's first key, and its number of steps."""
        plan, builder, tiling = self._plan, self._builder, self._plan.tiling
        size, extent, inner = tiling.keys.size, tiling.keys.extent, volume(plan.rows.loops[1:])
        last_row = minimum(first_row + plan.rows.size, plan.rows.extent) - 1
        tile = batch | LoopPoint({LOWEST_ROW.name: first_row // inner, HIGHEST_ROW.name: last_row // inner})

        def bound(expr: Expr) -> Index:
            value = self._block.emitter.value(expr, tile)
            if is_whole_warp and loads(expr):
                value = builder.value(WARP_UNIFORM, value)
            return builder.let("bound", within(value, 0, extent))

        first, end = map(bound, tiling.mapping.hull())
        first = first // KEY_ALIGNMENT * KEY_ALIGNMENT
        steps = builder.let("steps", (maximum(end - first, 1) + (size - 1)) // size)
        start = within(end - steps * size, -size, extent) if tiling.loops.ends_by_data else first
        if plan.splits > 1:
            split = builder.block % plan.splits
            skipped = builder.let("skipped", split * steps // plan.splits)
            own = builder.let("own", (split + 1) * steps // plan.splits - skipped)
            start, steps = start + skipped * size, maximum(own, 1)
            if plan.may_start_early:
                # A split with no step takes one before the first key, which is all zeros.
                start = select(own > 0, start, -size)
        return builder.let("first_key", start), builder.let("steps", steps)

    def _first_key(self, work: _Work, step: Index) -> Index:
        keys = self._plan.tiling.keys
        lowest = -keys.size * self._plan.may_start_early
        return self._builder.let("key", within(work.first_key + step * keys.size, lowest, keys.extent))

    def _origin(self, work: _Work, ring: Ring, step: Index) -> Origin:
        if ring is self._plan.queries:
            return Origin(work.batch, work.first_row, 0)
        key = self._first_key(work, step)
        return Origin(work.batch, key, 0) if ring is self._plan.keys else Origin(work.batch, 0, key)

    # The roles.

    def _produce(self) -> None:
        """The tiles come in the order in which the consumers need them."""
        plan = self._plan
        with self._work_items(is_whole_warp=False) as work:

            def fill(ring: Ring, step: Index) -> None:
                self._feed.fill(ring, self._origin(work, ring, step))

            fill(plan.keys, 0)
            fill(plan.queries, 0)
            with self._later_steps(work) as step:
                order = [(plan.keys, step), (plan.values, step - 1)]
                for ring, number in order if plan.schedule.overlap else reversed(order):
                    fill(ring, number)
            fill(plan.values, work.steps - 1)

    @contextmanager
    def _later_steps(self, work: _Work) -> Iterator[Index]:
        with (
            self._builder.when(self._plan.most_steps > 1),
            self._builder.loop("step", work.steps - 1, unroll=1) as step,
        ):
            yield step + 1

    def _consume(self) -> None:
        block, plan, builder = self._block, self._plan, self._builder
        if plan.schedule.turns:
            with builder.when(equal(block.unit, plan.schedule.units - 1)):
                self._pass_turn()
        with self._work_items(is_whole_warp=True) as work:
            points = block.row_points(work.batch, work.first_row)
            rows = OnlineRows(block, plan, points)
            self._scores = self._new_sums("scores", plan.first.sum_registers, plan.tiling.keys.size)
            self._sums = self._new_sums("sums", plan.second.sum_registers, plan.columns.size)
            self._weights = builder.registers("weights", plan.second.held_registers, "uint32")
            plan.intrinsic.fill.emit(builder, self._sums.registers, plan.second.sum_registers)
            self._feed.begin(
                (plan.keys, plan.values), work.steps, partial(self._origin, work), once=plan.queries
            )
            view = self._feed.acquire(plan.queries)
            self._queries: Registers | tuple[TileView, Index] = (view, block.unit_row)
            if plan.schedule.hold_queries:
                self._queries = plan.first.hold(builder, view, block.warp_row)
                plan.first.settle(builder, self._queries, plan.first.held_registers)
                self._feed.release(plan.queries, was_loaded=True)
            (self._overlapped if plan.schedule.overlap else self._in_order)(work, rows)
            if plan.splits > 1:
                self._merge.finish(work.tile, work.batch, work.first_row, rows, self._sums)
            else:
                self._write(work, points, rows)
        await_stores(block)

    def _new_sums(self, name: str, count: int, columns: int) -> RowSums:
        return RowSums(self._builder.registers(name, count, "float32"), columns // GROUP_COLUMNS)

    def _in_order(self, work: _Work, rows: OnlineRows) -> None:
        with self._builder.loop("step", work.steps, unroll=1) as step:
            self._feed.advance(step)
            self._start_scores()
            self._await_scores()
            rows.weigh(self._scores, self._first_key(work, step))
            rows.round_weights(self._scores, self._weights)
            rows.correct(self._sums)
            self._start_sums()
            self._await_sums()
        self._release_queries()

    def _overlapped(self, work: _Work, rows: OnlineRows) -> None:
        """The weights of a step are made while the Tensor Cores add up the step before."""
        plan, builder = self._plan, self._builder
        self._start_scores()
        self._await_scores()
        rows.weigh(self._scores, self._first_key(work, 0))
        rows.round_weights(self._scores, self._weights)
        if isinstance(work.steps, int) and work.steps == 2:
            # With the loop gone, ptxas would keep the scores of both steps in registers at once.
            work = replace(work, steps=builder.let("steps", builder.value(WARP_UNIFORM, 2, bounds=(1, 3))))
        with self._later_steps(work) as step:
            self._settle_second()
            self._start_scores(takes_turn=plan.schedule.turns)
            self._start_sums(is_settled=True)
            if plan.schedule.turns:
                self._pass_turn()
            self._await_scores(pending_products=1)
            rows.weigh(self._scores, self._first_key(work, step))
            plan.first.settle(builder, self._scores.registers, plan.first.sum_registers)
            if plan.schedule.overlap == 2:
                self._feed.wait_again(plan.values)
            self._await_sums()
            plan.first.settle(builder, self._scores.registers, plan.first.sum_registers)
            rows.round_weights(self._scores, self._weights)
            rows.correct(self._sums)
        self._release_queries()
        self._start_sums()
        self._await_sums()

    def _start_scores(self, takes_turn: bool = False) -> None:
        block, plan = self._block, self._plan
        keys = self._feed.acquire(plan.keys)
        if takes_turn:
            self._builder.call(SYNC_THREADS, block.unit + FIRST_TURN_BARRIER, self._turn_threads)
        plan.first.start(self._builder, self._scores.registers, self._queries, keys, overwrites=True)

    def _await_scores(self, pending_products: int = 0) -> None:
        first = self._plan.first
        first.wait(self._builder, pending_products)
        first.settle(self._builder, self._scores.registers, first.sum_registers)
        self._feed.release(self._plan.keys)

    def _settle_second(self) -> None:
        second = self._plan.second
        second.settle(self._builder, self._sums.registers, second.sum_registers)
        second.settle(self._builder, self._weights, second.held_registers)

    def _start_sums(self, is_settled: bool = False) -> None:
        if not is_settled:
            self._settle_second()
        values = self._feed.acquire(self._plan.values)
        self._plan.second.start(self._builder, self._sums.registers, self._weights, values)

    def _await_sums(self) -> None:
        second = self._plan.second
        second.wait(self._builder)
        second.settle(self._builder, self._sums.registers, second.sum_registers)
        self._feed.release(self._plan.values)

    def _release_queries(self) -> None:
        if self._plan.rounds > 1 and not self._plan.schedule.hold_queries:
            self._feed.release(self._plan.queries)

    @property
    def _turn_threads(self) -> int:
        """A unit's barrier counts its own threads, and those of the unit whose turn comes before."""
        return 2 * self._plan.consumer_threads // self._plan.schedule.units

    def _pass_turn(self) -> None:
        following = (self._block.unit + 1) % self._plan.schedule.units
        self._builder.call(sync.ARRIVE_AT_BARRIER, following + FIRST_TURN_BARRIER, self._turn_threads)

    def _write(self, work: _Work, points: list[LoopPoint], rows: OnlineRows) -> None:
        block, plan, epilogue = self._block, self._plan, self._plan.tiling.epilogue
        finished = [
            epilogue.for_row(block, point | statistics(plan, rows.shifts[row], rows.total(row)))
            for row, point in enumerate(points)
        ]

        def results(row: int, group: Index) -> list[Number]:
            return epilogue.pair(
                block, finished[row], block.column(group), {SUM: self._sums.pair(row, group)}
            )

        if plan.stages_in_queries:
            block.sync_unit()
        write_tile(block, work.batch, points, (work.first_row, 0), results)
