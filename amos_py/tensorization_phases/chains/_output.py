"""A fused kernel's outputs, from registers to global memory: in pairs, or through shared memory and TMA."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...hw_abstraction import Engine, TileView, store_global_if, store_matrices, sync, tma
from ...ir import Index, Number, equal
from ..cuda._points import LoopPoint, in_bytes
from ._fused_block import GROUP_COLUMNS, FusedBlock, point_at
from ._rings import ELEMENT_BYTES

# It takes one of the thread's rows and a group of columns, and gives the pair of outputs there.
Results = Callable[[int, Index], Sequence[Number]]


def store_pair(block: FusedBlock, row: LoopPoint, column: Index, values: Sequence[Number]) -> None:
    plan, builder, emitter = block.plan, block.builder, block.emitter
    tensor, length = plan.output.tensor, 2 if plan.stores_pairs else 1
    for first in range(0, 2, length):
        words = emitter.words(tensor.dtype, values[first : first + length])
        held = builder.registers("results", len(words), "uint32")
        for at, word in enumerate(words):
            builder.store(held, at, word)
        offset, valid = emitter.address(
            plan.output, row | point_at(builder, plan.columns.loops, column + first)
        )
        place = (builder.pointer(tensor.name), in_bytes(offset, tensor.bits))
        builder.call(store_global_if(length * tensor.bits // 8), *place, held.at(0), valid)


def write_tile(
    block: FusedBlock,
    batch: LoopPoint,
    rows: Sequence[LoopPoint],
    corner: tuple[Index, Index],
    results: Results,
) -> None:
    """`corner` has the tile's first row and its first column."""
    if block.plan.staging:
        _stage(block, results)
        _send(block, batch, corner)
        return
    with block.builder.loop("group", block.plan.columns.size // GROUP_COLUMNS) as group:
        for row, point in enumerate(rows):
            store_pair(block, point, corner[1] + block.column(group), results(row, group))


def await_stores(block: FusedBlock) -> None:
    """TMA must have read the staged tile before the warp writes the next, or ends."""
    if block.plan.staging:
        with block.builder.when(equal(block.lane, 0)):
            block.builder.call(sync.wait(Engine.BULK_STORE, 0))
        block.builder.call(sync.SYNC_WARP)


def _stage(block: FusedBlock, results: Results) -> None:
    plan, builder, lane = block.plan, block.builder, block.lane
    assert plan.staging
    view, groups = TileView(plan.staging, block.region("staging"), lane), plan.columns.size // GROUP_COLUMNS
    if plan.rounds > 1:
        await_stores(block)

    def store(fragment: int, first_group: Index, real_groups: int) -> None:
        """One instruction takes two groups of a fragment. The padding of a panel gets zeros."""
        words = builder.registers("results", 4, "uint32")
        for core in range(4):
            values = (
                results(2 * fragment + core % 2, first_group + core // 2)
                if core // 2 < real_groups
                else (0, 0)
            )
            builder.store(words, core, block.emitter.words(plan.output.tensor.dtype, values)[0])
        row = block.warp_row + fragment * plan.intrinsic.shape[0] + lane // 8 % 2 * 8
        address = view.at(row, (first_group + lane // 16) * GROUP_COLUMNS, lane % 8)
        builder.call(store_matrices(4, False), address, words.at(0))

    for fragment in range(plan.schedule.frags_m):
        if groups > 1:
            with builder.loop("groups", groups // 2) as pair:
                store(fragment, pair * 2, 2)
        for group in range(groups // 2 * 2, plan.staging.line_elements // GROUP_COLUMNS, 2):
            store(fragment, group, groups - group)
    builder.call(sync.FENCE_PROXY)
    builder.call(sync.SYNC_WARP)


def _send(block: FusedBlock, batch: LoopPoint, corner: tuple[Index, Index]) -> None:
    """Each warp stores its own rows, so it waits for no other."""
    plan, builder = block.plan, block.builder
    tile, box = plan.staging, plan.store_box
    assert tile and box
    with builder.when(equal(block.lane, 0)):
        with (
            builder.loop("fragment", plan.schedule.frags_m) as fragment,
            builder.loop("panel", tile.panels) as panel,
        ):
            row, byte = block.warp_row + fragment * plan.intrinsic.shape[0], panel * tile.swizzle_bytes
            first_row = point_at(builder, plan.rows.loops, corner[0] + row)
            point = batch | first_row
            point |= point_at(builder, plan.columns.loops, corner[1] + byte // ELEMENT_BYTES)
            place = [coordinate.evaluate(point.values) for coordinate in box.coordinates]
            address = block.region("staging") + tile.offset(row, byte)
            # Past the last of its heads, a tile's padding has the coordinates of other heads.
            with builder.when(first_row.valid):
                builder.call(tma.store(len(place)), address, builder.tensor_map(box.tensor_map), *place)
        builder.call(sync.commit(Engine.BULK_STORE))
