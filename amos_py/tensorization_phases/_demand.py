"""What a plan asks of the hardware: the analytic model's input, and a cost model's features."""

from __future__ import annotations

from typing import NamedTuple

from ..core._dtypes import TYPES
from ..hw_abstraction._occupancy import WARP_THREADS, register_limit
from ..operators._expression import FUNCTIONS, Apply, Load, walk
from ._access import runs_along
from ._operand_plan import OperandPlan
from ._plan import Plan
from ._store_plan import epilogue_accesses

_SECTOR_BYTES = 32
_FUNCTION_INSTRUCTIONS = 12
_L2_SHARE_KEPT = 0.5  # each half of the cache keeps its own copy of what both halves read


class Demand(NamedTuple):
    # The device.
    cycle_us: float
    sm_share: float  # of the SMs, those that have work
    is_outrun: float  # by wgmma, which this card has for this type
    dram_us: float  # to move the main kernel's traffic at full bandwidth
    l2_scale: float  # DRAM bandwidth for each SM, relative to an H100's
    # The grid.
    tiles_per_sm: float  # on the fullest SM, each split counted
    mean_tiles_per_sm: float
    resident: float
    steps: float
    persistent: float
    cluster_blocks: float
    # One step of one block.
    tensor_us: float
    is_wgmma: float
    is_wmma: float
    is_dense_instruction: float  # the widest of its family for this type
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
    pack_us: float  # to move their traffic at full bandwidth
    pack_gathers: float  # for each SM
    # For a learned model only.
    register_headroom: float
    tile_m: float
    tile_n: float
    tile_k: float
    swap: float
    raster: float
    warps_k: float
    keeps: float
    transposed_operands: float


def _bank_conflicts(operand: OperandPlan) -> int:
    """How many passes the eight lines of one ldmatrix core take."""
    tile = operand.tile
    if tile.swizzle_bytes:
        return 2 if tile.bits == 64 else 1
    chunk = 32 if tile.bits == 64 else 16
    return 128 // chunk // len({line * tile.pitch_bytes % 128 // chunk for line in range(128 // chunk)})


def _l2_bytes(operand: OperandPlan) -> float:
    """Real data only: neither TMA nor a thread fetches what is out of bounds."""
    share = operand.rows.extent / (operand.rows.tiles * operand.rows.size)
    size = (
        share * operand.tile.size_bytes
        if operand.box
        else share * operand.tile.lines * operand.tile.line_bytes
    )
    if operand.access is None or operand.box:
        return size
    return size * (1.25 if runs_along(operand.access, operand.across) else 3)


def _dram_bytes(plan: Plan) -> float:
    """Each operand once, and again for each wave that cannot find it in L2."""
    operator = plan.operator
    sizes = [
        (operand.access.tensor.size_bytes if operand.access else 0)
        if not operand.pack
        else operand.pack.tensor.size_bytes
        for operand in plan.operands
    ]
    kept = _L2_SHARE_KEPT * plan.device.l2_bytes
    total = float(
        operator.output.size_bytes
        + sum(load.tensor.size_bytes for load in epilogue_accesses(plan.contraction))
    )
    for operand, size in zip(plan.operands, sizes, strict=True):
        total += 0 if operand.pack and size < kept else size
    wave = min(
        plan.usable_sms * plan.resident_blocks / plan.schedule.split_k, plan.rows.tiles * plan.columns.tiles
    )
    group = min(plan.schedule.raster * plan.sharers[1] or plan.rows.tiles, plan.rows.tiles)
    down = min(max(group, wave / plan.columns.tiles), wave)
    if plan.kept:
        return total
    each = [size / plan.batch.tiles for size in sizes]
    if each[1] > kept:
        total += sizes[1] * (plan.rows.tiles / down - 1)
    if each[0] * down / plan.rows.tiles > kept:
        total += sizes[0] * max(plan.columns.tiles * down / wave - 1, 0)
    return total


