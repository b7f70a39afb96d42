"""The main loop of sums that share an operand. Importing this imports TVM."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ....hw_abstraction import ElementwiseComputeAbstraction, ElementwiseMemoryAbstraction
from ....ir import LOWEST_SCORE, Index, Lowered, Number, Registers, Scalar, Var, select
from ...cuda._points import LoopPoint, digits, fused_point
from ...mapping._axis import Axis
from .._feeds import Origin, feed_for
from .._formula import Formula
from .._fused_block import GROUP_COLUMNS, FusedBlock, RowSums
from .._output import await_stores, write_tile
from .._rings import Ring
from ._plan import SiblingPlan
from ._sums import STAGED, Statistic


def lower(plan: SiblingPlan) -> Lowered:
    block = FusedBlock(plan)
    _SiblingKernel(block, plan).emit()
    return Lowered((block.builder.finish(plan.regions, plan.cluster_blocks, plan.resident_blocks),), ())


@dataclass(frozen=True)
class _Work:
    batch: LoopPoint
    first_row: Index
    first_column: Index


class _RowFormula:
    """A formula on a thread's rows. Past the end of its axis it is `outside`."""

    def __init__(
        self, block: FusedBlock, formula: Formula, along: Axis, rows: Sequence[LoopPoint], outside: float
    ) -> None:
        self._block, self._formula, self._along, self._outside = block, formula, along, outside
        self._rows = [formula.for_row(block, row) for row in rows]

    def pair(self, row: int, position: Index, changing: Mapping[Var, Sequence[Any]]) -> list[Scalar]:
        values = self._formula.pair(self._block, self._rows[row], position, changing)
        return [
            select(position + at < self._along.extent, value, self._outside)
            for at, value in enumerate(values)
        ]


class _Tally:
    """One statistic of a thread's rows, while its terms come in."""

    def __init__(
        self,
        block: FusedBlock,
        plan: SiblingPlan,
        statistic: Statistic,
        along: Axis,
        rows: Sequence[LoopPoint],
    ) -> None:
        self._block, self._statistic = block, statistic
        start = 0.0 if statistic.reducer == "sum" else LOWEST_SCORE
        self._terms = _RowFormula(block, plan.tiling.terms[statistic], along, rows, start)
        self._totals = block.builder.registers("totals", len(rows), "float32")
        for row in range(len(rows)):
            block.builder.store(self._totals, row, start)

    def add(self, row: int, position: Index, changing: Mapping[Var, Sequence[Any]]) -> None:
        both = self._combine(*self._terms.pair(row, position, changing))
        self._block.builder.store(self._totals, row, self._combine(self._totals[row], both))

    def known_to(self, rows: Sequence[LoopPoint]) -> list[LoopPoint]:
        totals = (self._block.across_row(self._totals[row], self._combine) for row in range(len(rows)))
        return [
            row | LoopPoint({self._statistic.name.name: total})
            for row, total in zip(rows, totals, strict=True)
        ]

    def _combine(self, left: Number, right: Number) -> Scalar:
        operation = ElementwiseComputeAbstraction("add" if self._statistic.reducer == "sum" else "max")
        return operation.emit(self._block.builder, left, right)


