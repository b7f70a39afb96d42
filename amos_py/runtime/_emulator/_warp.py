"""One warp: its lanes, its registers, its clock, and its view of memory and barriers."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...hw_abstraction import WARP_THREADS, Blocking, Engine, Lanes, RegisterFile
from ._barriers import CountingBarrier, MBarrier
from ._faults import AccessFault, EmulationError
from ._global_memory import GlobalBuffer
from ._shared_memory import FENCED, SEEN, Stamp

if TYPE_CHECKING:
    from ._cluster import EmulatedCluster

_RANK_SHIFT = 24  # an address in another block's window carries its rank, plus one
_OFFSET_MASK = (1 << _RANK_SHIFT) - 1
_UNSET = 0xA5  # every byte of a new register holds this


def _varies(value: Lanes) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0


@lru_cache(32)
def _unset_registers(count: int, lanes: int, dtype: str) -> np.ndarray:
    return np.full((count, lanes * np.dtype(dtype).itemsize), _UNSET, np.uint8).view(dtype)


class EmulatedRegisters:
    def __init__(self, warp: Threads, count: int, dtype: str) -> None:
        self._warp = warp
        self.values = _unset_registers(count, len(warp.mask), dtype).copy()
        self.writer: Engine | None = None

    def get(self, index: int) -> np.ndarray:
        self._check(index)
        return self.values[index].astype(self.values.dtype if self.values.dtype.kind == "f" else np.int64)

    def set(self, index: int, value: Lanes) -> None:
        self._check(index)
        np.copyto(self.values[index], np.asarray(value), casting="unsafe", where=self._warp.mask)

    def _check(self, index: int) -> None:
        if not 0 <= index < len(self.values):
            self._warp.fail(f"out-of-bounds register {index} of {len(self.values)}")
        if self.writer:
            self._warp.fail(f"use of a register that {self.writer.value} is still using")


class Threads:
    """Threads in lockstep that share nothing. A kernel without shared memory runs as thousands at a time."""

    def __init__(
        self, kernel: str, block: Lanes, thread: np.ndarray, buffers: dict[str, GlobalBuffer]
    ) -> None:
        self.kernel = kernel
        self.block = block
        self.thread = thread
        self.lane = thread % WARP_THREADS
        self.mask = np.ones(len(thread), bool)
        self.is_early = False
        self._buffers = buffers

    def fail(self, problem: str, lane: int | None = None) -> NoReturn:
        lane = int(self.mask.argmax()) if lane is None else lane
        block = self.block[lane] if isinstance(self.block, np.ndarray) else self.block
        raise EmulationError(f"{problem}, in thread {self.thread[lane]} of block {block} of {self.kernel}")

    def _blame(self, fault: AccessFault, accesses: int = 0, where: np.ndarray | None = None) -> NoReturn:
        lanes = np.flatnonzero(self.mask if where is None else where)
        self.fail(str(fault), int(lanes[fault.access if len(lanes) == accesses else 0]))

    def allocate(self, count: int, dtype: str) -> EmulatedRegisters:
        return EmulatedRegisters(self, count, dtype)

    def branch(self, outer: np.ndarray, condition: Lanes, wanted: bool) -> bool:
        if not isinstance(condition, np.ndarray):
            self.mask = outer
            return bool(condition) == wanted
        self.mask = outer & (condition if wanted else ~condition)
        return bool(np.count_nonzero(self.mask))

    def active(self, value: Lanes, where: np.ndarray | None = None) -> np.ndarray:
        where = self.mask if where is None else where
        return value[where] if _varies(value) else np.full(np.count_nonzero(where), value)

    def uniform(self, value: Lanes) -> int:
        if not _varies(value):
            return int(value)
        values = value[self.mask]
        if np.count_nonzero(values != values[0]):
            self.fail("lanes disagree on a value that the whole warp must share")
        return int(values[0])

    def require_converged(self, instruction: str) -> None:
        if np.count_nonzero(self.mask) < len(self.mask):
            self.fail(f"{instruction} is reached by only part of a warp")

    def read_global(
        self, buffer: str, offsets: np.ndarray, size: int, where: np.ndarray | None = None
    ) -> np.ndarray:
        try:
            return self._buffer(buffer).read(offsets, size)
        except AccessFault as fault:
            self._blame(fault, len(offsets), where)

    def write_global(self, buffer: str, offsets: np.ndarray, data: np.ndarray) -> None:
        try:
            self._buffer(buffer).write(offsets, data)
        except AccessFault as fault:
            self._blame(fault, len(offsets))

    def _buffer(self, name: str) -> GlobalBuffer:
        if self.is_early:
            self.fail(f"use of {name} before the wait for the earlier kernel")
        return self._buffers[name]


class EmulatedWarp(Threads):
    shared_base = 1024  # the hardware keeps the first kilobyte

    def __init__(self, cluster: EmulatedCluster, rank: int, index: int) -> None:
        block = cluster.first_block + rank
        super().__init__(
            cluster.launch.kernel, block, index * WARP_THREADS + np.arange(WARP_THREADS), cluster.buffers
        )
        self.rank = rank
        self.index = index
        self._cluster = cluster
        self._name = f"warp {index} of block {block}"
        self._actor = cluster.actors.add(self._name)
        self._clock = cluster.actors.clock()
        self._clock[SEEN, self._actor] = 1
        self._engines: dict[Engine, int] = {}
        # This counts the batches of each engine's work. A batch ends at a commit or an arrival.
        self._issued = dict.fromkeys(Engine, 0)
        self._groups: dict[Engine, list[int]] = {engine: [] for engine in Engine}
        # These are the registers that an engine uses, each with the last batch that does.
        self._held: dict[Engine, dict[RegisterFile, int]] = {engine: {} for engine in Engine}
        self._publishes_barriers = False
        self._cluster_phase = 0
        self._arrivals_at_peers: dict[int, int] = {}  # the time of its last arrival at each block's barriers

    # Memory.

    def peer_address(self, address: Lanes, rank: Lanes) -> Lanes:
        return address & _OFFSET_MASK | rank + 1 << _RANK_SHIFT

    def _locate(self, addresses: Any) -> tuple[int, Any]:
        window = int(addresses.flat[0] if _varies(addresses) else addresses) >> _RANK_SHIFT
        rank = window - 1 if window > 0 else self.rank
        if rank != self.rank:
            if rank >= len(self._cluster.shared):
                self.fail(f"out-of-bounds access to block {rank} of a cluster of {len(self._cluster.shared)}")
            if not self._cluster.running[rank]:
                self.fail(f"access to the shared memory of block {rank} of the cluster, which has ended")
        return rank, addresses - ((max(window, 0) << _RANK_SHIFT) + self.shared_base)

    def _engine(self, engine: Engine) -> int:
        if engine not in self._engines:
            name = f"{engine.value} of {self._name}"
            self._engines[engine] = self._cluster.actors.add(
                name, background=True, async_proxy=engine != Engine.COPY
            )
        return self._engines[engine]

    def _stamp(self, engine: Engine | None) -> Stamp:
        if engine is None:
            return Stamp(self._actor, self._clock[SEEN, self._actor], self._clock)
        return Stamp(self._engine(engine), self._issued[engine] + 1, self._clock)

    def read_shared(self, addresses: np.ndarray, size: int, engine: Engine | None = None) -> np.ndarray:
        rank, offsets = self._locate(addresses)
        try:
            return self._cluster.shared[rank].read(offsets, size, self._stamp(engine))
        except AccessFault as fault:
            self._blame(fault, len(offsets))

    def write_shared(self, addresses: np.ndarray, data: np.ndarray, engine: Engine | None = None) -> None:
        rank, offsets = self._locate(addresses)
        try:
            self._cluster.shared[rank].write(offsets, data, self._stamp(engine))
        except AccessFault as fault:
            self._blame(fault, len(offsets))

    def deliver(self, addresses: np.ndarray, data: np.ndarray, barrier: int) -> None:
        """The bytes are there at once, but only a wait on the barrier makes them safe to read."""
        rank, offsets = self._locate(addresses)
        signal = self._mbarrier(barrier)
        try:
            self._cluster.shared[rank].write(
                offsets, data, Stamp(signal.actor, signal.phase + 1, self._clock)
            )
        except AccessFault as fault:
            self._blame(fault)
        signal.land(data.size)

    # Engines.

    def commit(self, engine: Engine) -> None:
        self._issued[engine] += 1
        self._groups[engine].append(self._issued[engine])

    def wait(self, engine: Engine, pending_groups: int) -> None:
        groups = self._groups[engine]
        if len(groups) <= pending_groups:
            return
        done = self._clock[SEEN, self._engine(engine)] = groups[-1 - pending_groups]
        held = self._held[engine]
        for registers in [registers for registers, batch in held.items() if batch <= done]:
            registers.writer = None
            del held[registers]

    def hold(self, registers: RegisterFile, engine: Engine) -> None:
        registers.writer = engine
        self._held[engine][registers] = self._issued[engine] + 1

    def fence_proxy(self) -> None:
        self._clock[FENCED] = self._clock[SEEN]
        self._clock[SEEN, self._actor] += 1

    # Barriers.

    def _release(self) -> np.ndarray:
        clock = self._clock.copy()
        self._clock[SEEN, self._actor] += 1
        self._cluster.events += 1
        return clock

    def _pass(self, barrier: CountingBarrier, phase: int, name: str) -> Blocking:
        while barrier.phase == phase:
            yield name
        np.maximum(self._clock, barrier.released[phase], out=self._clock)

    def arrive(self, barrier: int, threads: int) -> int:
        """It returns the phase that the arrival counts towards."""
        return self._cluster.block_barriers[self.rank, barrier].arrive(
            self._release(), threads // WARP_THREADS
        )

    def synchronize(self, barrier: int, threads: int) -> Blocking:
        counter = self._cluster.block_barriers[self.rank, barrier]
        yield from self._pass(counter, self.arrive(barrier, threads), f"barrier {barrier}")

    def publish_barriers(self) -> None:
        self._publishes_barriers = True

    def cluster_arrive(self, publish: bool = True) -> None:
        self.require_converged("the cluster's barrier")
        clock = self._release()
        ordered = clock if publish or self._publishes_barriers else None
        self._publishes_barriers = False
        self._cluster_phase = self._cluster.barrier.arrive(ordered, self._cluster.warp_count)

    def cluster_wait(self) -> Blocking:
        yield from self._pass(self._cluster.barrier, self._cluster_phase, "the cluster's barrier")

    def barrier_init(self, address: int, arrivals: int) -> None:
        rank, offset = self._locate(address)
        self.write_shared(np.array([address]), np.zeros((1, 8), np.uint8))
        name = f"the mbarrier at {self._cluster.shared[rank].name(offset)}"
        created = (self._actor, int(self._clock[SEEN, self._actor]))
        self._cluster.mbarriers[rank, offset] = MBarrier(name, arrivals, self._cluster.actors, created)

    def _mbarrier(self, address: int) -> MBarrier:
        barrier = self._cluster.mbarriers.get(self._locate(address))
        if barrier is None or self._clock[SEEN, barrier.created[0]] < barrier.created[1]:
            self.fail(
                f"race: the mbarrier at shared address {address & _OFFSET_MASK} may not be initialised yet"
            )
        return barrier

    def barrier_arrive(
        self, address: int, arrivals: int, expect_bytes: int = 0, after: Engine | None = None
    ) -> None:
        barrier, clock = self._mbarrier(address), self._release()
        if (rank := self._locate(address)[0]) != self.rank:
            self._arrivals_at_peers[rank] = int(clock[SEEN, self._actor])
        if after is not None:
            self._issued[after] += 1
            clock[SEEN, self._engine(after)] = self._issued[after]
        try:
            barrier.arrive(clock, arrivals, expect_bytes)
        except AccessFault as fault:
            self._blame(fault)

    def require_arrivals_awaited(self, warps: list[EmulatedWarp]) -> None:
        """Call this once all have ended. An arrival still on its way to a block that ends fails the launch."""
        for rank, time in self._arrivals_at_peers.items():
            if all(warp._clock[SEEN, self._actor] < time for warp in warps if warp.rank == rank):
                self.fail(f"an arrival may reach block {rank} of the cluster after it has ended")

    def barrier_wait(self, address: int, parity: int) -> Blocking:
        barrier = self._mbarrier(address)
        while barrier.phase % 2 == parity:
            yield barrier.name
        np.maximum(self._clock, barrier.released, out=self._clock)
