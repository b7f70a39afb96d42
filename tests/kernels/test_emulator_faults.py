"""The emulator can fail: each test plants one fault in the lowering."""

from dataclasses import replace

import numpy as np
import pytest
from plans import plainest_plan

from amos_py.hw_abstraction._machine import Engine
from amos_py.hw_abstraction._shared_tile import SharedTile
from amos_py.hw_abstraction.cuda import _synchronization as sync
from amos_py.hw_abstraction.cuda._wgmma import WGMMAAsync
from amos_py.ir._builder import KernelBuilder
from amos_py.runtime._emulator import EmulationError, verify
from amos_py.runtime._emulator._faults import AccessFault
from amos_py.runtime._emulator._shared_memory import Actors, SharedMemory, Stamp
from amos_py.runtime._emulator._warp import Threads
from amos_py.tensorization_phases.cuda._block import Block
from amos_py.tensorization_phases.cuda._points import LoopPoint
from amos_py.tensorization_phases.cuda.parts import _epilogue, _loaders, _producers

WGMMA = {"intrinsic": "wgmma_fp16_fp32", "shape": "64x32x16", "tile_k": 64, "stages": 2}
WMMA = {
    "intrinsic": "wmma_fp16_fp32",
    "shape": "16x16x16",
    "warps_m": 2,
    "warps_n": 2,
    "tile_k": 32,
    "stages": 2,
}
ALIGNED, MISALIGNED = "dense:m=60,n=32,k=256", "dense:m=60,n=32,k=255"


def found(plant, workload, **knobs):
    plan = plainest_plan(workload, **knobs)
    assert verify(plan) is None
    plant()
    problem = verify(plan)
    assert problem is not None
    return problem


@pytest.fixture
def drop(monkeypatch):
    """Leave out every call of these device functions."""
    call = KernelBuilder.call

    def dropping(*functions):
        def call_others(builder, function, *arguments):
            if function not in functions:
                call(builder, function, *arguments)

        return lambda: monkeypatch.setattr(KernelBuilder, "call", call_others)

    return dropping


def test_one_idle_lane_among_many_in_lockstep_is_not_converged():
    threads = Threads("pack", 0, np.arange(64), {})
    threads.mask[63] = False
    with pytest.raises(EmulationError, match="only part of a warp"):
        threads.require_converged("shfl")


def test_missing_barrier_in_the_main_loop(monkeypatch):
    problem = found(lambda: monkeypatch.setattr(Block, "sync_block", lambda block: None), ALIGNED, **WMMA)
    assert "shared memory (a" in problem
    assert "in thread 16 of block 0" in problem


def test_missing_barrier_before_the_stages_are_reused(monkeypatch):
    synchronize, calls = Block.sync_consumers, []

    def skip_first(block):
        if calls:
            synchronize(block)
        calls.append(block)

    problem = found(lambda: monkeypatch.setattr(Block, "sync_consumers", skip_first), ALIGNED, **WMMA)
    assert problem.startswith("race: ")


@pytest.mark.parametrize("writer_runs_first", [True, False])
def test_race_is_found_whichever_warp_runs_first(writer_runs_first):
    actors = Actors(2)
    memory = SharedMemory(16, {"tile": range(16)}, actors)
    writer, reader = (Stamp(actors.add(name), 2, actors.clock()) for name in ("writer", "reader"))
    word, data = np.array([0]), np.ones((1, 4), np.uint8)
    memory.write(word, data, replace(writer, time=1))
    writer.clock[0], reader.clock[0] = (2, 0), (1, 2)  # a barrier came after that first write only
    steps = [lambda: memory.write(word, data, writer), lambda: memory.read(word, 4, reader)]
    first, second = steps if writer_runs_first else steps[::-1]
    first()
    with pytest.raises(AccessFault, match=r"race: .*tile"):
        second()


def test_read_of_a_copy_that_is_still_in_flight(drop):
    assert "still in flight from cp.async" in found(drop(sync.wait(Engine.COPY, 0)), ALIGNED, **WMMA)


