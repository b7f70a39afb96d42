"""From the accumulators to the output: straight from the registers, through TMA, or staged in shared memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import (
    ATOM_LINES,
    MAX_ACCESS_BYTES,
    PEER_ADDRESS,
    SWIZZLE_WIDTHS_BYTES,
    WARP_THREADS,
    ElementwiseMemoryAbstraction,
    Engine,
    Instruction,
    RegisterLayout,
    SharedTile,
    TileView,
    load_shared,
    store_matrices,
    store_shared,
    sync,
    tma,
    value_type,
)
from ....ir import Condition, DeviceFunction, Index, Number, all_of, below, equal, guarded
from ....space import ParamGenerator
from ..._caches import analyses
from ...mapping._access import Access, access_of, is_vector, runs_along
from ...mapping._applier import UnfitError
from ...mapping._axis import Axis
from ...mapping._contraction import Contraction
from .._block import Block, Chunk, WorkItem, spread
from .._columns import where
from .._tma_box import Piece, TmaBox, tiled_box
from ._epilogue import output_point, result_words, store_results
from ._part import Part

if TYPE_CHECKING:
    from ....ir import Registers
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner, TiledLoops
    from .._resources import Resources
    from ._accumulators import Accumulators

_WARPGROUP_WARPS, _WARPGROUP_ROWS = 4, 64
_FEWEST_BUFFERS = 2
_SECTOR_BYTES = 32
_UNROLLED_CHUNKS = 4


class Store(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("store", ("staged", "direct", "tma"))

    def constrain(self, space: SpaceBuilder) -> None:
        instructions = space.planner.instructions

        def is_storable(tiled: TiledLoops, name: str, unit_n: int, mode: str) -> object:
            return _plan_store(
                tiled.state.contraction, mode, tiled.rows, tiled.columns, instructions[name], unit_n
            )

        space.table(
            "splits of k meet in shared memory",
            "warps_k",
            "store",
            lambda warps, mode: warps == 1 or mode == "staged",
        )
        space.on_tile("the tile cannot be stored this way", ("intrinsic", "unit_n", "store"), is_storable)

    def plan(self, plan: Plan) -> None:
        schedule, tiled, intrinsic = plan.schedule, plan.tiled, plan.intrinsic
        unit_n = intrinsic.shape[1] * schedule.frags_n
        plan.store = _plan_store(
            tiled.state.contraction, schedule.store, tiled.rows, tiled.columns, intrinsic.instruction, unit_n
        )

    def claim(self, plan: Plan, resources: Resources) -> None:
        """This claim comes last, since a persistent block's buffers take the room that is left."""
        resources.output_borrows = not plan.schedule.persistent
        if plan.store.mode != "tma":
            resources.output_bytes = plan.crews * plan.schedule.warps_k * plan.store.tile_bytes
            return

        def blocks_with(buffers: int) -> int:
            resources.output_bytes = buffers * buffer_bytes
            return resources.blocks_per_sm(plan.device, plan.threads)

        buffers = pieces = store_pieces(plan)
        buffer_bytes = plan.crews * plan.units * plan.store.tile_bytes
        if plan.schedule.persistent and pieces > _FEWEST_BUFFERS:
            is_free = blocks_with(pieces) == blocks_with(_FEWEST_BUFFERS) > 0
            buffers = pieces if is_free else _FEWEST_BUFFERS
        resources.output_bytes = buffers * buffer_bytes
        plan.store_buffers, plan.store_waits = buffers, pieces - buffers

    def demand(self, plan: Any, tally: Any) -> None:
        store, outputs, residuals = plan.store, tally.outputs, tally.residuals
        output_bytes = tally.output_bytes = outputs * tally.output_bits / 8
        is_staged = tally.is_staged = store.mode == "staged"
        is_tma = tally.is_tma_store = store.mode == "tma"
        run_bytes = where(store.mode == "direct", 8, outputs) * tally.output_bits / 8
        scattered = where(store.is_scattered, outputs, (run_bytes < _SECTOR_BYTES) * output_bytes / run_bytes)
        residual_vector = where(is_staged, store.vector, where(store.transposed, 1, store.vector))
        accesses = residuals / residual_vector + (1 - is_tma) / store.vector
        tally.store_instructions = accesses * outputs / WARP_THREADS
        tally.scattered_sectors = scattered + (1 - is_staged) * residuals * outputs / 8
        tally.staged_bytes = is_staged * store.tile_bytes * plan.schedule.warps_k
        tally.store_waits = plan.store_waits

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"store": plan.store.mode + ("-transposed" if plan.store.transposed else "")}


