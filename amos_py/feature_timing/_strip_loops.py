"""The loop tree of a kernel of strips. Its leaves stand where a kernel of tiles has the like of them."""

from ..tensorization_phases import StripPlan
from ._loop_paths import BLOCK, MIXED, REDUCE, SERIAL, SPATIAL, TENSORIZED, THREAD, UNROLLED, VECTOR, Path


def strip_loop_paths(plan: StripPlan) -> list[Path]:
    strip = plan.strip
    thread: Path = [
        (BLOCK, SPATIAL, plan.blocks, 1, 1, 0, 0),
        (THREAD, SPATIAL, plan.threads // plan.lane_threads, 1, 2, 0, 0),
        (THREAD, SPATIAL, plan.lane_threads, 0, 2, 0, 0),
    ]
    binding = UNROLLED if strip.unrolled_steps == strip.steps else SERIAL
    # A group's filter is read once for each row of outputs, unless the thread holds it.
    rereads: Path = []
    if strip.stencil.sums_channels and not strip.holds_filter:
        rereads = [(UNROLLED if strip.slide is None else SERIAL, SPATIAL, strip.rows, 0, 3, 0, 0)]
    rows, columns = ((UNROLLED, SPATIAL, side, 0, 3, 0, 0) for side in (strip.rows, strip.columns))
    return [
        [
            *thread,
            (binding, MIXED, strip.steps, 1, 3, strip.ahead, 0),
            (UNROLLED, MIXED, strip.step_loads, 1, 3, 0, 0),
            (VECTOR, SPATIAL, strip.load_elements, 0, 4, 0, 0),
        ],
        [*thread, (UNROLLED, MIXED, plan.filter_turns, 1, 3, 0, 0), *rereads],
        [
            *thread,
            (
                binding,
                REDUCE,
                strip.taps // strip.across.tap.extent,
                len(strip.planes) > 0,
                0,
                strip.ahead,
                0,
            ),
            rows,
            (UNROLLED, REDUCE, strip.across.tap.extent * strip.channels, 0, 0, 0, 0),
            columns,
            (TENSORIZED, SPATIAL, strip.lanes, 0, 4, 0, 0),
        ],
        [*thread, rows, columns, (VECTOR, SPATIAL, strip.store_lanes, 0, 4, 0, 0)],
        [],
        [],
    ]
