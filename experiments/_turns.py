"""Processes that compile side by side, and take the whole machine in turn to tune or to time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self


class Turns:
    """Within its `with` block a process holds a share of the machine. Its end frees its locks too."""

    def __init__(self, folder: Path, name: str, after: str | None = None) -> None:
        """Its turn to tune follows that of the process with the name `after`."""
        names = ("machine", "queue", name, after or name)
        self._files = [(folder / f"{each}.lock").open("a") for each in names]
        self._machine, self._queue, self._own, self._earlier = self._files

    def __enter__(self) -> Self:
        fcntl.flock(self._own, fcntl.LOCK_EX)
        fcntl.flock(self._machine, fcntl.LOCK_SH)
        return self

    def __exit__(self, *exception: object) -> None:
        for file in self._files:
            file.close()

    @contextmanager
    def alone(self, to_tune: bool = False) -> Iterator[None]:
        fcntl.flock(self._machine, fcntl.LOCK_UN)
        if to_tune and self._earlier.name != self._own.name:
            fcntl.flock(self._earlier, fcntl.LOCK_SH)
        fcntl.flock(self._queue, fcntl.LOCK_SH)
        fcntl.flock(self._machine, fcntl.LOCK_EX)
        if to_tune:  # Whoever follows can then join the queue during this turn.
            fcntl.flock(self._own, fcntl.LOCK_UN)
        try:
            yield
        finally:
            fcntl.flock(self._machine, fcntl.LOCK_UN)
            self._share()

    def _share(self) -> None:
        """All that wait for a turn have it first, so that they then compile together."""
        fcntl.flock(self._queue, fcntl.LOCK_UN)  # Not every kernel drops a shared lock as it upgrades it.
        fcntl.flock(self._queue, fcntl.LOCK_EX)
        fcntl.flock(self._machine, fcntl.LOCK_SH)
        fcntl.flock(self._queue, fcntl.LOCK_UN)
