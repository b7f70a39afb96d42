"""What every part of the main kernel knows: its plan, its thread, and its shared memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...hw_abstraction import (
    CLUSTER_ARRIVE_RELAXED,
    CLUSTER_WAIT,
    OPAQUE,
    SHARED_BASE,
    SYNC_THREADS,
    WARP_THREADS,
    WARP_UNIFORM,
)
from ...ir import Condition, Index, below
from ._points import ExpressionEmitter, LoopPoint

if TYPE_CHECKING:
    from ...ir import KernelBuilder
    from ._plan import Plan

_CONSUMER_BARRIER = 1  # Barrier 0 is the whole block's. Each crew has one above it, and one for each unit.
_WARPGROUP_WARPS = 4  # Only units of this size meet by themselves.


@dataclass(frozen=True)
class WorkItem:
    """A tile of the output, and the steps along k that this block takes for it."""

    number: Index
    batch: LoopPoint
    row: Index  # the tile's number along the rows
    column: Index
    first_step: Index
    steps: Index
    round: Index  # how many tiles this block has done before
    rounds: Index
    depth_tiles: int

    def tile_k(self, step: Index) -> Index:
        """The number along k of that step's tile."""
        return below(self.first_step + step, self.depth_tiles)


class Block:
    def __init__(self, plan: Plan, builder: KernelBuilder) -> None:
        self.plan = plan
        self.builder = builder
        self.emitter = ExpressionEmitter(builder, plan.operator)
        self._thread: Index = builder.thread
        self.lane = builder.let("lane", builder.thread % WARP_THREADS)
        warps = plan.threads // WARP_THREADS
        self.warp: Index = 0
        if warps > 1:
            self.warp = builder.let(
                "warp", builder.value(WARP_UNIFORM, builder.thread // WARP_THREADS, bounds=(0, warps - 1))
            )
        self._shared = builder.let("shared", builder.value(SHARED_BASE))
        self.rank = builder.let("rank", builder.block % plan.cluster_blocks)

    def region(self, name: str) -> Index:
        return self._shared + self.plan.regions[name].start

    def slot(self, name: str, stage: Index, step: Index) -> Index:
        """Where an operand's tile of a step lies."""
        place = getattr(self.plan, f"stream_{name}").slot(stage, step)
        return self.region(name) + place * getattr(self.plan, name).stage_bytes

    @property
    def consumer_thread(self) -> Index:
        """A consumer's number within its crew."""
        return below(self._thread, self.plan.crews * self.plan.consumer_threads) % self.plan.consumer_threads

    @property
    def consumer_warp(self) -> Index:
        return below(self.warp, self.plan.first_producer_warp) % self.plan.consumer_warps

    @property
    def crew(self) -> Index:
        return below(self.warp, self.plan.first_producer_warp) // self.plan.consumer_warps

    @property
    def output_region(self) -> Index:
        """Each crew has its own share."""
        return self.region("output") + self.crew * (len(self.plan.regions["output"]) // self.plan.crews)

    @property
    def _crew_barrier(self) -> Index:
        return _CONSUMER_BARRIER + self.crew * (1 + self.plan.consumer_warps // _WARPGROUP_WARPS)

    def forget_thread(self) -> None:
        """What follows shares no arithmetic on the thread's index with what went before."""
        builder = self.builder
        self._thread = builder.let(
            "thread", builder.value(OPAQUE, self._thread, bounds=(0, self.plan.threads - 1))
        )

    def sync_block(self) -> None:
        self.builder.call(SYNC_THREADS, 0, self.plan.threads)

    def sync_consumers(self) -> None:
        self.builder.call(SYNC_THREADS, self._crew_barrier, self.plan.consumer_threads)

    def sync_unit(self, unit: Index) -> None:
        self.builder.call(
            SYNC_THREADS, self._crew_barrier + 1 + unit, self.plan.instruction.warps * WARP_THREADS
        )

    def meet_cluster(self) -> None:
        """Wait for every thread of the cluster. This publishes no writes."""
        self.builder.call(CLUSTER_ARRIVE_RELAXED)
        self.builder.call(CLUSTER_WAIT)


@dataclass(frozen=True)
class Chunk:
    """The piece of a tile that one thread handles in one turn."""

    line: Index
    piece: Index  # the piece's number within the line
    turn: Index  # how many chunks this thread has had before
    exists: Condition


@contextmanager
def spread(
    builder: KernelBuilder, thread: Index, threads: int, lines: int, pieces: int, unroll: int | None = None
) -> Iterator[Chunk]:
    """Deal the pieces of a tile's lines out to threads, so that neighbours get neighbours."""
    with builder.loop("turn", -(-lines * pieces // threads), unroll) as turn:
        if threads % pieces == 0:  # the thread keeps its place in the line, and all that follows from it
            line, piece = thread // pieces + turn * (threads // pieces), thread % pieces
        else:
            chunk = builder.let("item", thread + turn * threads)
            line, piece = chunk // pieces, chunk % pieces
        line = builder.let("line", line)
        yield Chunk(line, piece, turn, line < lines)
