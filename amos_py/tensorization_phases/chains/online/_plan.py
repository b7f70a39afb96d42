"""All that follows from a schedule of two products in a row. It is plain data, and builds no IR."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ....hw_abstraction import Device, Intrinsic, UnitProduct
from ....ir import PRODUCT, SUM, TERM, Apply, Scratch
from ..._expressions import rounds_on_the_way
from ...mapping._applier import require
from ...mapping._axis import volume
from .._estimate import fused_demand
from .._formula import LOG2_E, Formula, with_fast_tanh, without_factor
from .._fused_plan import FusedPlan
from .._rings import ELEMENT_BYTES, Ring, TileCopy, flat_axis, panel_width, rounded_up
from ._loops import ChainMapping

if TYPE_CHECKING:
    from ....ir import Lowered
    from ...cuda._demand import Demand

PARTIAL_ROWS, ARRIVALS = "partial_rows_", "arrivals_"
SUM_BYTES = 4
_STATISTICS_BYTES = 16  # A partial row ends with its maximum and its sum, and stays aligned.
_MOST_PARTIAL_BYTES = 256 << 20
_BASE_REGISTERS, _ROW_REGISTERS = 20, 6
_L2_SHARE = 3  # The keys and values of the blocks that run together may fill a third of L2.
_MOST_TRIED_SECTIONS = 1024
_EMULATED_STEP_WEIGHT = 6  # The emulator takes so many times as long for a step as for a plain product's.


class ChainTiling:
    """What the tile's sides alone decide."""

    def __init__(self, mapping: ChainMapping, tile_rows: int, tile_keys: int) -> None:
        loops = mapping.loops
        self.mapping, self.loops = mapping, loops
        self.rows, self.keys = flat_axis(mapping.rows, tile_rows), flat_axis((loops.key,), tile_keys)
        self.batch = flat_axis(mapping.batch, 1)
        self.columns = flat_axis(loops.columns, rounded_up(volume(loops.columns), 8))
        self.depth = flat_axis(loops.depth, panel_width(volume(loops.depth)))
        unaligned = self.keys if loops.ends_by_data else None
        self.query_copy = TileCopy([loops.query], self.rows, self.depth)
        self.key_copy = TileCopy([loops.keys], self.keys, self.depth, unaligned=unaligned)
        wide_columns = flat_axis(loops.columns, panel_width(self.columns.size))
        self.value_copy = TileCopy([loops.value], wide_columns, self.keys, unaligned=unaligned)

        steps = mapping.steps(tile_rows, tile_keys)
        self.fewest_steps, self.most_steps, self.mean_steps = (
            int(steps.min()),
            int(steps.max()),
            float(steps.mean()),
        )
        self.later_rows_take_longer = bool(steps[-1] > steps[0])

        # One multiply-add scales a score and subtracts the maximum. A huge finite mask would not survive that.
        score, self.scale = without_factor(loops.key_range.inside)
        is_bounded = score == PRODUCT or (isinstance(score, Apply) and score.op == "tanh")
        self.is_scale_folded = is_bounded and loops.operator.chain.is_softmax
        if not self.is_scale_folded:
            score, self.scale = loops.key_range.inside, 1.0
        # It turns a difference of maxima into a power of two.
        self.rate = 1.0 if self.is_scale_folded else LOG2_E
        along_keys = (self.keys, (PRODUCT, TERM), loops.extents, not loops.ends_by_data)
        self.score = Formula(with_fast_tanh(score) if loops.operator.chain.is_softmax else score, *along_keys)
        self.weight, self.summand = (
            Formula(each or TERM, *along_keys) for each in (loops.weight, loops.summand)
        )
        self.epilogue = Formula(loops.epilogue, self.columns, (SUM,), loops.extents)


