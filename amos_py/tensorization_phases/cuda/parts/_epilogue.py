"""The operator's epilogue, which turns finished sums into outputs. It has no knob."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import (
    MAX_ACCESS_BYTES,
    PREFETCH,
    WARP_THREADS,
    ElementwiseMemoryAbstraction,
    load_global,
    store_global,
)
from ....ir import (
    FUNCTIONS,
    SUM,
    Apply,
    Expr,
    Index,
    Load,
    Number,
    Var,
    below,
    loads,
    rewrite,
    variables,
    walk,
)
from ..._caches import analyses
from ...mapping._access import Access, access_of, is_vector, runs_along
from ...mapping._axis import Axis
from ...mapping._contraction import Contraction
from .._block import Block, WorkItem, spread
from .._columns import each
from .._points import ExpressionEmitter, LoopPoint, in_bytes, locate
from ._part import Part

if TYPE_CHECKING:
    from ....ir import KernelBuilder

_PREFETCHED_BYTES = 64  # one instruction prefetches so many
_FUNCTION_INSTRUCTIONS = 12


class Epilogue(Part):
    def demand(self, plan: Any, tally: Any) -> None:
        counts = each(epilogue_counts, plan.tiled.state.contraction)
        tally.output_bits, tally.residuals = counts.output_bits, counts.residuals
        tally.dram_us = (counts.traffic_bytes + tally.operand_dram_bytes) / tally.bytes_per_us
        tally.epilogue_instructions = tally.outputs / WARP_THREADS * counts.instructions
        tally.epilogue_loads = counts.has_loads


class _Counts(NamedTuple):
    output_bits: int
    traffic_bytes: int  # the output, and what the epilogue reads
    instructions: int  # one output takes so many
    has_loads: bool
    residuals: int  # the tensors that it reads and that are as large as the output


@analyses
def epilogue_counts(contraction: Contraction) -> _Counts:
    output, nodes = contraction.operator.output, list(walk(contraction.epilogue))
    read = [load.tensor for load in epilogue_accesses(contraction)]
    return _Counts(
        output_bits=output.bits,
        traffic_bytes=output.size_bytes + sum(tensor.size_bytes for tensor in read),
        instructions=sum(
            _FUNCTION_INSTRUCTIONS if node.op in FUNCTIONS else 1 for node in nodes if isinstance(node, Apply)
        ),
        has_loads=any(isinstance(node, Load) for node in nodes),
        residuals=sum(tensor.size >= output.size for tensor in read),
    )


@analyses
def epilogue_accesses(contraction: Contraction) -> dict[Load, Access]:
    """The index maps of the loads that are affine, and in bounds wherever the loops are."""
    found = {load: access_of(load, contraction.extents) for load in loads(contraction.epilogue)}
    return {load: access for load, access in found.items() if access and access.is_box}


def output_point(block: Block, work: WorkItem, row: Index, column: Index) -> LoopPoint:
    plan, builder = block.plan, block.builder
    return (
        work.batch
        | locate(builder, plan.rows, work.row, row)
        | locate(builder, plan.columns, work.column, column)
    )


def prefetch_epilogue(block: Block, work: WorkItem) -> None:
    """Fetch a bias or a residual while the main loop runs."""
    plan, builder = block.plan, block.builder

    def fetch(access: Access, point: LoopPoint) -> None:
        offset, valid = block.emitter.address(access, point)
        with builder.when(valid):
            builder.call(PREFETCH, builder.pointer(access.tensor.name), in_bytes(offset, access.tensor.bits))

    for load, access in epilogue_accesses(plan.contraction).items():
        axes = ((plan.rows, work.row), (plan.columns, work.column))
        moving = [(axis, at) for axis, at in axes if any(loop.name in variables(load) for loop in axis.loops)]
        if len(moving) == 1:
            ((axis, at),) = moving
            with builder.when(block.consumer_thread < axis.size):
                fetch(access, work.batch | locate(builder, axis, at, below(block.consumer_thread, axis.size)))
        elif moving:
            transposed = runs_along(access, plan.rows)
            down, across = (plan.columns, plan.rows) if transposed else (plan.rows, plan.columns)
            length = _PREFETCHED_BYTES * 8 // access.tensor.bits
            pieces = -(-across.size // length)
            with (
                spread(
                    builder, block.consumer_thread, plan.consumer_threads, down.size, pieces, unroll=1
                ) as chunk,
                builder.when(chunk.exists),
            ):
                place = (below(chunk.line, down.size), chunk.piece * length)
                fetch(access, output_point(block, work, *(place[::-1] if transposed else place)))


def _load_vectors(
    builder: KernelBuilder, contraction: Contraction, along: Axis, points: Sequence[LoopPoint]
) -> dict[Load, list[Number]]:
    """The epilogue's elements at neighbouring points of the tile, for each tensor that holds them side by side."""
    found: dict[Load, list[Number]] = {}
    for load, access in epilogue_accesses(contraction).items():
        memory = ElementwiseMemoryAbstraction(load.tensor.dtype)
        length = min(len(points), 8 * MAX_ACCESS_BYTES // memory.bits)
        if memory.bits not in (16, 32) or length < 2 or not is_vector(access, along, length):
            continue
        words, found[load] = length * memory.bits // 32, []
        for point in points[::length]:
            held = builder.registers("loaded", words, "uint32")
            offset = in_bytes(access.offset.evaluate(point.values), memory.bits)
            valid = point.valid_for(variables(load))
            builder.call(
                load_global(words, "uint32"), held.at(0), builder.pointer(load.tensor.name), offset, valid
            )
            for bit in range(0, 32 * words, memory.bits):
                found[load].append(memory.value(builder, held[bit // 32] >> bit % 32))
    return found


def result_words(
    block: Block, work: WorkItem, places: Sequence[tuple[Index, Index]], sums: Sequence[Number]
) -> list[Index]:
    """The finished outputs at these (row, column) of the tile, packed into words."""
    plan = block.plan
    along = plan.rows if plan.store.mode == "staged" and plan.store.transposed else plan.columns
    points = [output_point(block, work, *place) for place in places if plan.contraction.epilogue != SUM]
    return finished_words(block.emitter, plan.contraction, along, points, sums)


def finished_words(
    emitter: ExpressionEmitter,
    contraction: Contraction,
    along: Axis,
    points: Sequence[LoopPoint],
    sums: Sequence[Number],
) -> list[Index]:
    """The outputs at points that are neighbours on that axis, packed into words."""
    if contraction.epilogue != SUM:
        vectors = _load_vectors(emitter.builder, contraction, along, points)
        names: dict[Expr, Var] = {load: Var(f"LOADED{number}") for number, load in enumerate(vectors)}
        epilogue = rewrite(contraction.epilogue, lambda node: names.get(node, node))
        known = {SUM.name: sums} | {names[load].name: values for load, values in vectors.items()}
        sums = [
            emitter.value(
                epilogue,
                point | LoopPoint({name: values[at] for name, values in known.items()}),
                emitter.holds(contraction.output_guards, point),
            )
            for at, point in enumerate(points)
        ]
    return emitter.words(contraction.operator.output.dtype, sums)


def store_results(
    block: Block, work: WorkItem, places: Sequence[tuple[Index, Index]], sums: Sequence[Number]
) -> None:
    """Finish these outputs together, and store them in the plan's vectors."""
    builder, access, vector = block.builder, block.plan.store.access, block.plan.store.vector
    bits = access.tensor.bits
    words = [builder.let("word", word) for word in result_words(block, work, places, sums)]
    count = -(-vector * bits // 32)
    function = store_global(count, "uint32", vector * bits // 8 if vector * bits < 32 else 0)
    for first in range(0, len(places), vector):
        held = builder.registers("results", count, "uint32")
        for at in range(count):
            builder.store(held, at, words[first * bits // 32 + at] >> first * bits % 32)
        offset, valid = block.emitter.address(access, output_point(block, work, *places[first]))
        with builder.when(valid):
            builder.call(function, builder.pointer(access.tensor.name), in_bytes(offset, bits), held.at(0))
