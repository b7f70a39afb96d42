"""The filters of a kernel of strips, on their way through shared memory."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

from ....hw_abstraction import (
    SHARED_BASE,
    SYNC_THREADS,
    ElementwiseMemoryAbstraction,
    load_shared,
    store_shared,
)
from ....ir import (
    Condition,
    Index,
    all_of,
    minimum,
    select,
    stored_as,
)
from ...mapping._access import access_of
from .._points import LoopPoint, digits, locate
from ._plan import WORD_BYTES
from ._thread import Thread

if TYPE_CHECKING:
    from ....ir import Number, Registers


class Filters:
    """The block widens its lanes' filters once, and lays them out tap by tap. Making one starts the loads.

    Each channel of a group counts as a tap here, and the channels of a place in the window follow each other.
    """

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        plan, builder, stencil = thread.plan, thread.builder, thread.stencil
        self._shared = builder.let("shared", builder.value(SHARED_BASE))
        threads = plan.turn_lanes * plan.turn_taps
        self._is_loader = builder.let("is_loader", builder.thread < threads)
        loader = builder.let("loader", minimum(builder.thread, threads - 1))
        own_lane, own_tap = (
            builder.let("own", part) for part in digits(loader, [plan.turn_lanes, plan.turn_taps])
        )
        self._own = builder.let("own", self._shared + own_tap * plan.tap_pitch_bytes + own_lane * WORD_BYTES)
        self._values = builder.registers("filter_values", plan.filter_turns, thread.sum_type)
        self._turns: list[tuple[int, Condition]] = []  # how far from its own place each one goes, and whether
        self._held: dict[Index, Registers] = {}
        extents = [window.tap.extent for window in stencil.windows]
        lanes, taps = plan.groups.size, plan.strip.weights
        for lane, tap in product(range(0, lanes, plan.turn_lanes), range(0, taps, plan.turn_taps)):
            *places, channel = digits(own_tap + tap, [*extents, plan.strip.channels])
            point = locate(builder, plan.groups, thread.group, own_lane + lane) | LoopPoint(
                {
                    window.tap.name: window.tap.extent - 1 - place if window.is_reversed else place
                    for window, place in zip(stencil.windows, places, strict=True)
                }
            )
            point |= LoopPoint({stencil.channel.name: channel})
            exists = all_of(own_lane + lane < lanes, own_tap + tap < taps)
            value = thread.emitter.value(stencil.filter, point, exists)
            builder.store(self._values, len(self._turns), self._as_operand(value))
            self._turns.append((tap * plan.tap_pitch_bytes + lane * WORD_BYTES, exists))

    def _as_operand(self, value: Number) -> Number:
        """A value that was computed, or that has another type, is rounded as it would be for a Tensor Core."""
        thread, dtype = self._thread, self._thread.plan.operator.dtype
        access = access_of(thread.stencil.filter, thread.plan.contraction.extents)
        if access and access.tensor.dtype == dtype:
            return value
        word = thread.builder.registers("word", 1, "uint32")
        thread.builder.store(word, 0, thread.emitter.words(stored_as(dtype), [value])[0])
        thread.round_operands(word, 0, 1)
        return ElementwiseMemoryAbstraction(stored_as(dtype)).value(thread.builder, word[0])

    def share(self) -> None:
        plan, builder = self._thread.plan, self._thread.builder
        builder.call(SYNC_THREADS, 0, plan.threads)  # Or the compiler would wait for the filters first.
        # A thread with nothing to store has a spare word. Behind a branch, the compiler would put off the loads.
        spare = builder.let("spare", self._shared + plan.filter_bytes + builder.thread * WORD_BYTES)
        for turn, (offset_bytes, exists) in enumerate(self._turns):
            address = select(all_of(self._is_loader, exists), self._own + offset_bytes, spare)
            builder.call(store_shared(1, self._thread.sum_type), address, self._values.at(turn))
        builder.call(SYNC_THREADS, 0, plan.threads)

    def row(self, filter_row: Index) -> Registers:
        """The thread's lanes of each tap in that row."""
        if not self._thread.strip.holds_filter:
            return self._read(filter_row)
        if filter_row not in self._held:
            self._held[filter_row] = self._read(filter_row)
        return self._held[filter_row]

    def _read(self, filter_row: Index) -> Registers:
        thread, builder, lanes = self._thread, self._thread.builder, self._thread.strip.lanes
        count, vector = thread.strip.across.tap.extent * thread.strip.channels, min(lanes, 4)
        taps = builder.registers("taps", count * lanes, thread.sum_type)
        with builder.loop("tap", count) as tap, builder.loop("piece", lanes // vector) as piece:
            address = self._shared + (thread.first_lane + piece * vector) * WORD_BYTES
            address += (filter_row * count + tap) * thread.plan.tap_pitch_bytes
            builder.call(load_shared(vector, thread.sum_type), taps.at(tap * lanes + piece * vector), address)
        return taps
