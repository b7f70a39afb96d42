"""The analytic model of a kernel of strips. It counts instructions, cache lines and waits for memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import LAUNCH_US, WARP_THREADS, blocks_per_sm, register_limit
from .._demand import Demand, l2_scale
from .._estimate import Estimate, slowest
from ..parts._epilogue import epilogue_counts

if TYPE_CHECKING:
    from ...mapping._access import Access
    from ...mapping._stencil import Window
    from ._plan import StripPlan

_LINE_BYTES, _SECTOR_BYTES = 128, 32
_SCHEDULERS = 4
_NOTHING = Demand._make([0.0] * len(Demand._fields))


def strip_demand(plan: StripPlan) -> Demand:
    """The fields are those of every kernel, so that one cost model learns from both kinds.

    Bytes are those of a whole block, and instructions those of one warp from its start to its end. A strip that
    sums over channels is dense, and one that slides is `persistent`. Its reads of taps are `async_vectors`, and
    `tile_k` elements come in each of its loads.
    """
    strip, device, image = plan.strip, plan.device, plan.strip.stencil.image
    counts, warps = epilogue_counts(plan.contraction), plan.threads // WARP_THREADS
    outputs, loads = strip.rows * strip.columns * strip.lanes, strip.steps * strip.step_loads
    stores = outputs // strip.store_lanes
    tap_words = strip.weights * strip.lanes * (1 if strip.holds_filter else strip.rows)
    # The cost of a depthwise product includes its tap's read. A group's filter is too large for that.
    tap_reads = tap_words // min(strip.lanes, 4) * strip.stencil.sums_channels
    stored_lines = _touched_bytes(plan, strip.output, strip.store_lanes, _LINE_BYTES) / _LINE_BYTES
    return _NOTHING._replace(
        cycle_us=1e-3 / device.clock_ghz,
        sm_share=min(plan.blocks / device.sm_count, 1),
        dram_us=plan.operator.traffic_bytes / device.bandwidth_tb_s / 1e6,
        l2_scale=l2_scale(device),
        tiles_per_sm=-(-plan.blocks // device.sm_count),
        mean_tiles_per_sm=plan.blocks / device.sm_count,
        resident=plan.resident_blocks,
        steps=strip.steps,
        persistent=strip.slide is not None,
        is_dense_instruction=strip.stencil.sums_channels,
        consumer_warps=warps,
        stages=strip.ahead,
        unroll=strip.unrolled_steps,
        instructions=strip.products * strip.lanes,
        chains=strip.open_rows * strip.columns * strip.lanes,
        register_vectors=loads,
        async_vectors=tap_reads,
        gathers=plan.filter_turns,
        shared_read_bytes=warps * tap_words * _LINE_BYTES,
        landing_bytes=warps * loads * _touched_bytes(plan, image, strip.load_elements, _LINE_BYTES),
        l2_bytes=_image_bytes(plan),
        narrowest_panel_bytes=_run_bytes(plan, image),
        outputs=outputs,
        output_bytes=warps * stores * _touched_bytes(plan, strip.output, strip.store_lanes, _SECTOR_BYTES),
        store_instructions=stores,
        scattered_sectors=warps * stores * stored_lines,
        epilogue_instructions=outputs * counts.instructions,
        epilogue_loads=counts.has_loads,
        register_headroom=register_limit(device, plan.threads * plan.resident_blocks) - plan.registers,
        tile_m=strip.rows,
        tile_n=strip.columns,
        tile_k=strip.load_elements,
    )


def _step_bytes(access: Access, name: str) -> int:
    return abs(access.offset.coefficients.get(name, 0)) * access.tensor.bits // 8


def _run_bytes(plan: StripPlan, access: Access) -> int:
    """A block reads so many neighbouring bytes at a time."""
    element_bytes, strip = access.tensor.bits // 8, plan.strip
    if _step_bytes(access, strip.stencil.group.name) > strip.channels * element_bytes:
        return strip.across.position.extent * element_bytes
    return min(_block_groups(plan), strip.stencil.group.extent) * strip.channels * element_bytes


def _block_groups(plan: StripPlan) -> int:
    return -(-plan.groups.size // plan.strip.stencil.member.extent)


def _touched_bytes(plan: StripPlan, access: Access, elements: int, unit_bytes: int) -> float:
    """The size of all the lines, or sectors, that one access of a warp touches."""
    strip, threads = plan.strip, min(plan.lane_threads, WARP_THREADS)
    group_threads = min(-(-strip.stencil.member.extent // strip.lanes), threads)
    levels = [
        (_step_bytes(access, strip.stencil.member.name) * strip.lanes, group_threads),
        (_step_bytes(access, strip.stencil.group.name) * strip.groups, threads / group_threads),
        (
            _step_bytes(access, strip.across.position.name) * strip.columns or unit_bytes,
            WARP_THREADS / threads,
        ),
    ]
    run_bytes, runs = elements * access.tensor.bits / 8, 1.0
    for step_bytes, count in sorted(levels):
        if step_bytes < run_bytes + unit_bytes:
            run_bytes += (count - 1) * step_bytes
        else:
            runs *= count
    # A run starts at a multiple of its length, so one that divides no unit lies across two now and then.
    return runs * (run_bytes + unit_bytes - math.gcd(int(run_bytes), unit_bytes))


def _image_bytes(plan: StripPlan) -> float:
    """What one block reads from L2. Its strips lie side by side, and find each other's borders in L1."""
    strip = plan.strip

    def covered(window: Window, strips: float, side: int, read: int) -> float:
        return min(strips * read, (strips * side - 1) * window.stride + window.span)

    strips = plan.threads / plan.lane_threads
    across = min(strips, -(-strip.across.position.extent // strip.columns))
    pixels = covered(strip.across, across, strip.columns, len(strip.read_columns))
    pixels *= covered(strip.down, strips / across, strip.rows, len(strip.read_rows))
    run_bytes = _run_bytes(plan, strip.stencil.image)
    waste = (run_bytes + _SECTOR_BYTES - math.gcd(run_bytes, _SECTOR_BYTES)) / run_bytes
    pixel_bytes = _block_groups(plan) * strip.channels * strip.stencil.image.tensor.bits / 8
    return pixels * strip.steps / len(strip.read_rows) * pixel_bytes * waste


@dataclass(frozen=True)
class StripCosts:
    """What each event costs, in cycles unless the name says otherwise. They are counted, and not fitted."""

    launch_us: float = 0.9
    block_launch: float = 12
    start: float = 500
    load_latency: float = 900
    set_up: float = 90  # This and the next ten are turns of a scheduler.
    dense_set_up: float = 170
    product: float = 1.1
    dense_product: float = 1.02
    load: float = 3
    widening: float = 1.2
    filter_turn: float = 6
    tap_read: float = 1.5
    store: float = 6
    epilogue_instruction: float = 1
    rolled_row: float = 8
    dense_access_share: float = 0.6  # Among many products, a load or a store costs only its instructions.
    long_code_slowdown: float = 0.08  # for each thousand products that are unrolled
    lone_warp_slowdown: float = 1.6
    dense_lone_warp_slowdown: float = 1.15  # Long runs of independent products seldom stall.
    shared_line: float = 0.7
    loaded_line: float = 1.2
    stored_line: float = 2
    l2_byte: float = 0.03
    output_byte: float = 0.035
    dram_slowdown: float = 1.0
    narrow_run_slowdown: float = 0.04
    epilogue_load: float = 60
    sharpness: float = 2.5


_COSTS = StripCosts()


def _by_density(d: Demand, depthwise: float, dense: float) -> Any:
    return depthwise + d.is_dense_instruction * (dense - depthwise)


def _issued(d: Demand, c: StripCosts) -> Any:
    """The turns of its scheduler that one warp takes."""
    is_rolled = (d.unroll < d.steps) * (1 - d.persistent)
    accesses = d.register_vectors * (c.load + d.tile_k * c.widening) + d.store_instructions * c.store
    accesses += d.outputs * c.epilogue_instruction
    turns = (
        _by_density(d, c.set_up, c.dense_set_up) + d.gathers * c.filter_turn + d.async_vectors * c.tap_read
    )
    turns += d.instructions * _by_density(d, c.product, c.dense_product)
    turns += accesses * _by_density(d, 1, c.dense_access_share)
    turns += is_rolled * d.steps * d.tile_m * c.rolled_row + d.epilogue_instructions * c.epilogue_instruction
    spelled_share = d.unroll / d.steps
    # The loop of a sliding strip finds its code in the cache after the first turn.
    fetched_share = 1 - d.persistent * (1 - spelled_share)
    return turns * (1 + d.instructions * spelled_share * fetched_share / 1000 * c.long_code_slowdown)


def strip_latency_us(demand: Demand, costs: StripCosts = _COSTS) -> Any:
    """This is plain arithmetic, so that a Demand of arrays gives an array."""
    d, c = demand, costs
    issued = _issued(d, c)
    issue = -(-d.tiles_per_sm * d.consumer_warps // _SCHEDULERS) * issued
    lines = (d.shared_read_bytes * c.shared_line + d.landing_bytes * c.loaded_line) / _LINE_BYTES
    l1 = d.tiles_per_sm * (lines + d.scattered_sectors * c.stored_line)
    l2 = d.tiles_per_sm * (d.l2_bytes * c.l2_byte + d.output_bytes * c.output_byte) / d.l2_scale
    dram = d.dram_us / d.cycle_us * (c.dram_slowdown + c.narrow_run_slowdown * 128 / d.narrowest_panel_bytes)

    # A warp by itself waits for memory whenever it has used up the rows that it loaded ahead.
    lone_slowdown = _by_density(d, c.lone_warp_slowdown, c.dense_lone_warp_slowdown)
    alone = slowest(c.sharpness, issued * lone_slowdown, (d.steps / d.stages - 1) * c.load_latency)
    rounds = -(-d.tiles_per_sm // d.resident)
    first_load = c.start + c.load_latency
    chained = rounds * (first_load + alone + d.epilogue_loads * c.epilogue_load) - first_load
    cycles = first_load + slowest(c.sharpness, chained, issue, l1, l2, dram) + d.tiles_per_sm * c.block_launch
    return c.launch_us + cycles * d.cycle_us


def estimate(plan: StripPlan, registers: int | None = None) -> Estimate:
    """`registers` is the compiler's count for one thread, where it is known."""
    d, device = strip_demand(plan), plan.device
    registers = registers or plan.registers
    fitting = blocks_per_sm(device, plan.threads, plan.shared_bytes, registers)
    times_us = {
        "launch": LAUNCH_US + (_COSTS.start + _COSTS.load_latency) * d.cycle_us,
        "memory": d.dram_us,
        "arithmetic": d.tiles_per_sm * d.consumer_warps / _SCHEDULERS * _issued(d, _COSTS) * d.cycle_us,
    }
    return Estimate(
        latency_us=strip_latency_us(d),
        bound=max(times_us, key=times_us.__getitem__),
        registers=registers,
        shared_bytes=plan.shared_bytes,
        threads=plan.threads,
        blocks=plan.blocks,
        blocks_per_sm=fitting,
        occupancy=min(fitting, d.tiles_per_sm) * plan.threads / device.threads_per_sm,
        waves=plan.blocks / (max(fitting, 1) * device.sm_count),
    )
