"""Operands with a scale for each block of k. The instruction sums a block, and the ordinary cores scale and add it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import Completion
from ....ir import Expr, Index, Operator, loads, steady_run, variables
from ...mapping._axis import Axis
from .._step_ahead import StepAhead
from ._accumulators import Accumulators
from ._part import Part

if TYPE_CHECKING:
    from ....ir import Registers
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._resources import Resources

_CORE = 8  # A thread has one row and two columns of each core of sums, which is so high and so wide.
_FREE_SCALES = 4
_MOST_BLOCKS = 4  # of one step
_LOAD_INSTRUCTIONS = 4  # A scale's address and its load take so many.


class Scaling(NamedTuple):
    """How a consumer scales its sums in one step. An operator with no scales has zeros."""

    blocks: int = 0
    rounds: int = 0  # It waits so often for a block's sums.
    fragments: int = 0  # So many along its rows are summed between two waits.
    shared_columns: int = 0  # So many neighbours have one scale; or none, if each is taken to have its own.
    scales: int = 0  # It holds so many for each block.
    instructions: int = 0


class Scales(Part):
    def constrain(self, space: SpaceBuilder) -> None:
        planner = space.planner
        if not planner.contraction.operator.scales:
            return
        block = block_depth(planner.contraction.operator)
        known = {name for name, found in planner.instructions.items() if found.accumulator.layout}
        space.rule("a thread must know which sums it scales", ("intrinsic",), known.__contains__)
        space.rule(
            "a step has too many blocks",
            ("tile_k",),
            lambda size: size <= _MOST_BLOCKS * math.gcd(block, size),
        )
        space.rule(
            "a warp has nothing of a block",
            ("step_k", "tile_k"),
            lambda step, size: math.gcd(block, size) % step == 0,
        )

    def plan(self, plan: Plan) -> None:
        if plan.operator.scales:
            plan.accumulators, plan.scaling = _ScaledSums, _scaling(plan)

    def claim(self, plan: Plan, resources: Resources) -> None:
        scaling = plan.scaling
        partial = plan.accumulator_registers // plan.schedule.frags_m * scaling.fragments
        # A thread holds two steps' scales. The base registers have room for a few.
        held = 2 * scaling.blocks * scaling.scales
        resources.multiplying_registers += partial + max(held - _FREE_SCALES, 0)

    def demand(self, plan: Any, tally: Any) -> None:
        """This work lies between the instructions just as a patch's does, and is counted with that."""
        scaling = plan.scaling
        tally.patch_reads = tally.patch_reads + plan.consumer_warps * scaling.blocks * scaling.scales
        tally.patch_instructions = tally.patch_instructions + plan.consumer_warps * scaling.instructions
        tally.patch_waits = tally.patch_waits + scaling.rounds

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"scales": "by blocks"} if plan.operator.scales else {}


def block_depth(operator: Operator) -> int:
    """Zero stands for all of k."""
    return math.gcd(*(steady_run(scale, operator.reduce[0].name) for scale in operator.scales))


def _scales(plan: Plan) -> tuple[Expr, Expr]:
    """Those of the tile's rows, and of its columns."""
    return plan.operator.scales[plan.tiled.swap], plan.operator.scales[1 - plan.tiled.swap]


def _shared_columns(scale: Expr, columns: Axis, unit_columns: int) -> int:
    read = [loop.name for loop in columns.loops if loop.name in variables(scale)]
    if read and len(columns.loops) > 1:
        return 0
    shared = math.gcd(steady_run(scale, read[0]) if read else 0, unit_columns)
    return 0 if shared % _CORE else shared


def _scaling(plan: Plan) -> Scaling:
    schedule, (m, n, _), (of_rows, of_columns) = plan.schedule, plan.intrinsic.shape, _scales(plan)
    blocks = plan.depth.size // math.gcd(block_depth(plan.operator), plan.depth.size)
    is_awaited = plan.instruction.completion is Completion.AWAITED
    fragments = 1 if is_awaited else schedule.frags_m
    shared = _shared_columns(of_columns, plan.columns, n * schedule.frags_n)
    rows = schedule.frags_m * m // plan.instruction.warps // _CORE
    columns = n * schedule.frags_n // (shared or _CORE // 2)
    scales = rows * len(loads(of_rows)) + columns * len(loads(of_columns))
    # Each sum is multiplied and added. It may have to be cleared, converted, and given a factor of its own.
    each_sum = 1 + (not is_awaited) + (plan.operator.accumulate == "int32") + (not shared)
    instructions = blocks * (each_sum * plan.accumulator_registers + _LOAD_INSTRUCTIONS * scales)
    return Scaling(blocks, blocks * schedule.frags_m * is_awaited, fragments, shared, scales, instructions)


