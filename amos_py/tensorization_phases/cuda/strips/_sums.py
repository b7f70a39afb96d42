"""The sums of a strip, from the first product to the store."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

from ....hw_abstraction import (
    PREFETCH,
    store_global_if,
)
from ....ir import (
    Index,
    all_of,
    variables,
)
from .._points import in_bytes
from ..parts._epilogue import epilogue_accesses, finished_words
from ._strip import lane_axis
from ._thread import Thread

if TYPE_CHECKING:
    from ....ir import Registers


class Sums:
    """Each row of outputs has a slot of registers. In a sliding strip, the oldest open row has the first."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        strip = thread.strip
        self._slot_sums = strip.columns * strip.lanes
        self._count = count = (strip.open_rows if strip.slide else strip.rows) * self._slot_sums
        self._registers = thread.builder.registers("sums", count, thread.sum_type)
        self._multiply_add = strip.intrinsic.multiply.function((False, False))
        strip.intrinsic.fill.emit(thread.builder, self._registers, count)
        corner = thread.emitter.address(strip.output, thread.lane(0) | thread.pixel(0, 0))[0]
        self._start = thread.wide(in_bytes(corner, strip.output.tensor.bits))

    def add(self, slot: int, pixels: Registers, taps: Registers) -> None:
        strip, builder = self._thread.strip, self._thread.builder
        across, lanes = strip.across, strip.lanes
        with builder.loop("channel", strip.channels) as channel:
            for tap, column in product(range(across.tap.extent), range(strip.columns)):
                pixel = strip.read_columns.index(column * across.stride + tap * across.dilation)
                builder.call(
                    self._multiply_add,
                    self._registers.at((slot * strip.columns + column) * lanes),
                    pixels.at((pixel * strip.channels + channel) * lanes),
                    taps.at((tap * strip.channels + channel) * lanes),
                )

    def slide(self) -> None:
        """Each row moves up a slot. That takes no instruction, since a multiply-add may write to any register."""
        builder, kept = self._thread.builder, self._count - self._slot_sums
        if kept:
            with builder.loop("kept", kept) as at:
                builder.store(self._registers, at, self._registers[at + self._slot_sums])
        with builder.loop("opened", self._slot_sums) as at:
            builder.store(self._registers, kept + at, 0)

    def prefetch_epilogue(self) -> None:
        """Fetch what all the strip's outputs share, such as a bias."""
        thread, builder = self._thread, self._thread.builder
        moving = {loop.name for loop in thread.stencil.image_loops}
        for load, access in epilogue_accesses(thread.plan.contraction).items():
            if not variables(load) & moving:
                offset, valid = thread.emitter.address(access, thread.lane(0))
                with builder.when(valid):
                    builder.call(
                        PREFETCH, builder.pointer(load.tensor.name), in_bytes(offset, load.tensor.bits)
                    )

    def store(self, row: Index, slot: Index, turn: Index | None = None) -> None:
        """In the loop of a sliding strip, `row` is that of the first turn."""
        thread, strip, builder = self._thread, self._thread.strip, self._thread.builder
        contraction, lanes = thread.plan.contraction, strip.lanes
        access, vector = strip.output, strip.store_lanes
        bits, along = access.tensor.bits, lane_axis(thread.stencil, lanes)
        count, steps = -(-vector * bits // 32), access.offset.coefficients
        start, slid = self._start, None
        if turn is not None and strip.slide:
            slid = turn * strip.slide.rows
            start = thread.wide(start + in_bytes(slid * steps[strip.down.position.name], bits))
        # Behind a branch, the compiler would put off all the arithmetic that leads to the store.
        function = store_global_if(vector * bits // 8)
        with builder.loop("column", strip.columns) as column:
            pixel = thread.pixel(row, column, slid)
            points = [thread.lane(lane) | pixel for lane in range(lanes)]
            sums = [self._registers[(slot * strip.columns + column) * lanes + lane] for lane in range(lanes)]
            words = finished_words(thread.emitter, contraction, along, points, sums)
            words = [builder.let("word", word) for word in words]
            for first in range(0, lanes, vector):
                held = builder.registers("results", count, "uint32")
                for at in range(count):
                    builder.store(held, at, words[first * bits // 32 + at] >> first * bits % 32)
                moves = (
                    (strip.down.position, row),
                    (strip.across.position, column),
                    (thread.stencil.group, first // thread.stencil.member.extent),
                    (thread.stencil.member, first % thread.stencil.member.extent),
                )
                offset = start + sum(in_bytes(move * steps.get(loop.name, 0), bits) for loop, move in moves)
                valid = all_of(thread.has_strip, points[first].valid)
                builder.call(function, builder.pointer(access.tensor.name), offset, held.at(0), valid)
