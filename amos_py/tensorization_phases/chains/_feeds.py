"""How tiles reach their rings: by TMA from a producer warp, or by copies that all the threads share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...hw_abstraction import (
    PEER_ADDRESS,
    Engine,
    TileView,
    copy_async,
    load_global,
    store_shared,
    sync,
    tma,
)
from ...ir import Index, below, equal, select
from ..cuda._block import spread
from ..cuda._points import LoopPoint
from ._fused_block import FusedBlock, point_at, within
from ._rings import ELEMENT_BYTES, Ring, Source

_MOST_FILLS = 1 << 30
_MOST_UNROLLED_TURNS = 16


class Origin(NamedTuple):
    """Where a tile starts."""

    batch: LoopPoint
    row: Index
    k: Index


OriginOf = Callable[[Ring, Index], Origin]  # It takes the number of a step.


def _point(block: FusedBlock, ring: Ring, origin: Origin, line: Index, element: Index) -> LoopPoint:
    copy = ring.copy
    row, k = (element, line) if copy.tile.transposed else (line, element)
    rows = point_at(block.builder, copy.rows.loops, origin.row + row)
    return origin.batch | rows | point_at(block.builder, copy.depth.loops, origin.k + k)


def _offset(ring: Ring, source: int, line: Index, element: Index, atom_line: Index = 0) -> Index:
    """Of an element of one source's part of the tile."""
    tile = ring.copy.tile
    first_line, first_byte = tile.place(source * ring.copy.rows.size, 0)
    return tile.offset(line + first_line, element * ELEMENT_BYTES + first_byte, atom_line)


class Feed:
    """A sweep takes some steps, and each step a stage of some rings. Here the threads copy, some steps ahead."""

    def __init__(self, block: FusedBlock) -> None:
        self._block = block
        self._step: Index = 0
        self._is_first_sweep = True

    def run(
        self, produce: Callable[[], None], consume: Callable[[], None], stand_by: Callable[[], None]
    ) -> None:
        """Emit the kernel. Only a producer warp has `produce` and `stand_by` to do."""
        self._block.plan.launch.wait(self._block.builder)
        consume()

    def begin(
        self, rings: Sequence[Ring], steps: Index, origin_of: OriginOf, once: Ring | None = None
    ) -> None:
        """Start a sweep. The ring `once` has one tile for all its steps."""
        self._rings, self._steps, self._origin_of, self._once = rings, steps, origin_of, once
        self._ahead = rings[0].stages - 1
        if not self._is_first_sweep:
            self._block.sync_block()
        self._is_first_sweep = False
        if once:
            self._copy(once, 0, origin_of(once, 0))
            self._commit()
        if self._ahead:
            with self._block.builder.loop("early", self._ahead, unroll=1) as step:
                self._fetch(step)

    def advance(self, step: Index) -> None:
        """Each step starts with this."""
        self._step = step
        if self._ahead:
            self._await(self._ahead - 1)
            self._fetch(step + self._ahead)
        else:
            self._block.sync_block()
            self._fetch(step)
            self._await(0)

    def acquire(self, ring: Ring) -> TileView:
        """Wait for the ring's next tile."""
        if ring is self._once:
            self._await(self._ahead)
        return self._view(ring, 0 if ring is self._once else self._step % ring.stages)

    def release(self, ring: Ring, lag: int = 0, was_loaded: bool = False) -> None:
        """The warp has done with the tile that it acquired last, or so many before. It `was_loaded` into registers."""

    def wait_again(self, ring: Ring) -> None:
        """Only a ring that a producer fills has a barrier to wait for."""

    def fill(self, ring: Ring, origin: Origin) -> None:
        raise AssertionError("only a producer warp fills a ring by itself")

    def _view(self, ring: Ring, stage: Index) -> TileView:
        block = self._block
        address = block.builder.let(f"{ring.name}_tile", block.region(ring.name) + stage * ring.stage_bytes)
        return TileView(ring.copy.tile, address, block.lane)

    def _commit(self) -> None:
        if self._block.plan.device.has_async_copy:
            self._block.builder.call(sync.commit(Engine.COPY))

    def _await(self, pending_steps: int) -> None:
        block = self._block
        if block.plan.device.has_async_copy:
            block.builder.call(sync.wait(Engine.COPY, pending_steps))
        if block.plan.is_awaited:
            block.builder.call(sync.FENCE_PROXY)
        block.sync_block()

    def _fetch(self, step: Index) -> None:
        with self._block.builder.when(step < self._steps):
            for ring in self._rings:
                self._copy(ring, step % ring.stages, self._origin_of(ring, step))
        self._commit()

    def _copy(self, ring: Ring, stage: Index, origin: Origin) -> None:
        block, copy, start = self._block, ring.copy, self._view(ring, stage).address
        builder, threads, lines = block.builder, block.plan.threads, copy.down.size
        for number, (source, vector) in enumerate(zip(copy.sources, copy.vectors, strict=True)):
            length = vector or 2
            pieces = copy.across.size // length
            unroll = None if vector and lines * pieces <= _MOST_UNROLLED_TURNS * threads else 4
            with (
                spread(builder, builder.thread, threads, lines, pieces, unroll) as chunk,
                builder.when(chunk.exists),
            ):
                line, element = below(chunk.line, lines), chunk.piece * length
                address = start + _offset(ring, number, 0, element, line)
                points = [
                    _point(block, ring, origin, line, element + at) for at in range(1 if vector else length)
                ]
                if vector:
                    self._copy_vector(source, vector, address, points[0])
                else:
                    self._gather(source, address, points)

    def _copy_vector(self, source: Source, length: int, address: Index, point: LoopPoint) -> None:
        builder, words = self._block.builder, length * ELEMENT_BYTES // 4
        assert source.access
        offset, valid = self._block.emitter.address(source.access, point)
        place = (builder.pointer(source.access.tensor.name), offset * ELEMENT_BYTES, valid)
        if self._block.plan.device.has_async_copy:
            builder.call(copy_async(4 * words), address, *place)
        else:
            held = builder.registers("copied", words, "uint32")
            builder.call(load_global(words, "uint32"), held.at(0), *place)
            builder.call(store_shared(words, "uint32"), address, held.at(0))

    def _gather(self, source: Source, address: Index, points: Sequence[LoopPoint]) -> None:
        builder, emitter, dtype = self._block.builder, self._block.emitter, self._block.plan.operator.dtype
        values = [
            select(each.valid, emitter.typed(emitter.value(source.expr, each, each.valid), dtype), 0.0)
            for each in points
        ]
        held = builder.registers("gathered", 1, "uint32")
        builder.store(held, 0, emitter.words(dtype, values)[0])
        builder.call(store_shared(1, "uint32"), address, held.at(0))


