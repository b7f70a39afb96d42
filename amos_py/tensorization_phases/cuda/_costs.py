"""The analytic model's costs: today's, and those that earlier versions of the generator had."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """What each event costs, in cycles unless the name says otherwise. tools/fit_costs.py fitted them on an H200."""

    launch_us: float = 0.727
    cluster_launch_us: float = 0.234
    warp_launch_us: float = 0.0336
    other_launch_us: float = 0.94
    start: float = 352
    stage_set_up: float = 30.3
    load_latency: float = 1150
    gather_latency: float = 575
    dram_slowdown: float = 0.897
    narrow_line_slowdown: float = 0.0526
    awaited_slowdown: float = 0.482
    outrun_slowdown: float = 1.46  # this applies where only an awaited instruction reaches the full rate
    hidden_layout_slowdown: float = 1.5
    narrow_slowdown: float = 0.381
    lone_warpgroup_slowdown: float = 0.0291
    shared_byte: float = 0.00365
    landing_byte: float = 0.00507
    l2_byte: float = 0.00753
    shared_contention: float = 0.0329  # even traffic that is hidden costs power, and so clock speed
    l2_contention: float = 0.719
    tma_line: float = 0.801
    im2col_line: float = 0.439
    tma_copy: float = 10.4
    async_vector: float = 10.4
    gather: float = 4.01
    index_term: float = 0.0226
    lone_warp_slowdown: float = 1.08  # a warp cannot issue as fast as the four schedulers together
    step: float = 13.9
    loop_turn: float = 8.76
    block_barrier: float = 240
    multicast_step: float = 17.6
    instruction: float = 5.2
    awaited_instruction: float = 6.92
    epilogue: float = 128
    staged_epilogue: float = 85
    tma_epilogue: float = 192
    staged_byte: float = 0.0159
    output_byte: float = 0.0336
    store_instruction: float = 1.59
    scattered_sector: float = 1.44
    epilogue_instruction: float = 0.246
    epilogue_load: float = 477
    store_wait: float = 76.9
    cluster_reduction: float = 745
    peer_byte: float = 0.0451
    scratch_reduction: float = 1520
    scratch_byte: float = 0.0406
    pack_slowdown: float = 0.343
    pack_gather: float = 15.7
    block_turnover: float = 477
    sharpness: float = 1.59  # how well different units overlap: infinity would be perfectly
    patch_read: float = 2.97
    patch_instruction: float = 0.256
    patch_wait: float = 38.1
    turn: float = 121
    tail_meeting: float = 1790
    tail_byte: float = 0.0364
    synchronous_slowdown: float = 0.972  # this applies where no awaited instruction is faster
    spill_registers: float = 16.3  # With fewer to spare, the compiler spills or loads its fragments late.
    spill_slowdown: float = 0.247
    ragged_dram_slowdown: float = 0.15
    crowding: float = 1  # Zero ignores the SMs that clusters leave idle.


COSTS = Costs()
# A whole space keeps the model of its own day, so that its prior and its surrogate answer every release alike.
COSTS_OF_VERSION_2 = Costs(
    launch_us=0.568, cluster_launch_us=0.199, warp_launch_us=0.0519, other_launch_us=1.49, start=476,
    stage_set_up=53.5, load_latency=982, gather_latency=563, dram_slowdown=0.895,
    narrow_line_slowdown=0.0915, awaited_slowdown=0.516, outrun_slowdown=0.89, hidden_layout_slowdown=1.5,
    narrow_slowdown=0.379, lone_warpgroup_slowdown=0.0295, shared_byte=0.00447, landing_byte=0.00536,
    l2_byte=0.0126, shared_contention=0.0302, l2_contention=0.603, tma_line=0.875, im2col_line=0.498,
    tma_copy=10.1, async_vector=5.62, gather=3.34, index_term=0.0236, lone_warp_slowdown=0.972, step=17.4,
    loop_turn=8.9, block_barrier=246, multicast_step=19.4, instruction=4.23, awaited_instruction=6.38,
    epilogue=124, staged_epilogue=81.6, tma_epilogue=191, staged_byte=0.0133, output_byte=0.0273,
    store_instruction=1.61, scattered_sector=1.44, epilogue_instruction=0.317, epilogue_load=454,
    store_wait=108, cluster_reduction=1050, peer_byte=0.0422, scratch_reduction=1710, scratch_byte=0.0409,
    pack_slowdown=0.342, pack_gather=6.06, block_turnover=1770, sharpness=1.76, synchronous_slowdown=1,
    spill_slowdown=0, ragged_dram_slowdown=0, crowding=0,
)  # fmt: skip