class OnlinePlan(FusedPlan):
    """A block has a tile of rows, and goes through their keys. Blocks that split the keys merge their rows."""

    def __init__(self, device: Device, schedule: Any, intrinsic: Intrinsic, tiling: ChainTiling) -> None:
        super().__init__(device, schedule, intrinsic)
        loops = tiling.loops
        self.tiling, self.operator, self.mapping = tiling, loops.operator, tiling.mapping.virtual
        self.batch, self.rows, self.columns, self.output = (
            tiling.batch,
            tiling.rows,
            tiling.columns,
            loops.output,
        )
        self.tiles = self.batch.tiles * self.rows.tiles
        self.splits = self.team_blocks = int(schedule.key_splits)
        self.cluster_blocks = self.splits if schedule.meeting == "cluster" else 1
        self.most_steps = -(-tiling.most_steps // self.splits)
        self.steps = _EMULATED_STEP_WEIGHT * self.most_steps

        frags_m, (m, _, k) = schedule.frags_m, intrinsic.shape
        chain = loops.operator.chain
        is_single = rounds_on_the_way(chain.score, chain.weight)
        self.first = UnitProduct(
            intrinsic, frags_m, tiling.keys.size, rounded_up(tiling.depth.extent, k), is_single
        )
        second = Intrinsic(intrinsic.dag, (m, self.columns.size, k)) if self.is_awaited else intrinsic
        require(second.shape in intrinsic.dag.shapes, "the instruction has no shape for the values")
        is_single = self._converts_singly(chain.epilogue)
        self.second = UnitProduct(second, frags_m, self.columns.size, tiling.keys.size, is_single)

        self.widest_product = max(self.first.columns, self.second.columns)
        self.queries = Ring("queries", tiling.query_copy, schedule.query_stages)
        self.keys = Ring("keys", tiling.key_copy, schedule.stages)
        self.values = Ring("values", tiling.value_copy, schedule.stages)
        self.rings = (self.queries, self.keys, self.values)
        self._place_with_store()
        self._launch(self._arithmetic_registers(), self.tiles * self.splits)
        require(schedule.stages <= self.most_steps * self.rounds, "a stage is never filled")

    def _place_with_store(self) -> None:
        self._plan_store()
        self.partial_rows = min(self.rows.size, self.rows.extent)
        self.partial_pitch_bytes = self.columns.size * SUM_BYTES + _STATISTICS_BYTES
        self.partial_bytes = self.partial_rows * self.partial_pitch_bytes
        require(
            sum(each.size_bytes for each in self.scratch()) <= _MOST_PARTIAL_BYTES,
            "the partial rows are too many",
        )
        # With one tile to a block, each warp's outputs can take the place of its queries.
        self.stages_in_queries = self.staging == self.queries.copy.tile and not self.schedule.persistent
        self._place(
            {
                "staging": self.staging.size_bytes if self.staging and not self.stages_in_queries else 0,
                "partials": self.partial_bytes * (self.schedule.meeting == "cluster"),
                "flag": SUM_BYTES * (self.schedule.meeting == "scratch"),
            }
        )
        if self.stages_in_queries:
            self.regions["staging"] = self.regions["queries"]

    def _arithmetic_registers(self) -> int:
        schedule, tiling = self.schedule, self.tiling
        scores, weights = self.first.sum_registers, self.second.held_registers
        # Without overlap, the weights take the place of the scores bit by bit.
        count = (
            _BASE_REGISTERS
            + self.second.sum_registers
            + scores
            + (weights if schedule.overlap else weights // 4)
        )
        count += 2 * schedule.frags_m * _ROW_REGISTERS + schedule.hold_queries * self.first.held_registers
        loads = tiling.score.loads + tiling.weight.loads
        return count + min(loads, 2) * scores // 4 + 8 * bool(tiling.score.instructions)

    @property
    def may_start_early(self) -> bool:
        """Whether a step can have keys below zero, as one does that stands in for none."""
        tiling = self.tiling
        is_even = tiling.fewest_steps >= self.splits and not (
            tiling.loops.key_range.firsts or tiling.loops.key_range.ends
        )
        return tiling.loops.ends_by_data or (self.splits > 1 and not is_even)

    @property
    def section(self) -> int:
        """So many of the batch go together from their longest tiles to their shortest."""
        tiling = self.tiling
        if tiling.fewest_steps == tiling.most_steps:
            return 1
        own_bytes = (tiling.depth.extent + self.columns.extent) * tiling.keys.extent * ELEMENT_BYTES
        sources = {each.access.tensor for each in (tiling.loops.keys, tiling.loops.value) if each.access}
        mean_bytes = min(
            own_bytes, sum(each.size_bytes for each in sources) // self.batch.extent or own_bytes
        )
        most = min(self.device.l2_bytes // _L2_SHARE // mean_bytes, self.batch.extent, _MOST_TRIED_SECTIONS)
        return next((size for size in range(most, 1, -1) if self.batch.extent % size == 0), 1)

    def scratch(self) -> tuple[Scratch, ...]:
        if self.schedule.meeting != "scratch":
            return ()
        partials = Scratch(PARTIAL_ROWS, self.tiles * self.splits * self.partial_bytes)
        return partials, Scratch(ARRIVALS, self.tiles * SUM_BYTES, zeroed=True)

    def lower(self) -> Lowered:
        from ._kernel import lower

        return lower(self)

    def demand(self) -> Demand:
        schedule, tiling = self.schedule, self.tiling
        formulas, is_softmax = (tiling.score, tiling.weight), tiling.loops.operator.chain.is_softmax
        per_score = (
            1 + is_softmax * (4 + (not tiling.is_scale_folded)) + sum(each.instructions for each in formulas)
        )
        scores, in_cluster = self.first.sum_registers, schedule.meeting == "cluster"
        return fused_demand(
            self,
            [(self.first, schedule.hold_queries), (self.second, True)],
            (self.keys, self.values),
            steps=max(tiling.mean_steps / self.splits, 1),
            chains=1 + bool(schedule.overlap) + schedule.turns,
            unroll=self.most_steps,
            index_terms=scores * per_score + self.second.sum_registers,
            register_vectors=scores * (is_softmax + sum(each.special_instructions for each in formulas)),
            register_waits=bool(sum(each.loads for each in formulas)),
            epilogue_instructions=self.second.sum_registers * tiling.epilogue.instructions,
            epilogue_loads=bool(tiling.epilogue.loads),
            cluster_splits=self.splits * in_cluster,
            scratch_splits=self.splits * (schedule.meeting == "scratch"),
            staged_bytes=self.partial_bytes * (self.splits > 1),
            keeps=schedule.hold_queries,
            raster=schedule.query_stages,
            tile_n=tiling.keys.size,
        )

    def parts(self) -> dict[str, str]:
        schedule, ranges = self.schedule, self.tiling.loops.key_range
        return super().parts() | {
            "chain": "in turns" if schedule.turns else "overlapped" if schedule.overlap else "in order",
            "queries": "in registers" if schedule.hold_queries else "in shared memory",
            "keys": "skipped by range" if ranges.firsts or ranges.ends else "all",
            "split": schedule.meeting,
        }

    def describe_mapping(self) -> str:
        tiling = self.tiling
        axes = {
            "batch": self.batch,
            "i": self.rows,
            "j": tiling.keys,
            "k": tiling.depth,
            "columns": self.columns,
        }
        return "\n".join(
            [
                f"{self.mapping.name} on {self.intrinsic.name}; then j is summed on {self.second.intrinsic.name}",
                *(f"{name}: {axis.describe()}" for name, axis in axes.items()),
            ]
        )

    def _describe_work(self) -> list[str]:
        tiling = self.tiling
        return [
            f"tile: {self.rows.size} rows x {tiling.keys.size} keys, of {self.intrinsic.name}",
            f"main loop: steps {tiling.fewest_steps} to {tiling.most_steps}, splits of the keys {self.splits}",
        ]