class _SiblingKernel:
    def __init__(self, block: FusedBlock, plan: SiblingPlan) -> None:
        self._block, self._plan, self._builder, self._tiling = block, plan, block.builder, plan.tiling
        self._feed = feed_for(block)

    def emit(self) -> None:
        self._feed.run(self._produce, self._consume, lambda: None)

    @contextmanager
    def _work_items(self) -> Iterator[_Work]:
        plan, builder = self._plan, self._builder
        with self._block.work_items(plan.tiles // plan.team_tiles) as item:
            counts = [plan.batch.tiles, plan.row_teams // plan.band, plan.columns.tiles, plan.band]
            batch, band, column, member = digits(item, counts)
            row = (band * plan.band + member) * plan.team_tiles + self._block.rank
            corner = (
                builder.let("first_row", row * plan.rows.size),
                builder.let("first_column", column * plan.columns.size),
            )
            yield _Work(fused_point(builder, plan.batch.loops, batch), *corner)

    def _origin(self, work: _Work, ring: Ring, step: Index) -> Origin:
        first = work.first_row if ring is self._plan.shared else work.first_column
        return Origin(work.batch, first, step * self._tiling.depth.size)

    def _rings(self, sweep: int) -> Sequence[Ring]:
        return self._plan.rings if sweep == len(self._tiling.sweeps) - 1 else (self._plan.shared,)

    def _produce(self) -> None:
        with self._work_items() as work:
            for sweep in range(len(self._tiling.sweeps)):
                with self._builder.loop("step", self._tiling.depth.tiles, unroll=1) as step:
                    for ring in self._rings(sweep):
                        self._feed.fill(ring, self._origin(work, ring, step))

    @contextmanager
    def _sweep(self, work: _Work, sweep: int) -> Iterator[Index]:
        steps = self._tiling.depth.tiles
        self._feed.begin(self._rings(sweep), steps, lambda ring, step: self._origin(work, ring, step))
        with self._builder.loop("step", steps, unroll=1) as step:
            self._feed.advance(step)
            yield step

    def _consume(self) -> None:
        block, plan, tiling = self._block, self._plan, self._tiling
        with self._work_items() as work:
            rows = points = block.row_points(work.batch, work.first_row)
            for sweep, statistics in enumerate(tiling.sweeps):
                tallies = [_Tally(block, plan, each, tiling.depth, rows) for each in statistics]
                if plan.weights in self._rings(sweep):
                    sums = self._multiply(work, sweep, rows, tallies)
                else:
                    with self._sweep(work, sweep) as step:
                        held = plan.product.hold(
                            self._builder, self._feed.acquire(plan.shared), block.warp_row
                        )
                        self._feed.release(plan.shared, was_loaded=True)
                        self._work_on(held, step, tallies)
                for tally in tallies:
                    rows = tally.known_to(rows)
            self._finish(work, points, rows, sums)
        await_stores(block)

    def _work_on(
        self, held: Registers, step: Index, tallies: Sequence[_Tally], operand: _RowFormula | None = None
    ) -> None:
        """Add a step's elements to the statistics, and put the operand that is made of them in their place."""
        block, builder, depth = self._block, self._builder, self._tiling.depth
        memory, layout = (
            ElementwiseMemoryAbstraction(self._plan.operator.dtype),
            RowSums(held, depth.size // GROUP_COLUMNS),
        )
        with builder.loop("group", layout.groups) as group:
            position = builder.let("k", step * depth.size + block.column(group))
            for row in range(block.row_count):
                word = layout.pair_number(row, group)
                staged = {
                    STAGED: [
                        builder.let("staged", memory.value(builder, held[word] >> bit)) for bit in (0, 16)
                    ]
                }
                for tally in tallies:
                    tally.add(row, position, staged)
                if operand:
                    builder.store(held, word, memory.words(builder, operand.pair(row, position, staged))[0])

    def _multiply(
        self, work: _Work, sweep: int, rows: Sequence[LoopPoint], tallies: Sequence[_Tally]
    ) -> RowSums:
        block, plan, builder, feed, product = (
            self._block,
            self._plan,
            self._builder,
            self._feed,
            self._plan.product,
        )
        sums = builder.registers("sums", product.sum_registers, "float32")
        plan.intrinsic.fill.emit(builder, sums, product.sum_registers)
        operand = (
            _RowFormula(block, self._tiling.operand, self._tiling.depth, rows, 0.0)
            if plan.is_computed
            else None
        )
        # Leaving one product running keeps the Tensor Cores fed. Its stages are released a step later.
        lag = int(plan.is_awaited and plan.schedule.producers and plan.schedule.stages > 1 and not operand)
        with self._sweep(work, sweep) as step:
            view = feed.acquire(plan.shared)
            if operand:
                held = product.hold(builder, view, block.warp_row)
                self._work_on(held, step, tallies, operand)
                product.settle(builder, held, product.held_registers)
                product.start(builder, sums, held, feed.acquire(plan.weights))
            else:
                product.start(builder, sums, (view, block.unit_row), feed.acquire(plan.weights))
                if tallies:
                    self._work_on(product.hold(builder, view, block.warp_row), step, tallies)
            product.wait(builder, lag)
            with builder.when(step >= lag):
                feed.release(plan.shared, lag, was_loaded=bool(operand or tallies))
                feed.release(plan.weights, lag)
        product.wait(builder)
        product.settle(builder, sums, product.sum_registers)
        if lag:
            feed.release(plan.shared, was_loaded=bool(tallies))
            feed.release(plan.weights)
        return RowSums(sums, plan.widest_product // GROUP_COLUMNS)

    def _finish(
        self, work: _Work, points: Sequence[LoopPoint], rows: Sequence[LoopPoint], sums: RowSums
    ) -> None:
        block, plan, tiling = self._block, self._plan, self._tiling
        groups = plan.columns.size // GROUP_COLUMNS

        def products(row: int, group: Index) -> dict[Var, list[Scalar]]:
            return {name: sums.pair(row, group + at * groups) for at, name in enumerate(tiling.sums.products)}

        for statistic in tiling.sums.after:
            tally = _Tally(block, plan, statistic, plan.columns, rows)
            with self._builder.loop("group", groups) as group:
                for row in range(block.row_count):
                    tally.add(row, block.column(group), products(row, group))
            rows = tally.known_to(rows)
        finished = [tiling.epilogue.for_row(block, row) for row in rows]

        def results(row: int, group: Index) -> list[Number]:
            return tiling.epilogue.pair(
                block, finished[row], work.first_column + block.column(group), products(row, group)
            )

        write_tile(block, work.batch, points, (work.first_row, work.first_column), results)
