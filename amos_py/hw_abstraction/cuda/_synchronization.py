"""Barriers, fences, and the waits for asynchronous engines."""

from functools import cache

import numpy as np

from ...ir import C_TYPES, DeviceFunction, asm
from .._machine import Blocking, Engine, Lanes, Warp

_COMMIT = {
    Engine.COPY: "cp.async.commit_group",
    Engine.WGMMA: "wgmma.commit_group.sync.aligned",
    Engine.BULK_STORE: "cp.async.bulk.commit_group",
}
_WAIT = {
    Engine.COPY: "cp.async.wait_group",
    Engine.WGMMA: "wgmma.wait_group.sync.aligned",
    Engine.BULK_STORE: "cp.async.bulk.wait_group.read",
}
MBARRIER_BYTES = 8


@cache
def commit(engine: Engine) -> DeviceFunction:
    name = f"{engine.name.lower()}_commit"
    return DeviceFunction(name, "", asm(f"{_COMMIT[engine]};"), lambda warp: warp.commit(engine))


@cache
def wait(engine: Engine, pending_groups: int) -> DeviceFunction:
    name = f"{engine.name.lower()}_wait_{pending_groups}"
    body = asm(f"{_WAIT[engine]} {pending_groups};")
    return DeviceFunction(name, "", body, lambda warp: warp.wait(engine, pending_groups))


def _synchronize(warp: Warp, barrier: Lanes, threads: int) -> Blocking:
    warp.require_converged("bar.sync")
    yield from warp.synchronize(warp.uniform(barrier), threads)


SYNC_THREADS = DeviceFunction(
    "sync_threads",
    "int barrier, int threads",
    asm("bar.sync %0, %1;", (), ['"r"(barrier)', '"r"(threads)']),
    _synchronize,
)


def _arrive_at_barrier(warp: Warp, barrier: Lanes, threads: int) -> None:
    warp.require_converged("bar.arrive")
    warp.arrive(warp.uniform(barrier), threads)


# The warp counts towards the barrier, and goes on.
ARRIVE_AT_BARRIER = DeviceFunction(
    "arrive_at_barrier",
    "int barrier, int threads",
    asm("bar.arrive %0, %1;", (), ['"r"(barrier)', '"r"(threads)']),
    _arrive_at_barrier,
)
IN_ANY_LANE = DeviceFunction(
    "in_any_lane",
    "bool holds",
    "return __any_sync(~0u, holds);",
    lambda warp, holds: bool(warp.active(holds).any()),
    "bool",
)
SYNC_WARP = DeviceFunction(
    "sync_warp", "", "__syncwarp();", lambda warp: warp.require_converged("__syncwarp")
)

# The compiler then knows that the value is the same throughout the warp.
WARP_UNIFORM = DeviceFunction(
    "warp_uniform",
    "int value",
    "return __shfl_sync(~0u, value, 0);",
    lambda warp, value: int(warp.active(value)[0]),
    "int32",
)
# The compiler then derives afresh all that follows from the value.
OPAQUE = DeviceFunction(
    "opaque", "int value", asm("", ['"+r"(value)']) + "\nreturn value;", lambda warp, value: value, "int32"
)
ELECT_ONE = DeviceFunction(
    "elect_one",
    "",
    "int elected;\n"
    + asm("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }", ['"=r"(elected)'])
    + "\nreturn elected;",
    lambda warp: warp.lane == 0,
    "bool",
)


@cache
def exchange(dtype: str) -> DeviceFunction:
    """The value held by the lane whose number differs in `bits`."""

    def twin(warp: Warp, value: np.ndarray, bits: Lanes) -> np.ndarray:
        warp.require_converged("__shfl_xor_sync")
        return value[np.arange(len(value)) ^ bits]

    body = "return __shfl_xor_sync(~0u, value, bits);"
    return DeviceFunction(f"exchange_{dtype}", f"{C_TYPES[dtype]} value, int bits", body, twin, dtype)


@cache
def set_registers(count: int, grows: bool) -> DeviceFunction:
    """A whole warpgroup calls it, to give registers back to its block, or to wait for those that others gave."""
    return DeviceFunction(
        f"{'take' if grows else 'keep_only'}_{count}_registers",
        "",
        asm(f"setmaxnreg.{'inc' if grows else 'dec'}.sync.aligned.u32 {count};"),
        lambda warp: warp.require_converged("setmaxnreg"),
    )


# This lets wgmma and TMA see what ordinary instructions wrote to shared memory.
FENCE_PROXY = DeviceFunction(
    "fence_proxy", "", asm("fence.proxy.async.shared::cta;"), lambda warp: warp.fence_proxy()
)

