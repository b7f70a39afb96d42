"""How a thread makes its fragments of the first operand from the patches in a stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ....hw_abstraction import WARP_THREADS, ElementwiseMemoryAbstraction, load_shared_element, pack_bits
from ....ir import Affine, Expr, Index, Var, bounds_of, rewrite, select
from ...mapping._axis import Axis, volume
from .._operand_plan import side_type
from .._patch_plan import Patch, moving_loops, reaches_of
from .._points import LoopPoint, digits, locate

if TYPE_CHECKING:
    from ....ir import KernelBuilder, Registers
    from .._block import Block, WorkItem

# Where a thread's share of an axis starts, from its warp's number among the consumers and its lane.
Start = Callable[[Any, Any], Any]


def first_point(block: Block, work: WorkItem, step: Index) -> LoopPoint:
    """The loops' values at the first element that a step reads of the first operand."""
    plan, builder = block.plan, block.builder
    return work.batch | locate(builder, plan.rows, work.row) | locate(builder, plan.depth, work.tile_k(step))


def line_start(patch: Patch, first: LoopPoint) -> tuple[Index, Index]:
    """The index at which the patch's lines begin, and how many elements of them lie before the lowest one read."""
    lowest = patch.origins[-1].evaluate(first.values)
    bounds = bounds_of(lowest)
    assert bounds is not None
    spare = (lowest - min(bounds[0], 0) // patch.vector * patch.vector) % patch.vector
    return lowest - spare, spare


class _Offset(NamedTuple):
    """A number of elements. The constant becomes part of a load, and so takes no register."""

    varying: Index
    constant: int


class _Place(NamedTuple):
    """A row or a k of the tile."""

    point: LoopPoint
    offsets: list[_Offset]  # It lies so far into each patch.


class _Walk:
    """A thread's places along one axis of a tile. Two whose distance is the same in every thread share a register."""

    def __init__(self, block: Block, axis: Axis, tile: Index, start: Start) -> None:
        self._builder, self._axis, self._tile = block.builder, axis, tile
        self._start = block.builder.let("start", start(block.consumer_warp, block.lane))
        self._all_starts = np.unique(start(*np.divmod(np.arange(block.plan.consumer_threads), WARP_THREADS)))
        last = axis.spans[-1]  # Only this one can begin a tile in the middle of a loop.
        self._all_tiles = np.arange(min(last.tiles, volume(moving_loops(last)[1:])))[:, None]
        own = {loop.name for span in axis.spans for loop in moving_loops(span)}
        self._parts = [
            Affine(tuple(term for term in patch.offset.terms if term[0] in own))
            for patch in block.plan.a.patches
        ]
        self._known: dict[bytes, _Offset] = {}

    def place(self, further: int) -> _Place:
        builder, axis = self._builder, self._axis
        everywhere = _within_tile(builder, axis, self._all_tiles, self._all_starts + further)
        offsets = []
        for part in self._parts:
            table = np.asarray(part.evaluate(everywhere))
            lowest = int(table.min())
            if (pattern := (table - lowest).tobytes()) not in self._known:
                own = part.evaluate(_within_tile(builder, axis, self._tile, self._start + further))
                self._known[pattern] = _Offset(builder.let("into_patch", own), lowest)
            varying, its_lowest = self._known[pattern]
            offsets.append(_Offset(varying, lowest - its_lowest))
        return _Place(locate(builder, axis, self._tile, self._start + further), offsets)


def _within_tile(builder: KernelBuilder, axis: Axis, tile: Any, offset: Any) -> dict[str, Any]:
    """How far each moving loop is past its lowest value in the tile. Past the loops' end it stays in the patch."""
    tiles = digits(tile, [span.tiles for span in axis.spans])
    offsets = iter(digits(offset, [span.box for span in axis.boxed]))
    within: dict[str, Any] = {}
    for span, index in zip(axis.spans, tiles, strict=True):
        own = next(offsets) if span.box > 1 else 0
        if moving := moving_loops(span):
            inner, values = volume(moving[1:]), reaches_of(axis)[moving[0].name].values
            position = own + (index * span.box % inner if span.box % inner else 0)
            position = builder.let(
                "within", position % (values * inner) if span.extent % span.box else position
            )
            parts = digits(position, [values, *(loop.extent for loop in moving[1:])])
            within |= {loop.name: part for loop, part in zip(moving, parts, strict=True)}
    return within


class PatchReader:
    """It serves one step."""

    def __init__(
        self, block: Block, work: WorkItem, stage: Index, step: Index, first_row: Start, first_k: Start
    ) -> None:
        plan, builder = block.plan, block.builder
        layout, m = plan.intrinsic.multiply.held_layout, plan.intrinsic.shape[0]
        assert layout is not None
        self._block, self._batch, self._operand, self._layout = block, work.batch, plan.a, layout
        self._row_cores = m // plan.instruction.warps // layout.core_rows
        self._k_cores = plan.intrinsic.shape[2] // layout.core_columns
        self.registers = self._row_cores * self._k_cores  # One fragment has so many.

        first, self._slot = (
            first_point(block, work, step),
            builder.let("patches", block.slot("a", stage, step)),
        )
        self._spares = [builder.let("spare", line_start(patch, first)[1]) for patch in plan.a.patches]
        self._depth = _Walk(block, plan.depth, work.tile_k(step), first_k)
        rows = _Walk(block, plan.rows, work.row, first_row)
        self._rows = [
            rows.place(fragment * m + core * layout.core_rows)
            for fragment in range(plan.schedule.frags_m)
            for core in range(self._row_cores)
        ]
        # What no k of the step changes, such as a group's scale, is read here once.
        moving = {loop.name for span in plan.depth.spans for loop in moving_loops(span)}
        self._steady = {
            (at, number): self._read(at, [row], 1)
            for at, patch in enumerate(plan.a.patches)
            if moving.isdisjoint(patch.offset.coefficients)
            for number, row in enumerate(self._rows)
        }

    def emit(self, into: Registers, further_k: int) -> None:
        """Make all the thread's fragments for the instruction that lies so far behind the step's first."""
        for core in range(self._k_cores):
            first = further_k + core * self._layout.core_columns
            run = [self._depth.place(first + at) for at in range(self._layout.run)]
            for number in range(len(self._rows)):
                fragment, row_core = divmod(number, self._row_cores)
                register = fragment * self.registers + core * self._row_cores + row_core
                self._block.builder.store(into, register, self._word(number, run))

    def _word(self, number: int, run: list[_Place]) -> Index:
        """One register: a run of elements along k, in that one of the thread's rows."""
        operand, emitter = self._operand, self._block.emitter
        fields = [self._fields(at, number, run) for at in range(len(operand.patches))]
        if operand.is_copied:
            inside = [select(k.point.valid, bits, 0) for k, bits in zip(run, fields[0], strict=False)]
            return pack_bits(inside, 32 // len(inside))[0]
        names: dict[Expr, Var] = {patch.load: Var(f"PATCH{at}") for at, patch in enumerate(operand.patches)}
        expr = rewrite(operand.expr, lambda node: names.get(node, node))
        dtype, values = side_type(self._block.plan.operator.dtype, operand.side), []
        for element, k in enumerate(run):
            loaded = {
                names[patch.load].name: self._value(patch, pieces, element)
                for patch, pieces in zip(operand.patches, fields, strict=True)
            }
            point = self._batch | self._rows[number].point | k.point | LoopPoint(loaded)
            value = emitter.typed(emitter.value(expr, point, point.valid), dtype)
            values.append(select(k.point.valid, value, 0))
        return emitter.words(dtype, values)[0]

    def _fields(self, at: int, number: int, run: list[_Place]) -> list[Any]:
        """The bits of a run in one patch: each element by itself, or all in one piece."""
        if (at, number) in self._steady:
            return [self._steady[at, number]] * len(run)
        if self._operand.are_runs_whole[at]:
            return [self._read(at, [self._rows[number], run[0]], len(run))]
        return [self._read(at, [self._rows[number], k], 1) for k in run]

    def _read(self, at: int, places: Sequence[_Place], elements: int) -> Any:
        builder, patch = self._block.builder, self._operand.patches[at]
        varying = sum(place.offsets[at].varying for place in places) + self._spares[at]
        constant = sum(place.offsets[at].constant for place in places) + patch.offset.constant
        if patch.bits >= 8:
            size = patch.bits // 8
            address, shift = self._slot + varying * size + (constant * size + patch.start_bytes), 0
        else:
            element, per_byte = builder.let("element", varying + constant), 8 // patch.bits
            address = self._slot + (element >> per_byte.bit_length() - 1) + patch.start_bytes
            shift = (element & per_byte - 1) * patch.bits
        load = load_shared_element(max(elements * patch.bits // 8, 1))
        return builder.let("bits", builder.value(load, address) >> shift)

    def _value(self, patch: Patch, pieces: list[Any], element: int) -> Any:
        bits = pieces[element] if len(pieces) > 1 else pieces[0] >> element * patch.bits
        return ElementwiseMemoryAbstraction(patch.load.tensor.dtype).value(self._block.builder, bits)
