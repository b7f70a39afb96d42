"""`loop-tree`: NLTSP's features, read from the plan with no lowering."""

from collections.abc import Sequence

import numpy as np

from ..core import stage
from ..space import Config
from ..tensorization_phases import (
    ApartPlan,
    Axis,
    FusedPlan,
    OperandPlan,
    Plan,
    StripPlan,
    X86Plan,
    store_pieces,
)
from ._extractor import FeatureExtractor
from ._fused_loops import fused_loop_paths
from ._host_loops import host_loop_paths
from ._loop_paths import (
    BLOCK,
    BULK,
    LOOP_WIDTH,
    MAX_LOOPS,
    MIXED,
    REDUCE,
    SERIAL,
    SPATIAL,
    TENSORIZED,
    THREAD,
    UNROLLED,
    VECTOR,
    WARP,
    Path,
    pack_paths,
)
from ._planning import staged_plans
from ._strip_loops import strip_loop_paths

_LEAVES = 6  # two loads, the multiplication, the store and two packing passes; a path's place says which


class LoopTreeExtractor(FeatureExtractor):
    sequence_shape = (MAX_LOOPS, LOOP_WIDTH)

    def extract(self, configs: Sequence[Config]) -> np.ndarray:
        plans = staged_plans(self.generator, configs)
        with stage("walk the tree"):
            trees = [loop_paths(plan) for plan in plans]
        with stage("packing"):
            table = pack_paths(trees, _LEAVES)
            del trees
            return table


def loop_paths(plan: Plan | StripPlan | X86Plan | FusedPlan | ApartPlan) -> list[Path]:
    if isinstance(plan, ApartPlan):
        return loop_paths(plan.tuned)
    if isinstance(plan, FusedPlan):
        return fused_loop_paths(plan)
    if isinstance(plan, X86Plan):
        return host_loop_paths(plan)
    if isinstance(plan, StripPlan):
        return strip_loop_paths(plan)
    schedule = plan.schedule
    work = plan.tiles * plan.blocks_per_tile
    grid: Path = [
        (BLOCK, MIXED if plan.blocks_per_tile > 1 else SPATIAL, plan.blocks, 1, 1, 0, 0),
        (SERIAL, SPATIAL, -(-work // plan.blocks), 1, 1, 0, 0),
    ]
    main: Path = [*grid, (SERIAL, REDUCE, plan.steps, _is_fused(plan.depth), 1, schedule.unroll, 0)]
    return [
        *(main + _load(plan, operand) for operand in plan.operands),
        main + _multiply(plan),
        grid + _store(plan),
        *(_pack(operand) for operand in plan.operands),
    ]


def _is_fused(axis: Axis) -> int:
    return len(axis.loops) > 1


def _load(plan: Plan, operand: OperandPlan) -> Path:
    tile = operand.tile
    if operand.box:
        return [
            (BULK, kind, span.box, len(span.loops) > 1, 2, 0, 0)
            for kind, axis in ((SPATIAL, operand.rows), (REDUCE, operand.depth))
            for span in axis.boxed
        ]
    offset_bytes = 0 if tile.swizzle_bytes else tile.pitch_bytes - tile.line_bytes
    inner = UNROLLED if operand.loader == "gather" else VECTOR
    return [
        (UNROLLED, MIXED, -(-operand.vectors // plan.loader_threads), 1, 2, 0, offset_bytes),
        (THREAD, MIXED, plan.loader_threads, 1, 3, 0, offset_bytes),
        (inner, SPATIAL if tile.transposed else REDUCE, operand.vector_bytes * 8 // tile.bits, 0, 4, 0, 0),
    ]


def _multiply(plan: Plan) -> Path:
    schedule = plan.schedule
    m, n, k = plan.intrinsic.shape
    rows, columns, depth = _is_fused(plan.rows), _is_fused(plan.columns), _is_fused(plan.depth)
    return [
        (WARP, SPATIAL, schedule.warps_m, rows, 2, 0, 0),
        (WARP, SPATIAL, schedule.warps_n, columns, 2, 0, 0),
        (WARP, REDUCE, schedule.warps_k, depth, 2, 0, 0),
        (UNROLLED, REDUCE, plan.depth.size // k // schedule.warps_k, depth, 3, 0, 0),
        (UNROLLED, SPATIAL, schedule.frags_m, rows, 3, 0, 0),
        (UNROLLED, SPATIAL, schedule.frags_n, columns, 3, 0, 0),
        (TENSORIZED, SPATIAL, m, rows, 4, 0, 0),
        (TENSORIZED, SPATIAL, n, columns, 4, 0, 0),
        (TENSORIZED, REDUCE, k, depth, 4, 0, 0),
    ]


def _store(plan: Plan) -> Path:
    store = plan.store
    outputs = plan.rows.size * plan.columns.size
    if store.mode == "tma":
        return [
            (WARP, SPATIAL, plan.units, 1, 2, 0, 0),
            (UNROLLED, SPATIAL, store_pieces(plan), 1, 3, 0, 0),
            (BULK, SPATIAL, outputs // plan.units // store_pieces(plan), 1, 4, 0, 0),
        ]
    turns = -(-outputs // (plan.consumer_threads * store.vector))
    return [
        (UNROLLED if store.mode == "direct" else SERIAL, SPATIAL, turns, 1, 2, 0, 0),
        (THREAD, SPATIAL, plan.consumer_threads, 1, 3, 0, 0),
        (SERIAL, REDUCE, plan.blocks_per_tile * plan.schedule.warps_k, 1, 0, 0, 0),
        (VECTOR, SPATIAL, store.vector, 0, 4, 0, 0),
    ]


def _pack(operand: OperandPlan) -> Path:
    return [(THREAD, MIXED, operand.pack.tensor.size, 1, 0, 0, 0)] if operand.pack else []
