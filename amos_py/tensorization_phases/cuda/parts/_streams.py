"""Where a patch would hold quantised weights, their bytes come as a stream, by the loaders of a plain operand."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import WARP_THREADS, Completion, Instruction
from ....ir import Index, Scratch
from ..._caches import analyses
from .._columns import each
from .._operand_plan import OperandPlan
from ..streams._reader import FRAGMENT_REGISTERS, StreamReader, steady_depth
from ..streams._reordering import reordering_kernel
from ..streams._stream import INSTRUCTION_DEPTH, Stream
from ..streams._widening import Widening
from ._accumulators import Accumulators
from ._part import Part
from ._patches import streamed_sides
from ._registers import may_hold

if TYPE_CHECKING:
    from ....ir import BuiltKernel
    from .._block import Block, WorkItem
    from .._constraints import SpaceBuilder
    from .._plan import Plan
    from .._resources import Resources

_MOST_BATCH = 4  # instructions along k
# With a quarter as many sums, the fragments of a longest batch still leave registers enough.
_BATCH_SUMS = 256
_STEADY_INSTRUCTIONS = 5  # A scale's address, its load, and its conversion to a pair take so many.


class Streams(Part):
    def constrain(self, space: SpaceBuilder) -> None:
        for side, stream in streamed_sides(space.planner).items():
            _constrain(space, "ab".index(side), stream)

    def plan(self, plan: Plan) -> None:
        if plan.a.stream:
            plan.accumulators = _StreamedSums
            plan.stream_batch = _batch(plan.instruction, plan.accumulator_registers, _depth(plan))

    def claim(self, plan: Plan, resources: Resources) -> None:
        if stream := plan.a.stream:
            each_fragment = _registers(stream, plan.instruction, plan.accumulator_registers, _depth(plan))
            resources.multiplying_registers += each_fragment * plan.schedule.frags_m

    def demand(self, plan: Any, tally: Any) -> None:
        """This adds to the counts of patches, which are zero for a stream."""
        schedule, work = plan.schedule, each(_work, plan.a)
        pairs = tally.tile_m * schedule.warps_n * tally.tile_k / (2 * WARP_THREADS)
        tally.patch_reads = tally.patch_reads + pairs * work.reads
        tally.patch_instructions = tally.patch_instructions + pairs * work.instructions
        tally.patch_waits = tally.patch_waits / plan.stream_batch

    def summary(self, plan: Plan) -> dict[str, str]:
        if not (stream := plan.a.stream):
            return {}
        order = "reordered" if stream.is_reordered else "as stored"
        arithmetic = "fp32" if stream.steps is None else "pairs"
        return {"stream": f"{stream.field.bits} bits, {stream.field.kind}, {order}, in {arithmetic}"}

    def earlier_kernels(self, plan: Plan) -> Iterator[BuiltKernel]:
        if plan.a.stream and plan.a.stream.is_reordered:
            yield reordering_kernel(plan.a.stream, plan.operator, plan.launch)

    def scratch(self, plan: Plan) -> Iterator[Scratch]:
        if plan.a.stream and plan.a.stream.is_reordered:
            yield Scratch(plan.a.stream.stored.name, plan.a.stream.stored.size_bytes)


def _constrain(space: SpaceBuilder, swap: int, stream: Stream) -> None:
    planner = space.planner
    summed = {loop.name for loop in planner.contraction.classes["k"] if loop.extent > 1}
    unit = max(stream.chunk_elements, INSTRUCTION_DEPTH)

    def fits(
        name: str, shape: str, frags_m: int, frags_n: int, tile_k: int, warps_k: int, *others: Any
    ) -> bool:
        if (intrinsic := planner.intrinsics.get((name, shape))) is None or tile_k < warps_k:
            return False
        sums = frags_m * frags_n * intrinsic.accumulator_registers
        needed = sums + frags_m * _registers(stream, intrinsic.instruction, sums, tile_k // warps_k)
        return may_hold(planner.device, intrinsic.instruction, needed, *others)

    sizes = ("intrinsic", "shape", "frags_m", "frags_n", "tile_k", "warps_k", "consumers")
    needs: dict[tuple[str, ...], tuple[str, Any]] = {
        ("intrinsic",): ("the instruction takes no fragment that threads make", _holders(space).__contains__),
        ("shape",): ("a stream feeds 16 of k at once", lambda shape: shape.endswith(f"x{INSTRUCTION_DEPTH}")),
        ("mapping",): ("a stream runs along all of k", lambda name: summed <= set(planner.mappings[name].k)),
        ("tile_k",): ("a warp takes whole chunks of a stream", lambda size: size % unit == 0),
        ("tile_k", "warps_k"): (
            "a warp takes whole chunks of a stream",
            lambda size, warps: size % (unit * warps) == 0,
        ),
        sizes: ("a stream's fragments do not fit the registers", fits),
        (*sizes, "registers"): ("a stream's fragments do not fit the registers", fits),
    }
    # Every frozen kernel then takes the same prepared weights, and none a copy that is four times as large.
    only_streams: dict[tuple[str, ...], tuple[str, Any]] = {
        (name,): ("frozen weights come as a stream", partial(operator.eq, value))
        for name, value in {"swap": swap, "patch": 1, "merge": 1, f"inline_{'ab'[swap]}": 1}.items()
    }
    is_possible = all(
        any(map(allows, space.choices(names[0])))
        for names, (_, allows) in (needs | only_streams).items()
        if len(names) == 1
    )
    if stream.is_reordered and is_possible:
        needs |= only_streams
        for names, (reason, allows) in needs.items():
            space.rule(reason, names, allows)
        return
    for names, (reason, allows) in needs.items():
        space.rule(
            reason,
            ("swap", "patch", *names),
            lambda swapped, patch, *values, allows=allows: not patch or swapped != swap or allows(*values),
        )


def _holders(space: SpaceBuilder) -> set[str]:
    return {found.dag.name for found in space.planner.intrinsics.values() if found.multiply.held_layout}


def _depth(plan: Plan) -> int:
    """A warp has so much of each step's k."""
    return plan.depth.size // plan.schedule.warps_k


