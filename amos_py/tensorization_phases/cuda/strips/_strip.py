"""What one thread computes, and how it goes down the image."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING, NamedTuple

from ....hw_abstraction import MAX_ACCESS_BYTES, MAX_THREAD_REGISTERS
from ...mapping._access import access_of, is_vector
from ...mapping._applier import require
from ...mapping._axis import Axis, Span, axis_of

if TYPE_CHECKING:
    from ....hw_abstraction import Intrinsic
    from ...mapping._stencil import Stencil

_BASE_REGISTERS = 26  # addresses, and the epilogue's temporaries
_PASSING_WEIGHTS = 16  # So many are on their way from shared memory, where the thread holds no filter.
_MOST_UNROLLED_PRODUCTS = 4096  # Longer code outgrows the instruction cache, and compiles slowly.
_MOST_UNROLLED_LOADS = 256


class Walk(IntEnum):
    """The values of the knob `rolled`."""

    UNROLLED = 0
    ROLLED = 1  # All the steps are in a loop, and all the rows of outputs stay open to its end.
    SLIDING = 2  # The steps between the first and the last few are in a loop, which stores as it goes.


class Slide(NamedTuple):
    """The loop of a sliding strip. Each turn repeats the steps of the first, further down."""

    steps: range  # those of the first turn
    rows: int  # A turn finishes so many rows of outputs.
    turns: int


def lane_axis(stencil: Stencil, lanes: int) -> Axis:
    """The loops that choose a filter, in tiles of so many lanes."""
    return axis_of((*(Span((loop,)) for loop in stencil.filter_loops), Span(stencil.lane_loops, lanes)))


class Strip:
    """One thread's outputs: rows by columns of them in each of its lanes.

    In each step the thread widens one row of the image, and adds it to all the rows of outputs that read it.
    A pixel of that row has all the channels of the groups that the lanes belong to.
    """

    def __init__(
        self,
        stencil: Stencil,
        intrinsic: Intrinsic,
        rows: int,
        columns: int,
        walk: Walk,
        ahead: int,
        holds_filter: bool,
    ) -> None:
        self.stencil, self.intrinsic, self.lanes = stencil, intrinsic, intrinsic.shape[1]
        self.rows, self.columns, self.ahead, self.holds_filter = rows, columns, ahead, holds_filter
        self.walk, self.is_rolled = walk, walk is Walk.ROLLED
        *self.planes, self.down, self.across = stencil.windows
        self.taps = math.prod(window.tap.extent for window in stencil.windows)
        self.channels = stencil.channel.extent
        self.weights = self.taps * self.channels  # each lane has so many, as it has of the next
        self.products = rows * columns * self.weights
        require(self.weights <= _MOST_UNROLLED_PRODUCTS, "the filter is too large")
        self.read_rows, self.read_columns = self.down.reach(rows), self.across.reach(columns)
        self.steps = math.prod(window.tap.extent for window in self.planes) * len(self.read_rows)
        require(ahead + self.is_rolled <= self.steps, "the strip has too few rows to load so many ahead")

        self.groups = max(self.lanes // stencil.member.extent, 1)
        self.pixel_elements = self.groups * self.channels
        self.load_elements = self._longest_vector() if stencil.sums_channels else self.lanes
        self.load_bits = self.load_elements * stencil.image.tensor.bits
        self.load_words = -(-self.load_bits // 32)
        self.pixel_loads = self.pixel_elements // self.load_elements
        self.step_loads = len(self.read_columns) * self.pixel_loads

        # The code stores a row of outputs as soon as it is whole, unless it is rolled.
        overlap = min(rows, -(-self.down.span // self.down.stride))
        self.open_rows = rows if self.is_rolled or self.planes else overlap
        self.registers = self._registers()
        require(self.registers <= MAX_THREAD_REGISTERS, "a thread needs too many registers")

        self.slide = self._slide() if walk is Walk.SLIDING else None
        self.unrolled_steps, unrolled = self._code_length()
        require(unrolled * self.lanes <= _MOST_UNROLLED_PRODUCTS, "the code is too long")
        require(self.unrolled_steps * self.step_loads <= _MOST_UNROLLED_LOADS, "the code is too long")
        self.row_spacing = math.gcd(*self.read_rows) or 1
        is_even = self.read_rows[-1] == (len(self.read_rows) - 1) * self.row_spacing
        require(is_even or not self.is_rolled, "a loop needs rows that lie evenly apart")

        boxes = {self.down.position: rows, self.across.position: columns}
        self.axis = axis_of(tuple(Span((loop,), boxes.get(loop, 1)) for loop in stencil.image_loops))
        output = access_of(stencil.contraction.output, stencil.contraction.extents)
        assert output is not None
        self.output = output
        self.store_lanes = min(
            self.lanes, 8 * MAX_ACCESS_BYTES // output.tensor.bits
        )  # these go in one store
        if not is_vector(output, lane_axis(stencil, self.lanes), self.store_lanes):
            self.store_lanes = 1

    def _longest_vector(self) -> int:
        """So many elements of a pixel come in one load."""
        image, loops = self.stencil.image, (self.stencil.group, self.stencil.channel)
        length = math.gcd(self.pixel_elements, 8 * MAX_ACCESS_BYTES // image.tensor.bits)
        while length > 1 and not is_vector(image, axis_of((Span(loops, length),)), length):
            length //= 2
        return length

    def _registers(self) -> int:
        row_weights = self.across.tap.extent * self.channels * self.lanes
        weights = row_weights * (self.down.tap.extent if self.holds_filter else 1)
        widened_columns = len(self.read_columns)
        if not self.stencil.sums_channels:
            widened_columns = min(widened_columns, self.across.span + 1)
        elif not self.holds_filter:
            weights = min(weights, _PASSING_WEIGHTS)
        sums = self.open_rows * self.columns * self.lanes
        ring = self.ahead * self.step_loads * self.load_words
        return _BASE_REGISTERS + sums + weights + widened_columns * self.pixel_elements + ring

    def _slide(self) -> Slide:
        down, read = self.down, self.read_rows
        require(not self.planes, "a strip slides only down a plane")
        row_steps = len({place % down.stride for place in down.reach(1)})
        is_periodic = all(
            later - row == down.stride for row, later in zip(read, read[row_steps:], strict=False)
        )
        require(is_periodic, "a loop needs rows that repeat")
        # Rows of outputs outside the strip would read the other steps too, so those do less.
        full = [
            step
            for step, row in enumerate(read)
            if down.span <= row + down.stride and row < self.rows * down.stride
        ]
        # Each turn finds the ring of loaded rows as the first did.
        turn_steps = math.lcm(row_steps, self.ahead)
        require(len(full) >= 2 * turn_steps, "the strip has too few rows for a loop")
        return Slide(range(full[0], full[0] + turn_steps), turn_steps // row_steps, len(full) // turn_steps)

    def _code_length(self) -> tuple[int, int]:
        """The steps that the code spells out, and the products of one lane in them."""
        if self.is_rolled:
            return self.ahead, self.ahead * self.rows * self.columns * self.across.tap.extent * self.channels
        if self.slide is None:
            return self.steps, self.products
        steps, rows, turns = self.slide
        return self.steps - (turns - 1) * len(steps), (
            self.rows - (turns - 1) * rows
        ) * self.columns * self.weights
