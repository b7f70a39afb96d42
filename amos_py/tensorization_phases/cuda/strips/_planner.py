"""The knobs of a kernel of strips, and what they must satisfy."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from ....hw_abstraction import WARP_THREADS, Device, Intrinsic
from ....space import CDParamGenerator, Config, FlipFlopParamGenerator, ParamGenerator, Space
from ..._caches import Caches
from ...mapping._access import is_vector
from ...mapping._applier import VirtualMapping
from ...mapping._stencil import Stencil
from .._constraints import Constraints
from .._schedule import schedule_type
from ._plan import StripPlan
from ._strip import Strip, Walk, lane_axis

_STRIP_SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16)
_SLIDING_ROWS = (20, 24, 28, 32)  # The code of a strip that slides does not grow with its rows.
_MOST_LANE_THREADS = 64
_ROWS_AHEAD = (1, 2, 3, 4, 5, 6, 8, 10)


def _may_hold(rolled: int, rows: int, hold: int) -> bool:
    """A single row reads each tap once anyway, and a rolled strip chooses its taps as it runs."""
    return not hold or (rows > 1 and rolled != Walk.ROLLED)


class StripPlanner:
    def __init__(
        self, stencil: Stencil, device: Device, intrinsics: Sequence[Intrinsic], mapping: VirtualMapping
    ) -> None:
        self._stencil = stencil
        self._device = device
        self._mapping = mapping
        self._intrinsics = {(found.dag.name, found.shape_name): found for found in intrinsics}
        self._lanes = {found.shape_name: found.shape[1] for found in intrinsics}
        self.caches = Caches()
        self._strip = self.caches(self._make_strip)
        self.plan = self.caches(self._plan)
        self.knobs = self._knobs()
        self._strip_knobs: tuple[str, ...] = (
            "intrinsic",
            "shape",
            "strip_rows",
            "strip_columns",
            "rolled",
            "rows_ahead",
        )
        self._strip_knobs += ("hold_filter",) * stencil.sums_channels
        self._schedule = schedule_type(tuple(knob.name for knob in self.knobs))._make

    def _knobs(self) -> list[ParamGenerator]:
        rows, columns = (window.position.extent for window in self._stencil.windows[-2:])
        lanes, sums_channels = self._stencil.lanes, self._stencil.sums_channels
        heights = _STRIP_SIDES + _SLIDING_ROWS * sums_channels
        lane_threads = [
            count
            for count in range(1, _MOST_LANE_THREADS + 1)
            if lanes % count == 0 or (count.bit_count() == 1 and count < 2 * lanes)
        ]
        return [
            ParamGenerator("intrinsic", (name for name, _ in self._intrinsics)),
            CDParamGenerator("shape", self._lanes, has_default=False),
            ParamGenerator("mapping", (self._mapping.name,)),
            CDParamGenerator("strip_rows", (side for side in heights if side <= rows), False),
            CDParamGenerator("strip_columns", (side for side in _STRIP_SIDES if side <= columns), False),
            ParamGenerator("rolled", map(int, Walk)) if sums_channels else FlipFlopParamGenerator("rolled"),
            CDParamGenerator("rows_ahead", _ROWS_AHEAD, has_default=False),
            CDParamGenerator("lane_threads", lane_threads, has_default=False),
            CDParamGenerator("strip_warps", (1, 2, 3, 4, 6, 7, 8), has_default=False),
            *[FlipFlopParamGenerator("hold_filter")] * sums_channels,
        ]

    def space(self, knobs: Sequence[ParamGenerator]) -> Space:
        """`knobs` are the planner's own, with all their choices or with fewer."""
        space, stencil = Constraints(knobs), self._stencil

        def is_one_load(shape: str) -> bool:
            lanes = self._lanes[shape]
            return lanes == 1 or is_vector(stencil.image, lane_axis(stencil, lanes), lanes)

        def is_in_use(shape: str, threads: int) -> bool:
            return threads * self._lanes[shape] < 2 * stencil.lanes

        space.one_of("the DAG has no such shape", ("intrinsic", "shape"), self._intrinsics)
        if stencil.sums_channels:
            space.rule("this strip holds no filter", ("rolled", "strip_rows", "hold_filter"), _may_hold)
        else:
            space.rule("the lanes are no aligned vector in memory", ("shape",), is_one_load)
        space.rule("half of the lanes are padding", ("shape", "lane_threads"), is_in_use)
        space.rule(
            "a strip's rows cannot be loaded so, or it needs too many registers or too much code",
            self._strip_knobs,
            self._strip,
            is_limit=True,
        )
        space.rule(
            "a block has fewer threads than lie along the lanes",
            ("lane_threads", "strip_warps"),
            lambda threads, warps: threads <= warps * WARP_THREADS,
        )
        space.rule(
            "the block does not fit an SM, or has idle parts",
            [knob.name for knob in knobs],
            lambda *values: self.plan(values),
            is_limit=True,
        )
        return space.finish()

    def forget(self) -> None:
        self.caches.clear()

    def _make_strip(
        self, name: str, shape: str, rows: int, columns: int, rolled: int, ahead: int, hold: int = 1
    ) -> Strip:
        """A depthwise filter is small, so it has no knob `hold_filter`, and is held wherever that helps."""
        holds = bool(hold) and _may_hold(rolled, rows, hold)
        return Strip(self._stencil, self._intrinsics[name, shape], rows, columns, Walk(rolled), ahead, holds)

    def _plan(self, config: Config) -> StripPlan:
        s = self._schedule(config)
        strip = self._strip(*attrgetter(*self._strip_knobs)(s))
        return StripPlan(self._device, s, self._mapping, strip)
