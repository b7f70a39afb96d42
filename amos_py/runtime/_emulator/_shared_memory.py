"""Shared memory, which remembers who wrote and read each word, and when.

Time is a vector clock with a slot for each actor: a warp, one of a warp's engines, or an mbarrier's
incoming copies. Two accesses are ordered only if barriers carried the first one's time to the second,
so a race is found whichever warp happens to run first.
"""

from dataclasses import dataclass

import numpy as np

from ._faults import AccessFault
from ._global_memory import as_units, check_access

_WORD_BYTES = 4
_NOBODY = -1
SEEN, FENCED = 0, 1  # the rows of a clock: what happened before, and what did so before a proxy fence


class Actors:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.names: list[str] = []
        self.is_background = np.zeros(capacity, bool)
        self.uses_async_proxy = np.zeros(capacity, bool)

    def add(self, name: str, *, background: bool = False, async_proxy: bool = False) -> int:
        slot = len(self.names)
        self.names.append(name)
        self.is_background[slot], self.uses_async_proxy[slot] = background, async_proxy
        return slot

    def clock(self) -> np.ndarray:
        return np.zeros((2, self.capacity), np.int32)


@dataclass(frozen=True)
class Stamp:
    actor: int
    time: int
    clock: np.ndarray  # of the warp that issues the access


class SharedMemory:
    def __init__(self, size_bytes: int, regions: dict[str, range], actors: Actors) -> None:
        self._data = np.zeros(size_bytes, np.uint8)
        self._regions = regions
        self._actors = actors
        self._words = -(-size_bytes // _WORD_BYTES)
        self._writer = np.full(self._words, _NOBODY, np.int32)
        self._written_at = np.zeros(self._words, np.int32)
        self._read_at: dict[int, np.ndarray] = {}

    def name(self, offset: int) -> str:
        names = [name for name, region in self._regions.items() if offset in region]
        return f"byte {offset} of shared memory ({' or '.join(names) or 'no buffer'})"

    def read(self, offsets: np.ndarray, size: int, stamp: Stamp) -> np.ndarray:
        words = self._words_of(offsets, size)
        writers = self._writer[words]
        self._refuse(words, size, writers == _NOBODY, "read of unwritten {place}")
        self._check_writers(words, size, writers, stamp, "read")
        if self._actors.uses_async_proxy[stamp.actor]:
            unfenced = ~self._actors.uses_async_proxy[writers] & (
                self._written_at[words] > stamp.clock[FENCED, writers]
            )
            self._refuse(
                words, size, unfenced, "missing proxy fence: {place} was written by {other}", writers
            )
        if stamp.actor not in self._read_at:
            self._read_at[stamp.actor] = np.zeros(self._words, np.int32)
        self._read_at[stamp.actor][words] = stamp.time
        return as_units(self._data, size)[offsets // size].view(np.uint8).reshape(-1, size)

    def write(self, offsets: np.ndarray, data: np.ndarray, stamp: Stamp) -> None:
        size = data.shape[1]
        words = self._words_of(offsets, size)
        self._check_writers(words, size, self._writer[words], stamp, "write")
        for reader, times in self._read_at.items():
            # A barrier alone does not keep TMA from overtaking an ordinary read.
            crosses = self._actors.uses_async_proxy[stamp.actor] > self._actors.uses_async_proxy[reader]
            unordered = times[words] > stamp.clock[FENCED if crosses else SEEN, reader]
            problem = f"race: write to {{place}}, which {self._actors.names[reader]} may still be reading"
            self._refuse(words, size, unordered, problem)
        self._writer[words], self._written_at[words] = stamp.actor, stamp.time
        as_units(self._data, size)[offsets // size] = as_units(np.ascontiguousarray(data).reshape(-1), size)

    def _words_of(self, offsets: np.ndarray, size: int) -> np.ndarray:
        check_access("shared memory", offsets, size, len(self._data))
        return ((offsets // _WORD_BYTES)[:, None] + np.arange(max(size // _WORD_BYTES, 1))).ravel()

    def _check_writers(
        self, words: np.ndarray, size: int, writers: np.ndarray, stamp: Stamp, verb: str
    ) -> None:
        unordered = self._written_at[words] > stamp.clock[SEEN, writers]
        if unordered.any():
            in_flight = self._actors.is_background[writers[unordered.argmax()]]
            problem = (
                "{place}, still in flight from {other}"
                if in_flight
                else "{place}, with no barrier since {other} wrote it"
            )
            self._refuse(words, size, unordered, f"race: {verb} of {problem}", writers)

    def _refuse(
        self, words: np.ndarray, size: int, wrong: np.ndarray, problem: str, others: np.ndarray | None = None
    ) -> None:
        if wrong.any():
            first = int(wrong.argmax())
            other = "" if others is None else self._actors.names[others[first]]
            place = self.name(int(words[first]) * _WORD_BYTES)
            raise AccessFault(problem.format(place=place, other=other), first // max(size // _WORD_BYTES, 1))
