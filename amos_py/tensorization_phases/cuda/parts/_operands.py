"""The operands' way into shared memory: their layout there, and the loaders that bring one step's tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import (
    SWIZZLE_WIDTHS_BYTES,
    WARP_THREADS,
    ElementwiseMemoryAbstraction,
    Instruction,
    SharedLayout,
    copy_async,
    load_global,
    pack_bits,
    round_words_to_tf32,
    store_shared,
    tma,
)
from ....ir import Condition, Expr, Index, below, select, stored_as
from ....space import CDParamGenerator, ParamGenerator
from ..._caches import analyses
from ...mapping._access import Access
from .._block import Block, Chunk, WorkItem, spread
from .._columns import each, least, most, where
from .._constraints import SpaceBuilder, require
from .._operand_plan import SWIZZLED, VECTOR_BYTES, OperandPlan, plan_operand
from .._points import ExpressionEmitter, LoopPoint, in_bytes, locate
from ._part import Part

if TYPE_CHECKING:
    from ....ir import Registers
    from .._plan import Plan
    from .._planner import Planner, TiledLoops
    from .._resources import Resources

# These variables, with the tile, decide how both operands are loaded.
LOADING_VARIABLES = (
    "intrinsic",
    "unit_m",
    "unit_n",
    "inline_a",
    "inline_b",
    "row_pad",
    "vector_bytes",
    "producers",
)
_PAD_BYTES = (0, 16, 32)
_UNSHARED = (1, 1)


class VectorizeLengthGenerator(CDParamGenerator):
    """The most bytes that a thread moves to shared memory at once."""

    def __init__(self, name: str = "vector_bytes") -> None:
        super().__init__(name, VECTOR_BYTES)


class Operands(Part):
    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("row_pad", (SWIZZLED, *(size * 8 // planner.bits for size in _PAD_BYTES)))
        yield VectorizeLengthGenerator("vector_bytes")

    def constrain(self, space: SpaceBuilder) -> None:
        def reads(name: str, pad: int) -> bool:
            layout = SharedLayout.SWIZZLED if pad == SWIZZLED else SharedLayout.PADDED
            return space.planner.instructions[name].reads(layout)

        space.table("the instruction cannot read this layout", "intrinsic", "row_pad", reads)

    def plan(self, plan: Plan) -> None:
        plan_loading(plan, _UNSHARED)

    def claim(self, plan: Plan, resources: Resources) -> None:
        for name, operand, stream in (("a", plan.a, plan.stream_a), ("b", plan.b, plan.stream_b)):
            resources.operand_bytes[name] = stream.slots(plan) * operand.stage_bytes
            vector_registers = 1 if operand.uses_cp_async else operand.vector_bytes // 4 + 2
            resources.loading_registers += -(-operand.vectors // plan.loader_threads) * vector_registers

    def demand(self, plan: Any, tally: Any) -> None:
        schedule, tile_m, tile_n = plan.schedule, tally.tile_m, tally.tile_n
        a = tally.a = _Loading(plan, plan.a, plan.stream_a, tally.bits)
        b = tally.b = _Loading(plan, plan.b, plan.stream_b, tally.bits)
        rows_read = where(
            tally.speed.reads_shared,
            tile_m * schedule.warps_n + tile_n * schedule.warps_m * schedule.frags_m,
            tile_m * schedule.warps_n * a.bank_conflicts + tile_n * schedule.warps_m * b.bank_conflicts,
        )
        tally.shared_read_bytes = rows_read * tally.tile_k * (tally.bits / 8)
        tally.landing_bytes = a.landing_bytes + b.landing_bytes
        tally.narrowest_panel_bytes = least(a.pitch_bytes, b.pitch_bytes)
        tally.tma_copies = a.tma_copies + b.tma_copies
        tally.tma_lines = a.tma_lines + b.tma_lines
        tally.im2col_lines = a.im2col_lines + b.im2col_lines
        tally.async_vectors = a.async_vectors + b.async_vectors
        tally.register_vectors = a.register_vectors + b.register_vectors
        tally.gathers = a.gathers + b.gathers
        tally.register_waits = most(a.register_waits, b.register_waits)
        tally.index_terms = most(a.index_terms, b.index_terms)
        tally.transposed_operands = plan.a.tile.transposed + plan.b.tile.transposed

    def summary(self, plan: Plan) -> dict[str, str]:
        loaders = {
            f"loader_{name}": f"cp.async-{operand.vector_bytes}" if operand.uses_cp_async else operand.loader
            for name, operand in zip("ab", plan.operands, strict=True)
        }
        layout = ("t" if plan.a.tile.transposed else "n") + ("n" if plan.b.tile.transposed else "t")
        return {**loaders, "layout": layout}


class OperandStream:
    """Where an operand's tiles lie, and when they are loaded. Here each passes through the pipeline's stages."""

    is_reloaded = True  # a block loads it anew for each tile of the output

    def slots(self, plan: Plan) -> int:
        return plan.schedule.stages

    def slot(self, stage: Index, step: Index) -> Index:
        return stage

    def is_due(self, work: WorkItem) -> Condition:
        return True


def plan_loading(plan: Plan, sharers: tuple[int, int]) -> None:
    """`sharers` are how many blocks load each tile of `a` together, and each of `b`."""
    schedule, (m, n, _) = plan.schedule, plan.intrinsic.shape
    plan.a, plan.b = _operands(
        plan.tiled,
        plan.device.has_async_copy,
        sharers,
        plan.intrinsic.instruction,
        m * schedule.frags_m,
        n * schedule.frags_n,
        schedule.inline_a,
        schedule.inline_b,
        schedule.row_pad,
        schedule.vector_bytes,
        schedule.producers,
    )


def operands_for(
    planner: Planner, tiled: TiledLoops, loading: Sequence[Any], sharers: tuple[int, int] = _UNSHARED
) -> tuple[OperandPlan, OperandPlan]:
    """What `plan_loading` will find, from the values of the `LOADING_VARIABLES` alone."""
    return _operands(
        tiled, planner.device.has_async_copy, sharers, planner.instructions[loading[0]], *loading[1:]
    )


@analyses
def _operands(
    tiled: TiledLoops,
    has_cp_async: bool,
    sharers: tuple[int, int],
    instruction: Instruction,
    unit_m: int,
    unit_n: int,
    inline_a: int,
    inline_b: int,
    row_pad: int,
    vector_bytes: int,
    producers: int,
) -> tuple[OperandPlan, OperandPlan]:
    a, b = (
        plan_operand(
            tiled.state.contraction,
            "ab"[at ^ tiled.swap],
            tiled.columns if at else tiled.rows,
            tiled.depth,
            operand,
            unit_n if at else unit_m,
            not (inline_b if at ^ tiled.swap else inline_a),
            producers > 0,
            has_cp_async,
            None if row_pad == SWIZZLED else row_pad * operand.bits // 8,
            vector_bytes,
            sharers[at],
        )
        for at, operand in enumerate(instruction.inputs)
    )
    widest = max(a.vector_bytes, b.vector_bytes)  # TMA moves no vectors
    require((widest or VECTOR_BYTES[0]) == vector_bytes, "no loader moves vectors of this length")
    require((producers == 1) != bool(widest), "one producer warp is for TMA, and TMA needs no more")
    require(not tiled.halo or "halo" in (a.loader, b.loader), "TMA cannot load this halo")
    return a, b


class _Source(NamedTuple):
    """The tensor that an operand is read from, which is its pack where it has one."""

    size: int = 0
    size_bytes: int = 0
    is_packed: bool = False
    index_terms: int = 4


@analyses
def _source(access: Access | None) -> _Source:
    if access is None:
        return _Source()
    is_packed = access.zero_padded  # only a pack's rows are
    return _Source(access.tensor.size, access.tensor.size_bytes, is_packed, len(access.conditions))


@analyses
def _padded_conflicts(bits: int, pitch_bytes: int) -> int:
    """How many passes the eight lines of one ldmatrix core take."""
    chunk_bytes = 32 if bits == 64 else 16
    lines = 128 // chunk_bytes
    return lines // len({line * pitch_bytes % 128 // chunk_bytes for line in range(lines)})


class _Loading:
    """One operand's part in a step of the main loop."""

    def __init__(self, plan: Any, operand: Any, stream: Any, bits: int) -> None:
        tile, rows, loader = operand.tile, operand.rows, operand.loader
        source = each(_source, operand.access)
        by_tma = operand.box_lines > 0
        depth_loops = operand.depth.loop_count
        self.is_reloaded = stream.is_reloaded
        due = where(self.is_reloaded, 1.0, plan.blocks / plan.tiles)  # the share of tiles that load it
        self.source_bytes = source.size_bytes
        self.is_packed = source.is_packed
        self.landing_bytes = due * tile.size_bytes
        overfetch = where(operand.is_strided, 3, where(source.size, 1.25, 1))  # threads fetch whole sectors
        # Neither TMA nor a thread fetches what is out of bounds.
        fetched_bytes = where(by_tma, tile.size_bytes, tile.lines * tile.line_bytes * overfetch)
        self.l2_bytes = due * fetched_bytes * rows.extent / (rows.tiles * rows.size)
        self.tma_lines = by_tma * self.landing_bytes / most(tile.swizzle_bytes, 1)
        self.tma_copies = self.tma_lines / most(operand.box_lines, 1)
        self.im2col_lines = (loader == "im2col") * self.tma_lines
        self.async_vectors = operand.uses_cp_async * due * operand.vectors / WARP_THREADS
        self.register_waits = where(by_tma + operand.uses_cp_async, 0, due)
        self.register_vectors = self.register_waits * operand.vectors / WARP_THREADS
        self.gathers = due * operand.gathered_elements / WARP_THREADS
        self.index_terms = where(by_tma, 0, depth_loops - 1 + source.index_terms)
        self.pitch_bytes = tile.pitch_bytes
        padded = each(partial(_padded_conflicts, bits), self.pitch_bytes)
        swizzled = where(tile.swizzle_bytes < max(SWIZZLE_WIDTHS_BYTES), 2, 1) if bits == 64 else 1
        self.bank_conflicts = where(tile.swizzle_bytes, swizzled, padded)