def test_stage_released_too_early(monkeypatch):
    end = WGMMAAsync.end

    def plant():
        monkeypatch.setattr(WGMMAAsync, "end", lambda self, builder, pending: end(self, builder, pending + 1))

    problem = found(plant, ALIGNED, **WGMMA)
    assert "race: write to byte 0 of shared memory (a" in problem
    assert "wgmma of warp 0 of block 0 may still be reading" in problem


def test_wrong_swizzle_in_a_threads_stores(monkeypatch):
    offset = SharedTile.offset

    def plant():
        monkeypatch.setattr(
            SharedTile, "offset", lambda tile, line, byte, atom=0: offset(tile, line + atom, byte)
        )

    assert "differ from the reference" in found(plant, MISALIGNED, **WGMMA)


def test_wrong_swizzle_in_a_tensor_map(monkeypatch):
    tensor_map = KernelBuilder.tensor_map

    def plant():
        monkeypatch.setattr(
            KernelBuilder,
            "tensor_map",
            lambda builder, box: tensor_map(builder, replace(box, swizzle_bytes=0)),
        )

    assert "differ from the reference" in found(plant, ALIGNED, **WGMMA)


def test_out_of_bounds_store(monkeypatch):
    locate = _epilogue.output_point

    def plant():
        monkeypatch.setattr(_epilogue, "output_point", lambda *place: LoopPoint(locate(*place).values))

    problem = found(plant, ALIGNED, store="direct", **WGMMA)
    assert problem.startswith("out-of-bounds 4-byte access at byte 3840 of ")
    assert "in thread 112 of block 0" in problem


def test_misaligned_load(monkeypatch):
    def plant():
        monkeypatch.setattr(_loaders, "in_bytes", lambda offset, bits: offset * 2 + 2)

    assert found(plant, ALIGNED, **WMMA).startswith("misaligned 16-byte access at byte 2 of a ")


def test_missing_proxy_fence(drop):
    assert found(drop(sync.FENCE_PROXY), MISALIGNED, **WGMMA).startswith("missing proxy fence")


def test_tma_refills_a_stage_that_ldmatrix_read_with_no_fence_between(drop):
    knobs = {"intrinsic": "mma_fp16_fp32", "shape": "16x8x16", "tile_k": 64, "stages": 2, "producers": 1}
    assert "may still be reading" in found(drop(sync.FENCE_PROXY), ALIGNED, **knobs)


def test_read_of_unwritten_shared_memory(monkeypatch):
    def plant():
        monkeypatch.setattr(_loaders.RegisterLoader, "deliver", lambda *arguments: None)

    assert found(plant, MISALIGNED, **WMMA).startswith("read of unwritten byte")


def test_deadlock(drop):
    problem = found(drop(sync.MBARRIER_ARRIVE), ALIGNED, **WGMMA)
    assert problem.startswith("deadlock")
    assert "barriers" in problem


def test_accumulators_read_before_wgmma_ends(drop):
    assert "wgmma is still using" in found(drop(sync.wait(Engine.WGMMA, 0)), ALIGNED, store="direct", **WGMMA)


def test_block_that_ends_while_its_peers_read_from_it(monkeypatch):
    call, waits = KernelBuilder.call, []

    def skip_last_meeting(builder, function, *arguments):
        waits.append(function)
        if function is not sync.CLUSTER_ARRIVE_RELAXED and (
            function is not sync.CLUSTER_WAIT or waits.count(function) == 1
        ):
            call(builder, function, *arguments)

    def plant():
        monkeypatch.setattr(KernelBuilder, "call", skip_last_meeting)

    assert "which has ended" in found(plant, ALIGNED, split_k=2, split_mode="cluster", **WMMA)


def test_arrival_at_a_peer_that_nobody_waits_for(monkeypatch):
    def plant():
        monkeypatch.setattr(_producers._Ring, "is_refilled", lambda *arguments: True)

    assert "after it has ended" in found(plant, "dense:m=60,n=64,k=256", multicast="a2", **WGMMA)


def test_unknown_call(monkeypatch):
    finish = KernelBuilder.finish

    def plant():
        monkeypatch.setattr(KernelBuilder, "finish", lambda *arguments: replace(finish(*arguments), calls={}))

    assert "has no twin for" in found(plant, ALIGNED, **WMMA)
