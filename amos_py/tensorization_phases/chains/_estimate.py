"""The analytic model of a fused kernel: Tensor Cores, the work between the products, and the loads take turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...hw_abstraction import LAUNCH_US, WARP_THREADS, UnitProduct, register_limit
from ..cuda._demand import Demand, l2_scale
from ..cuda._estimate import Estimate, slowest
from ._rings import ELEMENT_BYTES, Ring

if TYPE_CHECKING:
    from ._fused_plan import FusedPlan

_SCHEDULERS = 4
_NOTHING = Demand._make([0.0] * len(Demand._fields))


def fused_demand(
    plan: FusedPlan, products: Sequence[tuple[UnitProduct, bool]], rings: Sequence[Ring], **own: float
) -> Demand:
    """A step has these products, each with whether its first operand is in registers, and a tile of these rings.

    The fields are those of every kernel, so that one cost model can learn from all kinds. Five have another use here:
    `index_terms` and `register_vectors` count a warp's ordinary and special instructions in a step, `unroll` has the
    steps of the longest tile, `store_waits` the earlier passes over a tile's rows, and `chains` is 2
    where steps overlap and 3 where units also take turns.
    """
    device, schedule = plan.device, plan.schedule
    work_items = plan.tiles * plan.team_blocks // plan.team_tiles
    terms = sum(each.columns * each.depth for each, _ in products)
    readers = schedule.units * (schedule.frags_m if plan.is_awaited else 1)
    read_elements = readers * terms + plan.rows.size * sum(
        each.depth for each, is_held in products if not is_held
    )
    copies = [(ring.copy, vector) for ring in rings for vector in ring.copy.vectors if not schedule.producers]
    warp_elements = [(copy.down.size * copy.across.size / WARP_THREADS, vector) for copy, vector in copies]
    outputs = min(plan.rows.size, plan.rows.extent) * plan.columns.size
    return _NOTHING._replace(
        cycle_us=1e-3 / device.clock_ghz,
        sm_share=min(plan.blocks / device.sm_count, 1),
        is_outrun=device.has_tma,
        dram_us=plan.operator.traffic_bytes / device.bandwidth_tb_s / 1e6,
        l2_scale=l2_scale(device),
        tiles_per_sm=-(-work_items // device.sm_count),
        mean_tiles_per_sm=work_items / device.sm_count,
        resident=plan.resident_blocks,
        persistent=schedule.persistent,
        cluster_blocks=plan.cluster_blocks,
        tensor_us=2 * plan.rows.size * terms * device.sm_count / device.tflops(plan.operator.dtype) / 1e6,
        is_awaited=plan.is_awaited,
        consumer_warps=plan.consumer_warps,
        loader_warps=schedule.producers or plan.consumer_warps,
        specialised=schedule.producers,
        stages=schedule.stages,
        instructions=len(products),
        shared_read_bytes=read_elements * ELEMENT_BYTES,
        landing_bytes=sum(ring.copy.tile.size_bytes for ring in rings),
        l2_bytes=sum(_real_bytes(ring) / ring.copy.peers for ring in rings),
        narrowest_panel_bytes=min(ring.copy.tile.swizzle_bytes for ring in rings),
        async_vectors=sum(count / vector for count, vector in warp_elements if vector),
        gathers=sum(count for count, vector in warp_elements if not vector),
        multicast=plan.team_tiles > 1,
        outputs=outputs,
        output_bytes=outputs * plan.output.tensor.bits / 8,
        is_tma_store=bool(plan.staging),
        register_headroom=_register_limit(plan) - plan.registers,
        tile_m=plan.rows.size,
        tile_k=products[0][0].depth,
    )._replace(**own)


def _real_bytes(ring: Ring) -> int:
    """The padding of a tile comes from no memory."""
    rows, depth = (min(axis.size, axis.extent) for axis in (ring.copy.rows, ring.copy.depth))
    return len(ring.copy.sources) * rows * depth * ELEMENT_BYTES


def _register_limit(plan: FusedPlan) -> int:
    if plan.traded_registers:
        return plan.traded_registers[1]
    return register_limit(plan.device, plan.threads * plan.resident_blocks)


@dataclass(frozen=True)
class FusedCosts:
    """What each event costs, in cycles unless the name says otherwise. They are counted, and not fitted."""

    launch_us: float = 0.9
    cluster_launch_us: float = 0.3
    start: float = 700
    block_turnover: float = 900
    load_latency: float = 1100
    outrun_slowdown: float = 1.45
    special_instruction: float = 8
    instruction: float = 1.2
    product_latency: float = 130
    product_gap: float = 60  # The Tensor Cores idle between products. This one follows timings on an H200.
    step: float = 90
    block_barrier: float = 80
    async_vector: float = 8
    gather: float = 30
    formula_load: float = 700
    shared_byte: float = 1 / 128
    landing_byte: float = 1 / 70
    l2_byte: float = 1 / 40
    dram_slowdown: float = 1.03
    epilogue: float = 350
    direct_byte: float = 1 / 16
    staged_byte: float = 1 / 64
    cluster_merge: float = 1200
    scratch_merge: float = 3000
    merged_byte: float = 1 / 24
    sharpness: float = 4


_COSTS = FusedCosts()


def _step_cycles(d: Demand, c: FusedCosts) -> float:
    """One step of each of the blocks on an SM."""
    slowdown = c.outrun_slowdown if d.is_outrun and not d.is_awaited else 1
    tensor = d.tensor_us / d.cycle_us * slowdown * _SCHEDULERS / d.consumer_warps  # These are one warp's.
    copying = (d.async_vectors * c.async_vector + d.gathers * c.gather) / d.consumer_warps
    between = (
        slowest(c.sharpness, d.index_terms * c.instruction, d.register_vectors * c.special_instruction)
        + copying
    )
    alone = tensor + between + c.step + d.instructions * c.product_latency * d.is_awaited
    if d.chains > 1:
        alone -= min(tensor / d.instructions, 0.7 * between) + c.product_latency * (d.instructions - 1)
    alone += d.register_waits * c.formula_load + (1 - d.specialised) * c.block_barrier
    warps = -(-d.consumer_warps * d.resident // _SCHEDULERS)
    landing = d.landing_bytes * c.landing_byte
    # A ring must hold a step's tiles for as long as their successors take to come.
    waiting = (c.load_latency + landing + alone * (0.6 if d.specialised else 1)) / d.stages
    l2 = d.resident * d.l2_bytes * c.l2_byte * d.sm_share / d.l2_scale
    shared = d.resident * d.shared_read_bytes * c.shared_byte
    sharpness = c.sharpness * (1.5 if d.chains > 2 else 1)
    return slowest(
        sharpness,
        alone,
        warps * (tensor + d.instructions * c.product_gap),
        warps * between,
        slowest(16, shared, l2, d.resident * landing, waiting),
    )


def fused_latency_us(d: Demand, c: FusedCosts = _COSTS) -> float:
    step = _step_cycles(d, c)
    byte = c.staged_byte if d.is_tma_store else c.direct_byte
    end = c.epilogue + d.output_bytes * byte + d.epilogue_instructions + d.epilogue_loads * c.formula_load
    if d.cluster_splits:
        end += c.cluster_merge + d.staged_bytes * c.merged_byte
    if d.scratch_splits:
        end += c.scratch_merge + d.staged_bytes * d.scratch_splits * c.merged_byte
    end += d.store_waits * (c.load_latency + d.steps * max(c.step * 2, c.load_latency / d.stages))
    start = c.start + c.load_latency + d.landing_bytes * c.landing_byte
    # Where an SM has several blocks, one's start and end hide behind the others' steps.
    between_tiles = (end + (0 if d.persistent else start + c.block_turnover)) / d.resident
    if d.unroll > d.steps + 0.5:  # Tiles of many lengths, the longest first, leave few gaps.
        rounds = max(d.mean_tiles_per_sm / d.resident, 1)
        steps = slowest(16, d.unroll, d.mean_tiles_per_sm / d.resident * d.steps)
    else:
        rounds = -(-d.tiles_per_sm // d.resident)
        steps = (rounds + d.tiles_per_sm / d.resident) / 2 * d.steps
    busy = steps * step + (rounds - 1) * between_tiles
    cycles = start + slowest(c.sharpness, busy, d.dram_us / d.cycle_us * c.dram_slowdown) + end
    return c.launch_us + (d.cluster_blocks > 1) * c.cluster_launch_us + cycles * d.cycle_us


def estimate(plan: FusedPlan, registers: int | None = None) -> Estimate:
    """`registers` is the compiler's count for one thread, where it is known."""
    d, device = plan.demand(), plan.device
    times_us = {
        "launch": LAUNCH_US + (_COSTS.start + _COSTS.load_latency) * d.cycle_us,
        "memory": d.dram_us,
        "arithmetic": max(d.mean_tiles_per_sm, 1) * d.steps * d.tensor_us,
    }
    return Estimate(
        latency_us=fused_latency_us(d),
        bound=max(times_us, key=times_us.__getitem__),
        registers=registers or plan.registers,
        shared_bytes=plan.shared_bytes,
        threads=plan.threads,
        blocks=plan.blocks,
        blocks_per_sm=plan.resident_blocks,
        occupancy=plan.resident_blocks * plan.threads / device.threads_per_sm,
        waves=d.mean_tiles_per_sm / plan.resident_blocks,
    )
