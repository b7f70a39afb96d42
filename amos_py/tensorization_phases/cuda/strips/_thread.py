"""Where a thread of a kernel of strips works, and which outputs read each of its steps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....hw_abstraction import (
    WIDE_OFFSET,
    round_words_to_tf32,
)
from ....ir import (
    Condition,
    Index,
    KernelBuilder,
    all_of,
    below,
    equal,
    minimum,
)
from .._points import ExpressionEmitter, LoopPoint, digits, locate

if TYPE_CHECKING:
    from ....ir import Registers
    from ._plan import StripPlan


class Thread:
    """Which lanes and which strip a thread has."""

    def __init__(self, plan: StripPlan, builder: KernelBuilder) -> None:
        self.plan, self.builder, self.strip, self.stencil = plan, builder, plan.strip, plan.strip.stencil
        self.emitter = ExpressionEmitter(builder, plan.operator)
        self.sum_type = plan.intrinsic.signature.accumulator_type
        # Blocks that share lines of the image run at the same time.
        self.group = builder.let("group", builder.block % plan.groups.tiles)
        item = builder.let("item", builder.block // plan.groups.tiles * plan.threads + builder.thread)
        self.first_lane = builder.let("first_lane", item % plan.lane_threads * self.strip.lanes)
        number, strips = builder.let("number", item // plan.lane_threads), self.strip.axis.tiles
        self.has_strip = builder.let("has_strip", number < strips)
        # A thread that is left over repeats the last strip, so that only its stores need a check.
        self._number = builder.let("strip", number if self.has_strip is True else minimum(number, strips - 1))

    def lane(self, lane: int) -> LoopPoint:
        return locate(self.builder, self.plan.groups, self.group, self.first_lane + lane)

    def pixel(self, row: Index, column: Index, slid: Index | None = None) -> LoopPoint:
        """`slid` more rows have gone by in a loop. Kept apart from `row`, they cost no division."""
        point = locate(self.builder, self.strip.axis, self._number, row * self.strip.columns + column)
        if slid is None:
            return point
        down = self.strip.down.position
        position = self.builder.let("position", point.values[down.name] + slid)
        if down.extent % self.strip.rows == 0:
            return point | LoopPoint({down.name: position})
        return point | LoopPoint({down.name: position}, ((frozenset({down.name}), position < down.extent),))

    def place(self, step: Index) -> tuple[list[Index], Index]:
        """The tap of each window outside the rows, and how far below the strip's first row a step reads."""
        strip = self.strip
        *taps, row = digits(step, [*(window.tap.extent for window in strip.planes), len(strip.read_rows)])
        return taps, row * strip.row_spacing if strip.is_rolled else strip.read_rows[row]  # type: ignore[index]

    def readers(self, step: Index) -> list[tuple[int, Index, Condition]]:
        """The rows of outputs that may read a step's row, each with its row of the filter and whether it does."""
        strip, down = self.strip, self.strip.down
        found: list[tuple[int, Index, Condition]] = []
        for row in range(strip.rows):
            distance = self.place(step)[1] - row * down.stride
            reads = all_of(distance >= 0, distance < down.span)
            if reads is not False:
                distance = below(distance, down.span)
                reads = all_of(reads, equal(distance % down.dilation, 0))
            if reads is not False:
                filter_row = step // len(strip.read_rows) * down.tap.extent + distance // down.dilation
                found.append((row, filter_row, reads))
        return found

    def wide(self, offset_bytes: Index) -> Index:
        return self.builder.let("start", self.builder.value(WIDE_OFFSET, offset_bytes))

    def round_operands(self, words: Registers, first: Index, count: int) -> None:
        if self.plan.operator.dtype == "tf32":
            self.builder.call(round_words_to_tf32(count), words.at(first))
