"""The first operand may come to shared memory raw, in patches. Each thread then makes its own fragments of it.

So a window's elements are loaded once and not once for each tap, and a computed operand is computed in registers.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import MAX_ACCESS_BYTES, WARP_THREADS
from ....ir import FUNCTIONS, Apply, Cast, loads, variables, walk
from ....space import ParamGenerator
from ..._caches import analyses
from ...mapping._access import access_of, is_vector
from ...mapping._axis import Span, axis_of, volume
from ...mapping._contraction import Contraction
from .._columns import each
from .._operand_plan import OperandPlan, side_type
from .._patch_plan import moving_loops
from ..streams._stream import Stream, stream_of
from ._part import LaterKnob, Part

if TYPE_CHECKING:
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._planner import Planner
    from .._resources import Resources

_MOST_STEP_BYTES = 640
_STREAM_STEPS = (512, 1024)  # So many narrow elements make lines as long as those of a plain operand.
_INSTRUCTION_BYTES = 32  # One instruction takes so many along k.
_FRAGMENT_REGISTERS = 4
_MOST_READS = 320  # A thread reads so many elements in a turn of the main loop; more take seconds to compile.
_FUNCTION_INSTRUCTIONS = 12


class Patches(Part):
    later_knobs = {"patch": LaterKnob(version=3, implied=0)}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("patch", (0, 1) if patched_sides(planner) else (0,), has_default=False)

    def constrain(self, space: SpaceBuilder) -> None:
        planner = space.planner
        if not (sides := patched_sides(planner)):
            return
        holders = {found.dag.name for found in planner.intrinsics.values() if found.multiply.held_layout}

        def only_with(reason: str, knob: str, allows: Any) -> None:
            space.table(reason, knob, "patch", lambda value, patch: not patch or allows(value))

        def is_short(patch: int, frags_m: int, tile_k: int, warps_k: int, unroll: int = 1) -> bool:
            return not patch or unroll * frags_m * tile_k // warps_k // 2 <= _MOST_READS

        only_with("the instruction takes no fragment that threads make", "intrinsic", holders.__contains__)
        only_with("this operand needs no patch", "swap", lambda swap: "ab"[swap] in sides)
        only_with("a patch has its own halo", "halo", lambda halo: not halo)
        if not streamed_sides(planner):
            only_with("threads copy a patch", "producers", lambda warps: warps != 1)
        for swap, side in enumerate("ab"):
            space.rule(
                "a patch is copied from the operand's own tensors",
                ("swap", "patch", f"inline_{side}"),
                lambda swapped, patch, inline, swap=swap: inline or not patch or swapped != swap,
            )
        for more in ((), ("unroll",)):
            names = ("patch", "frags_m", "tile_k", "warps_k", *more)
            space.rule("the main loop reads too much of its patch", names, is_short)
        space.table(
            "only a patch needs a step of this length",
            "tile_k",
            "patch",
            lambda size, patch: patch or (size & size - 1 == 0 and size not in _stream_steps(planner)),
        )

    def claim(self, plan: Plan, resources: Resources) -> None:
        """One instruction's fragments are made while the one before still runs, and their places are kept."""
        if plan.a.patches:
            frags_m = plan.schedule.frags_m
            resources.multiplying_registers += (
                2 * _FRAGMENT_REGISTERS + 2
            ) * frags_m + 2 * _FRAGMENT_REGISTERS

    def demand(self, plan: Any, tally: Any) -> None:
        schedule, work = plan.schedule, each(_work, plan.a)
        elements = tally.tile_m * schedule.warps_n * tally.tile_k / WARP_THREADS
        tally.patch_reads = elements * work.reads
        tally.patch_instructions = elements * work.instructions
        tally.patch_instructions += work.index_instructions * plan.consumer_warps / schedule.warps_k
        tally.patch_waits = schedule.patch * tally.tile_k / tally.speed.k / schedule.warps_k


def patched_sides(planner: Planner) -> str:
    """The operands that a patch can help: those that are computed, and windows that have no long runs along k."""
    if not planner.device.has_async_copy or not 8 <= planner.bits <= 32:
        return ""
    return "".join(side for side in "ab" if _is_awkward(planner.contraction, side))


def streamed_sides(planner: Planner) -> dict[str, Stream]:
    """These of them come as a stream of their stored bytes."""
    return {
        side: stream for side in patched_sides(planner) if (stream := stream_of(planner.contraction, side))
    }


def _is_awkward(contraction: Contraction, side: str) -> bool:
    operand = getattr(contraction, side)
    access = access_of(operand, contraction.extents)
    if access is None or access.tensor.dtype != side_type(contraction.operator.dtype, side):
        return bool(loads(operand))
    depth = tuple(loop for loop in contraction.classes["k"] if loop.extent > 1)
    length = 8 * MAX_ACCESS_BYTES // access.tensor.bits
    is_window = any(len(dim.index.terms) > 1 for dim in access.dims)
    return is_window and not is_vector(access, axis_of((Span(depth, length),)), length)


def patch_steps(planner: Planner) -> list[int]:
    """The lengths of a step that only a patch or a stream has a use for."""
    return [*_whole_window_steps(planner), *_stream_steps(planner)]


def _stream_steps(planner: Planner) -> tuple[int, ...]:
    return _STREAM_STEPS if streamed_sides(planner) else ()


def _whole_window_steps(planner: Planner) -> list[int]:
    """Steps along k that end where a window does, so that every step finds its elements in the same places."""
    if not patched_sides(planner):
        return []
    depth, unit = planner.contraction.classes["k"], _INSTRUCTION_BYTES * 8 // planner.bits
    sizes = {-(-volume(depth) // unit) * unit}
    sizes |= {count * math.lcm(volume(depth[at:]), unit) for at in range(1, len(depth)) for count in (1, 2)}
    return [
        size for size in sizes if size * planner.bits <= 8 * _MOST_STEP_BYTES and size < volume(depth) + unit
    ]


class _Work(NamedTuple):
    reads: float = 0  # Shared memory is read so often for one element of a fragment.
    instructions: float = 0  # One element takes so many besides.
    index_instructions: float = 0  # A warp needs so many in each step, to find the elements of that step.


@analyses
def _work(operand: OperandPlan) -> _Work:
    if not operand.patches:
        return _Work()
    depth, run = operand.depth, 32 // operand.tile.bits
    moving = [loop.name for loop in moving_loops(depth.spans[-1])]
    reads = sum(
        1 / (run if is_together else 1)
        for patch, is_together in zip(operand.patches, operand.are_runs_whole, strict=True)
        if variables(patch.load).intersection(moving)
    )
    reads += 4 * (len(set(loads(operand.expr))) - len(operand.patches))  # These come from global memory.
    nodes = (
        [] if operand.is_copied else [node for node in walk(operand.expr) if isinstance(node, Apply | Cast)]
    )
    computing = sum(_FUNCTION_INSTRUCTIONS if getattr(node, "op", "") in FUNCTIONS else 1 for node in nodes)
    repeats = depth.spans[-1].tiles == 1 or depth.size % volume(moving_loops(depth.spans[-1])[1:]) == 0
    return _Work(reads, reads + computing, 0 if repeats else depth.size * len(moving))