def _batch(instruction: Instruction, sums: int, depth: int) -> int:
    """An awaited instruction is issued so many times between two waits, since a short one cannot hide a wait."""
    if instruction.completion is not Completion.AWAITED:
        return 1
    most = min(_MOST_BATCH, _BATCH_SUMS // sums, depth // INSTRUCTION_DEPTH // 2)
    return 1 << max(most, 1).bit_length() - 1


def _registers(stream: Stream, instruction: Instruction, sums: int, depth: int) -> int:
    """A thread needs so many for each fragment, as one batch's are made while the batch before still runs."""
    batch = _batch(instruction, sums, depth)
    stored = 2 * -(-batch * INSTRUCTION_DEPTH // stream.chunk_elements) * (4 if stream.picks else 1)
    steady = 4 * stream.steady_loads * depth // steady_depth(stream, depth)
    return stored + steady + 2 * batch * FRAGMENT_REGISTERS * (instruction.completion is Completion.AWAITED)


class _Work(NamedTuple):
    reads: float = 0  # A warp reads so often for each of its pairs.
    instructions: float = 0


@analyses
def _work(operand: OperandPlan) -> _Work:
    if not (stream := operand.stream):
        return _Work()
    chunk_pairs = stream.chunk_elements // 8
    step_elements = operand.depth.size * 8 // stream.field.bits
    steady = stream.steady_loads * 8 / steady_depth(stream, step_elements)
    reads = 1 / chunk_pairs / (1 if stream.picks else 4)
    return _Work(reads + steady, Widening(stream).instructions() + reads + steady * _STEADY_INSTRUCTIONS)


class _StreamedSums(Accumulators):
    """Warps that split k take a stretch of each step, so that they read whole chunks."""

    def __init__(self, block: Block, work: WorkItem) -> None:
        super().__init__(block, work)
        plan = block.plan
        self._depth = _depth(plan)
        rows = [
            self.row + self.warp_row + at * plan.intrinsic.shape[0] for at in range(plan.schedule.frags_m)
        ]
        self._reader = StreamReader(block, work, rows, self.slice * self._depth)

    def anticipate(self, step: Index) -> None:
        self._reader.anticipate(step)

    def multiply(self, work: WorkItem, stage: Index, step: Index, pending_batches: int = 0) -> None:
        plan, builder, reader, multiply = self._block.plan, self._block.builder, self._reader, self._multiply
        count, batch_depth = plan.schedule.frags_m * FRAGMENT_REGISTERS, plan.stream_batch * INSTRUCTION_DEPTH
        if batch_depth >= self._depth:  # The next step would overwrite the fragments that this batch reads.
            pending_batches = 0
        view = self._view("b", stage, step)
        reader.begin(self._view("a", stage, step))
        reader.load(0, batch_depth)
        for first in range(0, self._depth, batch_depth):
            ks = range(first, min(first + batch_depth, self._depth), INSTRUCTION_DEPTH)
            fragments = [builder.registers("fragment_a", count, "uint32") for _ in ks]
            for a, k in zip(fragments, ks, strict=True):
                reader.emit(a, k)
            reader.load(ks.stop, batch_depth)
            others = [self._fragments(1, view, self.slice * self._depth + k) for k in ks]
            for a in fragments:
                multiply.settle(builder, a, count)
            multiply.begin(builder)
            for a, b in zip(fragments, others, strict=True):
                with self._products(a, FRAGMENT_REGISTERS, b) as arguments:
                    multiply.emit_from_registers(builder, *arguments, plan.b.tile.transposed)
            multiply.end(builder, pending_batches if ks.stop == self._depth else 1)