def store_pieces(plan: Plan) -> int:
    """How many pieces each warpgroup hands to TMA for one tile."""
    return plan.schedule.frags_m * plan.intrinsic.shape[1] // plan.store.piece_columns


@dataclass(frozen=True, eq=False, slots=True)
class StorePlan:
    """The mode "staged" gathers the sums in shared memory, where splits can meet, and writes them in whole rows.

    "direct" writes from the registers. "tma" converts in registers and hands pieces to TMA.
    """

    mode: str
    access: Access
    transposed: bool  # the output is contiguous along the tile's rows
    is_scattered: bool  # the output is contiguous along neither the tile's rows nor its columns
    vector: int = 1  # elements that one thread stores at once
    tile: SharedTile | None = None  # the staged sums, or one piece for TMA
    box: TmaBox | None = None

    @property
    def tile_bytes(self) -> int:
        return self.tile.size_bytes if self.tile else 0

    @property
    def piece_columns(self) -> int:
        assert self.tile is not None
        return self.tile.lines if self.transposed else self.tile.line_elements


@analyses
def _output_access(contraction: Contraction) -> Access:
    access = access_of(guarded(contraction.output_guards, contraction.output), contraction.extents)
    assert access is not None
    return access


@analyses
def _plan_store(
    contraction: Contraction,
    mode: str,
    rows: Axis,
    columns: Axis,
    instruction: Instruction,
    unit_columns: int,
) -> StorePlan:
    access = _output_access(contraction)
    bits = access.tensor.bits
    transposed = runs_along(access, rows)
    across, down = (rows, columns) if transposed else (columns, rows)
    store = partial(StorePlan, mode, access, transposed, not runs_along(access, across))
    if mode == "staged":
        lengths = (length for length in (8, 4, 2) if length * bits <= 8 * MAX_ACCESS_BYTES)
        vector = next((length for length in lengths if is_vector(access, across, length)), 1)
        sum_bits = instruction.accumulator.bits
        # These paddings spread the lanes of one fragment's store over all the banks.
        pad_bytes = 16 if (transposed and sum_bits == 32) or sum_bits == 16 else 32
        tile = SharedTile(down.size, across.size * sum_bits // 8, sum_bits, transposed, pad_bytes=pad_bytes)
        return store(vector, tile)
    layout = instruction.accumulator.layout
    if layout is None or layout.run != 2:
        raise UnfitError("sums leave through shared memory, unless each lane is known to hold pairs")
    if mode == "direct":
        return store(2 if is_vector(access, columns, 2) else 1)
    if access.conditions:
        raise UnfitError("a TMA store cannot start before its tensor")
    if instruction.warps == _WARPGROUP_WARPS and bits in ((16,) if transposed else (16, 32)):
        widest = max(SWIZZLE_WIDTHS_BYTES)
        panels = [width * 8 // bits for width in SWIZZLE_WIDTHS_BYTES]
        for length in range(_WARPGROUP_ROWS, 0, -ATOM_LINES) if transposed else panels:
            pieces = Piece(columns, length, strict=True), Piece(rows, _WARPGROUP_ROWS, strict=True)
            first, second = reversed(pieces) if transposed else pieces
            if unit_columns % length == 0 and (box := tiled_box(access, first, second)):
                if box.tensor_map.sizes[0] * bits // 8 % MAX_ACCESS_BYTES:
                    raise UnfitError("TMA would store the last 16 bytes of a row whole")
                width = widest if transposed else length * bits // 8
                return store(2, SharedTile(second.length, width, bits, transposed, width), box)
    raise UnfitError("TMA cannot store this tile")


def write_tile(block: Block, work: WorkItem, sums: Accumulators) -> None:
    {"direct": _write_directly, "tma": _write_through_tma, "staged": _write_staged}[block.plan.store.mode](
        block, work, sums
    )


def prefetch_store(block: Block) -> None:
    """Fetch the output's tensor map early, or the kernel would end by waiting for it."""
    if box := block.plan.store.box:
        with block.builder.when(equal(block.consumer_thread, 0)):
            block.builder.call(tma.PREFETCH_MAP, block.builder.tensor_map(box.tensor_map))


def leave(block: Block) -> None:
    """A consumer ends with this, since shared memory must last until TMA has read it."""
    if block.plan.store.mode == "tma":
        with block.builder.when(_leads_its_unit(block)):
            block.builder.call(sync.wait(Engine.BULK_STORE, 0))


def _leads_its_unit(block: Block) -> Condition:
    return equal(block.consumer_thread % (WARP_THREADS * block.plan.instruction.warps), 0)


def _layout(block: Block) -> RegisterLayout:
    layout = block.plan.instruction.accumulator.layout
    assert layout is not None
    return layout


def _pair_places(block: Block, sums: Accumulators, pair: Index) -> list[tuple[Index, Index]]:
    """The (row, column) in the tile of a thread's accumulators number 2 x pair and the next."""
    plan = block.plan
    m, n, _ = plan.intrinsic.shape
    fragment = pair // sums.fragment_pairs
    row, column = _layout(block).place(sums.warp_rows, block.lane, pair % sums.fragment_pairs)
    row = sums.row + sums.warp_row + row + fragment // plan.schedule.frags_n * m
    column = sums.column + column + fragment % plan.schedule.frags_n * n
    return [(row, column), (row, column + 1)]


def _write_directly(block: Block, work: WorkItem, sums: Accumulators) -> None:
    with block.builder.loop("pair", sums.pairs) as pair:
        store_results(block, work, _pair_places(block, sums, pair), sums.pair(pair))


def _write_through_tma(block: Block, work: WorkItem, sums: Accumulators) -> None:
    """Each warpgroup lays its results down in pieces, and one of its threads sends each piece off."""
    plan, builder = block.plan, block.builder
    store = plan.store
    assert store.tile is not None and store.box is not None
    core_rows = _layout(block).core_rows
    pair_words = store.tile.bits // 16

    pieces, buffers = store_pieces(plan), plan.store_buffers
    piece_pairs = sums.pairs // pieces
    leader = builder.let("leader", _leads_its_unit(block))
    if not plan.schedule.persistent:  # the pieces take the place of the stages
        block.sync_consumers()
    with builder.loop("piece", pieces) as piece:
        # One piece is on its way while the next is computed.
        results = builder.registers("results", piece_pairs * pair_words, "uint32")
        with builder.loop("pair", piece_pairs) as within:
            pair = piece * piece_pairs + within
            values = sums.pair(pair)
            for at, word in enumerate(result_words(block, work, _pair_places(block, sums, pair), values)):
                builder.store(results, within * pair_words + at, word)
        if plan.schedule.persistent:
            with builder.when(leader):
                builder.call(sync.wait(Engine.BULK_STORE, buffers - 1))
            block.sync_unit(sums.unit)
        turn = piece if pieces % buffers == 0 else work.round // plan.crews * pieces + piece
        address = builder.let(
            "buffer", block.output_region + (sums.unit * buffers + turn % buffers) * store.tile.size_bytes
        )
        view = TileView(store.tile, address, block.lane)
        if pair_words == 1:
            cores = 4 if piece_pairs % 4 == 0 else 2
            core = block.lane // core_rows % cores
            with builder.loop("cores", piece_pairs // cores) as group:
                row, column = (
                    sums.warp_row + core % 2 * core_rows,
                    (core // 2 + group * (cores // 2)) * core_rows,
                )
                first = results.at(group * cores)
                builder.call(
                    store_matrices(cores, store.transposed),
                    view.at(row, column, block.lane % core_rows),
                    first,
                )
        else:
            with builder.loop("pair", piece_pairs) as pair:
                row, column = _layout(block).place(sums.warp_rows, block.lane, pair)
                first = results.at(pair * pair_words)
                builder.call(store_shared(pair_words, "uint32"), view.at(sums.warp_row, column, row), first)
        builder.call(sync.FENCE_PROXY)
        block.sync_unit(sums.unit)
        with builder.when(leader):
            across = pieces // plan.schedule.frags_m
            row = sums.row + piece // across * plan.intrinsic.shape[0]
            point = output_point(block, work, row, sums.column + piece % across * store.piece_columns)
            coordinates = [index.evaluate(point.values) for index in store.box.coordinates]
            with builder.when(point.valid):
                builder.call(
                    tma.store(len(coordinates)),
                    address,
                    builder.tensor_map(store.box.tensor_map),
                    *coordinates,
                )
            builder.call(sync.commit(Engine.BULK_STORE))


def _write_staged(block: Block, work: WorkItem, sums: Accumulators) -> None:
    staging = Staging(block, work)
    block.sync_consumers()  # the stages, or the tile before, may still be being read
    staging.lay_down(sums)
    block.plan.split.finish(staging)


class Staging:
    """The sums of one tile in shared memory, where splits of k meet, and from where they leave in whole rows."""

    def __init__(self, block: Block, work: WorkItem) -> None:
        self.block = block
        self._builder = block.builder
        self.work = work
        self._plan = plan = block.plan
        assert plan.store.tile is not None
        self.shared = plan.store.tile
        self.vector = plan.store.vector
        self.sum_type = value_type(plan.operator.sum_type)
        self.sum_bytes = 8 if self.sum_type == "float64" else 4

    def lay_down(self, sums: Accumulators) -> None:
        plan, builder = self._plan, self._builder
        m, n, _ = plan.intrinsic.shape
        view = TileView(
            self.shared,
            self.block.output_region + sums.slice * self.shared.size_bytes,
            self.block.lane,
        )
        with (
            builder.loop("down", plan.schedule.frags_m) as down,
            builder.loop("across", plan.schedule.frags_n) as across,
        ):
            row, column = sums.row + sums.warp_row + down * m, sums.column + across * n
            plan.intrinsic.store.emit(
                builder, sums.registers, sums.first_register(down, across), view, row, column
            )

    @contextmanager
    def chunks(self, blocks: int = 1, rank: Index = 0) -> Iterator[Chunk]:
        """The vectors of the tile that lie within the output, dealt out to the consumers of `blocks` blocks."""
        builder, shared = self._builder, self.shared
        lines = -(-shared.lines // blocks)
        pieces = shared.line_elements // self.vector
        with spread(
            builder, self.block.consumer_thread, self._plan.consumer_threads, lines, pieces, _UNROLLED_CHUNKS
        ) as own:
            line = builder.let("tile_line", below(own.line, lines) * blocks + rank)
            chunk = Chunk(line, own.piece, own.turn, True)
            inside = output_point(self.block, self.work, *self._place(chunk, 0)).valid
            with builder.when(all_of(own.exists, line < shared.lines, inside)):
                yield chunk

    def _place(self, chunk: Chunk, element: int) -> tuple[Index, Index]:
        along = chunk.piece * self.vector + element
        return (along, chunk.line) if self.shared.transposed else (chunk.line, along)

    def accesses(self) -> list[tuple[int, int]]:
        """The first element and the length of each access to one vector of sums."""
        count = min(self.vector, MAX_ACCESS_BYTES // self.sum_bytes)
        return [(first, count) for first in range(0, self.vector, count)]

    def zeros(self) -> Registers:
        total = self._builder.registers("total", self.vector, self.sum_type)
        for element in range(self.vector):
            self._builder.store(total, element, 0)
        return total

    def add(
        self, total: Registers, load: Callable[[int], DeviceFunction], source: Callable[[int], tuple]
    ) -> None:
        builder = self._builder
        part = builder.registers("part", self.vector, self.sum_type)
        for first, count in self.accesses():
            builder.call(load(count), part.at(first), *source(first))
        for element in range(self.vector):
            builder.store(total, element, total[element] + part[element])

    def _add_halves(self, total: Registers, address: Index, from_peer: bool) -> None:
        builder = self._builder
        words = builder.registers("halves", -(-self.vector // 2), "uint32")
        builder.call(load_shared(-(-self.vector // 2), "uint32", from_peer), words.at(0), address & ~3)
        for element in range(self.vector):
            half = element % 2 if self.vector > 1 else address >> 1 & 1
            value: Number = ElementwiseMemoryAbstraction("fp16").value(
                builder, words[element // 2] >> half * 16
            )
            builder.store(total, element, total[element] + value)

    def block_sum(self, chunk: Chunk, blocks: int = 1) -> Registers:
        """Add up the sums of the warps that split k, in each of the first `blocks` blocks of the cluster."""
        builder, shared = self._builder, self.shared
        total = self.zeros()
        own = self.block.output_region + shared.offset(
            chunk.line, chunk.piece * self.vector * (shared.bits // 8)
        )
        with (
            builder.loop("peer", blocks) as peer,
            builder.loop("slice", self._plan.schedule.warps_k) as index,
        ):
            address = builder.value(PEER_ADDRESS, own, peer) if blocks > 1 else own
            address = builder.let("address", address + index * shared.size_bytes)
            if shared.bits == 16:
                self._add_halves(total, address, blocks > 1)
            else:
                self.add(
                    total,
                    lambda count: load_shared(count, self.sum_type, blocks > 1),
                    lambda first: (address + first * self.sum_bytes,),
                )
        return total

    def write(self, chunk: Chunk, total: Registers) -> None:
        elements = range(self.vector)
        store_results(
            self.block,
            self.work,
            [self._place(chunk, at) for at in elements],
            [total[at] for at in elements],
        )
