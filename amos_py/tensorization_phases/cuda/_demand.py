"""What a plan asks of the hardware: the analytic model's input, and a cost model's features."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from ...hw_abstraction import Device, register_limit
from ._columns import Columns, each
from .parts import hooks

if TYPE_CHECKING:
    from ._plan import Plan


class Demand(NamedTuple):
    """The parts set these fields."""

    # The device.
    cycle_us: float
    sm_share: float  # this share of the SMs has work
    is_outrun: float  # only an awaited instruction reaches this card's rate for this type
    dram_us: float  # the main kernel's traffic takes so long at full bandwidth
    l2_scale: float  # DRAM bandwidth for each SM, relative to an H100's
    # The grid.
    tiles_per_sm: float  # the fullest SM has so many, each split counted
    mean_tiles_per_sm: float
    resident: float
    steps: float
    persistent: float
    cluster_blocks: float
    # One step of one block.
    tensor_us: float
    is_awaited: float  # the instruction runs in the background
    hides_its_layout: float  # the hardware does not specify which thread holds which sum
    is_dense_instruction: float  # its shape keeps a Tensor Core busy
    consumer_warps: float
    loader_warps: float
    specialised: float
    stages: float
    instructions: float  # matrix instructions of one warp
    chains: float  # independent accumulators of one warp
    shared_read_bytes: float
    landing_bytes: float
    l2_bytes: float
    narrowest_panel_bytes: float
    tma_copies: float
    tma_lines: float
    im2col_lines: float
    async_vectors: float  # warp-wide instructions, as are the next two
    register_vectors: float
    gathers: float
    register_waits: float  # the share of steps whose loads pass through registers
    index_terms: float  # what makes a thread's address costly: loops to recover, bounds to check
    multicast: float
    unroll: float
    # One tile's epilogue.
    outputs: float
    output_bytes: float
    staged_bytes: float
    store_instructions: float
    scattered_sectors: float
    epilogue_instructions: float
    epilogue_loads: float
    is_staged: float
    is_tma_store: float
    store_waits: float
    cluster_splits: float
    scratch_splits: float
    # Other kernels.
    other_launches: float
    pack_us: float  # their traffic at full bandwidth, and any contraction among them, take so long
    pack_gathers: float  # each SM has so many
    # Only a learned model reads these.
    register_headroom: float
    tile_m: float
    tile_n: float
    tile_k: float
    swap: float
    raster: float
    warps_k: float
    keeps: float
    transposed_operands: float
    # These came with version 3 of the generator.
    patch_reads: float = 0  # warp-wide instructions of one step, as are the next
    patch_instructions: float = 0
    patch_waits: float = 0  # a warp makes fragments so often in a step
    waiting_crews: float = 0
    tail_helpers: float = 0  # so many more blocks share each tile of the last wave
    crowded_tiles: float = (
        0  # the fullest SM has so many more, since clusters of this size fit the GPCs badly
    )


# Recorded spaces store the features by name, so a field that is renamed keeps its name here.
_STORED_AS = {"is_awaited": "is_wgmma", "hides_its_layout": "is_wmma"}
DEMAND_NAMES = tuple(_STORED_AS.get(field, field) for field in Demand._fields)
DEMAND_NAMES_OF_VERSION_2 = DEMAND_NAMES[: -len(Demand._field_defaults)]

_DEMAND = hooks("demand")
_fields_of = attrgetter(*Demand._fields)


def demand_of(plan: Plan) -> Demand:
    return _demand(plan, plan.a.tile.bits, plan.device)


def demands_of(plans: Sequence[Plan]) -> Demand:
    """The plans are for one operator and device. Each field is an array, or one number for them all."""
    return _demand(Columns(plans), plans[0].a.tile.bits, plans[0].device)


def l2_scale(device: Device) -> float:
    return min(device.bandwidth_tb_s / device.sm_count / (3.0 / 132), 1)


def _demand(plan: Any, bits: int, device: Device) -> Demand:
    tally = SimpleNamespace(
        device=device,
        bits=bits,
        bytes_per_us=device.bandwidth_tb_s * 1e6,
        cycle_us=1e-3 / device.clock_ghz,
        l2_scale=l2_scale(device),
        register_headroom=each(partial(register_limit, device), plan.threads * plan.resident_blocks)
        - plan.registers
        + plan.register_shares.spare,
    )
    for add_share in _DEMAND:
        add_share(plan, tally)
    return Demand._make(_fields_of(tally))
