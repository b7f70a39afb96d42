"""A plan: all that follows from one schedule. It is plain data, and builds no IR."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ...hw_abstraction import WARP_THREADS, Place
from ._estimate import Estimate, estimate
from .parts import PARTS
from .parts._accumulators import Accumulators
from .parts._launch import DEPENDENT_LAUNCHES, OrdinaryLaunch
from .parts._operands import OperandStream
from .parts._order import TileOrder
from .parts._pipeline import cooperative
from .parts._registers import RegisterShares
from .parts._scales import Scaling
from .parts._tail import WholeTail
from .parts._turns import OneCrew

if TYPE_CHECKING:
    from ...hw_abstraction import Device, Instruction, Intrinsic
    from ...ir import Lowered, Operator, Program
    from ..mapping._applier import VirtualMapping
    from ..mapping._axis import Axis
    from ..mapping._contraction import Contraction
    from ._block import Block
    from ._operand_plan import OperandPlan
    from ._planner import TiledLoops
    from .parts._multicast import Sharing
    from .parts._split import WholeSum
    from .parts._store import StorePlan


class Plan:
    """The parts fill it in, and learn of one another through it. Once the planner returns it, it never changes.

    `a` and `b` are the instruction's operands: `a` gives a tile's rows, and `b` its columns.
    """

    # A unit is the warp, or the warpgroup, that issues one instruction. A crew is the units of one tile.
    consumer_warps: int  # one crew has so many
    threads: int
    loader_threads: int
    a: OperandPlan
    b: OperandPlan
    steps: int  # the main loop takes so many for one work item
    blocks_per_tile: int  # so many share one tile's sum
    split: WholeSum
    sharing: Sharing
    store: StorePlan

    # A part may put something else in the place of these.
    main_loop: Callable[[Block], None] = staticmethod(cooperative)
    accumulators = Accumulators
    scaling = Scaling()
    stream_batch = 1  # So many instructions along k take the fragments of a stream between two waits.
    stream_a = stream_b = OperandStream()
    order = TileOrder()
    launch = OrdinaryLaunch()
    tail = WholeTail()
    turns = OneCrew()
    register_shares = RegisterShares()
    crews = 1
    cluster_blocks = 1
    store_buffers = 0
    store_waits = 0  # a tile waits so often for a buffer that TMA is still reading

    dependent_launches = DEPENDENT_LAUNCHES  # `launched` takes one.

    # These follow from the parts' claims.
    regions: dict[str, range]  # the named regions of shared memory
    shared_bytes: int
    registers: int  # an estimate for one thread
    blocks_per_sm: int  # so many would fit

    # The grid.
    usable_sms: int
    blocks: int
    resident_blocks: int  # the fullest SM holds so many

    def __init__(self, device: Device, schedule: Any, intrinsic: Intrinsic, tiled: TiledLoops) -> None:
        self.device = device
        self.schedule = schedule
        self.intrinsic = intrinsic
        self.tiled = tiled
        self.tiles = tiled.tiles

    @property
    def instruction(self) -> Instruction:
        return self.intrinsic.instruction

    @property
    def mapping(self) -> VirtualMapping:
        return self.tiled.mapping

    @property
    def contraction(self) -> Contraction:
        return self.tiled.state.contraction

    @property
    def operator(self) -> Operator:
        return self.contraction.operator

    @property
    def operands(self) -> tuple[OperandPlan, OperandPlan]:
        return self.a, self.b

    @property
    def batch(self) -> Axis:
        return self.tiled.state.axes["batch"]

    @property
    def rows(self) -> Axis:
        return self.tiled.rows

    @property
    def columns(self) -> Axis:
        return self.tiled.columns

    @property
    def depth(self) -> Axis:
        return self.tiled.depth

    @property
    def units(self) -> int:
        return self.consumer_warps // self.instruction.warps

    @property
    def consumer_threads(self) -> int:
        return self.consumer_warps * WARP_THREADS

    @property
    def first_producer_warp(self) -> int:
        return self.crews * self.consumer_warps

    @property
    def reads_through_registers(self) -> bool:
        """Whether the consumers' own loads read the stages."""
        return self.instruction.has_input_in(Place.REGISTERS) or self.a.is_raw

    @property
    def accumulator_registers(self) -> int:
        return self.schedule.frags_m * self.schedule.frags_n * self.intrinsic.accumulator_registers

    @property
    def team_tiles(self) -> int:
        """A team is the blocks that depend on one another. It computes so many tiles at a time."""
        return self.sharing.blocks * self.tail.splits

    @property
    def team_blocks(self) -> int:
        return self.team_tiles * self.blocks_per_tile

    def launched(self, launch: OrdinaryLaunch) -> Plan:
        """The same kernel, which follows the one before it in that way."""
        plan = copy.copy(self)
        plan.launch = launch
        return plan

    def lower(self) -> Lowered:
        from ._program import lower

        return lower(self)

    def build(self) -> Program:
        from ._program import generate

        return generate(self)

    def estimate(self, registers: int | None = None) -> Estimate:
        return estimate(self, registers)

    def parts(self) -> dict[str, str]:
        """How each job is done, in a word."""
        return {job: way for part in PARTS for job, way in part.summary(self).items()}

    def describe_mapping(self) -> str:
        first, second = "ji" if self.tiled.swap else "ij"
        sides = f"{first} on the instruction's m, {second} on its n"
        return f"{self.mapping.name} on {self.intrinsic.name}; {sides}\n{self.tiled.state.describe()}"

    def describe(self) -> str:
        schedule = self.schedule
        lines = [
            f"tile: {self.rows.size} x {self.columns.size} x {self.depth.size}, of {self.intrinsic.name}",
            f"grid: {self.blocks} blocks in clusters of {self.cluster_blocks}, for {self.tiles} tiles",
            f"warps: {self.first_producer_warp} multiplying, {schedule.producers} only loading",
            f"main loop: steps {self.steps}, stages {schedule.stages}, splits of k {self.blocks_per_tile}",
        ]
        for name, operand in zip("ab", self.operands, strict=True):
            tile = operand.tile
            for patch in operand.patches:
                box = " x ".join(map(str, patch.widths))
                lines.append(f"shared {name}: a patch of {patch.load.tensor.name}, {box}")
            if operand.patches:
                continue
            form = (
                f"{tile.swizzle_bytes}-byte swizzle"
                if tile.swizzle_bytes
                else f"{tile.pitch_bytes} bytes apart"
            )
            unit = " stored bytes" if operand.stream else ""
            lines.append(f"shared {name}: {tile.lines} lines of {tile.line_elements}{unit}, {form}")
        lines.append(f"shared memory: {self.shared_bytes} bytes")
        return "\n".join(lines + [f"{job}: {part}" for job, part in self.parts().items()])
