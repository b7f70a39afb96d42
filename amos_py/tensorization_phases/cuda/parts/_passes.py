"""The kernels that run before the main one: earlier sums of the operator, and packing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import (
    MAX_ACCESS_BYTES,
    WARP_THREADS,
    exchange,
    load_global,
    round_words_to_tf32,
    store_global,
    value_type,
)
from ....ir import Index, Reduction, Scratch, all_of, below, equal, select, variables
from ....space import ParamGenerator
from ..._caches import analyses
from ...mapping._access import access_of, is_vector
from ...mapping._axis import Span, axis_of, volume
from ...mapping._contraction import Contraction
from .._columns import each, least, most
from .._packing import Pack
from .._points import ExpressionEmitter, LoopPoint, digits, fused_point, in_bytes
from ._loaders import gather
from ._part import Part

if TYPE_CHECKING:
    from ....ir import BuiltKernel, KernelBuilder
    from .._plan import Plan
    from .._planner import Planner

_THREADS = 256
_RESIDENT_BLOCKS = 4  # leaves a thread 64 registers
_MAX_VECTOR = 32  # elements
_SECTOR_BYTES = 32
# What one load of a warp costs an SM in an earlier sum, if its lanes read neighbours and if they do not.
# These are counted from instructions and sectors, and not fitted.
_NEIGHBOURING_LOAD_CYCLES, _STRIDED_LOAD_CYCLES = 2, 32


class InlineGenerator(ParamGenerator):
    """1 reads an operand where it lies; 0 packs it first, in a kernel of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name, (1, 0))


class Passes(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield InlineGenerator("inline_a")
        yield InlineGenerator("inline_b")

    def demand(self, plan: Any, tally: Any) -> None:
        device, earlier = tally.device, each(_earlier_sums, plan.tiled.state.contraction)
        a, b = plan.a, plan.b
        moved_bytes = earlier.traffic_bytes * earlier.kernels
        for operand in (a, b):  # a pack is written once, and its source is read at most once
            moved_bytes = (
                moved_bytes + operand.packed_bytes + least(operand.packed_bytes, earlier.traffic_bytes)
            )
        tally.other_launches = (most(a.packed_bytes, b.packed_bytes) > 0) + earlier.kernels
        tally.pack_us = (
            moved_bytes / tally.bytes_per_us + earlier.cycles / device.sm_count / device.clock_ghz / 1e3
        )
        packed_elements = (a.packed_bytes + b.packed_bytes) * 8 // tally.bits
        tally.pack_gathers = packed_elements / WARP_THREADS / device.sm_count

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"pack": "".join(sorted(operand.side for operand in plan.operands if operand.pack)) or "none"}

    def earlier_kernels(self, plan: Plan) -> Iterator[BuiltKernel]:
        for number, reduction in enumerate(plan.operator.earlier):
            yield _reduction_kernel(plan, reduction, number)
        for name, is_constant in (("amos_prepare", True), ("amos_pack", False)):
            if packs := [pack for pack in _packs(plan) if pack.is_constant == is_constant]:
                yield _pack_kernel(plan, name, packs)

    def scratch(self, plan: Plan) -> list[Scratch]:
        tensors = [each.result for each in plan.operator.earlier] + [pack.tensor for pack in _packs(plan)]
        return [Scratch(tensor.name, tensor.size_bytes) for tensor in tensors]


def _packs(plan: Plan) -> list[Pack]:
    return [operand.pack for operand in plan.operands if operand.pack]


class _EarlierSums(NamedTuple):
    kernels: int
    traffic_bytes: int  # the whole operator's traffic, which bounds that of each kernel
    cycles: float  # one SM would take so many for the contractions among them


@analyses
def _earlier_sums(contraction: Contraction) -> _EarlierSums:
    operator = contraction.operator
    cycles = sum(_cycles(earlier) for earlier in operator.earlier if earlier.is_contraction)
    return _EarlierSums(len(operator.earlier), operator.traffic_bytes, cycles)


def _cycles(reduction: Reduction) -> float:
    """A warp has one sum, and its lanes take neighbouring terms."""
    innermost = reduction.reduce[-1].name
    step_cycles = sum(
        _STRIDED_LOAD_CYCLES
        if any(innermost in variables(index) for index in load.indices[:-1])
        else _NEIGHBOURING_LOAD_CYCLES
        for load in reduction.streamed_loads
    )
    return reduction.terms / WARP_THREADS * step_cycles


def _new_kernel(plan: Plan, name: str, blocks: int) -> KernelBuilder:
    from ....ir import KernelBuilder

    builder = KernelBuilder(name, blocks, _THREADS, plan.launch.is_dependent)
    plan.launch.wait(builder)
    return builder