class TmaFeed(Feed):
    """A stage's "full" barrier completes when its tile has landed, and its "empty" one when all have read it."""

    def run(
        self, produce: Callable[[], None], consume: Callable[[], None], stand_by: Callable[[], None]
    ) -> None:
        block = self._block
        plan, builder = block.plan, block.builder
        self._set_up()
        plan.launch.wait(builder)
        with builder.when(block.warp >= plan.consumer_warps):
            self._take_role(is_consumer=False)
            with (
                builder.when(equal(block.warp, plan.consumer_warps)),
                builder.when(builder.value(sync.ELECT_ONE)),
            ):
                produce()
                for ring in plan.rings:
                    if ring.copy.peers > 1:  # A block must outlive its peers' arrivals at its barriers.
                        with builder.loop("stage", ring.stages, unroll=1):
                            self._claim(ring)
            stand_by()
        with builder.otherwise():
            self._take_role(is_consumer=True)
            consume()

    def begin(
        self, rings: Sequence[Ring], steps: Index, origin_of: OriginOf, once: Ring | None = None
    ) -> None:
        """The producer paces itself."""

    def advance(self, step: Index) -> None:
        """Each ring counts its own tiles."""

    def acquire(self, ring: Ring) -> TileView:
        stage, parity = self._next(ring)
        self._block.builder.call(sync.MBARRIER_WAIT, self._full(ring, stage), parity)
        return self._view(ring, stage)

    def release(self, ring: Ring, lag: int = 0, was_loaded: bool = False) -> None:
        block, peers = self._block, ring.copy.peers
        builder = block.builder
        if was_loaded or not block.plan.is_awaited:  # TMA could otherwise overtake ldmatrix.
            builder.call(sync.FENCE_PROXY)
            builder.call(sync.SYNC_WARP)
        empty = self._empty(ring, within(self._counts[ring][0] - (1 + lag), 0, _MOST_FILLS) % ring.stages)
        with builder.when(block.lane < peers):
            if peers == 1:
                builder.call(sync.MBARRIER_ARRIVE, empty)
            else:
                builder.call(sync.MBARRIER_ARRIVE_AT_PEER, builder.value(PEER_ADDRESS, empty, block.lane))

    def wait_again(self, ring: Ring) -> None:
        """The tile is there already, so this passes at once. But ptxas moves no later wait to before its loop."""
        count = within(self._counts[ring][0] - 1, 0, _MOST_FILLS)
        self._block.builder.call(
            sync.MBARRIER_WAIT, self._full(ring, count % ring.stages), count // ring.stages % 2
        )

    def fill(self, ring: Ring, origin: Origin) -> None:
        block, copy = self._block, ring.copy
        builder, stage = block.builder, self._claim(ring)
        start, full = self._view(ring, stage).address, builder.let("full", self._full(ring, stage))
        builder.call(sync.MBARRIER_EXPECT, full, copy.tile.size_bytes)
        line = block.rank * (copy.down.size // copy.peers) if copy.peers > 1 else 0
        receivers = [(1 << copy.peers) - 1] * (copy.peers > 1)
        for number, box in enumerate(copy.boxes):
            assert box
            load = tma.load(len(box.coordinates), False, copy.peers > 1)
            with builder.loop("panel", copy.across.size // copy.panel_elements) as panel:
                element = panel * copy.panel_elements
                values = _point(block, ring, origin, line, element).values
                place = [coordinate.evaluate(values) for coordinate in box.coordinates]
                address = start + _offset(ring, number, line, element)
                builder.call(load, address, full, builder.tensor_map(box.tensor_map), *place, *receivers)

    def _set_up(self) -> None:
        block = self._block
        plan, builder = block.plan, block.builder
        with (
            builder.when(equal(block.warp, plan.consumer_warps)),
            builder.when(builder.value(sync.ELECT_ONE)),
        ):
            for box in filter(
                None, (*(box for ring in plan.rings for box in ring.copy.boxes), plan.store_box)
            ):
                builder.call(tma.PREFETCH_MAP, builder.tensor_map(box.tensor_map))
            for ring in plan.rings:
                with builder.loop("stage", ring.stages) as stage:
                    builder.call(sync.MBARRIER_INIT, self._full(ring, stage), 1)
                    builder.call(
                        sync.MBARRIER_INIT, self._empty(ring, stage), plan.consumer_warps * ring.copy.peers
                    )
            builder.call(sync.MBARRIER_PUBLISH)
        if any(ring.copy.peers > 1 for ring in plan.rings):
            builder.call(sync.CLUSTER_ARRIVE_RELAXED)
            builder.call(sync.CLUSTER_WAIT)
        else:
            block.sync_block()

    def _take_role(self, is_consumer: bool) -> None:
        builder, plan = self._block.builder, self._block.plan
        if plan.traded_registers:
            builder.call(sync.set_registers(plan.traded_registers[is_consumer], grows=is_consumer))
        self._counts = {ring: builder.registers(f"{ring.name}_count", 1, "int32") for ring in plan.rings}
        for count in self._counts.values():
            builder.store(count, 0, 0)

    def _next(self, ring: Ring) -> tuple[Index, Index]:
        """The stage of the ring's next tile, and the parity of its phase."""
        builder = self._block.builder
        count = builder.let("count", within(self._counts[ring][0], 0, _MOST_FILLS))
        builder.store(self._counts[ring], 0, count + 1)
        return builder.let("stage", count % ring.stages), count // ring.stages % 2

    def _claim(self, ring: Ring) -> Index:
        stage, parity = self._next(ring)
        self._block.builder.call(sync.MBARRIER_WAIT, self._empty(ring, stage), parity ^ 1)
        return stage

    def _full(self, ring: Ring, stage: Index) -> Index:
        rings = self._block.plan.rings
        before = 2 * sum(each.stages for each in rings[: rings.index(ring)])
        return self._block.region("barriers") + (stage + before) * sync.MBARRIER_BYTES

    def _empty(self, ring: Ring, stage: Index) -> Index:
        return self._full(ring, stage + ring.stages)


def feed_for(block: FusedBlock) -> Feed:
    return TmaFeed(block) if block.plan.schedule.producers else Feed(block)
