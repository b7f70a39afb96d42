"""From knob values to a plan: the loops are cut into tiles, and then each part adds its share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...core import TYPES
from ...hw_abstraction import ATOM_LINES, Device, Intrinsic, blocks_per_sm
from ...ir import Operator
from ...space import Config, ParamGenerator, Space
from .._caches import Caches
from ..mapping._applier import MappingApplier, MappingState, VirtualMapping
from ..mapping._axis import Axis
from ..mapping._contraction import contraction_of, merge_factors
from ..mapping._phases import has_phases
from ._constraints import SpaceBuilder, require
from ._plan import Plan
from ._resources import Resources
from ._schedule import knobs_after, schedule_type
from .parts import PARTS, hooks

_PLAN, _CLAIM, _FIT = hooks("plan"), hooks("claim"), hooks("fit")


@dataclass(eq=False, slots=True)
class TiledLoops:
    """The operator's loops, cut into a block's tiles. Rows and columns are the instruction's."""

    mapping: VirtualMapping
    state: MappingState
    rows: Axis
    columns: Axis
    depth: Axis
    tiles: int  # the output has so many
    swap: int
    halo: int


class CUDAKernelParamGenerator:
    """Every knob of a kernel, with the choices that an operator and a device leave it."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def knobs(self) -> list[ParamGenerator]:
        return [knob for part in PARTS for knob in part.knobs(self._planner)]


class Planner:
    """What the schedules of one operator on one device have to choose from."""

    def __init__(
        self,
        operator: Operator,
        device: Device,
        intrinsics: Sequence[Intrinsic],
        mappings: Sequence[VirtualMapping],
        pairs: Sequence[tuple[str, ...]],
        version: int,
    ) -> None:
        """`pairs` are the (DAG, shape, mapping) that may go together. The space is that generator `version`'s."""
        self.version = version
        self.lacking = lacking = knobs_after(version)
        self.device = device
        self.intrinsics = {(found.dag.name, found.shape_name): found for found in intrinsics}
        self.instructions = {found.dag.name: found.instruction for found in intrinsics}
        self.mappings = {mapping.name: mapping for mapping in mappings}
        self.pairs = pairs
        self.bits = TYPES[operator.dtype].bits
        contraction = self.contraction = contraction_of(operator)
        self.merges = merge_factors(contraction)
        self.phases = (1, 0) if has_phases(contraction) else (0,)
        self._appliers = {
            (merge, phases): MappingApplier(operator, merge, bool(phases), ATOM_LINES)
            for merge in self.merges
            for phases in self.phases
        }
        self.caches = Caches()
        self.tiled = self.caches(self._tiled)
        self.fused_extent = self.caches(self._fused_extent)
        self.plan = self.caches(self._plan)
        self.knobs = [knob for knob in CUDAKernelParamGenerator(self).knobs() if knob.name not in lacking]
        self._schedule_type = schedule_type((*(knob.name for knob in self.knobs), *lacking))

    def schedule(self, config: Config) -> Any:
        return self._schedule_type(*config, *self.lacking.values())

    def space(self, knobs: Sequence[ParamGenerator]) -> Space:
        """`knobs` are the planner's own, with all their choices or with fewer."""
        builder = SpaceBuilder(self, knobs)
        for part in PARTS:
            part.constrain(builder)
        names = [knob.name for knob in knobs]
        builder.rule(
            "the block does not fit an SM, or has idle parts",
            names,
            lambda *values: self.plan(values),
            is_limit=True,
        )
        return builder.finish()

    def forget(self) -> None:
        self.caches.clear()
        for applier in self._appliers.values():
            applier.forget()

    def tiled_by(self, schedule: Any) -> TiledLoops:
        m, n, _ = self.intrinsics[schedule.intrinsic, schedule.shape].shape
        return self.tiled(
            schedule.merge,
            schedule.phases,
            schedule.mapping,
            schedule.swap,
            m * schedule.frags_m * schedule.warps_m,
            n * schedule.frags_n * schedule.warps_n,
            schedule.tile_k,
            schedule.halo,
            schedule.box,
        )

    def _fused_extent(self, merge: int, phases: int, mapping: str, axis: str) -> int:
        return self._appliers[merge, phases].apply(self.mappings[mapping]).axes[axis].spans[-1].extent

    def _tiled(
        self, merge: int, phases: int, mapping: str, swap: int, m: int, n: int, k: int, halo: int, box: int
    ) -> TiledLoops:
        virtual = self.mappings[mapping]
        state = self._appliers[merge, phases].apply(
            virtual, (n, m, k) if swap else (m, n, k), box, bool(halo)
        )
        rows, columns = state.axes["ij"[swap]], state.axes["ji"[swap]]
        tiles = state.axes["batch"].tiles * rows.tiles * columns.tiles
        return TiledLoops(virtual, state, rows, columns, state.axes["k"], tiles, swap, halo)

    def _plan(self, config: Config) -> Plan:
        schedule, device, resources = self.schedule(config), self.device, Resources()
        plan = Plan(
            device, schedule, self.intrinsics[schedule.intrinsic, schedule.shape], self.tiled_by(schedule)
        )
        for add_share in _PLAN:
            add_share(plan)
        for claim in _CLAIM:
            claim(plan, resources)
        require(resources.fits_registers(device, plan.threads), "a thread needs too many registers")
        plan.regions, plan.shared_bytes = resources.regions()
        plan.registers = resources.registers
        plan.blocks_per_sm = blocks_per_sm(device, plan.threads, plan.shared_bytes, plan.registers)
        require(plan.blocks_per_sm, "the block needs more shared memory or registers than an SM has")
        for fit in _FIT:
            fit(plan)
        return plan