def _reduction_kernel(plan: Plan, reduction: Reduction, number: int) -> BuiltKernel:
    """Each sum gets one warp, on the ordinary cores."""
    warps = _THREADS // WARP_THREADS
    builder = _new_kernel(plan, f"amos_sum_{number}", -(-volume(reduction.spatial) // warps))
    emitter = ExpressionEmitter(builder, plan.operator)
    dtype = value_type(reduction.result.dtype)
    index = builder.let("index", builder.block * warps + builder.thread // WARP_THREADS)
    lane = builder.thread % WARP_THREADS
    outer = fused_point(builder, reduction.spatial, index)
    total = builder.registers("total", 1, dtype)
    builder.store(total, 0, 0)
    with builder.loop("step", -(-volume(reduction.reduce) // WARP_THREADS), unroll=8) as step:
        point = outer | fused_point(builder, reduction.reduce, step * WARP_THREADS + lane)
        term = emitter.typed(emitter.value(reduction.term, point, point.valid), reduction.result.dtype)
        builder.store(total, 0, total[0] + select(point.valid, term, 0))
    for bits in (16, 8, 4, 2, 1):
        builder.store(total, 0, total[0] + builder.value(exchange(dtype), total[0], bits))
    with builder.when(all_of(outer.valid, equal(lane, 0))):
        offset = in_bytes(index, reduction.result.bits)
        builder.call(store_global(1, dtype), builder.pointer(reduction.result.name), offset, total.at(0))
    return builder.finish(resident_blocks=_RESIDENT_BLOCKS)


def _vector_length(pack: Pack) -> int:
    return min(MAX_ACCESS_BYTES * 8 // pack.tensor.bits, _MAX_VECTOR)


def _pack_kernel(plan: Plan, name: str, packs: Sequence[Pack]) -> BuiltKernel:
    """Each thread packs one vector. Both operands share a launch, which costs more than a small pack does."""
    counts = [-(-pack.tensor.size // _vector_length(pack) // _THREADS) for pack in packs]
    builder = _new_kernel(plan, name, sum(counts))
    first = 0
    for pack, count in zip(packs, counts, strict=True):
        vectors = pack.tensor.size // _vector_length(pack)
        index = builder.let("index", (builder.block - first) * _THREADS + builder.thread)
        with builder.when(all_of(index >= 0, index < vectors)):
            _pack_vector(builder, plan, pack, below(index, vectors))
        first += count
    return builder.finish(resident_blocks=_RESIDENT_BLOCKS)


def _pack_vector(builder: KernelBuilder, plan: Plan, pack: Pack, index: Index) -> None:
    emitter = ExpressionEmitter(builder, plan.operator)
    length, bits = _vector_length(pack), pack.tensor.bits
    words = length * bits // 32
    # Neighbouring threads fill one sector of the result, and then follow the source.
    together = _SECTOR_BYTES // (4 * words)
    slow = len(pack.outer) - pack.faster_loops
    extents = [
        volume(pack.outer[:slow]),
        pack.tensor.shape[-1] // length // together,
        volume(pack.outer[slow:]),
        together,
    ]
    slower, sector, faster, within = digits(index, extents)
    row = builder.let("row", slower * extents[2] + faster)
    first = builder.let("first", (sector * together + within) * length)
    outer = fused_point(builder, pack.outer, row)

    def point(element: Index) -> LoopPoint:
        return outer | fused_point(builder, pack.fused, first + element)

    access = access_of(
        pack.source, plan.contraction.extents | {loop.name: loop.extent for loop in pack.outer}
    )
    if access is not None and access.tensor.dtype != pack.tensor.dtype:
        access = None
    held = builder.registers("held", words, "uint32")
    if access is not None and is_vector(access, axis_of((Span(pack.fused, length),)), length):
        offset, valid = emitter.address(access, point(0))
        builder.call(
            load_global(words, "uint32"),
            held.at(0),
            builder.pointer(access.tensor.name),
            in_bytes(offset, bits),
            valid,
        )
    else:
        points = [point(element) for element in range(length)]
        for at, word in enumerate(gather(emitter, pack.source, access, pack.tensor.dtype, points)):
            builder.store(held, at, word)
    if plan.operator.dtype == "tf32":
        builder.call(round_words_to_tf32(words), held.at(0))
    offset = in_bytes(row * pack.tensor.shape[-1] + first, bits)
    builder.call(store_global(words, "uint32"), builder.pointer(pack.tensor.name), offset, held.at(0))
