"""The kernels between products: a statistic of each row, or the last elementwise work."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, Self

from ....core import Tensor
from ....hw_abstraction import (
    LAUNCH_US,
    WARP_THREADS,
    Device,
    ElementwiseComputeAbstraction,
    exchange,
    store_global_if,
    value_type,
)
from ....ir import LOWEST_SCORE, Expr, Loop, Operator, all_of, equal, loads, select
from ...cuda._points import ExpressionEmitter, fused_point, in_bytes
from ...cuda.parts._launch import OrdinaryLaunch
from ...mapping._axis import volume

if TYPE_CHECKING:
    from ....ir import Lowered

_RESIDENT_BLOCKS = 4


class RowPass:
    """result[spatial] = the sum or the maximum of `term` over `reduce`. Each gets a warp, or with no loops a thread."""

    threads = 256
    team_blocks = team_tiles = 1
    launch = OrdinaryLaunch()

    def __init__(
        self,
        operator: Operator,
        device: Device,
        result: Tensor,
        loops: tuple[tuple[Loop, ...], ...],
        term: Expr,
        reducer: str = "sum",
    ) -> None:
        self.operator, self.device, self._result, self._term, self._reducer = (
            operator,
            device,
            result,
            term,
            reducer,
        )
        self._spatial, self._reduce = loops
        self._lanes = WARP_THREADS if self._reduce else 1
        self.blocks = self.tiles = -(-result.size * self._lanes // self.threads)
        self.steps = -(-volume(self._reduce) // self._lanes)

    @property
    def latency_us(self) -> float:
        tensors = {self._result, *(load.tensor for load in loads(self._term))}
        return LAUNCH_US + sum(each.size_bytes for each in tensors) / self.device.bandwidth_tb_s / 1e6

    def launched(self, launch: OrdinaryLaunch) -> Self:
        plan = copy.copy(self)
        plan.launch = launch
        return plan

    def lower(self) -> Lowered:
        from ....ir import KernelBuilder, Lowered

        builder = KernelBuilder("amos_pass", self.blocks, self.threads, self.launch.is_dependent)
        self.launch.wait(builder)
        emitter, result, lanes = ExpressionEmitter(builder, self.operator), self._result, self._lanes
        index = builder.let("index", builder.block * (self.threads // lanes) + builder.thread // lanes)
        outer, lane = fused_point(builder, self._spatial, index), builder.thread % lanes
        value = (
            emitter.value(self._term, outer, outer.valid)
            if lanes == 1
            else self._reduced(emitter, outer, lane)
        )
        words = emitter.words(result.dtype, [value])
        held = builder.registers("result", len(words), "uint32")
        for at, word in enumerate(words):
            builder.store(held, at, word)
        place = (builder.pointer(result.name), in_bytes(index, result.bits))
        builder.call(
            store_global_if(result.bits // 8), *place, held.at(0), all_of(outer.valid, equal(lane, 0))
        )
        return Lowered((builder.finish(resident_blocks=_RESIDENT_BLOCKS),), ())

    def _reduced(self, emitter: ExpressionEmitter, outer: Any, lane: Any) -> Any:
        builder, dtype, is_sum = emitter.builder, value_type(self._result.dtype), self._reducer == "sum"
        combine = ElementwiseComputeAbstraction("add" if is_sum else "max", dtype).emit
        start = emitter.typed(0 if is_sum else LOWEST_SCORE, self._result.dtype)
        total = builder.registers("total", 1, dtype)
        builder.store(total, 0, start)
        with builder.loop("step", self.steps, unroll=4) as step:
            point = outer | fused_point(builder, self._reduce, step * WARP_THREADS + lane)
            term = emitter.typed(emitter.value(self._term, point, point.valid), self._result.dtype)
            builder.store(total, 0, combine(builder, total[0], select(point.valid, term, start)))
        for bits in (16, 8, 4, 2, 1):
            builder.store(
                total, 0, combine(builder, total[0], builder.value(exchange(dtype), total[0], bits))
            )
        return total[0]
