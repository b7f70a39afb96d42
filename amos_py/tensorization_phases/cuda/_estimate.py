"""The analytic model: a kernel takes as long as its busiest unit, or its longest chain of waits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core import stage
from ...hw_abstraction import LAUNCH_US, blocks_per_sm
from ._columns import most
from ._costs import COSTS, Costs
from ._demand import Demand, demand_of, demands_of
from .parts._split import meeting_costs

if TYPE_CHECKING:
    from ._plan import Plan


def slowest(sharpness: float, *times: Any) -> Any:
    return sum([time**sharpness for time in times]) ** (1 / sharpness)


def latency_us(demand: Demand, costs: Costs = COSTS) -> Any:
    """This is plain arithmetic, so that a Demand of arrays gives an array."""
    c = costs
    d = demand._replace(tiles_per_sm=demand.tiles_per_sm + (c.crowding > 0) * demand.crowded_tiles)
    synchronous = 1 - d.is_awaited
    slowdown = d.is_awaited * c.awaited_slowdown + synchronous * (
        c.synchronous_slowdown + d.is_outrun * (c.outrun_slowdown - c.synchronous_slowdown)
    )
    slowdown *= 1 + synchronous * c.spill_slowdown * most(1 - d.register_headroom / c.spill_registers, 0)
    slowdown *= (1 + d.hides_its_layout * (c.hidden_layout_slowdown - 1)) * (
        1 + (1 - d.is_dense_instruction) * c.narrow_slowdown
    )
    tensor = d.tensor_us / d.cycle_us * slowdown
    shared = (
        d.shared_read_bytes + synchronous * d.landing_bytes
    ) * c.shared_byte + d.patch_reads * c.patch_read
    fragments = d.patch_instructions * c.patch_instruction
    issue = ((d.async_vectors + d.register_vectors) * c.async_vector + d.gathers * c.gather) * (
        1 + d.index_terms * c.index_term
    )
    landing = d.landing_bytes * c.landing_byte
    tma = d.tma_lines * c.tma_line + d.im2col_lines * c.im2col_line
    l2 = d.l2_bytes * c.l2_byte * d.sm_share / d.l2_scale * d.mean_tiles_per_sm / d.tiles_per_sm
    contention = shared * c.shared_contention + l2 * c.l2_contention
    busy_step = slowest(2 * c.sharpness, tensor, shared, issue + fragments, landing, tma, l2) + contention

    # In one block by itself, few warps leave units idle, and few stages leave it waiting for memory.
    multiplying = slowest(
        c.sharpness,
        tensor * (slowest(8, 1, 4 / d.consumer_warps) + c.lone_warpgroup_slowdown * 4 / d.consumer_warps),
        shared,
        d.instructions * (synchronous * c.instruction + d.is_awaited * c.awaited_instruction),
        fragments * slowest(8, 1, 8 / d.consumer_warps) + d.patch_waits * c.patch_wait,
    )
    multiplying += (
        c.step
        + c.loop_turn / d.unroll
        + (1 - d.specialised) * c.block_barrier
        + d.multicast * c.multicast_step
    )
    loading = issue * c.lone_warp_slowdown / d.loader_warps + d.tma_copies * c.tma_copy
    loading += d.register_waits * c.gather_latency
    round_trip = c.load_latency + landing + loading + multiplying * (1 + d.is_awaited * (d.stages > 1))
    chained_step = slowest(
        2 * c.sharpness, multiplying + (1 - d.specialised) * loading, loading, round_trip / d.stages
    )

    share, peer_byte, meeting = meeting_costs(d, c)
    writing = d.output_bytes * c.output_byte + d.store_instructions * c.store_instruction
    writing += d.scattered_sectors * c.scattered_sector + d.epilogue_instructions * c.epilogue_instruction
    busy_end = writing * share + d.staged_bytes * (c.staged_byte + peer_byte)
    chained_end = (
        busy_end * slowest(2, 1, 4 / d.consumer_warps) + c.epilogue + d.epilogue_loads * c.epilogue_load
    )
    chained_end += (
        d.is_staged * c.staged_epilogue + d.is_tma_store * c.tma_epilogue + d.store_waits * c.store_wait
    )
    chained_end += meeting

    start = c.start + c.load_latency + landing + loading + d.specialised * d.stages * c.stage_set_up
    rounds = -(-d.tiles_per_sm // d.resident)
    restarts = (1 - d.persistent) * (rounds - 1) * (start + c.block_turnover)
    main_loop = d.steps * chained_step + d.waiting_crews * c.turn
    # Crews that take turns hide each other's ends, and blocks that share the last wave have a part of its steps.
    hidden_end = chained_end - (
        most(main_loop, (main_loop + chained_end) / (1 + d.waiting_crews)) - main_loop
    )
    spared = d.tail_helpers / (1 + d.tail_helpers)
    chained = (rounds - spared) * main_loop + (rounds - 1) * (chained_end - hidden_end) + restarts
    busy = (d.tiles_per_sm - spared) * d.steps * busy_step
    busy += (d.tiles_per_sm - 1) * busy_end * (1 - d.persistent * 0.5)
    chained_end += (d.tail_helpers > 0) * (
        c.tail_meeting + (2 + d.tail_helpers) * d.outputs * 4 * c.tail_byte
    )
    dram = d.dram_us / d.cycle_us * (c.dram_slowdown + c.narrow_line_slowdown * 128 / d.narrowest_panel_bytes)
    # A last round of few blocks cannot draw all the bandwidth.
    dram *= 1 + (rounds > 1) * c.ragged_dram_slowdown * (rounds * d.resident / d.mean_tiles_per_sm - 1)
    cycles = start + slowest(2 * c.sharpness, chained, busy, dram) + chained_end

    packing = slowest(c.sharpness, d.pack_us * c.pack_slowdown, d.pack_gathers * c.pack_gather * d.cycle_us)
    launches = (
        c.launch_us + (d.cluster_blocks > 1) * c.cluster_launch_us + d.other_launches * c.other_launch_us
    )
    warps = (1 + d.waiting_crews) * d.consumer_warps + d.specialised * d.loader_warps
    launches += d.resident * warps * c.warp_launch_us
    return launches + packing + cycles * d.cycle_us


def feature_table(plans: Sequence[Plan], costs: Costs = COSTS) -> np.ndarray:
    """A row for each plan: its latency, then its demand."""
    with stage("demand"):
        demand = demands_of(plans)
    with stage("latency"):
        latencies_us = latency_us(demand, costs)
    with stage("packing"):
        table = np.empty((1 + len(demand), len(plans)))
        for at, column in enumerate((latencies_us, *demand)):
            table[at] = column
        del demand
    return table.T


@dataclass(frozen=True)
class Estimate:
    latency_us: float
    bound: str  # "launch", "memory" or "arithmetic"
    registers: int
    shared_bytes: int
    threads: int
    blocks: int
    blocks_per_sm: int
    occupancy: float  # resident threads, as a share of the most that an SM holds
    waves: float


def estimate(plan: Plan, registers: int | None = None) -> Estimate:
    """`registers` is the compiler's count for one thread, where it is known."""
    demand = demand_of(plan)
    registers = registers or plan.registers
    fitting = blocks_per_sm(plan.device, plan.threads, plan.shared_bytes, registers)
    rounds = -(-demand.tiles_per_sm // demand.resident)
    waiting_us = rounds * demand.steps / demand.stages * COSTS.load_latency * demand.cycle_us
    times_us = {
        "launch": LAUNCH_US * (1 + demand.other_launches)
        + (COSTS.start + COSTS.load_latency) * demand.cycle_us,
        "memory": max(demand.dram_us + demand.pack_us, waiting_us),
        "arithmetic": demand.tiles_per_sm * demand.steps * demand.tensor_us,
    }
    return Estimate(
        latency_us=latency_us(demand),
        bound=max(times_us, key=times_us.__getitem__),
        registers=registers,
        shared_bytes=plan.shared_bytes,
        threads=plan.threads,
        blocks=plan.blocks,
        blocks_per_sm=fitting,
        occupancy=min(fitting, -(-plan.blocks // plan.usable_sms))
        * plan.threads
        / plan.device.threads_per_sm,
        waves=plan.tiles * plan.blocks_per_tile / (max(fitting, 1) * plan.usable_sms),
    )
