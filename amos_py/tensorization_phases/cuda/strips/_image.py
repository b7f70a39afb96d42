"""The image of a kernel of strips, which goes straight from global memory to registers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

from ....hw_abstraction import (
    ElementwiseMemoryAbstraction,
    load_global_early,
)
from ....ir import (
    Condition,
    Index,
    all_of,
)
from .._points import in_bytes
from ._thread import Thread

if TYPE_CHECKING:
    from ....ir import Registers


class Image:
    """The rows that are on their way lie in a ring of registers, as they were in memory."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        strip, stencil, builder = thread.strip, thread.stencil, thread.builder
        self._tensor = stencil.image.tensor
        self._memory = ElementwiseMemoryAbstraction(self._tensor.dtype)
        self._row_words = strip.step_loads * strip.load_words
        self._ring = builder.registers("ring", strip.ahead * self._row_words, "uint32")
        lane = thread.lane(0)
        # The tensor may go on past the last group, but not for a whole pixel's channels.
        self._has_group = lane.valid if stencil.sums_channels else True
        values = dict.fromkeys(stencil.contraction.extents, 0) | (lane | thread.pixel(0, 0)).values
        values |= {window.tap.name: window.tap.extent - 1 for window in stencil.windows if window.is_reversed}
        self._corner = [builder.let("corner", index.evaluate(values)) for index in stencil.indices]
        self._start = thread.wide(in_bytes(self._offset(self._corner), self._tensor.bits))

    def _offset(self, indices: Sequence[Index]) -> Index:
        return sum(index * stride for index, stride in zip(indices, self._tensor.strides, strict=True))

    def load(self, step: Index, slot: int, turn: Index | None = None) -> None:
        """In the loop of a sliding strip, `step` is that of the first turn."""
        strip, builder, tensor = self._thread.strip, self._thread.builder, self._tensor
        taps, row = self._thread.place(step)
        if turn is not None and strip.slide:
            step += turn * len(strip.slide.steps)
            row += turn * strip.slide.rows * strip.down.stride
        moves = {window.axis: tap * window.dilation for tap, window in zip(taps, strip.planes, strict=True)}
        shifts = [(moves | {strip.down.axis: row}).get(axis, 0) for axis in range(len(tensor.shape))]
        start = self._start + in_bytes(self._offset(shifts), tensor.bits)
        start = self._thread.wide(start) if strip.is_rolled or turn is not None else start

        def is_inside(axis: int, shift: Index) -> Condition:
            index = self._corner[axis] + shift
            return all_of(index >= 0, index < tensor.shape[axis])

        across = strip.across.axis
        others = (is_inside(axis, shift) for axis, shift in enumerate(shifts) if axis != across)
        has_row = builder.let("has_row", all_of(step < strip.steps, self._has_group, *others))
        function = load_global_early(strip.load_bits // 8)
        for at, (column, first) in enumerate(product(strip.read_columns, self._pixel_offsets())):
            into = self._ring.at(slot * self._row_words + at * strip.load_words)
            offset = start + in_bytes(column * tensor.strides[across] + first, tensor.bits)
            valid = all_of(has_row, is_inside(across, column))
            builder.call(function, into, builder.pointer(tensor.name), offset, valid)

    def _pixel_offsets(self) -> list[int]:
        """Where each load of a pixel starts, in elements from the first."""
        strip, stencil = self._thread.strip, self._thread.stencil
        steps = stencil.image.offset.coefficients
        group_step, channel_step = steps[stencil.group.name], steps.get(stencil.channel.name, 0)
        return [
            first // strip.channels * group_step + first % strip.channels * channel_step
            for first in range(0, strip.pixel_elements, strip.load_elements)
        ]

    def advance(self, step: Index, slot: int, turn: Index | None = None) -> Registers:
        """Widen the step's row, and start the load that takes its place. Each column has a vector for each channel.

        The lanes of one group get the same element, for which the compiler keeps one register.
        """
        thread, strip, builder = self._thread, self._thread.strip, self._thread.builder
        column_values, members = strip.channels * strip.lanes, thread.stencil.member.extent
        pixels = builder.registers("pixels", len(strip.read_columns) * column_values, thread.sum_type)
        thread.round_operands(self._ring, slot * self._row_words, self._row_words)
        with builder.loop("column", len(strip.read_columns)) as column:
            first_word = slot * self._row_words + column * (strip.pixel_loads * strip.load_words)
            for channel, lane in product(range(strip.channels), range(strip.lanes)):
                at = column * column_values + (channel * strip.lanes + lane)
                if lane % members:
                    builder.store(pixels, at, pixels[at - 1])
                    continue
                load, element = divmod(lane // members * strip.channels + channel, strip.load_elements)
                word, shift = divmod(element * self._tensor.bits, 32)
                bits = self._ring[first_word + (load * strip.load_words + word)] >> shift
                builder.store(pixels, at, self._memory.value(builder, bits))
        if (step + strip.ahead < strip.steps) is not False:
            self.load(step + strip.ahead, slot, turn)
        return pixels