class _ScaledSums(Accumulators):
    can_leave_batch = False

    def __init__(self, block: Block, work: WorkItem) -> None:
        super().__init__(block, work)
        plan, (m, n, _) = block.plan, self._intrinsic.shape
        layout, unit_columns = plan.instruction.accumulator.layout, n * plan.schedule.frags_n
        assert layout is not None
        own_row, own_column = layout.place(self.warp_rows, block.lane, 0)
        rows = [
            self.row + self.warp_row + own_row + (fragment * m + core)
            for fragment in range(plan.schedule.frags_m)
            for core in range(0, self.warp_rows, _CORE)
        ]
        columns = [own_column + core + at for core in range(0, unit_columns, _CORE) for at in (0, 1)]
        if plan.scaling.shared_columns:
            columns = list(range(0, unit_columns, plan.scaling.shared_columns))
        self._depths = range(0, plan.depth.size, plan.depth.size // plan.scaling.blocks)
        sides = (
            ((plan.rows, work.row), rows),
            ((plan.columns, work.column), [self.column + at for at in columns]),
        )
        self._steady = [
            StepAhead(block, work, scale, *side, self._depths)
            for scale, side in zip(_scales(plan), sides, strict=True)
        ]
        for steady in self._steady:
            steady.prefetch(block_depth(plan.operator))

    def anticipate(self, step: Index) -> None:
        self._points = [steady.take(step) for steady in self._steady]

    def multiply(self, work: WorkItem, stage: Index, step: Index, pending_batches: int = 0) -> None:
        plan = self._block.plan
        views = [self._view(name, stage, step) for name in "ab"]
        for number, first_k in enumerate(self._depths):
            scales = [self._held(at, of_side[number]) for at, of_side in enumerate(self._points)]
            for first in range(0, plan.schedule.frags_m, plan.scaling.fragments):
                self._add(self._block_sums(views, first_k, first), first, *scales)

    def finish(self) -> None:
        """No instruction writes the sums."""

    def _held(self, side: int, points: list[Any]) -> Registers:
        builder, scale = self._block.builder, _scales(self._block.plan)[side]
        held = builder.registers("scales", len(points), "float32")
        for at, point in enumerate(points):
            builder.store(held, at, self._steady[side].value(scale, point))
        return held

    def _block_sums(self, views: list[Any], first_k: int, first_fragment: int) -> Registers:
        plan, builder, multiply = self._block.plan, self._block.builder, self._multiply
        fragments = range(first_fragment, first_fragment + plan.scaling.fragments)
        count, depth = self.first_register(len(fragments), 0), self._intrinsic.shape[2]
        sums = builder.registers("block_sums", count, self._intrinsic.signature.accumulator_type)
        transposed = (plan.a.tile.transposed, plan.b.tile.transposed)
        if (function := multiply.starting_function(transposed)) is None:
            self._intrinsic.fill.emit(builder, sums, count)
        multiply.begin(builder)
        for k in range(first_k, first_k + self._depths.step, depth * plan.schedule.warps_k):
            a = self._fragments(0, views[0], self.slice * depth + k, fragments)
            b = self._fragments(1, views[1], self.slice * depth + k)
            with self._products(
                a, self._intrinsic.loads[0].registers, b, (sums, len(fragments))
            ) as arguments:
                builder.call(function or multiply.function(transposed), *arguments)
            function = None
        multiply.end(builder, pending_batches=0)
        multiply.settle(builder, sums, count)
        return sums

    def _add(self, sums: Registers, first_fragment: int, of_rows: Registers, of_columns: Registers) -> None:
        plan, builder = self._block.plan, self._block.builder
        row_cores, shared = self.warp_rows // _CORE, plan.scaling.shared_columns
        unit_pairs = plan.schedule.frags_n * self.fragment_pairs
        with builder.loop("down", plan.scaling.fragments) as down, builder.loop("pair", unit_pairs) as pair:
            row, core = (first_fragment + down) * row_cores + pair % row_cores, pair // row_cores
            for at in (0, 1):
                scale = of_rows[row] * of_columns[core * _CORE // shared if shared else 2 * core + at]
                own = 2 * (down * unit_pairs + pair) + at
                total = self.first_register(first_fragment, 0) + own
                builder.store(
                    self.registers, total, self.registers[total] + sums[own].astype("float32") * scale
                )
