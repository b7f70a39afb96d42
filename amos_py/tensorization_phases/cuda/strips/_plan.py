"""All that follows from a schedule of strips. It is plain data, and builds no IR."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import WARP_THREADS, blocks_per_sm
from ...mapping._applier import require
from ..parts._launch import OrdinaryLaunch
from ._estimate import estimate
from ._strip import Strip, lane_axis

if TYPE_CHECKING:
    from ....hw_abstraction import Device
    from ....ir import Lowered, Program
    from ...mapping._applier import VirtualMapping
    from .._estimate import Estimate

WORD_BYTES = 4  # A widened element takes so many.
_MOST_FILTER_TURNS = 64
_PRODUCTS_PER_EMULATED_STEP = 4


class StripPlan:
    """A block has some neighbouring lanes, whose filters it keeps in shared memory, and some neighbouring strips."""

    team_blocks = team_tiles = 1
    launch = OrdinaryLaunch()

    def __init__(self, device: Device, schedule: Any, mapping: VirtualMapping, strip: Strip) -> None:
        self.device, self.schedule, self.mapping, self.strip = device, schedule, mapping, strip
        self.intrinsic, self.contraction = strip.intrinsic, strip.stencil.contraction
        self.operator = self.contraction.operator
        self.threads: int = schedule.strip_warps * WARP_THREADS
        self.lane_threads: int = schedule.lane_threads
        self.groups = lane_axis(strip.stencil, self.lane_threads * strip.lanes)
        group_threads = strip.axis.tiles * self.lane_threads
        require(self.threads < 2 * group_threads or schedule.strip_warps == 1, "half of the block is idle")
        self.blocks = self.tiles = self.groups.tiles * -(-group_threads // self.threads)
        require(self.blocks < 1 << 31, "the grid is too large")
        self.steps = strip.products // _PRODUCTS_PER_EMULATED_STEP

        # A thread that keeps its tap from turn to turn has little to compute for each address.
        self.turn_taps = min(strip.weights, self.threads)
        self.turn_lanes = min(self.threads // self.turn_taps, self.groups.size)
        self.filter_turns = -(-strip.weights // self.turn_taps) * -(-self.groups.size // self.turn_lanes)
        require(self.filter_turns <= _MOST_FILTER_TURNS, "too few threads load the filters")
        # The padding spreads a lane's taps over the banks, and keeps each vector aligned.
        self.tap_pitch_bytes = (self.groups.size + min(strip.lanes, 4)) * WORD_BYTES
        self.filter_bytes = strip.weights * self.tap_pitch_bytes
        self.shared_bytes = self.filter_bytes + self.threads * WORD_BYTES
        self.registers = strip.registers
        self.blocks_per_sm = blocks_per_sm(device, self.threads, self.shared_bytes, self.registers)
        require(self.blocks_per_sm, "the block needs more shared memory or registers than an SM has")
        self.resident_blocks = min(self.blocks_per_sm, -(-self.blocks // device.sm_count))

    def launched(self, launch: OrdinaryLaunch) -> StripPlan:
        """The same kernel, which follows the one before it in that way."""
        plan = copy.copy(self)
        plan.launch = launch
        return plan

    def lower(self) -> Lowered:
        from ._kernel import lower

        return lower(self)

    def build(self) -> Program:
        from .._program import generate

        return generate(self)

    def estimate(self, registers: int | None = None) -> Estimate:
        return estimate(self, registers)

    def parts(self) -> dict[str, str]:
        """How each job is done, in a word."""
        parts = {"strip": self.strip.walk.name.lower()}
        if self.strip.stencil.sums_channels:
            parts["filter"] = "held" if self.strip.holds_filter else "reread"
        return parts

    def describe_mapping(self) -> str:
        return (
            f"{self.mapping.name} on {self.intrinsic.name}\n"
            f"lanes of a block: {self.groups.describe()}\nstrips: {self.strip.axis.describe()}"
        )

    def describe(self) -> str:
        strip = self.strip
        lines = [
            f"outputs of a thread: {strip.rows} x {strip.columns}, of {self.intrinsic.name}",
            f"grid: {self.blocks} blocks of {self.threads} threads, {self.lane_threads} of them along the lanes",
            f"main loop: steps {strip.steps}, loads in a step {strip.step_loads}, steps ahead {strip.ahead}",
            f"shared memory: {self.shared_bytes} bytes",
        ]
        return "\n".join(lines + [f"{job}: {part}" for job, part in self.parts().items()])
