"""How a thread makes its fragments of the first operand from the stored bytes in a stage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import TileView, load_matrices, load_shared, pairs
from ....ir import Const, Expr, Index, select
from .._points import LoopPoint
from .._step_ahead import StepAhead
from ._fields import CHUNK_BYTES
from ._picks import CORE_ELEMENTS, ROW_LANES
from ._steps import FIELD
from ._stream import INSTRUCTION_DEPTH, Stream
from ._widening import Widening, constant_pair

if TYPE_CHECKING:
    from ....ir import Registers
    from .._block import Block, WorkItem

FRAGMENT_REGISTERS = 4
_CORE_ROWS = 8
_CHUNK_WORDS = CHUNK_BYTES // 4


def steady_depth(stream: Stream, depth: int) -> int:
    """Of a warp's `depth` along k in each step, so many in a row share their scales."""
    return math.gcd(stream.group, depth)


class StreamReader:
    """It serves one work item. A warp has 16 rows of each fragment, and one stretch of each step's k."""

    def __init__(self, block: Block, work: WorkItem, fragment_rows: Sequence[Index], first_k: Index) -> None:
        plan, builder = block.plan, block.builder
        assert plan.a.stream is not None
        self._block, self._work, self._stream = block, work, plan.a.stream
        self._fragment_rows, self._first_k = fragment_rows, first_k
        self._depth = plan.depth.size // plan.schedule.warps_k
        self._widening, self._run = Widening(self._stream), steady_depth(self._stream, self._depth)
        rows = [first + core + block.lane // ROW_LANES for first in fragment_rows for core in (0, _CORE_ROWS)]
        depths = [first_k + k for k in range(0, self._depth, self._run)]
        self._steady = StepAhead(block, work, self._stream.transform, (plan.rows, work.row), rows, depths)
        self._steady.prefetch(self._stream.group)
        tables = {table for pick in self._stream.picks for table in (pick.selectors, pick.lane_shifts)}
        self._own = {table: builder.let("own", self._of_lane(table)) for table in sorted(tables)}

    def anticipate(self, step: Index) -> None:
        self._step, self._points = step, self._steady.take(step)

    def begin(self, view: TileView) -> None:
        self._view = view
        self._chunks: dict[tuple[int, int], list[Any]] = {}  # The keys are a row of the thread's and a chunk.
        self._terms: dict[tuple[int, int], list[tuple[Index, Index]]] = {}

    def load(self, first_k: int, depth: int) -> None:
        """Bring the bytes of so many k into registers, unless they are there."""
        elements = self._stream.chunk_elements
        for chunk in range(first_k // elements, -(-min(first_k + depth, self._depth) // elements)):
            for fragment in range(len(self._fragment_rows)):
                if (2 * fragment, chunk) not in self._chunks:
                    (self._load_whole_chunks if self._stream.picks else self._load_own_words)(fragment, chunk)

    def emit(self, into: Registers, k: int) -> None:
        """Make all the thread's fragments for the instruction at that k."""
        for row in range(2 * len(self._fragment_rows)):
            for half, core_k in enumerate(range(k, k + INSTRUCTION_DEPTH, CORE_ELEMENTS)):
                register = row // 2 * FRAGMENT_REGISTERS + 2 * half + row % 2
                self._block.builder.store(into, register, self._pair(row, core_k))

    def _of_lane(self, table: tuple[int, ...]) -> Index:
        lane, value = self._block.lane % ROW_LANES, table[-1]
        for at in reversed(range(ROW_LANES - 1)) if len(set(table)) > 1 else ():
            value = select(lane <= at, table[at], value)
        return value

    def _byte(self, chunk: Index) -> Index:
        return (self._first_k // self._stream.chunk_elements + chunk) * CHUNK_BYTES

    def _load_own_words(self, fragment: int, chunk: int) -> None:
        """In lane order, a lane wants just the words that ldmatrix deals out."""
        builder, lane = self._block.builder, self._block.lane
        cores = 4 if (chunk + 2) * self._stream.chunk_elements <= self._depth else 2
        words, core = builder.registers("stored", cores, "uint32"), lane // _CORE_ROWS % cores
        row = self._fragment_rows[fragment] + core % 2 * _CORE_ROWS
        address = self._view.at(row, self._byte(chunk + core // 2), lane % _CORE_ROWS)
        builder.call(load_matrices(cores, False), words.at(0), address)
        for at in range(cores):
            self._chunks[2 * fragment + at % 2, chunk + at // 2] = [words[at]]

    def _load_whole_chunks(self, fragment: int, chunk: int) -> None:
        """The lanes of a row all read the same bytes, which shared memory broadcasts."""
        builder, lane = self._block.builder, self._block.lane
        for core in (0, 1):
            words = builder.registers("stored", _CHUNK_WORDS, "uint32")
            row = self._fragment_rows[fragment] + core * _CORE_ROWS
            address = self._view.at(row, self._byte(chunk), lane // ROW_LANES)
            builder.call(load_shared(_CHUNK_WORDS, "uint32"), words.at(0), address)
            self._chunks[2 * fragment + core, chunk] = [words[at] for at in range(_CHUNK_WORDS)]

    def _pair(self, row: int, k: int) -> Index:
        builder, stream = self._block.builder, self._stream
        chunk, core = divmod(k // CORE_ELEMENTS, stream.chunk_elements // CORE_ELEMENTS)
        words = self._chunks[row, chunk]
        word = words[0]
        if stream.picks:
            pick = stream.picks[core]
            sources = [words[at] >> shift for at, shift in zip(pick.words, pick.word_shifts, strict=True)]
            word = builder.value(pairs.PICK_BYTES, *sources, self._own[pick.selectors])
            word = builder.let("picked", word >> self._own[pick.lane_shifts])
        point = self._points[k // self._run][row]
        if stream.steps is None:
            return self._pair_in_fp32(self._widening.fields(builder, word, core), point, k)
        if (key := (row, k // self._run)) not in self._terms:
            self._terms[key] = [
                (self._twice(step.factor, point), self._twice(step.addend, point))
                for step in self._widening.steps
            ]
        return self._widening.pair(builder, word, core, self._terms[key])

    def _twice(self, expr: Expr, point: LoopPoint) -> Index:
        if isinstance(expr, Const):
            return constant_pair(self._stream.dtype, expr.value, expr.value)
        value = self._steady.value(expr, point)
        return self._block.builder.let(
            "twice", self._block.emitter.words(self._stream.dtype, [value, value])[0]
        )

    def _pair_in_fp32(self, fields: Sequence[Any], point: LoopPoint, k: int) -> Index:
        """Past the end of k the transform might give a NaN, which the other operand's zeros would not hide."""
        block, stream = self._block, self._stream
        values = [
            self._steady.value(stream.transform, point | LoopPoint({FIELD.name: each})) for each in fields
        ]
        depth = block.plan.depth
        is_inside = self._work.tile_k(self._step) * depth.size + self._first_k + k < depth.extent
        return select(is_inside, block.emitter.words(stream.dtype, values)[0], 0)