def demand_of(plan: Plan) -> Demand:
    schedule, device, intrinsic, store = plan.schedule, plan.device, plan.intrinsic, plan.store
    dag = intrinsic.dag
    tile_m, tile_n, tile_k = plan.rows.size, plan.columns.size, plan.depth.size
    element_bytes = TYPES[dag.dtype].bits / 8
    work = plan.tiles * schedule.split_k
    bytes_per_us = device.bandwidth_tb_s * 1e6

    if dag.is_asynchronous:
        reads = [tile_m * schedule.warps_n, tile_n * schedule.warps_m * schedule.frags_m]
    else:
        reads = [
            tile_m * schedule.warps_n * _bank_conflicts(plan.a),
            tile_n * schedule.warps_m * _bank_conflicts(plan.b),
        ]
    # For how many of a block's tiles each operand is loaded, as a share.
    due = {operand: plan.blocks / plan.tiles if operand is plan.kept else 1.0 for operand in plan.operands}
    by_tma = [operand for operand in plan.operands if operand.box]
    by_threads = [operand for operand in plan.operands if not operand.box]
    tma_lines = [due[operand] * operand.tile.size_bytes / operand.tile.swizzle_bytes for operand in by_tma]
    by_registers = [operand for operand in by_threads if not plan.is_asynchronous(operand)]
    packs = [operand.pack for operand in plan.operands if operand.pack]
    pack_bytes = sum(
        pack.tensor.size_bytes + min(pack.tensor.size_bytes, plan.operator.traffic_bytes) for pack in packs
    ) + sum(plan.operator.traffic_bytes for _ in plan.operator.earlier)

    outputs = tile_m * tile_n
    output_bytes = outputs * store.access.tensor.bits / 8
    epilogue = list(walk(plan.contraction.epilogue))
    operations = [node.op for node in epilogue if isinstance(node, Apply)]
    along = runs_along(store.access, plan.rows if store.transposed else plan.columns)
    run_bytes = (8 if store.mode == "direct" else outputs) * store.access.tensor.bits / 8 if along else 0
    scattered = outputs if not along else output_bytes / run_bytes if run_bytes < _SECTOR_BYTES else 0

    loading = 0.0  # instructions that read a residual
    for access in epilogue_accesses(plan.contraction).values():
        if access.tensor.size >= store.access.tensor.size:
            is_crosswise = store.mode != "staged" and store.transposed
            loading += outputs / (1 if is_crosswise else store.vector) / WARP_THREADS
            scattered += 0 if store.mode == "staged" else outputs / 8
    return Demand(
        cycle_us=1e-3 / device.clock_ghz,
        sm_share=min(work, plan.usable_sms) / device.sm_count,
        is_outrun=device.has_tma and dag.dtype != "fp64",
        dram_us=_dram_bytes(plan) / bytes_per_us,
        l2_scale=min(device.bandwidth_tb_s / device.sm_count / (3.0 / 132), 1),
        tiles_per_sm=-(-work // plan.usable_sms),
        mean_tiles_per_sm=work / min(work, plan.usable_sms),
        resident=plan.resident_blocks,
        steps=plan.steps,
        persistent=schedule.persistent,
        cluster_blocks=plan.cluster_blocks,
        tensor_us=2 * outputs * tile_k * device.sm_count / device.tflops(dag.dtype) / 1e6,
        is_wgmma=dag.is_asynchronous,
        is_wmma=dag.is_opaque,
        is_dense_instruction=intrinsic.shape[2] * element_bytes >= 32
        and (intrinsic.shape[0] > 8 or not device.has_tma),
        consumer_warps=plan.consumer_warps,
        loader_warps=plan.loader_threads // WARP_THREADS,
        specialised=schedule.producers > 0,
        stages=schedule.stages,
        instructions=schedule.frags_m * schedule.frags_n * tile_k / intrinsic.shape[2] / schedule.warps_k,
        chains=schedule.frags_m * schedule.frags_n,
        shared_read_bytes=sum(reads) * tile_k * element_bytes,
        landing_bytes=sum(due[operand] * operand.tile.size_bytes for operand in plan.operands),
        l2_bytes=sum(
            due[operand] * _l2_bytes(operand) / sharers
            for operand, sharers in zip(plan.operands, plan.sharers, strict=True)
        ),
        tma_copies=sum(lines / operand.box_lines for lines, operand in zip(tma_lines, by_tma, strict=True)),
        tma_lines=sum(tma_lines),
        im2col_lines=sum(
            lines for lines, operand in zip(tma_lines, by_tma, strict=True) if operand.loader == "im2col"
        ),
        async_vectors=sum(
            due[operand] * operand.vectors for operand in by_threads if plan.is_asynchronous(operand)
        )
        / WARP_THREADS,
        register_vectors=sum(due[operand] * operand.vectors for operand in by_registers) / WARP_THREADS,
        register_waits=max((due[operand] for operand in by_registers), default=0),
        gathers=sum(due[operand] * operand.gathered_elements for operand in by_threads) / WARP_THREADS,
        index_terms=max(
            (
                len(plan.depth.loops) - 1 + (len(operand.access.conditions) if operand.access else 4)
                for operand in by_threads
            ),
            default=0,
        ),
        multicast=plan.multicast_blocks > 1,
        unroll=schedule.unroll,
        outputs=outputs,
        output_bytes=output_bytes,
        staged_bytes=store.tile.size_bytes * schedule.warps_k if store.tile and store.mode == "staged" else 0,
        store_instructions=loading + (0 if store.mode == "tma" else outputs / store.vector / WARP_THREADS),
        scattered_sectors=scattered,
        epilogue_instructions=outputs
        / WARP_THREADS
        * sum(_FUNCTION_INSTRUCTIONS if op in FUNCTIONS else 1 for op in operations),
        epilogue_loads=any(isinstance(node, Load) for node in epilogue),
        is_staged=store.mode == "staged",
        is_tma_store=store.mode == "tma",
        store_waits=plan.store_pieces - plan.store_buffers if store.mode == "tma" else 0,
        cluster_splits=schedule.split_k if plan.splits_in_cluster else 0,
        scratch_splits=schedule.split_k if plan.partial_bytes else 0,
        other_launches=bool(packs) + len(plan.operator.earlier),
        pack_us=pack_bytes / bytes_per_us,
        pack_gathers=sum(pack.tensor.size for pack in packs) / WARP_THREADS / device.sm_count,
        register_headroom=register_limit(device, plan.threads * plan.resident_blocks) - plan.registers,
        tile_m=tile_m,
        tile_n=tile_n,
        tile_k=tile_k,
        swap=schedule.swap,
        raster=schedule.raster,
        warps_k=schedule.warps_k,
        keeps=plan.kept is not None,
        transposed_operands=plan.a.tile.transposed + plan.b.tile.transposed,
        narrowest_panel_bytes=min(plan.a.tile.pitch_bytes, plan.b.tile.pitch_bytes),
    )
