"""What the twin of a device function may ask of the emulator."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any, NoReturn, Protocol

import numpy as np

Lanes = Any  # an array with a value for each lane, or one Python number that all lanes share
Blocking = Iterator[str]  # yields what it is waiting for, until it can go on


class Engine(Enum):
    """A unit that works on after the instruction that started it has returned."""

    COPY = "cp.async"
    WGMMA = "wgmma"
    BULK_STORE = "TMA store"


class RegisterFile(Protocol):
    values: np.ndarray  # [register, lane]
    writer: Engine | None  # this engine still reads or writes the registers


@dataclass(frozen=True)
class RegisterPointer:
    file: RegisterFile
    index: int

    def view(self, count: int) -> np.ndarray:
        """[register, lane]; writing to it writes the registers."""
        registers = self.file.values[self.index : self.index + count]
        if self.index < 0 or len(registers) < count:
            raise IndexError(f"registers {self.index} to {self.index + count - 1} do not exist")
        return registers


class Warp(Protocol):
    """Memory comes and goes as uint8 [access, byte]; each access must be aligned to its size."""

    mask: np.ndarray  # the lanes that are running
    lane: np.ndarray
    index: int  # the warp's number within its block
    rank: int  # its block's number within the cluster
    shared_base: int
    is_early: bool  # the kernel before this one may still be running

    def fail(self, problem: str) -> NoReturn: ...
    def active(self, value: Lanes, where: np.ndarray | None = None) -> np.ndarray: ...
    def uniform(self, value: Lanes) -> int: ...
    def require_converged(self, instruction: str) -> None: ...
    def peer_address(self, address: Lanes, rank: Lanes) -> Lanes: ...

    def read_global(
        self, buffer: str, offsets: np.ndarray, size: int, where: np.ndarray | None = None
    ) -> np.ndarray: ...
    def write_global(self, buffer: str, offsets: np.ndarray, data: np.ndarray) -> None: ...
    def read_shared(self, addresses: np.ndarray, size: int, engine: Engine | None = None) -> np.ndarray: ...
    def write_shared(self, addresses: np.ndarray, data: np.ndarray, engine: Engine | None = None) -> None: ...
    def deliver(self, addresses: np.ndarray, data: np.ndarray, barrier: int) -> None: ...

    def commit(self, engine: Engine) -> None: ...
    def wait(self, engine: Engine, pending_groups: int) -> None: ...
    def hold(self, registers: RegisterFile, engine: Engine) -> None: ...
    def fence_proxy(self) -> None: ...
    def synchronize(self, barrier: int, threads: int) -> Blocking: ...
    def arrive(self, barrier: int, threads: int) -> int: ...
    def cluster_arrive(self, publish: bool = True) -> None: ...
    def publish_barriers(self) -> None: ...
    def cluster_wait(self) -> Blocking: ...
    def barrier_init(self, address: int, arrivals: int) -> None: ...
    def barrier_arrive(
        self, address: int, arrivals: int, expect_bytes: int = 0, after: Engine | None = None
    ) -> None: ...
    def barrier_wait(self, address: int, parity: int) -> Blocking: ...
