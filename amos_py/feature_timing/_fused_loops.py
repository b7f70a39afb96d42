"""The loop tree of a fused kernel. Its leaves stand where a kernel of one product has the like of them."""

from ..tensorization_phases import FusedPlan
from ._loop_paths import BLOCK, BULK, MIXED, REDUCE, SERIAL, SPATIAL, TENSORIZED, THREAD, UNROLLED, WARP, Path


def fused_loop_paths(plan: FusedPlan) -> list[Path]:
    schedule, demand, (m, n, k) = plan.schedule, plan.demand(), plan.intrinsic.shape
    grid: Path = [(BLOCK, MIXED, plan.blocks, 1, 1, 0, 0), (SERIAL, SPATIAL, plan.rounds, 1, 1, 0, 0)]
    main: Path = [*grid, (SERIAL, REDUCE, round(demand.steps), 0, 1, int(demand.chains), 0)]
    unit: Path = [
        (WARP, SPATIAL, schedule.units, 0, 2, 0, 0),
        (UNROLLED, SPATIAL, schedule.frags_m, 0, 3, 0, 0),
    ]
    loads = [
        [
            *main,
            (SERIAL, MIXED, ring.copy.tile.lines, 0, 2, ring.stages, 0),
            (BULK if schedule.producers else THREAD, MIXED, ring.copy.tile.line_elements, 0, 3, 0, 0),
        ]
        for ring in plan.rings[-2:]
    ]
    product: Path = [
        (UNROLLED, REDUCE, int(demand.tile_k) // k, 0, 3, 0, 0),
        (UNROLLED, SPATIAL, schedule.frags_n, 0, 3, 0, 0),
        *((TENSORIZED, kind, side, 0, 4, 0, 0) for kind, side in ((SPATIAL, m), (SPATIAL, n), (REDUCE, k))),
    ]
    store: Path = [(BULK if plan.staging else UNROLLED, SPATIAL, plan.columns.size, 0, 4, 0, 0)]
    return [*loads, main + unit + product, grid + unit + store, [], []]
