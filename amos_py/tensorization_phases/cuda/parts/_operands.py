"""The operands' way into shared memory: their layout there, and what loading them costs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from ....hw_abstraction import (
    SWIZZLE_WIDTHS_BYTES,
    WARP_THREADS,
    Instruction,
    Operand,
    SharedLayout,
)
from ....ir import Condition, Index
from ....space import CDParamGenerator, ParamGenerator
from ..._caches import analyses
from ...mapping._access import Access
from .._block import WorkItem
from .._columns import each, least, most, where
from .._constraints import SpaceBuilder, require
from .._operand_plan import (
    SWIZZLED,
    VECTOR_BYTES,
    OperandPlan,
    plan_operand,
    plan_patched_operand,
    plan_streamed_operand,
)
from ..streams._stream import stream_of
from ._part import Part

if TYPE_CHECKING:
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
    "patch",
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
        rows_of_a = (1 - schedule.patch) * tile_m * schedule.warps_n  # A patch counts its own reads.
        rows_read = where(
            tally.speed.reads_shared,
            rows_of_a + tile_n * schedule.warps_m * schedule.frags_m,
            rows_of_a * a.bank_conflicts + tile_n * schedule.warps_m * b.bank_conflicts,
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
            f"loader_{name}": f"cp.async-{operand.vector_bytes}"
            if operand.uses_cp_async and not operand.patches
            else operand.loader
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
        schedule.patch,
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
    patch: int,
    producers: int,
) -> tuple[OperandPlan, OperandPlan]:
    def planned(at: int, operand: Operand) -> OperandPlan:
        contraction, side = tiled.state.contraction, "ab"[at ^ tiled.swap]
        pad_bytes = None if row_pad == SWIZZLED else row_pad * operand.bits // 8
        loading = (producers > 0, has_cp_async, pad_bytes, vector_bytes, sharers[at])
        if patch and not at and (stream := stream_of(contraction, side)):
            return plan_streamed_operand(stream, side, tiled.rows, tiled.depth, *loading)
        if patch and not at:
            require(sharers[at] == 1, "only TMA can multicast")
            axes = (tiled.rows, tiled.depth, tiled.state.axes["batch"])
            return plan_patched_operand(contraction, side, axes, operand, vector_bytes)
        return plan_operand(
            contraction,
            side,
            tiled.columns if at else tiled.rows,
            tiled.depth,
            operand,
            unit_n if at else unit_m,
            not (inline_b if at ^ tiled.swap else inline_a),
            *loading,
        )

    a, b = (planned(at, operand) for at, operand in enumerate(instruction.inputs))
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
        self.pitch_bytes = where(loader == "patch", max(SWIZZLE_WIDTHS_BYTES), tile.pitch_bytes)
        padded = each(partial(_padded_conflicts, bits), self.pitch_bytes)
        swizzled = where(tile.swizzle_bytes < max(SWIZZLE_WIDTHS_BYTES), 2, 1) if bits == 64 else 1
        self.bank_conflicts = where(tile.swizzle_bytes, swizzled, padded)
