"""All that follows from a schedule of strips. It is plain data, and builds no IR."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import MAX_ACCESS_BYTES, MAX_THREAD_REGISTERS, WARP_THREADS, blocks_per_sm
from ...mapping._access import access_of, is_vector
from ...mapping._applier import require
from ...mapping._axis import Axis, Span, axis_of
from ..parts._launch import OrdinaryLaunch
from ._estimate import estimate

if TYPE_CHECKING:
    from ....hw_abstraction import Device, Intrinsic
    from ....ir import Lowered, Program
    from ...mapping._applier import VirtualMapping
    from ...mapping._stencil import Stencil
    from .._estimate import Estimate

WORD_BYTES = 4  # A widened element takes so many.
_BASE_REGISTERS = 26  # addresses, and the epilogue's temporaries
_MOST_UNROLLED_PRODUCTS = 4096  # Longer code outgrows the instruction cache, and compiles slowly.
_MOST_UNROLLED_LOADS = 256
_MOST_FILTER_TURNS = 64
_PRODUCTS_PER_EMULATED_STEP = 4


def lane_axis(stencil: Stencil, lanes: int) -> Axis:
    """The loops that choose a filter, in tiles of so many lanes."""
    return axis_of((*(Span((loop,)) for loop in stencil.filter_loops), Span((stencil.lane,), lanes)))


class Strip:
    """One thread's outputs: rows by columns of them in each of its lanes.

    In each step the thread widens one row of the image, and adds it to all the rows of outputs that read it.
    """

    def __init__(
        self, stencil: Stencil, intrinsic: Intrinsic, rows: int, columns: int, is_rolled: bool, ahead: int
    ) -> None:
        self.stencil, self.intrinsic, self.lanes = stencil, intrinsic, intrinsic.shape[1]
        self.rows, self.columns, self.is_rolled, self.ahead = rows, columns, is_rolled, ahead
        *self.planes, self.down, self.across = stencil.windows
        self.taps = math.prod(window.tap.extent for window in stencil.windows)
        require(self.taps <= _MOST_UNROLLED_PRODUCTS, "the filter is too large")
        self.read_rows, self.read_columns = self.down.reach(rows), self.across.reach(columns)
        self.steps = math.prod(window.tap.extent for window in self.planes) * len(self.read_rows)
        self.load_bits = self.lanes * stencil.image.tensor.bits
        self.load_words = -(-self.load_bits // 32)
        self.products = rows * columns * self.taps  # each lane has so many
        require(ahead + is_rolled <= self.steps, "the strip has too few rows to load so many ahead")

        # The code stores a row of outputs as soon as it is whole, and loads a tap only once, unless it is rolled.
        overlap = min(rows, -(-self.down.span // self.down.stride))
        self.open_rows = rows if is_rolled or self.planes else overlap
        held_taps = self.across.tap.extent * (self.down.tap.extent if rows > 1 and not is_rolled else 1)
        held_columns = min(len(self.read_columns), self.across.span + 1)
        self.registers = (
            _BASE_REGISTERS
            + self.lanes * (self.open_rows * columns + held_taps + held_columns)
            + ahead * len(self.read_columns) * self.load_words
        )
        require(self.registers <= MAX_THREAD_REGISTERS, "a thread needs too many registers")

        self.unrolled_steps = ahead if is_rolled else self.steps
        unrolled = ahead * rows * columns * self.across.tap.extent if is_rolled else self.products
        require(unrolled * self.lanes <= _MOST_UNROLLED_PRODUCTS, "the code is too long")
        require(self.unrolled_steps * len(self.read_columns) <= _MOST_UNROLLED_LOADS, "the code is too long")
        self.row_spacing = math.gcd(*self.read_rows) or 1
        is_even = self.read_rows[-1] == (len(self.read_rows) - 1) * self.row_spacing
        require(is_even or not is_rolled, "a loop needs rows that lie evenly apart")

        boxes = {self.down.position: rows, self.across.position: columns}
        self.axis = axis_of(tuple(Span((loop,), boxes.get(loop, 1)) for loop in stencil.image_loops))
        output = access_of(stencil.contraction.output, stencil.contraction.extents)
        assert output is not None
        self.output = output
        self.store_lanes = min(
            self.lanes, 8 * MAX_ACCESS_BYTES // output.tensor.bits
        )  # these go in one store
        if not is_vector(output, lane_axis(stencil, self.lanes), self.store_lanes):
            self.store_lanes = 1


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
        self.turn_taps = min(strip.taps, self.threads)
        self.turn_lanes = min(self.threads // self.turn_taps, self.groups.size)
        self.filter_turns = -(-strip.taps // self.turn_taps) * -(-self.groups.size // self.turn_lanes)
        require(self.filter_turns <= _MOST_FILTER_TURNS, "too few threads load the filters")
        # The padding spreads a lane's taps over the banks, and keeps each vector aligned.
        self.tap_pitch_bytes = (self.groups.size + min(strip.lanes, 4)) * WORD_BYTES
        self.filter_bytes = strip.taps * self.tap_pitch_bytes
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
        return {"strip": "rolled" if self.strip.is_rolled else "unrolled"}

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
            f"main loop: steps {strip.steps}, loads in a step {len(strip.read_columns)}, steps ahead {strip.ahead}",
            f"shared memory: {self.shared_bytes} bytes",
        ]
        return "\n".join(lines + [f"{job}: {part}" for job, part in self.parts().items()])
