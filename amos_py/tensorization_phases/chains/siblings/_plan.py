"""All that follows from a schedule of sums that share an operand. It is plain data, and builds no IR."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....hw_abstraction import Device, Intrinsic, UnitProduct
from ...mapping._applier import require
from .._estimate import fused_demand
from .._formula import Formula
from .._fused_plan import FusedPlan
from .._rings import Ring, TileCopy, flat_axis
from ._sums import STAGED, SiblingSums

if TYPE_CHECKING:
    from ....ir import Lowered
    from ...cuda._demand import Demand

_BASE_REGISTERS, _ROW_REGISTERS = 22, 3
_MOST_BAND_TILES = 16  # Neighbouring blocks go down so many tiles of rows, so that they share what is in L2.


class SiblingTiling:
    """What the tile's sides alone decide. Two blocks in a pair have the same columns, and share the weights."""

    def __init__(self, sums: SiblingSums, sides: tuple[int, int, int], peers: int) -> None:
        self.sums = sums
        self.rows, self.columns, self.depth = map(flat_axis, (sums.rows, sums.columns, sums.depth), sides)
        require(self.rows.tiles >= peers, "the second block of a pair has no rows")
        self.shared_copy = TileCopy([sums.staged], self.rows, self.depth)
        self.weight_copy = TileCopy(sums.weights, self.columns, self.depth, peers)
        self.operand = Formula(sums.operand, self.depth, (STAGED,), sums.extents)
        self.terms = {each: Formula(each.term, self.depth, (STAGED,), sums.extents) for each in sums.before}
        self.terms |= {
            each: Formula(each.term, self.columns, sums.products, sums.extents) for each in sums.after
        }
        self.epilogue = Formula(sums.epilogue, self.columns, sums.products, sums.extents)
        self.sweeps = sums.sweeps


class SiblingPlan(FusedPlan):
    """The weights of all the products lie one below the other, so one instruction multiplies by them all."""

    def __init__(self, device: Device, schedule: Any, intrinsic: Intrinsic, tiling: SiblingTiling) -> None:
        super().__init__(device, schedule, intrinsic)
        sums = tiling.sums
        self.tiling, self.operator, self.mapping, self.output = (
            tiling,
            sums.operator,
            sums.mapping,
            sums.output,
        )
        self.batch, self.rows, self.columns = flat_axis(sums.batch, 1), tiling.rows, tiling.columns
        self.cluster_blocks = self.team_blocks = self.team_tiles = tiling.weight_copy.peers
        self.row_teams = -(-self.rows.tiles // self.team_tiles)
        self.band = next(
            size for size in range(_MOST_BAND_TILES // self.team_tiles, 0, -1) if self.row_teams % size == 0
        )
        self.tiles = self.batch.tiles * self.row_teams * self.team_tiles * self.columns.tiles
        self.steps = tiling.depth.tiles * len(tiling.sweeps)
        self.widest_product = len(sums.products) * self.columns.size
        is_single = self._converts_singly(
            self.operator.epilogue, *(each.term for each in self.operator.earlier)
        )
        self.product = UnitProduct(
            intrinsic, schedule.frags_m, self.widest_product, tiling.depth.size, is_single
        )
        self.is_computed = sums.operand != STAGED  # The operand then passes through registers.

        self.shared = Ring("rows", tiling.shared_copy, schedule.stages)
        self.weights = Ring("weights", tiling.weight_copy, schedule.stages)
        self.rings = (self.shared, self.weights)
        self._plan_store()
        self._place({"staging": self.staging.size_bytes if self.staging else 0})
        registers = _BASE_REGISTERS + self.product.sum_registers
        registers += 2 * schedule.frags_m * (_ROW_REGISTERS + 2 * len(tiling.terms))
        if self.is_computed or sums.before:
            registers += self.product.held_registers * (3 + min(tiling.operand.loads, 2)) // 2
        self._launch(registers, self.tiles)
        require(schedule.stages <= self.steps * self.rounds, "a stage is never filled")

    def lower(self) -> Lowered:
        from ._kernel import lower

        return lower(self)

    def demand(self) -> Demand:
        tiling, sums = self.tiling, self.tiling.sums
        before = [tiling.terms[each] for each in sums.before] + [tiling.operand] * self.is_computed
        after = [tiling.epilogue, *(tiling.terms[each] for each in sums.after)]
        outputs = self.product.sum_registers // len(sums.products)
        return fused_demand(
            self,
            [(self.product, self.is_computed)],
            self.rings,
            steps=tiling.depth.tiles,
            unroll=tiling.depth.tiles,
            chains=1 + (self.is_awaited and not self.is_computed and self.schedule.producers),
            index_terms=2 * self.product.held_registers * sum(each.instructions + 2 for each in before),
            register_waits=bool(sum(each.loads for each in before)) / 2,
            store_waits=len(tiling.sweeps) - 1,
            epilogue_instructions=outputs * sum(each.instructions + 1 for each in after),
            epilogue_loads=sum(bool(each.loads) for each in after),
            tile_n=self.columns.size,
        )

    def parts(self) -> dict[str, str]:
        sums = self.tiling.sums
        places = ["before"] * bool(sums.before) + ["after"] * bool(sums.after)
        return super().parts() | {
            "products": str(len(sums.products)),
            "statistics": " and ".join(places) or "none",
            "multicast": "weights" if self.team_tiles > 1 else "none",
        }

    def describe_mapping(self) -> str:
        axes = {"batch": self.batch, "i": self.rows, "j": self.columns, "k": self.tiling.depth}
        lines = (f"{name}: {axis.describe()}" for name, axis in axes.items())
        return "\n".join([f"{self.mapping.name} on {self.intrinsic.name}", *lines])

    def _describe_work(self) -> list[str]:
        tiling = self.tiling
        return [
            f"tile: {self.rows.size} x {self.columns.size} x {tiling.depth.size}, of {self.intrinsic.name}",
            f"main loop: steps {tiling.depth.tiles}, passes over the rows {len(tiling.sweeps)}",
        ]
