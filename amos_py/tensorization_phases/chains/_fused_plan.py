"""What the plans of all fused kernels have: units with whole rows of a tile, rings that feed them, and a store."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from ...hw_abstraction import (
    ATOM_LINES,
    WARP_THREADS,
    Completion,
    Device,
    Intrinsic,
    SharedTile,
    blocks_per_sm,
    register_limit,
    sync,
)
from ...ir import Expr, Operator
from .._expressions import rounds_on_the_way
from ..cuda._tma_box import Piece, TmaBox, tiled_box
from ..cuda.parts._launch import OrdinaryLaunch
from ..mapping._access import Access, is_vector
from ..mapping._applier import VirtualMapping, require
from ..mapping._axis import Axis
from ._estimate import estimate
from ._rings import ELEMENT_BYTES, Ring, flat_axis, panel_width, rounded_up, swizzle_for

if TYPE_CHECKING:
    from ...ir import Lowered, Program
    from ..cuda._demand import Demand
    from ..cuda._estimate import Estimate

WARP_ROWS = 16  # a warp has so many rows of each fragment
_TILE_ALIGNMENT_BYTES = ATOM_LINES * 128
_WARPGROUP_THREADS = 4 * WARP_THREADS
# These hold for a warpgroup that trades them.
_FEWEST_REGISTERS, _MOST_REGISTERS, _REGISTER_STEP = 24, 240, 8
_INSTRUCTION_REGISTERS = 32  # ptxas wants so many beside the sums of one instruction.
_COPY_REGISTERS = 20  # the addresses of a thread that copies
_FRAGMENT_REGISTERS = 32  # the operands of an instruction that reads no shared memory


class FusedPlan(ABC):
    """A subclass sets the attributes below, and then calls `_place` and `_launch`."""

    operator: Operator
    mapping: VirtualMapping
    batch: Axis
    rows: Axis
    columns: Axis  # those of the output
    output: Access
    rings: Sequence[Ring]
    tiles: int
    widest_product: int  # in columns
    steps: int  # The emulator weighs a tile by this.
    cluster_blocks = team_blocks = team_tiles = 1
    launch = OrdinaryLaunch()

    def __init__(self, device: Device, schedule: Any, intrinsic: Intrinsic) -> None:
        self.device, self.schedule, self.intrinsic = device, schedule, intrinsic
        self.is_awaited = intrinsic.instruction.completion is Completion.AWAITED
        self.unit_rows: int = schedule.frags_m * intrinsic.shape[0]
        self.consumer_warps: int = schedule.units * intrinsic.instruction.warps
        self.consumer_threads = self.consumer_warps * WARP_THREADS
        self.staging: SharedTile | None = None  # TMA stores the output from it
        self.store_box: TmaBox | None = None
        self.traded_registers: tuple[int, int] | None = None  # a producer's, and a consumer's

    @property
    def stores_pairs(self) -> bool:
        return is_vector(self.output, self.columns, 2)

    def _converts_singly(self, *exprs: Expr) -> bool:
        """Whether sums are narrowed one by one, in these expressions or on their way out."""
        stores_words = self.schedule.store == "tma" or (self.stores_pairs and self.output.tensor.bits >= 16)
        return not stores_words or rounds_on_the_way(*exprs)

    def _plan_store(self) -> None:
        if self.schedule.store == "tma":
            require(self.output.tensor.bits == 8 * ELEMENT_BYTES, "only outputs of 16 bits are staged")
            require(self.rows.loops, "a single row has no coordinate that keeps the padding out")
            width = panel_width(self.columns.size)
            require(width == self.columns.size or self.columns.tiles == 1, "a tile's columns fill no panels")
            self.staging = SharedTile(
                self.rows.size, width * ELEMENT_BYTES, 8 * ELEMENT_BYTES, False, swizzle_for(width)
            )
            across = Piece(
                flat_axis(self.columns.loops, width), self.staging.swizzle_bytes // ELEMENT_BYTES, True
            )
            self.store_box = tiled_box(self.output, across, Piece(self.rows, WARP_ROWS, True))
            is_whole = self.store_box and self.store_box.tensor_map.sizes[0] % 8 == 0
            require(is_whole, "the output's tile is no box")

    def _place(self, sizes_bytes: Mapping[str, int]) -> None:
        """Lay the rings out in shared memory, and after them regions of these sizes."""
        if self.schedule.producers:
            require(all(ring.copy.suits_tma for ring in self.rings), "an operand's tile is no box")
        barriers = 2 * sum(ring.stages for ring in self.rings) * self.schedule.producers
        wanted = {ring.name: ring.stages * ring.stage_bytes for ring in self.rings} | dict(sizes_bytes)
        self.regions: dict[str, range] = {}
        end = 0
        for name, size_bytes in (wanted | {"barriers": barriers * sync.MBARRIER_BYTES}).items():
            start = rounded_up(end, _TILE_ALIGNMENT_BYTES if size_bytes >= _TILE_ALIGNMENT_BYTES else 256)
            if size_bytes:
                self.regions[name] = range(start, end := start + size_bytes)
        self.shared_bytes = end
        require(end <= self.device.shared_bytes_per_block, "the tiles do not fit shared memory")

    def _launch(self, registers: int, work_items: int) -> None:
        """Choose the grid. A consumer's arithmetic needs so many registers."""
        device, schedule = self.device, self.schedule
        self.registers = registers + _COPY_REGISTERS * (not schedule.producers)
        self.registers += _FRAGMENT_REGISTERS * (not self.is_awaited)
        self.threads: int = self.consumer_threads + schedule.producers * WARP_THREADS
        # Some persistent block must have a second tile.
        useful = (work_items - 1) // device.sm_count + (not schedule.persistent)
        require(useful, "no persistent block would have a second tile")
        most = min(blocks_per_sm(device, self.threads, self.shared_bytes), useful)
        self.resident_blocks = next((count for count in range(most, 0, -1) if self._has_registers(count)), 0)
        require(self.resident_blocks, "a thread needs too many registers")
        slots = device.sm_count // self.cluster_blocks * self.cluster_blocks * self.resident_blocks
        self.blocks = slots if schedule.persistent else work_items
        self.rounds = -(-work_items // self.blocks)
        require(self.blocks < 1 << 31, "the grid is too large")

    def _has_registers(self, resident_blocks: int) -> bool:
        """If an equal share is too little, the producer becomes a warpgroup, which can give its registers away."""
        device, units = self.device, self.schedule.units
        if self.registers <= register_limit(device, self.threads * resident_blocks):
            return True
        threads = self.consumer_threads + _WARPGROUP_THREADS
        if (
            not (self.is_awaited and self.schedule.producers)
            or threads * resident_blocks > device.threads_per_sm
        ):
            return False
        pool = register_limit(device, threads * resident_blocks) * (units + 1)
        taken = min((pool - _FEWEST_REGISTERS) // units // _REGISTER_STEP * _REGISTER_STEP, _MOST_REGISTERS)
        # ptxas fits each instruction into the equal share, whatever the warp has by then.
        if self.registers > taken or self.widest_product // 2 + _INSTRUCTION_REGISTERS > pool // (units + 1):
            return False
        self.threads, self.traded_registers = threads, (pool - taken * units, taken)
        return True

    def launched(self, launch: OrdinaryLaunch) -> Self:
        """The same kernel, which follows the one before it in that way."""
        plan = copy.copy(self)
        plan.launch = launch
        return plan

    @abstractmethod
    def lower(self) -> Lowered: ...

    @abstractmethod
    def demand(self) -> Demand: ...

    def build(self) -> Program:
        from ..cuda._program import generate

        plan: Any = self
        return generate(plan)

    def estimate(self, registers: int | None = None) -> Estimate:
        return estimate(self, registers)

    def parts(self) -> dict[str, str]:
        """How each job is done, in a word."""
        schedule = self.schedule
        return {
            "pipeline": "specialised" if schedule.producers else "cooperative",
            "registers": "traded" if self.traded_registers else "equal",
            "grid": "persistent" if schedule.persistent else "plain",
            "store": schedule.store,
        }

    @abstractmethod
    def describe_mapping(self) -> str: ...

    @abstractmethod
    def _describe_work(self) -> list[str]: ...

    def describe(self) -> str:
        lines = [
            *self._describe_work(),
            f"grid: {self.blocks} blocks in clusters of {self.cluster_blocks}, for {self.tiles} tiles",
            f"warps: {self.consumer_warps} multiplying, {self.schedule.producers} only loading",
            *(ring.describe() for ring in self.rings),
            f"shared memory: {self.shared_bytes} bytes",
        ]
        return "\n".join(lines + [f"{job}: {part}" for job, part in self.parts().items()])