# A warp whose loads from a stage have all fed an awaited instruction needs no such fence, which would also wait for
# its loads from global memory. This emits no instruction, and tells the emulator so.
LOADS_HAVE_BEEN_USED = DeviceFunction("loads_have_been_used", "", "", lambda warp: warp.fence_proxy())

# ptxas moves nothing across this, which otherwise only ticks a counter of the profiler.
KEEP_ORDER = DeviceFunction("keep_order", "", asm("pmevent 0;"), lambda warp: None)


def _wait_for_earlier_kernels(warp: Warp) -> int:
    warp.require_converged("griddepcontrol.wait")
    warp.is_early = False
    return 0


# It returns a zero that the compiler cannot foresee, so no load whose address holds it can move above the wait.
WAIT_FOR_EARLIER_KERNELS = DeviceFunction(
    "wait_for_earlier_kernels",
    "",
    "int zero;\n" + asm("griddepcontrol.wait; mov.b32 %0, 0;", ['"=r"(zero)']) + "\nreturn zero;",
    _wait_for_earlier_kernels,
    "int32",
)
AFTER_THE_WAIT = DeviceFunction(
    "after_the_wait",
    "uchar* buffer, int zero",
    "return buffer + zero;",
    lambda warp, buffer, zero: buffer,
    "handle",
)
LET_NEXT_KERNEL_START = DeviceFunction(
    "let_next_kernel_start", "", asm("griddepcontrol.launch_dependents;"), lambda warp: None
)


def _cluster_wait(warp: Warp) -> Blocking:
    yield from warp.cluster_wait()


CLUSTER_ARRIVE = DeviceFunction(
    "cluster_arrive", "", asm("barrier.cluster.arrive.release;"), lambda warp: warp.cluster_arrive()
)
# This one publishes no writes, and so does not wait for the thread's stores to global memory.
CLUSTER_ARRIVE_RELAXED = DeviceFunction(
    "cluster_arrive_relaxed",
    "",
    asm("barrier.cluster.arrive.relaxed;"),
    lambda warp: warp.cluster_arrive(publish=False),
)
CLUSTER_WAIT = DeviceFunction("cluster_wait", "", asm("barrier.cluster.wait.acquire;"), _cluster_wait)


def _init(warp: Warp, barrier: Lanes, arrivals: int) -> None:
    for address in warp.active(barrier):
        warp.barrier_init(int(address), arrivals)


def _arrive(warp: Warp, barrier: Lanes, expect_bytes: int = 0, after: Engine | None = None) -> None:
    for address, lanes in zip(*np.unique(warp.active(barrier), return_counts=True), strict=True):
        warp.barrier_arrive(int(address), int(lanes), expect_bytes * int(lanes), after)


def _wait(warp: Warp, barrier: Lanes, parity: Lanes) -> Blocking:
    yield from warp.barrier_wait(warp.uniform(barrier), warp.uniform(parity))


_BARRIER = '"r"(barrier)'
MBARRIER_INIT = DeviceFunction(
    "mbarrier_init",
    "int barrier, int arrivals",
    asm("mbarrier.init.shared::cta.b64 [%0], %1;", (), [_BARRIER, '"r"(arrivals)']),
    _init,
)
MBARRIER_PUBLISH = DeviceFunction(
    "mbarrier_publish", "", asm("fence.mbarrier_init.release.cluster;"), lambda warp: warp.publish_barriers()
)
MBARRIER_ARRIVE = DeviceFunction(
    "mbarrier_arrive", "int barrier", asm("mbarrier.arrive.shared::cta.b64 _, [%0];", (), [_BARRIER]), _arrive
)
MBARRIER_ARRIVE_AT_PEER = DeviceFunction(
    "mbarrier_arrive_at_peer",
    "int barrier",
    asm("mbarrier.arrive.shared::cluster.b64 _, [%0];", (), [_BARRIER]),
    _arrive,
)
MBARRIER_EXPECT = DeviceFunction(
    "mbarrier_expect",
    "int barrier, int bytes",
    asm("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", (), [_BARRIER, '"r"(bytes)']),
    _arrive,
)
MBARRIER_ARRIVE_AFTER_COPIES = DeviceFunction(
    "mbarrier_arrive_after_copies",
    "int barrier",
    asm("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];", (), [_BARRIER]),
    lambda warp, barrier: _arrive(warp, barrier, after=Engine.COPY),
)
MBARRIER_WAIT = DeviceFunction(
    "mbarrier_wait",
    "int barrier, int parity",
    asm(
        "{ .reg .pred p; AGAIN: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra DONE; bra AGAIN; DONE: }",
        (),
        [_BARRIER, '"r"(parity)'],
    ),
    _wait,
)
