"""The code of a kernel of strips. Importing this imports TVM."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

from ....hw_abstraction import (
    PREFETCH,
    SHARED_BASE,
    SYNC_THREADS,
    WIDE_OFFSET,
    ElementwiseMemoryAbstraction,
    load_global_early,
    load_shared,
    round_words_to_tf32,
    store_global_if,
    store_shared,
)
from ....ir import (
    Condition,
    Index,
    KernelBuilder,
    Lowered,
    all_of,
    below,
    equal,
    minimum,
    select,
    stored_as,
    variables,
)
from ...mapping._access import access_of
from .._points import ExpressionEmitter, LoopPoint, digits, in_bytes, locate
from ..parts._epilogue import epilogue_accesses, finished_words
from ._plan import WORD_BYTES, lane_axis

if TYPE_CHECKING:
    from ....ir import Number, Registers
    from ._plan import StripPlan


def lower(plan: StripPlan) -> Lowered:
    builder = KernelBuilder("amos_main", plan.blocks, plan.threads, plan.launch.is_dependent)
    thread = _Thread(plan, builder)
    plan.launch.wait(builder)
    filters, image, sums = _Filters(thread), _Image(thread), _Sums(thread)
    # All the first loads are on their way before the block waits for any of them.
    for step in range(plan.strip.ahead):
        image.load(step, step)
    sums.prefetch_epilogue()
    filters.share()
    (_rolled if plan.strip.is_rolled else _unrolled)(thread, filters, image, sums)
    regions = {"filters": range(plan.filter_bytes), "spare": range(plan.filter_bytes, plan.shared_bytes)}
    return Lowered((builder.finish(regions, resident_blocks=plan.resident_blocks),), ())


def _unrolled(thread: _Thread, filters: _Filters, image: _Image, sums: _Sums) -> None:
    strip = thread.strip
    held: dict[Index, Registers] = {}
    last_steps = {row: step for step in range(strip.steps) for row, _, _ in thread.readers(step)}
    for step in range(strip.steps):
        pixels = image.advance(step, step % strip.ahead)
        for row, filter_row, _ in thread.readers(step):
            if filter_row not in held:
                held[filter_row] = filters.row(filter_row)
            sums.add(row, pixels, held[filter_row])
            if step == last_steps[row]:
                sums.store(row)


def _rolled(thread: _Thread, filters: _Filters, image: _Image, sums: _Sums) -> None:
    """The code is short. Its branches are the same for all the threads."""
    strip, builder = thread.strip, thread.builder
    with builder.loop("turn", -(-strip.steps // strip.ahead), unroll=1) as turn:
        for slot in range(strip.ahead):
            step = builder.let("step", turn * strip.ahead + slot)
            pixels = image.advance(step, slot)
            for row, filter_row, reads in thread.readers(step):
                with builder.when(all_of(step < strip.steps, reads)):
                    sums.add(row, pixels, filters.row(filter_row))
    with builder.loop("row", strip.rows) as finished:
        sums.store(finished)


class _Thread:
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

    def pixel(self, row: Index, column: Index) -> LoopPoint:
        return locate(self.builder, self.strip.axis, self._number, row * self.strip.columns + column)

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


class _Filters:
    """The block widens its lanes' filters once, and lays them out tap by tap. Making one starts the loads."""

    def __init__(self, thread: _Thread) -> None:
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
        lanes, taps = plan.groups.size, plan.strip.taps
        for lane, tap in product(range(0, lanes, plan.turn_lanes), range(0, taps, plan.turn_taps)):
            places = digits(own_tap + tap, [window.tap.extent for window in stencil.windows])
            point = locate(builder, plan.groups, thread.group, own_lane + lane) | LoopPoint(
                {
                    window.tap.name: window.tap.extent - 1 - place if window.is_reversed else place
                    for window, place in zip(stencil.windows, places, strict=True)
                }
            )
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
        thread, builder, lanes = self._thread, self._thread.builder, self._thread.strip.lanes
        count, vector = thread.strip.across.tap.extent, min(lanes, 4)
        taps = builder.registers("taps", count * lanes, thread.sum_type)
        with builder.loop("tap", count) as tap, builder.loop("piece", lanes // vector) as piece:
            address = self._shared + (thread.first_lane + piece * vector) * WORD_BYTES
            address += (filter_row * count + tap) * thread.plan.tap_pitch_bytes
            builder.call(load_shared(vector, thread.sum_type), taps.at(tap * lanes + piece * vector), address)
        return taps


class _Image:
    """The rows that are on their way lie in a ring of registers, as they were in memory."""

    def __init__(self, thread: _Thread) -> None:
        self._thread = thread
        strip, stencil, builder = thread.strip, thread.stencil, thread.builder
        self._tensor = stencil.image.tensor
        self._memory = ElementwiseMemoryAbstraction(self._tensor.dtype)
        self._row_words = len(strip.read_columns) * strip.load_words
        self._ring = builder.registers("ring", strip.ahead * self._row_words, "uint32")
        values = dict.fromkeys(stencil.contraction.extents, 0) | (thread.lane(0) | thread.pixel(0, 0)).values
        values |= {window.tap.name: window.tap.extent - 1 for window in stencil.windows if window.is_reversed}
        self._corner = [builder.let("corner", index.evaluate(values)) for index in stencil.indices]
        self._start = thread.wide(in_bytes(self._offset(self._corner), self._tensor.bits))

    def _offset(self, indices: Sequence[Index]) -> Index:
        return sum(index * stride for index, stride in zip(indices, self._tensor.strides, strict=True))

    def load(self, step: Index, slot: int) -> None:
        strip, builder, tensor = self._thread.strip, self._thread.builder, self._tensor
        taps, row = self._thread.place(step)
        moves = {window.axis: tap * window.dilation for tap, window in zip(taps, strip.planes, strict=True)}
        shifts = [(moves | {strip.down.axis: row}).get(axis, 0) for axis in range(len(tensor.shape))]
        start = self._start + in_bytes(self._offset(shifts), tensor.bits)
        start = self._thread.wide(start) if strip.is_rolled else start

        def is_inside(axis: int, shift: Index) -> Condition:
            index = self._corner[axis] + shift
            return all_of(index >= 0, index < tensor.shape[axis])

        across = strip.across.axis
        others = (is_inside(axis, shift) for axis, shift in enumerate(shifts) if axis != across)
        has_row = builder.let("has_row", all_of(step < strip.steps, *others))
        function = load_global_early(strip.load_bits // 8)
        for at, column in enumerate(strip.read_columns):
            into = self._ring.at(slot * self._row_words + at * strip.load_words)
            offset = start + in_bytes(column * tensor.strides[across], tensor.bits)
            valid = all_of(has_row, is_inside(across, column))
            builder.call(function, into, builder.pointer(tensor.name), offset, valid)

    def advance(self, step: Index, slot: int) -> Registers:
        """Widen the step's row, and start the load that takes its place."""
        thread, strip, builder = self._thread, self._thread.strip, self._thread.builder
        pixels = builder.registers("pixels", len(strip.read_columns) * strip.lanes, thread.sum_type)
        thread.round_operands(self._ring, slot * self._row_words, self._row_words)
        with builder.loop("column", len(strip.read_columns)) as column:
            for lane in range(strip.lanes):
                word, shift = divmod(lane * self._tensor.bits, 32)
                bits = self._ring[slot * self._row_words + column * strip.load_words + word] >> shift
                builder.store(pixels, column * strip.lanes + lane, self._memory.value(builder, bits))
        if (step + strip.ahead < strip.steps) is not False:
            self.load(step + strip.ahead, slot)
        return pixels


class _Sums:
    def __init__(self, thread: _Thread) -> None:
        self._thread = thread
        strip, count = thread.strip, thread.strip.rows * thread.strip.columns * thread.strip.lanes
        self._registers = thread.builder.registers("sums", count, thread.sum_type)
        self._multiply_add = strip.intrinsic.multiply.function((False, False))
        strip.intrinsic.fill.emit(thread.builder, self._registers, count)
        corner = thread.emitter.address(strip.output, thread.lane(0) | thread.pixel(0, 0))[0]
        self._start = thread.wide(in_bytes(corner, strip.output.tensor.bits))

    def add(self, row: int, pixels: Registers, taps: Registers) -> None:
        strip, across, lanes = self._thread.strip, self._thread.strip.across, self._thread.strip.lanes
        for tap in range(across.tap.extent):
            for column in range(strip.columns):
                pixel = strip.read_columns.index(column * across.stride + tap * across.dilation)
                sums = self._registers.at((row * strip.columns + column) * lanes)
                self._thread.builder.call(
                    self._multiply_add, sums, pixels.at(pixel * lanes), taps.at(tap * lanes)
                )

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

    def store(self, row: Index) -> None:
        thread, strip, builder = self._thread, self._thread.strip, self._thread.builder
        contraction, lanes = thread.plan.contraction, strip.lanes
        access, vector = strip.output, strip.store_lanes
        bits, along = access.tensor.bits, lane_axis(thread.stencil, lanes)
        count, steps = -(-vector * bits // 32), access.offset.coefficients
        # Behind a branch, the compiler would put off all the arithmetic that leads to the store.
        function = store_global_if(vector * bits // 8)
        with builder.loop("column", strip.columns) as column:
            pixel = thread.pixel(row, column)
            points = [thread.lane(lane) | pixel for lane in range(lanes)]
            sums = [self._registers[(row * strip.columns + column) * lanes + lane] for lane in range(lanes)]
            words = finished_words(thread.emitter, contraction, along, points, sums)
            words = [builder.let("word", word) for word in words]
            for first in range(0, lanes, vector):
                held = builder.registers("results", count, "uint32")
                for at in range(count):
                    builder.store(held, at, words[first * bits // 32 + at] >> first * bits % 32)
                moves = (
                    (strip.down.position, row),
                    (strip.across.position, column),
                    (thread.stencil.lane, first),
                )
                offset = self._start + sum(
                    in_bytes(move * steps.get(loop.name, 0), bits) for loop, move in moves
                )
                valid = all_of(thread.has_strip, points[first].valid)
                builder.call(function, builder.pointer(access.tensor.name), offset, held.at(0), valid)
