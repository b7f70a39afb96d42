"""The instruction, the mapping and the tile, and how a block's warps divide that tile among them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import (
    WARP_THREADS,
    Completion,
    Place,
    SharedLayout,
)
from ....space import CDParamGenerator, FlipFlopParamGenerator, ParamGenerator, Product, Select
from .._columns import each
from .._operand_plan import SWIZZLED
from .._resources import Resources, rows_fit_shared
from ._part import LaterKnob, Part
from ._patches import patch_steps
from ._registers import may_hold

if TYPE_CHECKING:
    from ....hw_abstraction import Device, Intrinsic
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner

_TILE_K_BYTES = (16, 32, 64, 128, 256, 512)
_BOXES = 4
_MAX_CONSUMER_WARPS = 16
_MAX_FRAGMENTS = 32


class SplitFactorGenerator(CDParamGenerator):
    """One factor of a tile. The factors need not divide the loop's extent."""

    def __init__(
        self, name: str, factors: Sequence[int] = (1, 2, 3, 4, 5, 6, 7, 8), has_default: bool = False
    ) -> None:
        super().__init__(name, factors, has_default)


class Tiling(Part):
    later_knobs = {"phases": LaterKnob(version=2, implied=0)}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        shapes = sorted(
            {found.shape for found in planner.intrinsics.values()},
            key=lambda shape: (shape[0], shape[2], shape[1]),
        )
        fuses = any(
            len(names) > 1 for mapping in planner.mappings.values() for names in (mapping.i, mapping.j)
        )
        yield ParamGenerator("intrinsic", planner.instructions)
        yield CDParamGenerator("shape", ("x".join(map(str, shape)) for shape in shapes), has_default=False)
        yield CDParamGenerator("merge", planner.merges, has_default=False)
        yield ParamGenerator("phases", planner.phases)
        yield ParamGenerator("mapping", planner.mappings)
        yield FlipFlopParamGenerator("swap", has_default=False)
        for axis in "mn":
            yield SplitFactorGenerator(f"warps_{axis}", (1, 2, 3, 4, 8))
            yield SplitFactorGenerator(f"frags_{axis}")
        depths = [size * 8 // planner.bits for size in _TILE_K_BYTES]
        yield SplitFactorGenerator("tile_k", sorted({*depths, *patch_steps(planner)}))
        yield SplitFactorGenerator("warps_k", (1, 2, 4, 8), has_default=True)
        yield ParamGenerator("halo", (0, 1) if planner.device.has_tma and fuses else (0,), has_default=False)
        yield CDParamGenerator("box", range(1 + _BOXES * fuses))

    def constrain(self, space: SpaceBuilder) -> None:
        _define_sizes(space)
        _check_instruction(space)
        _check_tile(space)

    def plan(self, plan: Plan) -> None:
        schedule = plan.schedule
        units = schedule.warps_m * schedule.warps_n * schedule.warps_k
        plan.consumer_warps = units * plan.intrinsic.instruction.warps

    def claim(self, plan: Plan, resources: Resources) -> None:
        schedule, intrinsic = plan.schedule, plan.intrinsic
        (m, n, k), (a, b) = intrinsic.shape, intrinsic.instruction.inputs
        held_bits = (a.place is Place.REGISTERS) * m * schedule.frags_m * k * a.bits
        held_bits += (b.place is Place.REGISTERS) * n * schedule.frags_n * k * b.bits
        resources.multiplying_registers += _sum_registers(intrinsic, schedule.frags_m * schedule.frags_n)
        resources.multiplying_registers += held_bits // 32 // WARP_THREADS

    def demand(self, plan: Any, tally: Any) -> None:
        schedule = plan.schedule
        speed = tally.speed = each(partial(_speed, tally.device), plan.intrinsic)
        tally.tile_m, tally.tile_n, tally.tile_k = plan.a.rows.size, plan.b.rows.size, plan.b.depth.size
        tally.outputs = tally.tile_m * tally.tile_n
        tally.tensor_us = 2 * tally.outputs * tally.tile_k * tally.device.sm_count / speed.tflops / 1e6
        tally.is_outrun, tally.is_dense_instruction = speed.is_outrun, speed.is_dense
        tally.is_awaited, tally.hides_its_layout = speed.is_awaited, speed.hides_its_layout
        tally.consumer_warps = plan.consumer_warps
        tally.chains = schedule.frags_m * schedule.frags_n
        tally.instructions = tally.chains * tally.tile_k / speed.k / schedule.warps_k
        tally.swap, tally.warps_k = schedule.swap, schedule.warps_k

    def summary(self, plan: Plan) -> dict[str, str]:
        schedule = plan.schedule
        return {
            "tile": "box" if schedule.box else "flat",
            "groups": "merged" if schedule.merge > 1 else "apart",
            "phases": "split" if schedule.phases else "whole",
        }


def _define_sizes(space: SpaceBuilder) -> None:
    shapes = {found.shape_name: found.shape for found in space.planner.intrinsics.values()}
    for at, axis in enumerate("mnk"):
        space.define(Select(f"shape_{axis}", ("shape",), {name: shape[at] for name, shape in shapes.items()}))
    warps: dict[Any, int] = {name: found.warps for name, found in space.planner.instructions.items()}
    space.define(
        Select("unit_warps", ("intrinsic",), warps),
        Product("unit_m", ("shape_m", "frags_m")),
        Product("unit_n", ("shape_n", "frags_n")),
        Product("tile_m", ("unit_m", "warps_m")),
        Product("tile_n", ("unit_n", "warps_n")),
        Product("step_k", ("shape_k", "warps_k")),
        Product("fragments", ("frags_m", "frags_n")),
        Product("row_warps", ("unit_warps", "warps_m")),
        Product("tile_warps", ("row_warps", "warps_n")),
        Product("consumers", ("tile_warps", "warps_k")),
    )


def _sum_registers(intrinsic: Intrinsic, fragments: int) -> int:
    words = 2 if intrinsic.instruction.accumulator.bits == 64 else 1
    return fragments * intrinsic.accumulator_registers * words


def _check_instruction(space: SpaceBuilder) -> None:
    planner, instructions = space.planner, space.planner.instructions

    def sums_fit(name: str, shape: str, fragments: int, warps: int, registers: str = "moved") -> bool:
        intrinsic = planner.intrinsics.get((name, shape))
        count = _sum_registers(intrinsic, fragments) if intrinsic else 0
        return may_hold(planner.device, instructions[name], count, warps, registers)

    space.one_of("the DAG has no such shape", ("intrinsic", "shape"), planner.intrinsics)
    space.one_of(
        "the mapping does not fill the instruction's tile", ("intrinsic", "shape", "mapping"), planner.pairs
    )
    space.table(
        "an instruction that reads shared memory takes its width from its shape",
        "intrinsic",
        "frags_n",
        lambda name, count: count == 1 or instructions[name].inputs[1].place is Place.REGISTERS,
    )
    for warps in ("row_warps", "tile_warps", "consumers"):
        space.at_most("too many warps", warps, _MAX_CONSUMER_WARPS)
    space.at_most("too many fragments", "fragments", _MAX_FRAGMENTS)
    wholes = (("frags_m", "row_warps"), ("fragments", "consumers"))
    for known in (*wholes, *((*names, "registers") for names in wholes)):
        space.rule(
            "the accumulators do not fit the registers",
            ("intrinsic", "shape", *known),
            sums_fit,
            is_limit=True,
        )


def _check_tile(space: SpaceBuilder) -> None:
    planner = space.planner

    def in_use(axes: str) -> Callable[..., bool]:
        """Whether the loops reach the second half of the tile, where it could be smaller."""

        def test(merge: int, phases: int, mapping: str, swap: int, smallest: int, size: int) -> bool:
            return size <= max(smallest, 2 * planner.fused_extent(merge, phases, mapping, axes[swap]) - 1)

        return test

    def narrow_enough(merge: int, phases: int, mapping: str, swap: int, columns: int) -> bool:
        return columns <= max(32, 2 * planner.fused_extent(merge, phases, mapping, "ji"[swap]) - 1)

    def deep_enough(merge: int, phases: int, mapping: str, smallest: int, size: int) -> bool:
        return size <= max(
            smallest, 256 // planner.bits, 2 * planner.fused_extent(merge, phases, mapping, "k") - 1
        )

    def stage_fits(tile_m: int, tile_n: int, tile_k: int) -> bool:
        return rows_fit_shared(planner.device, tile_m + tile_n, tile_k, planner.bits)

    def divides(step: int, size: int) -> bool:
        return size % step == 0

    def may_have_halo(name: str, halo: int) -> bool:
        return not halo or planner.instructions[name].reads(SharedLayout.SWIZZLED)

    loops, idle = ("merge", "phases", "mapping", "swap"), "half of the tile is padding"
    space.rule(idle, (*loops, "shape_m", "tile_m"), in_use("ij"))
    space.rule(idle, (*loops, "shape_n", "tile_n"), in_use("ji"))
    space.rule(idle, (*loops, "shape_n"), narrow_enough)
    space.rule(idle, ("merge", "phases", "mapping", "shape_k", "tile_k"), deep_enough)
    space.rule("a step is less than one instruction", ("shape_k", "tile_k"), divides)
    space.rule("a warp has nothing of the step", ("step_k", "tile_k"), divides)
    space.rule(
        "one stage does not fit shared memory", ("tile_m", "tile_n", "tile_k"), stage_fits, is_limit=True
    )
    space.table("a halo needs a box", "halo", "box", lambda halo, box: box or not halo)
    space.table("only TMA loads a halo", "intrinsic", "halo", may_have_halo)
    space.table("only TMA loads a halo", "halo", "row_pad", lambda halo, pad: not halo or pad == SWIZZLED)
    space.on_tile("the loops have no such box or halo", (), lambda tiled: True)


class _Speed(NamedTuple):
    """What the analytic model knows of an intrinsic."""

    k: int
    tflops: float
    is_outrun: bool
    is_dense: bool
    is_awaited: bool
    hides_its_layout: bool
    reads_shared: bool


def _speed(device: Device, intrinsic: Intrinsic) -> _Speed:
    instruction = intrinsic.instruction
    return _Speed(
        intrinsic.shape[2],
        *intrinsic.rate(device),
        instruction.completion is Completion.AWAITED,
        instruction.accumulator.layout is None,
        instruction.has_input_in(Place.SHARED),
    )
