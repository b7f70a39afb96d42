"""Which tiles a block computes, and in which order."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...core._scalar import Index, below, minimum
from ._block import Block, Tile
from ._points import digits, locate


@contextmanager
def tiles(block: Block) -> Iterator[Tile]:
    """Neighbouring blocks go down `raster` rows before they go across, so that a wave shares its operands in L2."""
    plan, builder = block.plan, block.builder
    across_sharers, down_sharers = plan.sharers
    splits = plan.schedule.split_k
    groups = plan.tiles // plan.multicast_blocks  # of tiles that share their loads
    stride = plan.blocks // (plan.multicast_blocks * splits)
    first = builder.block // (plan.multicast_blocks * splits)
    rounds: Index = groups // stride if groups % stride == 0 else (groups + stride - 1 - first) // stride
    with builder.loop("round", builder.let("rounds", rounds), unroll=1) as round_:
        number = builder.let("tile", below(first + round_ * stride, groups))
        down, across = plan.rows.tiles // down_sharers, plan.columns.tiles // across_sharers
        raster = plan.schedule.raster or down
        batch, band, column, row = digits(number, [plan.batch.tiles, down // raster, across, raster])
        place = block.rank if plan.multicast_blocks > 1 else 0
        split = builder.block % splits
        steps = (
            plan.steps
            if plan.depth.tiles % splits == 0
            else minimum(plan.depth.tiles - split * plan.steps, plan.steps)
        )
        yield Tile(
            number=number,
            batch=locate(builder, plan.batch, batch),
            row=builder.let("tile_row", (band * raster + row) * down_sharers + place // across_sharers),
            column=builder.let("tile_column", column * across_sharers + place % across_sharers),
            split=split,
            first_step=builder.let("first_step", split * plan.steps),
            steps=builder.let("steps", steps),
            round=round_,
        )
