"""The loops along k: their blocks, their unrolling, and the fetching of the next panel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ....hw_abstraction import Sums
from ....ir import Index, Loop, Scratch
from ....space import CDParamGenerator, FlipFlopParamGenerator, ParamGenerator
from ...mapping._applier import require
from .._points import Point
from ._part import LINE_BYTES, Choices, Part

if TYPE_CHECKING:
    from .._demand import Demand
    from .._plan import X86Plan
    from ._blocks import Tile
    from ._tiling import Tiling

_PARTIAL_SUMS = "partial.sums"
_LEAST_WORDS_IN_A_BLOCK = 32
_MOST_UNROLLED_INSTRUCTIONS = 128
_LATENCY_CYCLES = 4
_LOADS_PER_CYCLE = 2
_INSTRUCTIONS_PER_CYCLE = 4.5
_POINTER_REGISTERS = 10
_CACHE_WAYS = 8


class Depth(Part):
    """With several `blocks_k`, a block's tiles all do one part of k before any does the next."""

    knob_names = ("blocks_k", "unroll", "prefetch")

    @staticmethod
    def knobs(choices: Choices) -> Iterable[ParamGenerator]:
        yield CDParamGenerator("blocks_k", (1, 2, 3, 4, 5, 6, 7, 8, 12, 16))
        yield CDParamGenerator("unroll", (1, 2, 4, 8), has_default=False)
        yield FlipFlopParamGenerator("prefetch", has_default=False)

    def __init__(self, tiling: Tiling, blocks: int, unroll: int, prefetch: int) -> None:
        self._tiling, self.blocks, self.unroll, self.prefetches = tiling, blocks, unroll, bool(prefetch)
        self.extents = [*(loop.extent for loop in tiling.depth.outer), tiling.depth.per_run]
        is_deep = tiling.sum_words >= blocks * _LEAST_WORDS_IN_A_BLOCK and self.extents[0] % blocks == 0
        require(blocks == 1 or is_deep, "k does not divide into such blocks")
        self.extents[0] //= blocks
        self._unrolled = max((at for at, extent in enumerate(self.extents) if extent > 1), default=0)
        require(unroll < 2 * self.extents[self._unrolled], "the loop is shorter than its unrolling")
        require(
            unroll == 1 or unroll * tiling.frags_m * tiling.frags_n <= _MOST_UNROLLED_INSTRUCTIONS,
            "the unrolled loop is too long",
        )
        self._tile_bytes = tiling.rows.size * tiling.pitch_bytes

    def summary(self) -> dict[str, str]:
        return {
            "k": "whole" if self.blocks == 1 else "in blocks",
            "prefetch": "next panel" if self.prefetches else "none",
        }

    def buffer_bytes(self, plan: X86Plan) -> int:
        """What each thread needs for the sums between two blocks."""
        return (self.blocks > 1) * plan.blocks.most_tiles * plan.blocks.most_panels * self._tile_bytes

    def scratch(self, plan: X86Plan) -> Iterable[Scratch]:
        if self.blocks > 1:
            yield Scratch(_PARTIAL_SUMS, plan.blocks.threads * self.buffer_bytes(plan))

    def demand(self, plan: X86Plan, demand: Demand) -> None:
        tiling, intrinsic = self._tiling, self._tiling.intrinsic
        m, n = tiling.frags_m, -(-tiling.columns.extent // intrinsic.lanes) / tiling.columns.per_run
        prefetches = len(self._prefetch_lines(plan))
        loads = (m + n) * intrinsic.shape[0] + max(demand.pointers - _POINTER_REGISTERS, 0) + prefetches
        instructions = m * n * intrinsic.instructions + loads / intrinsic.shape[0] + 3 / self.unroll
        latency = _LATENCY_CYCLES * intrinsic.words if intrinsic.instructions == 1 else 1
        cycles = max(
            m * n / intrinsic.dag._per_cycle_on(tiling.processor.name),
            loads / _LOADS_PER_CYCLE,
            instructions / _INSTRUCTIONS_PER_CYCLE,
            latency,
        )
        cycles += instructions / 50 + max(demand.aliased_rows + 1 - _CACHE_WAYS, 0) / 2
        demand.step_cycles = cycles
        demand.multiply_cycles = plan.tiles * tiling.depth.count * cycles
        # The processor mispredicts the end of a long loop.
        demand.address_cycles += (
            plan.tiles
            * tiling.depth.count
            / self.extents[self._unrolled]
            * (12 if self.extents[self._unrolled] > 32 * self.unroll else 2)
        )
        demand.store_cycles += plan.tiles * (self.blocks - 1) * 2 * self._tile_bytes / LINE_BYTES
        demand.add_reads(plan.tiles * (self.blocks - 1) * self._tile_bytes, self.buffer_bytes(plan))

    def multiply(self, plan: X86Plan, tile: Tile, part: Index) -> Iterator[Sums]:
        """Emit one block of a tile's sums. What the caller then emits runs once they are finished."""
        tiling, builder = self._tiling, tile.builder
        panel = builder.let("panel", plan.columns.address(plan, tile.block, tile.column_slot))
        sums = tiling.sums(builder, tiling.frags_m, len(tile.widths), plan.is_emulated)
        if plan.columns.head_bytes:
            sums.load(panel, 0)
        if self.blocks == 1:
            self._add_products(plan, tile, sums, panel, part)
            yield sums
            return
        slot = tile.row_slot * plan.blocks.most_panels + tile.column_slot
        start = tile.block.thread * self.buffer_bytes(plan) + slot * self._tile_bytes
        partial = builder.let("partial", builder.address(_PARTIAL_SUMS) + start)
        with builder.when(part > 0):
            sums.load(partial, tiling.pitch_bytes)
        self._add_products(plan, tile, sums, panel, part)
        with builder.when(part < self.blocks - 1):
            sums.save(partial, tiling.pitch_bytes)
        with builder.otherwise():
            yield sums

    def _add_products(self, plan: X86Plan, tile: Tile, sums: Sums, panel: Index, part: Index) -> None:
        tiling, builder = self._tiling, tile.builder
        reader, words = plan.rows.reader(plan, tile), tiling.intrinsic.words
        step_bytes, lines = words * tiling.pitch_bytes, self._prefetch_lines(plan)
        # The tiles that share a panel each fetch their share of the next one.
        share_bytes = -(-step_bytes // plan.blocks.most_tiles)
        ahead = builder.let(
            "ahead", panel + plan.columns.panel_bytes + tile.row_slot * (share_bytes * tiling.depth.count)
        )
        for outer, position in self._outer_points(Point(builder), 0, part, tiling.depth.outer):
            add = reader(outer, position)
            first = builder.let("first_step", position * tiling.depth.per_run)
            for step in self._turns(outer, len(tiling.depth.outer), part):
                add(
                    sums,
                    step * words,
                    panel + plan.columns.head_bytes + first * step_bytes + step * step_bytes,
                )
                for line_bytes in lines:
                    builder.prefetch(ahead + (first + step) * share_bytes + line_bytes)

    def _outer_points(
        self, point: Point, position: Index, part: Index, loops: Sequence[Loop]
    ) -> Iterator[tuple[Point, Index]]:
        if not loops:
            yield point, position
            return
        for turn in self._turns(point, len(self._tiling.depth.outer) - len(loops), part):
            inner = point.at((loops[0],), turn)
            yield from self._outer_points(inner, position * loops[0].extent + turn, part, loops[1:])

    def _turns(self, point: Point, level: int, part: Index) -> Iterator[Index]:
        first = part * self.extents[0] if level == 0 else 0
        unroll = self.unroll if level == self._unrolled else 1
        return (first + turn for turn in point.builder.steps("step", self.extents[level], unroll))

    def _prefetch_lines(self, plan: X86Plan) -> range:
        step_bytes = self._tiling.intrinsic.words * self._tiling.pitch_bytes
        return range(0, -(-step_bytes // plan.blocks.most_tiles) * self.prefetches, LINE_BYTES)
