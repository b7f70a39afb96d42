"""The online form: a step's products become weights, while each row's maximum and sum are kept up to date."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....hw_abstraction import ElementwiseComputeAbstraction, sync
from ....ir import (
    LOWEST_SCORE,
    PRODUCT,
    ROW_MAX,
    ROW_SUM,
    TERM,
    Condition,
    Index,
    Number,
    Registers,
    Scalar,
    all_of,
    logical_not,
    select,
)
from ...cuda._points import LoopPoint
from .._formula import LOG2_E, Formula
from .._fused_block import GROUP_COLUMNS, FusedBlock, RowSums, within
from ._loops import clamped
from ._plan import OnlinePlan


def larger(block: FusedBlock, left: Number, right: Number) -> Scalar:
    return ElementwiseComputeAbstraction("max").emit(block.builder, left, right)


def power_of_two(block: FusedBlock, exponent: Number) -> Scalar:
    return block.builder.let("power", ElementwiseComputeAbstraction("exp2").emit(block.builder, exponent))


def statistics(plan: OnlinePlan, shift: Scalar, total: Scalar) -> LoopPoint:
    """What the epilogue reads of a finished row."""
    largest = shift * (1 / LOG2_E) if plan.tiling.is_scale_folded else shift
    return LoopPoint({ROW_MAX.name: largest, ROW_SUM.name: total})


class OnlineRows:
    """A thread's rows of one tile. A row's shift is its largest score so far, times log2(e) if the scale is folded."""

    def __init__(self, block: FusedBlock, plan: OnlinePlan, points: Sequence[LoopPoint]) -> None:
        self._block, self._plan, self._tiling = block, plan, plan.tiling
        builder, loops, count = block.builder, plan.tiling.loops, len(points)
        self._is_softmax = loops.operator.chain.is_softmax
        self._rows = range(count)
        self._points = {
            formula: [formula.for_row(block, point) for point in points]
            for formula in (plan.tiling.score, plan.tiling.weight, plan.tiling.summand)
        }
        bounds = clamped(loops.key_range.first, loops.key_range.end, loops.key)
        self._limits = [
            [
                builder.let("limit", within(block.emitter.value(bound, point), 0, loops.key.extent))
                for bound in bounds
            ]
            for point in points
        ]
        self._has_first = bool(loops.key_range.firsts) or plan.may_start_early
        self._has_end = bool(
            loops.key_range.ends or loops.key_range.firsts or loops.key.extent % plan.tiling.keys.size
        )
        self.shifts, self._totals, self._corrections = (
            builder.registers(name, count, "float32") for name in ("shifts", "totals", "corrections")
        )
        for row in self._rows:
            builder.store(self.shifts, row, LOWEST_SCORE)
            builder.store(self._totals, row, 0.0)

    def weigh(self, scores: RowSums, first_key: Index) -> None:
        """Turn the products of the keys from `first_key` on into their weights."""
        block, tiling = self._block, self._tiling
        if tiling.score.body != PRODUCT:
            with block.builder.loop("group", scores.groups) as group:
                for row in self._rows:
                    values = self._evaluate(tiling.score, row, first_key, group, scores.pair(row, group))
                    scores.set_pair(block.builder, row, group, values)
        self._mask(scores, first_key)
        if self._is_softmax:
            self._raise_shifts(scores)
        with block.builder.loop("group", scores.groups) as group:
            for row in self._rows:
                terms = [self._term(row, score) for score in scores.pair(row, group)]
                if tiling.loops.summand:
                    left, right = self._of_terms(tiling.summand, row, first_key, group, terms)
                    block.builder.store(self._totals, row, self._totals[row] + (left + right))
                scores.set_pair(
                    block.builder, row, group, self._of_terms(tiling.weight, row, first_key, group, terms)
                )

    def round_weights(self, scores: RowSums, weights: Registers) -> None:
        builder = self._block.builder
        with builder.loop("pair", self._plan.second.held_registers) as pair:
            values = [scores.registers[pair * 2 + at] for at in range(2)]
            builder.store(weights, pair, self._block.emitter.words(self._plan.operator.dtype, values)[0])

    def correct(self, sums: RowSums) -> None:
        """Bring the sums of the earlier steps to the shifts of the last."""
        builder = self._block.builder
        if self._is_softmax:
            with builder.loop("group", sums.groups) as group:
                for row in self._rows:
                    sums.set_pair(
                        builder, row, group, [each * self._corrections[row] for each in sums.pair(row, group)]
                    )

    def total(self, row: int) -> Scalar:
        """Until here each of a row's four lanes has added only its own terms."""
        return self._block.across_row(self._totals[row], lambda left, right: left + right)

    def _is_inside(self, row: int, first_key: Index, group: Index) -> list[Condition]:
        """The thread's own part of each limit is the same for all its groups, and the rest is a constant."""
        first, end = (limit - (first_key + self._block.column(0)) for limit in self._limits[row])
        places = [group * GROUP_COLUMNS + at for at in range(2)]
        return [all_of(not self._has_first or first <= at, not self._has_end or end > at) for at in places]

    def _evaluate(
        self, formula: Formula, row: int, first_key: Index, group: Index, values: Sequence[Number]
    ) -> list[Scalar]:
        guards = self._is_inside(row, first_key, group) if formula.needs_guard else (True, True)
        position = first_key + self._block.column(group)
        return formula.pair(
            self._block, self._points[formula][row], position, {PRODUCT: values, TERM: values}, guards
        )

    def _of_terms(
        self, formula: Formula, row: int, first_key: Index, group: Index, terms: list[Scalar]
    ) -> list[Scalar]:
        if formula.body == TERM:
            return terms
        values = self._evaluate(formula, row, first_key, group, terms)
        inside = self._is_inside(row, first_key, group)
        return [select(is_inside, value, 0.0) for is_inside, value in zip(inside, values, strict=True)]

    def _mask(self, scores: RowSums, first_key: Index) -> None:
        """Most steps lie wholly inside the range of each of a warp's rows."""
        block, end_key = self._block, first_key + self._tiling.keys.size
        is_whole = all_of(
            *(first_key >= first for first, _ in self._limits if self._has_first),
            *(end_key <= end for _, end in self._limits if self._has_end),
        )
        if is_whole is True:
            return
        builder, mask = block.builder, block.emitter.typed(-math.inf if self._is_softmax else 0.0, "fp32")
        is_cut = builder.value(sync.IN_ANY_LANE, logical_not(is_whole))
        with builder.when(is_cut), builder.loop("group", scores.groups) as group:
            for row in self._rows:
                pairs = zip(self._is_inside(row, first_key, group), scores.pair(row, group), strict=True)
                scores.set_pair(
                    builder, row, group, [select(is_inside, score, mask) for is_inside, score in pairs]
                )

    def _raise_shifts(self, scores: RowSums) -> None:
        block, builder, tiling = self._block, self._block.builder, self._tiling
        # Two maxima for each row make the chains of dependent instructions half as long.
        maxima = RowSums(builder.registers("maxima", 2 * len(self._rows), "float32"), 1)
        for row in self._rows:
            maxima.set_pair(builder, row, 0, scores.pair(row, 0))
        with builder.loop("group", scores.groups - 1) as group:
            for row in self._rows:
                pairs = zip(maxima.pair(row, 0), scores.pair(row, group + 1), strict=True)
                maxima.set_pair(builder, row, 0, [larger(block, *pair) for pair in pairs])
        for row in self._rows:
            largest: Number = block.across_row(
                larger(block, *maxima.pair(row, 0)), lambda *pair: larger(block, *pair)
            )
            if tiling.is_scale_folded:
                largest = largest * (tiling.scale * LOG2_E)
            shift = builder.let("shift", larger(block, self.shifts[row], largest))
            correction = power_of_two(block, (self.shifts[row] - shift) * tiling.rate)
            builder.store(self._corrections, row, correction)
            builder.store(self._totals, row, self._totals[row] * correction)
            builder.store(self.shifts, row, shift)

    def _term(self, row: int, score: Scalar) -> Scalar:
        if not self._is_softmax:
            return self._block.builder.let("term", score)
        if self._tiling.is_scale_folded:
            return power_of_two(self._block, score * (self._tiling.scale * LOG2_E) - self.shifts[row])
        return power_of_two(self._block, (score - self.shifts[row]) * LOG2_E)
