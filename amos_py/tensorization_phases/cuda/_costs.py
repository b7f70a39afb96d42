"""The analytic model's costs: today's, and those that earlier versions of the generator had."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """What each event costs, in cycles unless the name says otherwise. tools/fit_costs.py fitted them on an H100."""

    launch_us: float = 0.568
    cluster_launch_us: float = 0.199
    warp_launch_us: float = 0.0519
    other_launch_us: float = 1.49
    start: float = 476
    stage_set_up: float = 53.5
    load_latency: float = 982
    gather_latency: float = 563
    dram_slowdown: float = 0.895
    narrow_line_slowdown: float = 0.0915
    awaited_slowdown: float = 0.516
    outrun_slowdown: float = 0.89  # this applies where only an awaited instruction reaches the full rate
    hidden_layout_slowdown: float = 1.5
    narrow_slowdown: float = 0.379
    lone_warpgroup_slowdown: float = 0.0295
    shared_byte: float = 0.00447
    landing_byte: float = 0.00536
    l2_byte: float = 0.0126
    shared_contention: float = 0.0302  # even traffic that is hidden costs power, and so clock speed
    l2_contention: float = 0.603
    tma_line: float = 0.875
    im2col_line: float = 0.498
    tma_copy: float = 10.1
    async_vector: float = 5.62
    gather: float = 3.34
    index_term: float = 0.0236
    lone_warp_slowdown: float = 0.972  # a warp cannot issue as fast as the four schedulers together
    step: float = 17.4
    loop_turn: float = 8.9
    block_barrier: float = 246
    multicast_step: float = 19.4
    instruction: float = 4.23
    awaited_instruction: float = 6.38
    epilogue: float = 124
    staged_epilogue: float = 81.6
    tma_epilogue: float = 191
    staged_byte: float = 0.0133
    output_byte: float = 0.0273
    store_instruction: float = 1.61
    scattered_sector: float = 1.44
    epilogue_instruction: float = 0.317
    epilogue_load: float = 454
    store_wait: float = 108
    cluster_reduction: float = 1050
    peer_byte: float = 0.0422
    scratch_reduction: float = 1710
    scratch_byte: float = 0.0409
    pack_slowdown: float = 0.342
    pack_gather: float = 6.06
    block_turnover: float = 1770
    sharpness: float = 1.76  # how well different units overlap: infinity would be perfectly
    patch_read: float = 1.0
    patch_instruction: float = 0.25
    patch_wait: float = 40
    turn: float = 100
    tail_meeting: float = 1700
    tail_byte: float = 0.03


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
    pack_slowdown=0.342, pack_gather=6.06, block_turnover=1770, sharpness=1.76,
)  # fmt: skip
