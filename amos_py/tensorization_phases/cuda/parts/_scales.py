"""Operands with a scale for each block of k. The instruction sums a block, and the ordinary cores scale and add it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import Completion, sync
from ....ir import Expr, Index, Operator, loads, steady_run, variables
from ..._caches import analyses
from ...mapping._axis import Axis
from .._step_ahead import StepAhead
from ..streams._picks import ROW_LANES
from ._accumulators import Accumulators
from ._part import Part
from ._registers import may_hold

if TYPE_CHECKING:
    from ....hw_abstraction import Intrinsic
    from ....ir import Registers
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import TiledLoops
    from .._resources import Resources

_CORE = 8  # A thread has one row and two columns of each core of sums, which is so high and so wide.
_FREE_SCALES = 4  # The registers that every thread is taken to need have room for so many.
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
    registers: int = 0  # They hold a block's sums, and the scales of two steps.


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

        def fits(
            tiled: TiledLoops,
            name: str,
            shape: str,
            frags_m: int,
            frags_n: int,
            warps: int,
            registers: str = "moved",
        ) -> bool:
            intrinsic = planner.intrinsics.get((name, shape))
            if intrinsic is None or name not in known:
                return False
            sums = frags_m * frags_n * intrinsic.accumulator_registers
            needed = sums + _scaling(tiled, intrinsic, frags_m, frags_n).registers
            return may_hold(planner.device, intrinsic.instruction, needed, warps, registers)

        for more in ((), ("registers",)):
            names = ("intrinsic", "shape", "frags_m", "frags_n", "consumers", *more)
            space.on_tile("the sums of a block do not fit the registers too", names, fits, is_limit=True)

    def plan(self, plan: Plan) -> None:
        if plan.operator.scales:
            plan.accumulators = _ScaledSums
            plan.scaling = _scaling(plan.tiled, plan.intrinsic, plan.schedule.frags_m, plan.schedule.frags_n)

    def claim(self, plan: Plan, resources: Resources) -> None:
        resources.multiplying_registers += plan.scaling.registers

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


def _scales(tiled: TiledLoops) -> tuple[Expr, Expr]:
    """Those of the tile's rows, and of its columns."""
    scales = tiled.state.contraction.operator.scales
    return scales[tiled.swap], scales[1 - tiled.swap]


def _shared_columns(scale: Expr, columns: Axis, unit_columns: int) -> int:
    read = [loop.name for loop in columns.loops if loop.name in variables(scale)]
    if read and len(columns.loops) > 1:
        return 0
    shared = math.gcd(steady_run(scale, read[0]) if read else 0, unit_columns)
    return 0 if shared % _CORE else shared


@analyses
def _scaling(tiled: TiledLoops, intrinsic: Intrinsic, frags_m: int, frags_n: int) -> Scaling:
    operator, (m, n, _), (of_rows, of_columns) = (
        tiled.state.contraction.operator,
        intrinsic.shape,
        _scales(tiled),
    )
    blocks = tiled.depth.size // math.gcd(block_depth(operator), tiled.depth.size)
    is_awaited = intrinsic.instruction.completion is Completion.AWAITED
    fragments = 1 if is_awaited else frags_m
    shared = _shared_columns(of_columns, tiled.columns, n * frags_n)
    rows, columns = frags_m * m // intrinsic.instruction.warps // _CORE, n * frags_n // (shared or _CORE // 2)
    scales = rows * len(loads(of_rows)) + columns * len(loads(of_columns))
    # Each sum is multiplied and added. It may have to be cleared, converted, and given a factor of its own.
    each_sum = 1 + (not is_awaited) + (operator.accumulate == "int32") + (not shared)
    row_sums = frags_n * intrinsic.accumulator_registers
    return Scaling(
        blocks=blocks,
        rounds=blocks * frags_m * is_awaited,
        fragments=fragments,
        shared_columns=shared,
        scales=scales,
        instructions=blocks * (each_sum * frags_m * row_sums + _LOAD_INSTRUCTIONS * scales),
        registers=fragments * row_sums + max(2 * blocks * scales - _FREE_SCALES, 0),
    )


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
        (of_rows, of_columns), columns = _scales(plan.tiled), [self.column + at for at in columns]
        self._steady = [
            StepAhead(block, work, of_rows, (plan.rows, work.row), rows, self._depths),
            StepAhead(block, work, of_columns, (plan.columns, work.column), columns, self._depths, ROW_LANES),
        ]
        for steady in self._steady:
            steady.prefetch(block_depth(plan.operator))
        self._block_registers = (
            plan.scaling.fragments * plan.schedule.frags_n * self._intrinsic.accumulator_registers
        )

    def multiply(self, work: WorkItem, stage: Index, step: Index, pending_batches: int = 0) -> None:
        """The scales are made ready while the first instructions that need them run."""
        plan = self._block.plan
        views = [self._view(name, stage, step) for name in "ab"]
        for number, first_k in enumerate(self._depths):
            for first in range(0, plan.schedule.frags_m, plan.scaling.fragments):
                sums = self._start_block(views, first_k, first)
                if number == first == 0:
                    points = [steady.take(step) for steady in self._steady]
                if first == 0:
                    scales = [self._held(at, of_side[number]) for at, of_side in enumerate(points)]
                self._multiply.finish(self._block.builder, sums, self._block_registers)
                self._add(sums, first, *scales)

    def finish(self) -> None:
        """No instruction writes the sums."""

    def _held(self, side: int, points: list[Any]) -> Registers:
        builder, scale = self._block.builder, _scales(self._block.plan.tiled)[side]
        held = builder.registers("scales", len(points), "float32")
        for at, point in enumerate(points):
            builder.store(held, at, self._steady[side].value(scale, point))
        return held

    def _may_overlap_blocks(self) -> bool:
        """The compiler starts a block before it has added the last, even if it must spill for that."""
        plan = self._block.plan
        needed = plan.accumulator_registers + plan.scaling.registers + self._block_registers
        return not plan.scaling.rounds or may_hold(
            plan.device, plan.instruction, needed, plan.crews * plan.consumer_warps, plan.schedule.registers
        )

    def _start_block(self, views: list[Any], first_k: int, first_fragment: int) -> Registers:
        plan, builder, multiply = self._block.plan, self._block.builder, self._multiply
        fragments = range(first_fragment, first_fragment + plan.scaling.fragments)
        count, depth = self._block_registers, self._intrinsic.shape[2]
        sums = builder.registers("block_sums", count, self._intrinsic.signature.accumulator_type)
        transposed = (plan.a.tile.transposed, plan.b.tile.transposed)
        if (function := multiply.starting_function(transposed)) is None:
            self._intrinsic.fill.emit(builder, sums, count)
        if not self._may_overlap_blocks():
            multiply.settle(builder, self.registers, plan.accumulator_registers)
            builder.call(sync.KEEP_ORDER)
        multiply.begin(builder)
        for k in range(first_k, first_k + self._depths.step, depth * plan.schedule.warps_k):
            a = self._fragments(0, views[0], self.slice * depth + k, fragments)
            b = self._fragments(1, views[1], self.slice * depth + k)
            with self._products(
                a, self._intrinsic.loads[0].registers, b, (sums, len(fragments))
            ) as arguments:
                builder.call(function or multiply.function(transposed), *arguments)
            function = None
        multiply.end(builder, pending_batches=1)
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