class Loader:
    """`fetch` may run before the stage is free; `deliver` writes to it."""

    def __init__(self, block: Block, name: str) -> None:
        self.block = block
        self.name = name
        self.operand: Any = getattr(block.plan, name)

    def fetch(self, work: WorkItem, step: Index, wanted: Condition = True) -> None:
        pass

    def deliver(self, work: WorkItem, step: Index, stage: Index, barrier: Index = 0) -> None:
        raise NotImplementedError

    def is_due(self, work: WorkItem) -> Condition:
        return getattr(self.block.plan, f"stream_{self.name}").is_due(work)

    def _points(
        self, work: WorkItem, step: Index, line: Index, element: Index
    ) -> tuple[LoopPoint, LoopPoint]:
        """What stays the same from step to step, and what does not."""
        builder, operand = self.block.builder, self.operand
        row, k = (element, line) if operand.tile.transposed else (line, element)
        rows = locate(builder, operand.rows, work.row if self.name == "a" else work.column, row)
        return work.batch | rows, locate(
            builder, operand.depth, below(work.first_step + step, operand.depth.tiles), k
        )


class TmaLoader(Loader):
    """One thread asks for the boxes. Blocks that share the tile each ask for their part of it, for all."""

    def prefetch(self) -> None:
        self.block.builder.call(tma.PREFETCH_MAP, self.block.builder.tensor_map(self.operand.box.tensor_map))

    def prefetch_tile(self, work: WorkItem, step: Index) -> None:
        builder, tensor_map = self.block.builder, self.operand.box.tensor_map
        sharers, part, _ = self.block.plan.sharing.peers(self.block, self.name)
        with self._boxes(work, step, part, sharers) as (_, _, coordinates):
            builder.call(tma.prefetch(len(coordinates)), builder.tensor_map(tensor_map), *coordinates)

    def deliver(self, work: WorkItem, step: Index, stage: Index, barrier: Index = 0) -> None:
        builder, shared, tensor_map = self.block.builder, self.operand.tile, self.operand.box.tensor_map
        sharers, part, peers = self.block.plan.sharing.peers(self.block, self.name)
        with self._boxes(work, step, part, sharers) as (line, panel, coordinates):
            address = self.block.slot(self.name, stage, step) + shared.offset(
                line, panel * shared.swizzle_bytes
            )
            function = tma.load(len(tensor_map.sizes), tensor_map.is_im2col, sharers > 1)
            masks = [peers] if sharers > 1 else []
            builder.call(function, address, barrier, builder.tensor_map(tensor_map), *coordinates, *masks)

    @contextmanager
    def _boxes(
        self, work: WorkItem, step: Index, part: Index, sharers: int
    ) -> Iterator[tuple[Index, Index, list[Index]]]:
        """Loop over this block's boxes of a tile: each one's line and panel, and its coordinates and offsets."""
        builder, operand = self.block.builder, self.operand
        shared, box = operand.tile, operand.box
        tensor_map = box.tensor_map
        copies = 1 if box.halo_lines else shared.lines // (operand.box_lines * sharers)
        panels = 1 if box.halo_lines else shared.panels
        with builder.loop("panel", panels) as panel, builder.loop("copy", copies) as copy:
            line = (part * copies + copy) * operand.box_lines
            rows, depth = self._points(work, step, line, panel * tensor_map.box[0])
            values = (rows | depth).values
            if box.offsets:  # im2col must start within its bounding box, even where the result is not used
                loops = (*operand.rows.loops, *operand.depth.loops)
                values = values | {loop.name: values[loop.name] % loop.extent for loop in loops}
            first, *others = (index.evaluate(values) for index in (*box.coordinates, *box.offsets))
            # Past the end of k, a box that is wholly out of bounds gives the zeros.
            first = select(
                depth.valid, first, -(-tensor_map.sizes[0] // tensor_map.box[0]) * tensor_map.box[0]
            )
            yield line, panel, [first, *others]


class ThreadLoader(Loader):
    def __init__(self, block: Block, name: str, thread: Index) -> None:
        super().__init__(block, name)
        self._thread = thread
        self._length = self.operand.vector_bytes * 8 // self.operand.tile.bits

    def _chunks(self) -> AbstractContextManager[Chunk]:
        shared = self.operand.tile
        pieces = shared.line_bytes // self.operand.vector_bytes
        return spread(self.block.builder, self._thread, self.block.plan.loader_threads, shared.lines, pieces)

    def _point(self, work: WorkItem, step: Index, chunk: Chunk, element: Index = 0) -> LoopPoint:
        rows, depth = self._points(work, step, chunk.line, chunk.piece * self._length + element)
        return rows | depth

    def _source(self, work: WorkItem, step: Index, chunk: Chunk) -> tuple[Index, Condition]:
        offset, valid = self.block.emitter.address(self.operand.access, self._point(work, step, chunk))
        return in_bytes(offset, self.operand.tile.bits), valid

    def _destination(self, stage: Index, step: Index, chunk: Chunk) -> Index:
        return self.block.slot(self.name, stage, step) + self.operand.tile.offset(
            0, chunk.piece * self.operand.vector_bytes, chunk.line
        )


class AsyncLoader(ThreadLoader):
    """cp.async moves contiguous vectors, which never pass through registers."""

    def deliver(self, work: WorkItem, step: Index, stage: Index, barrier: Index = 0) -> None:
        builder, operand = self.block.builder, self.operand
        source = builder.pointer(operand.access.tensor.name)
        with self._chunks() as chunk, builder.when(chunk.exists):
            builder.call(
                copy_async(operand.vector_bytes),
                self._destination(stage, step, chunk),
                source,
                *self._source(work, step, chunk),
            )


class RegisterLoader(ThreadLoader):
    """Threads gather or compute each element, or load vectors on cards without cp.async."""

    _held: Registers

    def fetch(self, work: WorkItem, step: Index, wanted: Condition = True) -> None:
        block, operand = self.block, self.operand
        builder = block.builder
        words = operand.vector_bytes // 4
        turns = -(-operand.vectors // block.plan.loader_threads)
        self._held = held = builder.registers(f"held_{self.name}", turns * words, "uint32")
        with builder.when(wanted), self._chunks() as chunk, builder.when(chunk.exists):
            if operand.loader == "vector":
                source = builder.pointer(operand.access.tensor.name)
                builder.call(
                    load_global(words, "uint32"),
                    held.at(chunk.turn * words),
                    source,
                    *self._source(work, step, chunk),
                )
                return
            together = max(32 // operand.tile.bits, 1)
            with builder.loop("word", self._length // together) as group:
                points = [
                    self._point(work, step, chunk, group * together + element) for element in range(together)
                ]
                gathered = gather(
                    block.emitter, operand.expr, operand.access, block.plan.operator.dtype, points
                )
                for at, word in enumerate(gathered):
                    builder.store(held, chunk.turn * words + group * len(gathered) + at, word)

    def deliver(self, work: WorkItem, step: Index, stage: Index, barrier: Index = 0) -> None:
        builder = self.block.builder
        words = self.operand.vector_bytes // 4
        with self._chunks() as chunk, builder.when(chunk.exists):
            if self.operand.needs_rounding:
                builder.call(round_words_to_tf32(words), self._held.at(chunk.turn * words))
            builder.call(
                store_shared(words, "uint32"),
                self._destination(stage, step, chunk),
                self._held.at(chunk.turn * words),
            )


def gather(
    emitter: ExpressionEmitter, expr: Expr, access: Access | None, dtype: str, points: Sequence[LoopPoint]
) -> list[Index]:
    """An operand's elements at these points, as words; zeros at the points that lie outside its loops."""
    memory = ElementwiseMemoryAbstraction(stored_as(dtype))
    if access is not None:
        addresses = [emitter.address(access, point) for point in points]
        bits = [memory.load_bits(emitter.builder, access.tensor.name, *address) for address in addresses]
        return pack_bits([emitter.builder.let("bits", field) for field in bits], memory.bits)
    values = [emitter.typed(emitter.value(expr, point, point.valid), memory.dtype) for point in points]
    return emitter.words(
        memory.dtype, [select(point.valid, value, 0) for point, value in zip(points, values, strict=True)]
    )


def loaders(block: Block, thread: Index) -> list[Loader]:
    """`thread` counts from zero among the threads that load."""
    made: list[Loader] = []
    for name, operand in zip("ab", block.plan.operands, strict=True):
        if operand.box:
            made.append(TmaLoader(block, name))
        else:
            made.append((AsyncLoader if operand.uses_cp_async else RegisterLoader)(block, name, thread))
    return made
