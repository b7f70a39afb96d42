"""The loaders, which bring one step's tiles into shared memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import (
    ElementwiseMemoryAbstraction,
    copy_async,
    load_global,
    pack_bits,
    round_words_to_tf32,
    store_shared,
    tma,
)
from ....ir import Condition, Expr, Index, all_of, below, select, stored_as
from ...mapping._access import Access
from .._block import Block, Chunk, WorkItem, spread
from .._operand_plan import side_type
from .._points import ExpressionEmitter, LoopPoint, digits, in_bytes, locate
from ._patch_reader import first_point, line_start

if TYPE_CHECKING:
    from ....ir import Registers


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
        return work.batch | rows, locate(builder, operand.depth, work.tile_k(step), k)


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


class PatchLoader(AsyncLoader):
    """cp.async copies each patch line by line."""

    def deliver(self, work: WorkItem, step: Index, stage: Index, barrier: Index = 0) -> None:
        block, builder = self.block, self.block.builder
        first, slot = first_point(block, work, step), block.slot(self.name, stage, step)
        for patch in self.operand.patches:
            origins = [origin.evaluate(first.values) for origin in patch.origins[:-1]]
            origins = [builder.let("origin", origin) for origin in (*origins, line_start(patch, first)[0])]
            with (
                spread(builder, self._thread, block.plan.loader_threads, patch.lines, patch.pieces) as chunk,
                builder.when(chunk.exists),
            ):
                within = [
                    *digits(below(chunk.line, patch.lines), patch.widths[:-1]),
                    chunk.piece * patch.vector,
                ]
                offset, inside = 0, list[Condition]()
                for dim, origin, more in zip(patch.dims, origins, within, strict=True):
                    index = builder.let("index", origin + more)
                    offset += index * dim.stride
                    inside += [index >= 0, index < dim.size]
                address = (
                    patch.start_bytes + chunk.line * patch.pitch_bytes + chunk.piece * patch.vector_bytes
                )
                builder.call(
                    copy_async(patch.vector_bytes),
                    slot + address,
                    builder.pointer(patch.load.tensor.name),
                    in_bytes(offset, patch.bits),
                    all_of(*inside),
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
                    block.emitter,
                    operand.expr,
                    operand.access,
                    side_type(block.plan.operator.dtype, operand.side),
                    points,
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
        elif operand.patches:
            made.append(PatchLoader(block, name, thread))
        else:
            made.append((AsyncLoader if operand.uses_cp_async else RegisterLoader)(block, name, thread))
    return made
