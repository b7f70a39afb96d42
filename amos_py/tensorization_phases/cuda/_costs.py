"""The analytic model's costs: today's, and those that earlier versions of the generator had."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """What each event costs, in cycles unless the name says otherwise. tools/fit_costs.py fitted them on an H200."""

    launch_us: float = 1.19
    cluster_launch_us: float = 0.21
    warp_launch_us: float = 0.033
    other_launch_us: float = 0.99
    start: float = 361
    stage_set_up: float = 30.1
    load_latency: float = 473
    gather_latency: float = 597
    dram_slowdown: float = 0.906
    narrow_line_slowdown: float = 0.0609
    awaited_slowdown: float = 0.567
    outrun_slowdown: float = 1.17  # this applies where only an awaited instruction reaches the full rate
    hidden_layout_slowdown: float = 1.5
    narrow_slowdown: float = 0.378
    lone_warpgroup_slowdown: float = 0.029
    shared_byte: float = 0.0038
    landing_byte: float = 0.00544
    l2_byte: float = 0.00771
    shared_contention: float = 0.0322  # even traffic that is hidden costs power, and so clock speed
    l2_contention: float = 0.668
    tma_line: float = 0.726
    im2col_line: float = 0.439
    tma_copy: float = 10.2
    async_vector: float = 9.23
    gather: float = 3.71
    index_term: float = 0.0222
    lone_warp_slowdown: float = 1.07  # a warp cannot issue as fast as the four schedulers together
    step: float = 14.3
    loop_turn: float = 8.76
    block_barrier: float = 240
    multicast_step: float = 17.9
    instruction: float = 5.06
    awaited_instruction: float = 5.71
    epilogue: float = 121
    staged_epilogue: float = 83.9
    tma_epilogue: float = 192
    staged_byte: float = 0.0152
    output_byte: float = 0.0291
    store_instruction: float = 1.51
    scattered_sector: float = 0.68
    epilogue_instruction: float = 0.259
    epilogue_load: float = 435
    store_wait: float = 77.8
    cluster_reduction: float = 762
    peer_byte: float = 0.042
    scratch_reduction: float = 1530
    scratch_byte: float = 0.0416
    pack_slowdown: float = 0.344
    pack_gather: float = 14
    block_turnover: float = 467
    sharpness: float = 1.58  # how well different units overlap: infinity would be perfectly
    patch_read: float = 3.2
    patch_instruction: float = 0.262
    patch_wait: float = 39.1
    turn: float = 113
    tail_meeting: float = 1720
    tail_byte: float = 0.0308
    synchronous_slowdown: float = 0.969  # this applies where no awaited instruction is faster
    spill_registers: float = 16  # With fewer to spare, the compiler spills or loads its fragments late.
    spill_slowdown: float = 0.244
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
