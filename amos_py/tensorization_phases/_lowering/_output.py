"""The operator's epilogue, and the stores of its results."""

from collections.abc import Sequence

from ...core._scalar import Index, Number, below
from ...hw_abstraction.cuda._memory import PREFETCH, store_global
from ...operators._expression import loads, variables
from ...operators._operator import SUM
from .._access import access_of
from ._block import Block, Tile
from ._points import Point, in_bytes, locate


def output_point(block: Block, tile: Tile, row: Index, column: Index) -> Point:
    plan, builder = block.plan, block.builder
    return (
        tile.batch
        | locate(builder, plan.rows, tile.row, row)
        | locate(builder, plan.columns, tile.column, column)
    )


def prefetch_epilogue(block: Block, tile: Tile) -> None:
    """Fetch a bias, or any tensor that varies along one axis only, while the main loop runs."""
    plan, builder = block.plan, block.builder
    for load in dict.fromkeys(loads(plan.contraction.epilogue)):
        access = access_of(load, plan.contraction.extents)
        axes = ((plan.rows, tile.row), (plan.columns, tile.column))
        moving = [(axis, at) for axis, at in axes if any(loop.name in variables(load) for loop in axis.loops)]
        if access is None or not access.is_box or len(moving) != 1:
            continue
        ((axis, at),) = moving
        with builder.when(block.consumer_thread < axis.size):
            point = tile.batch | locate(builder, axis, at, below(block.consumer_thread, axis.size))
            offset, valid = block.evaluator.address(access, point)
            with builder.when(valid):
                builder.call(PREFETCH, builder.pointer(load.tensor.name), in_bytes(offset, load.tensor.bits))


def result_words(
    block: Block, tile: Tile, places: Sequence[tuple[Index, Index]], sums: Sequence[Number]
) -> list[Index]:
    """The finished outputs at these (row, column) of the tile, packed into words."""
    plan = block.plan
    if plan.contraction.epilogue != SUM:
        points = [
            output_point(block, tile, *place) | Point({SUM.name: total})
            for place, total in zip(places, sums, strict=True)
        ]
        sums = [block.evaluator.value(plan.contraction.epilogue, point) for point in points]
    return block.evaluator.words(plan.operator.output.dtype, sums)


def store_results(
    block: Block, tile: Tile, places: Sequence[tuple[Index, Index]], sums: Sequence[Number]
) -> None:
    """Finish these outputs together, and store them in the plan's vectors."""
    builder, access, vector = block.builder, block.plan.store.access, block.plan.store.vector
    bits = access.tensor.bits
    words = [builder.let("word", word) for word in result_words(block, tile, places, sums)]
    count = -(-vector * bits // 32)
    function = store_global(count, "uint32", vector * bits // 8 if vector * bits < 32 else 0)
    for first in range(0, len(places), vector):
        held = builder.registers("results", count, "uint32")
        for at in range(count):
            builder.store(held, at, words[first * bits // 32 + at] >> first * bits % 32)
        offset, valid = block.evaluator.address(access, output_point(block, tile, *places[first]))
        with builder.when(valid):
            builder.call(function, builder.pointer(access.tensor.name), in_bytes(offset, bits), held.at(0))
