"""Scales and their like, which consumers read from global memory at least a step before they need them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...hw_abstraction import PREFETCH, ElementwiseMemoryAbstraction, exchange, load_global_early, sync
from ...ir import Expr, Index, Load, Var, below, equal, loads, minimum, rewrite, select, variables
from ._block import spread
from ._points import LoopPoint, in_bytes, locate

if TYPE_CHECKING:
    from ..mapping._axis import Axis
    from ._block import Block, WorkItem

_SECTOR_BITS = 256
_SHARING_LANES = 4


class StepAhead:
    """It serves one work item, and holds what an expression reads at some places of each step.

    Four lanes want the same places. Each loads them for one of four steps, so a warp loads a quarter as often.
    """

    def __init__(
        self,
        block: Block,
        work: WorkItem,
        expr: Expr,
        along: tuple[Axis, Index],
        rows: Sequence[Index],
        depths: Sequence[Index],
        lanes_apart: int = 1,
    ) -> None:
        """`along` is the axis of the operand's rows, and the tile's number on it. The places are within the tile.

        The lanes that want the same places are `lanes_apart` from each other.
        """
        self._block, self._work, self._along, self._depths = block, work, along, depths
        builder, self._summed = block.builder, {loop.name for loop in block.plan.depth.loops}
        self._names: dict[Any, Var] = {
            load: Var(f"STEADY{at}") for at, load in enumerate(dict.fromkeys(loads(expr)))
        }
        self._moving = [load for load in self._names if variables(load) & self._summed]
        self._rows = [work.batch | locate(builder, *along, row) for row in rows]
        self._bits = {
            load: builder.registers(
                "steady", len(rows) * len(depths), "uint64" if load.tensor.bits > 32 else "uint32"
            )
            for load in self._names
        }
        self._turns = _SHARING_LANES if self._moving and block.plan.steps > 1 else 1
        self._lanes_apart, self._own_turn = lanes_apart, block.lane // lanes_apart % self._turns
        self._fetch(list(self._names), work.tile_k(0))
        # Put off until after the first tiles' copies, these loads would wait behind all those.
        if self._moving:
            builder.call(sync.KEEP_ORDER)

    def prefetch(self, group: int) -> None:
        """Bring all that the item will read as far as the caches. It stays the same along `group` k."""
        block, builder, depth = self._block, self._block.builder, self._block.plan.depth
        axis, tile = self._along
        for load in self._moving if block.plan.steps > _SHARING_LANES else ():
            steps_apart = max(group * _SECTOR_BITS // load.tensor.bits // depth.size, 1)
            count = -(-block.plan.steps // steps_apart) + 1
            with (
                spread(
                    builder, block.consumer_thread, block.plan.consumer_threads, axis.size, count, 1
                ) as chunk,
                builder.when(chunk.exists),
            ):
                step = below(minimum(chunk.piece * steps_apart, self._work.steps - 1), block.plan.steps)
                point = self._work.batch | locate(builder, axis, tile, below(chunk.line, axis.size))
                point |= locate(builder, depth, self._work.tile_k(step))
                with builder.when(point.valid):
                    offset = in_bytes(self._offset(load, point), load.tensor.bits)
                    builder.call(PREFETCH, builder.pointer(load.tensor.name), offset)

    def take(self, step: Index) -> list[list[LoopPoint]]:
        """A point for each depth and row of this step, for `value`. After a last turn the next loads set off."""
        builder, work = self._block.builder, self._work
        points, turn = self._points(work.tile_k(step)), step % self._turns
        for at, point in enumerate(points):
            loaded = {name.name: self._loaded(load, at, turn) for load, name in self._names.items()}
            points[at] = point | LoopPoint(loaded)
        if self._moving and self._block.plan.steps > self._turns:
            with builder.when(equal(turn, self._turns - 1)):
                self._fetch(self._moving, work.tile_k(step) + 1)
        return [points[first : first + len(self._rows)] for first in range(0, len(points), len(self._rows))]

    def value(self, expr: Expr, point: LoopPoint) -> Any:
        """Past the end of k it is zero. A NaN or an infinity there would outlast the other operand's zeros."""
        value = self._block.emitter.value(rewrite(expr, lambda node: self._names.get(node, node)), point)
        if isinstance(expr, Load) or not variables(expr) & self._summed:
            return value
        return select(point.valid_for(self._summed), value, 0)

    def _loaded(self, load: Load, at: int, turn: Index) -> Any:
        builder, bits = self._block.builder, self._bits[load][at]
        if load in self._moving and self._turns > 1:
            bits = builder.value(exchange(bits.dtype), bits, (self._own_turn ^ turn) * self._lanes_apart)
            bits = builder.let("of_turn", bits)
        return builder.let("steady", ElementwiseMemoryAbstraction(load.tensor.dtype).value(builder, bits))

    def _points(self, tile_k: Index) -> list[LoopPoint]:
        depths = [locate(self._block.builder, self._block.plan.depth, tile_k, k) for k in self._depths]
        return [row | depth for depth in depths for row in self._rows]

    def _offset(self, load: Load, point: LoopPoint) -> Index:
        steps = zip(load.indices, load.tensor.strides, strict=True)
        return sum(self._block.emitter.value(index, point) * stride for index, stride in steps)

    def _fetch(self, wanted: Sequence[Load], first_tile_k: Index) -> None:
        builder = self._block.builder
        tile_k = builder.let("own_step", minimum(first_tile_k + self._own_turn, self._work.depth_tiles - 1))
        for at, point in enumerate(self._points(tile_k) if wanted else ()):
            for load in wanted:
                tensor, offset, valid = (
                    load.tensor,
                    self._offset(load, point),
                    point.valid_for(variables(load)),
                )
                if 8 <= tensor.bits <= 32:
                    place = (builder.pointer(tensor.name), in_bytes(offset, tensor.bits), valid)
                    builder.call(load_global_early(tensor.bits // 8), self._bits[load].at(at), *place)
                else:
                    bits = ElementwiseMemoryAbstraction(tensor.dtype).load_bits(
                        builder, tensor.name, offset, valid
                    )
                    builder.store(self._bits[load], at, bits)
